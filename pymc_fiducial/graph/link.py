"""Finding the logits behind a variable's probabilities, however the sigmoid is spelled."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice, permutations
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar as ps
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort, walk
from pytensor.tensor.elemwise import DimShuffle
from scipy import special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import (
    TRANSPARENT,
    evaluate,
    moved_inputs,
    scalar_op,
    sources,
    value_inputs,
)
from pymc_fiducial.graph.numpy_ops import perform
from pymc_fiducial.graph.variables import Point

_CURVES = (ps.Sigmoid, ps.Exp, ps.Expm1, ps.Tanh, ps.Softplus, ps.Erf, ps.Erfc, ps.Erfcx, ps.ArcTan)
#: The link is tested with its largest argument at these values, or the last for many responses.
_REACHES, _MANY = (6.0, 40.0), 10_000
_MOST_BOTTLENECKS = 10


@dataclass(frozen=True)
class Link:
    """The logit of a response above category ``k`` is `scale` times an element of `arguments`."""

    probabilities: Variable  #: of a success, or of each category along the last axis
    shape: tuple[int, ...]  #: of the responses
    arguments: list[Variable]
    positions: Ints  #: (response, threshold), flat in the concatenated arguments
    scale: float = 1.0

    @property
    def is_plain(self) -> bool:
        """Whether the probabilities are written as the sigmoid of the logits, and need no test."""
        node = self.probabilities.owner
        binary = self.probabilities.type.ndim <= len(self.shape)
        return binary and isinstance(scalar_op(node), ps.Sigmoid) and node.inputs == self.arguments

    def logits(self, arguments: list[Floats]) -> Floats:
        """Return (response, threshold) logits, given the arguments' values."""
        flat = [x.ravel() for x in arguments]
        return self.scale * (flat[0] if len(flat) == 1 else np.concatenate(flat))[self.positions]

    def exceedance(self, arguments: list[Floats], point: Point) -> Floats:
        """Return the model's own (response, threshold) probabilities of exceeding a category."""
        given = point | dict(zip(self.arguments, arguments, strict=True))
        probabilities = evaluate([self.probabilities], given)[0]
        if self.probabilities.type.ndim > len(self.shape):
            probabilities = np.cumsum(probabilities[..., :0:-1], axis=-1)[..., ::-1]
        else:
            probabilities = probabilities[..., None]
        return _by_response(probabilities, self.shape)

    def agrees(self, logits: Floats, exceedance: Floats) -> bool:
        """Say whether probabilities are the logistic function of logits.

        A guard that keeps probabilities a millionth away from 0 and 1 passes.
        """
        tolerance = 1e-4 if self.probabilities.type.dtype == "float32" else 2.1e-6
        wrong = ~(np.abs(special.expit(logits) - exceedance) <= tolerance)
        overflowed = np.isnan(exceedance[wrong]) & (np.abs(logits[wrong]) > 80)
        return bool(overflowed.all())


def read_link(name: str, probabilities: Variable, shape: tuple[int, ...], point: Point) -> Link:
    """Read the link of the variable `name`, or refuse one that is not logistic."""
    try:
        return _verified(name, probabilities, shape, _arguments(name, probabilities, point), point)
    except UnsupportedModelError:
        # Unusual spellings have no one outermost curve, but still one argument.
        for argument in islice(_bottlenecks(probabilities, point), _MOST_BOTTLENECKS):
            with suppress(ValueError):
                return _verified(name, probabilities, shape, [argument], point)
        for logit in _log_odds_of_exponentials(probabilities, point):
            link = _verified(name, pt.sigmoid(logit), shape, [logit], point)
            return replace(link, probabilities=probabilities)
        raise


def _log_odds_of_exponentials(probabilities: Variable, point: Point) -> Iterator[Variable]:
    """Yield ``u - v`` if the probabilities are ``exp(u) / (exp(u) + exp(v))`` at this point."""
    curves = [x for x in ancestors([probabilities], point) if x.owner and x not in point]
    powers = [x for x in curves if isinstance(scalar_op(x.owner), ps.Exp)]
    last = [x for x in powers if not any(x in sources(y.owner.inputs, [x]) for y in powers)]
    for top, other in permutations(last[:_MOST_BOTTLENECKS], 2):
        with suppress(ValueError):
            logit = top.owner.inputs[0] - other.owner.inputs[0]
            own, found = evaluate([probabilities, logit], point)
            if own.shape == found.shape and np.allclose(own, special.expit(found), atol=1e-12):
                yield logit


