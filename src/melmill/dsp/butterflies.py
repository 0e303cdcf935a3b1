"""The passes of the FFT as straight-line vector code.

`_dft` is ordinary Python that runs while a kernel is compiled: its arithmetic emits instructions instead of computing.
So two short functions give every radix, with its constants folded and its trivial twiddles left out.
"""

import math
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from melmill.dsp.simd import LANES, Vector, address, broadcast, call, read, write

# A larger radix saves passes only while its points fit in the registers, of which AVX-512 has 32 and the others 16.
RADICES = (2, 3, 4, 5, 8) if LANES == 16 else (2, 3, 4, 5)
# Those that end the usual sizes, and so are worth the time that it takes to compile `last_pass_powers` for them.
LAST_RADICES = tuple(radix for radix in RADICES if radix > 3)
_FUSE = ("contract",)


class _Real:
    """A vector in the code being emitted."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def __add__(self, other: "_Real") -> "_Real":
        return _Real(self.builder, self.builder.fadd(self.value, other.value, flags=_FUSE))

    def __sub__(self, other: "_Real") -> "_Real":
        return _Real(self.builder, self.builder.fsub(self.value, other.value, flags=_FUSE))

    def __mul__(self, other: "_Real | float") -> "_Real":
        kind = self.value.type
        factor = other.value if isinstance(other, _Real) else ir.Constant(kind, [other] * kind.count)
        return _Real(self.builder, self.builder.fmul(self.value, factor, flags=_FUSE))

    def __neg__(self) -> "_Real":
        return _Real(self.builder, self.builder.fneg(self.value, flags=("nsz",)))


class _Complex(NamedTuple):
    re: _Real
    im: _Real

    def plus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re + other.re, self.im + other.im)

    def minus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re - other.re, self.im - other.im)

    def scaled(self, factor: float) -> "_Complex":
        return _Complex(self.re * factor, self.im * factor)

    def times(self, re: _Real, im: _Real) -> "_Complex":
        return _Complex(self.re * re - self.im * im, self.re * im + self.im * re)

    def turned(self, k: int, n: int) -> "_Complex":
        """Times exp(-2πik/n), for whole eighths of a turn."""
        if k == 0:
            return self
        if 4 * k >= n and n % 4 == 0:
            return _Complex(self.im, -self.re).turned(k - n // 4, n)
        assert 8 * k == n
        return _Complex(self.re + self.im, self.im - self.re).scaled(math.sqrt(0.5))


def _dft(x: list[_Complex]) -> list[_Complex]:
    n = len(x)
    if n % 2:
        return _odd_dft(x)
    evens, odds = _dft(x[::2]), [point.turned(k, n) for k, point in enumerate(_dft(x[1::2]))]
    pairs = list(zip(evens, odds, strict=True))
    return [even.plus(odd) for even, odd in pairs] + [even.minus(odd) for even, odd in pairs]


def _odd_dft(x: list[_Complex]) -> list[_Complex]:
    """Points j and n - j meet equal cosines and opposite sines, as do outputs k and n - k."""
    n = len(x)
    half = range(1, n // 2 + 1)
    sums, differences = {j: x[j].plus(x[n - j]) for j in half}, {j: x[j].minus(x[n - j]) for j in half}
    out = [x[0]] * n
    for k in half:
        out[0] = out[0].plus(sums[k])
        even, odd = x[0], differences[1].scaled(math.sin(2 * math.pi * k / n))
        for j in half:
            even = even.plus(sums[j].scaled(math.cos(2 * math.pi * j * k / n)))
            if j > 1:
                odd = odd.plus(differences[j].scaled(math.sin(2 * math.pi * j * k / n)))
        odd = odd.turned(1, 4)
        out[k], out[n - k] = even.plus(odd), even.minus(odd)
    return out


def _butterfly(builder: Any, vector: Any, radix: int, first: Any, stride: Any, twiddles: Any) -> None:
    """Transform `radix` points in place, `stride` elements apart, then apply `twiddles` unless it is None."""
    index = stride.type
    places = [builder.gep(first, [builder.mul(stride, index(i))]) for i in range(radix)]
    parts = [(place, builder.gep(place, [index(vector.count)])) for place in places]
    points = _dft([_Complex(*(_Real(builder, read(builder, part, vector)) for part in pair)) for pair in parts])
    for k, (point, pair) in enumerate(zip(points, parts, strict=True)):
        if twiddles is not None and k:
            root = (builder.load(builder.gep(twiddles, [index(2 * k - 2 + i)])) for i in range(2))
            point = point.times(*(_Real(builder, broadcast(builder, part, vector.count)) for part in root))
        write(builder, pair[0], point.re.value)
        write(builder, pair[1], point.im.value)


def _pass_function(module: Any, vector: Any, index: Any, radix: int) -> Any:
    """A function of its own for each radix keeps compiling quick, and leaves it all the registers."""
    pointer = vector.element.as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [pointer, pointer, index, index])
    function = cgutils.get_or_insert_function(module, kind, f"fft_pass_{radix}_{vector.element}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        data, twiddles, groups, count = function.args
        builder = ir.IRBuilder(function.append_basic_block())
        stride = builder.mul(count, index(2 * vector.count))
        with cgutils.for_range(builder, groups) as group:
            first = builder.gep(data, [builder.mul(group.index, builder.mul(stride, index(radix)))])
            _butterfly(builder, vector, radix, first, stride, None)
            with cgutils.for_range(builder, count, start=index(1)) as step:
                point = builder.gep(first, [builder.mul(step.index, index(2 * vector.count))])
                roots = builder.gep(twiddles, [builder.mul(step.index, index(2 * radix - 2))])
                _butterfly(builder, vector, radix, point, stride, roots)
        builder.ret_void()
    return function


def unrolled(radices: tuple[int, ...]) -> Any:
    """The passes of these radices, for a kernel. Each adds to its time to compile."""

    @intrinsic
    def one_pass(typing: Any, radix: Any, data: Any, twiddles: Any, offset: Any, groups: Any, count: Any) -> Any:
        """One pass of decimation in frequency over `groups` runs of `radix * count` points. False for another radix."""
        vector = Vector(data.dtype).llvm

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            index = args[0].type
            points = address(context, builder, data, args[1], index(0))
            roots = address(context, builder, twiddles, args[2], args[3])
            known = cgutils.false_bit
            for size in radices:
                match = builder.icmp_signed("==", args[0], index(size))
                with builder.if_then(match):
                    builder.call(_pass_function(builder.module, vector, index, size), [points, roots, *args[4:]])
                known = builder.or_(known, match)
            return known

        return types.boolean(types.intp, data, twiddles, types.intp, types.intp, types.intp), emit

    return one_pass


def _powers(builder: Any, here: _Complex, there: _Complex, cos: Any, sin: Any, eps: Any) -> list[Any]:
    """The powers of the two bins of `fft.bin_pair`, rounded at just the same steps."""
    add, sub, mul, (a, b, c, d) = builder.fadd, builder.fsub, builder.fmul, (part.value for part in (*here, *there))
    fma = partial(call, builder, "fmuladd")
    even_re, even_im, odd_re, odd_im = add(a, c), sub(b, d), add(b, d), sub(c, a)
    re, im = fma(odd_re, cos, builder.fneg(mul(odd_im, sin))), fma(odd_re, sin, mul(odd_im, cos))
    bins = (add(even_re, re), add(even_im, im)), (sub(even_re, re), sub(im, even_im))
    return [fma(x, x, fma(y, y, eps)) for x, y in bins]


def _last_pass_function(module: Any, vector: Any, index: Any, radix: int) -> Any:
    """Group g of the last pass gives points g, g + groups and so on, whose mirror images are in group `groups` - g."""
    pointer = vector.element.as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [pointer, pointer, index.as_pointer(), index, index, index, vector.element])
    function = cgutils.get_or_insert_function(module, kind, f"fft_powers_{radix}_{vector.element}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        data, twiddles, places, groups, top, magnitude, eps = function.args
        builder = ir.IRBuilder(function.append_basic_block())
        eps, half = broadcast(builder, eps, vector.count), builder.mul(groups, index(radix))

        def put(place: Any, power: Any) -> None:
            with builder.if_else(builder.trunc(magnitude, ir.IntType(1))) as (rooted, plain):
                with rooted:
                    write(builder, place, call(builder, "sqrt", power))
                with plain:
                    write(builder, place, power)

        with cgutils.for_range(builder, builder.add(builder.lshr(groups, index(1)), index(1)), start=index(1)) as step:
            pair = step.index, builder.sub(groups, step.index)
            firsts = [builder.gep(data, [builder.load(builder.gep(places, [group]))]) for group in pair]
            slots = [[builder.gep(first, [index(i * vector.count)]) for i in range(2 * radix)] for first in firsts]
            parts = [[_Real(builder, read(builder, slot, vector)) for slot in own] for own in slots]
            points = [_dft(list(map(_Complex, own[::2], own[1::2]))) for own in parts]
            for j, side in (divmod(n, 2) for n in range(radix)):  # the bins in the lower half, from either group
                k, mirror = builder.add(pair[side], builder.mul(groups, index(j))), radix - 1 - j
                root = builder.gep(twiddles, [builder.add(k, k)])
                cos, sin = (
                    broadcast(builder, builder.load(builder.gep(root, [index(i)])), vector.count) for i in (0, 1)
                )
                low, high = _powers(builder, points[side][j], points[1 - side][mirror], cos, sin, eps)
                with builder.if_then(builder.icmp_signed("<=", builder.sub(half, k), top)):
                    put(slots[1 - side][2 * mirror], high)
                put(slots[side][2 * j], low)
        builder.ret_void()
    return function


@intrinsic
def last_pass_powers(
    typing: Any, radix: Any, data: Any, twiddles: Any, places: Any, groups: Any, top: Any, magnitude: Any, eps: Any
) -> Any:
    """Do all groups of the last pass but the first, and leave the power or magnitude of bin k at `places[k]`.

    The points never leave the registers in between. Bins above `top` may be left out.
    """
    vector = Vector(data.dtype).llvm

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        index = args[0].type
        arrays = [address(context, builder, signature.args[i], args[i], index(0)) for i in (1, 2, 3)]
        for size in LAST_RADICES:
            with builder.if_then(builder.icmp_signed("==", args[0], index(size))):
                builder.call(_last_pass_function(builder.module, vector, index, size), [*arrays, *args[4:]])

    return types.void(types.intp, data, twiddles, places, types.intp, types.intp, types.intp, data.dtype), emit


unrolled_pass = unrolled(RADICES)
