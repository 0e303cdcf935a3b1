"""Kernels for the steps that look beyond one frame. No result depends on how the rows are split up."""

import math

import numpy as np

from melmill.dsp.jit import inline, jit, jit_in_place
from melmill.dsp.simd import LANES, load, maximum, store


@jit_in_place
def raise_to(rows: np.ndarray, floor: float) -> None:
    """`numpy.maximum` in place for contiguous float32, several times faster. It starts with the last rows made."""
    for end in range(rows.size, LANES - 1, -LANES):
        store(rows, end - LANES, maximum(load(rows, end - LANES), floor))
    for i in range(rows.size % LANES):
        if rows.flat[i] < floor:
            rows.flat[i] = floor


@inline
def _standardise_waveform(
    samples: np.ndarray, moments: np.ndarray, observe: bool, ddof: int, variance_eps: float, deviation_eps: float
) -> None:
    """One pass of `standardise` for a single band, with the sums in registers."""
    count, total, squares = moments[0, 0], moments[2, 0], moments[3, 0]
    first = moments[1, 0] if count else samples[0]
    if observe:
        for sample in samples:
            total, squares = total + (sample - first), squares + (sample - first) ** 2
        moments[0, 0], moments[1, 0], moments[2, 0], moments[3, 0] = count + len(samples), first, total, squares
        return
    variance = abs(squares - total / count * total) / (count - ddof if count > 1 else 1.0)
    mean, gain = first + total / count, 1 / (math.sqrt(variance + variance_eps) + deviation_eps)
    for i in range(len(samples)):
        samples[i] = (samples[i] - mean) * gain


@jit
def standardise(
    rows: np.ndarray,
    moments: np.ndarray,
    observe: bool,
    apply: bool,
    ddof: int,
    variance_eps: float,
    deviation_eps: float,
) -> None:
    """Add each row to `moments`, standardise it in place by them, or both. The variance divides by n - ddof.

    `moments` is (4, bands) float64 and starts as zeros. It holds the count, the first row, and the sums of differences
    from that row and of their squares; so a band that never changes comes out as exactly 0.
    """
    bands = rows.shape[1]
    if bands == 1 and observe != apply and len(rows):
        _standardise_waveform(rows.reshape(-1), moments, observe, ddof, variance_eps, deviation_eps)
        return
    means, gains = np.empty(bands), np.empty(bands)
    for t in range(rows.shape[0]):
        if observe:
            if moments[0, 0] == 0:
                for b in range(bands):
                    moments[1, b] = rows[t, b]
            moments[0, 0] += 1
            for b in range(bands):
                difference = rows[t, b] - moments[1, b]
                moments[2, b] += difference
                moments[3, b] += difference * difference
        if apply:
            count = moments[0, 0]
            for b in range(bands if observe or t == 0 else 0):
                mean = moments[2, b] / count
                variance = abs(moments[3, b] - mean * moments[2, b]) / (count - ddof if count > 1 else 1.0)
                means[b], gains[b] = moments[1, b] + mean, 1 / (math.sqrt(variance + variance_eps) + deviation_eps)
            for b in range(bands):
                rows[t, b] = (rows[t, b] - means[b]) * gains[b]
