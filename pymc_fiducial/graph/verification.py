"""Checking a reading against the model's own graph, at random values of its variables."""

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import MvNormalRV
from scipy import special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.correlation import USE_LKJ, held_correlations
from pymc_fiducial.graph.declared import check_declared
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import evaluate
from pymc_fiducial.graph.items import ItemModel
from pymc_fiducial.graph.outcomes import Outcome
from pymc_fiducial.graph.translation import Reading
from pymc_fiducial.graph.variables import FreeVariable, Point, random_point, support
from pymc_fiducial.model.parameters import Parameters

#: The standard deviations of the unconstrained variables at the points of the check.
_SPREADS = (1.0, 5.0)
_POINTS = 20  # at which the way back to the variables is checked


def check_reading(
    model: pm.Model,
    reading: Reading,
    outcomes: list[Outcome],
    variables: dict[Variable, FreeVariable],
    rng: np.random.Generator,
) -> None:
    """Refuse the model unless the design gives the same probabilities and abilities' law.

    A builder's model has no traced `outcomes`.
    """
    _check_inverse(reading, rng)
    for spread in _SPREADS:
        point = random_point(variables, rng, spread) | held_correlations(reading.matrices)
        with np.errstate(all="ignore"):
            batch = {rv: x[None] for rv, x in point.items()}
            parameters = reading.parameters_at(batch)
            if spread == _SPREADS[0]:
                _check_abilities(reading, reading.table_at(batch)[0], parameters, point)
            _check_supports(reading, point)
            for outcome in outcomes:
                _check_outcome(reading, outcome, parameters, point)
            if not outcomes:
                check_declared(model, reading.design, next(parameters.each()), point)


def _check_outcome(
    reading: Reading, outcome: Outcome, parameters: Parameters, point: Point
) -> None:
    link = outcome.link
    arguments = evaluate(link.arguments, point)
    own = link.logits(arguments)
    read = reading.structure.logits(parameters, outcome.rows)[0, :, : own.shape[1]]
    # Rounding follows the largest terms of a logit, which may cancel.
    single = any(x.type.dtype == "float32" for x in (link.probabilities, *point))
    precision = 1e-4 if single else 1e-9
    largest = np.max(np.abs(own), initial=1.0, where=np.isfinite(own))
    # The rows of an infinite coefficient are no part of the design.
    left_out = np.isinf(read) & (reading.abilities is None)
    same = ((np.abs(own - read) <= precision * largest) | (own == read) | left_out).all()
    guesses = link.guesses(point)
    if isinstance(reading.structure, ItemModel) and parameters.guesses is not None:
        chances = special.expit(reading.structure.guesses(parameters, outcome.rows)[0])
        same &= np.allclose(chances, guesses, atol=precision)
    if not (same and (link.is_plain or link.agrees(own, link.exceedance(point), guesses))):
        correlated = (
            f" If it has factor correlations: {USE_LKJ}"
            if reading.design.spec.population.correlated
            else ""
        )
        raise UnsupportedModelError(
            f"The likelihood of `{outcome.rv.name}` differs at random points from the model that "
            "it resembles. Its logit must be intercept + slope * ability, with the item's "
            f"parameters and one person's abilities, or linear in coefficients.{correlated}"
        )


def _check_inverse(reading: Reading, rng: np.random.Generator) -> None:
    equations = reading.equations
    table = equations.random_table(rng, np.ones(_POINTS))
    parameters = equations.derive(table, unconstrained=True)
    solved = equations.solve(parameters, table[equations.spare_slots])
    for variable, (_, _, slots) in reading.elements.items():
        if not np.allclose(solved[slots], table[slots], 1e-4, 1e-6):
            raise UnsupportedModelError(
                f"Several values of `{variable.name}` give the same item parameters, as with abs() "
                "or a square, so a draw cannot be written back. For a positive one use "
                "pm.HalfNormal or exp()."
            )


def _check_supports(reading: Reading, point: Point) -> None:
    for variable in reading.elements:
        own = type(variable.transform) is type(variable.default_transform)
        if variable.default_transform is not None and not own:
            lower, upper = support(variable.rv, point)
            if ((point[variable.rv] < lower) | (point[variable.rv] > upper)).any():
                raise UnsupportedModelError(
                    f"The transform of `{variable.name}` leaves the support of its prior. Keep the "
                    "default transform: pass `transform=`, and no `default_transform=`."
                )


def _check_abilities(reading: Reading, table: Floats, parameters: Parameters, point: Point) -> None:
    """Compare the covariance of multivariate normal abilities; tracing held it constant."""
    abilities = reading.abilities
    if abilities is None or abilities.correlation is None:
        return
    scales = reading.ability_moments(table)[1].ravel()
    correlation = np.eye(len(scales)) if abilities.whitened else parameters.correlation[0]
    start = 0
    for variable in abilities.axes:
        node = variable.rv.owner
        if isinstance(node.op, MvNormalRV):
            block = slice(start, start + variable.shape[-1])
            expected = (correlation * np.outer(scales, scales))[block, block]
            own = evaluate(node.op.dist_params(node)[1:], point)[0]
            complete = abilities.whitened or len(abilities.axes) == 1
            right = complete and np.allclose(own, expected, 1e-4, 1e-6)
        else:
            right = abilities.whitened and abilities.correlation.variable.rv not in variable.parents
        if not right:
            names = quoted([variable.name, abilities.correlation.variable.name])
            raise UnsupportedModelError(
                f"In {names}, the abilities' covariance is not the LKJ correlation matrix with "
                f"constant scales; learned scales are not identified beside slopes. {USE_LKJ}"
            )
        start += variable.size // reading.design.n_persons
