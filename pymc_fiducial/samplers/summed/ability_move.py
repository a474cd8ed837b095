"""Newton moves of one person's ability after another, given the items.

A person's weight enters a pair sum times their **partners'** sum ``sum(w[k] * |z - z[k]|)``. That
is a straight line in ``z`` between two other persons, and only those who are passed change it.
"""

import math

from pymc_fiducial.compiled.lanes import as_lanes, broadcast, log, precise_total, total
from pymc_fiducial.compiled.options import compact, inline
from pymc_fiducial.compiled.random import normal, uniform
from pymc_fiducial.samplers.explicit.cells import logistic_cell
from pymc_fiducial.samplers.explicit.newton import newton_move
from pymc_fiducial.samplers.summed.arrays import (
    LEVEL,
    NEW_PAIRS,
    NEW_WEIGHT,
    PAIRS,
    TILT,
    WEIGHT,
    Sheet,
)
from pymc_fiducial.samplers.summed.item_move import weigh_pack

_SHORT_SHARE, _SHORT = 0.3, 0.85  # a persistence for short steps, which pass where full ones stick


@compact
def update_abilities(sheet: Sheet) -> float:
    """Move every ability, from the order that `update_items` left; return the share accepted."""
    values, sums, weights = as_lanes(sheet.values), as_lanes(sheet.sums), as_lanes(sheet.weights)
    z, step, packs, accepted = sheet.abilities, sheet.newton[2, 0], range(values.shape[1]), 0
    for pack in packs:
        weigh_pack(sheet, pack, values[0, pack], values[1, pack], z)
        sums[TILT, pack] = sums[LEVEL, pack] = broadcast(0.0)
    for person in range(len(z)):
        sheet.sides[person] = 0
    for person in sheet.turns:
        step[0], persistence = normal(sheet.random), _SHORT * (uniform(sheet.random) < _SHORT_SHARE)
        gain = -_log_density(sheet, person, z[person], persistence, False)
        proposal = z[person] + step[0]
        gain += _log_density(sheet, person, proposal, persistence, True)
        if math.log(uniform(sheet.random)) < gain + _pair_gain(sheet, person, proposal):
            z[person], accepted = proposal, accepted + 1
            for pack in packs:
                weights[pack, person] = sums[NEW_WEIGHT, pack]
                sums[PAIRS, pack] = sums[NEW_PAIRS, pack]
    return accepted / len(sheet.turns)


@compact
def _log_density(sheet: Sheet, person: int, z: float, persistence: float, back: bool) -> float:
    """Return an ability's log density without the pair sums, plus that of a step from it."""
    values, signs, sums = as_lanes(sheet.values), as_lanes(sheet.signs), as_lanes(sheet.sums)
    result = score = information = broadcast(0.0)
    for pack, counted in enumerate(as_lanes(sheet.counted)):
        sign, slope = signs[pack, person] * counted, values[1, pack]
        linear, divisor, weight = logistic_cell(sign, values[0, pack] + slope * z)
        sums[NEW_WEIGHT if back else WEIGHT, pack] = weight
        result += linear - log(divisor)
        score += sign * weight * slope
        information += weight * (1.0 - weight) * slope * slope
    gradient, root, step = sheet.newton[0, 0], sheet.newton[1], sheet.newton[2, 0]
    gradient[0], root[0, 0] = total(score) - z, math.sqrt(1.0 + total(information))
    proposal = math.log(root[0, 0]) + newton_move(gradient, root, step, 1, persistence, back)
    return float(precise_total(result) - 0.5 * z * z + proposal)


@inline
def _pair_gain(sheet: Sheet, person: int, proposal: float) -> float:
    """Set the pair sums for a proposal, and return the change in their logarithms."""
    sums, z, gain = as_lanes(sheet.sums), sheet.abilities[person], broadcast(0.0)
    _draw_lines(sheet, person, z)
    for pack in range(sums.shape[1]):
        own = sums[WEIGHT, pack] * (z * sums[TILT, pack] - sums[LEVEL, pack])
        sums[NEW_PAIRS, pack] = max(sums[PAIRS, pack] - own, 0.0)
    _draw_lines(sheet, person, proposal)
    for pack, counted in enumerate(as_lanes(sheet.counted)):
        partners = proposal * sums[TILT, pack] - sums[LEVEL, pack]
        sums[NEW_PAIRS, pack] += sums[NEW_WEIGHT, pack] * partners
        gain += counted * log(max(sums[NEW_PAIRS, pack] / sums[PAIRS, pack], 1e-37))
    return float(total(gain))


@compact
def _draw_lines(sheet: Sheet, person: int, z: float) -> None:
    """Make the lines those of a person's partners at an ability."""
    sums, weights = as_lanes(sheet.sums), as_lanes(sheet.weights)
    for other in sheet.order:
        side = (2 * (z > sheet.abilities[other]) - 1) * (other != person)
        change, sheet.sides[other] = side - sheet.sides[other], side
        if change:
            tilt, level = broadcast(change), broadcast(change * sheet.abilities[other])
            for pack in range(len(weights)):
                sums[TILT, pack] += tilt * weights[pack, other]
                sums[LEVEL, pack] += level * weights[pack, other]
