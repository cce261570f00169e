"""Eight numbers at a time.

Loops here are a few dozen long, too short for LLVM to vectorize well by itself. So kernels say it
outright, and LLVM maps the vectors onto whatever registers the processor has:

    for k in blocks(n):
        y[k] += a * x[k]

A block may reach past n, so arrays are padded to whole blocks. Uncompiled, a block is a slice,
so do not use += on a name that holds one.
"""

import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 8
Array = np.ndarray
Vector = Any
IN_KERNEL = ContextVar("whether one of our own kernels is being compiled", default=False)

_INDEX, _INT = ir.IntType(64), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(_INDEX, LANES)


def _new_type(name: str, representation: ir.Type) -> types.Type:
    kind = type(name, (types.Type,), {"__module__": __name__})
    globals()[name] = kind  # The disk cache pickles types by name.
    register_model(kind)(lambda manager, t: models.PrimitiveModel(manager, t, representation))
    return kind(name)


_vector = _new_type("_VectorType", _FLOATS)
_mask = _new_type("_MaskType", ir.VectorType(ir.IntType(1), LANES))
_block = _new_type("_BlockType", _INDEX)
_row_block = types.Tuple((types.intp, _block))


class _BlocksType(types.SimpleIteratorType):
    pass


_blocks = _BlocksType("blocks", _block)
register_model(_BlocksType)(
    lambda manager, t: models.StructModel(
        manager, t, [("next", types.EphemeralPointer(types.intp)), ("stop", types.intp)]
    )
)


