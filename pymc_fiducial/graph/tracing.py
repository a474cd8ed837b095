"""Running a graph on polynomials, to learn what it computes from the free variables."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial, reduce
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pymc.logprob.transforms import LogTransform
from pytensor import scalar as ps
from pytensor.graph.basic import Apply, Variable
from pytensor.sparse.math import Dot as SparseDot
from pytensor.sparse.math import StructuredDot
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.math import Sum as SumOp
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor, unflatten_index_variables
from scipy import sparse, special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import evaluate, inputs_of_type, moved_inputs, scalar_op
from pymc_fiducial.graph.numpy_ops import perform
from pymc_fiducial.graph.polynomial import (
    MOST_TERMS,
    Polynomial,
    Sum,
    TooManyTermsError,
    flat_positions,
    unknowns_in,
)
from pymc_fiducial.graph.variables import FreeVariable, Point


class Function(NamedTuple):
    """A function of one number, and its inverse."""

    name: str
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]


class Definition(NamedTuple):
    """What an unknown stands for, if it is not an unconstrained variable's element."""

    function: Function
    argument: Sum


def _inverse_softplus(x: Floats) -> Floats:
    return x + np.log(-np.expm1(-x))


def _raised(exponent: float, x: Floats) -> Floats:
    return x**exponent


@cache
def _power(exponent: float) -> Function:
    return Function(
        f"power[{exponent:g}]", partial(_raised, exponent), partial(_raised, 1 / exponent)
    )


IDENTITY = Function("", np.positive, np.positive)
LOGIT = Function("logit", special.logit, special.expit)
RECIPROCAL = _power(-1.0)
_FUNCTIONS: dict[type, Function] = {
    ps.Exp: Function("exp", np.exp, np.log),
    ps.Log: Function("log", np.log, np.exp),
    ps.Softplus: Function("softplus", partial(np.logaddexp, 0.0), _inverse_softplus),
    ps.Sigmoid: Function("sigmoid", special.expit, special.logit),
    ps.Abs: Function("abs", np.abs, np.positive),
    ps.Reciprocal: RECIPROCAL,
    ps.Sqrt: _power(0.5),
    ps.Sqr: _power(2.0),
}


