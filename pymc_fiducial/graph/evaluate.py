"""Running a PyTensor graph node by node in NumPy, so that nothing is compiled."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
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

from pymc_fiducial.graph.numpy_ops import perform

type Rule = Callable[[Apply, list[Any]], list[Any]]

#: Ops that return their first input.
TRANSPARENT = (ViewOp, DeepCopyOp, SpecifyShape, CheckAndRaise)
_REARRANGING = (DimShuffle, Reshape, JoinDims, SplitDims, Split, ExtractDiag, Alloc, Repeat)
_INDEXING = (Subtensor, AdvancedSubtensor)


def evaluate(
    outputs: Sequence[Variable], given: Mapping[Any, Any], rule: Rule = perform
) -> list[Any]:
    """Compute `outputs` from the `given` values, dropping each intermediate once it is spent.

    Another `rule` computes each node in place of NumPy, and so runs the graph on other things.
    """
    nodes = list(toposort(outputs, blockers=given))
    last_use = {variable: node for node in nodes for variable in node.inputs}
    leaves = (x for x in (*last_use, *outputs) if isinstance(x, Constant | SharedVariable))
    values = {x: _stored(x) for x in leaves} | dict(given)
    with np.errstate(all="ignore"):
        for node in nodes:
            op, inputs = node.op, [values[x] for x in node.inputs]
            if isinstance(op, OpFromGraph):
                inner = dict(zip(op.inner_inputs, inputs, strict=True))
                results = evaluate(op.inner_outputs, inner, rule)
            else:
                results = inputs[:1] if isinstance(op, TRANSPARENT) else rule(node, inputs)
            values.update(zip(node.outputs, results, strict=True))
            for spent in {x for x in node.inputs if last_use[x] is node}.difference(outputs):
                del values[spent]
    return [values[variable] for variable in outputs]


def value_inputs(node: Apply) -> list[Variable]:
    """List the inputs whose values, and not only shapes, reach a node's outputs."""
    if isinstance(node.op, Shape | Shape_i):
        return []
    if isinstance(scalar_op(node), ps.Second):
        return node.inputs[1:]
    return node.inputs[:1] if isinstance(node.op, (*TRANSPARENT, Alloc)) else node.inputs


def inputs_of_type[T](node: Apply, inputs: list[Any], kind: type[T]) -> list[T]:
    """List those of a node's `value_inputs` that a rule holds as this `kind`."""
    pairs, relevant = zip(node.inputs, inputs, strict=True), value_inputs(node)
    return [x for variable, x in pairs if isinstance(x, kind) and variable in relevant]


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


def _stored(variable: Constant | SharedVariable) -> Any:
    return variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
