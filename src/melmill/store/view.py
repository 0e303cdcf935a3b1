"""A store as users get it: a dataset of clips, from which they select."""

import copy
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, overload

import numpy as np

from melmill.errors import SettingError, unknown
from melmill.store.align import align
from melmill.store.arrays import coded
from melmill.store.item import StoredClip
from melmill.store.reading import Reading
from melmill.store.selection import Key, Names, PositionError, bounds, is_several, names_of
from melmill.store.split import ALL, TEST, held_out


class Store(Reading):
    """Clips in the corpus's order, by id or position. It is a map-style dataset, and cheap to pickle.

    A store never changes once it is open, whatever builds run meanwhile. Get one from `melmill.open`.
    """

    @overload
    def __getitem__(self, key: Key) -> StoredClip: ...  # type: ignore[overload-overlap]  # an id is iterable
    @overload
    def __getitem__(self, key: slice | Iterable[Key]) -> "Store": ...
    def __getitem__(self, key: Any) -> "StoredClip | Store":
        """One clip; or for a slice, or what `take` takes, a selection."""
        if isinstance(key, slice):
            return self.take(np.arange(len(self))[bounds(key)])
        if is_several(key):
            return self.take(key)
        return StoredClip(self, self._row(key))

    def __iter__(self) -> Iterator[StoredClip]:
        return (StoredClip(self, int(row)) for row in self.index_rows)

    def aligned(self, key: Key, onto: str) -> dict[str, Any]:
        """The clip, with every feature that runs along time brought to the rows of `onto`. Waveforms stay whole."""
        clip = dict(StoredClip(self, self._row(key)))
        times = self.grid(key, onto).times(len(self[key][onto])) + self.trimmed(key, onto)
        for column, info in self.features.items():
            if column != onto and column in clip and info.layout.grid and info.layout.kind != "waveform":
                clip[column] = align(
                    clip[column], info.layout.grid, info.layout.kind, times - self.trimmed(key, column)
                )
        return clip

    def select(
        self,
        *,
        features: Names = None,
        speakers: Names = None,
        split: Names = None,
        where: str | None = None,
        min_seconds: float | None = None,
        max_seconds: float | None = None,
        flags: Names = None,
        exclude: Names = None,
    ) -> "Store":
        """The clips that pass all the filters, which are those of `melmill.open`."""
        whole = self.with_dropped()
        chosen, keep = copy.copy(whole), np.ones(len(whole), bool)
        for name, limit in ("min_seconds", min_seconds), ("max_seconds", max_seconds):
            if not isinstance(limit, Real | None):
                raise SettingError(f"{name}={limit!r} is not valid; give a number of seconds")
        if min_seconds is not None:
            keep &= whole.seconds >= min_seconds
        if max_seconds is not None:
            keep &= whole.seconds <= max_seconds
        if speakers is not None:
            keep &= whole._spoken_by(set(names_of(speakers)))
        if where is not None:
            from melmill.store.where import matching

            matches = matching(self.columns, whole.index_rows, where)
            keep &= matches.mask
            chosen.split_is_chosen |= self._corpus_split.is_told_by(matches.columns)
        if flags is not None or exclude is not None:
            from melmill.suspects import flagged

            keep &= flags is None or flagged(whole, names_of(flags))
            keep &= exclude is None or ~flagged(whole, names_of(exclude))
        if split is not None:
            keep &= self._corpus_split.among(whole.index_rows, names_of(split))
            chosen.split_is_chosen = True
        if features is not None:
            chosen.features = self._chosen(self.features, features)
            keep = np.all([keep, *(present[whole.index_rows] for present in chosen._present())], axis=0)
        chosen.index_rows = whole.index_rows[keep]
        if whole is not self:
            chosen._choose(chosen.index_rows)
        return chosen

    def take(self, positions: Iterable[Key]) -> "Store":
        """The clips with these ids or positions, in that order, or those where a mask with an item for each is true."""
        if not is_several(positions):
            remedy = "give a list of ids or positions, or write store[:n] for the first n"
            raise SettingError(f"cannot take {positions!r}; {remedy}")
        keys = _keys(positions)
        if isinstance(keys, np.ndarray) and keys.dtype == bool:
            if len(keys) != len(self):
                raise PositionError(f"a mask of {len(keys)} items does not fit {len(self)} clips; give one for each")
            return self._at(self.index_rows[keys])
        rows = self._rows(keys)
        # A set's order changes from process to process, and ranks must agree.
        return self._at(np.sort(rows) if isinstance(positions, set | frozenset) else rows)

    def split(self, validation: float = 0.05, *, by: str = "clip", seed: int = 0) -> tuple["Store", "Store"]:
        """Training and validation clips. Unless `split_is_chosen`, the corpus's test clips are in neither.

        The corpus's own validation clips are the second, if it has any and they suit `by`. Otherwise it is about the
        share `validation` of the training clips, or of their speakers. The side that one falls on then depends on its
        first id, or its speaker, and the seed, so it holds as the corpus grows and its files are moved, and
        whichever clips are dropped.
        """
        if len(self._dropped_rows):
            train, held = self.with_dropped().split(validation, by=by, seed=seed)
            for side in (train, held):
                side._choose(side.index_rows)
            return train, held
        if by not in ("clip", "speaker"):
            raise SettingError(unknown("way to split", by, ("clip", "speaker")))
        if not isinstance(validation, Real) or not 0 < validation < 1:
            raise SettingError(f"validation={validation!r} is not a share; give a number between 0 and 1, such as 0.05")
        if not self.split_is_chosen and self._corpus_split.counts(self.index_rows).keys() == {TEST}:
            raise SettingError(f"these clips of {self.path} are all test clips; to train on them, give split='test'")
        self.check_trainable()
        clips = self.select(split=ALL)
        train = clips.take(self.for_training)
        own = clips.take(~self.for_training & self._corpus_split.is_validation(self.index_rows))
        if len(own) and (by == "clip" or set(own._voices()).isdisjoint(train._voices())):
            return train, own
        if by == "clip":
            ids = train.column("id").to_pylist()
            for position, former in train.former_ids().items():
                ids[position] = former[0]
            held = held_out(ids, validation, seed, by)
        else:
            speakers, codes = coded(train.column("speaker"))
            held = held_out(speakers.to_pylist(), validation, seed, by)[codes]
        return train.take(~held), train.take(held)

    def _voices(self) -> list[str | None]:
        return self.column("speaker").unique().to_pylist()

    def _spoken_by(self, wanted: set[str]) -> np.ndarray:
        speakers, codes = coded(self.column("speaker"))
        if strangers := wanted.difference(known := speakers.to_pylist()):
            raise SettingError(unknown("speaker", min(strangers), filter(None, known)))
        return np.array([speaker in wanted for speaker in known], bool)[codes]

    def _rows(self, keys: np.ndarray | list[Any]) -> np.ndarray:
        if isinstance(keys, np.ndarray) and -len(self) <= keys.min(initial=0) and keys.max(initial=-1) < len(self):
            return self.index_rows[keys]
        if isinstance(keys, list) and set(map(type, keys)) == {str} and (rows := self._rows_of(keys)).min() >= 0:
            return rows
        return np.array([self._row(key) for key in keys], np.int64)  # they are mixed, or one is wrong and will say why


def _keys(given: Any) -> np.ndarray | list[Any]:
    """A mask or positions as an array, and anything else as a list."""
    if isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "bi":
        return given
    listing = getattr(given, "tolist", None) or getattr(given, "to_pylist", None)
    keys = listing() if listing else list(given)
    kinds = set(map(type, keys))
    if kinds and (kinds <= {bool, np.bool_} or kinds == {int}) and (array := np.array(keys)).dtype.kind in "bi":
        return array
    return keys
