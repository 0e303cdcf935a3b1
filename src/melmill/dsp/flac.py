"""FLAC frames (RFC 9639) straight to float32, in one call without the GIL.

With the mel kernel, decoding is most of a build, and libsndfile spends half of its time handing samples over.
Each predicted sample waits for the one before, so several subframes are predicted at once, one in each lane. That is
done in float64, which holds every sum that the format allows exactly.

Positions count bits. Bit strings are int64 with their first bit highest.
"""

import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from melmill.dsp.jit import inline, jit_in_place
from melmill.dsp.simd import address, floor, fma, lanes, load, read, splat, store, transpose, uninitialised

# Why decoding stopped. The next frame has no room, lacks bytes, is not one, is wrong inside, has another rate, depth
# or number of channels than the stream, or does not have the next number.
FULL, SHORT, NO_FRAME, BAD_FRAME, CHANGED, OUT_OF_ORDER, _GOING = range(7)
PADDING = 256  # bytes that must follow the data: positions are checked only now and then
LARGEST_BLOCK = 65536

_ORDER = 32  # the longest predictor
_USUAL_ORDER = 12  # the longest that encoders choose unless they are told to
_ROWS = 8  # subframes that are predicted together: whole vectors, and the most channels that a frame has
_STRIP = 128  # samples of each that are turned into vectors at a time
# The workspace holds the predictors' weights, a strip after the samples that precede it, a row for each subframe,
# and one subframe's codes. Nothing in it lasts from one call to the next.
_VECTORS = 2 * _ORDER * _ROWS
_FIRST_ROW = _VECTORS + _STRIP * _ROWS
_SIZE, _LAYOUT, _GAIN, _SAMPLES = 0, 1, 2, 8  # in a row
_STRIDE = _SAMPLES + LARGEST_BLOCK + _STRIP
_DEPTHS = np.array([0, 8, 12, -1, 16, 20, 24, 32])
_RATES = np.array([0, 88200, 176400, 192000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000, 1000, 1, 10, -1])
_FIXED = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [2, -1, 0, 0], [3, -3, 1, 0], [4, -6, 4, -1]]).ravel()


def _crc_table() -> np.ndarray:
    """The CRC-16 of each byte."""
    crcs = np.arange(256) << 8
    for _ in range(8):
        crcs = (crcs << 1 ^ (crcs >> 15) * 0x8005) & 0xFFFF
    return crcs.astype(np.uint16)


_CRC = _crc_table()
_local = threading.local()


def stream_state(depth: int, rate: int) -> np.ndarray:
    """What frames must agree with. The next number, if frames are counted and if samples are, is unknown at first."""
    return np.array([depth, rate, -1, -1], np.int64)