def _splat(builder: Any, value: Any) -> Any:
    """Repeat a number in every lane; a vector is returned as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(_FLOATS(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


def _intrinsic(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(args))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, args)


class _Template(AbstractTemplate):
    # Naming the target puts these before Numba's own overloads, which are slow to rule out.
    metadata = {"target": "cpu"}  # noqa: RUF012


def _define(function: Any, signatures: list[Any], emit: Callable[..., Any]) -> None:
    """Give a function its compiled meaning: emit(builder, *arguments) writes the instructions."""

    class Typing(_Template):
        def generic(self, args: Any, kws: Any) -> Any:
            plain = tuple(map(types.unliteral, args))
            return next((s for s in signatures if s.args == plain), None)

    infer_global(function)(Typing)
    for signature in signatures:
        lower_builtin(function, *signature.args)(lambda _, builder, __, args: emit(builder, *args))


def _lanewise(function: Any, result: types.Type, emit: Callable[..., Any]) -> None:
    """Define a function of two vectors, either of which may be a float."""
    pairs = [(_vector, _vector), (_vector, types.float64), (types.float64, _vector)]
    signatures = [result(*pair) for pair in pairs]
    _define(function, signatures, lambda b, x, y: emit(b, _splat(b, x), _splat(b, y)))


def _fold(builder: Any, value: Any, merge: Callable[..., Any]) -> Any:
    for shift in (4, 2, 1):
        partners = ir.VectorType(_INT, LANES)([lane ^ shift for lane in range(LANES)])
        value = merge(builder, value, builder.shuffle_vector(value, value, partners))
    return builder.extract_element(value, _INT(0))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, x, y: getattr(builder, name)(x, y, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.fcmp_ordered(symbol, x, y)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.select(builder.fcmp_ordered(symbol, x, y), x, y)


def blocks(stop: int) -> Iterator[slice]:
    """Yield the blocks that cover range(stop)."""
    return map(block, range(0, stop, LANES))


def block(start: int) -> slice:
    return slice(start, start + LANES)


def positions(k: slice) -> Vector:
    """Return the index of each lane of a block."""
    return np.arange(k.start, k.stop, dtype=float)


class _Value(np.ndarray):
    """Like a compiled vector, it is never changed in place."""

    __iadd__, __isub__, __imul__ = np.ndarray.__add__, np.ndarray.__sub__, np.ndarray.__mul__  # type: ignore[assignment]


def splat(value: float) -> Vector:
    return np.full(LANES, value).view(_Value)


def total(v: Vector) -> float:
    return float(v.sum())


def least(v: Vector) -> float:
    return float(v.min())


def every(mask: Vector) -> bool:
    return bool(mask.all())


def where(mask: Vector, yes: Vector, no: Vector) -> Vector:
    return np.where(mask, yes, no)


def minimum(v: Vector, limit: Vector) -> Vector:
    """Return the lesser in each lane, and the limit where v is NaN."""
    return np.where(v < limit, v, limit)


def maximum(v: Vector, limit: Vector) -> Vector:
    """Return the greater in each lane, and the limit where v is NaN."""
    return np.where(v > limit, v, limit)


def sqrt(v: Vector) -> Vector:
    return np.sqrt(v)


def log(v: Vector) -> Vector:
    return np.log(v)


def rounded(v: Vector) -> Vector:
    return np.rint(v)


def floor(v: Vector) -> Vector:
    return np.floor(v)


def pick(values: Array, indexes: Vector) -> Vector:
    """Return the values at these whole positions, counted row by row."""
    return values.ravel()[indexes.astype(int)]


def power_of_two(exponent: Vector) -> Vector:
    """Return 2 ** exponent, for whole exponents from -1022 to 1023."""
    return 2.0**exponent


def float_bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def _emit_power_of_two(builder: Any, exponent: Any) -> Any:
    # Adding 2**52 leaves the biased exponent in the low bits; the shift puts it in its field.
    bits = builder.bitcast(builder.fadd(exponent, _FLOATS([2.0**52 + 1023] * LANES)), _INTS)
    return builder.bitcast(builder.shl(bits, _INTS([52] * LANES)), _FLOATS)


def _emit_positions(builder: Any, start: Any) -> Any:
    first = _splat(builder, builder.sitofp(start, ir.DoubleType()))
    return builder.fadd(first, _FLOATS([float(lane) for lane in range(LANES)]))


def _emit_blocks(builder: Any, stop: Any) -> Any:
    return cgutils.make_anonymous_struct(
        builder, [cgutils.alloca_once_value(builder, _INDEX(0)), stop]
    )


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), _vector, _arithmetic(_instruction))
    _lanewise(getattr(operator, f"i{_name}"), _vector, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _lanewise(getattr(operator, _name), _mask, _comparison(_symbol))
_lanewise(minimum, _vector, _choice("<"))
_lanewise(maximum, _vector, _choice(">"))
_define(operator.and_, [_mask(_mask, _mask)], lambda b, x, y: b.and_(x, y))
_define(operator.or_, [_mask(_mask, _mask)], lambda b, x, y: b.or_(x, y))
_define(abs, [_vector(_vector)], lambda b, v: _intrinsic(b, "fabs", v))
_define(sqrt, [_vector(_vector)], lambda b, v: _intrinsic(b, "sqrt", v))
_define(log, [_vector(_vector)], lambda b, v: _intrinsic(b, "log", v))
_define(rounded, [_vector(_vector)], lambda b, v: _intrinsic(b, "rint", v))
_define(floor, [_vector(_vector)], lambda b, v: _intrinsic(b, "floor", v))
_define(power_of_two, [_vector(_vector)], _emit_power_of_two)
_define(float_bits, [types.int64(types.float64)], lambda b, value: b.bitcast(value, _INDEX))
_define(splat, [_vector(types.float64)], _splat)
_define(positions, [_vector(_block)], _emit_positions)
_define(block, [_block(types.intp)], lambda _, start: start)
_define(blocks, [_blocks(types.intp)], _emit_blocks)
_define(total, [types.float64(_vector)], lambda b, v: _fold(b, v, _arithmetic("fadd")))
_define(least, [types.float64(_vector)], lambda b, v: _fold(b, v, _choice("<")))
_define(
    every,
    [types.boolean(_mask)],
    lambda b, mask: b.icmp_signed("==", b.bitcast(mask, ir.IntType(LANES)), ir.IntType(LANES)(-1)),
)
_define(
    where,
    [
        _vector(_mask, yes, no)
        for yes in (_vector, types.float64)
        for no in (_vector, types.float64)
    ],
    lambda b, mask, yes, no: b.select(mask, _splat(b, yes), _splat(b, no)),
)


@lower_builtin("iternext", _BlocksType)
@iternext_impl(RefType.UNTRACKED)
def _next_block(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    counter, stop = cgutils.unpack_tuple(builder, args[0], 2)
    start = builder.load(counter)
    result.set_valid(builder.icmp_signed("<", start, stop))
    result.yield_(start)
    builder.store(builder.add(start, _INDEX(LANES), flags=("nsw",)), counter)


def _indexing(array: Any, index: Any) -> tuple[types.Type, types.Type] | None:
    """Return the types of what an index picks from a contiguous float array, and of the index."""
    if not isinstance(array, types.Array) or (array.layout, array.dtype) != ("C", types.float64):
        return None
    index = types.unliteral(index)
    if isinstance(index, types.BaseTuple):
        index = types.Tuple(tuple(map(types.unliteral, index)))
    picks = {(1, _block): _vector, (2, _row_block): _vector}
    if IN_KERNEL.get():  # These mean what they do in Numba, but answering here compiles sooner.
        picks[1, types.intp] = picks[2, types.UniTuple(types.intp, 2)] = types.float64
    item = picks.get((array.ndim, index))
    return None if item is None else (item, index)


@infer_global(operator.getitem)
class _ReadTyping(_Template):
    def generic(self, args: Any, kws: Any) -> Any:
        found = _indexing(*args)
        return found and found[0](args[0], found[1])


@infer_global(operator.setitem)
class _WriteTyping(_Template):
    def generic(self, args: Any, kws: Any) -> Any:
        found = _indexing(*args[:2])
        if found and args[0].mutable and args[2] == found[0]:
            return types.none(args[0], found[1], found[0])
        return None


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    shape = cgutils.unpack_tuple(builder, array.shape)
    index = cgutils.unpack_tuple(builder, args[1], 2) if kind.ndim == 2 else [args[1]]
    if context.enable_boundscheck:
        last_lane = builder.add(index[-1], _INDEX(LANES - 1))
        for position, length in [*zip(index, shape, strict=True), (last_lane, shape[-1])]:
            cgutils.do_boundscheck(context, builder, position, length)
    offset = index[-1]
    if kind.ndim == 2:
        offset = builder.add(offset, builder.mul(index[0], shape[1]))
    return builder.bitcast(builder.gep(array.data, [offset]), _FLOATS.as_pointer())


@lower_builtin(operator.getitem, types.Array, _block)
@lower_builtin(operator.getitem, types.Array, _row_block)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=8)


@lower_builtin(operator.setitem, types.Array, _block, _vector)
@lower_builtin(operator.setitem, types.Array, _row_block, _vector)
def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


@infer_global(pick)
class _PickTyping(_Template):
    def generic(self, args: Any, kws: Any) -> Any:
        return _vector(*args) if args[1] == _vector and args[0].layout == "C" else None


@lower_builtin(pick, types.Array, _vector)
def _pick(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    indexes, picked = builder.fptosi(args[1], ir.VectorType(_INT, LANES)), _FLOATS(None)
    for lane in map(_INT, range(LANES)):
        index = builder.sext(builder.extract_element(indexes, lane), _INDEX)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, index, array.nitems)
        value = builder.load(builder.gep(array.data, [index]))
        picked = builder.insert_element(picked, value, lane)
    return picked
