"""The PyTensor Op that runs a Numba kernel in place, and its cache on disk."""

import hashlib
import logging
import threading
from collections.abc import Callable
from functools import cache
from importlib import metadata, resources
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

_log = logging.getLogger("pymc.fiducial")

type Signature = tuple[tuple[type, tuple[tuple[str, int], ...]], ...]


class KernelOp(Op):
    """Call a kernel whose arguments are named tuples of arrays.

    The Op's inputs are all those arrays in order, and its outputs are the same arrays after the
    kernel has changed them. Data are inputs too, so one compilation serves every data set.
    """

    __props__ = ("kernel", "groups")

    def __init__(self, kernel: Any, groups: tuple[Any, ...]) -> None:
        self.kernel = kernel
        self.groups = groups
        self.destroy_map = {i: [i] for i in range(sum(len(group._fields) for group in groups))}

    def make_node(self, *arrays: Any) -> Apply:
        """Give each array an output of its own type."""
        return Apply(self, list(arrays), [array.type() for array in arrays])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        """Run the same compiled kernel under PyTensor's Python linker."""
        _compile_directly(self)(*inputs)
        for storage, array in zip(output_storage, inputs, strict=True):
            storage[0] = array

    def flat_function(self) -> Callable[..., Any]:
        """Write the function that packs the Op's inputs into the kernel's tuples."""
        names = [[f"{group.__name__}_{field}" for field in group._fields] for group in self.groups]
        arrays = ", ".join(name for fields in names for name in fields)
        tuples = ", ".join(
            f"{group.__name__}({', '.join(fields)})"
            for group, fields in zip(self.groups, names, strict=True)
        )
        source = f"def run_kernel({arrays}):\n    kernel({tuples})\n    return {arrays}"
        scope = {"kernel": self.kernel} | {group.__name__: group for group in self.groups}
        return compile_numba_function_src(source, "run_kernel", scope)

    def cache_key(self) -> str:
        """Name the compiled code, so that editing any kernel compiles it anew."""
        return f"{self.kernel.__module__}.{self.kernel.__name__}_{source_hash()}"


@cache
def _compile_directly(op: KernelOp) -> Callable[..., Any]:
    return numba_njit(op.flat_function(), final_function=True)


@register_funcify_and_cache_key(KernelOp)
def _funcify(op: KernelOp, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], str]:
    return numba_njit(op.flat_function()), op.cache_key()


@cache
def source_hash() -> str:
    """Digest the source of every kernel, of this module, and the package's version."""
    package = resources.files("pymc_fiducial")
    kernels = sorted((package / "kernels").iterdir(), key=lambda file: file.name)
    digest = hashlib.sha256(metadata.version("pymc-fiducial").encode())
    for file in [*kernels, package / "sampling" / "op.py"]:
        if file.name.endswith(".py"):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def compile_kernel(kernel: Any, *groups: Any) -> Callable[..., None]:
    """Return a function that runs `kernel` on named tuples like `groups`.

    Every field must be a C-contiguous array. The first call compiles the kernel or loads it
    from PyTensor's cache.
    """
    signature = tuple(
        (type(group), tuple((array.dtype.name, array.ndim) for array in group)) for group in groups
    )
    return _compile(kernel, signature, threading.get_ident())


@cache
def _compile(kernel: Any, signature: Signature, thread: int) -> Callable[..., None]:
    """Build the function once a thread: a PyTensor function keeps its arguments in itself."""
    op = KernelOp(kernel, tuple(group for group, _ in signature))
    inputs = [
        pt.tensor(dtype=dtype, shape=(None,) * ndim)
        for _, fields in signature
        for dtype, ndim in fields
    ]
    function = pytensor.function(
        [pytensor.In(variable, mutable=True) for variable in inputs],
        op(*inputs),
        mode=pytensor.compile.Mode(linker="numba", optimizer=None),
        accept_inplace=True,
        trust_input=True,
    )

    def run(*groups: Any) -> None:
        function(*(array for group in groups for array in group))

    return run
