"""What can be done to a clip's samples. Each step has `p`, the probability that a clip gets it."""

import inspect
import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from melmill import dsp
from melmill.audio.samples import as_samples
from melmill.augment.sounds import Sounds, Source
from melmill.errors import SettingError

Span = float | tuple[float, float]  # a value, or the ends of a range to draw evenly from

_FINEST_SPEED = 1000  # a factor is rounded to a fraction with at most this denominator
_DIRECT_SECONDS = 0.001  # within which the first strong arrival reaches its peak


class Step:
    def __init__(self, p: float) -> None:
        self.p = self._number("p", p, 0, 1)

    def _number(self, name: str, value: Any, least: float, most: float) -> float:
        if not (isinstance(value, Real) and least <= float(value) <= most):
            raise SettingError(
                f"{type(self).__name__}: {name}={value!r} is not valid; give a number from {least:g} to {most:g}"
            )
        return float(value)

    def _decibels(self, name: str, span: Any) -> tuple[float, float]:
        ends = span if isinstance(span, tuple | list) and len(span) == 2 else (span, span)
        low, high = sorted(self._number(name, end, -120, 120) for end in ends)
        return low, high


class Speed(Step):
    """Play a clip faster or slower, so that its pitch changes too, as Kaldi and `sox speed` do.

    A clip keeps its own speed if the change would take it past what the model or a batch holds.

    Parameters
    ----------
    factors
        One of these is drawn for each clip. 1.1 is a tenth faster.
    """

    def __init__(self, factors: float | Iterable[float] = (0.9, 1.0, 1.1), *, p: float = 1.0) -> None:
        super().__init__(p)
        listed: list[Any] = (list(factors) or [None]) if isinstance(factors, Iterable) else [factors]
        self.factors = [
            Fraction(self._number("factors", factor, 0.5, 2)).limit_denominator(_FINEST_SPEED) for factor in listed
        ]

    def draw(self, rng: np.random.Generator) -> Fraction:
        return self.factors[rng.integers(len(self.factors))]


class Effect(Step):
    """A step that keeps a clip's length and timing."""

    def __call__(self, samples: np.ndarray, rate: int, rng: np.random.Generator) -> bool:
        """Change float32 samples in place, where they stay in the cache. False if there was nothing to do."""
        raise NotImplementedError


class Gain(Effect):
    """Change a clip's level. Nothing is clipped.

    Parameters
    ----------
    db
        The gain in decibels, or a range to draw it from.
    """

    def __init__(self, db: Span = (-10.0, 6.0), *, p: float = 1.0) -> None:
        super().__init__(p)
        self.db = self._decibels("db", db)

    def __call__(self, samples: np.ndarray, rate: int, rng: np.random.Generator) -> bool:
        db = rng.uniform(*self.db)
        samples *= np.float32(10 ** (db / 20))
        return bool(db)


class Noise(Effect):
    """Add a random stretch of a random recording, which is repeated if it is short.

    Parameters
    ----------
    source
        A folder or a recording, a list of those, or a store with `audio`. Of several channels, the first is taken.
    snr
        The clip's mean power over that of the noise, in decibels, or a range to draw it from.
    """

    def __init__(self, source: Source, snr: Span = (5.0, 20.0), *, p: float = 1.0) -> None:
        super().__init__(p)
        self.snr = self._decibels("snr", snr)
        self._sounds = Sounds("Noise", source)

    def __call__(self, samples: np.ndarray, rate: int, rng: np.random.Generator) -> bool:
        snr, level = rng.uniform(*self.snr), dsp.mixing.energy(samples)
        if level:
            noise, energy = self._sounds.stretch(len(samples), rate, rng)
            dsp.mixing.add_scaled(samples, np.float32(math.sqrt(level / energy) * 10 ** (-snr / 20)), noise)
        return bool(level)


class Reverb(Effect):
    """Convolve with a random impulse response. The clip keeps its length and power, and the direct sound its time.

    Parameters
    ----------
    source
        Impulse responses, given as for `Noise`. Recordings that do not die away are named and left out.
    """

    def __init__(self, source: Source, *, p: float = 1.0) -> None:
        super().__init__(p)
        self._sounds = Sounds("Reverb", source, _prepared)

    def __call__(self, samples: np.ndarray, rate: int, rng: np.random.Generator) -> bool:
        if dry := dsp.mixing.energy(samples):
            dsp.convolution.convolve(samples, *self._sounds.whole(rate, rng))
            samples *= np.float32(math.sqrt(dry / (dsp.mixing.energy(samples) or dry)))
        return bool(dry)


def _prepared(response: np.ndarray, rate: int) -> tuple[np.ndarray, int]:
    """Its spectra, and where the direct sound is. That need not be the loudest: reflections can add up to more."""
    sizes = np.abs(response)
    first = int(np.argmax(sizes >= sizes.max() / 2))
    direct = first + int(np.argmax(sizes[first : first + math.ceil(_DIRECT_SECONDS * rate)]))
    return dsp.convolution.spectra(response / sizes.max()), direct


class Apply(Effect):
    """Your own augmentation. A bare function in the list is one with `p=1`.

    Parameters
    ----------
    function
        From `(samples, sample_rate)` to as many samples, with their timing unchanged. If it also has a parameter
        `rng`, that gets the clip's seeded `numpy.random.Generator`.
    """

    def __init__(self, function: Callable[..., Any], *, p: float = 1.0) -> None:
        super().__init__(p)
        self._function, self._name = function, getattr(function, "__name__", type(function).__name__)
        try:
            signature = inspect.signature(function)
            self._seeded = "rng" in signature.parameters
            signature.bind(None, None, **{"rng": None} if self._seeded else {})
        except (TypeError, ValueError):
            raise SettingError(f"augment: {self._name} must take (samples, sample_rate), and may take rng") from None

    def __call__(self, samples: np.ndarray, rate: int, rng: np.random.Generator) -> bool:
        made = self._function(samples.copy(), rate, **{"rng": rng} if self._seeded else {})
        try:
            made = as_samples(made)
        except SettingError as error:
            raise SettingError(f"what {self._name} returned: {error}") from None
        if len(made) != len(samples) or not np.isfinite(made).all():
            raise SettingError(
                f"{self._name} must return {len(samples)} finite samples, as it was given, and returned {len(made)}"
                f" of which {np.isfinite(made).sum()} are finite; to change a clip's length, use Speed"
            )
        samples[:] = made
        return True


class Keep:
    """Serve these columns as they are stored, from the clean audio: as targets, for example."""

    def __init__(self, *columns: str) -> None:
        if not all(isinstance(column, str) for column in columns):
            raise SettingError("Keep takes columns' names, as in Keep('audio', 'spk')")
        self.columns = columns
