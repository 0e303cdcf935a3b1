"""Convolution with a long response, by overlap-save in equal parts.

Each lane holds the next block of the signal, so the spectra that meet a later part of the response lie just before in
memory. The way back is the Hartley transform, which is its own inverse and comes from the same FFT.
"""

import numpy as np

from melmill.dsp.butterflies import unrolled_pass
from melmill.dsp.fft import Plan, bin_pair, make_plan
from melmill.dsp.jit import inline, jit_in_place
from melmill.dsp.simd import LANES, aligned, fma, load, splat, store, transpose

_BLOCK = 1024  # samples; shorter blocks mean more parts to multiply, and longer ones leave the cache
_GROUP = LANES * _BLOCK


def spectra(response: np.ndarray) -> np.ndarray:
    """A response as `convolve` takes it: (bins, parts, real and imaginary) float32."""
    parts = np.pad(response, (0, -len(response) % _BLOCK)).reshape(-1, _BLOCK)
    # Half a frame late, so that the half of each result that is kept comes first. `bin_pair` doubles twice.
    bins = np.fft.rfft(np.pad(parts, ((0, 0), (_BLOCK, 0)))) / np.float32(4 * 2 * _BLOCK)
    return np.ascontiguousarray(bins.T, np.complex64).view(np.float32).reshape(_BLOCK + 1, -1, 2)


def convolve(samples: np.ndarray, response: np.ndarray, start: int) -> None:
    """Replace `samples` with as many of the full convolution, from `start` on.

    `samples` are contiguous float32, and `response` is from `spectra`.
    """
    row = LANES + -(-(response.shape[1] - 1) // LANES) * LANES  # blocks whose spectra are kept
    room = aligned(3 * _GROUP + _BLOCK + 2 * (_BLOCK + 1) * row)
    block, window, history = room[: 2 * _GROUP], room[2 * _GROUP : 3 * _GROUP + _BLOCK], room[3 * _GROUP + _BLOCK :]
    _convolve(samples, response, start, make_plan(2 * _BLOCK), window, block, history.reshape(_BLOCK + 1, 2, row))


@jit_in_place
def _convolve(
    samples: np.ndarray,
    response: np.ndarray,
    start: int,
    plan: Plan,
    window: np.ndarray,
    block: np.ndarray,
    history: np.ndarray,
) -> None:
    """`window` holds the block before a group, and then the group. Its start is reused for the group's result."""
    for first in range(0, len(samples) + start, _GROUP):
        _copy(window[_GROUP:], window)
        if first + _GROUP > len(samples):  # silence lies beyond the end
            window[_BLOCK:] = 0
        _copy(samples[first:], window[_BLOCK:])
        for n in range(0, 2 * _BLOCK, LANES):
            transpose(window, n, _BLOCK, block, n * LANES, LANES)
        for back in range(2):  # as a loop, the FFT is compiled once
            _transform(block, plan)
            if not back:
                _remember(block, plan, history)
                _multiply(history, response, block)
        _write(block, plan, window)
        _copy(window[max(0, start - first) : _GROUP], samples[max(0, first - start) :])


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """As many as both have."""
    for i in range(min(len(source), len(target))):
        target[np.uintp(i)] = source[np.uintp(i)]


@inline
def _transform(block: np.ndarray, plan: Plan) -> None:
    """`fft.transform`, but after the first pass each run is finished in turn, while it is in the nearest cache."""
    runs, roots = plan.radices[0], 2 * (_BLOCK // 2 + 1)
    size = _BLOCK // runs
    unrolled_pass(runs, block, plan.twiddles, roots, 1, size)
    for run in range(runs):
        offset, count = roots + 2 * size * (runs - 1), size
        for radix in plan.radices[1:]:
            unrolled_pass(radix, block[run * size * 2 * LANES :], plan.twiddles, offset, size // count, count // radix)
            count //= radix
            offset += 2 * count * (radix - 1)


@inline
def _remember(block: np.ndarray, plan: Plan, history: np.ndarray) -> None:
    """Add these blocks' spectra after those of the blocks before."""
    row = history.shape[2]
    for k in range(_BLOCK // 2 + 1):
        re, im, far_re, far_im = bin_pair(block, plan, k)
        _append(history, 2 * k * row, re)
        _append(history, (2 * k + 1) * row, im)
        if 2 * k < _BLOCK:
            _append(history, 2 * (_BLOCK - k) * row, far_re)
            _append(history, (2 * (_BLOCK - k) + 1) * row, far_im)


@inline
def _append(history: np.ndarray, start: int, newest: object) -> None:
    last = start + history.shape[2] - LANES
    for at in range(start, last, LANES):
        store(history, at, load(history, at + LANES))
    store(history, last, newest)


@inline
def _multiply(history: np.ndarray, response: np.ndarray, block: np.ndarray) -> None:
    """Fill `block` with the Hartley transform of the result."""
    row = history.shape[2]
    for k in range(_BLOCK + 1):
        newest = (2 * k + 1) * row - LANES
        rr = ri = ir = ii = splat(block, 0)
        for part in range(response.shape[1]):
            a, b = load(history, newest - part), load(history, newest + row - part)
            c, d = response[np.uintp(k), np.uintp(part), 0], response[np.uintp(k), np.uintp(part), 1]
            rr, ri, ir, ii = fma(a, c, rr), fma(a, d, ri), fma(b, c, ir), fma(b, d, ii)
        re, im = rr - ii, ri + ir
        store(block, (2 * _BLOCK - k) % (2 * _BLOCK) * LANES, re + im)
        store(block, k * LANES, re - im)


@inline
def _write(block: np.ndarray, plan: Plan, out: np.ndarray) -> None:
    """The first half of each frame, back in order. Lanes become rows in `out` itself, a square at a time."""
    for k in range(_BLOCK // 2 + 1):
        re, im, far_re, far_im = bin_pair(block, plan, k)
        store(out, k % LANES * _BLOCK + k // LANES * LANES, re - im)
        if k:
            far = _BLOCK - k
            store(out, far % LANES * _BLOCK + far // LANES * LANES, far_re - far_im)
    for n in range(0, _BLOCK, LANES):
        transpose(out, n, _BLOCK, out, n, _BLOCK)
