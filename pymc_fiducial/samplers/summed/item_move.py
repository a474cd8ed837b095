"""Moves of sixteen items at a time, and of the abilities' origin and scale.

Items move on the scale where the abilities have mean 0 and variance 1 exactly, so that one tuning
serves wherever the frame is. Their coordinates are those of the joint move.
"""

import math

from pymc_fiducial.compiled.lanes import (
    Lanes,
    any_positive,
    as_lanes,
    broadcast,
    exp,
    log,
    total,
    where_positive,
)
from pymc_fiducial.compiled.matrices import inner
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import chi_square, fill_uniform, normal
from pymc_fiducial.samplers.explicit.cells import CELLS_PER_LOGARITHM, logistic_cell
from pymc_fiducial.samplers.explicit.joint_move import BEND
from pymc_fiducial.samplers.summed.arrays import PAIRS, Sheet

ITEM_STEPS = 6  #: in a sweep, which then all but redraws an item given the abilities
_SPREAD = 0.8  # of Student's law with two degrees of freedom, beside a standard deviation of 1


@kernel
def update_items(sheet: Sheet) -> float:
    """Move every item and then the frame; return the items that a step moves, on average."""
    origin, unit = _standardize(sheet)
    values, trial, accepted = as_lanes(sheet.values), as_lanes(sheet.trial), 0.0
    for pack in range(values.shape[1]):
        trial[0, pack] = values[0, pack] + origin * values[1, pack]
        trial[1, pack] = unit * values[1, pack]
        accepted += total(_move_pack(sheet, pack, origin, unit) * as_lanes(sheet.counted)[pack])

    # The frame has the law of a normal sample's mean and spread, within the items' supports.
    n, outside = len(sheet.abilities), broadcast(0.0)
    new_origin = normal(sheet.random) / math.sqrt(n)
    new_unit = math.copysign(math.sqrt(chi_square(sheet.random, n - 1.0) / n), unit)
    for pack, counted in enumerate(as_lanes(sheet.counted)):
        intercept, slope = trial[0, pack], trial[1, pack]
        outside += counted * _outside(sheet, pack, intercept, slope, new_origin, new_unit)
    if not any_positive(outside):
        origin, unit = new_origin, new_unit
    for pack in range(values.shape[1]):
        values[1, pack] = trial[1, pack] / unit
        values[0, pack] = trial[0, pack] - origin * values[1, pack]
    for person in range(n):
        sheet.abilities[person] = origin + unit * sheet.standardized[person]
    return accepted / ITEM_STEPS


@inline
def _standardize(sheet: Sheet) -> tuple[float, float]:
    """Sort and standardize the abilities; return their mean, and their spread with a sign."""
    z, x, order, n = sheet.abilities, sheet.standardized, sheet.order, len(sheet.order)
    origin = 0.0
    for ability in z:
        origin += ability / n
    for person in range(n):
        x[person] = z[person] - origin
    unit = math.copysign(math.sqrt(inner(x, x) / n), inner(x, sheet.anchor))
    for person in range(n):
        x[person] /= unit
    for place in range(1, n):  # they are nearly in order
        while place and x[order[place - 1]] > x[order[place]]:
            order[place - 1], order[place], place = order[place], order[place - 1], place - 1
    return origin, unit


