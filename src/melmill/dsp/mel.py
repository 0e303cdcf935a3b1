"""Samples to log-mel rows in one pass. Each SIMD lane is a frame, and a block of frames never leaves the cache.

Every frame goes through the same instructions whatever its lane or neighbours, so rows do not depend on chunking.
"""

from typing import Any, NamedTuple

import numpy as np

from melmill.dsp.butterflies import last_pass_powers
from melmill.dsp.fft import Plan, bin_pair, transform
from melmill.dsp.jit import inline, jit_in_place
from melmill.dsp.simd import (
    fma,
    lanes,
    load,
    log2,
    maximum,
    prefetch,
    select,
    splat,
    sqrt,
    store,
    to_float32,
    transpose,
)
from melmill.dsp.windowing import cut_frames

_LINE = 16  # float32 values in a cache line


class FrameSteps(NamedTuple):
    hop: int
    length: int
    mirror: int  # how often padding repeats the edge sample, or -1 for zeros
    window: np.ndarray  # with zeros up to a whole number of vectors
    weights: np.ndarray  # the same, or ones if the frames are shaped first
    tilt: float
    shaped: bool  # whether anything below comes before the window
    remove_dc: bool
    preemphasis: float
    float32_steps: int
    energy_scale: float


class Bank(NamedTuple):
    magnitude: bool
    eps: float
    top: int  # the highest bin in use
    # Each bin in use lies in one band's run, and may also feed the band before it. An empty run follows the last band.
    bands: int
    places: np.ndarray  # -1 ends a run: LLVM would unroll a counted loop, and most runs are too short for that
    weights: np.ndarray  # for each bin, in its run's band and in the one before


class Compression(NamedTuple):
    log: bool
    addend: float
    floor: float
    scale: float
    offset: float
    cepstrum: np.ndarray  # (coefficients, bands and then energy and then 1), or empty


@jit_in_place
def log_mel(
    samples: np.ndarray,
    first: int,
    end: int,
    rows: np.ndarray,
    plan: Plan,
    steps: FrameSteps,
    bank: Bank,
    compression: Compression,
    block: np.ndarray,
    bands: np.ndarray,
    spare: np.ndarray,
) -> float:
    """See `MelKernel`, which sizes the last three arrays for it."""
    width, count = lanes(block), bank.bands
    frames, columns = rows.shape
    hop, reach = steps.hop, len(steps.window)
    for lane in range(width):  # lanes past the last frame hold leftovers, and are told by their numbers
        bands[lane] = lane
    numbers = load(bands, 0)
    peaks, checks = splat(block, -np.inf), splat(block, 0)
    for frame in range(0, frames, width):
        valid = frames - frame if frames - frame < width else width
        source, start = samples, first + frame * hop
        if start < 0 or start + (width - 1) * hop + reach > len(samples):
            _pad(samples, start, end, steps.mirror, spare, (valid - 1) * hop + reach)
            source, start = spare, 0
        last = cut_frames(source, start, hop, steps.weights, steps.tilt, block)
        energy = _shape(block, steps) if steps.shaped else splat(block, 0)
        for n in range(reach, plan.size):
            store(block, n * width, splat(block, 0))
        if steps.tilt:
            store(block, reach * width, last * -steps.tilt)

        for i in range(0, width * columns, _LINE):
            prefetch(rows, frame * columns + i)
        transform(block, plan)
        for i in range(0, width * hop, _LINE):
            prefetch(samples, first + (frame + width - 1) * hop + reach + i)
        _spectrum(block, plan, bank)
        _filter(block, bank, bands)
        store(bands, (count + 1) * width, energy)
        compressed = count + 1 if len(compression.cepstrum) else count
        if compression.log:  # with no branch inside it, the loop keeps the logarithm's constants in registers
            peak, check = _compress(bands, compressed, compression, np.bool_(True))
        else:
            peak, check = _compress(bands, compressed, compression, np.bool_(False))
        _cepstrum(bands, compression.cepstrum, block)
        peaks = maximum(select(numbers < valid, peak, peaks), peaks)
        checks += select(numbers < valid, check, 0)

        # A square that would overhang the row is moved back; one that would overhang the array goes by way of `spare`.
        direct = valid == width and columns >= width
        for square in range(0, columns, width):
            column = columns - width if direct and square > columns - width else square
            if direct:
                transpose(bands, column * width, width, rows, frame * columns + column, columns)
            else:
                transpose(bands, column * width, width, spare, 0, width)
                for lane in range(valid):
                    for i in range(width if columns - column > width else columns - column):
                        rows[np.uintp(frame + lane), np.uintp(column + i)] = spare[np.uintp(lane * width + i)]
    store(bands, 0, peaks)
    store(bands, width, checks)
    largest = -np.inf
    for lane in range(width):
        if not bands[width + lane] < np.inf:
            return np.nan
        if bands[lane] > largest:
            largest = bands[lane]
    return np.float64(np.float32(largest))


