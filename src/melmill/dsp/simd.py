"""A SIMD vector for Numba kernels, as wide as the registers of the CPU that they are compiled for.

Vectors have + - * / with each other and with scalars, unary minus, `abs`, and comparisons for `select`. All of it is
strict IEEE arithmetic, lane by lane; only `fma` may fuse. Arrays are C-contiguous and float32 or float64. An index
counts elements from the start whatever the array's shape, and is never checked.
"""

import ctypes
import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _register_bytes() -> int:
    """Ask LLVM which registers it would use, since a CPU's name and its list of features both have a say."""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features, opt=0)
    probe = "define <16 x float> @f(<16 x float> %a) { %b = fadd <16 x float> %a, %a  ret <16 x float> %b }"
    assembly = machine.emit_assembly(llvm.parse_assembly(probe))
    return 64 if "%zmm" in assembly else 32 if "%ymm" in assembly else 16


BYTES = _register_bytes()
LANES = BYTES // 4  # of float32; float64 has half as many
INT32 = ir.IntType(32)


def aligned(size: int, dtype: Any = np.float32) -> np.ndarray:
    """`size` zeros that start on a cache line. A vector that straddles two lines takes twice as long to move."""
    room = bytearray(size * np.dtype(dtype).itemsize + 64)  # np.zeros hands the GIL over
    return np.ndarray(size, dtype, room, _to_next_line(room))


def uninitialised(size: int, dtype: Any = np.float32) -> np.ndarray:
    """`aligned`, holding whatever was there."""
    room = np.empty(size + 64, dtype)
    return np.ndarray(size, dtype, room, _to_next_line(room))


def _to_next_line(buffer: Any) -> int:
    return -ctypes.addressof(ctypes.c_char.from_buffer(buffer)) % 64  # quicker than an array's own `ctypes`


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = BYTES * 8 // dtype.bitwidth
        self.llvm = ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.count)
        super().__init__(f"Vector({dtype} x {self.count})")


class Mask(types.Type):
    def __init__(self, count: int) -> None:
        self.llvm = ir.VectorType(ir.IntType(1), count)
        super().__init__(f"Mask({count})")


@register_model(Vector)
@register_model(Mask)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.llvm)


# What follows emits LLVM instructions, for the intrinsics here and in other modules.


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """A pointer to an array's element."""
    assert kind.layout == "C", "vectors need contiguous arrays"
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index], inbounds=True)


def read(builder: Any, pointer: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(picks)), picks))


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, count), None), scalar, INT32(0))
    return shuffle(builder, one, one, [0] * count)


def call(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    signature = ir.FunctionType(kind, [kind] * len(values))
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.count)


def _common(*kinds: Any) -> Vector | None:
    """The one vector type among `kinds`, if the rest are scalars."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Float | types.Integer)}
    return vector if len(vectors) == 1 and isinstance(vector := vectors.pop(), Vector) else None


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], *, mask: bool = False) -> None:
    """Teach kernels `function` for vectors, and for scalars beside a vector."""

    def result(*kinds: Any) -> Any:
        vector = _common(*kinds)
        return Mask(vector.count) if vector and mask else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _common(*signature.args)
        assert vector is not None
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, value, kind, vector) for value, kind in pairs))

    typer = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)][arity - 1]
    type_callable(function)(lambda context: typer)
    for choice in range(1, 2**arity):
        lower_builtin(function, *(Vector if choice >> i & 1 else types.Number for i in range(arity)))(lower)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction and with one rounding where the CPU can."""


def sqrt(a: Any) -> Any:
    """The square root of each lane."""


def floor(a: Any) -> Any:
    """Each lane rounded down to a whole number."""


