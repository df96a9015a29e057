"""A vector of 64 numbers as a Numba type, so that a loop over markers keeps its sums in registers.

Only generic LLVM operations are used. LLVM splits a vector over whatever registers the CPU has (SSE, AVX2,
AVX-512, NEON), and reorders or fuses no arithmetic unless asked. Comparisons give an int64 with a bit per lane.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpucyto.errors import warn

LANES = 64
LINE_VALUES = 16  # float32, in a cache line
# AVX-512's registers hold eight vectors, and AVX2's only two.
HAS_WIDE_REGISTERS = "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
TILE = 8  # points, and markers, that are transposed at a time


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop that allocates nothing. It counts no references, which threads would contend for."""
    compiled = njit(function, nogil=True, **OPTIONS)
    with suppress(RuntimeError):  # neither the installation nor the home folder is writable
        compiled._cache = _OptionalCache(function)  # which is all that `cache=True` does
    return compiled


class _OptionalCache(FunctionCache):
    """A kernel can run, whether or not there is room to save it, and whatever an earlier version has left."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (AttributeError, ImportError):  # Numba unpickles the classes in its index before it checks the age
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            _warn_once(
                f"Compiled code cannot be saved in {self.cache_path} ({error.strerror}), so each run compiles it."
            )


_warn_once = cache(warn)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel."""
    return njit(function, forceinline=True, no_cpython_wrapper=True, **OPTIONS)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _address(context: Any, builder: Any, array_type: Any, array: Any, lanes: int = LANES) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(data, context.get_value_type(Vector(array_type.dtype, lanes)).as_pointer())


def _widen(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    """A vector as it is, or a scalar in every lane."""
    if isinstance(value_type, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, value_type, vector.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None))


def _spelling(value: Any) -> str:
    """Of a value's type, in the name of one of LLVM's intrinsics."""
    if isinstance(value.type, ir.VectorType):
        return f"v{value.type.count}{value.type.element.intrinsic_name}"
    return str(value.type.intrinsic_name)


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    shape = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def _shuffle(builder: Any, first: Any, second: Any, places: range) -> Any:
    """The lanes at these places of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(places))(list(places)))


@intrinsic
def load(_: Any, row: Any) -> Any:
    """The 64 values of a contiguous one-dimensional array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, row, args[0]), align=1)

    return (Vector(row.dtype)(row), emit) if row.layout == "C" else None


@intrinsic
def load_like(_: Any, row: Any, vector: Any) -> Any:
    """As many values as this vector has."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, row, args[0], vector.lanes), align=1)

    return (Vector(row.dtype, vector.lanes)(row, vector), emit) if row.layout == "C" else None


@intrinsic
def load_part(_: Any, row: Any) -> Any:
    """The first TILE values of a row, such as one event's markers. Lanes past its end are 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        length = builder.extract_value(context.make_array(row)(context, builder, args[0]).shape, 0)
        short = builder.trunc(
            builder.select(builder.icmp_signed("<", length, length.type(TILE)), length, length.type(TILE)),
            cgutils.int32_t,
        )
        lengths = _widen(context, builder, short, types.int32, Vector(types.int32, TILE))
        is_inside = builder.icmp_signed("<", lengths.type(list(range(TILE))), lengths)
        zeros = context.get_value_type(signature.return_type)(None)
        arguments = [_address(context, builder, row, args[0], TILE), cgutils.int32_t(1), is_inside, zeros]
        return _call(builder, f"llvm.masked.load.{_spelling(zeros)}.p0", zeros.type, arguments)

    return (Vector(row.dtype, TILE)(row), emit) if row.layout == "C" else None


@intrinsic
def load_row(_: Any, block: Any, row: Any) -> Any:
    """`load(block[row])` for rows of 64, with the stride known to the compiler."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.gep(_address(context, builder, block, args[0]), [args[1]]), align=1)

    return (Vector(block.dtype)(block, types.int64), emit) if block.layout == "C" else None


@intrinsic
def splat_lane(_: Any, block: Any, row: Any, lane: Any) -> Any:
    """`splat(block[row, lane])` for rows of 64, likewise."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(block)(context, builder, args[0]).data
        scalar = builder.load(builder.gep(data, [builder.add(builder.mul(args[1], args[1].type(LANES)), args[2])]))
        return _widen(context, builder, scalar, block.dtype, signature.return_type)

    return (Vector(block.dtype)(block, types.int64, types.int64), emit) if block.layout == "C" else None


@intrinsic
def store(_: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], _address(context, builder, row, args[0], vector.lanes), align=1)

    return (types.void(row, vector), emit) if row.layout == "C" and row.dtype == vector.dtype else None