def _verified(
    name: str,
    probabilities: Variable,
    shape: tuple[int, ...],
    arguments: list[Variable],
    point: Point,
) -> Link:
    """Return the link, if the probabilities are the logistic function of these arguments."""
    values = evaluate(arguments, point)
    largest = max(np.abs(x[np.isfinite(x)]).max(initial=1e-300) for x in values)
    reaches = _REACHES[-1:] if prod(shape) > _MANY else _REACHES
    trials = [[x * (reach / largest) for x in values] for reach in reaches]
    # A category's probability is a difference, whose first or last term is its upper threshold.
    for order in (1, -1):
        positions = _positions(probabilities, arguments, values, point, order)
        if probabilities.type.ndim <= len(shape):
            positions = positions[..., None]
        elif positions.shape[-1] == 2:
            positions = positions.max(axis=-1, keepdims=True)
        else:
            positions = positions[..., :-1]
        link = Link(probabilities, shape, arguments, _by_response(positions, shape))
        logits = [link.logits(trial) for trial in trials]
        if (undefined := np.isnan(logits[0])).any():
            raise ValueError(
                f"The logit of `{name}` is nan in row {np.argmax(undefined.any(axis=1))} of its "
                "responses. Drop the rows whose predictors are missing."
            )
        if link.is_plain:
            return link
        exceedances = [link.exceedance(trial, point) for trial in trials]
        scale = _scale(logits[0], exceedances[0])
        if all(link.agrees(scale * x, p) for x, p in zip(logits, exceedances, strict=True)):
            return replace(link, scale=scale)
    raise _other_link(name, link, point)


def _by_response(array: Any, shape: tuple[int, ...]) -> Any:
    return np.broadcast_to(array, (*shape, array.shape[-1])).reshape(-1, array.shape[-1])


def _arguments(name: str, probabilities: Variable, free: Point) -> list[Variable]:
    """Find the inputs of the outermost curves, such as `x` in ``1 / (1 + exp(x))``."""

    def is_curve(variable: Variable) -> bool:
        return variable not in free and isinstance(scalar_op(variable.owner), _CURVES)

    def expand(variable: Variable) -> list[Variable]:
        ends = variable in free or is_curve(variable)
        return [] if ends else _varying_inputs(variable, free)

    reached = list(walk([probabilities], expand)) if sources([probabilities], free) else []
    arguments = list(dict.fromkeys(_innermost(x, free) for x in reached if is_curve(x)))
    if not arguments:
        raise UnsupportedModelError(
            f"The probabilities of `{name}` are not a logistic function of the free variables. "
            "Write them with `logit_p=` (Bernoulli, Binomial) or with pm.OrderedLogistic; other "
            "links, and partial credit or nominal models, are not covered."
        )
    inside = [set(sources([x], free)) for x in arguments]
    widest = max(inside, key=len)
    if any(x != widest for x in inside) and _only_differences(probabilities, arguments, free):
        raise UnsupportedModelError(
            f"The probabilities of `{name}` combine separate exponentials, but not as "
            "`exp(u) / (exp(u) + exp(v))`. Write the logit, as in `logit_p=u - v`. Lower or upper "
            "asymptotes, and partial credit and nominal models, are not covered."
        )
    outside = [x for x in reached if x in free]
    outside += [x for found in inside if not found & widest for x in found]
    if outside:
        raise UnsupportedModelError(
            f"The probabilities of `{name}` depend on {quoted(x.name for x in outside)} outside "
            "the logistic function, as on a guessing or slipping parameter. The method covers no "
            "such parameter: remove it, or sample this model without the fiducial step."
        )
    return arguments


def _only_differences(probabilities: Variable, arguments: list[Variable], point: Point) -> bool:
    """Say whether adding one number to all arguments leaves the probabilities as they are."""
    zeros = dict(zip(arguments, map(np.zeros_like, evaluate(arguments, point)), strict=True))
    before, after = (
        evaluate([probabilities], point | {x: zero + shift for x, zero in zeros.items()})[0]
        for shift in (0, 1)
    )
    return np.allclose(before, after)


