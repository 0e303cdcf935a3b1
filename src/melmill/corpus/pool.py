"""Where clips wait while a corpus is read. Whoever has some holds only an array of their positions here."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

import numpy as np

from melmill.backlog import Backlog, batches
from melmill.corpus.cells import CellTypes
from melmill.corpus.clip import Clip, Failure
from melmill.corpus.hashes import hashes
from melmill.errors import CorpusError

_MOST_COLUMNS = 1000


@dataclass
class Draft:
    """A corpus whose clips are still in the pool."""

    root: Path
    kind: str
    clips: np.ndarray
    failures: list[Failure]
    unreadable: list[str] = field(default_factory=list)


class Pool:
    """Every clip that has been made, with hashes of its id and its path."""

    def __init__(self, types: CellTypes) -> None:
        self.types = types
        self._clips, self._ids, self._paths = Backlog(Clip), array("q"), array("q")
        self._columns: set[str] = set()

    def __len__(self) -> int:
        return len(self._clips)

    def add(self, clips: Iterable[Clip]) -> np.ndarray:
        start = len(self)
        for batch in batches(clips):
            self._columns.update(*filter(None, map(attrgetter("extra"), batch)))
            if len(self._columns) > _MOST_COLUMNS:
                some = ", ".join(repr(name[:40]) for name in sorted(self._columns)[-3:])
                remedy = "leave some out, or in JSON put them inside one"
                raise CorpusError(f"the clips have over {_MOST_COLUMNS:,} different columns, such as {some}; {remedy}")
            self._clips.extend(batch)
            self._ids.frombytes(hashes(map(attrgetter("id"), batch)).tobytes())
            self._paths.frombytes(hashes(map(attrgetter("path"), batch)).tobytes())
        return self.since(start)

    def since(self, start: int) -> np.ndarray:
        return np.arange(start, len(self), dtype=np.int32)

    def read(self, clips: np.ndarray) -> Iterator[Clip]:
        return self._clips.take(clips)

    def ids(self, clips: np.ndarray) -> np.ndarray:
        return np.frombuffer(self._ids, np.int64)[clips]

    def paths(self, clips: np.ndarray) -> np.ndarray:
        return np.frombuffer(self._paths, np.int64)[clips]

    def keys(self, clips: np.ndarray, *fields: str) -> np.ndarray:
        """A hash of these fields of each clip."""
        return hashes(map(attrgetter(*fields), self.read(clips)))

    def changed(
        self, clips: np.ndarray, where: np.ndarray, change: Callable[..., Clip], *arguments: np.ndarray
    ) -> np.ndarray:
        """The clips with `change(clip, its cell of each argument)` in place of those that the mask `where` picks."""
        clips = clips.copy()
        clips[where] = self.add(map(change, self.read(clips[where]), *(each[where] for each in arguments)))
        return clips

    def backlog(self, clips: np.ndarray) -> Backlog[Clip]:
        return self._clips if np.array_equal(clips, self.since(0)) else Backlog(Clip, self.read(clips))
