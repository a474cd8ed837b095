"""Newton moves of one person's ability after another, given the items.

A person's weight enters a pair sum times their **partners'** sum ``sum(w[k] * |z - z[k]|)``. That
is a straight line in ``z`` between two other persons, and only those who are passed change it.
"""

import math

from pymc_fiducial.compiled.lanes import as_lanes, broadcast, log, precise_total, total
from pymc_fiducial.compiled.options import kernel
from pymc_fiducial.compiled.random import normal, uniform
from pymc_fiducial.samplers.explicit.cells import logistic_cell
from pymc_fiducial.samplers.explicit.newton import newton_move
from pymc_fiducial.samplers.summed.arrays import (
    LEVEL,
    NEW_PAIRS,
    NEW_WEIGHT,
    OTHERS,
    PAIRS,
    TILT,
    Sheet,
)
from pymc_fiducial.samplers.summed.item_move import weigh_pack


@kernel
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
        step[0] = normal(sheet.random)
        gain = -_log_density(sheet, person, z[person], False)
        proposal = z[person] + step[0]
        if math.log(uniform(sheet.random)) < gain + _log_density(sheet, person, proposal, True):
            z[person], accepted = proposal, accepted + 1
            for pack in packs:
                weights[pack, person] = sums[NEW_WEIGHT, pack]
                sums[PAIRS, pack] = sums[NEW_PAIRS, pack]
    return accepted / len(sheet.turns)


@kernel
def _log_density(sheet: Sheet, person: int, z: float, back: bool) -> float:
    """Return an ability's log density plus that of a step from it, and set the new sums for it.

    The way there, from the present ability, also finds the pair sums without this person.
    """
    values, signs, sums = as_lanes(sheet.values), as_lanes(sheet.signs), as_lanes(sheet.sums)
    result = score = information = broadcast(0.0)
    _draw_lines(sheet, person, z)
    for pack, counted in enumerate(as_lanes(sheet.counted)):
        sign, slope, tilt = signs[pack, person], values[1, pack], sums[TILT, pack]
        linear, divisor, weight = logistic_cell(sign, values[0, pack] + slope * z)
        own = weight * (z * tilt - sums[LEVEL, pack])
        if not back:
            sums[OTHERS, pack] = max(sums[PAIRS, pack] - own, 0.0)
        pairs = max(sums[OTHERS, pack] + own, 1e-30)
        sums[NEW_WEIGHT, pack], sums[NEW_PAIRS, pack] = weight, pairs
        result += counted * (linear + log(pairs / divisor))
        pull = sign * slope
        score += counted * (pull * weight + (weight * tilt - pull * (1.0 - weight) * own) / pairs)
        information += counted * weight * (1.0 - weight) * slope * slope
    gradient, root, step = sheet.newton[0, 0], sheet.newton[1], sheet.newton[2, 0]
    gradient[0], root[0, 0] = total(score) - z, math.sqrt(1.0 + total(information))
    proposal = math.log(root[0, 0]) + newton_move(gradient, root, step, 1, 0.0, back)
    return float(precise_total(result) - 0.5 * z * z + proposal)


@kernel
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