class Tracer:
    """Numbers the elements of the free variables, and expresses graphs in them.

    A function such as ``exp(x)`` becomes a further unknown, with an entry in `definitions`.
    `probe` gives each unknown an arbitrary value: polynomials are equal if they agree there.
    """

    def __init__(
        self, variables: Iterable[FreeVariable], held: Point, rng: np.random.Generator
    ) -> None:
        self.probe = np.ones(1)
        self.definitions: dict[int, Definition] = {}
        self.unconstrained: dict[FreeVariable, Ints] = {}
        self._rng = rng
        self._applied: dict[tuple[Function, Hashable], int] = {}
        self.numbers = {v: self._new(v.shape) for v in variables if v.rv not in held}
        self._positive = {v.rv for v in self.numbers if isinstance(v.transform, LogTransform)}
        self._given = held | {v.rv: Polynomial.unknown(n) for v, n in self.numbers.items()}

    def trace(self, outputs: Sequence[Variable], given: Point | None = None) -> list[Polynomial]:
        """Express graphs of the free variables as polynomials, with some nodes' values `given`."""
        values = evaluate(outputs, self._given | (given or {}), self._rule)
        return list(map(Polynomial.of, values))

    def trace_transform(self, variable: FreeVariable) -> None:
        """Define a variable's elements in terms of its unconstrained form."""
        if variable.transform is None:
            self.unconstrained[variable] = self.numbers[variable]
            return
        source, graph = variable.backward
        self.unconstrained[variable] = numbers = self._new(variable.unconstrained_shape)
        sums = self.trace([graph], {source: Polynomial.unknown(numbers)})[0].sums()
        for number, total in zip(self.numbers[variable].ravel().tolist(), sums, strict=True):
            self.definitions[number] = Definition(IDENTITY, total)

    def elements(self, unknowns: Iterable[int]) -> set[int]:
        """Replace each function among the unknowns by the variables' elements inside it."""
        found = set()
        for number in unknowns:
            function, argument = self.definitions.get(number, (IDENTITY, {}))
            found |= {number} if function is IDENTITY else self.elements(unknowns_in(argument))
        return found

    def beneath(self, unknowns: Iterable[int]) -> set[int]:
        """Collect some unknowns and all that their definitions use, directly or not."""
        found, fresh = set(), set(unknowns)
        while fresh:
            found |= fresh
            used = (self.definitions[n].argument for n in fresh if n in self.definitions)
            fresh = unknowns_in(*used) - found
        return found

    def owners(self, unknowns: Iterable[int]) -> list[FreeVariable]:
        """List the variables that some unknowns depend on, in the model's order."""
        present = np.zeros(len(self.probe), bool)
        present[list(self.elements(unknowns))] = True
        return [
            variable
            for variable, numbers in self.numbers.items()
            if present[numbers].any() or present[self.unconstrained.get(variable, [])].any()
        ]

    def define(self, function: Function, argument: Sum) -> int:
        """Return the unknown that stands for a function's value."""
        key = function, frozenset(argument.items())
        if key not in self._applied:
            self._applied[key] = number = int(self._new((1,))[0])
            self.definitions[number] = Definition(function, argument)
        return self._applied[key]

    def _new(self, shape: tuple[int, ...]) -> Ints:
        start = len(self.probe)
        self.probe = np.append(self.probe, self._rng.uniform(0.5, 1.5, shape))
        return np.arange(start, len(self.probe), dtype=np.int32).reshape(shape)

    def _rule(self, node: Apply, inputs: list[Any]) -> list[Any]:
        if not (traced := inputs_of_type(node, inputs, Polynomial)):
            return perform(node, [_placeholder(x) for x in inputs])
        try:
            results = self._elementwise(node, inputs) if scalar_op(node) else _linear(node, inputs)
        except TooManyTermsError:
            results = None
        if results is None:
            unknowns = {
                n for x in traced for t in x.terms for a in t.unknowns for n in np.unique(a)
            }
            names = quoted(variable.name for variable in self.owners(unknowns))
            raise UnsupportedModelError(
                f"The model applies `{scalar_op(node) or node.op}` to {names}. The logit must be "
                f"intercept + slope * ability (or linear in at most {MOST_TERMS:,} coefficients of "
                "a regression), and each parameter a linear function, exp, softplus, sigmoid or "
                "power of free variables."
            )
        return results

    def _elementwise(self, node: Apply, inputs: list[Any]) -> list[Polynomial] | None:
        op = scalar_op(node)
        first, *others = operands = [Polynomial.of(x) for x in inputs]
        constant = [not isinstance(x, Polynomial) for x in inputs]
        result: Polynomial | None
        match op:
            case ps.Add():
                result = reduce(add, operands)
            case ps.Mul():
                result = reduce(mul, operands)
            case ps.Sub():
                result = first + others[0].scaled(-1.0)
            case ps.Neg():
                result = first.scaled(-1.0)
            case ps.TrueDiv() if constant[1]:
                result = first.scaled(1.0 / np.asarray(inputs[1], dtype=float))
            case ps.TrueDiv():
                result = first * self._apply(RECIPROCAL, others[0])
            case ps.Pow() if constant[1] and np.size(inputs[1]) == 1 and inputs[1] != 0:
                result = self._apply(_power(float(inputs[1].item())), first)
            case ps.Second():
                result = others[0].scaled(np.ones(first.shape))
            case ps.Switch() if constant[0]:
                shape = np.broadcast_shapes(*(x.shape for x in operands))
                choices = np.where(inputs[0], *flat_positions(others))
                result = Polynomial.concatenate(others).take(np.broadcast_to(choices, shape))
            case ps.Identity() | ps.Cast() if node.outputs[0].type.dtype.startswith("float"):
                result = first
            case ps.Sign() if node.inputs[0] in self._positive:  # PyMC's guard on a precision
                result = Polynomial.of(np.ones(first.shape))
            case _:
                result = (
                    self._apply(_FUNCTIONS[type(op)], first) if type(op) in _FUNCTIONS else None
                )
        return None if result is None else [result]

    def _apply(self, function: Function, argument: Polynomial) -> Polynomial:
        """Give each distinct value of the function one unknown."""
        groups, firsts = distinct(keys := argument.at(self.probe).ravel())
        if len(firsts) > len(self.probe):
            raise TooManyTermsError
        fresh = self._new(firsts.shape).tolist()
        numbers = np.empty(len(firsts), np.int32)
        for k, total in enumerate(argument.take(firsts).sums()):
            numbers[k] = self._applied.setdefault((function, keys[firsts[k]]), fresh[k])
            self.definitions[fresh[k]] = Definition(function, total)
        return Polynomial.unknown(numbers[groups].reshape(argument.shape))


