"""The rows of a table or list become clips."""

import os
from array import array
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np
from msgspec.structs import replace

from melmill.corpus.block import Block
from melmill.corpus.cells import CellTypes
from melmill.corpus.clip import Clip
from melmill.corpus.folder import all_audio, is_audio, split_extension, without_audio_extension
from melmill.corpus.folder_names import has_role, speaker_of
from melmill.corpus.hashes import hashes, shared
from melmill.corpus.part import Part, Rows, id_prefix
from melmill.corpus.pool import Pool
from melmill.corpus.seconds import span_id
from melmill.corpus.table import Table
from melmill.corpus.text import printable
from melmill.corpus.times import Times, parse_channel, set_aside_times_of_cut_clips
from melmill.errors import ClipError
from melmill.locations import files

AMBIGUOUS = "ambiguous columns"

_FOLDERS = 1 << 14  # whose ids and speakers are remembered


def read_table(table: Table, root: str, pool: Pool) -> Part:
    """Rows without an id are named by their audio's path below `root`."""
    if table.doubt:
        raise table.ask_for_columns(AMBIGUOUS, table.doubt)
    set_aside_times_of_cut_clips(table)
    reader = _Reader(table, root, pool)
    for block in table.source():
        reader.read(block)
    part = reader.rows.part(table.path, table.kind, reader.ids.told_apart(pool, reader.rows.added()))
    part.files, part.headless, part.columns_given = table.files, table.headless, table.given
    return part


class _Reader:
    def __init__(self, table: Table, root: str, pool: Pool) -> None:
        self._table, self._types, self._times = table, pool.types, Times(table)
        self._conventions = _ListConventions(table, root) if table.headless else None
        self.rows = Rows(pool, table.path)
        self.ids = _IdsFromPaths(table.locate.base if table.columns.common_voice else root)

    def read(self, block: Block) -> None:
        locate, columns, rows = self._table.locate, block.columns, self.rows
        for line, error, audio in block.bad:
            rows.fail(error, line)
            if audio:
                rows.mention(locate, audio)
        if not block.lines:
            return
        ids, names = block.labels(columns.id), block.audio_names()
        paths = locate.plain(names) or block.each(locate, names)
        starts, ends, longest = self._times.spans(block, paths)
        channels = block.labels(columns.channel)
        channels = block.each(parse_channel, channels) if columns.channel else channels
        speakers, texts = block.labels(columns.speaker), block.labels(columns.text)
        if block.errors:
            for at, error in block.errors.items():
                if error.cause == "bad time":
                    error = ClipError(error.cause, f"{error.detail}. For columns that are not times, use --columns")
                rows.fail(error, block.lines[at], id=ids[at])
                if paths[at]:
                    rows.name(paths[at])
            block.bad = []
            block.keep([at not in block.errors for at in range(len(paths))])
            self.read(block)
            return

        extras = _extras(block, self._table.delimiter, self._types)
        if self._conventions:
            self._conventions.complete(names, ids, paths, speakers, texts, extras)
        ids = self.ids.complete(ids, paths, starts, ends, channels)
        clips = map(Clip, ids, paths, speakers, texts, starts, ends, repeat(False), channels, extras, longest)
        rows.add(block.lines, list(clips))


def _extras(block: Block, delimiter: str | None, types: CellTypes) -> list[Any]:
    """Each row's further columns, or None."""
    if not (names := block.columns.extra):
        return [None] * len(block.lines)
    typed = types.kept if delimiter is None else partial(types.typed, decimal_comma=delimiter == ";")
    extras: list[dict[str, Any]] = [{} for _ in block.lines]
    for name in names:
        unnamed = delimiter is not None and name.startswith("column ")
        for extra, cell in zip(extras, typed(name, block.cells[name]), strict=True):
            if not unnamed or cell is not None:
                extra[name] = cell
    return [extra or None for extra in extras]


