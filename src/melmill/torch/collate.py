"""Clips to a batch of tensors."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from melmill.errors import ClipError, SettingError
from melmill.store.view import Store
from melmill.torch.agreement import check_agreement
from melmill.torch.checks import opened
from melmill.torch.speakers import Speakers

if TYPE_CHECKING:
    from melmill.features.frontend import FrontEnd


def front_ends(store: Store) -> dict[str, "FrontEnd"]:
    """The front end of each column that has one."""
    return {column: store.frontend(column) for column in store.features if store.input_name(column)}


class Collate:
    """Joins clips of `store` into a batch, for `DataLoader(collate_fn=...)`. `others` must have the same features.

    A batch is a dict. For each column it holds:

    - a front end: a dict of tensors with the model's own keys, layout, padding and masks;
    - other frames, pitch, a waveform or a sequence: a tensor (clips, longest, ...), padded with 0,
      or for codec tokens with -100;
    - a vector: a tensor (clips, width);
    - a feature's scalar: a tensor (clips,);
    - `id`, `speaker`, any text, JSON values, the corpus's further columns and annotations: a list.

    The first two kinds come with `COLUMN_lengths`, each clip's rows before padding. Integers are int64.
    `computed` are front ends whose rows the clips bring, though the store lacks them.
    `speaker_ids` holds each clip's place in `store.speaker_table`, or -1 if it has no speaker.
    """

    def __init__(self, store: Store, *others: Store, computed: Mapping[str, "FrontEnd"] | None = None) -> None:
        stores = [opened("Collate", each) for each in (store, *others)]
        check_agreement(stores)
        self.speakers = Speakers(stores)
        self._kinds = {name: info.layout.kind for name, info in store.features.items() if info.layout.is_array}
        self._scalars = {n: info.layout.dtype for n, info in store.features.items() if info.layout.kind == "scalar"}
        self._front_ends = front_ends(store) | dict(computed or {})
        self._kinds |= dict.fromkeys(self._front_ends, "frames")
        self._padding = {name: info.facts.get("pad_value", 0) for name, info in store.features.items()}
        self._lengths = {name: f"{name}_lengths" for name, kind in self._kinds.items() if kind != "vector"}
        for column, lengths in self._lengths.items():
            if lengths in store.features:
                raise SettingError(f"the column {lengths} has the name of {column}'s lengths; choose other features")
            grid = column in store.features and store.features[column].layout.grid
            if grid and grid.frame_rate is None and len(rates := _rates(stores)) > 1:
                raise SettingError(
                    f"{column} keeps each recording's own rate, and a batch cannot mix {rates[0]} and {rates[1]} Hz;"
                    f" build again with -f audio:sample_rate={rates[0]}, or leave it out with features="
                )

    def __call__(self, clips: Sequence[Mapping[str, Any]], origins: Sequence[int] | None = None) -> dict[str, Any]:
        """`origins` says which store each clip is from."""
        if isinstance(clips, Mapping):
            raise SettingError("Collate takes a list of clips; give the DataLoader a batch_size or a batch_sampler")
        batch: dict[str, Any] = {}
        for name in dict.fromkeys(name for clip in clips for name in clip):
            if name in self._scalars:
                dtype = "int64" if "int" in self._scalars[name] else self._scalars[name]
                batch[name] = torch.from_numpy(np.array([clip[name] for clip in clips], dtype))
                continue
            if name not in self._kinds:
                batch[name] = [clip.get(name) for clip in clips]
                continue
            values = [clip[name] for clip in clips]
            try:
                batch[name] = self._joined(name, values)
            except ClipError as error:
                longest = clips[int(np.argmax([len(value) for value in values]))]
                raise ClipError(error.cause, f"{name} in the batch of {longest.get('id')}: {error.detail}") from None
            if name in self._lengths:
                batch[self._lengths[name]] = torch.tensor([len(value) for value in values])
        if "speaker" in batch and "speaker_ids" not in batch:
            ids = map(self.speakers.id_of, batch["speaker"], origins or [0] * len(clips))
            batch["speaker_ids"] = torch.tensor(list(ids))
        return batch

    def _joined(self, column: str, values: list[np.ndarray]) -> Any:
        if column in self._front_ends:
            return _model_inputs(self._front_ends[column], values)
        if len(widths := {value.shape[1:] for value in values}) > 1:
            raise ClipError("uneven rows", f"rows of shapes {sorted(widths)} cannot be padded; time must come first")
        dtype = np.int64 if values[0].dtype.kind in "iu" else values[0].dtype
        batch = np.empty((len(values), max(map(len, values)), *values[0].shape[1:]), dtype)
        for target, value in zip(batch, values, strict=True):
            target[: len(value)], target[len(value) :] = value, self._padding[column]
        return torch.from_numpy(batch)


def _model_inputs(frontend: "FrontEnd", values: list[np.ndarray]) -> dict[str, torch.Tensor]:
    inputs, d = frontend.collate(values), frontend.definition
    if d.mask == "long" and d.mask_key not in inputs:
        # Whisper's extractor gives short clips no mask, and without one its SpecAugment spends itself on the padding.
        counts = [-(-n // d.hop_length) if (n := getattr(rows, "samples", None)) else len(rows) for rows in values]
        frames = inputs[d.batch_key].shape[2 if d.bands_first else 1]
        inputs[d.mask_key] = (np.arange(frames) < np.array(counts)[:, None] // d.stack).astype(d.mask_dtype)
    return {key: torch.from_numpy(array) for key, array in inputs.items()}


def _rates(stores: Sequence[Store]) -> list[int]:
    return list(dict.fromkeys(rate for store in stores for rate in store.column("sample_rate").unique().to_pylist()))
