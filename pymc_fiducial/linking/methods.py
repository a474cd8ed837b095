"""The classical criteria for a link, solved for all draws at once."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.linking.calibration import NODES, WEIGHTS, Calibration, placed, stepped
from pymc_fiducial.messages import listing

_MOST_STEPS, _DIFFERENCE, _SETTLED = 40, 1e-6, 1e-5

#: Takes (draw, point) abilities to a calibration's (draw, point, curve) values.
type Curves = Callable[[Calibration, Floats], Floats]


def stocking_lord(new: Calibration, base: Calibration, start: Floats) -> Floats:
    """Match the expected sum of the items, over the new population."""
    points = base.points()
    return _match(new, base, start, lambda side, at: side.scores(at, points).sum(-1, keepdims=True))


def haebara(new: Calibration, base: Calibration, start: Floats) -> Floats:
    """Match the probability of every category, over the new population."""

    def chances(side: Calibration, abilities: Floats) -> Floats:
        return side.evaluate(abilities, lambda x: (x @ side.recode).reshape(*x.shape[:2], -1))

    return _match(new, base, start, chances)


def mean_sigma(new: Calibration, base: Calibration, start: Floats) -> Floats:
    """Match the mean and the standard deviation of the difficulties."""
    if (nominal := new.spec.items_with("nominal")).any():
        raise ValueError(
            f"The mean-sigma method needs difficulties, and there are none for the nominal "
            f"{listing(new.items, where=nominal, noun='item')}. Use method='haebara'."
        )
    own, other = _difficulties(new), _difficulties(base)
    shared = ~np.isnan(own[0] + other[0])
    own, other = own[:, shared], other[:, shared]
    logs = start[:, 1] if new.spec.map.tied.any() else np.log(other.std(axis=1) / own.std(axis=1))
    return np.column_stack([other.mean(axis=1) - np.exp(logs) * own.mean(axis=1), logs])


METHODS = {"stocking-lord": stocking_lord, "haebara": haebara, "mean-sigma": mean_sigma}


def _difficulties(side: Calibration) -> Floats:
    """Return them by (draw, item, shared category above), and NaN where there are none."""
    spec, (intercepts, slopes) = side.spec, side.spec.logit_rows(side.draws)
    item, threshold = np.nonzero(spec.thresholds)
    logits = spec.logit_numbers[item, threshold]
    category = side.recode.argmax(axis=1)[threshold + 1]
    values = np.full((len(side), *side.possible.shape), np.nan)
    values[:, item, category] = -intercepts[:, logits] / slopes[:, logits, 0]
    return values


def _match(new: Calibration, base: Calibration, start: Floats, curves: Curves) -> Floats:
    """Minimize the squared gaps between curves. A common slope has already told the scale."""
    solve = partial(_least_squares, curves, 1 if new.spec.map.tied.any() else 2)
    return np.concatenate([solve(new.take(x), base.take(x), start[x]) for x in new.blocks()])


def _least_squares(
    curves: Curves, n_free: int, new: Calibration, base: Calibration, start: Floats
) -> Floats:
    """Take Gauss-Newton steps, and shorter ones in a draw whose last step went uphill."""
    targets, link, active = curves(new, NODES), start.copy(), np.arange(len(start))
    values, rates = curves(base, placed(link)), np.ones((len(link), 1))
    columns = np.stack([np.ones_like(NODES), NODES], axis=1)[:, :n_free]
    for _ in range(_MOST_STEPS):
        side, here, gaps = base.take(active), link[active], targets[active] - values[active]
        units = np.exp(here[:, 1:] * [1, 0])
        nudged = curves(side, placed(here) + _DIFFERENCE * units[:, :1])
        slopes = (nudged - values[active]) / _DIFFERENCE
        curvature = (columns.T * (WEIGHTS * np.vecdot(slopes, slopes))[:, None]) @ columns
        inverse = np.linalg.inv(curvature + 1e-12 * np.eye(n_free))
        step = np.matvec(inverse, (WEIGHTS * np.vecdot(slopes, gaps)) @ columns)
        step = rates[active] * np.pad(step, ((0, 0), (0, 2 - n_free)))
        trial = stepped(here, step * units)
        found = curves(side, placed(trial))
        better = np.sum((targets[active] - found) ** 2 - gaps**2, axis=-1) @ WEIGHTS <= 0
        link[active[better]], values[active[better]] = trial[better], found[better]
        rates[active] = np.where(
            better[:, None], np.minimum(2 * rates[active], 1), rates[active] / 4
        )
        active = active[np.abs(step).max(axis=1) > _SETTLED]
        if not len(active):
            break
    return link
