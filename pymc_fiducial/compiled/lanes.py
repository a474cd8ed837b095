"""Sixteen single-precision numbers that compiled code treats as one.

Lanes mix with scalars under ``+ - * /``, ``abs``, ``min``, ``max`` and ``math.sqrt``, so a
kernel reads as if it handled one cell. LLVM maps them to whatever vector registers the processor
has. Loops left to its automatic vectoriser fall back to scalar code without notice.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)
from numba.np.arrayobj import populate_array

from pymc_fiducial.compiled.options import inline

WIDTH = 16
#: The most packs to add up in single precision. More would round a log-likelihood noticeably.
PACKS_PER_SUM = 384

#: For annotations: a value of the compiled type, or an array of them.
type Lanes = Any

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_CONTRACT = ("contract",)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, _FLOATS)


def lane_zeros(*shape: int) -> np.ndarray:
    """Allocate for `as_lanes` to give this shape, starting on a cache line."""
    size = math.prod(shape) * WIDTH
    buffer = np.zeros(size + WIDTH, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % WIDTH
    return buffer[start : start + size].reshape(*shape[:-1], shape[-1] * WIDTH)


@intrinsic
def as_lanes(typing_context: Any, array: Any) -> Any:
    """View a contiguous float32 array as lanes, which shortens its last axis sixteen-fold."""
    if array.dtype != types.float32 or array.layout != "C":
        return None
    result = types.Array(_LANES, array.ndim, "C", aligned=False)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        view = context.make_array(result)(context, builder)
        shape = cgutils.unpack_tuple(builder, source.shape)
        strides = cgutils.unpack_tuple(builder, source.strides)
        shape[-1] = builder.udiv(shape[-1], shape[-1].type(WIDTH))
        strides[-1] = strides[-1].type(4 * WIDTH)
        data = builder.bitcast(source.data, view.data.type)
        populate_array(view, data, shape, strides, strides[-1], meminfo=None)
        return view._getvalue()

    return result(array), generate


@intrinsic
def transpose(typing_context: Any, rows: Any) -> Any:
    """Transpose, in place, the square of numbers that the first sixteen of some lanes make."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, half = context.make_array(rows)(context, builder, arguments[0]).data, WIDTH // 2
        places = [builder.gep(data, [ir.IntType(32)(k)]) for k in range(WIDTH)]
        square = [builder.load(place, align=1) for place in places]
        zips = [_INTEGERS([i + k // 2 + k % 2 * WIDTH for k in range(WIDTH)]) for i in (0, half)]
        for _ in range(half.bit_length()):
            pairs = list(zip(square[:half], square[half:], strict=True))
            square = [builder.shuffle_vector(*pair, order) for pair in pairs for order in zips]
        for row, place in zip(square, places, strict=True):
            builder.store(row, place, align=1)
        return context.get_dummy_value()

    return types.none(rows), generate


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _define(function: Any, arity: int, emit: Callable[..., Any], result: Any = _LANES) -> None:
    """Let compiled code call `function` on lanes; `emit` writes its instructions."""
    ours = getattr(function, "__module__", None) == __name__

    def infer(*kinds: Any) -> Any:
        numeric = all(kind == _LANES or isinstance(kind, types.Number) for kind in kinds)
        return result if numeric and (ours or _LANES in kinds) else None

    typers = {1: lambda a: infer(a), 2: lambda a, b: infer(a, b), 3: lambda a, b, c: infer(a, b, c)}
    type_callable(function)(lambda context: typers[arity])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair) for pair in pairs))

    for kinds in np.ndindex((2,) * arity):
        if ours or any(kinds):
            lower_builtin(function, *((types.Number, _LANES)[k] for k in kinds))(generate)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(
            builder.module, signature, f"llvm.{name}.v{WIDTH}f32"
        )
        return builder.call(function, [value])

    return emit