def _bottlenecks(output: Variable, free: Collection[Variable]) -> Iterator[Variable]:
    """Yield the variables through which every path from the free ones passes, the last first."""
    frontier = {output}
    for node in reversed(list(toposort([output], blockers=free))):
        if frontier.intersection(node.outputs):
            frontier.difference_update(node.outputs)
            frontier.update(_varying_inputs(node.outputs[0], free))
            if len(frontier) == 1:
                yield from frontier


def _varying_inputs(variable: Variable, free: Collection[Variable]) -> list[Variable]:
    return [x for x in value_inputs(variable.owner) if sources([x], free)]


def _innermost(curve: Variable, free: Collection[Variable]) -> Variable:
    """Descend through nested functions of one argument, such as ``exp(-softplus(clip(x)))``."""
    argument = variable = curve.owner.inputs[0]
    while variable not in free and len(inputs := _varying_inputs(variable, free)) == 1:
        op = scalar_op(variable.owner)
        if op is None and not isinstance(variable.owner.op, (*TRANSPARENT, DimShuffle)):
            break
        variable = inputs[0]
        if isinstance(op, (*_CURVES, ps.Clip, ps.Log, ps.Log1p, ps.Maximum, ps.Minimum)):
            argument = variable
    return argument


@dataclass(frozen=True)
class _Origins:
    """For each element of a tensor, the position of the argument it comes from, or -1."""

    positions: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return self.positions.shape


def _positions(
    output: Variable, arguments: list[Variable], values: list[Floats], point: Point, order: int
) -> Ints:
    given, start = dict(point), 0
    for argument, value in zip(arguments, values, strict=True):
        positions = np.arange(start, start + value.size, dtype=np.int32)
        given[argument] = _Origins(positions.reshape(value.shape))
        start += value.size
    return _origins(evaluate([output], given, partial(_follow, order=order))[0])


def _origins(value: Any) -> Ints:
    if isinstance(value, _Origins):
        return value.positions
    return np.broadcast_to(np.int32(-1), np.shape(value))


def _follow(node: Apply, inputs: list[Any], order: int) -> list[Any]:
    relevant = value_inputs(node)
    pairs = zip(node.inputs, inputs, strict=True)
    followed = [x.positions for v, x in pairs if isinstance(x, _Origins) and v in relevant]
    if followed and scalar_op(node):
        positions = reduce(lambda a, b: np.where(a < 0, b, a), followed[::order])
        return [_Origins(np.broadcast_to(positions, np.broadcast_shapes(*map(np.shape, inputs))))]
    if followed and (count := moved_inputs(node)):
        moved = perform(node, [*map(_origins, inputs[:count]), *inputs[count:]])
        return [_Origins(np.asarray(x, np.int32)) for x in moved]
    return perform(node, [np.ones(x.shape) if isinstance(x, _Origins) else x for x in inputs])


def _scale(arguments: Floats, exceedance: Floats) -> float:
    """Estimate the ratio of logit to argument, which a spelling makes a multiple of a half."""
    step = max(1, len(arguments) // 1000)
    arguments, exceedance = arguments[::step], exceedance[::step]
    usable = np.isfinite(arguments) & (arguments != 0) & (exceedance > 0) & (exceedance < 1)
    ratios = special.logit(exceedance[usable]) / arguments[usable]
    return round(2 * float(np.median(ratios))) / 2 if usable.any() else 0.0


def _other_link(name: str, link: Link, point: Point) -> UnsupportedModelError:
    nodes = [x.owner for x in ancestors([link.probabilities], point) if x.owner]
    shapes = [x.shape for x in evaluate(link.arguments, point)]
    ends = [link.exceedance([np.full(s, end) for s in shapes], point) for end in (-30.0, 30.0)]
    if any(isinstance(scalar_op(node), ps.Erf | ps.Erfc | ps.Erfcx) for node in nodes):
        found = "has a probit link"
    elif np.minimum(*ends).max() > 0.02 or np.maximum(*ends).min() < 0.98:
        found = "has probabilities that stop short of 0 or 1, as with a guessing parameter"
    else:
        found = "has a link that is not logistic"
    return UnsupportedModelError(
        f"`{name}` {found}. The method covers only the logistic link from 0 to 1: write "
        "`logit_p=` (Bernoulli, Binomial) or use pm.OrderedLogistic."
    )
