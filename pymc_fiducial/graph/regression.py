"""Reading a logistic regression's predictors from its logits."""

from dataclasses import dataclass

import numpy as np
import pymc as pm

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.coords import sum_label
from pymc_fiducial.graph.errors import UnsupportedModelError
from pymc_fiducial.graph.linear import Columns, columns_of, find_basis, without_zero_sums
from pymc_fiducial.graph.outcomes import Likelihood
from pymc_fiducial.graph.polynomial import Sum, unknowns_in
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.stand_ins import FAR_INTERCEPTS


@dataclass(frozen=True)
class Regression:
    """A design, and its coefficients as polynomials in the model's unknowns."""

    design: Design
    parameters: list[Sum]  #: the design's coefficients, and then the `infinite` ones
    predictors: Floats  #: (row, predictor), imputed rows included
    offset: Floats  #: (row,); infinite in the rows of an infinite coefficient
    #: The sign of each level of an indexed effect whose responses are all alike, by its name.
    infinite: dict[str, float]
    effects: tuple[()] = ()  #: as in `ItemModel`

    def pack(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        """Return the (parameter, draw) values of the polynomials, with stand-ins for infinity."""
        packed, signs = parameters.coefficients.T, np.reshape([*self.infinite.values()], (-1, 1))
        far = rng.uniform(*FAR_INTERCEPTS, (len(signs), packed.shape[1]))
        return np.vstack([packed, signs * far])

    def logits(self, parameters: Parameters, rows: slice) -> Floats:
        """Return (draw, row, 1) logits."""
        return (self.offset[rows] + parameters.coefficients @ self.predictors[rows].T)[..., None]


def regression_columns(likelihood: Likelihood, tracer: Tracer) -> Columns | None:
    """Collect the terms of the first logits; return None unless they are linear in few enough."""
    columns = columns_of(likelihood.logits.take(likelihood.positions[:, 0]), tracer) or {}
    products = dict.fromkeys(columns.keys() - {()}, 1.0)
    if not 0 < len(products) <= len(tracer.elements(unknowns_in(products))):
        return None
    _levels(columns, tracer)
    return columns


def read_regression(
    model: pm.Model, likelihood: Likelihood, columns: Columns, tracer: Tracer
) -> Regression:
    """Give each product of unknowns a coefficient."""
    offset = columns.pop((), np.zeros(len(likelihood.positions)))
    for product, column in [*columns.items(), ((), offset)]:
        if not np.isfinite(column).all():
            name = sum_label(model, {product: 1.0}, tracer) if product else "the offset"
            row = np.argmin(np.isfinite(column))
            raise ValueError(f"The data for {name} are {column[row]} in row {row}. Drop that row.")
    levels = _levels(columns, tracer)
    columns = without_zero_sums(columns, tracer)
    rows, response = likelihood.cells
    person = np.arange(n_rows := likelihood.observed[-1].rows.stop)[rows]
    finite, infinite = np.ones(len(offset), bool), dict[tuple[int, ...], float]()
    for product in (x for x in levels if x in columns):
        signs = np.unique(np.sign(columns[product][person]) * (2 * response - 1))
        if len(signs) == 2 and 0 in signs and len(infinite) < len(levels) - 2:
            infinite[product], column = float(signs.sum()), columns.pop(product)
            finite &= column == 0
            offset = np.where(column == 0, offset, np.copysign(np.inf, signs.sum() * column))
    seen = {product: column[finite] for product, column in columns.items()}
    basis = find_basis(seen, model, tracer, lone=False)
    predictors = np.zeros((len(offset), len(basis.names)))
    predictors[finite] = basis.predictors
    known = np.where(finite, offset, 0.0)[:n_rows]
    responses = Responses(
        person=person[finite[person]],
        item=np.zeros(finite[person].sum(), np.intp),
        category=response[finite[person]],
        persons=range(n_rows),
        items=(likelihood.outcomes[0].rv.name,),
        predictors=predictors[:n_rows],
        offset=known if known.any() else None,
    )
    design = Design.of(responses, np.zeros((1, 0), bool), (), tuple(basis.names))
    parameters = basis.coefficients + [{product: 1.0} for product in infinite]
    named = {sum_label(model, {product: 1.0}, tracer): x for product, x in infinite.items()}
    return Regression(design, parameters, predictors, offset, named)


def _levels(columns: Columns, tracer: Tracer) -> list[tuple[int, ...]]:
    """List the elements of variables of which each row takes one. Refuse a random effect."""
    levels = []
    for variable, numbers in tracer.numbers.items():
        own = set(numbers.ravel().tolist())
        products = [product for product in columns if own & set(product)]
        if len(products) < 3 or np.sum([columns[x] != 0 for x in products], axis=0).max() != 1:
            continue
        if variable.parents or set.intersection(*map(set, products)):
            raise UnsupportedModelError(
                f"`{variable.name}` is a random effect. The method covers one that is normal and "
                "enters every response. To estimate its levels as coefficients, give it a wide, "
                "fixed prior."
            )
        levels += [x for x in products if len(np.unique(columns[x])) == 2]
    return levels
