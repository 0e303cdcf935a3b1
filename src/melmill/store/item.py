"""One clip of a store."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from melmill.errors import MissingValueError, SettingError, unknown
from melmill.store.reading import Reading

_OWN = ("id", "speaker", "text")
_MODEL_INPUTS = ("input_features", "input_values")
_TORCH_COLLATION = "torch.utils.data._utils.collate"  # where torch's manual says to register types


class StoredClip(Mapping[str, Any]):
    """A clip's `id`, `speaker`, `text`, features, and the corpus's further columns and annotations.

    A feature is read when it is first asked for. The table's other columns, such as `seconds`, can be asked for too,
    but are not among the keys. Nor is a model's name for a front end's rows, such as `input_features`, under which
    transformers' Trainer measures clips. Pickling gives a plain dict of all the keys.
    """

    def __init__(self, store: Reading, row: int) -> None:
        self._store = store
        self._row = row
        self._loaded: dict[str, Any] = {}
        allow_default_collation(StoredClip)

    def __getitem__(self, name: str) -> Any:
        name = str(name)
        if name in _OWN:
            return self._store._cell(self._row, name)
        if name in self._store.features:
            if name not in self._loaded:
                self._loaded |= self._store._load(self._row, name)
            return self._loaded[name]
        if name in self._store.columns.named:
            return self._store.columns.cell(self._row, name)
        if column := self._given_as(name):
            return self[column]
        raise MissingValueError(unknown("column", name, self))

    def __iter__(self) -> Iterator[str]:
        stored = [name for name in self._store.features if self._store._has(self._row, name)]
        return iter([*_OWN, *stored, *self._store.columns.of_users])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return any(name == key for key in self) or self._given_as(name) is not None

    def _given_as(self, name: object) -> str | None:
        """The one front end that models know by this name."""
        if name not in _MODEL_INPUTS:
            return None
        columns = [column for column in self._store.features if self._store.input_name(column) == name]
        return columns[0] if len(columns) == 1 and self._store._has(self._row, columns[0]) else None

    def __reduce__(self) -> Any:
        return dict, (list(self.items()),)

    def __repr__(self) -> str:
        return f"<clip {self['id']!r} with {', '.join(list(self)[1:])}>"


def allow_default_collation(kind: type) -> None:
    """If torch is in use, let its default collation take clips of this type, which it refuses for holding None."""
    if types := getattr(sys.modules.get(_TORCH_COLLATION), "default_collate_fn_map", None):
        types.setdefault(kind, _collated)


def _collated(clips: Sequence[Mapping[str, Any]], *, collate_fn_map: Any) -> dict[str, Any]:
    """What torch cannot join stays a list, but for arrays of uneven length."""
    batch = {}
    for name in dict.fromkeys(name for clip in clips for name in clip):
        values = [clip.get(name) for clip in clips]
        if len({value.shape for value in values if isinstance(value, np.ndarray)}) > 1:
            raise SettingError(
                f"these clips' {name} differ in length, and torch's default collation does not pad;"
                " give the DataLoader collate_fn=melmill.torch.Collate(store), or use melmill.torch.loader"
            )
        try:
            batch[name] = sys.modules[_TORCH_COLLATION].collate(values, collate_fn_map=collate_fn_map)
        except (TypeError, ValueError, KeyError, RuntimeError):
            batch[name] = values
    return batch
