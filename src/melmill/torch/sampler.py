"""Which clips go into which batch, on which rank."""

import math
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch.distributed
from numpy.typing import ArrayLike
from torch.utils.data import Sampler

from melmill.errors import SettingError
from melmill.store.view import Store
from melmill.torch.checks import duration, training_positions, whole

_SPREAD = 1.1  # a bucket's longest clip over its shortest, where clips are plentiful
_MIN_BATCHES = 2  # in a bucket, so that clips change company even in a small corpus


class BatchSampler(Sampler[list[int]]):
    """Batches of clips of like length, as positions, for `DataLoader(batch_sampler=...)`.

    An epoch holds every clip once, over all ranks, and every rank and epoch has the same number of batches.
    Each pass is the next epoch. In a DataLoader that accelerate has prepared, sharing out is left to accelerate.

    Parameters
    ----------
    seconds : (clips,) floats, or a store
        Each clip's length. Of a store, clips that the corpus holds out are left out, unless `split=` chose them.
    batch_seconds
        The most that a batch's clips times its longest clip may come to. A longer clip is a batch by itself.
    max_clips
        The most clips in a batch.
    shuffle
        If false, batches run from the longest clips to the shortest, in every epoch.
    seed
        The same on every rank.
    rank, world_size
        By default those of `torch.distributed`, or of torchrun's environment before it is set up.

    Attributes
    ----------
    epoch : int
        That of the next pass.
    repeated : int
        Clips that come twice in an epoch. It is 0 unless every batch is a single clip and they do not go evenly
        into the ranks.
    """

    def __init__(
        self,
        seconds: ArrayLike | Store,
        batch_seconds: float | None = None,
        *,
        max_clips: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        positions = training_positions(seconds) if isinstance(seconds, Store) else None
        lengths = seconds.seconds[positions] if isinstance(seconds, Store) else _lengths(seconds)
        if not len(lengths):
            raise SettingError("there are no clips to make batches of; check the filters, or see `melmill info`")
        if batch_seconds is None and max_clips is None:
            raise SettingError("give a batch's size, as batch_seconds, max_clips or both")
        self._place = rank, world_size
        _place(rank, world_size)  # so that a slip shows here
        self.shuffle, self.seed = shuffle, whole("seed", seed)
        self.epoch = self._skip = 0
        limit = len(lengths) if max_clips is None else whole("max_clips", max_clips, 1)
        order = np.argsort(-lengths, kind="stable")
        self._order = order if positions is None else positions[order]
        budget = math.inf if batch_seconds is None else duration("batch_seconds", batch_seconds)
        self._sizes, self._counts = _buckets(lengths[order], budget, limit)

    # These are found when asked for, since Lightning starts its processes after the batches have been set up.
    @property
    def rank(self) -> int:
        return _place(*self._place)[0]

    @property
    def world_size(self) -> int:
        return _place(*self._place)[1]

    @property
    def repeated(self) -> int:
        return int(-self._evened().sum() % self.world_size)

    def __len__(self) -> int:
        return self.steps * (self.world_size if _called_by_accelerate() else 1)

    @property
    def steps(self) -> int:
        """The batches that each rank gets in a whole epoch, whoever asks."""
        return -(-int(self._counts.sum()) // self.world_size)

    @property
    def sampler(self) -> "BatchSampler":
        """Where accelerate looks for `set_epoch`."""
        return self

    def __iter__(self) -> Iterator[list[int]]:
        # A generator, because a DataLoader with workers makes an iterator that it never starts.
        epoch, skip = self.epoch, self._skip
        self.epoch, self._skip = epoch + 1, 0
        if _called_by_accelerate():
            yield from self._all_batches(epoch, slice(skip * self.world_size, None))
        else:
            yield from self.batches(epoch, skip)

    def set_epoch(self, epoch: int, skip: int = 0) -> None:
        """Make the next pass `epoch`, less its first `skip` batches.

        To resume, give the number of batches that were trained on. The sampler cannot know it, as workers read ahead.
        """
        if _called_by_accelerate("DataLoaderShard.__iter__"):
            return  # it counts passes from 0, and would undo a place that was just restored
        if whole("skip", skip) > len(self):
            raise SettingError(f"cannot skip {skip} batches: an epoch has {len(self)}; count from the epoch's start")
        self.epoch, self._skip = whole("epoch", epoch), int(skip)

    def batches(self, epoch: int, skip: int = 0) -> Iterator[list[int]]:
        """This rank's batches in any epoch. The sampler does not move on."""
        return self._all_batches(epoch, slice(skip * self.world_size + self.rank, None, self.world_size))

    def _all_batches(self, epoch: int, part: slice) -> Iterator[list[int]]:
        """A part of all ranks' batches, which take turns."""
        buckets, counts = np.cumsum([0, *self._sizes]), self._evened()
        starts = [at + np.arange(n) * size // n for at, size, n in zip(buckets, self._sizes, counts, strict=False)]
        edges = np.concatenate([*starts, [len(self._order)]])
        order, turns = self._order, np.arange(len(edges) - 1)
        if self.shuffle:
            random, order = np.random.default_rng([self.seed, epoch]), order.copy()
            for bucket in np.split(order, buckets[1:-1]):
                random.shuffle(bucket)
            random.shuffle(turns)
        for turn in np.resize(turns, len(turns) + self.repeated)[part]:
            yield order[edges[turn] : edges[turn + 1]].tolist()

    def _evened(self) -> np.ndarray:
        """Each bucket's batches. Ranks are evened out by cutting the same clips into more, as long as that can be."""
        counts = self._counts.copy()
        for _ in range(min(-counts.sum() % self.world_size, len(self._order) - counts.sum())):
            counts[np.argmax(self._sizes / counts)] += 1
        return counts


def _lengths(seconds: Any) -> np.ndarray:
    listed = seconds.tolist() if hasattr(seconds, "tolist") else seconds  # NumPy cannot read every tensor
    are_numbers = isinstance(listed, Sequence) and all(issubclass(kind, Real) for kind in set(map(type, listed)))
    if not are_numbers or not (((lengths := np.array(listed, float)) >= 0) & (lengths < np.inf)).all():
        raise SettingError("a batch sampler takes each clip's length; pass the store, or store.seconds")
    return lengths


def _buckets(lengths: np.ndarray, batch_seconds: float, max_clips: int) -> tuple[np.ndarray, np.ndarray]:
    """The clips and the batches in each run of `lengths`, which descend. Any of a run's clips may share a batch."""
    ascending, sizes, counts, first = -lengths, [], [], 0
    while first < len(lengths):
        longest = lengths[first]
        # The margin keeps 0.3 / 0.1 from being 2.
        size = max_clips if longest * max_clips <= batch_seconds else max(1, int(batch_seconds / longest + 1e-9))
        alike = int(np.searchsorted(ascending, -longest / _SPREAD, side="right")) - first
        sizes.append(min(max(-(-alike // size), _MIN_BATCHES) * size, len(lengths) - first))
        counts.append(-(-sizes[-1] // size))
        first += sizes[-1]
    return np.array(sizes), np.array(counts)


def _called_by_accelerate(caller: str | tuple[str, ...] = ("DataLoader", "BatchSamplerShard")) -> bool:
    """accelerate keeps each rank's turn of a sampler's batches without telling it, so only the stack shows that."""
    return "accelerate" in sys.modules and any(
        frame.f_globals.get("__name__") == "accelerate.data_loader" and frame.f_code.co_qualname.startswith(caller)
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


def _place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        found = torch.distributed.get_rank(), torch.distributed.get_world_size()
    elif {"RANK", "WORLD_SIZE"} <= os.environ.keys():
        found = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    else:
        found = 0, 1
    world_size = whole("world_size", found[1] if world_size is None else world_size, 1)
    if rank is None and world_size not in (1, found[1]):
        raise SettingError(f"world_size={world_size} needs rank too, or every process would get the same batches")
    rank = whole("rank", found[0] % world_size if rank is None else rank)
    if rank >= world_size:
        raise SettingError(f"rank={rank} must be below world_size={world_size}; give both")
    return rank, world_size
