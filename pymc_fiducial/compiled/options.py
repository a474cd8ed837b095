"""The decorators that compile kernels, and their changes to Numba's compiler."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import codegen, lowering, types
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering

# Kernels allocate nothing, so they need no reference counts, which would cost more than most
# of them do. Fused multiply-adds are the only liberty taken with arithmetic: infinities and NaN
# keep their meaning.
_OPTIONS = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "_nrt": False,
}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only compiled code calls, and that allocates no array.

    An index may be negative only if it is a constant, and the whole index, as in ``x[-1]``.
    """
    return _compile(function, forceinline=False)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a small `kernel` into its callers."""
    return _compile(function, forceinline=True)


def optional[F: Callable[..., Any]](function: F) -> F:
    """Compile a `kernel` without the branches that an argument of None rules out."""
    return _compile(function, forceinline=False, no_rewrites=False)


class _KernelLower(lowering.Lower):
    """Read indices as unsigned, which spares each one the test for counting from the end."""

    def lower_getitem(self, result: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(result, expr, value, index, self._unsigned(index, signature))

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(target, index, value, self._unsigned(index, signature))

    def _unsigned(self, index: Any, signature: Any) -> Any:
        array, kind, *rest = signature.args
        if isinstance(array, types.Array):
            if isinstance(kind, types.BaseTuple):
                kind = types.Tuple([types.uintp if k == types.intp else k for k in kind])
            elif kind == types.intp and getattr(self.typeof(index.name), "literal_value", 0) >= 0:
                kind = types.uintp
        return signature.replace(args=(array, kind, *rest))


class _Draft(codegen.JITCodeLibrary):
    """Instructions that are optimised and made machine code only within a caller.

    Numba would do both for every function, together with all that it calls.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _DraftLowering(NativeLowering):
    _name, lowering_class = "fiducial_lowering", _KernelLower

    def run_pass(self, state: Any) -> Any:
        state.library = _Draft(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        changed = super().run_pass(state)
        state.cr = state.cr._replace(cfunc=object().__dir__)  # only a key, but it must be a builtin
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return changed


class _KernelCompiler(Compiler):
    """Numba's usual compiler, with another pass to write the instructions."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_DraftLowering if step is NativeLowering else step, title)
            for step, title in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(pipeline_class=_KernelCompiler, **_OPTIONS | options)(function)
    # Left alone, Numba compiles a function again for each constant that a caller passes it.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template([*map(types.unliteral, args)], kws)
    return dispatcher