class _IdsFromPaths:
    """Each path below `root` without its extension, and with whatever else it takes to tell the clips apart."""

    def __init__(self, root: str) -> None:
        self._root = os.path.join(root, "")
        self._prefix = lru_cache(_FOLDERS)(partial(id_prefix, root=self._root))
        self._made, self._stems, self._channels = array("b"), array("q"), array("h")

    def complete(
        self, ids: list[Any], paths: list[str], starts: Sequence[Any], ends: Sequence[Any], channels: Sequence[Any]
    ) -> list[str]:
        """Give ids to the rows that have none."""
        if all(ids):
            self._made.frombytes(bytes(len(ids)))
            return ids
        made = [not id for id in ids]
        stems = without_audio_extension(self._names(paths))
        self._made.frombytes(bytes(made))
        self._stems.frombytes(hashes(stems)[made].tobytes())
        self._channels.frombytes(np.array([-1 if c is None else c for c in channels], np.int16)[made].tobytes())
        if any(starts) or any(ends):
            stems = list(map(_with_span, stems, starts, ends))
        return [id or stem for id, stem in zip(ids, stems, strict=True)]

    def told_apart(self, pool: Pool, clips: np.ndarray) -> np.ndarray:
        """Add the extension where files differ in nothing else, and the channel where a file's rows do."""
        made, channels = np.array(self._made, bool), np.array(self._channels)
        paths = pool.paths(clips[made])
        extension, channel = shared(np.frombuffer(self._stems, np.int64), paths), shared(paths, channels)
        clips[made] = pool.changed(clips[made], extension | channel, self._longer, extension, channel)
        return clips

    def _longer(self, clip: Clip, extension: bool, channel: bool) -> Clip:
        names = self._names([clip.path])
        id = (names if extension else without_audio_extension(names))[0]
        id += f"_ch{clip.channel}" if channel and clip.channel is not None else ""
        return replace(clip, id=_with_span(id, clip.start, clip.end))

    def _names(self, paths: list[str]) -> list[str]:
        root, cut = self._root, len(self._root)
        names = [(path[cut:] if path.startswith(root) else self._outside(path)) or "/" for path in paths]
        return names if "".join(names).isascii() else list(map(printable, names))

    def _outside(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        return self._prefix(folder + "/") + name


def _with_span(id: str, start: float | None, end: float | None) -> str:
    return span_id(id, start, end) if start or end else id


class _ListConventions:
    """What a list with no header leaves unsaid: its speakers are folders and, with bars, its names are ids."""

    def __init__(self, table: Table, root: str) -> None:
        self._table, self._root, self._folder = table, root, os.path.dirname(table.path) + "/"
        self._prefix = lru_cache(_FOLDERS)(partial(id_prefix, root=self._folder))
        self._speaker = lru_cache(_FOLDERS)(lambda folder: self._speaker_in(folder + "/"))

    def complete(self, names: list[str], *columns: list[Any]) -> None:
        """Fill in the columns of ids, paths, speakers, texts and extras."""
        table, (ids, paths, speakers, texts, extras) = self._table, columns
        if table.columns.speaker is None and table.known is None:
            speakers[:] = [self._speaker(path.rpartition("/")[0]) for path in paths]
        if table.is_bar_list and not table.columns.start and not table.columns.channel:
            if not all_audio(paths):
                paths[:] = [path if is_audio(path) or files.is_file(path) else path + ".wav" for path in paths]
            moved = bool(table.locate.dropped)
            ids[:] = [
                id or (self._id_of(path) if moved or name[0] in "/.~" or "\\" in name else stem)
                for id, name, stem, path in zip(ids, names, without_audio_extension(names), paths, strict=True)
            ]
        if "raw_text" in table.names and not all(texts):
            for at, extra in enumerate(extras):
                if extra and not texts[at]:  # a row that needed no normalising
                    texts[at], extras[at] = extra.pop("raw_text", None) or None, extra or None

    def _id_of(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        return self._prefix(folder + "/") + split_extension(printable(name))[0]

    def _speaker_in(self, folder: str) -> str | None:
        """The audio's folder. That of a `metadata.csv` is one speaker, named by its whole path below the source."""
        if self._table.stem != "metadata" and _without_roles(folder) != _without_roles(self._folder):
            return speaker_of(folder)
        own = _without_roles(self._folder)
        return printable(own[len(self._root) : -1]) if len(own) > len(self._root) else speaker_of(own)


def _without_roles(folder: str) -> str:
    names = folder.split("/")[:-1]
    while names and has_role("/".join(names[:-1]), names[-1]):
        names.pop()
    return "/".join(names) + "/"
