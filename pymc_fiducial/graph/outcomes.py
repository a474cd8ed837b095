"""The responses of a model, observed or imputed, as one list of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pytensor import scalar as ps
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import BernoulliRV, BinomialRV, CategoricalRV

from pymc_fiducial.array_types import Ints
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import evaluate, scalar_op, sources
from pymc_fiducial.graph.link import Link, read_link
from pymc_fiducial.graph.polynomial import Polynomial
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.variables import Point, distribution_name

LIKELIHOODS = (BernoulliRV, BinomialRV, CategoricalRV)
#: Every binomial trial becomes a cell of the design.
_MOST_TRIALS = 100_000_000


@dataclass(frozen=True)
class Outcome:
    """One variable of responses, flattened into rows."""

    rv: Variable
    link: Link
    rows: slice  #: its place among the rows of all outcomes
    trials: Ints | None  #: (row,), if binomial
    values: Ints | None  #: (row,); None if the responses are imputed


@dataclass(frozen=True)
class Likelihood:
    """All outcomes, the observed ones first, and their logits as polynomials."""

    outcomes: list[Outcome]
    logits: Polynomial
    positions: Ints  #: (row, threshold), flat in `logits`
    guesses: Ints  #: (row, 1 or 0): the same for the chances to guess, which follow the logits

    @property
    def observed(self) -> list[Outcome]:
        """The outcomes with data."""
        return [outcome for outcome in self.outcomes if outcome.values is not None]

    @cached_property
    def cells(self) -> tuple[Ints | slice, Ints]:
        """The row and the response of each observed trial."""
        observed = self.observed
        if all(outcome.trials is None for outcome in observed):
            return slice(observed[-1].rows.stop), np.concatenate([x.values for x in observed])
        rows, responses = zip(*map(_trials, observed), strict=True)
        return np.concatenate(rows), np.concatenate(responses)


def response_variables(model: pm.Model) -> list[Variable]:
    """List the observed and imputed variables, or refuse terms that the method does not cover."""
    if labelled := [rv.name for rv in model.basic_RVs if not isinstance(rv, TensorVariable)]:
        raise UnsupportedModelError(
            f"{quoted(labelled)} come from pymc.dims, whose graphs are not read. Write the model "
            "with PyMC's ordinary distributions and `dims=`."
        )
    if model.potentials:
        raise UnsupportedModelError(
            f"The model has the Potential {quoted(x.name for x in model.potentials)}, which the "
            "fiducial law has no place for. Remove it; state a constraint as a prior's support."
        )
    if not model.observed_RVs:
        raise UnsupportedModelError("The model has no observed responses: pass `observed=`.")
    for rv in model.observed_RVs:
        if type(rv.owner.op) not in LIKELIHOODS:
            raise UnsupportedModelError(
                f"The likelihood `{rv.name}` is {distribution_name(rv)}. The method covers only "
                "Bernoulli, Binomial, ordered and categorical responses: remove or rewrite it."
            )
    discrete = [rv for rv in model.free_RVs if not rv.dtype.startswith("float")]
    parents = sources([x for rv in model.basic_RVs for x in rv.owner.inputs], set(discrete))
    for rv in discrete:
        imputed = type(rv.owner.op) in LIKELIHOODS and sources(rv.owner.inputs, set(model.free_RVs))
        if rv in parents or not imputed:
            raise UnsupportedModelError(
                f"`{rv.name}` is a discrete free variable, and not a missing response. The method "
                "covers no latent classes or indicators: remove it."
            )
    return [*model.observed_RVs, *discrete]


def read_outcomes(model: pm.Model, responses: list[Variable], point: Point) -> list[Outcome]:
    """Read each response variable's link and data, and check the data."""
    outcomes, start = [], 0
    for rv in responses:
        *counts, probabilities = rv.owner.op.dist_params(rv.owner)
        if varying := sources(counts, point):
            raise UnsupportedModelError(
                f"The number of trials of `{rv.name}` depends on "
                f"{quoted(x.name for x in varying)}. It must be data."
            )
        values = _observations(model.rvs_to_values[rv]) if rv in model.observed_RVs else None
        shape = _shape(rv, point) if values is None else values.shape
        link = read_link(str(rv.name), probabilities, shape, point)
        trials = np.broadcast_to(evaluate(counts, point)[0], shape) if counts else None
        if values is not None:
            values = _checked(rv, values, link.positions.shape[1] if trials is None else trials)
        rows = slice(start, start := start + len(link.positions))
        outcomes.append(Outcome(rv, link, rows, None if trials is None else trials.ravel(), values))
    return outcomes


