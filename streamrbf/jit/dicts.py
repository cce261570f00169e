"""Reading a dict inside a kernel, through CPython's stable interface. It needs the GIL."""

import struct
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, lower_builtin, models, register_model, type_callable, unbox

from streamrbf.jit.vector import Array


class ObjectType(types.Type):
    """What an entry's `quick` makes of an argument that is annotated as `object`."""


OBJECT = ObjectType("object")
register_model(ObjectType)(models.OpaqueModel)
unbox(ObjectType)(lambda kind, value, c: NativeValue(value))


def read_dict(x: Any, keys: Any, out: Array) -> bool:
    """Write out[i] = x[keys[i]]. Return False unless x is a dict of numbers with just these keys.

    If the keys are None, there is nothing to read.
    """
    if keys is None:
        return True
    try:
        struct.pack_into(f"{len(keys)}d", out.data, 0, *map(dict(x).__getitem__, keys))
    except (KeyError, TypeError, ValueError, struct.error):
        return False
    return type(x) is dict and len(x) == len(keys)


type_callable(read_dict)(lambda context: lambda x, keys, out: types.boolean)


@lower_builtin(read_dict, ObjectType, ObjectType, types.Array)
def _read_dict(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (x, keys, out), api = args, context.get_python_api(builder)
    data = context.make_array(signature.args[2])(context, builder, out).data
    result = cgutils.alloca_once_value(builder, cgutils.true_bit)
    done, failed = builder.append_basic_block(), builder.append_basic_block()

    def call(name: str, returns: ir.Type, *values: Any) -> Any:
        kind = ir.FunctionType(returns, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    def require(condition: Any, otherwise: Any = failed) -> None:
        onward = builder.append_basic_block()
        builder.cbranch(condition, onward, otherwise)
        builder.position_at_end(onward)

    require(builder.icmp_unsigned("!=", keys, api.borrow_none()), done)
    require(builder.icmp_unsigned("==", api.get_type(x), api.get_c_object("PyDict_Type")))
    length = api.tuple_size(keys)
    require(builder.icmp_signed("==", call("PyDict_Size", length.type, x), length))
    with cgutils.for_range(builder, length) as loop:
        key = call("PyTuple_GetItem", api.pyobj, keys, loop.index)
        value = call("PyDict_GetItemWithError", api.pyobj, x, key)
        require(cgutils.is_not_null(builder, value))
        api.incref(value)  # Its __float__ could empty the dict.
        number = api.float_as_double(value)
        api.decref(value)
        with builder.if_then(builder.fcmp_ordered("==", number, number.type(-1.0)), likely=False):
            require(cgutils.is_null(builder, api.err_occurred()))
        builder.store(number, builder.gep(data, [loop.index]))
    builder.branch(done)
    builder.position_at_end(failed)
    api.err_clear()  # Python reads the row again, and names the cause.
    builder.store(cgutils.false_bit, result)
    builder.branch(done)
    builder.position_at_end(done)
    return builder.load(result)
