"""Computing one node of a PyTensor graph in NumPy.

PyTensor's own Python implementations of elementwise and batched Ops may compile C code or loop
over elements, so those are replaced here.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor import scalar as ps
from pytensor.graph.basic import Apply
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor, unflatten_index_variables
from pytensor.tensor.utils import import_func_from_string

_UFUNCS: dict[type, Callable[..., Any]] = {
    ps.Softplus: partial(np.logaddexp, 0.0),
    ps.Clip: np.clip,
    ps.Cast: np.asarray,
    ps.Identity: np.asarray,
    ps.Second: lambda first, second: np.broadcast_arrays(first, second)[1],
}


def perform(node: Apply, inputs: list[Any]) -> list[Any]:
    """Compute a node's outputs from arrays."""
    return implementation(node)(inputs)


def implementation(node: Apply) -> Callable[[list[Any]], list[Any]]:
    """Choose the function from a node's inputs to its outputs, once for many calls."""
    op = node.op
    if isinstance(op, Elemwise):
        function, dtype = _elementwise(op.scalar_op, len(node.inputs)), node.outputs[0].type.dtype
        if dtype.startswith("float") and any(x.type.dtype != dtype for x in node.inputs):
            # NumPy would compute the reciprocal of an integer as 0.
            return lambda xs: [np.asarray(function(*[np.asarray(x, dtype) for x in xs]), dtype)]
        return lambda xs: [np.asarray(function(*xs), dtype)]
    if isinstance(op, DimShuffle) and not op.drop:
        order, index = op.shuffle, tuple(None if x == "x" else slice(None) for x in op.new_order)
        return lambda xs: [np.asarray(xs[0]).transpose(order)[*index, ...]]
    if isinstance(op, Blockwise):
        return partial(_blockwise, node, op)
    return partial(_own, node)


def _own(node: Apply, inputs: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


def _elementwise(op: ps.ScalarOp, n_inputs: int) -> Callable[..., Any]:
    if type(op) in _UFUNCS:
        return _UFUNCS[type(op)]
    name, arity, _ = getattr(op, "nfunc_spec", None) or ("", 0, 0)
    function = import_func_from_string(name) if name else None
    if function is None:
        return np.vectorize(op.impl)
    return function if n_inputs == arity else lambda *xs: reduce(function, xs)


def _blockwise(node: Apply, op: Blockwise, inputs: list[Any]) -> list[Any]:
    with suppress(np.linalg.LinAlgError):
        if (result := _all_at_once(op.core_op, op.batch_ndim(node), inputs)) is not None:
            return [result]
    return _one_by_one(node, op, inputs)


def _all_at_once(op: Any, n_batch: int, inputs: list[Any]) -> Any:
    """Compute the batched Ops of multivariate normal and LKJ densities; return None for others."""
    if isinstance(op, Dot):
        return np.matmul(*inputs)
    if isinstance(op, Cholesky) and op.lower:
        return np.linalg.cholesky(inputs[0])
    if isinstance(op, SolveTriangular) and op.lower and op.b_ndim == 1 and not op.unit_diagonal:
        return np.sum(np.linalg.inv(np.tril(inputs[0])) * inputs[1][..., None, :], axis=-1)
    if not isinstance(op, IncSubtensor | AdvancedIncSubtensor):
        return None
    if any(x.shape[:n_batch] != (1,) * n_batch for x in inputs[2:]):
        return None
    # With the batch axes last, the same indices serve the whole batch.
    first, last = range(n_batch), range(-n_batch, 0)
    base, update = (np.moveaxis(x, first, last) for x in inputs[:2])
    result = base + np.zeros(update.shape[-n_batch:], base.dtype)
    index = unflatten_index_variables([x[(0,) * n_batch] for x in inputs[2:]], op.idx_list)
    if op.set_instead_of_inc:
        result[index] = update
    else:
        np.add.at(result, index, update)  # type: ignore[arg-type]
    return np.moveaxis(result, last, first)


def _one_by_one(node: Apply, op: Blockwise, inputs: list[Any]) -> list[Any]:
    n_batch = op.batch_ndim(node)
    core = op.core_op.make_node(
        *(x.type.clone(shape=x.type.shape[n_batch:])() for x in node.inputs)
    )

    def apply(*arrays: Any) -> Any:
        results = perform(core, list(arrays))
        return results[0] if len(results) == 1 else tuple(results)

    results = np.vectorize(apply, signature=op.signature)(*inputs)
    return list(results) if isinstance(results, tuple) else [results]
