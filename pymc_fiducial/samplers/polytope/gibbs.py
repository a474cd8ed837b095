"""The Gibbs sampler on the set inverse: one person's half-spaces at a time.

A response with sign ``s`` is the half-space ``s (1, z) @ point >= s A``. Its normal holds the
person's abilities ``z`` and its offset the logistic variate ``A``.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import integer
from pymc_fiducial.samplers.polytope.cutting import (
    NO_PLANE,
    HalfSpaces,
    Polytopes,
    build,
    cut,
    height,
    may_cut,
    remove,
)
from pymc_fiducial.samplers.polytope.shift import shift
from pymc_fiducial.samplers.polytope.truncated import logistic_below, normal_outside


class Persons(NamedTuple):
    """Where each person's responses are among the half-spaces, and the persons' state."""

    start: Ints  #: (person + 1,): each person's first cell
    item: Ints  #: (cell,)
    plane: Ints  #: (cell,)
    axis: Ints  #: (item, factor): the slope's axis in the item's polytope; 0 if it has none
    abilities: Floats  #: (person, factor)
    random: Ints  #: the generator's state
    gaps: Floats  #: (item + 2, 2): scratch
    step: Floats  #: (2, axis): scratch


class Record(NamedTuple):
    """The draws to make. With none, the sweeps are run once and nothing is kept."""

    sweeps: Ints  #: (1,): passes before each draw
    vertices: Floats  #: (draw, item, axis)
    abilities: Floats  #: (draw or 0, person, factor)


@kernel
def run(planes: HalfSpaces, polytopes: Polytopes, persons: Persons, record: Record) -> None:
    """Advance the chain and fill the record, or stop early if the polytopes run out of room."""
    for draw in range(max(len(record.vertices), 1)):
        for _ in range(record.sweeps[0]):
            _sweep(planes, polytopes, persons)
            if polytopes.full[0]:
                return
        if draw < len(record.vertices):
            for j in range(len(planes.dimension)):
                v = integer(persons.random, polytopes.size[j])
                for axis in range(planes.dimension[j]):
                    record.vertices[draw, j, axis] = polytopes.points[j, v, axis]
        if draw < len(record.abilities):
            for i in range(persons.abilities.shape[0]):
                for factor in range(persons.abilities.shape[1]):
                    record.abilities[draw, i, factor] = persons.abilities[i, factor]


@kernel
def _sweep(planes: HalfSpaces, polytopes: Polytopes, persons: Persons) -> None:
    """Redraw every person given the rest.

    The polytopes are built afresh first, so the half-spaces alone carry the chain's state and
    rounding cannot pile up.
    """
    for j in range(len(planes.dimension)):
        build(planes, polytopes, j, NO_PLANE)
        shift(planes, polytopes, j, persons.random, persons.step)
    for i in range(len(persons.abilities)):
        for cell in range(persons.start[i], persons.start[i + 1]):
            j, plane = persons.item[cell], persons.plane[cell]
            if planes.suspect[plane]:
                remove(planes, polytopes, j, plane)
            reach = -np.inf
            for v in range(polytopes.size[j]):
                reach = max(reach, height(planes, polytopes, j, plane, v))
            planes.offsets[plane] = logistic_below(persons.random, reach)
        for factor in range(persons.abilities.shape[1]):
            _draw_ability(planes, polytopes, persons, i, factor)
        for cell in range(persons.start[i], persons.start[i + 1]):
            j, plane = persons.item[cell], persons.plane[cell]
            if may_cut(planes, polytopes, j, plane):
                cut(planes, polytopes, j, plane)


@kernel
def _draw_ability(
    planes: HalfSpaces, polytopes: Polytopes, persons: Persons, i: int, factor: int
) -> None:
    """Draw one ability from the values at which each item keeps a vertex."""
    current, gaps = persons.abilities[i, factor], persons.gaps
    lowest, highest, n_gaps = -np.inf, np.inf, 0
    for cell in range(persons.start[i], persons.start[i + 1]):
        j = persons.item[cell]
        axis = persons.axis[j, factor]
        if axis == 0:
            continue
        left, right = _forbidden_steps(planes, polytopes, j, persons.plane[cell], axis)
        lowest = max(lowest, right if left == -np.inf else -np.inf)
        highest = min(highest, left if right == np.inf else np.inf)
        if 0 < right - left < np.inf:
            gaps[n_gaps, 0], gaps[n_gaps, 1] = current + left, current + right
            n_gaps += 1
    drawn = normal_outside(persons.random, current + lowest, current + highest, gaps, n_gaps)
    if math.isnan(drawn):
        return
    persons.abilities[i, factor] = drawn
    for cell in range(persons.start[i], persons.start[i + 1]):
        plane, axis = persons.plane[cell], persons.axis[persons.item[cell], factor]
        if axis > 0:
            planes.normals[plane, axis] = planes.normals[plane, 0] * drawn


@inline
def _forbidden_steps(
    planes: HalfSpaces, polytopes: Polytopes, j: int, plane: int, axis: int
) -> tuple[float, float]:
    """Return the interval of changes to an ability that would cut off every vertex."""
    left, right = -np.inf, np.inf
    for v in range(polytopes.size[j]):
        margin = height(planes, polytopes, j, plane, v) - planes.offsets[plane]
        rate = planes.normals[plane, 0] * polytopes.points[j, v, axis]
        if rate > 0:
            right = min(right, -margin / rate)
        elif rate < 0:
            left = max(left, -margin / rate)
        elif margin >= 0:
            return 0.0, 0.0
    return left, right