def _reduce(combine: Callable[..., Any], double: bool = False) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        if double:
            value = builder.fpext(value, ir.VectorType(ir.DoubleType(), WIDTH))
        for shift in (8, 4, 2, 1):
            partners = _INTEGERS([lane ^ shift for lane in range(WIDTH)])
            value = combine(builder, value, builder.shuffle_vector(value, value, partners))
        return builder.fpext(builder.extract_element(value, ir.IntType(32)(0)), ir.DoubleType())

    return emit


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_CONTRACT)


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def broadcast(value: Any) -> Lanes:
    """Put a number in every lane."""


def where_positive(condition: Lanes, chosen: Any, otherwise: Any) -> Lanes:
    """Choose lane by lane. NaN is not positive."""


def total(value: Lanes) -> Any:
    """Add up the lanes."""


def precise_total(value: Lanes) -> Any:
    """Add up the lanes in double precision."""


def largest(value: Lanes) -> Any:
    """Return the largest lane."""


def any_positive(value: Lanes) -> Any:
    """Say whether any lane is positive."""


def _nearest_integer(value: Lanes) -> Lanes: ...


def _power_of_two(integer: Lanes) -> Lanes: ...


def _binary_exponent(value: Lanes) -> Lanes: ...


def _emit_power_of_two(builder: Any, integer: Any) -> Any:
    biased = builder.add(builder.fptosi(integer, _INTEGERS), _INTEGERS([127] * WIDTH))
    return builder.bitcast(builder.shl(biased, _INTEGERS([23] * WIDTH)), _FLOATS)


def _emit_binary_exponent(builder: Any, value: Any) -> Any:
    biased = builder.lshr(builder.bitcast(value, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.sitofp(builder.sub(biased, _INTEGERS([127] * WIDTH)), _FLOATS)


def _emit_where(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", condition, _FLOATS(None)), chosen, otherwise)


def _emit_any(builder: Any, value: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered(">", value, _FLOATS(None)), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, _arithmetic(_instruction))
    _define(getattr(operator, "i" + _name), 2, _arithmetic(_instruction))
_define(operator.neg, 1, lambda builder, value: builder.fneg(value))
_define(abs, 1, _llvm("fabs"))
_define(math.sqrt, 1, _llvm("sqrt"))
_define(min, 2, _pick("<"))
_define(max, 2, _pick(">"))
_define(broadcast, 1, lambda builder, value: value)
_define(where_positive, 3, _emit_where)
_define(total, 1, _reduce(_arithmetic("fadd")), types.float64)
_define(precise_total, 1, _reduce(_arithmetic("fadd"), double=True), types.float64)
_define(largest, 1, _reduce(_pick(">")), types.float64)
_define(any_positive, 1, _emit_any, types.boolean)
_define(_nearest_integer, 1, _llvm("rint"))
_define(_power_of_two, 1, _emit_power_of_two)
_define(_binary_exponent, 1, _emit_binary_exponent)


@inline
def exp(x: Lanes) -> Lanes:
    """Return ``exp(x)`` for ``x < 80``, floored at ``exp(-40)`` to avoid slow subnormal numbers."""
    x = max(x, -40.0) * (1 / math.log(2))
    whole = _nearest_integer(x)
    f = x - whole
    # Chebyshev interpolation of 2**f on [-1/2, 1/2], good to 1e-7.
    tail = 0.055503571 + f * (0.0096760319 + f * 0.0013390863)
    fraction = 1.0000000755 + f * (0.69314718803 + f * (0.24022107485 + f * tail))
    return fraction * _power_of_two(whole)


@inline
def log(x: Lanes) -> Lanes:
    """Return the logarithm of positive, finite numbers; NaN and infinity give NaN."""
    whole = _binary_exponent(x * math.sqrt(2))
    mantissa = x * _power_of_two(-whole)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    t = s * s
    return whole * math.log(2) + s * (2.0 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * (2 / 9)))))


@overload(math.log, jit_options={"forceinline": True})
def _overload_log(x):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    """Let one function serve lanes and scalars."""
    return (lambda x: log(x)) if x == _LANES else None
