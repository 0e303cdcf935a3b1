"""Rows that hold their audio, as those of Parquet files and of Hugging Face's datasets do, become clips."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from melmill.corpus.block import Block, label
from melmill.corpus.clip import UNUSED, Failure
from melmill.corpus.columns import IGNORED, find_columns, given_names
from melmill.corpus.disk import Disk
from melmill.corpus.folder import Folder, Names, is_audio, split_extension
from melmill.corpus.folder_names import split_in
from melmill.corpus.hashes import chained, hashes, repeated, shared
from melmill.corpus.locate import Locator
from melmill.corpus.manifest import AMBIGUOUS, read_table
from melmill.corpus.namesakes import Namesakes
from melmill.corpus.objects import as_json
from melmill.corpus.part import Part
from melmill.corpus.pool import Pool
from melmill.corpus.recognise import has_usual_name
from melmill.corpus.sniff import find_text
from melmill.corpus.table import Table
from melmill.corpus.text import printable, unreadable
from melmill.corpus.times import set_aside_times_of_cut_clips
from melmill.corpus.unpacked import Copies, list_together, problems_of, some_of
from melmill.errors import ClipError
from melmill.locations import files, known
from melmill.locations.names import is_table

if TYPE_CHECKING:
    import pyarrow as pa

# Cells that each row is given: where its audio is, the name of the file that this was, and an id if it has no other.
PATH, NAME, SPARE = "file_name", "\0name", "\0spare"
_SAMPLED = 100  # rows
_HUB_SHARD = re.compile(r"/data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\Z")
_ONE_OF = re.compile(r"(.*-)(\d{5})(-of-(\d{5}))\b.*")
_SAVED = ("state.json", "dataset_info.json", "dataset_dict.json")  # by `save_to_disk`
_NAME_THEM = "Name each column in order with --columns (columns= in Python), with - for one to leave out"


class Embedded:
    """Reads tables of such rows. `columns` are the user's names for the columns of any that has as many."""

    def __init__(self, columns: Sequence[str] | None, pool: Pool) -> None:
        self.given, self._pool, self.disk = given_names(columns) if columns is not None else (), pool, Disk()
        self.named: set[str] = set()  # the files that rows name, in place of holding them
        self._cut: dict[tuple[str, ...], dict[str, str]] = {}  # for tables alike, new names for their times

    def read(self, path: str, kind: str, blocks: Callable[[], Iterable[Block]], split: str | None, given: bool) -> Part:
        table = Table(path, source=lambda: _with_ids(blocks), corpus=kind, given=given)
        for block in islice(table.source(), 1):
            table.sample, table.names = [block], tuple(block.cells)
            block.keep([at < _SAMPLED for at in range(len(block.lines))])
        table.locate = Locator(path, [], self.disk)
        if not table.columns.text and not given:
            find_text(table, {name: table.values(name) for name in table.columns.extra})
        if table.doubt:
            raise ClipError(AMBIGUOUS, printable(f"{path}: {table.doubt}. {_NAME_THEM}"))
        if (names := table.names) not in self._cut:  # which takes a look at some audio
            set_aside_times_of_cut_clips(table)
            self._cut[names] = {old: new for old, new in zip(names, table.names, strict=True) if old != new}
        else:
            table.rename(self._cut[names])
        if split and "split" not in map(str.lower, names):
            table.edit(lambda block: block.cells.setdefault("split", [split] * len(block.lines)))
        table.given = True  # nothing is left to find out
        part = read_table(table, os.path.dirname(path), self._pool)
        part.columns_given = given
        return part

    def read_file(self, path: str, split: str | None) -> Part | None:
        """None if it has no column of audio, or is a manifest of files."""
        from melmill.locations.tables import member_name

        table: Any = known.container(real := files.real(path))
        if table is None or (first := next(table.batches(), None)) is None:
            return None
        rows = ArrowRows(path, first.schema, self.given)
        cells = [batch.column(rows.audio) for batch in table.batches()]
        named = [name for each in cells if each.field("held").false_count for name in _not_held(each)]
        if len(named) == sum(map(len, cells)) and path.lower().endswith(".parquet") and has_usual_name(path):
            return None
        locate, stem = (
            Locator(path, named, self.disk).or_by_name(),
            printable(split_extension(os.path.basename(path))[0]),
        )

        def blocks() -> Iterator[Block]:
            first = 0
            for batch in table.batches():
                numbers = range(first, first := first + len(batch))
                paths = [f"{real}/{member_name(rows.audio, number)}" for number in numbers]
                yield rows.block(batch, numbers, paths, [f"{stem}/{number}" for number in numbers], located)

        def located(name: str) -> str:
            self.named.add(found := locate(name))
            return found

        kind = "Arrow with audio" if path.lower().endswith(".arrow") else "Parquet with audio"
        return self.read(path, kind, blocks, split, rows.are_given)


