"""Batches as a model's keyword arguments."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import torch
from torch.nn.parallel import DataParallel, DistributedDataParallel

from melmill.errors import SettingError
from melmill.store.item import StoredClip
from melmill.store.view import Store
from melmill.torch.agreement import check_agreement
from melmill.torch.checks import held_out_clips
from melmill.torch.collate import Collate
from melmill.torch.labels import as_labels


class DataCollator:
    """The `data_collator` with which transformers' own `Trainer` and `Seq2SeqTrainer` take stores as datasets.

    Parameters
    ----------
    model
        It gets its front end's tensors, and any column that its `forward` names. No other feature is read.
    labels
        As for `loader`: a processor, a tokenizer or `Labels`.
    """

    def __init__(self, model: torch.nn.Module, labels: Any = None) -> None:
        self._names = input_names(model)
        self.labels = None if labels is None else as_labels(labels).for_model(getattr(model, "config", None))
        self._met: dict[Store, Store] = {}  # each dataset, and its features that the model takes

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_met": {}}

    def __call__(self, clips: Sequence[Any]) -> dict[str, Any]:
        if not all(isinstance(clip, StoredClip) for clip in clips):
            raise SettingError("DataCollator takes a store's clips; give Trainer the result of melmill.open")
        stores = list(dict.fromkeys(clip._store for clip in clips))
        for store in stores:
            if store not in self._met:
                self._meet(store)
        taken = [self._met[store] for store in stores]
        names = {"id", "speaker", *self._names, *taken[0].features}
        batch = Collate(*taken)(
            [{name: clip[name] for name in clip if name in names} for clip in clips],
            [stores.index(clip._store) for clip in clips],
        )
        if self.labels:
            batch["labels"] = self.labels.of_batch(batch, [(clip._store, clip["id"]) for clip in clips])
        return model_inputs(self._names, None, batch)

    def _meet(self, store: Store) -> None:
        """Refuse at the first batch what a loader refuses when it is made."""
        if (held := held_out_clips(store)) and store.for_training.any():
            raise SettingError(
                f"{store.path} also has clips that the corpus keeps from training ({held}), and Trainer would take"
                " them all; open it with split='train', 'validation', 'test' or 'all'"
            )
        taken = store.select(features=features_for(store, self._names))
        if missing := len(store) - len(taken):
            raise SettingError(
                f"{missing} of the {len(store)} clips in {store.path} lack what the model takes; leave them out with"
                f" melmill.open(store, features={list(taken.features)})"
            )
        check_agreement([*list(self._met.values())[:1], taken])
        if self.labels:
            self.labels.check(store)
        self._met[store] = taken


def input_names(model: Any) -> set[str]:
    """What its `forward` takes, and the columns that Trainer takes for labels."""
    if not isinstance(model, torch.nn.Module):
        raise SettingError(f"model= takes the model that is to be trained, not a {type(model).__name__}")
    inner: Any = getattr(model, "_orig_mod", model)  # torch.compile's
    inner = inner.module if isinstance(inner, DataParallel | DistributedDataParallel) else inner
    inner = inner.get_base_model() if hasattr(inner, "get_base_model") else inner  # PEFT's
    return {*inspect.signature(inner.forward).parameters, "label", "labels"}


def features_for(store: Store, names: Collection[str]) -> list[str]:
    """The features that a model with these inputs takes, so that no other is read."""
    if not (wanted := [each for each in store.features if each in names or store.input_name(each) in names]):
        raise SettingError(
            f"none of the features of {store.path} ({', '.join(store.features)}) is what the model takes; build it with"
            " the model's front end, as in -f whisper or -f hf:MODEL, or name that to melmill.torch.loader, which"
            " computes it from audio"
        )
    return wanted


def model_inputs(names: Collection[str], transform: Callable | None, batch: Any) -> dict[str, Any]:
    batch = batch if transform is None else transform(batch)
    inputs: dict[str, Any] = {}
    for column, value in batch.items():
        if column in names and not (column == "label" and "labels" in batch):
            is_numbers = isinstance(value, list) and all(isinstance(cell, Real) for cell in value)
            inputs["labels" if column == "label" else column] = torch.tensor(value) if is_numbers else value
        elif isinstance(value, Mapping):
            taken = {key: tensor for key, tensor in value.items() if key in names}
            if twice := sorted(taken.keys() & inputs.keys()):
                raise SettingError(f"{column} and another feature both give {twice[0]}; choose one with features=")
            inputs |= taken
    return inputs
