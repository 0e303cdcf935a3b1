"""Change the sample rate, at once or block by block, with the same result."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from numbers import Real

import numpy as np
import soxr
from numpy.typing import ArrayLike

from melmill import dsp
from melmill.audio import RESAMPLERS, USUAL_RESAMPLER
from melmill.audio.limits import MAX_RATE, MIN_RATE
from melmill.audio.measured import soxr_filter, soxr_plan
from melmill.audio.samples import as_samples
from melmill.errors import MelmillError, SettingError, unknown

_SINC_ZEROS = 6  # zero crossings on each side
_SINC_ROLLOFF = 0.99


def resample(samples: ArrayLike, rate: int, target: int, resampler: str = USUAL_RESAMPLER) -> np.ndarray:
    """Resample mono audio, to the very samples that a build or `melmill.load` gives for a recording.

    Parameters
    ----------
    samples : (n,) floats
    rate, target : int
        The rate that the samples have and the one wanted, in Hz, from 1,000 to 768,000.
    resampler : {"soxr-fast", "soxr", "sinc", "librosa", "ffmpeg"}
        soxr's high quality filter, which is librosa's default, in our own kernel where that is quicker; the same
        from the soxr library, equal but for rounding; torchaudio's default windowed sinc; soxr with librosa's length;
        or FFmpeg's default. A front end's is its `definition.resampler`.

    Returns
    -------
    np.ndarray, float32
        n * target / rate samples, rounded as each method's original does. If the rates are equal, the input is not
        copied.

    Examples
    --------
    >>> melmill.resample(np.zeros(44100), 44100, 16000).shape
    (16000,)
    """
    return Resampler(rate, target, resampler).push(samples, last=True)


def change_speed(samples: np.ndarray, factor: Fraction) -> np.ndarray:
    """Mono float32 samples played `factor` times as fast, through soxr's filter. Their count is rounded down."""
    inputs, outputs = factor.as_integer_ratio()
    return _Polyphase(soxr_filter(inputs, outputs), lambda n: n * outputs // inputs).push(samples, last=True)


def check_rate(rate: object) -> int:
    """A rate that a user gave, as an int."""
    if not (isinstance(rate, Real) and MIN_RATE <= float(rate) <= MAX_RATE and float(rate).is_integer()):
        raise SettingError(f"a sample rate must be a whole number of Hz from {MIN_RATE} to {MAX_RATE}, not {rate!r}")
    return int(float(rate))


class Resampler:
    """`resample` for audio that arrives in blocks: `push` each, then `finish`.

    However it is cut up, the output is the same, bit for bit.
    """

    def __init__(self, rate: int, target: int, resampler: str = USUAL_RESAMPLER) -> None:
        if resampler not in RESAMPLERS:
            raise SettingError(unknown("resampler", resampler, RESAMPLERS))
        self._finished = False
        self._push: Callable[[np.ndarray, bool], np.ndarray] | None = None
        if rate == target:
            return
        rate, target = check_rate(rate), check_rate(target)
        common = math.gcd(rate, target)
        inputs, outputs = rate // common, target // common
        if resampler == "sinc":
            self._push = _Polyphase(_sinc_filter(inputs, outputs), lambda n: -(-n * outputs // inputs)).push
        elif resampler == "soxr-fast" and outputs < inputs and (measured := soxr_plan(inputs, outputs)):
            self._push = _Spectral(*measured, rate / target).push
        elif resampler == "librosa":
            self._push = _RoundedUp(rate, target).push
        elif resampler == "ffmpeg":
            self._push = _Swresample(rate, target).push
        else:
            self._push = soxr.ResampleStream(rate, target, 1, quality="HQ").resample_chunk

    def push(self, samples: ArrayLike, last: bool = False) -> np.ndarray:
        """Take any number of mono samples and return those now complete, or with `last` all that remain."""
        if self._finished:
            raise MelmillError("this Resampler has finished; make another for the next recording")
        mono = as_samples(samples)
        self._finished = last
        return self._push(mono, last) if self._push else mono

    def finish(self) -> np.ndarray:
        """Return the samples that needed the recording's end."""
        return self.push(np.empty(0, np.float32), last=True)


class _RoundedUp:
    """soxr, followed by the zero with which librosa rounds the length up."""

    def __init__(self, rate: int, target: int) -> None:
        self._stream, self._ratio = soxr.ResampleStream(rate, target, 1, quality="HQ"), target / rate
        self._taken = self._given = 0

    def push(self, samples: np.ndarray, last: bool) -> np.ndarray:
        out = self._stream.resample_chunk(samples, last)
        self._taken += len(samples)
        self._given += len(out)
        return np.pad(out, (0, math.ceil(self._taken * self._ratio) - self._given)) if last else out


class _Swresample:
    def __init__(self, rate: int, target: int) -> None:
        import av

        self._rate, self._stream = rate, av.AudioResampler("flt", "mono", target)
        self._as_frame = av.AudioFrame.from_ndarray

    def push(self, samples: np.ndarray, last: bool) -> np.ndarray:
        frames = []
        if len(samples):
            frame = self._as_frame(samples[None], "flt", "mono")
            frame.sample_rate = self._rate
            frames += self._stream.resample(frame)
        if last:
            frames += self._stream.resample(None)
        return np.concatenate([samples[:0], *(frame.to_ndarray()[0] for frame in frames)])


class _Polyphase:
    """Feeds whole periods to the kernel, with silence before and after the audio."""

    def __init__(self, filter: "dsp.resample.Filter", length: Callable[[int], int]) -> None:
        self._filter, self._length = filter, length
        self._taken = self._given = 0
        self._held = filter.silence[: filter.lead]

    def push(self, samples: np.ndarray, last: bool) -> np.ndarray:
        inputs, outputs, _, span = self._filter[:4]
        self._taken += len(samples)
        if last:
            count = self._length(self._taken) - self._given
            joined = np.concatenate([self._held, samples, self._filter.silence])
        else:
            joined = np.concatenate([self._held, samples])
            count = max(0, (len(joined) - span) // inputs + 1) * outputs
            self._held = joined[count // outputs * inputs :].copy()
        self._given += count
        return dsp.resample.apply_filter(joined, -(-count // outputs), self._filter)[:count]


class _Spectral:
    """Feeds whole blocks to the kernel, and starts and ends as soxr does."""

    def __init__(self, plan: "dsp.decimate.Plan", onset: np.ndarray, step: float) -> None:
        self._plan, self._onset, self._step = plan, onset, step
        self._taken = self._given = 0
        self._held = np.zeros(plan.lead, np.float32)

    def push(self, samples: np.ndarray, last: bool) -> np.ndarray:
        inputs, outputs, lead, span = self._plan[:4]
        held = self._held
        self._taken += len(samples)
        if last:
            count = int(self._taken / self._step + 0.5) - self._given  # in floating point, so ties fall as in soxr
        else:
            blocks = max(0, (len(held) + len(samples) - span) // inputs + 1)
            count, used = blocks * outputs, blocks * inputs
            self._held = np.concatenate([held[used:], samples[max(0, used - len(held)) :]])
        out = dsp.decimate.apply_plan(held, samples, -(-count // outputs), self._plan)
        if count and not self._given and self._onset.size:
            rows, columns = self._onset.shape
            first = np.concatenate([held[lead:], samples[:columns]])[:columns]
            out[:rows] = np.einsum("ij,j", self._onset[:, : len(first)], first)
        self._given += count
        return out[:count]


@lru_cache(maxsize=4)
def _sinc_filter(inputs: int, outputs: int) -> "dsp.resample.Filter":
    """A sinc under a Hann window, as torchaudio defines it."""
    cutoff = _SINC_ROLLOFF * min(inputs, outputs)
    # torchaudio works out each tap's time in float32, and the rounding shows in quiet bands, so it is kept. For odd
    # pairs of rates, whose table torchaudio could hardly hold, it would only be noise.
    kind = "float32" if inputs * outputs <= 2**20 else "float64"

    def weigh(i: np.ndarray, j: np.ndarray) -> np.ndarray:
        crossings = ((i.astype(kind) / inputs - j.astype(kind) / outputs) * cutoff).astype(np.float64)
        return cutoff / inputs * np.sinc(crossings) * np.cos(np.pi / 2 * crossings / _SINC_ZEROS) ** 2

    return dsp.resample.make_filter(inputs, outputs, math.ceil(_SINC_ZEROS * inputs * outputs / cutoff), weigh)
