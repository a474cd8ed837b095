"""Importance sampling of abilities for any item family, whose log probabilities come in tables.

An item's probabilities vary along one direction of the abilities, and its **row** takes abilities
to a place among the knots of its tables. The exception is a nominal item on several factors, which
has a row for each category's log odds, and no table.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_fiducial.compiled.matrices import (
    add_multiple,
    cholesky,
    copy,
    inner,
    solve_lower,
    solve_upper,
)
from pymc_fiducial.compiled.options import inline, kernel

_MOST_STEPS = 40
_NEAR_ENOUGH = 0.2  # standard deviations


class Persons(NamedTuple):
    """Some response patterns and their normal laws."""

    starts: np.ndarray  #: (pattern + 1,) positions in `codes`
    codes: np.ndarray  #: (cell,) as in `Responses.codes`
    groups: np.ndarray  #: (pattern,)
    means: np.ndarray  #: (draw, pattern, factor)
    precisions: np.ndarray  #: (draw, group, factor, factor)


class Items(NamedTuple):
    """What each response says of the abilities."""

    spans: np.ndarray  #: (code, 3): its item's first row and last plus one, and its own row
    rows: np.ndarray  #: (draw, row, factor + 1), the intercept last
    tables: np.ndarray  #: (draw, code, knot) log probabilities


class Proposal(NamedTuple):
    """Sets of standardized points."""

    points: np.ndarray  #: (set, point, factor)
    log_densities: np.ndarray  #: (set, point)
    sets: np.ndarray  #: (pattern, draw)


class Sample(NamedTuple):
    """The output, and scratch space."""

    abilities: np.ndarray  #: (pattern, draw, factor, point)
    log_weights: np.ndarray  #: (pattern, draw, point), without the prior's constant
    vectors: np.ndarray  #: (3, factor)
    matrices: np.ndarray  #: (2, factor, factor)
    places: np.ndarray  #: (point,)


@kernel
def sample_tabulated(persons: Persons, items: Items, proposal: Proposal, sample: Sample) -> None:
    """Move the points onto a normal approximation of each posterior, and weigh them."""
    mean, point, factor = sample.vectors[0], sample.vectors[1], sample.matrices[0]
    n_factors = len(mean)
    for pattern in range(len(persons.groups)):
        codes = persons.codes[persons.starts[pattern] : persons.starts[pattern + 1]]
        group = persons.groups[pattern]
        copy(persons.means[0, pattern], mean)
        for d in range(n_factors):
            copy(persons.precisions[0, group, d], factor[d])
        log_determinant = cholesky(factor, n_factors)
        for draw in range(len(items.rows)):
            centre, prior = persons.means[draw, pattern], persons.precisions[draw, group]
            # Later draws start from the one before, whose covariance is already near.
            for step in range(_MOST_STEPS):
                _expand(items, draw, codes, centre, prior, sample)
                log_determinant = cholesky(sample.matrices[1], n_factors)
                if _advance(sample) < _NEAR_ENOUGH and step >= (0 if draw else 3):
                    break
            own = proposal.sets[pattern, draw]
            abilities, logs = sample.abilities[pattern, draw], sample.log_weights[pattern, draw]
            for k in range(len(logs)):
                copy(proposal.points[own, k], point)
                solve_upper(factor, point, n_factors)
                for d in range(n_factors):
                    abilities[d, k] = mean[d] + point[d]
                    point[d] += mean[d] - centre[d]
                logs[k] = -log_determinant - proposal.log_densities[own, k]
                for d in range(n_factors):
                    logs[k] -= 0.5 * point[d] * inner(prior[d], point)
            for code in codes:
                _add_response(items, draw, code, abilities, logs, sample)


@kernel
def _add_response(
    items: Items, draw: int, code: int, abilities: np.ndarray, logs: np.ndarray, sample: Sample
) -> None:
    """Add a response's log probability at (factor, point) abilities to `logs`."""
    rows = items.rows[draw, items.spans[code, 0] : items.spans[code, 1]]
    own, n_factors = items.rows[draw, items.spans[code, 2]], len(abilities)
    if len(rows) > 1:
        point = sample.vectors[1]
        for k in range(len(logs)):
            for d in range(n_factors):
                point[d] = abilities[d, k]
            logs[k] += _apply(own, point) - _log_total(rows, point)
        return
    places, table = sample.places, items.tables[draw, code]
    for k in range(len(logs)):
        places[k] = own[n_factors]
    for d in range(n_factors):
        if own[d]:
            add_multiple(places, own[d], abilities[d])
    for k in range(len(logs)):
        logs[k] += _look_up(table, places[k])


