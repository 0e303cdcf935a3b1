"""A store to shuffled batches, and back to the same place after a restart."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import xxhash
from torch.utils.data import DataLoader, Dataset

from melmill.errors import MissingValueError, SettingError, unknown
from melmill.store.reader import open
from melmill.store.selection import Names
from melmill.store.view import Store
from melmill.torch.batches import Batches, Draw
from melmill.torch.checks import training_positions, whole
from melmill.torch.sampler import BatchSampler

_WORKER_OPTIONS = (
    *("num_workers", "pin_memory", "prefetch_factor", "persistent_workers"),
    *("multiprocessing_context", "worker_init_fn", "timeout", "generator"),
)
_INSTEAD = {
    "batch_size": "give batch_seconds, and max_clips for a limit in clips",
    "collate_fn": "it pads batches itself; give transform to change them",
}


def loader(
    store: Store | str | os.PathLike[str],
    features: Names = None,
    *,
    batch_seconds: float,
    split: Names = None,
    where: str | None = None,
    max_clips: int | None = None,
    crop_seconds: float | None = None,
    shuffle: bool = True,
    seed: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    transform: Callable[[dict[str, Any]], Any] | None = None,
    **options: Any,
) -> "Loader":
    """Shuffled batches of clips of like length, padded as each model expects. `Collate` describes a batch.

    Parameters
    ----------
    store
        A store's folder, or a store from `melmill.open`, which can filter and split it.
    features
        The columns to load, from the clips that have them. By default, all.
    split, where
        As for `melmill.open`. Unless they name a split, there or here, clips that the corpus holds out are left out.
    batch_seconds, max_clips, shuffle, seed, rank, world_size
        As for `BatchSampler`.
    crop_seconds
        Take a random crop this long from each clip, as `Crops` does. Without `shuffle`, every epoch has the same.
    transform
        Applied to each batch in the worker that loads it.
    **options
        `DataLoader`'s options for workers, such as `num_workers` and `pin_memory`.

    Examples
    --------
    >>> for batch in melmill.torch.loader("store", "whisper", batch_seconds=120, num_workers=4):
    ...     loss = model(**batch["whisper"], labels=tokenise(batch["text"])).loss
    """
    for name in options:
        if name not in _WORKER_OPTIONS:
            raise SettingError(f"loader: {_INSTEAD.get(name) or unknown('option', name, _WORKER_OPTIONS)}")
    if not (transform is None or callable(transform)):
        raise SettingError(f"transform={transform!r} is not valid; give a function of a batch")
    store = store if isinstance(store, Store) else open(store, features=features)
    store = store.select(features=features, split=split, where=where)
    store = store.take(training_positions(store))
    if features is None:
        _check_whole(store)
    batches = Batches(
        [store], crop_seconds=crop_seconds, seed=whole("seed", seed), shuffle=shuffle, transform=transform
    )
    crops = batches.crops[0] if batches.crops else None
    seconds = store.seconds if crops is None else np.minimum(store.seconds, crops.seconds)
    sampler = BatchSampler(
        seconds, batch_seconds, max_clips=max_clips, shuffle=shuffle, seed=seed, rank=rank, world_size=world_size
    )
    plan = {"batch_seconds": float(batch_seconds), "max_clips": max_clips and int(max_clips)}
    plan |= {"crop_seconds": crops.seconds if crops else None}
    return Loader(batches, sampler, plan, options)


def _check_whole(store: Store) -> None:
    for column in store.features:
        if missing := len(store) - len(store.select(features=column)):
            raise MissingValueError(
                f"{missing} of the {len(store)} clips in {store.path} have no {column}; name the features that you"
                " want, to get the clips that have them, or build again"
            )


class Loader:
    """What `loader` returns. Each pass over it is the next epoch.

    It is not a `DataLoader`, so that training frameworks do not share its batches out among ranks a second time.

    Attributes
    ----------
    dataset : Store
        The clips.
    epoch : int
        That of the pass under way, or else of the next.
    repeated : int
        As for `BatchSampler`.
    """

    def __init__(self, batches: Batches, sampler: BatchSampler, plan: dict[str, Any], options: dict[str, Any]) -> None:
        self.dataset = batches.stores[0]
        self.epoch = 0
        self.repeated = sampler.repeated
        self._done = 0  # batches handed over; the workers are ahead of it
        self._begun = False
        self._sampler = sampler
        self._jobs = _Jobs(sampler)
        self._workers = DataLoader(_Draws(), batch_sampler=self._jobs, collate_fn=batches, **options)
        self._plan = plan | {"shuffle": bool(sampler.shuffle), "seed": sampler.seed, "world_size": sampler.world_size}
        self._plan["clips"] = f"{len(self.dataset)}, {xxhash.xxh3_64_hexdigest(self.dataset.seconds.tobytes())}"

    def __len__(self) -> int:
        """The batches that each rank gets in a whole epoch."""
        return len(self._sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._begun:  # the last pass was left early
            self._move_to(self.epoch + 1)
        self._begun, self._jobs.start = True, (self.epoch, self._done)
        for batch in self._workers:
            self._done += 1
            yield batch
        self._move_to(self.epoch + 1)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass `epoch`. A place within it that has just been restored is kept."""
        if self._begun or epoch != self.epoch:
            self._move_to(whole("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed over, as plain values. It is the same on every rank."""
        return {"epoch": self.epoch, "done": self._done} | self._plan

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass carry on from `state`. Nothing before that place is read."""
        if not isinstance(state, Mapping) or "epoch" not in state or "done" not in state:
            raise SettingError("cannot resume: that is not a loader's state; give what its state_dict returned")
        for name, value in self._plan.items():
            if state.get(name) != value:
                raise SettingError(
                    f"cannot resume: the state was saved with {name}={state.get(name)!r} and this loader has {value!r},"
                    " so its batches are different; make them the same, or start a new epoch with set_epoch"
                )
        self._move_to(whole("epoch", state["epoch"]), whole("done", state["done"]))

    def _move_to(self, epoch: int, done: int = 0) -> None:
        self.epoch, self._done, self._begun = epoch, done, False


class _Jobs:
    """The draws of each of this rank's batches, made in the main process as the workers become ready for them."""

    def __init__(self, sampler: BatchSampler) -> None:
        self._sampler = sampler
        self.start = 0, 0  # the epoch, and the batches to skip

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch, skip = self.start
        return ([Draw(0, position, epoch) for position in batch] for batch in self._sampler.batches(epoch, skip))


class _Draws(Dataset[Draw]):
    """Nothing is read until a batch's draws are together."""

    def __getitem__(self, draw: Draw) -> Draw:
        return draw
