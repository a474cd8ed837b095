"""Coordinates in which the law of the items' values is nearer to normal.

``slope = BEND * sinh(u)`` turns a Cauchy tail into an exponential one, and
``intercept = t * cosh(u)`` keeps an item's threshold still as it steepens. A nominal category has
no threshold, and keeps its slope as it is. Its share stays still if its intercept falls by half the
square of that slope, taken against the item's most common category.

An item that only the able or the weak were given has its intercept at their mean ability.

A small reference group leaves the whole scale loose, and the law would bend along that direction.
So items, means and coefficients are measured on the **pooled** scale, an average of the groups'.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from pymc_fiducial.array_types import Floats
from pymc_fiducial.compiled.matrices import defer_log
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.samplers.explicit.arrays import RANDOM, SHARED, Layout, State
from pymc_fiducial.samplers.explicit.joint_move import BEND
from pymc_fiducial.samplers.explicit.numbering import Numbering
from pymc_fiducial.samplers.integrated.grid import Grid


class Roles(NamedTuple):
    """What each value is."""

    is_slope: ndarray  # (value,)
    partner: ndarray  # (value,): the slope that a shift of the abilities adds to it, or -1
    multiple: ndarray  # (value,): of that slope
    level: ndarray  # (value,): the pooled ability at which an intercept is taken
    side: ndarray  # (value,): of a nominal value, from the most common category; otherwise 0
    inward: ndarray  # (value,): a nominal intercept's neighbour toward that category, or -1
    ridges: ndarray  # (guess, 3): itself, and its item's intercept and slope, or -1 unless all own


def find_roles(numbering: Numbering, layout: Layout) -> Roles:
    """Read the values' roles from a layout's terms."""
    slopes, size, design = (
        np.flatnonzero(layout.term_feature),
        numbering.terms.shape[1],
        numbering.design,
    )
    leading = layout.term_value[layout.term_start[layout.term_column[slopes]]]
    partner, multiple = np.full(size, -1), np.zeros(size)
    partner[leading], multiple[leading] = layout.term_value[slopes], layout.term_weight[slopes]
    is_slope, guesses = (
        np.isin(np.arange(size), layout.term_value[slopes]),
        np.flatnonzero(layout.is_guess),
    )
    column = np.zeros(size, np.intp)
    column[layout.term_value] = layout.unit[layout.term_column, 0]
    ridges = np.c_[guesses, layout.term_value[layout.term_start[column[guesses], None] + [0, 1]]]
    ridges[ridges.max(axis=1) >= layout.value_start[SHARED], 1:] = -1
    side, inward = np.zeros(size), np.full(size, -1)
    for item in np.flatnonzero(design.spec.items_with("nominal")):
        own = layout.term_value[
            layout.term_start[numbering.columns[item][design.spec.has_logit[item]]]
        ]
        usual = design.responses.counts[item, design.spec.possible[item]].argmax()
        for sign, outward in ((1, own[usual:]), (-1, own[:usual][::-1])):
            side[outward] = side[partner[outward]] = sign
            inward[outward[1:]] = outward[:-1]
    return Roles(is_slope, partner, multiple, np.zeros(size), side, inward, ridges)


def coordinates(roles: Roles, values: Floats, origin: float, unit: float) -> Floats:
    """Return the coordinates of all values, given the pooled scale."""
    values = np.where(roles.is_slope, unit * values, values)
    values += roles.multiple * values[roles.partner] * (origin + roles.level) * (roles.side == 0)
    bent = np.r_[np.arcsinh(values / BEND), 0]
    others = values / np.cosh(bent[roles.partner] * (roles.side == 0))
    for value in np.flatnonzero(roles.side * ~roles.is_slope):
        others[value] += _fall.py_func(values, roles, value)[0]  # type: ignore[attr-defined]
    return np.where(roles.is_slope & (roles.side == 0), bent[:-1], others)


@inline
def place_values(layout: Layout, state: State, grid: Grid, roles: Roles, point: ndarray) -> None:
    """Set the free values from a point, once the pooled scale is known."""
    values, origin, unit = state.values, grid.pooled[0], grid.pooled[1]
    for value in range(layout.value_start[RANDOM]):
        if roles.is_slope[value]:
            bent = point[value] if roles.side[value] else BEND * math.sinh(point[value])
            values[value] = bent / unit
    for value in range(layout.value_start[RANDOM]):
        if roles.is_slope[value]:
            continue
        if roles.side[value]:
            values[value] = point[value] - _fall(values, roles, value)[0]
        else:
            pooled = unit * partner_slope(state, roles, value)
            shift = roles.multiple[value] * (origin + roles.level[value])
            values[value] = point[value] * _stretch(pooled) - pooled * shift


@kernel
def _fall(values: ndarray, roles: Roles, value: int) -> tuple[float, float]:
    """Return a nominal step in half the squared slopes, and the sum of the slopes inward of it."""
    own, inner, other = values[roles.partner[value]], 0.0, roles.inward[value]
    while other >= 0:
        inner, other = inner + values[roles.partner[other]], roles.inward[other]
    return roles.side[value] * own * (inner + 0.5 * own), inner


@inline
def partner_slope(state: State, roles: Roles, value: int) -> float:
    """Return the slope of a value's partner, or 0."""
    return float(state.values[roles.partner[value]]) if roles.partner[value] >= 0 else 0.0


