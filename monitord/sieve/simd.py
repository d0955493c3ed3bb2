"""Vectors as numba values. LLVM maps them to AVX-512, AVX2 or NEON registers.

Arithmetic is lane by lane, and a scalar operand stands for every lane. Loads and stores address
a C-contiguous array by its flat index, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

LANES = (
    32
    if "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
    else 16
)
"""Streams searched side by side. Four float32 vectors of this width must fit in half of the registers."""

RUN = 16
"""Consecutive samples in one step of an exact score. It sets the order of the sums, so no CPU changes it."""

SQUARE = 8
"""The side of the blocks that `transpose` turns."""

Vector: TypeAlias = Any

_INT = ir.IntType(32)


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _INT(0))
    return _shuffle(builder, one, one, [0] * count)


def _call(builder: Any, name: str, result: Any, operands: Any) -> Any:
    prototype = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}"), operands)


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    return _call(builder, f"{name}.v{kind.count}{kind.element.intrinsic_name}", kind, vectors)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, kind: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], result: Any = None) -> Any:
    """Define `function` wherever an operand is a vector. `result` maps that vector's type to the answer's."""

    def vector_among(kinds: Any) -> Any:
        return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)

    def answer(*kinds: Any) -> Any:
        kind = vector_among(kinds)
        return result(kind) if kind and result else kind

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = vector_among(signature.args)
        operands = [
            arg
            if given == kind
            else _repeat(builder, context.cast(builder, arg, given, kind.dtype), kind.count)
            for arg, given in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *operands)

    typers = [lambda a: answer(a), lambda a, b: answer(a, b), lambda a, b, c: answer(a, b, c)]
    type_callable(function)(lambda context: typers[arity - 1])
    lower_builtin(function, _VectorType, *[types.Any] * (arity - 1))(lower)
    if arity == 2:
        lower_builtin(function, types.Number, _VectorType)(lower)
    return function


def _operation(arity: int, emit: Callable[..., Any], result: Any = None) -> Any:
    def compiled_only(*operands: Vector) -> Vector:
        raise NotImplementedError("vectors exist only in compiled code")

    return _lanewise(compiled_only, arity, emit, result)


def _conversion(dtype: Any, element: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        source = vector.type.element
        widen = builder.sitofp if isinstance(source, ir.IntType) else builder.fpext
        convert = builder.fptrunc if source == ir.DoubleType() else widen
        return convert(vector, ir.VectorType(element, vector.type.count))

    return _operation(1, emit, lambda kind: _VectorType(dtype, kind.count))


def _bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), ir.IntType(64))


def _mask(kind: _VectorType) -> Any:
    return types.int64


def _finite_or_zero(builder: Any, vector: Any) -> Any:
    finite = builder.fcmp_ordered("<", _llvm(builder, "fabs", vector), vector.type(math.inf))
    return builder.select(finite, vector, vector.type(None))


def _times_i(builder: Any, vector: Any) -> Any:
    half = vector.type.count // 2
    real, imaginary = (_shuffle(builder, vector, vector, [*range(at, at + half)]) for at in (0, half))
    return _shuffle(builder, builder.fneg(imaginary), real, [*range(2 * half)])


def _pair(builder: Any, first: Any, second: Any) -> Any:
    kind = ir.VectorType(_INT, first.type.count)
    low, high = (builder.fptosi(vector, kind) for vector in (first, second))
    return builder.or_(builder.and_(low, kind(0xFFFF)), builder.shl(high, kind(16)))


def _add_paired(builder: Any, first: Any, second: Any, summed: Any) -> Any:
    count = 2 * first.type.count
    halves = (builder.bitcast(vector, ir.VectorType(ir.IntType(16), count)) for vector in (first, second))
    products = builder.mul(*(builder.sext(vector, ir.VectorType(_INT, count)) for vector in halves))
    even, odd = (_shuffle(builder, products, products, [*range(at, count, 2)]) for at in (0, 1))
    return builder.add(summed, builder.add(even, odd))


def _total(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        vector = builder.fadd(
            *(_shuffle(builder, vector, vector, [*range(at, at + half)]) for at in (0, half))
        )
    return builder.extract_element(vector, _INT(0))


_lanewise(operator.add, 2, ir.IRBuilder.fadd)
_lanewise(operator.sub, 2, ir.IRBuilder.fsub)
_lanewise(operator.mul, 2, ir.IRBuilder.fmul)
_lanewise(operator.truediv, 2, ir.IRBuilder.fdiv)

fma = _operation(3, lambda builder, *vectors: _llvm(builder, "fmuladd", *vectors))
"""vector * b + c, fused where the CPU can."""
sqrt = _operation(1, lambda builder, vector: _llvm(builder, "sqrt", vector))
maximum = _operation(2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _operation(2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
single = _conversion(types.float32, ir.FloatType())
double = _conversion(types.float64, ir.DoubleType())
finite_or_zero = _operation(1, _finite_or_zero)
not_below = _operation(2, lambda builder, a, b: _bits(builder, builder.fcmp_unordered(">=", a, b)), _mask)
"""One bit a lane, clear only where a < b. So a NaN in a bound could never discard a window."""
nonzero = _operation(
    1, lambda builder, vector: _bits(builder, builder.icmp_unsigned("!=", vector, vector.type(None))), _mask
)
"""One bit for each lane of integers."""
times_i = _operation(1, _times_i)
"""Multiplies by i, with the first half of the lanes as real parts and the second as imaginary."""
pair = _operation(2, _pair, lambda kind: _VectorType(types.int32, kind.count))
"""Two floats, each cut toward zero to an int16, in one int32."""
add_paired = _operation(3, _add_paired)
"""The dot product of two such pairs, plus c: twice the products of `fma` in the same time."""
total = _operation(1, _total, lambda kind: kind.dtype)


def _loader(count: int) -> Any:
    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = context.get_value_type(signature.return_type)
            return builder.load(_pointer(context, builder, array, args[0], args[1], kind), align=1)

        return _VectorType(array.dtype, count)(array, types.intp), emit

    return load


load = _loader(LANES)
load_run = _loader(RUN)


@intrinsic
def fill(typing: Any, value: Any) -> Any:
    """The same float32 in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _repeat(builder, args[0], LANES)

    return _VectorType(types.float32, LANES)(types.float32), emit


