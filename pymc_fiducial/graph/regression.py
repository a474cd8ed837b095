"""Reading a logistic regression's predictors from its logits."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions.transforms import ZeroSumTransform

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.centring import is_centred_by_bambi, uncentred
from pymc_fiducial.graph.coords import element_label
from pymc_fiducial.graph.crossing import is_standard
from pymc_fiducial.graph.errors import UnsupportedModelError
from pymc_fiducial.graph.outcomes import Likelihood
from pymc_fiducial.graph.polynomial import MOST_TERMS, ONE, Sum, unknowns_in
from pymc_fiducial.graph.tracing import IDENTITY, Tracer, distinct
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Responses

#: A normal variable with more levels than this is taken for a population of persons.
MOST_LEVELS = 30

type Columns = dict[tuple[int, ...], Floats]


@dataclass(frozen=True)
class Regression:
    """A design, and its coefficients as polynomials in the model's unknowns."""

    design: Design
    parameters: list[Sum]
    predictors: Floats  #: (row, predictor), imputed rows included
    offset: Floats  #: (row,)
    centred: bool = False  #: whether the model's first variable is Bambi's centred intercept

    def logits(self, parameters: Parameters, rows: slice) -> Floats:
        """Return (draw, row, 1) logits."""
        return (self.offset[rows] + parameters.coefficients @ self.predictors[rows].T)[..., None]


def read_regression(model: pm.Model, likelihood: Likelihood, tracer: Tracer) -> Regression | None:
    """Give each product of unknowns a coefficient; return None if there are too many."""
    columns = _columns(likelihood, tracer) if likelihood.positions.shape[1] == 1 else None
    if not columns:
        return None
    offset = columns.pop((), np.zeros(len(likelihood.positions)))
    _refuse_random_effects(columns, tracer)
    _apply_zero_sums(columns, tracer)
    products = sorted(columns)
    if not products:
        return None
    predictors = np.column_stack([columns[product] for product in products])
    names = tuple(" * ".join(_label(model, n, tracer) for n in product) for product in products)
    for name, column in zip((*names, "the offset"), (*predictors.T, offset), strict=True):
        if not np.isfinite(column).all():
            row = np.argmin(np.isfinite(column))
            raise ValueError(f"The data for {name} are {column[row]} in row {row}. Drop that row.")
    parameters = [{product: 1.0} for product in products]
    if centred := is_centred_by_bambi(model, predictors):
        if (original := uncentred(model, predictors[:, 1:])) is None:
            names = (f"{names[0]} at the predictors' means", *names[1:])
        else:
            means = np.mean(original - predictors[:, 1:], axis=0)
            parameters[0] |= {x: -mean for x, mean in zip(products[1:], means, strict=True) if mean}
            predictors[:, 1:] = original
    rows, response = likelihood.cells
    n_rows = likelihood.observed[-1].rows.stop
    responses = Responses(
        person=np.arange(n_rows)[rows],
        item=np.zeros(len(response), np.intp),
        category=response,
        persons=range(n_rows),
        items=(likelihood.outcomes[0].rv.name,),
        predictors=predictors[:n_rows],
        offset=offset[:n_rows] if offset.any() else None,
    )
    design = Design.of(responses, np.zeros((1, 0), bool), (), names)
    return Regression(design, parameters, predictors, offset, centred)


def _columns(likelihood: Likelihood, tracer: Tracer) -> Columns | None:
    logits = likelihood.logits.take(likelihood.positions[:, 0])
    columns: Columns = {}
    for coefficient, unknowns in logits.terms:
        numbers = np.array(np.broadcast_arrays(np.full(1, ONE), *unknowns))
        groups, examples = distinct(tracer.probe[numbers].prod(axis=0))
        count = len(columns.keys() - {()}) + len(examples) * bool(len(unknowns))
        if count > min(MOST_TERMS, 2 * len(tracer.probe)):
            return None
        for group, example in enumerate(examples):
            product = tuple(sorted(n for n in numbers[:, example].tolist() if n != ONE))
            column = columns.setdefault(product, np.zeros(logits.shape))
            column += np.where(groups == group, coefficient, 0.0)
    columns = {product: column for product, column in columns.items() if column.any()}
    n_elements = len(tracer.elements(unknowns_in(dict.fromkeys(columns, 1.0))))
    return columns if len(columns.keys() - {()}) <= n_elements else None


def _refuse_random_effects(columns: Columns, tracer: Tracer) -> None:
    """Refuse a variable of which each row uses one element, if it looks like a population."""
    for variable, numbers in tracer.numbers.items():
        own = set(numbers.ravel().tolist())
        products = [product for product in columns if own & set(product)]
        if variable.size < 3 or np.sum([columns[x] != 0 for x in products], axis=0).max() != 1:
            continue
        scaled = len(set.intersection(*map(set, products))) > 0
        if variable.parents or scaled or (len(products) > MOST_LEVELS and is_standard(variable)):
            raise UnsupportedModelError(
                f"`{variable.name}` is a random effect. The method covers one only as the ability "
                "of an item response model, beside a free intercept for each item and no other "
                "predictor. To estimate its levels as coefficients, give it a wide, fixed prior."
            )


def _apply_zero_sums(columns: Columns, tracer: Tracer) -> None:
    """Express the last element of a vector that sums to zero through the others."""
    for variable, numbers in tracer.numbers.items():
        products = [(number,) for number in numbers.ravel().tolist()]
        zero_sum = isinstance(variable.transform, ZeroSumTransform) and numbers.ndim == 1
        if zero_sum and all(product in columns for product in products):
            last = columns.pop(products.pop())
            for product in products:
                columns[product] -= last


def _label(model: pm.Model, number: int, tracer: Tracer) -> str:
    function, argument = tracer.definitions.get(number, (IDENTITY, {}))
    if function is IDENTITY:
        [variable] = tracer.owners([number])
        return element_label(model, variable, number - int(tracer.numbers[variable].flat[0]))
    inside = ", ".join(_label(model, n, tracer) for n in sorted(unknowns_in(argument)))
    return f"{function.name}({inside})"
