"""Running a PyTensor graph node by node in NumPy, so that nothing is compiled."""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from pytensor import scalar as ps
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort, walk
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, ExtractDiag, Join, MakeVector, Split
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
)

from pymc_fiducial.graph.numpy_ops import implementation

type Rule = Callable[[Apply, list[Any]], list[Any]]

#: Ops that return their first input.
TRANSPARENT = (ViewOp, DeepCopyOp, SpecifyShape, CheckAndRaise)
_REARRANGING = (DimShuffle, Reshape, JoinDims, SplitDims, Split, ExtractDiag, Alloc, Repeat)
_INDEXING = (Subtensor, AdvancedSubtensor)


class Program:
    """The steps that lead from some given variables to `outputs`.

    A `rule` computes each node in place of NumPy, and so runs the graph on other things.
    """

    def __init__(
        self, outputs: Sequence[Variable], given: Collection[Any], rule: Rule | None = None
    ) -> None:
        nodes = list(toposort(outputs, blockers=given))
        last_use = {variable: node for node in nodes for variable in node.inputs}
        self._outputs = outputs
        self._leaves = [
            x for x in (*last_use, *outputs) if isinstance(x, Constant | SharedVariable)
        ]
        self._steps = [
            (node, _step(node, rule), {x for x in node.inputs if last_use[x] is node} - {*outputs})
            for node in nodes
        ]

    def __call__(self, given: Mapping[Any, Any]) -> list[Any]:
        """Compute the outputs, dropping each large intermediate once it is spent."""
        values = {x: _stored(x) for x in self._leaves} | dict(given)
        with np.errstate(all="ignore"):
            for node, step, spent in self._steps:
                values.update(
                    zip(node.outputs, step([values[x] for x in node.inputs]), strict=True)
                )
                for variable in spent:
                    del values[variable]
        return [values[variable] for variable in self._outputs]


def evaluate(
    outputs: Sequence[Variable], given: Mapping[Any, Any], rule: Rule | None = None
) -> list[Any]:
    """Compute `outputs` from the `given` values of some variables."""
    return Program(outputs, given, rule)(given)


def value_inputs(node: Apply) -> list[Variable]:
    """List the inputs whose values, and not only shapes, reach a node's outputs."""
    if isinstance(node.op, Shape | Shape_i):
        return []
    if isinstance(scalar_op(node), ps.Second):
        return node.inputs[1:]
    return node.inputs[:1] if isinstance(node.op, (*TRANSPARENT, Alloc)) else node.inputs


def sources(outputs: Iterable[Variable], leaves: Container[Any]) -> list[Any]:
    """List the `leaves` on whose values `outputs` depend directly, not through another leaf."""

    def expand(variable: Variable) -> list[Variable]:
        return [] if variable in leaves or not variable.owner else value_inputs(variable.owner)

    return [variable for variable in walk(outputs, expand) if variable in leaves]


def scalar_op(node: Apply) -> ps.ScalarOp | None:
    """Return the operation that an elementwise node applies."""
    return node.op.scalar_op if isinstance(node.op, Elemwise) else None


def moved_inputs(node: Apply) -> int:
    """Count the leading inputs whose elements a node only selects or rearranges; else 0."""
    if isinstance(node.op, Join | MakeVector):
        return len(node.inputs)
    if isinstance(node.op, IncSubtensor | AdvancedIncSubtensor):
        return 2 if node.op.set_instead_of_inc else 0
    return int(isinstance(node.op, _REARRANGING + _INDEXING))


def _step(node: Apply, rule: Rule | None) -> Callable[[list[Any]], list[Any]]:
    op = node.op
    if isinstance(op, OpFromGraph):
        inner = Program(op.inner_outputs, op.inner_inputs, rule)
        return lambda inputs: inner(dict(zip(op.inner_inputs, inputs, strict=True)))
    if isinstance(op, TRANSPARENT):
        return lambda inputs: inputs[:1]
    return implementation(node) if rule is None else partial(rule, node)


def _stored(variable: Constant | SharedVariable) -> Any:
    return variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
