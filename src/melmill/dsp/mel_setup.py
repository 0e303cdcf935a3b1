"""The log-mel kernel's tables and buffers, made once for a front end."""

import math
import threading
from typing import Any

import numpy as np

from melmill.dsp.fft import Plan, block_size, make_plan
from melmill.dsp.jit import typed
from melmill.dsp.mel import Bank, Compression, FrameSteps, log_mel
from melmill.dsp.simd import BYTES, aligned

_MIRRORS = {"constant": -1, "reflect": 0, "symmetric": 1}

# Untangling leaves the rounding error of each bin in its mirror image, so speech's loud low bins would disturb its
# quietest high ones. Where it can be undone exactly, in the filters' weights, the frame first goes through
# 1 - _TILT / z, which evens the two out and makes that error three times smaller.
_TILT = 0.5


class MelKernel:
    """The kernel's tables for one front end. It can be called from many threads.

    `bank` is (bands, bins) of triangles that overlap only their neighbours, or None to keep the bins. A row is
    `scale * log_factor * ln(max(band + log_offset, floor)) + offset`, with no logarithm if `log_factor` is 0.
    `cepstrum` (coefficients, bands) comes after the logarithm; if `energy_scale` is not 0, coefficient 0 is that of
    the frame's energy times this instead. `float32_steps` of pre-emphasis and window are rounded to float32.
    """

    def __init__(
        self,
        *,
        n_fft: int,
        hop_length: int,
        pad_mode: str,
        window: np.ndarray,
        remove_dc: bool,
        preemphasis: float,
        dtype: Any,
        float32_steps: int,
        magnitude: bool,
        power_eps: float,
        bank: np.ndarray | None,
        energy_scale: float,
        log_offset: float,
        floor: float,
        log_factor: float,
        cepstrum: np.ndarray | None,
        scale: float,
        offset: float,
    ) -> None:
        width = BYTES // np.dtype(dtype).itemsize
        float32_steps = float32_steps if dtype == np.float64 else 0
        plan = make_plan(n_fft, dtype, for_powers=True)
        padded = np.zeros(len(window) + -len(window) % width, dtype)
        padded[: len(window)] = window if n_fft % 2 else window / 2  # `bin_pair` doubles
        shaped = bool(remove_dc or preemphasis or energy_scale or float32_steps)
        tilt = _TILT * (dtype == np.float32 and magnitude and not (power_eps or shaped) and len(padded) < n_fft)
        steps = FrameSteps(
            hop=hop_length,
            length=len(window),
            mirror=_MIRRORS[pad_mode],
            window=padded,
            weights=np.ones_like(padded) if shaped else padded,
            tilt=tilt,
            shaped=shaped,
            remove_dc=remove_dc,
            preemphasis=float(np.float32(preemphasis) if float32_steps else preemphasis),
            float32_steps=float32_steps,
            energy_scale=float(energy_scale),
        )
        runs = _runs(bank, plan, width, magnitude, float(power_eps), tilt)
        bands = runs.bands
        matrix = np.zeros((0 if cepstrum is None else len(cepstrum), bands + 2), dtype)
        if cepstrum is not None:
            matrix[:, :bands], matrix[:, -1] = cepstrum * scale, offset
            if energy_scale:
                matrix[0, :-1] = [0] * bands + [scale]
            scale, offset = 1.0, 0.0
        scale *= log_factor * math.log(2) or 1.0
        compression = Compression(
            bool(log_factor), dtype(log_offset), dtype(floor), dtype(scale), dtype(offset), matrix
        )
        self._tables = plan, steps, runs, compression
        self._sizes = (
            (max(block_size(plan), len(padded) * width, len(matrix) * width), dtype),
            ((bands + width) * width, dtype),
            (max(hop_length, width) * width + len(padded), np.float32),
        )
        self._local = threading.local()

    def __call__(self, samples: np.ndarray, first: int, end: int, rows: np.ndarray) -> float:
        """Fill contiguous float32 `rows` (frames, width) and return their peak, or NaN if any is not finite.

        Frame t starts at `samples[first + t * hop_length]`. The samples, contiguous float32, are taken to go on as
        zeros up to `end`, and to be padded without limit on both sides.
        """
        try:
            kernel, rest = self._local.call
        except AttributeError:
            rest = (*self._tables, *(aligned(size, dtype) for size, dtype in self._sizes))
            kernel = typed(log_mel, np.empty(0, np.float32), 0, 0, np.empty((0, 0), np.float32), *rest)
            self._local.call = kernel, rest
        return kernel(samples, first, end, rows, *rest)


def _runs(bank: np.ndarray | None, plan: Plan, width: int, magnitude: bool, eps: float, tilt: float) -> Bank:
    half = plan.size // 2
    if bank is None:
        count = half + 1
        bins = bands = np.arange(count)
        weights = np.tile([1.0, 0.0], (count, 1))
    else:
        count = len(bank)
        bins = np.flatnonzero(bank.any(axis=0))
        bands = count - 1 - (bank[::-1, bins] > 0).argmax(axis=0)
        weights = np.stack([bank[bands, bins], np.where(bands > 0, bank[bands - 1, bins], 0)], axis=1)
    weights /= np.abs(1 - tilt * np.exp(2j * np.pi * bins / plan.size))[:, None]
    places = np.where((bins == half) & (plan.size % 2 == 0), width, plan.places[bins])
    ends = np.searchsorted(bands, np.arange(count + 1), side="right")
    places, weights = np.insert(places, ends, -1), np.insert(weights, ends, 0, axis=0)
    top = int(bins.max(initial=0))
    return Bank(magnitude, eps, top, count, places, weights.ravel().astype(plan.twiddles.dtype))
