"""The FFT of real frames, one frame in each lane, so that it needs no shuffles and frames never mix.

A block is a 1-D array of vectors: sample n of the frame in lane i is at `n * lanes + i`. Two neighbouring samples
are taken as one complex point, which halves the transform; the bins are untangled as they are read.
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from melmill.dsp.butterflies import LAST_RADICES, RADICES, unrolled_pass
from melmill.dsp.jit import inline
from melmill.dsp.simd import BYTES, aligned, fma, lanes, load, splat, store


class Plan(NamedTuple):
    """All that a kernel needs for one FFT size."""

    size: int
    radices: np.ndarray
    twiddles: np.ndarray  # the untangling's, then each pass's, as real and imaginary parts
    places: np.ndarray  # where in the block each point of the complex transform ends up
    left_out: int  # if not 0, the radix of the last pass, of which `last_pass_powers` does all but the first group


@lru_cache(maxsize=64)
def make_plan(size: int, dtype: Any = np.float32, for_powers: bool = False) -> Plan:
    """The plan for frames of `size` samples. Even sizes with no prime factor above 5 are the quick ones."""
    points = size if size % 2 else size // 2
    radices = _radices(points)
    turns = [np.arange(points // 2 + 1) / size]
    places, digits, span = np.zeros(points, np.intp), np.arange(points), points
    for radix in radices:
        turns.append(np.outer(np.arange(span // radix), np.arange(1, radix)).ravel() / span)
        if radix not in RADICES:
            turns.append(np.arange(radix) / radix)
        span //= radix
        digits, digit = np.divmod(digits, radix)
        places += digit * span
    twiddles = np.exp(-2j * np.pi * np.concatenate(turns)).view(np.float64).astype(dtype)
    places = np.append(places, 0) * (2 * BYTES // twiddles.itemsize)
    left_out = radices[-1] if for_powers and radices and size % 2 == 0 and radices[-1] in LAST_RADICES else 0
    return Plan(size, np.array(radices, np.intp), twiddles, places, left_out)


def block_size(plan: Plan) -> int:
    """The elements in a block: its frames, and the room that an awkward size works in."""
    points = len(plan.places) - 1
    room = max((radix for radix in plan.radices.tolist() if radix not in RADICES), default=0)
    return (points + room) * 2 * BYTES // plan.twiddles.itemsize


def make_block(plan: Plan) -> np.ndarray:
    """A block of zeros, for one thread."""
    return aligned(block_size(plan), plan.twiddles.dtype)


@cache
def _radices(points: int) -> list[int]:
    """The fewest passes, then the most even, then the largest first."""
    if points == 1:
        return []
    usable = [radix for radix in RADICES if points % radix == 0]
    usable = usable or [next(factor for factor in range(7, points + 1) if points % factor == 0)]
    options = ([radix, *_radices(points // radix)] for radix in usable)
    return min(options, key=lambda radices: (len(radices), sum(radices), -radices[0]))


@inline
def transform(block: np.ndarray, plan: Plan) -> None:
    """Transform a block in place, for `bin_pair` to read."""
    width, points = lanes(block), len(plan.places) - 1
    if plan.size % 2:  # no halving: each sample becomes a point
        for n in range(points - 1, -1, -1):
            store(block, (2 * n + 1) * width, splat(block, 0))
            store(block, 2 * n * width, load(block, n * width))
    offset, groups, count = 2 * (points // 2 + 1), np.intp(1), points
    for i in range(len(plan.radices)):
        radix = plan.radices[i]
        count //= radix
        if plan.left_out and count == 1:
            groups = np.intp(1)
        if not unrolled_pass(radix, block, plan.twiddles, offset, groups, count):
            _prime_pass(radix, block, plan.twiddles, offset, groups, count)
            offset += 2 * radix
        offset += 2 * count * (radix - 1)
        groups *= radix


@inline
def _prime_pass(radix: int, block: np.ndarray, twiddles: np.ndarray, offset: int, groups: int, count: int) -> None:
    """A pass of any radix, by the definition of the transform."""
    width = lanes(block)
    stride, roots = 2 * width * count, offset + 2 * count * (radix - 1)
    room = groups * radix * stride
    for butterfly in range(groups * count):
        step = butterfly % count
        first = butterfly // count * radix * stride + 2 * width * step
        for j in range(2 * radix):
            store(block, room + j * width, load(block, first + (j >> 1) * stride + (j & 1) * width))
        for k in range(radix):
            re = im = splat(block, 0)
            turn = 0
            for j in range(radix):
                a, b = load(block, room + 2 * j * width), load(block, room + (2 * j + 1) * width)
                c, s = twiddles[roots + 2 * turn], twiddles[roots + 2 * turn + 1]
                re, im = re + fma(a, c, b * -s), im + fma(a, s, b * c)
                turn += k - radix if turn + k >= radix else k
            if k:
                at = offset + 2 * (step * (radix - 1) + k - 1)
                c, s = twiddles[at], twiddles[at + 1]
                re, im = fma(re, c, im * -s), fma(re, s, im * c)
            store(block, first + k * stride, re)
            store(block, first + k * stride + width, im)


@inline
def bin_pair(block: np.ndarray, plan: Plan, k: int) -> tuple[Any, Any, Any, Any]:
    """Twice the real and imaginary parts of bin k, then of bin size/2 - k, for an even size and k up to size/4."""
    width, at = lanes(block), np.uintp(k)
    here, there = plan.places[at], plan.places[np.uintp((plan.size >> 1) - k)]
    a, b, c, d = load(block, here), load(block, here + width), load(block, there), load(block, there + width)
    even_re, even_im, odd_re, odd_im = a + c, b - d, b + d, c - a
    cos, sin = plan.twiddles[np.uintp(2 * k)], plan.twiddles[np.uintp(2 * k + 1)]
    re, im = fma(odd_re, cos, -(odd_im * sin)), fma(odd_re, sin, odd_im * cos)
    return even_re + re, even_im + im, even_re - re, im - even_im