def distinct(keys: Any) -> tuple[Ints, Ints]:
    """Number the distinct keys; return each key's number, and a position of each number."""
    groups, values = pd.factorize(keys, size_hint=1024, use_na_sentinel=False)
    positions = np.empty(len(values), np.intp)
    positions[groups] = np.arange(len(groups))
    return groups, positions


def _placeholder(value: Any) -> Any:
    return np.broadcast_to(0.0, value.shape) if isinstance(value, Polynomial) else value


def _linear(node: Apply, inputs: list[Any]) -> list[Polynomial] | None:
    """Trace a node that moves or adds elements, or multiplies matrices; else return None."""
    op: Any = node.op.core_op if isinstance(node.op, Blockwise) else node.op
    first = inputs[0]
    if isinstance(node.op, DimShuffle):
        return [first.view(lambda x: perform(node, [x])[0])]
    if count := moved_inputs(node):
        if any(isinstance(x, Polynomial) for x in inputs[count:]):
            return None
        parts = [Polynomial.of(x) for x in inputs[:count]]
        moved = perform(node, flat_positions(parts) + inputs[count:])
        return [Polynomial.concatenate(parts).take(np.asarray(x, np.int32)) for x in moved]
    if isinstance(node.op, IncSubtensor | AdvancedIncSubtensor):
        return [_increment(node, *inputs)]
    if isinstance(node.op, SumOp):
        axes = range(len(first.shape)) if op.axis is None else op.axis
        return [reduce(Polynomial.sum, sorted(axes, reverse=True), first)]
    if isinstance(node.op, CumOp) and op.mode == "add":
        rows = first.view(lambda x: np.moveaxis(x, op.axis, -1)[..., None])
        running = rows.scaled(np.tri(first.shape[op.axis]).T).sum(-2)
        return [running.view(lambda x: np.moveaxis(x, -1, op.axis))]
    if isinstance(op, Dot | SparseDot | StructuredDot):
        return [_matmul(*inputs)]
    return None


def _increment(node: Apply, base: Any, addend: Any, *indices: Any) -> Polynomial:
    """Add to some elements; one that is indexed several times gets several terms."""
    base, addend = Polynomial.of(base), Polynomial.of(addend)
    own, added = (flat_positions([x])[0] for x in (base, addend))
    places = np.array(own[unflatten_index_variables(indices, node.op.idx_list)])
    ones = np.ones(places.size), (places.ravel(), np.arange(places.size))
    column = addend.take(np.broadcast_to(added, places.shape).reshape(-1, 1))
    spread = _sparse_matmul(sparse.csr_array(ones, shape=(base.size, places.size)), column)
    return base + spread.take(own)


def _matmul(left: Any, right: Any) -> Polynomial:
    if not isinstance(left, Polynomial) and len(left.shape) == len(right.shape) == 2:
        dense = not sparse.issparse(left) and 2 * np.count_nonzero(left) > left.size
        if not dense:
            return _sparse_matmul(sparse.csr_array(left), right)
    columns = Polynomial.of(left).view(lambda x: x[..., None])
    return (columns * Polynomial.of(right).view(lambda x: x[..., None, :, :])).sum(-2)


def _sparse_matmul(matrix: sparse.csr_array, right: Polynomial) -> Polynomial:
    """Multiply by indicator columns, with as many terms as a row has entries."""
    counts = np.diff(matrix.indptr)
    present = np.arange(counts.max(initial=1)) < counts[:, None]
    weights, rows = np.zeros(present.shape), np.zeros(present.shape, np.int32)
    weights[present], rows[present] = matrix.data, matrix.indices
    return right.take(flat_positions([right])[0][rows]).scaled(weights[..., None]).sum(1)
