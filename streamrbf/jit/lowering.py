"""What a record's fields mean inside a kernel."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from streamrbf.jit.record import Record
from streamrbf.jit.vector import LANES, Array

R = TypeVar("R", bound=Record)
_INDEX = ir.IntType(64)
_POINTER = ir.DoubleType().as_pointer()


class RecordType(types.Type):
    def __init__(self, kind: type[Record]) -> None:
        self.kind = kind
        super().__init__(f"{kind.__module__}.{kind.__qualname__}")

    def field_type(self, name: str) -> types.Type | None:
        if name == "block":
            return types.float64[::1]
        part = self.kind.fields.get(name)
        if part is None:
            return None
        if part.kind is Array:
            return types.Array(types.float64, len(part.axes), "C")
        return {float: types.float64, int: types.int64}.get(part.kind) or RecordType(part.kind)


register_model(RecordType)(lambda manager, t: models.PrimitiveModel(manager, t, _POINTER))
typeof_impl.register(Record)(lambda record, _: RecordType(type(record)))


@unbox(RecordType)
def _unbox(kind: RecordType, record: Any, c: Any) -> NativeValue:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(record), _POINTER))


@infer_getattr
class _FieldTyping(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> types.Type | None:
        return record.field_type(name)


def _slot(builder: Any, record: Any, slot: int, kind: ir.Type = _INDEX) -> Any:
    return builder.bitcast(builder.gep(record, [_INDEX(slot)]), kind.as_pointer())


def _load(builder: Any, pointer: Any, *, fixed: bool) -> Any:
    value = builder.load(pointer)
    if fixed:  # LLVM may then keep it in a register across stores to the block.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    strides = [_INDEX(8)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    model = context.data_model_manager[kind]
    view = model.get_value_type()(None)  # No owner: the record outlives the call.
    size = functools.reduce(builder.mul, shape)
    for name, value in (("nitems", size), ("itemsize", _INDEX(8)), ("data", data)):
        view = builder.insert_value(view, value, model.get_field_position(name))
    for name, values in (("shape", shape), ("strides", strides)):
        for axis, value in enumerate(values):
            view = builder.insert_value(view, value, [model.get_field_position(name), axis])
    return view


def _get(context: Any, builder: Any, record_type: RecordType, record: Any, name: str) -> Any:
    kind = record_type.field_type(name)
    if name == "block":
        return _view(
            context, builder, kind, record, [_load(builder, _slot(builder, record, 0), fixed=True)]
        )
    part = record_type.kind.fields[name]
    if part.kind in (float, int):
        pointer = _slot(builder, record, part.slot, context.get_value_type(kind))
        return _load(builder, pointer, fixed=part.fixed)
    slots = range(part.slot, part.slot + 1 + len(part.axes))
    offset, *shape = (_load(builder, _slot(builder, record, slot), fixed=True) for slot in slots)
    data = builder.gep(record, [offset])
    return _view(context, builder, kind, data, shape) if shape else data


lower_getattr_generic(RecordType)(_get)


@lower_setattr_generic(RecordType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    record_type, given = signature.args
    kind = record_type.field_type(name)
    if not isinstance(kind, types.Number) or record_type.kind.fields[name].fixed:
        raise TypeError(f"Kernels assign to elements and to scalars that are not settings: {name}")
    value = context.cast(builder, args[1], given, kind)
    builder.store(value, _slot(builder, args[0], record_type.kind.fields[name].slot, value.type))


def opener(kind: type[R]) -> Callable[[int], R]:
    """Return a function, for Python and for kernels, that opens the record at an address."""

    def record_at(address: int) -> R:
        length = ctypes.c_int64.from_address(int(address)).value
        return kind(np.asarray((ctypes.c_double * length).from_address(int(address))))

    @intrinsic
    def cast(typing: Any, address: Any) -> Any:
        return RecordType(kind)(types.int64), lambda c, b, s, args: b.inttoptr(args[0], _POINTER)

    overload(record_at)(lambda address: lambda address: cast(address))
    return record_at


def scratch() -> Array:
    """Return eight rows of eight to work in, on the stack: they end with the kernel that asked."""
    return np.empty((LANES, LANES))


@type_callable(scratch)
def _scratch_typing(context: Any) -> Any:
    return lambda: types.float64[:, ::1]


@lower_builtin(scratch)
def _scratch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = cgutils.alloca_once(builder, ir.DoubleType(), size=LANES * LANES)
    return _view(context, builder, signature.return_type, data, [_INDEX(LANES)] * 2)


def empty(record: Record) -> None:
    """Set every number of a record to 0."""
    for name, part in record.fields.items():
        if part.kind is Array:
            getattr(record, name)[:] = 0.0
        elif part.kind in (float, int):
            setattr(record, name, 0)
        else:
            empty(getattr(record, name))


type_callable(empty)(lambda context: lambda record: types.none)


@lower_builtin(empty, RecordType)
def _empty(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    def clear(record: RecordType, address: Any) -> None:
        for name, part in record.kind.fields.items():
            kind, value = record.field_type(name), _get(context, builder, record, address, name)
            if part.kind is Array:
                view = context.make_array(kind)(context, builder, value)
                cgutils.memset(builder, view.data, builder.mul(view.nitems, view.itemsize), 0)
            elif part.kind in (float, int):
                builder.store(_INDEX(0), _slot(builder, address, part.slot))
            else:
                clear(RecordType(part.kind), value)

    clear(signature.args[0], args[0])
    return context.get_dummy_value()