def _not_held(cells: "pa.StructArray") -> list[str]:
    return [cell["path"] or "" for cell in cells.to_pylist() if not cell["held"]]


class ArrowRows:
    """Makes blocks of batches in the form of `tables.described`."""

    def __init__(self, path: str, schema: "pa.Schema", given: tuple[str, ...]) -> None:
        from melmill.locations.tables import hub_features, listed_audio

        audio, self._features = listed_audio(schema), hub_features(schema)
        self.are_given = len(given) == len(schema.names)
        self._names = dict(zip(schema.names, given if self.are_given else schema.names, strict=True))
        meant = find_columns(given).audio if self.are_given else "audio"
        chosen = [name for name in audio if self._names[name] == meant] or audio
        if len(chosen) > 1:
            problem = f"any of {', '.join(audio)} could be the audio, among {','.join(schema.names)}"
            raise ClipError(AMBIGUOUS, printable(f"{path}: {problem}. {_NAME_THEM} and `path` for the audio"))
        self.audio = chosen[0]
        empty = {field.name for field in schema if str(field.type) == "null"}
        self._kept = [name for name, new in self._names.items() if new != IGNORED and name not in {*audio, *empty}]

    def block(
        self, batch: Any, numbers: range, paths: list[str], spares: list[str], locate: Callable[[str], str]
    ) -> Block:
        """`paths` are those of the audio that rows hold."""
        cells = as_json(batch.select(self._kept).to_pydict())
        cells = {self._names[name]: labelled(column, self._features.get(name)) for name, column in cells.items()}
        audio = batch.column(self.audio)
        names = audio.field("path").to_pylist()
        for at in (at for at, is_held in enumerate(audio.field("held").to_pylist()) if not is_held):
            paths[at] = names[at] or ""
            with suppress(ClipError):  # its row fails with the reason
                paths[at] = locate(paths[at])
        if not self.are_given and (channel := find_columns(tuple(cells)).channel):  # that which it was taken from
            cells[f"source_{channel}"] = cells.pop(channel)
        return with_audio(Block(range(numbers.start + 1, numbers.stop + 1), cells), paths, names, spares)


def labelled(cells: Any, feature: Any) -> Any:
    """The names of a ClassLabel's numbers."""
    while isinstance(feature, dict) and "feature" in feature:  # a list of them
        feature = feature["feature"]
    if not isinstance(feature, dict) or feature.get("_type") != "ClassLabel" or not (names := feature.get("names")):
        return cells
    if isinstance(cells, list):
        return [labelled(cell, feature) for cell in cells]
    return (names[cells] if 0 <= cells < len(names) else None) if type(cells) is int else cells


def with_audio(block: Block, paths: Sequence[str], names: Sequence[Any], spares: Sequence[str]) -> Block:
    """Any other column of paths tells only where the audio came from."""
    if "__key__" in block.cells:
        block.cells = _of_samples(block.cells)
    while column := block.columns.audio:
        cells = block.cells[f"source_{column}"] = block.cells.pop(column)
        names = [name or cell for name, cell in zip(names, cells, strict=True)]
    block.cells |= {PATH: paths, NAME: list(map(_as_id, names)), SPARE: spares}
    return block


def _of_samples(cells: dict[str, Any]) -> dict[str, Any]:
    """WebDataset's samples, with the columns that their shards would give."""
    notes = [each if isinstance(each, dict) else {} for each in cells.get("json", ())]
    noted = {name: [each.get(name) for each in notes] for name in dict.fromkeys(chain.from_iterable(notes))}
    own = {"text" if name == "txt" else name: column for name, column in cells.items() if not name.startswith("__")}
    own.pop("json", None)
    return noted | {"id": cells["__key__"]} | own


def _as_id(name: Any) -> str | None:
    """A file's name, with its folders unless they are those of some other machine."""
    if not isinstance(name, str):
        return None
    name = name.partition("::")[0].replace("\\", "/")  # as in zip://a.wav::https://...
    if name.startswith(("/", ".", "~")) or ":/" in name:
        name = name.partition("?")[0].rpartition("/")[2]
    return printable(split_extension(name)[0] if is_audio(name) else name).strip() or None


def _with_ids(blocks: Callable[[], Iterable[Block]]) -> Iterator[Block]:
    """A row's id is its own, else the name of its audio if no other row has that, else its spare one.

    A column in which many ids recur is of something else, such as the sentence that was read.
    """
    own, named = [], []
    for block in blocks():
        own.append(hashes(str(id) for id in block.cells.get(block.columns.id or "", ()) if id is not None))
        named.append(hashes(block.cells[NAME]))
    has_ids, twice = 10 * repeated(chained(own)).sum() <= max(10, sum(map(len, own))), iter(shared(chained(named)))
    for block in blocks():
        column, names, spares = block.columns.id, block.cells.pop(NAME), block.cells.pop(SPARE)
        ids = block.cells.pop(column) if column else [None] * len(names)
        if not has_ids:
            block.cells[f"source_{column}"] = ids
        usable = (label(id, column) if has_ids and not isinstance(id, list | dict) else None for id in ids)
        rows = zip(usable, names, spares, twice, strict=False)
        block.cells["id"] = [id or (not is_shared and name) or spare for id, name, spare, is_shared in rows]
        yield block


