"""The PyTensor Op that runs a Numba kernel in place, and its cache on disk."""

import ast
import hashlib
import inspect
import logging
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

import pytensor
from numba.core import config, event
from pytensor.graph import Apply, Op
from pytensor.link.c.type import generic
from pytensor.link.numba.cache import NUMBA_CACHE_PATH
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from pymc_fiducial.compiled.options import CompactCompiler

_log = logging.getLogger("pymc.fiducial")

_PICKLE_END = pickle.MEMOIZE + pickle.STOP  # of a tuple, as each file of Numba's cache is
_UNWRITABLE = (
    f"Compiled code cannot be saved in {NUMBA_CACHE_PATH}. Move the cache: set the environment "
    "variable PYTENSOR_FLAGS=base_compiledir=DIR, with a directory that you can write to."
)


class KernelOp(Op):
    """Call a kernel on named tuples of arrays, and return them as the kernel has changed them.

    Data are inputs too, so one compilation serves every data set. A last output, always True, is
    the one to ask for: handing a named tuple back runs Python code inside Numba's wrapper, which
    crashes if Ctrl-C is pending.
    """

    __props__ = ("kernel", "n_groups")

    def __init__(self, kernel: Any, n_groups: int) -> None:
        self.kernel = kernel
        self.n_groups = n_groups
        self.destroy_map = {i: [i] for i in range(n_groups)}

    def make_node(self, *groups: Any) -> Apply:
        """Give each tuple an output of its own."""
        return Apply(self, list(groups), [*(group.type() for group in groups), generic()])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        """Run the same compiled kernel under PyTensor's Python linker."""
        _returning_groups(self, from_python=True)(*inputs)
        for storage, output in zip(output_storage, [*inputs, True], strict=True):
            storage[0] = output

    def cache_key(self) -> str:
        """Name the compiled code, so that editing a kernel compiles it anew."""
        sources = kernel_sources(self.kernel.__module__) | kernel_sources(__name__)
        identity = self.kernel.__name__, metadata.version("pymc-fiducial"), sorted(sources.items())
        return hashlib.sha256(repr(identity).encode()).hexdigest()


@cache
def _returning_groups(op: KernelOp, from_python: bool) -> Callable[..., Any]:
    kernel = op.kernel
    event.register("numba:compile", _Announcer(kernel))

    def run_kernel(*groups: Any) -> Any:
        kernel(*groups)
        return (*groups, True)

    options = {"final_function": True} if from_python else {"pipeline_class": CompactCompiler}
    return numba_njit(run_kernel, **options)


@register_funcify_and_cache_key(KernelOp)
def _funcify(op: KernelOp, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], str]:
    return _returning_groups(op, from_python=False), op.cache_key()


@cache
def kernel_sources(name: str) -> dict[str, str]:
    """Return the source of a module and of the package's modules that it imports, at any depth."""
    source = inspect.getsource(sys.modules[name])
    sources = {name: source}
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("pymc_fiducial."):
            for imported in {str(node.module), *(f"{node.module}.{a.name}" for a in node.names)}:
                if imported in sys.modules:
                    sources |= kernel_sources(imported)
    return sources


class _Announcer(event.Listener):
    """Say so when Numba starts on a kernel, which it does only if the cache lacks it."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def on_start(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"] is self.kernel:
            _log.info("Compiling a fiducial kernel. This takes up to a minute, once only.")

    def on_end(self, compilation: event.Event) -> None:
        pass


def compile_kernel(kernel: Any, *groups: Any) -> Callable[..., Any]:
    """Return a function that runs `kernel` on named tuples like `groups`.

    Every field must be a C-contiguous array. The first call compiles the kernel or loads it
    from PyTensor's cache.
    """
    return _compile(kernel, len(groups), threading.get_ident())


@cache
def _compile(kernel: Any, n_groups: int, thread: int) -> Callable[..., Any]:
    """Build the function once a thread: a PyTensor function keeps its arguments in itself."""
    if config.DISABLE_JIT:
        raise RuntimeError("Fiducial kernels run only when compiled. Unset NUMBA_DISABLE_JIT.")
    _check_cache()
    op, inputs = KernelOp(kernel, n_groups), [generic() for _ in range(n_groups)]
    mutable: list[Any] = [pytensor.In(variable, mutable=True) for variable in inputs]
    function = pytensor.function(
        mutable,
        op.make_node(*inputs).outputs[-1],
        mode=pytensor.compile.Mode(linker="numba", optimizer="None"),
        accept_inplace=True,
        trust_input=True,
    )

    def run(*groups: Any) -> None:
        try:
            function(*groups)
        except OSError as error:
            raise OSError(_UNWRITABLE) from error

    return run


@cache
def _check_cache() -> None:
    """Delete truncated files, at which Numba would fail in every run, be they ours or PyMC's."""
    if not os.access(NUMBA_CACHE_PATH, os.W_OK):
        _log.warning(_UNWRITABLE)
    for path in NUMBA_CACHE_PATH.glob("*.nb[ci]"):
        with suppress(OSError):
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - len(_PICKLE_END)))
                whole = file.read() == _PICKLE_END
            if not whole:
                path.unlink()
