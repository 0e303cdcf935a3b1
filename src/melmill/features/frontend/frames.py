"""Rows from samples, by way of the kernel."""

import math

import numpy as np
from numpy.typing import ArrayLike

from melmill import dsp
from melmill.audio.samples import as_samples
from melmill.errors import ClipError
from melmill.features.frontend import steps, tables
from melmill.features.frontend.definition import Definition
from melmill.features.frontend.geometry import Geometry
from melmill.features.frontend.levels import Leveller
from melmill.features.rows import Rows, with_samples


class FrameMaker:
    """A definition's kernel, and the framing that feeds it. Making one imports Numba."""

    def __init__(self, d: Definition) -> None:
        self.geometry = Geometry(d)
        self._kernel = _kernel(d) if d.spectrum else None
        self._preemphasis = d.preemphasis if d.preemphasis_scope == "clip" else 0.0
        self._levelling = d.step(steps.Levelling) if d.looks_beyond_frame else None

    def leveller(self) -> Leveller | None:
        """A new one for a clip, or None if the kernel's rows are final."""
        return Leveller(self._levelling, self.geometry.width) if self._levelling else None

    def clip(self, samples: ArrayLike) -> Rows:
        """A whole clip's final rows."""
        geometry, size = self.geometry, self.geometry.framing.piece_samples
        samples = self.emphasised(as_samples(samples), 0.0)
        if not size or len(samples) <= size:
            rows = np.empty((geometry.piece_count(len(samples)), geometry.width), np.float32)
            peak = self.fill(rows, samples)
        else:
            rows = np.empty((geometry.frame_count(len(samples)), geometry.width), np.float32)
            pieces, step = range(len(geometry.piece_lengths(len(samples)))), geometry.piece_frames
            peak = max(self.fill(rows[i * step :][:step], samples[i * size :][:size]) for i in pieces)
        if leveller := self.leveller():
            rows = leveller.whole(rows, peak)
        return with_samples(rows, len(samples))

    def emphasised(self, samples: np.ndarray, previous: float) -> np.ndarray:
        """Samples after any pre-emphasis of the whole clip, given the sample before them."""
        if not (self._preemphasis and len(samples)):
            return samples
        out = np.empty_like(samples)
        out[0], out[1:] = previous, samples[:-1]
        with np.errstate(all="ignore"):  # `fill` reports what is not finite
            out *= np.float32(self._preemphasis)
            return np.subtract(samples, out, out=out)

    def fill(self, rows: np.ndarray, samples: np.ndarray, frame: int = 0, sample: int = 0) -> float:
        """Write a piece's rows from `frame` on, given its samples from `sample` on, and return their largest value.

        The steps that look beyond one frame are left to do.
        """
        geometry = self.geometry
        first = geometry.first + frame * geometry.framing.hop_length - sample
        if not len(rows):
            return -math.inf
        if self._kernel:
            peak = self._kernel(samples, first, geometry.filled(sample + len(samples)) - sample, rows)
        else:
            flat, kept = rows.reshape(-1), samples[first : first + rows.size]
            flat[: len(kept)], flat[len(kept) :] = kept, 0
            peak = float(flat.max()) if math.isfinite(flat.min()) else math.nan
        if not math.isfinite(peak):
            raise ClipError("not finite", "the samples hold NaN, infinity, or values far beyond [-1, 1]")
        return peak


def _kernel(d: Definition) -> "dsp.mel_setup.MelKernel":
    """All that needs just one frame, fused."""
    return dsp.mel_setup.MelKernel(
        n_fft=d.n_fft,
        hop_length=d.hop_length,
        pad_mode=d.pad_mode,
        window=tables.window(d.step(steps.Windowing), d.window_length),
        remove_dc=d.remove_dc,
        preemphasis=d.preemphasis if d.preemphasis_scope == "frame" else 0.0,
        dtype=np.dtype(d.precision).type,
        float32_steps=["input", "preemphasis", "window"].index(d.float32_through),
        magnitude=d.power == 1,
        power_eps=d.power_eps,
        bank=tables.filter_bank(d.step(steps.Filtering), d.sample_rate, d.n_fft) if d.n_mels else None,
        energy_scale=d.input_scale**2 if d.use_energy else 0.0,
        log_offset=d.log_offset,
        floor=d.floor,
        log_factor=tables.log_factor(d.log, d.power),
        cepstrum=tables.cosines(d.step(steps.Cepstrum), d.n_mels) if d.n_mfcc else None,
        scale=d.scale,
        offset=d.offset,
    )
