"""Finding the family and the logits behind a variable's probabilities, however they are spelled."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, permutations
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar as ps
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor.elemwise import DimShuffle
from scipy import special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import TRANSPARENT, evaluate, moved_inputs, scalar_op, sources
from pymc_fiducial.graph.paths import bottlenecks, source_positions, varying_inputs
from pymc_fiducial.graph.variables import Point
from pymc_fiducial.model.families import (
    CumulativeLogit,
    CumulativeProbit,
    Guessing,
    ItemFamily,
    PartialCredit,
)

_CURVES = (ps.Sigmoid, ps.Exp, ps.Expm1, ps.Tanh, ps.Softplus, ps.Erf, ps.Erfc, ps.Erfcx, ps.ArcTan)
#: The link is tested with its largest argument at these values, or the last for many responses.
_REACHES, _MANY = (6.0, 40.0), 10_000
_MOST_BOTTLENECKS = 10
_FAR = 750.0  # a logit whose curve is exactly at its asymptote
_GUARD = 2.1e-6  # how far a guard may keep probabilities from 0 and 1


@dataclass(frozen=True)
class Link:
    """Logit ``k`` of a response is `scale` times an element of `arguments`."""

    probabilities: Variable  #: of a success, or of each category along the last axis
    shape: tuple[int, ...]  #: of the responses
    arguments: list[Variable]
    positions: Ints  #: (response, threshold), flat in the concatenated arguments
    scale: float = 1.0
    family: ItemFamily = CumulativeLogit()  # noqa: RUF009
    ignorant: Point | None = None  #: arguments that leave only the chance to guess, if there is one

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

    def exceedance(self, given: Point) -> Floats:
        """Return the model's own (response, threshold) probabilities of exceeding a category."""
        probabilities = evaluate([self.probabilities], given)[0]
        if self.probabilities.type.ndim > len(self.shape):
            return _by_response(_exceedance(probabilities), self.shape)
        return _by_response(probabilities[..., None], self.shape)

    def guesses(self, point: Point) -> Floats | float:
        """Return the (response, 1) chances to guess."""
        return 0.0 if self.ignorant is None else self.exceedance(point | self.ignorant)

    def agrees(self, logits: Floats, exceedance: Floats, guesses: Floats | float) -> bool:
        """Say whether these are the family's probabilities, apart from a guard at 0 and 1."""
        if not self.family.descending and not self.family.guessed:
            curve = _exceedance(self.family.probabilities(logits.T).T)
        else:
            curve = (special.ndtr if self.family == CumulativeProbit() else special.expit)(logits)
        tolerance = 1e-4 if self.probabilities.type.dtype == "float32" else _GUARD
        wrong = ~(np.abs(guesses + (1 - guesses) * curve - exceedance) <= tolerance)
        extreme = np.abs(logits).sum(axis=1, keepdims=True) > 80
        return not (wrong & ~(np.isnan(exceedance) & extreme)).any()


def read_link(name: str, probabilities: Variable, shape: tuple[int, ...], point: Point) -> Link:
    """Read the link of the variable `name`, or refuse one of no known family."""
    try:
        return _verified(name, probabilities, shape, _arguments(name, probabilities, point), point)
    except UnsupportedModelError:
        # Unusual spellings have no one outermost curve, but still one argument.
        for argument in islice(bottlenecks(probabilities, point), _MOST_BOTTLENECKS):
            with suppress(ValueError):
                return _verified(name, probabilities, shape, [argument], point)
        for logit in _log_odds_of_exponentials(probabilities, point):
            link = _verified(name, pt.sigmoid(logit), shape, [logit], point)
            return replace(link, probabilities=probabilities)
        if probabilities.type.ndim > len(shape) and (steps := _softmax(probabilities, point)):
            positions = _by_response(steps[1], shape)
            return Link(probabilities, shape, [steps[0]], positions, family=PartialCredit())
        raise


