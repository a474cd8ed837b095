"""Running a kernel from Python, with its machine code kept in PyTensor's cache on disk."""

import ast
import gc
import hashlib
import inspect
import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from numba.core import config, event
from pytensor.link.numba.cache import NUMBA_CACHE_PATH, compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit

from pymc_fiducial.compiled.references import by_reference

_log = logging.getLogger("pymc.fiducial")

_PICKLE_END = pickle.MEMOIZE + pickle.STOP  # of a tuple, as each file of Numba's cache is
_UNWRITABLE = (
    f"Compiled code cannot be saved in {NUMBA_CACHE_PATH}. Move the cache: set the environment "
    "variable PYTENSOR_FLAGS=base_compiledir=DIR, with a directory that you can write to."
)


def run_kernel(kernel: Any, *groups: Any) -> None:
    """Run a kernel in place on named tuples, whose fields must be C-contiguous arrays.

    The first call compiles the kernel, or loads it. Data are arguments, so one compilation
    serves every data set.
    """
    entry = _entry(kernel)
    try:
        entry(*groups)
    except OSError as error:
        raise OSError(_UNWRITABLE) from error


@cache
def _entry(kernel: Any) -> Callable[..., None]:
    """Return the function through which Python calls a kernel.

    It returns nothing: handing a named tuple back runs Python code inside Numba's wrapper, which
    crashes if Ctrl-C is pending.
    """
    if config.DISABLE_JIT:
        raise RuntimeError("Fiducial kernels run only when compiled. Unset NUMBA_DISABLE_JIT.")
    _check_cache()
    event.register("numba:compile", _Compilation(kernel))
    function = compile_numba_function_src(
        "def run(*groups): kernel(*by_reference(groups))",
        "run",
        global_env={"__name__": __name__, "kernel": kernel, "by_reference": by_reference},
        cache_key=cache_key(kernel),
    )
    return numba_njit(function, fastmath=False, final_function=True, cache=True)


def cache_key(kernel: Any) -> str:
    """Name the compiled code, so that editing a kernel or one that it calls compiles it anew."""
    sources = kernel_sources(kernel.__module__) | kernel_sources(__name__)
    identity = kernel.__name__, metadata.version("pymc-fiducial"), sorted(sources.items())
    return hashlib.sha256(repr(identity).encode()).hexdigest()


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


class _Compilation(event.Listener):
    """Say when Numba starts on a kernel, which it does only if the cache lacks it.

    The garbage collector rests meanwhile, which saves about a tenth of the time.
    """

    def __init__(self, kernel: Any) -> None:
        self.kernel, self.collecting = kernel, False

    def on_start(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"] is self.kernel:
            _log.info("Compiling a fiducial kernel. This takes about half a minute, once only.")
            self.collecting = gc.isenabled()
            gc.disable()

    def on_end(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"] is self.kernel and self.collecting:
            gc.enable()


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