def workspace() -> np.ndarray:
    """This thread's room for the largest frames, of which the usual ones touch little."""
    if not hasattr(_local, "workspace"):
        _local.workspace = uninitialised(_FIRST_ROW + _ROWS * _STRIDE + LARGEST_BLOCK // 2, np.float64)
    return _local.workspace


@intrinsic
def _peek(typing: Any, data: Any, position: Any) -> Any:
    """At least 57 bits from `position` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, at = ir.IntType(64), arguments[1]
        pointer = address(context, builder, data, arguments[0], builder.lshr(at, word(3)))
        return builder.shl(builder.bswap(read(builder, pointer, word)), builder.and_(at, word(7)))

    return types.int64(data, types.int64), emit


@intrinsic
def _first(typing: Any, bits: Any, count: Any) -> Any:
    """The first 1 to 64 bits, as an unsigned number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(arguments[0], builder.and_(builder.neg(arguments[1]), ir.IntType(64)(63)))

    return types.int64(types.int64, types.int64), emit


@intrinsic
def _at(typing: Any, array: Any, index: Any) -> Any:
    """An element, without Python's rule for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = builder.load(address(context, builder, array, *arguments))
        return context.cast(builder, element, array.dtype, types.int64)

    return types.int64(array, types.int64), emit


@intrinsic
def _spare(typing: Any, work: Any, element: Any) -> Any:
    """The end of the workspace, as a pointer to whole numbers."""
    kind = types.misc.CPointer(element.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, work, arguments[0], ir.IntType(64)(_FIRST_ROW + _ROWS * _STRIDE))
        return builder.bitcast(pointer, context.get_value_type(kind))

    return kind(work, element), emit


@jit_in_place
def decode_frames(data: np.ndarray, state: np.ndarray, work: np.ndarray, out: np.ndarray) -> tuple[int, int, int]:
    """Fill `out` (channels, samples) with whole frames. Returns the bytes used, samples made, and why it stopped."""
    channels, room = out.shape
    zero: Any = np.intp(0)  # for a literal, Numba would compile each part that is given it once more
    start, done, why = zero, zero, _GOING
    while why == _GOING:
        rows, longest, made = zero, zero, done
        while rows + channels <= _ROWS:
            why, start = _frame(data, start, state, room - made, channels, work, rows)
            if why != _GOING:
                break
            size = int(work[_FIRST_ROW + rows * _STRIDE + _SIZE])
            rows, made, longest = rows + channels, made + size, size if size > longest else longest
        for row in range(0, rows, lanes(work)):
            _predict(work, row, rows, longest)
        for row in range(0, rows, channels):
            done += _write(work, _FIRST_ROW + row * _STRIDE, 1 / (1 << (_at(state, 0) - 1)), out, done)
    return start >> 3, done, why


@inline
def _frame(
    data: np.ndarray, start: int, state: np.ndarray, room: int, channels: int, work: np.ndarray, row: int
) -> tuple[int, int]:
    """Read a frame into the rows from `row` on. Returns `_GOING` and its end, or why not and its start."""
    limit, depth = 8 * (len(data) - PADDING), _at(state, 0)
    head = _peek(data, start)
    size_code, rate_code, layout = head >> 44 & 15, head >> 40 & 15, head >> 36 & 15
    own_depth, own_rate = _at(_DEPTHS, head >> 33 & 7), _at(_RATES, rate_code)
    if start + 48 > limit:
        return SHORT, start
    ones = leading_zeros(~(head << 32) | 1 << 56)  # the frame's number has as many bytes, or one
    reserved = size_code == 0 or layout > 10 or own_depth < 0 or own_rate < 0 or head >> 32 & 1 or ones == 1
    if _first(head, 15) != 0x7FFC or reserved:
        return NO_FRAME, start
    number, position = head >> 24 & 127 >> ones, start + 40
    for _ in range(ones - 1):
        number, position = number << 6 | _at(data, position >> 3) & 63, position + 8
    size = 192 if size_code == 1 else 144 << size_code if size_code < 6 else 1 << size_code
    if size_code >> 1 == 3:
        size = _first(_peek(data, position), 8 * (size_code - 5)) + 1
        position += 8 * (size_code - 5)
    if rate_code >= 12:  # the table gave only its unit
        own_rate *= _first(_peek(data, position), 8 if rate_code == 12 else 16)
        position += 8 if rate_code == 12 else 16
    position += 8
    if position > limit:
        return SHORT, start
    if _header_crc(data, start, position):
        return NO_FRAME, start
    own_channels = layout + 1 if layout < 8 else 2
    if own_channels != channels or own_depth * (own_depth - depth) or own_rate * (own_rate - _at(state, 1)):
        return CHANGED, start
    if _at(state, 2) >= 0 and number != _at(state, 2) and number != _at(state, 3):
        return OUT_OF_ORDER, start
    if size > room:
        return FULL, start
    for channel in range(channels):
        is_side = layout >= 8 and channel == (0 if layout == 9 else 1)
        position = _subframe(data, position, limit, depth + is_side, size, work, row + channel)
        if not 0 <= position <= limit - 16:
            return (BAD_FRAME if position < 0 else SHORT), start
    end = (position + 23) & -8
    if _crc(data, start, end, _spare(work, np.int64)):
        return BAD_FRAME, start
    state[2], state[3] = number + 1, number + size
    work[_FIRST_ROW + row * _STRIDE + _LAYOUT] = layout
    return _GOING, end


@inline
def _subframe(data: np.ndarray, position: int, limit: int, depth: int, size: int, work: np.ndarray, row: int) -> int:
    """Fill a row with residuals, and set its weights. Returns the next position, which may be past `limit`, or -1."""
    head, first = _peek(data, position), _FIRST_ROW + row * _STRIDE + _SAMPLES
    kind = _first(head, 7)
    wasted = leading_zeros(head << 8) + 1 if head >> 56 & 1 else 0  # low bits that are zero in every sample
    order = 1 if kind == 0 else size if kind == 1 else kind - 8 if kind < 32 else kind - 31
    position, depth = position + 8 + wasted, depth - wasted
    if position > limit or position + order * depth > limit:
        return limit + 1
    if depth < 1 or order > size or not (kind < 2 or 8 <= kind <= 12 or 32 <= kind < 64):
        return -1
    work[first - _SAMPLES + _SIZE], work[first - _SAMPLES + _GAIN] = size, 1 << wasted
    for i in range(size if kind == 0 else order):
        work[np.uintp(first + i)] = _peek(data, position + (i * depth if kind else 0)) >> (64 - depth)
    position += order * depth
    for j in range(_ORDER):
        work[np.uintp(j * _ROWS + row)] = _at(_FIXED, 4 * order + j) if 1 < kind < 32 and j < 4 else 0
    if kind < 2:
        return position
    if kind >= 32:
        head = _peek(data, position)
        precision, shift = _first(head, 4) + 1, head >> 55 & 31
        position += 9
        if precision > 15 or shift > 15:
            return position if position > limit else -1
        for j in range(order):
            work[np.uintp(j * _ROWS + row)] = (_peek(data, position) >> (64 - precision)) / (1 << shift)
            position += precision
    for i in range(order - 1, 0, -1):  # the first samples are given whole, and become residuals like the rest
        total = 0.0
        for j in range(i):
            total += work[np.uintp(j * _ROWS + row)] * work[np.uintp(first + i - j - 1)]
        work[np.uintp(first + i)] -= np.floor(total)
    codes = _spare(work, np.uint32)
    position = _residuals(data, position, limit, size, order, codes)
    for i in range(order, size):
        work[np.uintp(first + i)] = np.int32(codes[i] >> 1 ^ -(codes[i] & 1))
    return position


@inline
def _residuals(data: np.ndarray, position: int, limit: int, size: int, order: int, codes: Any) -> int:
    """Each is put in `codes` with its sign in the lowest bit."""
    head = _peek(data, position)
    width, part = 4 + _first(head, 2), size >> (head >> 58 & 15)
    position, i, stop = position + 6, order, 0
    if width > 5 or part < order or part << (head >> 58 & 15) != size:
        return position if position > limit else -1
    while stop < size and position <= limit:
        stop += part
        head = _peek(data, position)
        k = _first(head, width)
        position += width
        if k == (1 << width) - 1:  # not Rice codes, but plain numbers
            depth = _first(head << width, 5)
            position += 5
            while i < stop and position <= limit:
                value = _peek(data, position) >> (64 - depth) if depth else 0
                codes[i], position, i = value << 1 ^ value >> 63, position + depth, i + 1
        # A code is a run of zeros, a one, and k more bits. Nearly always three of them fit in one read.
        tail = k + 1 & 63
        while i < stop and position <= limit:
            a = _peek(data, position)
            while i + 3 <= stop and position <= limit:
                run_a = leading_zeros(a)
                b = a << tail << (run_a & 63)
                run_b = leading_zeros(b)
                c = b << tail << (run_b & 63)
                run_c = leading_zeros(c)
                used = run_a + run_b + run_c + 3 * tail
                if used > 56:
                    break
                codes[i] = _first(a << run_a, tail) + (run_a - 1 << k)
                codes[i + 1] = _first(b << run_b, tail) + (run_b - 1 << k)
                codes[i + 2] = _first(c << run_c, tail) + (run_c - 1 << k)
                a = a << used | _first(_peek(data, position + 56), used + 8)  # a read that need not wait for `used`
                position, i = position + used, i + 3
            if i < stop and position <= limit:
                run, run_a = 0, leading_zeros(a)
                while run_a > 56 and position <= limit:
                    position, run = position + 56, run + 56
                    run_a = leading_zeros(_peek(data, position))
                codes[i] = _first(_peek(data, position + run_a), tail) + (run + run_a - 1 << k)
                position, i = position + run_a + tail, i + 1
    return position


@inline
def _predict(work: np.ndarray, row: int, rows: int, longest: int) -> None:
    """Turn residuals into samples, in a vector's worth of rows from `row` on."""
    width, first, order = lanes(work), _FIRST_ROW + row * _STRIDE + _SAMPLES, _USUAL_ORDER
    for lane in range(width):  # whatever else a lane held could be slow to compute with
        size = int(work[first + lane * _STRIDE - _SAMPLES + _SIZE]) if row + lane < rows else 0
        for i in range(size, longest + _STRIP):
            work[np.uintp(first + lane * _STRIDE + i)] = 0
        for j in range(_ORDER):
            if not size:
                work[np.uintp(j * _ROWS + row + lane)] = 0
            if work[np.uintp(j * _ROWS + row + lane)] and j >= order:
                order = j + 1
    # Each sample is added to the sums of the next twelve, so only one product stands between it and the next.
    y = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = s9 = s10 = s11 = splat(work, 0)
    (w0, w1, w2, w3), (w4, w5, w6, w7) = _weights(work, row), _weights(work, row + 4 * _ROWS)
    w8, w9, w10, w11 = _weights(work, row + 8 * _ROWS)
    for start in range(first, first + longest, _STRIP):
        for at in range(_VECTORS - _ORDER * width, _VECTORS, width):
            store(work, at, load(work, at + _STRIP * width) if start > first else y)
        for i in range(0, _STRIP, width):
            transpose(work, start + i, _STRIDE, work, _VECTORS + i * width, width)
        for at in range(_VECTORS, _VECTORS + _STRIP * width, width):
            total = load(work, at)
            for j in range(_USUAL_ORDER, order):
                total = fma(load(work, j * _ROWS + row), load(work, at - (j + 1) * width), total)
            total = fma(w0, y, total + s1)
            s1, s2, s3, s4, s5 = fma(w1, y, s2), fma(w2, y, s3), fma(w3, y, s4), fma(w4, y, s5), fma(w5, y, s6)
            s6, s7, s8, s9, s10 = fma(w6, y, s7), fma(w7, y, s8), fma(w8, y, s9), fma(w9, y, s10), fma(w10, y, s11)
            s11, y = w11 * y, floor(total)
            store(work, at, y)
        for i in range(0, _STRIP, width):
            transpose(work, _VECTORS + i * width, width, work, start + i, _STRIDE)


@inline
def _weights(work: np.ndarray, at: int) -> tuple[Any, Any, Any, Any]:
    return load(work, at), load(work, at + _ROWS), load(work, at + 2 * _ROWS), load(work, at + 3 * _ROWS)


@inline
def _write(work: np.ndarray, row: int, scale: float, out: np.ndarray, done: int) -> int:
    """Put the frame whose first row starts at `work[row]` at `out[:, done]`, and return its size."""
    size, layout, first, channels = int(work[row + _SIZE]), work[row + _LAYOUT], row + _SAMPLES, len(out)
    if layout >= 8:  # left and side, side and right, or mid and side
        gain_a, gain_b = work[row + _GAIN], work[row + _STRIDE + _GAIN]
        share = 0.0 if layout == 8 else 1.0 if layout == 9 else 0.5
        for i in range(size):
            a, b = work[np.uintp(first + i)] * gain_a, work[np.uintp(first + _STRIDE + i)] * gain_b
            left = a + np.ceil(share * b)
            out[0, np.uintp(done + i)] = left * scale
            out[1, np.uintp(done + i)] = (b if layout == 9 else left - b) * scale
    else:
        for channel in range(channels):
            gain = work[row + channel * _STRIDE + _GAIN] * scale
            for i in range(size):
                out[np.uintp(channel), np.uintp(done + i)] = work[np.uintp(first + channel * _STRIDE + i)] * gain
    return size


@inline
def _header_crc(data: np.ndarray, position: int, end: int) -> int:
    """Zero for a frame's header that ends in its right checksum."""
    crc = 0
    for at in range(position >> 3, end >> 3):
        crc ^= _at(data, at)
        for _ in range(8):
            crc = crc << 1 ^ (crc >> 7) * 0x107
    return crc


@inline
def _crc(data: np.ndarray, position: int, end: int, spare: Any) -> int:
    """Zero for a frame that ends in its right checksum.

    The polynomial x¹⁶ + x¹⁵ + x² + 1 divides its own 64th power, which is the same with a word for each bit. So adding
    a word to those 1, 14 and 16 words on, and clearing it, leaves the remainder as it was. The table does what is left.
    """
    crc, word, folded = 0, 0, ((end - position) >> 6) - 16
    for i in range(16):
        spare[i] = 0
    for i in range(folded):
        word ^= _peek(data, (position & -8) + 64 * i) ^ spare[i + 2 & 15] ^ spare[i & 15]
        spare[i & 15] = word
    i = folded if folded > 0 else 0
    for at in range(position + 64 * i, end, 64):
        word ^= _peek(data, at) ^ spare[i + 2 & 15] ^ spare[i & 15]
        for bit in range(0, 64 if at + 64 < end else end - at, 8):
            crc = (crc << 8 & 0xFFFF) ^ _at(_CRC, crc >> 8 ^ _first(word << bit, 8))
        spare[i & 15], word, i = 0, 0, i + 1
    return crc
