"""Computing one node of a PyTensor graph in NumPy.

PyTensor's own Python implementations of elementwise and batched Ops may compile C code or loop
over elements, so those are replaced here.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor import scalar as ps
from pytensor.graph.basic import Apply
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot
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
    op = node.op
    if isinstance(op, Elemwise):
        dtype = node.outputs[0].type.dtype
        if dtype.startswith("float"):  # NumPy would compute the reciprocal of an integer as 0
            inputs = [np.asarray(x, dtype) for x in inputs]
        return [np.asarray(_elementwise(op.scalar_op, len(inputs))(*inputs), dtype)]
    if isinstance(op, Blockwise):
        return (
            [np.matmul(*inputs)] if isinstance(op.core_op, Dot) else _one_by_one(node, op, inputs)
        )
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


def _elementwise(op: ps.ScalarOp, n_inputs: int) -> Callable[..., Any]:
    if type(op) in _UFUNCS:
        return _UFUNCS[type(op)]
    name, arity, _ = getattr(op, "nfunc_spec", None) or ("", 0, 0)
    function = import_func_from_string(name) if name else None
    if function is None:
        return np.vectorize(op.impl)
    return function if n_inputs == arity else lambda *xs: reduce(function, xs)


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