@inline
def _move_pack(sheet: Sheet, pack: int, origin: float, unit: float) -> Lanes:
    """Alternate proposals around the centre and around the present point; count those accepted."""
    trial, tuned, noise = as_lanes(sheet.trial), as_lanes(sheet.proposals), as_lanes(sheet.noise)
    intercept, slope = trial[0, pack], trial[1, pack]
    cosh = math.sqrt(1.0 + slope * slope / BEND**2)
    u = log(cosh + abs(slope) / BEND) * where_positive(slope, 1.0, -1.0)
    x = (intercept / cosh - tuned[0, pack]) / tuned[2, pack]
    y = (u - tuned[1, pack] - tuned[3, pack] * x) / tuned[4, pack]
    density, accepted = _log_density(sheet, pack, intercept, slope, cosh), broadcast(0.0)
    for step in range(ITEM_STEPS):
        fill_uniform(sheet.random, sheet.noise)
        new_x, new_y, level = _student(noise[0]), _student(noise[1]), log(noise[2])
        if step % 2:
            new_x, new_y = x + new_x, y + new_y
        else:
            level += 1.5 * log(_spread_out(x, y) / _spread_out(new_x, new_y))
        u = tuned[1, pack] + tuned[3, pack] * new_x + tuned[4, pack] * new_y
        half = 0.5 * exp(min(max(u, -30.0), 30.0))
        cosh, slope = half + 0.25 / half, BEND * (half - 0.25 / half)
        intercept = cosh * (tuned[0, pack] + tuned[2, pack] * new_x)
        proposed = _log_density(sheet, pack, intercept, slope, cosh)
        outside = _outside(sheet, pack, intercept, slope, origin, unit)
        margin = where_positive(outside, 0.0, proposed - density - level)
        x, y = where_positive(margin, new_x, x), where_positive(margin, new_y, y)
        density = where_positive(margin, proposed, density)
        trial[0, pack] = where_positive(margin, intercept, trial[0, pack])
        trial[1, pack] = where_positive(margin, slope, trial[1, pack])
        accepted += where_positive(margin, 1.0, 0.0)
    return accepted


@inline
def _student(uniform: Lanes) -> Lanes:
    return _SPREAD * (2.0 * uniform - 1.0) / math.sqrt(max(2.0 * uniform * (1.0 - uniform), 1e-8))


@inline
def _spread_out(x: Lanes, y: Lanes) -> Lanes:
    """Return the density of two draws of `_student` to the power -2/3, up to a factor."""
    return (2.0 * _SPREAD**2 + x * x) * (2.0 * _SPREAD**2 + y * y)


@kernel
def _outside(
    sheet: Sheet, pack: int, intercept: Lanes, slope: Lanes, origin: float, unit: float
) -> Lanes:
    """Return 1 where standardized values leave their support in a frame, and else 0."""
    limits, slope = as_lanes(sheet.limits), slope / unit
    intercept, margin = intercept - origin * slope, broadcast(1.0)
    for k, value in enumerate((intercept, slope, -intercept / slope)):
        margin = min(min(value - limits[k, 0, pack], limits[k, 1, pack] - value), margin)
    return where_positive(margin, 0.0, 1.0)


@kernel
def _log_density(sheet: Sheet, pack: int, intercept: Lanes, slope: Lanes, cosh: Lanes) -> Lanes:
    """Return the log density of some items' coordinates."""
    likelihood = weigh_pack(sheet, pack, intercept, slope, sheet.standardized)
    return likelihood + log(max(as_lanes(sheet.sums)[PAIRS, pack] * cosh * cosh, 1e-37))


@kernel
def weigh_pack(sheet: Sheet, pack: int, intercept: Lanes, slope: Lanes, z: Lanes) -> Lanes:
    """Set a pack's weights and pair sums for abilities in order; return its log-likelihood."""
    signs, weights = as_lanes(sheet.signs)[pack], as_lanes(sheet.weights)[pack]
    result = below = partners = pairs = broadcast(0.0)
    previous = z[sheet.order[0]]
    for first in range(0, len(z), CELLS_PER_LOGARITHM):
        product = broadcast(1.0)
        for person in sheet.order[first : first + CELLS_PER_LOGARITHM]:
            linear, divisor, weight = logistic_cell(signs[person], intercept + slope * z[person])
            partners += abs(z[person] - previous) * below
            result, product, pairs = result + linear, product * divisor, pairs + weight * partners
            weights[person], below, previous = weight, below + weight, z[person]
        result -= log(product)
    as_lanes(sheet.sums)[PAIRS, pack] = pairs
    return result