@kernel
def _expand(
    items: Items,
    draw: int,
    codes: np.ndarray,
    centre: np.ndarray,
    prior: np.ndarray,
    sample: Sample,
) -> None:
    """Set the log posterior's gradient and precision, averaged over the current normal law.

    The average is Gauss and Hermite's on three points. Laplace's approximation would see the
    curvature at one point only, which misleads for steep items.
    """
    mean, gradient, scratch = sample.vectors[0], sample.vectors[1], sample.vectors[2]
    factor, precision, n_factors = sample.matrices[0], sample.matrices[1], len(mean)
    for d in range(n_factors):
        copy(prior[d], precision[d])
        gradient[d] = inner(prior[d], centre) - inner(prior[d], mean)
    for code in codes:
        rows = items.rows[draw, items.spans[code, 0] : items.spans[code, 1]]
        own = items.rows[draw, items.spans[code, 2]]
        slopes = own[:n_factors]
        copy(slopes, scratch)
        if len(rows) > 1:
            log_total = _log_total(rows, mean)
            for k in range(len(rows)):
                chance = math.exp(_apply(rows[k], mean) - log_total)
                add_multiple(scratch, -chance, rows[k, :n_factors])
                _add_square(precision, chance, rows[k])
            add_multiple(gradient, 1.0, scratch)
            add_multiple(scratch, -1.0, slopes)
            _add_square(precision, -1.0, scratch)
            continue
        solve_lower(factor, scratch, n_factors)
        table, place = items.tables[draw, code], _apply(own, mean)
        reach = math.sqrt(1.0 + 3 * inner(scratch, scratch))
        below, above = _look_up(table, place - reach), _look_up(table, place + reach)
        add_multiple(gradient, (above - below) / (2 * reach), slopes)
        curvature = (2 * _look_up(table, place) - above - below) / reach**2
        _add_square(precision, max(curvature, 0.0), slopes)


@kernel
def _advance(sample: Sample) -> float:
    """Take a damped Newton step with the new Cholesky factor. Return the full step's length."""
    mean, step, factor = sample.vectors[0], sample.vectors[1], sample.matrices[0]
    for d in range(len(mean)):
        copy(sample.matrices[1, d], factor[d])
    solve_lower(factor, step, len(mean))
    distance = math.sqrt(inner(step, step)) + 1e-3
    solve_upper(factor, step, len(mean))
    add_multiple(mean, math.log1p(distance) / distance, step)
    return distance


@inline
def _look_up(table: np.ndarray, place: float) -> float:
    """Follow the parabola through the three nearest knots."""
    k = min(max(int(place + 0.5), 1), len(table) - 2)
    offset, below, here, above = place - k, table[k - 1], table[k], table[k + 1]
    return here + 0.5 * offset * (above - below + offset * (above + below - here - here))


@inline
def _apply(row: np.ndarray, point: np.ndarray) -> float:
    value = row[len(point)]
    for d in range(len(point)):
        value += row[d] * point[d]
    return value


@kernel
def _log_total(rows: np.ndarray, point: np.ndarray) -> float:
    total = 0.0
    for k in range(len(rows)):
        total += math.exp(min(_apply(rows[k], point), 700.0))
    return math.log(total)


@inline
def _add_square(matrix: np.ndarray, weight: float, vector: np.ndarray) -> None:
    for d in range(len(matrix)):
        if vector[d]:
            for e in range(d + 1):
                matrix[d, e] += weight * vector[d] * vector[e]
