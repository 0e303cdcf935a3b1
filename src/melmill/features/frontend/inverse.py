"""A front end's rows back to sound: its steps undone, and phases found by Griffin and Lim's method."""

import numpy as np

from melmill.errors import SettingError
from melmill.features.frontend import steps, tables
from melmill.features.frontend.definition import Definition
from melmill.features.frontend.geometry import Geometry

_ROUNDS = 48
_MOMENTUM = 0.9  # Perraudin's, which saves most of the rounds
_BLOCK = 2048  # frames that are worked on at once
_PEAK = 0.5  # of sound whose rows do not tell its level
_TINY = np.float32(1e-30)


def sound_of(rows: np.ndarray, d: Definition, samples: int) -> np.ndarray:
    """`samples` float32 samples whose rows are close to these."""
    if lost := _what_is_lost(d):
        raise SettingError(f"its rows cannot be turned back into sound: {lost}; store a plain mel, or audio, beside it")
    geometry, length = Geometry(d), d.window_length
    starts = np.round((geometry.grid.times(len(rows)) - geometry.grid.first_centre) * d.sample_rate).astype(int)
    # Places count from the first frame's start, which may lie in the padding before the clip.
    sound = np.zeros(max(starts.max(initial=0) + length, samples - geometry.first), np.float32)
    if not d.spectrum:
        sound[starts[:, None] + np.arange(length)] = rows
    else:
        inverter, shared = _Inverter(d), -(-length // d.hop_length)
        for first in range(0, len(rows), _BLOCK):
            block = slice(max(0, first - shared), first + _BLOCK + 4 * shared)
            begin, end = starts[block][0], starts[block][-1] + length
            settled = sound[begin : starts[first]]  # the block before has made these, and this one goes on from them
            sound[begin:end] = inverter.sound(_bands(rows[block], d), starts[block] - begin, settled)
    sound = np.pad(sound, (max(0, geometry.first), 0))[max(0, -geometry.first) :][:samples]
    return sound * (_PEAK / max(np.abs(sound).max(initial=0), _TINY)) if d.relative else sound


def _what_is_lost(d: Definition) -> str | None:
    if d.normalize:
        return "their mean and spread were taken out, and are not kept"
    if d.relative and d.scope != "clip":
        return "they are relative to a peak that changes, and is not kept"
    return "cepstral coefficients keep too little of the spectrum" if d.n_mfcc else None


def _bands(rows: np.ndarray, d: Definition) -> np.ndarray:
    """The rows as they were before the logarithm."""
    values = (np.asarray(rows, float) - d.offset) / d.scale
    values = np.exp(values / tables.log_factor(d.log, d.power)) if d.log else values
    return np.maximum(values - d.log_offset, 0).astype(np.float32)


class _Inverter:
    def __init__(self, d: Definition) -> None:
        self._n_fft, self._power = d.n_fft, d.power
        self._window = tables.window(d.step(steps.Windowing), d.window_length).astype(np.float32)
        angles = np.linspace(0, 2 * np.pi, d.n_fft, endpoint=False)[: d.n_fft // 2 + 1]
        bank = tables.filter_bank(d.step(steps.Filtering), d.sample_rate, d.n_fft) if d.n_mels else np.eye(len(angles))
        # Pre-emphasis only tilts the spectrum, so it is as if the filters were weighted.
        self._bank = (bank * np.abs(1 - d.preemphasis * np.exp(-1j * angles)) ** d.power).astype(np.float32)
        self._shares = self._bank / (self._bank.sum(axis=0) + _TINY)  # of each bin, among the bands that hold it

    def sound(self, bands: np.ndarray, starts: np.ndarray, settled: np.ndarray) -> np.ndarray:
        places = starts[:, None] + np.arange(len(self._window))
        weights = np.bincount(places.ravel(), np.tile(self._window**2, len(starts)))
        weights = np.maximum(weights, 0.05 * weights.max())  # the very ends lie under a window's tail
        phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (len(bands), self._bank.shape[1]))
        spectra = previous = np.exp(1j * phases).astype(np.complex64)
        for done in range(_ROUNDS):
            frames = np.fft.irfft(self._fitted(spectra, bands), self._n_fft)[:, : len(self._window)] * self._window
            sound = (np.bincount(places.ravel(), frames.ravel()) / weights).astype(np.float32)
            sound[: len(settled)] = settled
            found = np.fft.rfft(sound[places] * self._window, self._n_fft)
            spectra, previous = found + _MOMENTUM * (found - previous) if done else found, found
        return sound

    def _fitted(self, spectra: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """The spectra, scaled towards these bands. Detail within a band stays as overlapping frames have shaped it."""
        sizes = np.abs(spectra)
        levels = sizes**self._power + _TINY
        with np.errstate(over="ignore"):
            for _ in range(2):
                levels *= np.minimum(bands / (levels @ self._bank.T + _TINY), 1 / _TINY) @ self._shares
        return spectra * (levels ** (1 / self._power) / (sizes + _TINY))