@intrinsic
def load_short_run(typing: Any, array: Any, index: Any, count: Any, padding: Any) -> Any:
    """`count` samples, then `padding`. Memory past them is not touched."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        pointer = _pointer(context, builder, array, args[0], args[1], kind)
        wanted = builder.icmp_signed(
            "<", ir.VectorType(_INT, RUN)([*range(RUN)]), _repeat(builder, args[2], RUN)
        )
        operands = [pointer, _INT(1), wanted, _repeat(builder, args[3], RUN)]
        return _call(builder, f"masked.load.v{RUN}{kind.element.intrinsic_name}.p0", kind, operands)

    return _VectorType(array.dtype, RUN)(array, types.intp, types.int32, array.dtype), emit


@intrinsic
def transpose(typing: Any, source: Any, at: Any, pitch: Any, target: Any, to: Any, target_pitch: Any) -> Any:
    """Turn the square whose rows start `pitch` apart from flat index `at`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.VectorType(context.get_value_type(source.dtype), SQUARE)

        def row_pointers(array_type: Any, array: Any, first: Any, step: Any) -> list[Any]:
            starts = (builder.add(first, builder.mul(step, step.type(row))) for row in range(SQUARE))
            return [_pointer(context, builder, array_type, array, start, kind) for start in starts]

        rows = [builder.load(pointer, align=1) for pointer in row_pointers(source, *args[:3])]
        # Each round swaps one bit of the row's number with the same bit of the column's.
        for bit in (4, 2, 1):
            rows = [
                _shuffle(
                    builder,
                    rows[row & ~bit],
                    rows[row | bit],
                    [(SQUARE if lane & bit else 0) + (lane & ~bit | row & bit) for lane in range(SQUARE)],
                )
                for row in range(SQUARE)
            ]
        for row, pointer in zip(rows, row_pointers(target, *args[3:]), strict=True):
            builder.store(row, pointer, align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, args[0], args[1], args[2].type), align=1)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start reading a cache line. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, array, args[0], args[1], ir.IntType(8))
        _call(builder, "prefetch.p0", ir.VoidType(), [pointer, _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.intp), emit


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """One element by its flat index, without the test for a negative one that slows a tight loop."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _pointer(context, builder, array, args[0], args[1], context.get_value_type(array.dtype))
        )

    return array.dtype(array, types.intp), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def move_down(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """Move `count` elements from a flat index to the array's start."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        cgutils.raw_memmove(builder, data, builder.gep(data, [args[1]]), args[2], array.dtype.bitwidth // 8)

    return types.void(array, types.intp, types.intp), emit