@inline
def _pad(samples: np.ndarray, start: int, end: int, mirror: int, out: np.ndarray, count: int) -> None:
    """Copy `count` samples from `start` on, padding as `numpy.pad` does."""
    size = len(samples)
    period = 2 * (end - 1 + mirror)
    i = 0
    while i < count:
        at = start + i
        if 0 <= at < size:
            run = size - at if size - at < count - i else count - i
            for j in range(run):
                out[np.uintp(i + j)] = samples[np.uintp(at + j)]
            i += run
            continue
        if mirror >= 0 and not 0 <= at < end:
            at = -at - mirror if at < 0 else at
            if at >= period:
                at = at % period if period > 0 else 0
            if at >= end:
                at = period - mirror - at
        out[np.uintp(i)] = samples[np.uintp(at)] if 0 <= at < size else 0.0
        i += 1


@inline
def _shape(block: np.ndarray, steps: FrameSteps) -> Any:
    """Remove the mean, pre-emphasise and window, in place. Returns the energy after the first of those."""
    width = lanes(block)
    mean = energy = splat(block, 0)
    if steps.remove_dc:
        for n in range(steps.length):
            mean += load(block, n * width)
        mean /= steps.length
    previous = load(block, 0) - mean
    for n in range(len(steps.window)):
        sample = load(block, n * width) - mean
        if n < steps.length:
            energy = fma(sample, sample, energy)
        if steps.float32_steps:
            value = to_float32(sample - to_float32(previous * steps.preemphasis)) * steps.window[np.uintp(n)]
            if steps.float32_steps > 1:
                value = to_float32(value)
        else:
            value = fma(previous, -steps.preemphasis, sample) * steps.window[np.uintp(n)]
        store(block, n * width, value)
        previous = sample
    return energy * steps.energy_scale


@inline
def _spectrum(block: np.ndarray, plan: Plan, bank: Bank) -> None:
    """Put the power or magnitude of bin k in place of point k. Bin size/2 takes the second half of point 0."""
    width, half, eps = lanes(block), plan.size >> 1, splat(block, bank.eps)
    if plan.size & 1:
        for k in range(bank.top + 1):
            place = plan.places[np.uintp(k)]
            re, im = load(block, place), load(block, place + width)
            power = fma(re, re, fma(im, im, eps))
            store(block, place, sqrt(power) if bank.magnitude else power)
        return
    step = half // plan.left_out if plan.left_out else 1
    last_pass_powers(plan.left_out, block, plan.twiddles, plan.places, step, bank.top, bank.magnitude, bank.eps)
    for k in range(0, (half >> 1) + 1, step):
        re, im, mirror_re, mirror_im = bin_pair(block, plan, k)
        if half - k <= bank.top:
            power = fma(mirror_re, mirror_re, fma(mirror_im, mirror_im, eps))
            store(block, plan.places[np.uintp(half - k)] if k else width, sqrt(power) if bank.magnitude else power)
        power = fma(re, re, fma(im, im, eps))
        store(block, plan.places[np.uintp(k)], sqrt(power) if bank.magnitude else power)


@inline
def _filter(block: np.ndarray, bank: Bank, bands: np.ndarray) -> None:
    """Band b goes to vector b + 1. Each bin is read once, for both of its bands."""
    width, i, one = lanes(block), np.uintp(0), np.uintp(1)
    rising = splat(block, 0)
    for run in range(bank.bands + 1):
        falling, rising = rising, splat(block, 0)
        while bank.places[i] >= 0:
            value = load(block, bank.places[i])
            rising, falling = fma(value, bank.weights[i + i], rising), fma(value, bank.weights[i + i + one], falling)
            i += one
        i += one
        store(bands, run * width, falling)


@inline
def _compress(bands: np.ndarray, count: int, compression: Compression, log: bool) -> tuple[Any, Any]:
    """Band b goes to vector b, compressed. Returns their peak, and a sum that is finite only if they all are."""
    width = lanes(bands)
    peak, check = splat(bands, -np.inf), splat(bands, 0)
    for band in range(count):
        value = load(bands, (band + 1) * width) + compression.addend
        check += value
        value = maximum(value, compression.floor)
        value = fma(log2(value) if log else value, compression.scale, compression.offset)
        peak = maximum(value, peak)
        store(bands, band * width, value)
    return peak, to_float32(check)


@inline
def _cepstrum(bands: np.ndarray, matrix: np.ndarray, spare: np.ndarray) -> None:
    """Replace the first bands by the matrix's products with them, if it has any rows."""
    width, (coefficients, terms) = lanes(bands), matrix.shape
    for k in range(coefficients):
        value = splat(bands, matrix[k, terms - 1])
        for band in range(terms - 1):
            value = fma(load(bands, band * width), matrix[np.uintp(k), np.uintp(band)], value)
        store(spare, k * width, value)
    for k in range(coefficients):
        store(bands, k * width, load(spare, k * width))