def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane, or `b` if either is NaN."""


def minimum(a: Any, b: Any) -> Any:
    """The smaller in each lane, or `b` if either is NaN."""


for _name, _emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), 2, getattr(ir.IRBuilder, _emit))
    _lanewise(getattr(operator, f"i{_name}"), 2, getattr(ir.IRBuilder, _emit))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _lanewise(getattr(operator, _name), 2, _comparison(_sign), mask=True)
_lanewise(operator.neg, 1, ir.IRBuilder.fneg)
_lanewise(abs, 1, lambda builder, a: call(builder, "fabs", a))
_lanewise(sqrt, 1, lambda builder, a: call(builder, "sqrt", a))
_lanewise(floor, 1, lambda builder, a: call(builder, "floor", a))
_lanewise(fma, 3, lambda builder, a, b, c: call(builder, "fmuladd", a, b, c))
_lanewise(maximum, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_lanewise(minimum, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of the array's elements a vector holds; a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).count)


@intrinsic
def splat(typing: Any, array: Any, scalar: Any) -> Any:
    """A vector of the array's element type with `scalar` in every lane."""
    vector = Vector(array.dtype)
    return vector(array, scalar), lambda context, builder, _, args: _as_vector(
        context, builder, args[1], scalar, vector
    )


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at element `index`."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return read(builder, address(context, builder, array, *args), vector.llvm)

    return vector(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector from element `index` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        write(builder, address(context, builder, array, *args[:2]), args[2])

    return types.void(array, types.intp, Vector(array.dtype)), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing an element's cache line into the second-level cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        pointer = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, INT32(0), INT32(2), INT32(1)])

    return types.void(array, types.intp), emit


@intrinsic
def select(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where a comparison held and `b` in the others. One of them may be a scalar."""
    vector: Any = _common(a, b)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second = (_as_vector(context, builder, args[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(args[0], first, second)

    return vector(Mask(vector.count), a, b), emit


@intrinsic
def transpose(typing: Any, source: Any, start: Any, stride: Any, target: Any, to: Any, target_stride: Any) -> Any:
    """Copy a square with rows and columns swapped: target[to + j * target_stride + i] = source[start + i * stride + j].

    One array may be float32 and the other float64; the square's side is then float64's number of lanes.
    """
    side = min(Vector(source.dtype).count, Vector(target.dtype).count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first, element = address(context, builder, source, *args[:2]), Vector(target.dtype).llvm.element
        place = address(context, builder, target, *args[3:5])
        for column in read_columns(builder, first, args[2], side, element):
            write(builder, place, column)
            place = builder.gep(place, [args[5]])

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


def read_columns(builder: Any, first: Any, stride: Any, side: int, element: Any) -> list[Any]:
    """The columns of a square in memory, as vectors of `element`."""
    kind = ir.VectorType(first.type.pointee, side)
    places = [builder.gep(first, [builder.mul(stride, stride.type(i))]) for i in range(side)]
    rows = [converted(builder, read(builder, place, kind), element) for place in places]
    # First within each 128 bits and then between them, with just the shuffles that x86 has an instruction for.
    near = min(side, 4 if element == ir.FloatType() else 2)
    for i in range(0, side, near):
        rows[i : i + near] = _unzipped(builder, rows[i : i + near], 1)
    for i in range(near):
        rows[i::near] = _unzipped(builder, rows[i::near], near)
    return rows


def _unzipped(builder: Any, rows: list[Any], size: int) -> list[Any]:
    """Transpose each square of `len(rows)` cells of `size` lanes, by parting even cells from odd ones repeatedly."""
    count, side = rows[0].type.count, len(rows)

    def picks(parity: int) -> list[int]:
        return [
            operand + square + cell * size + lane
            for square in range(0, count, side * size)
            for operand in (0, count)
            for cell in range(parity, side, 2)
            for lane in range(size)
        ]

    for _ in range(side.bit_length() - 1):
        rows = [shuffle(builder, rows[i], rows[i + 1], picks(odd)) for odd in (0, 1) for i in range(0, side, 2)]
    return rows


def converted(builder: Any, values: Any, element: Any) -> Any:
    if values.type.element == element:
        return values
    convert = builder.fptrunc if element == ir.FloatType() else builder.fpext
    return convert(values, ir.VectorType(element, values.type.count))


@intrinsic
def to_float32(typing: Any, vector: Any) -> Any:
    """Each lane rounded to float32, in a vector of the same type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return converted(builder, converted(builder, args[0], ir.FloatType()), vector.llvm.element)

    return vector(vector), emit


# A minimax fit of log2(1 + f) / f for 1 + f from √½ to √2, within 3.1e-7 of the logarithm.
_LOG2 = (0.170634374, -0.272697801, 0.297262578, -0.358961864, 0.480465035, -0.721375871, 1.44269973)
_SQRT_HALF = int(np.float32(0.5**0.5).view(np.int32))


@intrinsic
def log2(typing: Any, vector: Any) -> Any:
    """The logarithm to float32's accuracy, of lanes that are normal positive numbers in float32."""
    floats, integers = ir.VectorType(ir.FloatType(), vector.count), ir.VectorType(INT32, vector.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def each(kind: Any, value: float) -> Any:
            return ir.Constant(kind, [value] * vector.count)

        bits = builder.bitcast(converted(builder, args[0], floats.element), integers)
        bits = builder.sub(bits, each(integers, _SQRT_HALF))
        exponent = builder.sitofp(builder.ashr(bits, each(integers, 23)), floats)
        mantissa = builder.add(builder.and_(bits, each(integers, 2**23 - 1)), each(integers, _SQRT_HALF))
        f = builder.fsub(builder.bitcast(mantissa, floats), each(floats, 1.0))
        total = each(floats, _LOG2[0])
        for term in (*(each(floats, value) for value in _LOG2[1:]), exponent):
            total = call(builder, "fmuladd", total, f, term)
        return converted(builder, total, vector.llvm.element)

    return vector(vector), emit
