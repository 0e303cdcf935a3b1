"""The layers of a small network. Unlike BLAS, they use one thread, and no row's result depends on the other rows."""

import math

import numpy as np

from melmill.dsp.jit import jit, jit_in_place
from melmill.dsp.simd import LANES, aligned, fma, load, splat, store


class Dense:
    """`inputs @ weights + bias`, for weights of shape (depth, width)."""

    def __init__(self, weights: np.ndarray, bias: np.ndarray | float = 0.0) -> None:
        self._depth, self._width = weights.shape
        padded = self._width + -self._width % (2 * LANES)
        self._weights, self._bias = aligned(self._depth * padded), aligned(padded)
        # In panels of two vectors, each of which is read from start to end.
        panels = np.pad(weights, ((0, 0), (0, padded - self._width))).reshape(self._depth, -1, 2 * LANES)
        self._weights[:], self._bias[: self._width] = panels.transpose(1, 0, 2).ravel(), bias

    def __call__(self, inputs: np.ndarray, step: int | None = None) -> np.ndarray:
        """From (items, length) to (items, windows, width): a convolution, whose windows start `step` apart."""
        items, length = inputs.shape
        starts = np.arange(0, length - self._depth + 1, step or length) + length * np.arange(items)[:, None]
        out = np.empty(starts.size * len(self._bias), np.float32)
        _dense(np.array(inputs, np.float32, order="C").ravel(), starts.ravel(), self._weights, self._bias, out)
        return out.reshape(*starts.shape, -1)[..., : self._width]


@jit_in_place
def _dense(x: np.ndarray, starts: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    width, last = len(bias), len(starts) - 1
    depth = len(weights) // width
    for column in range(0, width, 2 * LANES):
        for a in range(0, last + 1, 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            xa, xb, xc, xd = x[starts[a] :], x[starts[b] :], x[starts[c] :], x[starts[d] :]
            a0 = b0 = c0 = d0 = load(bias, column)
            a1 = b1 = c1 = d1 = load(bias, column + LANES)
            for k in range(depth):
                at = column * depth + 2 * LANES * k
                w0, w1 = load(weights, at), load(weights, at + LANES)
                va, vb, vc, vd = splat(x, xa[k]), splat(x, xb[k]), splat(x, xc[k]), splat(x, xd[k])
                a0, b0, c0, d0 = fma(va, w0, a0), fma(vb, w0, b0), fma(vc, w0, c0), fma(vd, w0, d0)
                a1, b1, c1, d1 = fma(va, w1, a1), fma(vb, w1, b1), fma(vc, w1, c1), fma(vd, w1, d1)
            for row, left, right in ((a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1)):
                store(out, row * width + column, left)
                store(out, row * width + column + LANES, right)


@jit
def lstm(gates: np.ndarray, weights: np.ndarray, state: np.ndarray) -> np.ndarray:
    """The outputs (steps, size), from the inputs' share of the gates (steps, 4 size), in torch's order.

    `weights` are (size, 4 size). `state` holds the last output and the cell, (2, size), and is brought up to date.
    """
    size = len(weights)
    out = np.empty((len(gates), size), np.float32)
    for step in range(len(gates)):
        sums = gates[step].copy()
        for k in range(size):
            last, row = state[0, k], weights[k]
            for j in range(4 * size):
                sums[j] += last * row[j]
        for k in range(size):
            fresh = (2 / (1 + math.exp(-2.0 * sums[2 * size + k])) - 1) / (1 + math.exp(-sums[k]))
            state[1, k] = state[1, k] / (1 + math.exp(-sums[size + k])) + fresh
            squashed = 2 / (1 + math.exp(-2.0 * state[1, k])) - 1
            out[step, k] = state[0, k] = squashed / (1 + math.exp(-sums[3 * size + k]))
    return out
