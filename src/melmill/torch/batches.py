"""What a worker does: the clips that were drawn, read and made into a batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from melmill.augment.augmenter import Augmenter
from melmill.errors import SettingError
from melmill.store.view import Store
from melmill.torch.collate import Collate
from melmill.torch.crops import Crops
from melmill.torch.labels import as_labels


class Draw(NamedTuple):
    """One clip of a batch. Its epoch travels with it, as persistent workers never hear of changes to their dataset."""

    store: int
    position: int
    epoch: int  # the times that its store has been gone through, which in a mix is not the loader's epoch


class Batches:
    """Called with a batch's draws, it gives the batch, which depends on nothing else."""

    def __init__(
        self,
        stores: Sequence[Store],
        *,
        augmenters: Sequence[Augmenter],
        is_mix: bool,
        labels: Any,
        crop_seconds: float | None,
        seed: int,
        shuffle: bool,
        transform: Callable[[dict[str, Any]], Any] | None,
    ) -> None:
        self.stores, self.seed, self.shuffle = stores, seed, shuffle
        self.crops = [] if crop_seconds is None else [Crops(store, crop_seconds) for store in stores]
        self.augmenters, self._is_mix, self._transform = augmenters, is_mix, transform  # one for each store, or none
        served = [augmenter.stored for augmenter in augmenters] or stores
        self.collate = Collate(*served, computed=augmenters[0].front_ends if augmenters else None)
        self._labels = None if labels is None else as_labels(labels)
        if self._labels:
            if self.crops:
                raise SettingError(
                    "labels are of a clip's whole text, which a crop does not hold; leave one of them out"
                )
            for store in stores:
                self._labels.check(store)

    def __call__(self, draws: Sequence[Draw]) -> Any:
        origins = [draw.store for draw in draws]
        batch = self.collate(self._augmented(draws) if self.augmenters else self._clips(draws), origins)
        if self._is_mix:
            batch["store_index"] = torch.tensor(origins)
        if self._labels:
            batch["labels"] = self._labels.of_batch(batch, [(self.stores[d.store], d.position) for d in draws])
        return batch if self._transform is None else self._transform(batch)

    def _augmented(self, draws: Sequence[Draw]) -> list[Any]:
        clips = []
        for (store, position, epoch), share in zip(draws, self.shares(draws), strict=True):
            augmenter = self.augmenters[store]
            clip = augmenter.clip(position, epoch)
            if self.crops:
                clip = self.crops[store].of(clip, augmenter.timings(position), augmenter.front_ends, share)
            clips.append(augmenter.masked(clip, epoch))
        return clips

    def _clips(self, draws: Sequence[Draw]) -> list[Any]:
        if not self.crops:
            return [self.stores[draw.store][draw.position] for draw in draws]
        shares = zip(draws, self.shares(draws), strict=True)
        return [self.crops[draw.store].at(draw.position, share) for draw, share in shares]

    def shares(self, draws: Sequence[Draw]) -> list[float]:
        """Where in each clip its crop lies."""
        first = draws[0]
        random = np.random.default_rng([self.seed, first.epoch if self.shuffle else 0, first.position, 1 + first.store])
        return random.random(len(draws)).tolist()