def _softmax(probabilities: Variable, point: Point) -> tuple[Variable, Ints] | None:
    """Return the log odds of adjacent categories, and their positions, if there is a softmax."""
    inner = probabilities
    while inner not in point and len(inputs := varying_inputs(inner, point)) == 1:
        if not (moved_inputs(inner.owner) or isinstance(inner.owner.op, TRANSPARENT)):
            break
        inner = inputs[0]
    candidates = list(islice(bottlenecks(inner, point), _MOST_BOTTLENECKS))
    own, *values = evaluate([inner, *candidates], point)
    for utilities, value in zip(candidates[::-1], values[::-1], strict=True):
        if value.shape == own.shape and np.allclose(own, special.softmax(value, axis=-1)):
            below = pt.as_tensor(utilities)[..., np.arange(own.shape[-1]) - 1]
            positions = source_positions(probabilities, [inner], [own], point, 1)
            return utilities - below, positions[..., 1:]
    return None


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
    """Return the link, if the probabilities are a family's curve of these arguments."""
    values = evaluate(arguments, point)
    largest = max(np.abs(x[np.isfinite(x)]).max(initial=1e-300) for x in values)
    reaches = _REACHES[-1:] if prod(shape) > _MANY else _REACHES
    trials = [[x * (reach / largest) for x in values] for reach in reaches]
    binary = probabilities.type.ndim <= len(shape)
    # A category's probability is a difference, whose first or last term is its upper threshold.
    for order in (1,) if binary else (1, -1):
        positions = source_positions(probabilities, arguments, values, point, order)
        if binary:
            positions = positions[..., None]
        elif positions.shape[-1] == 2:
            positions = positions.max(axis=-1, keepdims=True)
        else:
            positions = positions[..., :-1]
        plain = Link(probabilities, shape, arguments, _by_response(positions, shape))
        logits = [plain.logits(trial) for trial in trials]
        if (undefined := np.isnan(logits[0])).any():
            raise ValueError(
                f"The logit of `{name}` is nan in row {np.argmax(undefined.any(axis=1))} of its "
                "responses. Drop the rows whose predictors are missing."
            )
        if plain.is_plain:
            return plain
        own = [plain.exceedance(point | dict(zip(arguments, x, strict=True))) for x in trials]
        links = [plain, replace(plain, family=CumulativeProbit())]
        for end in (-_FAR, _FAR) * binary:
            ignorant = {x: np.full_like(v, end) for x, v in zip(arguments, values, strict=True)}
            links.append(replace(plain, family=Guessing(), ignorant=ignorant))
        for link in links:
            guesses = link.guesses(point)
            scale = _scale(link.family, logits[0], own[0], guesses)
            pairs = zip(logits, own, strict=True)
            if scale and all(link.agrees(scale * x, p, guesses) for x, p in pairs):
                return replace(link, scale=scale)
    outside = set(sources([probabilities], {*point, *arguments})) - set(arguments)
    culprits = f", and depends on {quoted(x.name for x in outside)} outside it" * bool(outside)
    raise UnsupportedModelError(
        f"`{name}` has a link that is not logistic or probit{culprits}. Beside those two, the "
        "method covers guessing, `c + (1 - c) * sigmoid(x)`, and partial credit as a softmax. It "
        "covers no slipping, which is an upper asymptote. For two exponentials, write the logit, "
        "as in `logit_p=u - v`."
    )


def _by_response(array: Any, shape: tuple[int, ...]) -> Any:
    return np.broadcast_to(array, (*shape, array.shape[-1])).reshape(-1, array.shape[-1])


def _exceedance(probabilities: Floats) -> Floats:
    return np.cumsum(probabilities[..., :0:-1], axis=-1)[..., ::-1]


def _arguments(name: str, probabilities: Variable, free: Point) -> list[Variable]:
    """Find the inputs of the outermost curves, such as `x` in ``1 / (1 + exp(x))``.

    Those that share nothing with the widest, such as the logit of a guess, are left out.
    """

    def is_curve(variable: Variable) -> bool:
        return variable not in free and isinstance(scalar_op(variable.owner), _CURVES)

    def expand(variable: Variable) -> list[Variable]:
        ends = variable in free or is_curve(variable)
        return [] if ends else varying_inputs(variable, free)

    reached = list(walk([probabilities], expand)) if sources([probabilities], free) else []
    inside = {(x := _innermost(c, free)): set(sources([x], free)) for c in reached if is_curve(c)}
    if not inside:
        raise UnsupportedModelError(
            f"The probabilities of `{name}` are not a logistic or probit function of the free "
            "variables, nor a softmax. Write them with `logit_p=` or with pm.OrderedLogistic."
        )
    widest = max(inside.values(), key=lambda found: sum(np.size(free[x]) for x in found))
    return [argument for argument, found in inside.items() if found & widest]


def _innermost(curve: Variable, free: Collection[Variable]) -> Variable:
    """Descend through nested functions of one argument, such as ``exp(-softplus(clip(x)))``."""
    argument = variable = curve.owner.inputs[0]
    while variable not in free and len(inputs := varying_inputs(variable, free)) == 1:
        op = scalar_op(variable.owner)
        if op is None and not isinstance(variable.owner.op, (*TRANSPARENT, DimShuffle)):
            break
        variable = inputs[0]
        if isinstance(op, (*_CURVES, ps.Clip, ps.Log, ps.Log1p, ps.Maximum, ps.Minimum)):
            argument = variable
    return argument


def _scale(
    family: ItemFamily, arguments: Floats, exceedance: Floats, guesses: Floats | float
) -> float:
    """Estimate the ratio of logit to argument. A spelling makes it halves, or halves of root 2."""
    step = max(1, len(arguments) // 1000)
    with np.errstate(all="ignore"):
        arguments, curve = arguments[::step], ((exceedance - guesses) / (1 - guesses))[::step]
    usable = np.isfinite(arguments) & (arguments != 0) & (np.abs(curve - 0.5) < 0.5 - 1e-5)
    if not usable.any():
        return 0.0
    inverse = special.ndtri if family == CumulativeProbit() else special.logit
    ratio = np.median(inverse(curve[usable]) / arguments[usable])
    nearest = (unit * round(ratio / unit) for unit in (0.5, 0.5**0.5))
    return float(min(nearest, key=lambda scale: abs(scale - ratio)))
