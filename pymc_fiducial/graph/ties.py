"""Finding the free parameters behind the items' intercepts, slopes and guesses."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.graph.abilities import normal_moments
from pymc_fiducial.graph.coords import sum_label
from pymc_fiducial.graph.crossing import Layout
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.linear import (
    Basis,
    Columns,
    dependencies,
    find_basis,
    without_zero_sums,
    zero_sums,
)
from pymc_fiducial.graph.polynomial import (
    MOST_TERMS,
    Sum,
    add_term,
    multiply,
    peel,
    times,
    unknowns_in,
)
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import bounding_thresholds
from pymc_fiducial.model.separation import check_predictors

#: A quantity's name in the model, and its multiple of each parameter.
type Name = tuple[str, dict[int, float]]


class Ties(NamedTuple):
    """Entries as a fixed part plus multiples of parameters, which are polynomials."""

    parameters: list[Sum]
    weights: sparse.csr_array  #: (entry, parameter)
    fixed: Floats  #: (entry,)
    names: list[Name]  #: one for each parameter


def read_ties(entries: list[Sum], tied: int, model: pm.Model, tracer: Tracer) -> Ties:
    """Make each distinct entry a parameter, unless linear relations hold among them.

    Then the products of unknowns are the parameters, as they always are of the first `tied`.
    """
    keys = [frozenset(total.items()) for total in entries]
    first = {key: k for k, key in reversed([*enumerate(keys)]) if unknowns_in(entries[k])}
    # An entry that has a product to itself is free, unless a zero sum binds that product.
    products = {k: entries[k].keys() - {()} for k in first.values()}
    bound = {number for row in zero_sums(tracer) for number in row}
    pinned = {p for own in products.values() for p in own if not bound.isdisjoint(p)}
    core = sorted(peel(products | {-1: pinned}, range(-1, tied))[0])[1:]
    fixed = np.array([0.0 if key in first else dict(key).get((), 0.0) for key in keys])
    parameters: list[Sum] = []
    names: list[Name] = []
    weights: Floats = np.zeros((len(core), 0))
    if core:
        columns = without_zero_sums(_columns([entries[k] for k in core], tracer), tracer)
        if not tied and _independent(np.column_stack([*columns.values()])):
            core = []
        else:
            parameters, weights, names = _coefficients(
                find_basis(columns, model, tracer), np.array(core) < tied
            )
    own = sorted(set(first.values()).difference(core))
    blocks = [sparse.csr_array(weights[: len(core)]), sparse.eye_array(len(own))]
    table = sparse.block_diag([*blocks, sparse.csr_array((1, 0))], "csr")
    places = {k: place for place, k in enumerate(core + own)}
    rows = np.array([places.get(first.get(key, -1), len(places)) for key in keys])
    fixed += [entries[k].get((), 0.0) * (row < len(core)) for k, row in enumerate(rows)]
    names += [
        term_name(model, entries[k], len(names) + place, tracer) if tied else ("", {})
        for place, k in enumerate(own)
    ]
    return Ties(parameters + [entries[k] for k in own], table[rows], fixed, names)


def term_name(model: pm.Model, total: Sum, parameter: int, tracer: Tracer) -> Name:
    """Name a parameter by its polynomial, apart from the factor of the first term."""
    multiple = 1 / next(iter(total.values()))
    return sum_label(model, times(total, multiple), tracer), {parameter: multiple}


def _columns(sums: list[Sum], tracer: Tracer) -> Columns:
    products = {product for total in sums for product in total if product}
    if len(products) > MOST_TERMS:
        names = quoted(v.name for v in tracer.owners(unknowns_in(*sums)))
        raise UnsupportedModelError(
            f"The items share more than {MOST_TERMS:,} terms in {names}, which is the limit. Give "
            "each item parameters of its own."
        )
    columns: Columns = {product: np.zeros(len(sums)) for product in products}
    for row, total in enumerate(sums):
        for product in total.keys() - {()}:
            columns[product][row] = total[product]
    return columns


def _independent(rows: Floats) -> bool:
    return len(rows) <= rows.shape[1] and not dependencies(rows.T).size


def _coefficients(basis: Basis, intercepts: Bools) -> tuple[list[Sum], Floats, list[Name]]:
    """Make the first parameter one that shifts all `intercepts`, which the sampler looks for.

    Indicators get a weight of 1. Where several add up to such a shift, as shared thresholds do,
    the first becomes the shift and the others differences from it.
    """
    predictors = basis.predictors
    largest = predictors[np.abs(predictors).argmax(axis=0), np.arange(len(basis.names))]
    indicators = ((predictors == 0) | (predictors == largest)).all(axis=0)
    units = np.where(indicators, largest, 1.0)
    predictors = predictors / units
    shift = np.linalg.lstsq(predictors * indicators, intercepts * 1.0)[0].round(6) == 1
    shift &= np.array_equal(predictors @ shift, intercepts)
    order = np.argsort(~shift, kind="stable")
    parameters = [times(basis.coefficients[k], units[k]) for k in order]
    names = [(basis.names[k], {place: 1 / float(units[k])}) for place, k in enumerate(order)]
    predictors = predictors[:, order]
    for k in range(1, shift.sum()):
        predictors[:, 0] += predictors[:, k]
        parameters[k] = times(parameters[0], -1.0, plus=parameters[k])
        names[k][1][0] = names[k][1][k]
    return parameters, predictors, names


class Effects(NamedTuple):
    """Random effects on the intercepts, as polynomials."""

    effects: list[Sum]  #: with mean zero
    weights: sparse.csr_array  #: (entry, effect)
    spread: Sum


def take_effects(entries: list[Sum], layout: Layout, tracer: Tracer) -> Effects:
    """Take a normal variable's deviations from its mean out of the entries, in place."""
    variable, numbers = layout.variable, tracer.numbers[layout.variable].ravel().tolist()
    means, scales = (x.sums() for x in normal_moments(variable, 0, [], tracer))
    level = {number: k for k, number in enumerate(numbers)}
    unit: Sum = {}
    weights = sparse.dok_array((len(entries), len(numbers)))
    alike = len(layout.axes) == 1 and len(numbers) == layout.n_persons
    for row, total in enumerate(entries):
        for number in unknowns_in(total) & level.keys():
            factor: Sum = {}
            for product in [product for product in total if number in product]:
                add_term(factor, [n for n in product if n != number], total.pop(product))
            weight = next(iter(factor.values()))
            unit = unit or times(factor, 1 / weight)
            alike &= factor.keys() == unit.keys() and scales[level[number]] == scales[0]
            weights[row, level[number]] = weight
            entries[row] = multiply(factor, means[level[number]], plus=total)
    if not alike or np.diff(weights.tocsr().indptr).max() > 1:
        raise UnsupportedModelError(
            f"Beside another random effect, {layout.names} must be one effect for each level, "
            "with one scale for all. Pass ability= to make one side free parameters."
        )
    # The spread is on the logits' scale, where the sampler bounds it.
    size = float(abs(weights).tocsr().max())
    unit = times(unit, size)
    deviations = (
        times(mean, -1.0, plus={(n,): 1.0}) for n, mean in zip(numbers, means, strict=True)
    )
    sign = np.sign(weights.sum()) or 1.0
    effects = [multiply(times(unit, sign), deviation) for deviation in deviations]
    return Effects(effects, sparse.csr_array(weights * (sign / size)), multiply(unit, scales[0]))


def check_coefficients(design: Design, marked: Ints, names: list[str]) -> None:
    """Refuse shared parameters of the intercepts that are dependent, or that can grow for ever."""
    spec, chosen = design.spec, design.responses.counts > 0
    entries = np.where(spec.thresholds, spec.map.entries.intercepts, -1)
    weights = spec.map.weights[:, marked]
    below, above = (x[chosen & (x >= 0)] for x in bounding_thresholds(entries))
    rows = np.r_[below, above]
    signed = weights[rows].toarray()
    used, entered = signed.any(axis=1), signed.any(axis=0)
    if entered.any():
        successes = (np.arange(len(rows)) < len(below))[used]
        check_predictors(signed[used][:, entered], successes, tuple(compress(names, entered)))
