"""Limits for unbounded items, whose set inverses have no end.

A constant item's set is never empty, so its noise keeps its own law and the abilities
keep the law that the other items give them. Its limits are the conservative ones: quantiles of the
least and greatest value over the set. Any other unbounded item may take all values in its support.

The set's shadow on one logit is that of a binary item, between the two categories of that logit.
Parameters that the item shares are known from the other items.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.geometry.conservative import outer_limits, ranges
from pymc_fiducial.geometry.faces import Faces, faces_of
from pymc_fiducial.geometry.half_spaces import with_abilities
from pymc_fiducial.geometry.inequalities import ENDLESS, Inequalities
from pymc_fiducial.geometry.item_planes import item_alone
from pymc_fiducial.model.families import ItemFamily
from pymc_fiducial.model.parameters import Parameters, Rows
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
    limits, positions = {}, np.arange(len(responses.categories))
    for item in np.flatnonzero(design.unbounded).tolist():
        persons = responses.person[cells[responses.item[cells] == item]]
        categories, family = positions[design.spec.possible[item]], design.spec.families[item]
        pairs = [(categories[0] if family.nominal else a, b) for a, b in pairwise(categories)]
        if located := design.spec.located[item]:  # one logit, at the response's end, tells all
            pairs = [pairs[-1 if constant[item] > categories[0] else 0]]
        for low, high in pairs:
            spec = item_alone(design.spec, item, located or np.isin(positions, [low, high]))
            known, complete = _shared_parts(fit.design.spec, spec, draws)
            sign = _side(family, constant[item], low, high) if complete else 0
            found: dict[str, list[Floats]] = {}
            for points in _points(spec, known, persons, sign, high - 1, rng):
                for label, *ends in ranges(design.spec, spec, points, metric):
                    found.setdefault(label, []).append(np.array(ends))
            for label, parts in found.items():
                lows, highs = np.hstack(parts)
                limits[label] = outer_limits(lows, highs, prob).clip(*_support(spec, label, metric))
    return limits


def _shared_parts(test: ModelSpec, item: ModelSpec, draws: Parameters) -> tuple[Parameters, bool]:
    """Give an item the `test`'s draws of the steps and slopes that it shares, if all are there."""
    rated, tied = test.map.ties.intercepts.any(axis=1), test.map.tied
    steps = np.where(
        item.map.ties.intercepts, draws.intercepts[:, rated.argmax()], item.map.fixed_intercepts
    )
    slopes = draws.slopes[:, tied.argmax(axis=0), np.arange(test.n_factors)]
    slopes = np.where(item.map.tied, slopes, item.map.fixed_slopes)
    known = draws._replace(intercepts=np.nan_to_num(steps)[:, None], slopes=slopes[:, None])
    has_steps = item.map.ties.intercepts.any() <= rated.any()
    return known, bool(has_steps and (item.map.tied <= tied.any(0)).all())


def _side(family: ItemFamily, constant: int, low: int, high: int) -> int:
    """Return 1 if a constant response bounds the logit between two categories below, -1 above."""
    if constant < 0 or (family.guessed and constant == high):  # all may have guessed
        return 0
    if family.descending:
        return 1 if constant >= high else -1
    return int(constant == high) - int(constant == low)


def _points(
    spec: ModelSpec,
    draws: Parameters,
    persons: Ints,
    sign: int,
    threshold: int,
    rng: np.random.Generator,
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
    multiples = spec.logit_entries[1][spec.logit_numbers[0, threshold], 1:]
    noise = (faces_of(spec.families[0]) or Faces).quantile

    n_sets, size = _SETS if sign else 1, max(1, _MOST_VALUES // (len(persons) + len(far) ** 2))
    for start in range(0, n_sets, size):
        some = np.arange(start, min(start + size, n_sets)) % len(draws.slopes)
        slopes, steps = draws.slopes[some, 0], draws.intercepts[some, None]
        slopes[:, own] = least
        points = np.tile(far, (len(some), 1, 1))
        if sign and draws.abilities is not None:
            abilities = draws.abilities[:, persons][some] * multiples
            needs = noise(rng.random(abilities.shape[:2]) + 2.0**-55)
            points = np.hstack([points, _corners(abilities, needs, slopes, own, limits, sign)])
        slopes = np.repeat(slopes[:, None], points.shape[1], axis=1)
        slopes[..., own] = np.clip(points[..., 1:], *limits)
        # Nobody guessed right if all were wrong, which bounds the guess as it would a proportion.
        luck = noise(rng.beta(1, len(persons), len(some))) if sign else np.full(len(some), ENDLESS)
        guesses = np.where(np.arange(points.shape[1]), luck[:, None], -ENDLESS)
        intercepts = points[..., :1, None] + (steps - steps[..., [threshold]])
        values = intercepts, slopes[:, :, None], guesses[..., None, None]
        fields = zip((*values, slopes[:, :, None, None]), spec.map.fixed, strict=True)
        rows = Rows._make(np.where(np.isnan(fixed), np.nan, x) for x, fixed in fields)
        yield Parameters(*rows[:2], draws.correlation[some, None], np.empty(0)).with_rows(rows)


def _far_points(least: Floats, limits: Floats, sign: int) -> Floats:
    """Return (point, axis) endless intercepts, which allow the `least` and the greatest slopes."""
    ends, each = limits.clip(-(ENDLESS**0.75), ENDLESS**0.75), np.eye(len(least), dtype=bool)
    slopes = np.vstack([least, ends, *(np.where(each, end, least) for end in ends)])
    sides = [sign] if sign else [-1, 1]
    return np.vstack([np.insert(slopes, 0, side * ENDLESS, axis=1) for side in sides])


def _corners(
    abilities: Floats,
    needs: Floats,
    slopes: Floats,
    own: Bools,
    limits: Floats,
    sign: int,
) -> Floats:
    """Return the (set, point, axis) edge at `slopes`, and the corners, given the noise `needs`."""
    needs = needs - sign * np.einsum("spf,sf->sp", abilities, slopes)
    most = needs.max(axis=1, keepdims=True)
    edge = np.hstack([sign * most, slopes[:, own]])
    lower, upper = np.insert(limits, 0, [-np.inf, np.inf], axis=1)
    planes = Inequalities(sign * np.insert(abilities[..., own], 0, 1.0, axis=-1), needs - most)
    steps = planes.within(lower - edge, upper - edge).corners()
    return edge[:, None] + np.insert(steps, 0, 0.0, axis=1)


def _support(spec: ModelSpec, label: str, metric: str) -> Floats:
    difficulties = spec.bounds.difficulties if metric == "difficulty" else None
    supports = {"intercept": spec.bounds.intercepts, "difficulty": difficulties}
    support = supports.get(label.partition("[")[0])
    return np.array([-np.inf, np.inf]) if support is None else support[spec.thresholds][0]
