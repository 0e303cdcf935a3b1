"""Stores to shuffled batches, and back to the same place after a restart."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xxhash
from torch.utils.data import DataLoader

from melmill.augment.augmenter import Augmenter, columns_to_load
from melmill.errors import MissingValueError, SettingError, unknown
from melmill.store.reader import open
from melmill.store.selection import Names, names_of
from melmill.store.view import Store
from melmill.torch.accelerated import Clips, Epochs, Preparable, Shared
from melmill.torch.ahead import feeding
from melmill.torch.batches import Batches, Draw
from melmill.torch.checks import duration, training_positions, whole
from melmill.torch.inputs import features_for, input_names, model_inputs
from melmill.torch.labels import as_labels
from melmill.torch.mixing import Mix
from melmill.torch.sampler import BatchSampler

_WORKER_OPTIONS = (
    *("num_workers", "pin_memory", "prefetch_factor", "persistent_workers"),
    *("multiprocessing_context", "worker_init_fn", "timeout", "generator"),
)
_INSTEAD = {
    "batch_size": "give batch_seconds, or max_clips for a limit in clips",
    "collate_fn": "it pads batches itself; give transform to change them",
}
Source = Store | str | os.PathLike[str]


def loader(
    store: Source | Sequence[Source],
    features: Names = None,
    *,
    batch_seconds: float | None = None,
    max_clips: int | None = None,
    split: Names = None,
    where: str | None = None,
    weights: Sequence[float] | None = None,
    labels: Any = None,
    model: Any = None,
    augment: Any = None,
    crop_seconds: float | None = None,
    shuffle: bool = True,
    by_length: bool = True,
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
        A store's folder, or a store from `melmill.open`, which can filter and split it; or a list of them to mix.
    features
        The columns to load, from the clips that have them. By default, all. A front end that the store lacks is
        computed from its audio.
    batch_seconds, max_clips, shuffle, seed, rank, world_size
        As for `BatchSampler`.
    split, where
        As for `melmill.open`. Unless they name a split, there or here, clips that the corpus holds out are left out.
    weights
        Each store's share of an epoch's clips. By default an epoch has every clip once.
    labels
        A tokenizer, a processor or `Labels`, with which each clip's text becomes `batch["labels"]`.
    model
        Make each batch this model's keyword arguments, for `model(**batch)`. `features` is then what it takes.
    augment
        A list of steps from `melmill.augment`, and functions of `(samples, sample_rate)`, applied in that order.
    crop_seconds
        Take a random crop this long from each clip, as `Crops` does. Without `shuffle`, every epoch has the same.
    by_length
        If false, clips of any lengths share a batch.
    transform
        Applied to each batch in the worker that loads it.
    **options
        `DataLoader`'s options for workers, such as `num_workers` and `pin_memory`.

    Examples
    --------
    >>> for batch in melmill.torch.loader("store", "whisper", max_clips=16, labels=processor, num_workers=4):
    ...     loss = model(**batch["whisper"], labels=batch["labels"]).loss
    """
    arguments = {name: value for name, value in locals().items() if name not in ("split", "where", "options")}
    for name in options:
        if name not in _WORKER_OPTIONS:
            raise SettingError(f"loader: {_INSTEAD.get(name) or unknown('option', name, _WORKER_OPTIONS)}")
    if not (transform is None or callable(transform)):
        raise SettingError(f"transform={transform!r} is not valid; give a function of a batch")
    is_mix, stores = isinstance(store, list | tuple), []
    sources = store if isinstance(store, list | tuple) else [store]
    if model is not None:
        names = input_names(model)
        if features is None and sources:
            features = features_for(_selected(sources[0], None, split, where), names)
        transform = partial(model_inputs, names, transform)
        labels = None if labels is None else as_labels(labels).for_model(getattr(model, "config", None))
    for source in sources:
        chosen = _selected(source, features, split, where)
        stores.append(_usable(chosen.take(training_positions(chosen)), features))
    if not stores:
        raise SettingError("loader: the list of stores is empty")
    arguments["store"], seed = stores if is_mix else stores[0], whole("seed", seed)

    augmenters = []
    if augment is not None or (
        features is not None and any(set(names_of(features)) - each.features.keys() for each in stores)
    ):
        longest = None if crop_seconds or batch_seconds is None else duration("batch_seconds", batch_seconds)
        augmenters = [Augmenter(each, features, () if augment is None else augment, seed, longest) for each in stores]
    seconds = [augmenter.seconds for augmenter in augmenters] or [each.seconds for each in stores]
    batches = Batches(
        stores,
        augmenters=augmenters,
        is_mix=is_mix,
        labels=labels,
        crop_seconds=crop_seconds,
        seed=seed,
        shuffle=shuffle,
        transform=transform,
    )
    crop = batches.crops[0].seconds if batches.crops else None
    lengths = [np.minimum(each, crop or np.inf) for each in seconds]
    if not by_length:
        lengths = [np.full(len(own), max(each.max() for each in lengths)) for own in lengths]
    mix = Mix(lengths, weights, seed)
    sampler = BatchSampler(
        mix.seconds, batch_seconds, max_clips=max_clips, shuffle=shuffle, seed=seed, rank=rank, world_size=world_size
    )
    # What decides the batches. A state lacks the keys that came after it, which is to say None.
    plan = {"batch_seconds": batch_seconds and float(batch_seconds), "max_clips": max_clips and int(max_clips)}
    plan |= {"crop_seconds": crop, "shuffle": bool(shuffle), "seed": seed, "by_length": None if by_length else False}
    clips = "; ".join(f"{len(each)}, {xxhash.xxh3_64_hexdigest(each.tobytes())}" for each in seconds)
    shares = {"clips": clips, "weights": None if weights is None else mix.counts}
    return Loader(Clips(stores), _Parts(batches, _Jobs(sampler, mix), plan | shares, options, arguments | options))