@inline
def _stretch(slope: float) -> float:
    """Return ``cosh(u)``."""
    return math.sqrt(1.0 + (slope / BEND) ** 2)


@kernel
def chain_rule(
    layout: Layout, state: State, grid: Grid, roles: Roles, point: ndarray, by_value: ndarray,
    gradient: ndarray,
) -> float:  # fmt: skip
    """Set a point's gradient from one by value and border column; return the log Jacobian."""
    n_free, values, unit = layout.value_start[RANDOM], state.values, grid.pooled[1]
    result, product = _pool(layout, state, grid, roles, by_value), 1.0
    border = len(values) - layout.value_start[SHARED]
    for value in range(n_free):
        if roles.side[value] and not roles.is_slope[value]:
            slope, other, pull = (
                roles.partner[value],
                roles.inward[value],
                roles.side[value] * by_value[value],
            )
            by_value[slope] -= pull * (values[slope] + _fall(values, roles, value)[1])
            while other >= 0:
                by_value[roles.partner[other]] -= pull * values[slope]
                other = roles.inward[other]
    for value in range(len(gradient)):
        gradient[value] = 0.0 if value < n_free else by_value[border + value]
    for value in range(n_free):
        slope = value if roles.is_slope[value] else roles.partner[value]
        if slope < 0 or roles.side[value]:
            jacobian, gradient[value] = 1.0, by_value[value]
        else:
            jacobian = _stretch(unit * values[slope])
            own = by_value[value] * jacobian
            gradient[value] += own * BEND if slope == value else own
            if slope < n_free:
                tanh = unit * values[slope] / (BEND * jacobian)
                gradient[slope] += tanh * (1.0 if slope == value else 1.0 + own * point[value])
        result, product = defer_log(result, product, jacobian)
    return result + math.log(product)


@inline
def _pool(layout: Layout, state: State, grid: Grid, roles: Roles, gradient: ndarray) -> float:
    """Turn a gradient by value and border column to the pooled scale; return the log Jacobian."""
    values, n_free = state.values, layout.value_start[RANDOM]
    origin, unit = grid.pooled[0], grid.pooled[1]
    columns, border = layout.population_columns[:, 0], gradient[len(values) :]
    by_origin = by_unit = power = 0.0
    for value in range(n_free):
        if roles.is_slope[value]:
            power, by_unit = power - 1.0, by_unit - values[value] * gradient[value]
            gradient[value] /= unit
    for value in range(n_free):
        slope = roles.partner[value]
        if slope >= 0:
            shift = roles.multiple[value] * (origin + roles.level[value])
            gradient[slope] -= shift * gradient[value]
            by_origin -= unit * values[slope] * roles.multiple[value] * gradient[value]
    for row in range(len(state.regression)):
        column = columns[row, 0] if row < len(columns) else columns[0, row - len(columns) + 2]
        if column >= 0:
            power, by_unit = power + 1.0, by_unit + state.regression[row, 0] * border[column]
            border[column] *= unit
    for group, share in enumerate(grid.shares):
        if group != layout.reference[0]:
            border[columns[group, 0]] += share * by_origin
            border[columns[group, 1]] += share * (by_unit + power)
    return power * math.log(unit)
