"""Sums that are linear in products of unknowns, and a basis of coefficients for them."""

from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.distributions.transforms import ZeroSumTransform
from scipy import linalg

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.bambi import centring
from pymc_fiducial.graph.coords import sum_label
from pymc_fiducial.graph.polynomial import MOST_TERMS, ONE, Polynomial, Sum, unknowns_in
from pymc_fiducial.graph.tracing import Tracer, distinct

#: For each product of unknowns, its multiple in each row.
type Columns = dict[tuple[int, ...], Floats]


class Basis(NamedTuple):
    """Coefficients as polynomials, their predictors and their names."""

    coefficients: list[Sum]
    predictors: Floats  #: (row, coefficient)
    names: list[str]


def columns_of(values: Polynomial, tracer: Tracer) -> Columns | None:
    """Collect the terms of a (row,) polynomial; return None if it has too many products."""
    columns: Columns = {}
    for coefficient, unknowns in values.terms:
        numbers = np.array(np.broadcast_arrays(np.full(1, ONE), *unknowns))
        groups, examples = distinct(tracer.probe[numbers].prod(axis=0))
        count = len(columns.keys() - {()}) + len(examples) * bool(len(unknowns))
        if count > min(MOST_TERMS, 2 * len(tracer.probe)):
            return None
        for group, example in enumerate(examples):
            product = tuple(sorted(n for n in numbers[:, example].tolist() if n != ONE))
            column = columns.setdefault(product, np.zeros(values.shape))
            column += np.where(groups == group, coefficient, 0.0)
    return {product: column for product, column in columns.items() if column.any()}


def zero_sums(tracer: Tracer) -> list[list[int]]:
    """List the sets of unknowns that add up to zero."""
    return [
        row
        for variable, numbers in tracer.numbers.items()
        if isinstance(variable.transform, ZeroSumTransform)
        and len(variable.transform.zerosum_axes) == 1
        for row in numbers.reshape(-1, numbers.shape[-1]).tolist()
    ]


def without_zero_sums(columns: Columns, tracer: Tracer) -> Columns:
    """Express the last of some unknowns that add up to zero through the others."""
    columns, rests = dict(columns), {row[-1]: row[:-1] for row in zero_sums(tracer)}
    for product in list(columns):
        for last in rests.keys() & set(product):
            column = columns.pop(product)
            for number in rests[last]:
                other = tuple(sorted(number if n == last else n for n in product))
                columns[other] = columns.get(other, 0.0) - column
    return columns


def dependencies(matrix: Floats) -> Floats:
    """Return a (column, relation) basis of the linear relations among the columns."""
    lengths = np.linalg.norm(matrix, axis=0).clip(1e-300)
    triangle = np.linalg.qr(matrix / lengths, mode="r")
    relations = linalg.null_space(triangle, rcond=1e-11)
    return relations * (np.abs(relations).max(axis=1, initial=0) > 1e-6)[:, None] / lengths[:, None]


def merge_dependent(terms: list[Sum], relations: Floats) -> dict[int, Sum]:
    """Return, for each column that is kept, the multiples of the others' `terms` that it takes on.

    Later columns are the first to be left out.
    """
    n_columns, count = relations.shape
    sizes = np.linalg.norm(relations, axis=1).clip(1e-300) / np.linspace(1, 2, n_columns)
    others = linalg.qr(relations.T / sizes, mode="r", pivoting=True)[1][:count] if count else []
    kept, others = np.delete(np.arange(n_columns), others), np.array(others, np.intp)
    multiples = (-relations[kept] @ np.linalg.inv(relations[others])).round(11)
    return {
        k: {product: float(row[r]) for r in np.flatnonzero(row) for product in terms[others[r]]}
        for k, row in zip(kept.tolist(), multiples, strict=True)
    }


def find_basis(columns: Columns, model: pm.Model, tracer: Tracer, lone: bool = True) -> Basis:
    """Give each product a coefficient, unless other products can make up for it.

    Sets of indexed effects overlap in this way, and so may the `lone` means of a hierarchy. Such a
    product joins the others' coefficients. Any other dependence is left for the design's checks.
    """
    products = sorted(columns)
    predictors = np.column_stack([columns[product] for product in products])
    coefficients: list[Sum] = [{product: 1.0} for product in products]
    names = [sum_label(model, total, tracer) for total in coefficients]
    _undo_centring(Basis(coefficients, predictors, names), model, tracer)
    relations = dependencies(predictors) if np.isfinite(predictors).all() else predictors.T[:, :0]
    involved = np.flatnonzero(relations.any(axis=1))
    owners = tracer.owners(unknowns_in(*({products[k]: 1.0} for k in involved)))
    indexed = all(len(np.unique(np.abs(predictors[:, k]))) <= 2 for k in involved)
    if not indexed or len(owners) < 2 or not (lone or max(v.size for v in owners) > 1):
        return Basis(coefficients, predictors, names)
    kept = merge_dependent([{product: 1.0} for product in products], relations)
    for k, joined in kept.items():
        names[k] = sum_label(model, {products[k]: 1.0} | joined, tracer) if joined else names[k]
    coefficients = [coefficients[k] | joined for k, joined in kept.items()]
    return Basis(coefficients, predictors[:, [*kept]], [names[k] for k in kept])


def _undo_centring(basis: Basis, model: pm.Model, tracer: Tracer) -> None:
    """Turn Bambi's intercept, at the predictors' means, into the user's."""
    coefficients, predictors, names = basis
    shifts = centring(model)
    if shifts is None and "Intercept" in names and len(names) > 1:
        names[names.index("Intercept")] = "Intercept at the predictors' means"
    numbers = {variable.name: x.ravel().tolist() for variable, x in tracer.numbers.items()}
    places = {next(iter(total)): k for k, total in enumerate(coefficients)}
    for name, terms in (shifts or {}).items():
        intercept = places[numbers[name][0],]
        for term, means in terms.items():
            for number, mean in zip(numbers[term], means.tolist(), strict=True):
                if mean and (number,) in places:
                    coefficients[intercept][number,] = -mean
                    predictors[:, places[number,]] += mean * predictors[:, intercept]
