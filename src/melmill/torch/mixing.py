"""Which clips of which stores an epoch holds."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from melmill.errors import SettingError

_ALIKE = 1.05  # the longest clip of a stratum over its shortest


class Mix:
    """An epoch has a fixed number of places, each for a clip of one store that is no longer than the place.

    So the places are put into batches as one store's clips would be, and every epoch has as many batches.

    Attributes
    ----------
    seconds : (places,) floats
    counts : ints
        The places of each store.
    """

    def __init__(self, lengths: Sequence[np.ndarray], weights: Any, seed: int) -> None:
        self.counts = [len(own) for own in lengths] if weights is None else _counts(lengths, weights)
        self._streams = [
            _Stream(own, count, [seed, number])
            for number, (own, count) in enumerate(zip(lengths, self.counts, strict=True))
        ]
        self.seconds = np.concatenate([stream.seconds for stream in self._streams])

    def draws(self, epoch: int) -> np.ndarray:
        """(places, 3): the store, the clip's position, and the times that the store has been gone through."""
        stores = np.repeat(np.arange(len(self.counts)), self.counts)
        return np.column_stack([stores, np.hstack([stream.draws(epoch) for stream in self._streams]).T])


class _Stream:
    """A store's clips, lap after lap, of which each epoch takes the next `count`.

    Every lap has the same pattern of lengths, with long and short evenly spread, and deals clips into it afresh.
    Any stretch of it then has nearly the same lengths as any other.
    """

    def __init__(self, lengths: np.ndarray, count: int, seed: list[int]) -> None:
        self._lengths, self._count, self._seed = lengths, count, seed
        laps, rest = divmod(count, len(lengths))
        if not rest:
            self.seconds = np.tile(lengths, laps)
            return
        steps = np.floor(np.log(np.maximum(lengths, 1e-3)) / -math.log(_ALIKE))
        _, self._strata, sizes = np.unique(steps, return_inverse=True, return_counts=True)
        offsets = np.random.default_rng(seed).random(len(sizes))
        self._pattern = np.argsort(
            np.concatenate([(np.arange(n) + at) / n for n, at in zip(sizes, offsets, strict=True)])
        )
        strata = np.sort(self._strata)[self._pattern]
        most = [_most_within(np.flatnonzero(strata == stratum), rest, len(lengths)) for stratum in range(len(sizes))]
        longest = np.zeros(len(sizes))
        np.maximum.at(longest, self._strata, lengths)
        self.seconds = np.repeat(longest, laps * sizes + most)[:count]

    def draws(self, epoch: int) -> np.ndarray:
        """(2, count): positions and laps, in the order of `seconds`."""
        laps, positions = np.divmod(epoch * self._count + np.arange(self._count), len(self._lengths))
        if not self._count % len(self._lengths):
            return np.array([positions, laps])
        for lap in {int(laps[0]), int(laps[-1])}:  # those between are whole, so their order is no matter
            draws = np.random.default_rng([*self._seed, lap, 2]).random(len(self._lengths))
            positions[laps == lap] = np.lexsort((draws, self._strata))[self._pattern[positions[laps == lap]]]
        return np.array([positions, laps])[:, np.argsort(-self._lengths[positions], kind="stable")]


def _most_within(places: np.ndarray, stretch: int, period: int) -> int:
    """The most of these places that any stretch of a repeating pattern holds."""
    return int(np.max(np.searchsorted(np.r_[places, places + period], places + stretch) - np.arange(len(places))))


def _counts(lengths: Sequence[np.ndarray], weights: Any) -> list[int]:
    listed = weights.tolist() if hasattr(weights, "tolist") else weights
    fits = isinstance(listed, Sequence) and len(listed) == len(lengths)
    if not (fits and all(isinstance(w, Real) and 0 <= float(w) < math.inf for w in listed) and any(listed)):
        raise SettingError(
            f"weights={weights!r} is not valid; give each of the {len(lengths)} stores a number from 0 up, not all 0"
        )
    clips = sum(len(own) for own, weight in zip(lengths, listed, strict=True) if weight)
    return [max(1, round(clips * weight / sum(listed))) if weight else 0 for weight in listed]
