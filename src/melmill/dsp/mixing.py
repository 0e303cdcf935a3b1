"""Measuring and adding signals, each in one pass."""

import numpy as np

from melmill.dsp.jit import jit_in_place
from melmill.dsp.simd import LANES, fma, load, splat, store

_RUN = 4096  # samples whose squares are summed in float32


def energy(samples: np.ndarray) -> float:
    """The sum of the squares of contiguous float32 samples."""
    return _energy(samples, np.empty(LANES, np.float32))


@jit_in_place
def _energy(x: np.ndarray, lanes: np.ndarray) -> float:
    whole, total = len(x) - len(x) % (2 * LANES), 0.0
    for start in range(0, whole, _RUN):
        a = b = splat(x, 0)
        for i in range(start, min(start + _RUN, whole), 2 * LANES):
            first, second = load(x, i), load(x, i + LANES)
            a, b = fma(first, first, a), fma(second, second, b)
        store(lanes, 0, a + b)
        for lane in lanes:
            total += lane
    for sample in x[whole:]:
        total += sample * sample
    return total


@jit_in_place
def add_scaled(x: np.ndarray, gain: np.float32, other: np.ndarray) -> None:
    """x += gain * other."""
    for i in range(len(x)):
        x[i] += gain * other[i]
