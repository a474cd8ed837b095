"""Running a PyTensor graph node by node in NumPy, so that nothing is compiled."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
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
from pytensor.tensor.blockwise import Blockwise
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
from pytensor.tensor.utils import import_func_from_string

type Rule = Callable[[Apply, list[Any]], list[Any]]

#: Ops that return their first input.
TRANSPARENT = (ViewOp, DeepCopyOp, SpecifyShape, CheckAndRaise)
_REARRANGING = (DimShuffle, Reshape, JoinDims, SplitDims, Split, ExtractDiag, Alloc, Repeat)
_INDEXING = (Subtensor, AdvancedSubtensor)
_UFUNCS: dict[type, Callable[..., Any]] = {
    ps.Softplus: partial(np.logaddexp, 0.0),
    ps.Clip: np.clip,
    ps.Cast: np.asarray,
    ps.Identity: np.asarray,
    ps.Second: lambda first, second: np.broadcast_arrays(first, second)[1],
}


def perform(node: Apply, inputs: list[Any]) -> list[Any]:
    """Compute a node's outputs from arrays."""
    op = node.op
    if isinstance(op, Elemwise):
        dtype = node.outputs[0].type.dtype
        if dtype.startswith("float"):  # NumPy would compute the reciprocal of an integer as 0
            inputs = [np.asarray(x, dtype) for x in inputs]
        return [np.asarray(_elementwise(op.scalar_op, inputs), dtype)]
    if isinstance(op, Blockwise):
        return _blockwise(node, inputs)
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


def evaluate(
    outputs: Sequence[Variable], given: Mapping[Any, Any], rule: Rule = perform
) -> list[Any]:
    """Compute `outputs` from the `given` values of some variables.

    `rule` computes one node. Other rules than `perform` run the graph on other things than numbers.
    """
    values = dict(given)
    nodes = list(toposort(outputs, blockers=values))
    last_use = {variable: node for node in nodes for variable in node.inputs}
    wanted = set(outputs)
    with np.errstate(all="ignore"):
        for node in nodes:
            inputs = [_look_up(variable, values) for variable in node.inputs]
            if isinstance(node.op, OpFromGraph):
                inner = dict(zip(node.op.inner_inputs, inputs, strict=True))
                results = evaluate(node.op.inner_outputs, inner, rule)
            else:
                results = inputs[:1] if isinstance(node.op, TRANSPARENT) else rule(node, inputs)
            values.update(zip(node.outputs, results, strict=True))
            for variable in node.inputs:
                if last_use[variable] is node and variable not in wanted:
                    values.pop(variable, None)
    return [_look_up(variable, values) for variable in outputs]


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


def _look_up(variable: Variable, values: dict[Variable, Any]) -> Any:
    if variable in values:
        return values[variable]
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    assert isinstance(variable, Constant), f"{variable} has no value"
    return variable.data


def _elementwise(op: ps.ScalarOp, inputs: list[Any]) -> Any:
    if type(op) in _UFUNCS:
        return _UFUNCS[type(op)](*inputs)
    name, arity, _ = getattr(op, "nfunc_spec", None) or ("", 0, 0)
    function = import_func_from_string(name) if name else None
    if function is None:
        return np.vectorize(op.impl)(*inputs)
    result = function(*inputs[:arity])
    for further in inputs[arity:]:
        result = function(result, further)
    return result


def _blockwise(node: Apply, inputs: list[Any]) -> list[Any]:
    op = node.op
    if op.gufunc_spec and op.gufunc_spec[0] == "numpy.matmul":
        return [np.matmul(*inputs)]
    batch = node.op.batch_ndim(node)
    core = op.core_op.make_node(*(x.type.clone(shape=x.type.shape[batch:])() for x in node.inputs))

    def apply(*arrays: Any) -> Any:
        results = evaluate(core.outputs, dict(zip(core.inputs, arrays, strict=True)))
        return results[0] if len(results) == 1 else tuple(results)

    results = np.vectorize(apply, signature=op.signature)(*inputs)
    return list(results) if isinstance(results, tuple) else [results]
