"""Passing named tuples of arrays cheaply between compiled functions."""

from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):
    """A pointer to a named tuple, with the tuple's attributes."""

    def __init__(self, target: types.BaseNamedTuple) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: _Reference) -> None:
        pointee = manager.lookup(reference.target).get_value_type()
        super().__init__(manager, reference, pointee.as_pointer())


@infer_getattr
class _ReferenceAttributes(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return dict(zip(reference.target.fields, reference.target, strict=True)).get(name)


@lower_getattr_generic(_Reference)
def _load_field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    index = reference.target.fields.index(name)
    field = builder.load(cgutils.gep_inbounds(builder, pointer, 0, index))
    return impl_ret_borrowed(context, builder, reference.target[index], field)


@intrinsic
def by_reference(typing_context: Any, tuples: Any) -> Any:
    """Point to each of some named tuples, for as long as the calling function runs.

    Numba copies seven or more words for each array of a tuple at every call; a reference is one
    word. That shortens both the calls and their compilation.
    """
    result = types.Tuple([_Reference(arrays) for arrays in tuples])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        pointers = [cgutils.alloca_once_value(builder, value) for value in values]
        return context.make_tuple(builder, result, pointers)

    return result(tuples), generate
