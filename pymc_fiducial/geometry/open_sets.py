"""Limits for unbounded items, whose set inverses have no end.

A constant item's set is never empty, so its logistic variates keep their own law and the abilities
keep the law that the other items give them. Its limits are the conservative ones: quantiles of the
least and greatest value over the set. Any other unbounded item may take all values in its support.
"""

from collections.abc import Iterator

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.geometry.conservative import item_alone, outer_limits, ranges
from pymc_fiducial.geometry.half_spaces import ENDLESS, Inequalities, with_abilities
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.samplers.polytope.cutting import MAX_DIMENSION

#: Each draw of the abilities serves several sets.
_ABILITY_DRAWS, _SETS, _SWEEPS = 100, 2000, 8
_MOST_VALUES = 2**22


def open_limits(fit: Fit, metric: str, prob: float) -> dict[str, Floats]:
    """Return the lower and upper limit, by label, of the rows of a fit's unbounded items."""
    design, rng = fit.design.whole, np.random.default_rng(0)
    responses, constant = design.responses, design.constant
    draws = item_draws(fit, int(np.clip(_MOST_VALUES // design.n_persons, 10, _ABILITY_DRAWS)))
    if (constant >= 0).any():
        draws = with_abilities(fit, draws, rng, _SWEEPS)
    cells = np.flatnonzero(constant[responses.item] >= 0)
    limits, categories = {}, np.arange(len(responses.categories))
    for item in np.flatnonzero(design.unbounded).tolist():
        persons = responses.person[cells[responses.item[cells] == item]]
        # Each threshold of a graded item has the limits of a binary item of its own.
        for k in np.flatnonzero(design.spec.thresholds[item]).tolist():
            spec = item_alone(design.spec, item, np.isin(categories, [0, k + 1]))
            sign = 0 if constant[item] < 0 else 1 if constant[item] > k else -1
            found: dict[str, list[Floats]] = {}
            for points in _points(spec, draws, persons, sign, rng):
                for label, *ends in ranges(spec, points, metric):
                    found.setdefault(label, []).append(np.array(ends))
            for label, parts in found.items():
                lows, highs = np.hstack(parts)
                limits[label] = _within_support(spec, label, outer_limits(lows, highs, prob))
    return limits


def _points(
    spec: ModelSpec, draws: Parameters, persons: Ints, sign: int, rng: np.random.Generator
) -> Iterator[Parameters]:
    """Yield batches of (set, point) parameters, among which every row has its extremes.

    All `persons` responded above the threshold if `sign` is 1, and below it if that is -1.
    """
    own = spec.map.own_slopes[0]
    support = np.tile([-np.inf, np.inf], (len(own), 1))
    support = (support if spec.bounds.slopes is None else spec.bounds.slopes[0])[own]
    # A slope at the end of a half-line keeps its sign, and so gives a difficulty its side.
    limits = np.where(support == 0, [1 / ENDLESS, -1 / ENDLESS], support).T
    least = np.clip(1 / ENDLESS, *limits)
    sign *= len(least) < MAX_DIMENSION
    far = _far_points(least, limits, sign)

    n_sets, size = _SETS if sign else 1, max(1, _MOST_VALUES // (len(persons) + len(far) ** 2))
    for start in range(0, n_sets, size):
        some = np.arange(start, min(start + size, n_sets)) % len(draws.slopes)
        known = draws.slopes[some, 0] if spec.map.common_slope else spec.map.fixed_slopes
        slopes = np.array(np.broadcast_to(known, (len(some), len(own))))
        slopes[:, own] = least
        points = np.tile(far, (len(some), 1, 1))
        if sign and draws.abilities is not None:
            abilities = draws.abilities[:, persons][some]
            points = np.hstack([points, _corners(abilities, slopes, own, limits, sign, rng)])
        slopes = np.repeat(slopes[:, None], points.shape[1], axis=1)
        slopes[..., own] = np.clip(points[..., 1:], *limits)
        intercepts = np.where(spec.thresholds, points[..., :1, None], np.nan)
        yield Parameters(intercepts, slopes[:, :, None], draws.correlation[some, None], np.empty(0))


def _far_points(least: Floats, limits: Floats, sign: int) -> Floats:
    """Return (point, axis) endless intercepts, which allow the `least` and the greatest slopes."""
    ends, each = limits.clip(-(ENDLESS**0.75), ENDLESS**0.75), np.eye(len(least), dtype=bool)
    slopes = np.vstack([least, ends, *(np.where(each, end, least) for end in ends)])
    sides = [sign] if sign else [-1, 1]
    return np.vstack([np.insert(slopes, 0, side * ENDLESS, axis=1) for side in sides])


def _corners(
    abilities: Floats,
    slopes: Floats,
    own: Bools,
    limits: Floats,
    sign: int,
    rng: np.random.Generator,
) -> Floats:
    """Draw a set for each row of `slopes`; return its (set, point, axis) edge there and corners."""
    needs = rng.logistic(size=abilities.shape[:2])
    needs -= sign * np.einsum("spf,sf->sp", abilities, slopes)
    most = needs.max(axis=1, keepdims=True)
    edge = np.hstack([sign * most, slopes[:, own]])
    lower, upper = np.insert(limits, 0, [-np.inf, np.inf], axis=1)
    planes = Inequalities(sign * np.insert(abilities[..., own], 0, 1.0, axis=-1), needs - most)
    steps = planes.within(lower - edge, upper - edge).corners()
    return edge[:, None] + np.insert(steps, 0, 0.0, axis=1)


def _within_support(spec: ModelSpec, label: str, limits: Floats) -> Floats:
    supports = {"intercept": spec.bounds.intercepts, "difficulty": spec.bounds.difficulties}
    support = supports.get(label.partition("[")[0])
    return limits if support is None else np.clip(limits, *support[spec.thresholds][0])