def _selected(source: Any, features: Names, split: Names, where: str | None) -> Store:
    try:
        store = source.select(features=features) if isinstance(source, Store) else open(source, features=features)
    except MissingValueError:
        store = source if isinstance(source, Store) else open(source)
        store = store.select(features=columns_to_load(store, features))
    return store.select(split=split, where=where)


def _usable(store: Store, features: Names) -> Store:
    if not len(store):
        raise SettingError(
            f"there are no clips of {store.path} to make batches of; check the filters, or see `melmill info`"
        )
    for column in store.features if features is None else ():
        if missing := len(store) - len(store.select(features=column)):
            raise MissingValueError(
                f"{missing} of the {len(store)} clips in {store.path} have no {column}; name the features that you"
                " want, to get the clips that have them, or build again"
            )
    return store


class Loader(Preparable):
    """The `DataLoader` that `loader` returns. Each pass over it is the next epoch.

    Attributes
    ----------
    stores : list of Store
        The clips of each store.
    speaker_table : list
        The name that has each of a batch's `speaker_ids`. Its length is the size for an embedding.
    epoch : int
        That of the pass under way, or else of the next.
    """

    def __init__(self, dataset: Any, parts: "_Parts", **_: Any) -> None:
        """To predict, Lightning makes a loader again from its attributes, and adds samplers that it has no use for."""
        self.parts, (batches, self._jobs, self._plan, options, self.arguments) = parts, parts
        self.stores, self.speaker_table = list(batches.stores), batches.collate.speakers.table()
        self.epoch = 0
        self._done = 0  # batches handed over; the workers are ahead of it
        self._begun = False
        self.dataset, self.sampler, self.batch_sampler = dataset, Shared(self), Epochs(self)
        self._workers = DataLoader(dataset, **feeding(batches, self._jobs, options.get("num_workers")), **options)

    @property
    def iteration(self) -> int:
        """accelerate's name for the epoch that is to come."""
        return self.epoch + self._begun

    @property
    def repeated(self) -> int:
        """As for `BatchSampler`."""
        return self._jobs.batching.repeated

    def __len__(self) -> int:
        """The batches that each rank gets in a whole epoch."""
        return self._jobs.batching.steps

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._begin()
        for batch in self._workers:
            self._done += 1
            if self._done == len(self) and self.repeated:
                # accelerate's gather_for_metrics keeps this many of the last step's clips, of which each rank has one.
                self._workers.remainder = self._jobs.batching.world_size - self.repeated
            yield batch
        self._move_to(self.epoch + 1)

    def __getitem__(self, key: Any) -> Any:
        raise SettingError(
            "a loader is gone through, not indexed. To give one to Trainer or Seq2SeqTrainer as a dataset, import that"
            " from melmill.torch; transformers' own take a store, with data_collator=melmill.torch.DataCollator(...)"
        )

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass `epoch`. A place within it that has just been restored is kept."""
        if self._begun or epoch != self.epoch:
            self._move_to(whole("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed over, as plain values. It is the same on every rank."""
        return {"epoch": self.epoch, "done": self._done} | self._settings()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass carry on from `state`. Nothing before that place is read."""
        if not isinstance(state, Mapping) or "epoch" not in state or "done" not in state:
            raise SettingError("cannot resume: that is not a loader's state; give what its state_dict returned")
        for name, value in self._settings().items():
            if state.get(name) != value:
                raise SettingError(
                    f"cannot resume: the state was saved with {name}={state.get(name)!r} and this loader has {value!r},"
                    " so its batches are different; make them the same, or start a new epoch with set_epoch"
                )
        self._move_to(whole("epoch", state["epoch"]), whole("done", state["done"]))

    def _settings(self) -> dict[str, Any]:
        return self._plan | {"world_size": self._jobs.batching.world_size}

    def _begin(self, from_start: bool = False) -> "_Jobs":
        if self._begun:  # the last pass was left early
            self._move_to(self.epoch + 1)
        self._begun, self._jobs.start = True, (self.epoch, 0 if from_start else self._done)
        return self._jobs

    def _move_to(self, epoch: int, done: int = 0) -> None:
        self.epoch, self._done, self._begun = epoch, done, False


class _Jobs:
    """The draws of each of this rank's batches, made in the main process as the workers become ready for them."""

    def __init__(self, batching: BatchSampler, mix: Mix) -> None:
        self.batching, self._mix = batching, mix
        self.start = 0, 0  # the epoch, and the batches to skip

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch, skip = self.start
        draws = self._mix.draws(epoch)
        for places in self.batching.batches(epoch, skip):
            yield list(map(Draw._make, draws[places].tolist()))


class _Parts(NamedTuple):
    batches: Batches
    jobs: _Jobs
    plan: dict[str, Any]  # what decides the batches
    options: dict[str, Any]  # the workers'
    arguments: dict[str, Any]  # with which `loader` makes it again