@intrinsic
def transpose_tile(_: Any, points: Any, rows: Any, marker: Any, block: Any, lane: Any) -> Any:
    """`block[m, lane + r] = points[rows[lane + r], marker + m]`, for m and r below TILE, in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source, indices, target = (
            context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 1, 3)
        )
        markers = builder.extract_value(source.shape, 1)
        first_marker, first_lane = args[2], args[4]

        def plus(value: Any, step: int) -> Any:
            return builder.add(value, value.type(step))

        def tile_row(array: Any, row: Any, width: Any, column: Any) -> Any:
            start = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
            return builder.bitcast(start, ir.VectorType(ir.FloatType(), TILE).as_pointer())

        chosen = [builder.load(builder.gep(indices.data, [plus(first_lane, r)])) for r in range(TILE)]
        parts = [builder.load(tile_row(source, row, markers, first_marker), align=1) for row in chosen]
        while len(parts) > 2:
            parts = [
                _shuffle(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        for m in range(TILE):
            column = _shuffle(builder, parts[0], parts[1], range(m, TILE * TILE, TILE))
            builder.store(column, tile_row(target, markers.type(m), markers.type(LANES), first_lane), align=1)

    fits = points.layout == rows.layout == block.layout == "C" and rows.dtype == types.int64
    return (types.void(points, rows, types.int64, block, types.int64), emit) if fits else None


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start loading a contiguous array's value at this flat place into the cache. The place may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        for_reading, keep_near, is_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, for_reading, keep_near, is_data])

    return types.void(array, types.int64), emit


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _widen(context, builder, args[0], scalar, signature.return_type)

    return Vector(scalar)(scalar), emit


def _conversion(instruction: str, dtype: Any) -> Any:
    @intrinsic
    def operation(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(args[0], context.get_value_type(signature.return_type))

        return Vector(dtype, vector.lanes)(vector), emit

    return operation


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Fused where the CPU can. Unless the product is exact, the last bit differs, so it may only serve a filter."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.{_spelling(args[0])}", args[0].type, list(args))

    return left(left, right, addend), emit


@intrinsic
def pair_products(_: Any, left: Any, right: Any) -> Any:
    """Each 32-bit lane holds two signed 16-bit numbers. Multiply those of the two vectors, and add the two products."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(vector, halves), wide) for vector in args))
        even, odd = (_shuffle(builder, products, products, range(first, 2 * LANES, 2)) for first in (0, 1))
        return builder.add(even, odd)

    return left(left, right), emit


@intrinsic
def where_less(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_less = _compare(builder, "<", args[0], _widen(context, builder, args[1], right, left))
        return builder.select(is_less, args[2], _widen(context, builder, args[3], otherwise, chosen))

    return chosen(left, right, chosen, otherwise), emit


def _binary(function: Any, combine: Callable[[Any, Any, Any], Any], result: Any = None) -> None:
    """Define a function or an operator for a vector and a vector or scalar. `combine` emits it."""

    @type_callable(function)
    def _(_: Any) -> Any:
        return lambda left, right: (result or left) if isinstance(left, Vector) else None

    @lower_builtin(function, Vector, types.Any)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = signature.args
        return combine(builder, args[0], _widen(context, builder, args[1], right, left))


def _is_integer(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _arithmetic(name: str) -> Any:
    return lambda builder, a, b: getattr(builder, name if _is_integer(a) else f"f{name}")(a, b)


def _compare(builder: Any, sign: str, a: Any, b: Any) -> Any:
    """Integers compare as unsigned."""
    return (builder.icmp_unsigned if _is_integer(a) else builder.fcmp_ordered)(sign, a, b)


def _comparison(sign: str) -> Any:
    return lambda builder, a, b: builder.bitcast(_compare(builder, sign, a, b), ir.IntType(64))


def _llvm_function(name: str, *flags: Any) -> Any:
    """An LLVM intrinsic of one argument that returns its argument's type."""

    @intrinsic
    def operation(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _call(builder, f"llvm.{name}.{_spelling(args[0])}", args[0].type, [args[0], *flags])

        return value(value), emit

    return operation


def _across_lanes(sign: str) -> Any:
    """The lane that compares so with all others, of a vector with no NaN."""

    @intrinsic
    def operation(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            lanes = args[0]
            while half := lanes.type.count // 2:
                a, b = (_shuffle(builder, lanes, lanes, range(start, start + half)) for start in (0, half))
                lanes = builder.select(_compare(builder, sign, a, b), a, b)
            return builder.extract_element(lanes, ir.IntType(32)(0))

        return vector.dtype(vector), emit

    return operation


def _of_two(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def function(left: Any, right: Any) -> Any:
        raise TypeError("Only compiled code can call this.")

    _binary(function, combine)
    return function


minimum = _of_two(lambda builder, a, b: builder.select(_compare(builder, "<", a, b), a, b))
maximum = _of_two(lambda builder, a, b: builder.select(_compare(builder, ">", a, b), a, b))
smallest_lane = _across_lanes("<")
largest_lane = _across_lanes(">")
copysign = _of_two(lambda builder, a, b: _call(builder, f"llvm.copysign.{_spelling(a)}", a.type, [a, b]))
absolute = _llvm_function("fabs")
sqrt = _llvm_function("sqrt")
lane_count = _llvm_function("ctpop")
first_lane = _llvm_function("cttz", ir.IntType(1)(1))
to_float64 = _conversion("fpext", types.float64)
to_float32 = _conversion("fptrunc", types.float32)
bits_of = _conversion("bitcast", types.int64)
float_of = _conversion("bitcast", types.float64)

_binary(operator.and_, lambda builder, a, b: builder.and_(a, b))
_binary(operator.rshift, lambda builder, a, b: builder.lshr(a, b))
_binary(operator.add, _arithmetic("add"))
_binary(operator.sub, _arithmetic("sub"))
_binary(operator.mul, _arithmetic("mul"))
_binary(operator.truediv, _arithmetic("div"))
_binary(operator.lt, _comparison("<"), types.int64)
_binary(operator.le, _comparison("<="), types.int64)
_binary(operator.ne, _comparison("!="), types.int64)