def split_of_table(path: str, folder: Folder) -> str | None:
    """By its name, as in `train-00000-of-00004.parquet`, or by its folder's."""
    home, name = os.path.split(path)
    if split := split_in(split_extension(name)[0].lower()) or folder.split:
        return split
    if folder.prefix and files.is_file(os.path.dirname(home) + "/dataset_dict.json"):
        return split_in(os.path.basename(home).lower()) or printable(os.path.basename(home))
    if folder.prefix and re.fullmatch(r"\d+\.parquet", name):  # as the hub converts a dataset
        return split_in(os.path.basename(home).lower())
    return found[1] if (found := _HUB_SHARD.search(path)) and found[1] not in ("data", "shard", "part") else None


class Tables:
    """The tables of a tree that hold audio. They, and any files that they name, are taken out of its folders."""

    def __init__(self, folders: Sequence[Folder], copies: Copies, columns: Sequence[str] | None, pool: Pool) -> None:
        self.parts: list[Part] = []
        self.failures: list[Failure] = []
        self.unreadable: list[str] = []
        self._copies, self._pool, self._reader = copies, pool, Embedded(columns, pool)
        found = [(folder, names) for folder in folders if (names := _tables_in(folder))]
        list_together({files.real(folder.path + name): None for folder, names in found for name in names})
        for folder, names in found:
            if taken := {name for name in names if self._take(folder, name)}:
                taken.update(_SAVED, filter(is_table, folder.others) if _SAVED[0] in folder.others else ())
                self._note_absent(folder, taken)
                folder.others = Names(name for name in folder.others if name not in taken)
        for folder in folders if self._reader.named else ():
            folder.audio = Names(name for name in folder.audio if folder.path + name not in self._reader.named)

    def _take(self, folder: Folder, name: str) -> bool:
        path, id, named = folder.path + name, folder.prefix + printable(name), len(self._reader.named)
        try:
            if (table := known.container(files.real(path))) is None:
                return False
            part = self._reader.read_file(path, split_of_table(path, folder))
            if table.contents.fault:
                self.unreadable.append(path)
                if part is None and self._copies.any_loose:  # it may be a manifest, or nothing to do with them
                    return False
                self.failures += problems_of(table, id)
                if part is None:
                    return True
        except (OSError, ClipError) as error:
            problem = error if isinstance(error, ClipError) else unreadable(path, error)
            self.failures.append(Failure(id, problem.cause, problem.detail))
            self.unreadable.append(path)
            return isinstance(error, ClipError) or not has_usual_name(path)
        if part and self._copies.any_loose and len(self._reader.named) == named and self._is_copy(part, folder):
            why = "holds recordings that are also files here, and those are read; give it as SOURCE to read it"
            self.failures.append(Failure(id, UNUSED, printable(f"{path} {why}")))
        elif part:
            self.parts.append(part)
        return part is not None

    def _note_absent(self, folder: Folder, taken: set[str]) -> None:
        """People download just some of a repository's shards, but a saved dataset that lacks one is broken."""
        series = defaultdict(set)
        for found in filter(None, map(_ONE_OF.fullmatch, folder.others)):
            if found[0] in taken:
                series[f"{found[1]}*{found[3]}", int(found[4])].add(found[2])
        for (name, total), there in sorted(series.items()):
            if len(there) < total:
                detail = f"{folder.path}{name} lacks {total - len(there):,} of its shards; copy or download the rest"
                cause = "missing file" if _SAVED[0] in folder.others else UNUSED
                self.failures.append(Failure(folder.prefix + printable(name), cause, printable(detail)))

    def _is_copy(self, part: Part, folder: Folder) -> bool:
        clips = list(self._pool.read(np.array(some_of(part.clips.tolist()), np.int32)))
        places = [folder.path, folder.path.removesuffix(folder.prefix)]
        found = (self._copies.has(clip.id, places, partial(files.content, clip.path)) for clip in clips)
        return 2 * sum(found) >= len(clips) > 0


def _tables_in(folder: Folder) -> list[str]:
    """Not those about one recording, nor what `datasets` leaves beside the files of a saved dataset."""
    if not (names := [name for name in filter(is_table, folder.others) if name not in folder.broken]):
        return []
    if _SAVED[0] in folder.others:
        with suppress(OSError, ValueError, KeyError, TypeError):
            saved = {each["filename"] for each in json.loads(files.read_bytes(folder.path + _SAVED[0]))["_data_files"]}
            return [name for name in names if name in saved]
    media = Namesakes([folder])
    return [name for name in names if not name.startswith("cache-") and not media.exactly(name.partition(".")[0])]