def trace_likelihood(
    outcomes: list[Outcome], tracer: Tracer, given: Point | None = None
) -> Likelihood:
    """Express the logits of all rows in the tracer's unknowns."""
    keys = list(dict.fromkeys((tuple(x.link.arguments), x.link.scale) for x in outcomes))
    traced = iter(tracer.trace([x for arguments, _ in keys for x in arguments], given))
    parts: list[Polynomial] = []

    def append(*polynomials: Polynomial) -> int:
        start = sum(part.size for part in parts)
        parts.extend(polynomials)
        return start

    starts = {key: append(*(next(traced).scaled(key[1]) for _ in key[0])) for key in keys}
    n_rows, widths = outcomes[-1].rows.stop, [x.link.positions.shape[1] for x in outcomes]
    positions = outcomes[0].link.positions
    if len(outcomes) > 1:  # a variable with fewer categories than another never exceeds its last
        positions = np.full((n_rows, max(widths)), append(Polynomial.of(-np.inf)), np.int32)
        for outcome, width in zip(outcomes, widths, strict=True):
            start = starts[tuple(outcome.link.arguments), outcome.link.scale]
            positions[outcome.rows, :width] = outcome.link.positions + start
    guessed = [x for x in outcomes if x.link.ignorant]
    guesses = np.full((n_rows, 1), append(Polynomial.of(0.0))) if guessed else positions[:, :0]
    for outcome in guessed:
        [chances] = tracer.trace([outcome.link.probabilities], outcome.link.ignorant)
        own = append(chances) + np.arange(chances.size).reshape(chances.shape)
        guesses[outcome.rows, 0] = np.broadcast_to(own, outcome.link.shape).ravel()
    return Likelihood(outcomes, Polynomial.concatenate(parts), positions, guesses)


def _observations(value: Variable) -> Any:
    """Return the data as they were before PyMC cast them, where the graph still has them."""
    while value.owner and isinstance(scalar_op(value.owner), ps.Cast):
        value = value.owner.inputs[0]
    return np.asarray(evaluate([value], {})[0])


def _shape(rv: Variable, point: Point) -> tuple[int, ...]:
    op = rv.owner.op
    size, *parameters = evaluate([op.size_param(rv.owner), *op.dist_params(rv.owner)], point)
    if size is not None:
        return tuple(size.tolist())
    pairs = zip(parameters, op.ndims_params, strict=True)
    return np.broadcast_shapes(*(x.shape[: x.ndim - core] for x, core in pairs))


def _checked(rv: Variable, values: Any, highest: Any) -> Ints:
    valid = (values >= 0) & (values <= highest)
    if values.dtype.kind == "f":
        valid &= values == np.round(values)
    if not valid.all():
        where = np.unravel_index(np.argmin(valid), valid.shape)
        most = np.broadcast_to(highest, valid.shape)[where]
        raise ValueError(
            f"`{rv.name}` has the observed value {values[where]} at {list(map(int, where))}, out "
            f"of the range of whole numbers from 0 to {most}. Recode the responses to start at 0, "
            "and mark missing ones as NaN."
        )
    if np.ndim(highest) and highest.sum() > _MOST_TRIALS:
        raise ValueError(
            f"`{rv.name}` has {highest.sum():,} trials; the limit is {_MOST_TRIALS:,}."
        )
    return values.ravel().astype(np.intp, copy=False)


def _trials(outcome: Outcome) -> tuple[Ints, Ints]:
    assert outcome.values is not None
    rows = np.arange(outcome.rows.start, outcome.rows.stop)
    if outcome.trials is None:
        return rows, outcome.values
    counts = np.column_stack([outcome.values, outcome.trials - outcome.values]).ravel()
    return np.repeat(rows, outcome.trials), np.repeat(np.tile([1, 0], len(rows)), counts)
