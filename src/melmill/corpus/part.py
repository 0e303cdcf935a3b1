"""What one manifest contributes to a corpus."""

import os
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from melmill.backlog import batches
from melmill.corpus.clip import Clip, Failure
from melmill.corpus.folder import is_audio
from melmill.corpus.hashes import chained, hashes, repeated
from melmill.corpus.locate import Locator
from melmill.corpus.pool import Pool
from melmill.corpus.text import printable
from melmill.errors import ClipError
from melmill.locations import files
from melmill.locations.names import is_remote

# Ranks, of which the lower is used where two manifests name the same audio: the one that a corpus is published with,
# any other, one that a tool made from those, and one that only says which clips are in a split.
OWN, ORDINARY, DERIVED, SPLIT_ONLY = range(4)
_LAST = 2**31 - 1  # in place of the line of a row in another file than the clips'


class Unread(NamedTuple):
    """A table that could not be read, or that names audio and was not used."""

    path: str
    error: ClipError
    is_manifest: bool  # by its name or its first lines


def id_prefix(folder: str, root: str) -> str:
    """The way from `root` to `folder`, less any steps up, so that moving both changes nothing."""
    if not folder.startswith(root):
        folder = files.resolved(folder)
    steps = os.path.relpath(folder, root).split("/")
    if is_remote(folder):
        steps = [step.rpartition(":")[2] if is_remote("/" + step) else step for step in steps]
    return printable("".join(f"{step}/" for step in steps if step not in (".", "..")))


@dataclass(eq=False)
class Part:
    """The clips and failures of one manifest, in its own order and under its own ids."""

    path: str  # of the manifest
    kind: str
    clips: np.ndarray  # in the pool
    failures: list[Failure]
    bad_lines: list[Failure]  # rows with no id of their own; named "file:line"
    named: np.ndarray  # hashes of the paths that rows name, whether or not they became clips
    folders: set[str]  # of those paths
    files: set[str] = field(default_factory=set)  # the other files that were read with the manifest
    rank: int = ORDINARY
    headless: bool = False  # a list with no header, which is often drawn from a longer one
    split: str | None = None  # the one that its name gives to all its clips
    columns_given: bool = False

    @property
    def rows(self) -> int:
        return len(self.clips) + len(self.failures)

    def include(self, other: Self) -> None:
        self.clips, self.named = np.concatenate([self.clips, other.clips]), chained([self.named, other.named])
        self.failures += other.failures
        self.bad_lines += other.bad_lines
        self.folders |= other.folders


class _FailedRow(NamedTuple):
    file: str
    line: int
    id: str | None
    cause: str
    detail: str


class Rows:
    """Gathers what the rows of `file` give, in any order, into a part. Nothing else may add to the pool meanwhile."""

    def __init__(self, pool: Pool, file: str) -> None:
        self._pool, self._file, self._start = pool, file, len(pool)
        self._lines, self._mentioned = array("i"), array("q")
        self._folders: set[str] = set()
        self.failed: list[_FailedRow] = []

    def add(self, lines: Sequence[int], clips: Sequence[Clip]) -> None:
        if not all(ids := [clip.id for clip in clips]):
            for line, clip in zip(lines, clips, strict=True):
                if not clip.id:
                    self.name(clip.path)
                    self.fail(ClipError("malformed row", "its id is empty"), line)
            lines, clips = list(compress(lines, ids)), list(compress(clips, ids))
        self._lines.extend(lines)
        self._folders |= {clip.path.rpartition("/")[0] for clip in clips}
        self._pool.add(clips)

    def add_each(self, rows: Iterable[tuple[int, Clip]]) -> None:
        for batch in batches(rows):
            self.add(*zip(*batch, strict=True))

    def added(self) -> np.ndarray:
        return self._pool.since(self._start)

    def fail(self, error: ClipError, line: int, file: str | None = None, *, id: str | None = None) -> None:
        """List a row, under its id if it has one to itself."""
        self.failed.append(_FailedRow(file or self._file, line, id, error.cause, error.detail))

    def name(self, path: str) -> None:
        """Note the audio of a row that fails, so that it is not listed again as having no row."""
        self._mentioned.append(hash(path))
        self._folders.add(path.rpartition("/")[0])

    def mention(self, locate: Locator, source: str) -> None:
        """The same for the audio in a path or command as it is written."""
        for name in filter(is_audio, source.split()) if source.endswith("|") else [source]:
            with suppress(ClipError):
                self.name(locate(name))

    def part(self, path: str, kind: str, clips: np.ndarray | None = None) -> Part:
        """An id goes to the first row that has it. `clips` stand in for those that were added."""
        pool, clips = self._pool, self.added() if clips is None else clips
        named = chained([pool.paths(clips), np.array(self._mentioned)])
        claims = [row for row in self.failed if row.id]
        lines = np.array(self._lines + array("i", (row.line if row.file == self._file else _LAST for row in claims)))
        order, late = np.argsort(lines, kind="stable").astype(np.int32), np.empty(len(lines), bool)
        late[order] = repeated(chained([pool.ids(clips), hashes(row.id for row in claims)])[order])

        twice = np.flatnonzero(late[: len(clips)])
        for clip, line in zip(pool.read(clips[twice]), lines[twice].tolist(), strict=True):
            self.fail(ClipError("duplicate id", f"an earlier row is also {clip.id!r}; rename or remove one"), line)
        nameless = [*(row for row in self.failed if not row.id), *compress(claims, late[len(clips) :])]
        failures = [_failure(row, row.id) for row in sorted(compress(claims, ~late[len(clips) :]))]
        bad_lines = [_failure(row, None) for row in sorted(nameless, key=lambda row: row[:2])]
        order = order[order < len(clips)]
        return Part(path, kind, clips[order[~late[order]]], failures, bad_lines, named, self._folders)


def _failure(row: _FailedRow, id: str | None) -> Failure:
    name = printable(row.file)
    detail = f"{name}, line {row.line}: {printable(row.detail)}"
    return Failure(id or f"{os.path.basename(name)}:{row.line}", row.cause, detail)
