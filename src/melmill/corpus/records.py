"""Clips that a program hands over: a Hugging Face dataset, or records with bytes or arrays."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from melmill.backlog import Backlog, batches
from melmill.corpus.block import Block
from melmill.corpus.columns import find_columns, given_names
from melmill.corpus.combine import merged
from melmill.corpus.embedded import ArrowRows, Embedded, labelled, with_audio
from melmill.corpus.objects import as_json
from melmill.corpus.pool import Draft, Pool
from melmill.errors import ClipError, CorpusError
from melmill.locations.arrays import RATE_NAMES, wav_of
from melmill.locations.memory import Held
from melmill.locations.names import MEMORY, as_path
from melmill.locations.status import unreadable

_AT_ONCE = 16  # rows of a dataset, with their audio
_FIELDS: dict[str, Callable[[bytes], Any]] = {"txt": bytes.decode, "json": msgspec.json.decode, "cls": int}
_FORMS = "give `audio` as a file's bytes, a path, or an array with its `sampling_rate`"


class _Rows(msgspec.Struct):
    first: int
    cells: dict[str, Any]


class Records:
    """One pass over what was given, which may not allow a second. Its audio can be read while `held` lives."""

    def __init__(self, source: Any, columns: Sequence[str] | None) -> None:
        self.held, self._seen = Held(), Counter[str]()
        self._given = given_names(columns) if columns is not None else ()
        self._are_given = False
        splits = _splits(source)
        if not all(isinstance(each, Iterable) and not isinstance(each, str | bytes) for each in splits.values()):
            raise CorpusError("the source must be a path, a dataset, or a list of paths or of records")
        try:
            self._splits = {split and str(split): self._listed(rows) for split, rows in splits.items()}
        except ClipError as error:
            raise CorpusError(str(error)) from None

    def read(self, pool: Pool) -> Draft:
        reader, parts = Embedded(None, pool), []
        try:
            for split, rows in self._splits.items():
                blocks = partial(_blocks, rows)
                parts.append(reader.read(f"{MEMORY}/{split or 'records'}", "records", blocks, split, self._are_given))
        except ClipError as error:
            raise CorpusError(str(error)) from None
        return Draft(Path(MEMORY), "records", *merged(parts, MEMORY + "/", pool))

    def _listed(self, rows: Any) -> Backlog[_Rows]:
        listed, datasets = Backlog(_Rows), sys.modules.get("datasets")
        if datasets and isinstance(rows, datasets.Dataset) and rows.format["type"] != "custom":
            blocks = self._of_dataset(rows)
        elif datasets and isinstance(rows, datasets.IterableDataset) and rows.features:
            blocks = self._of_records(rows.decode(False).with_format(None), rows.features.to_dict())
        else:
            blocks = self._of_records(rows, {})
        for block in blocks:
            listed.append(_Rows(block.lines[0], block.cells))
        return listed

    def _of_dataset(self, dataset: Any) -> Iterator[Block]:
        """Its audio stays where it is, and is not decoded by `datasets`."""
        from melmill.locations.tables import audio_columns, audio_of, described

        schema, table, rows, first = dataset.features.arrow_schema, dataset.with_format("arrow"), None, 0
        if not audio_columns(schema):
            yield from self._of_records(dataset.with_format(None), dataset.features.to_dict())
            return
        for batch in table.iter(_AT_ONCE):
            listed = described(schema, batch, {})
            rows = rows or ArrowRows("the dataset", listed.schema, self._given)
            column, self._are_given = rows.audio, rows.are_given
            numbers = range(first, first := first + len(batch))
            paths = [
                self._hold(partial(audio_of, batch, column, at), partial(_read_again, table, column, number))
                for at, number in enumerate(numbers)
            ]
            yield rows.block(listed, numbers, paths, list(map(self._spare, paths)), _file)

    def _of_records(self, records: Iterable[Any], features: dict[str, Any]) -> Iterator[Block]:
        first = 1
        for some in batches(self._row(record, features) for record in records):
            for names, group in groupby(some, lambda row: tuple(row[0])):
                cells, paths, files = zip(*group, strict=True)
                lines = range(first, first := first + len(cells))
                block = Block(lines, {name: [row[name] for row in cells] for name in names})
                yield with_audio(block, paths, files, list(map(self._spare, paths)))

    def _row(self, record: Any, features: dict[str, Any]) -> tuple[dict[str, Any], str, Any]:
        """Its plain cells, the path of its audio, and that of the file that this was."""
        cells = {str(name): cell for name, cell in record.items()} if isinstance(record, Mapping) else {"audio": record}
        audio = cells.pop(_audio_key(cells), None)
        if "__key__" in cells:
            cells |= _decoded_fields(cells)
        inside = audio if isinstance(audio, Mapping) else {}
        name = inside.get("path")
        rate = next((each[key] for each in (inside, cells) for key in RATE_NAMES if each.get(key) is not None), None)
        if inside:
            audio = next((inside[key] for key in ("array", "bytes", "path") if inside.get(key) is not None), None)
        if isinstance(audio, str | os.PathLike):
            path = _file(name := os.fspath(audio))
        else:
            path = self._hold(partial(_bytes_of, audio, rate))
        plain = {key: labelled(_plain(cell), features.get(key)) for key, cell in cells.items() if _is_plain(cell)}
        return plain, path, name and str(name)

    def _hold(self, read: Callable[[], bytes], again: Callable[[], bytes] | None = None) -> str:
        try:
            audio = read()
        except OSError as error:
            return self.held.refuse(error.strerror or str(error))
        return self.held.add(audio, again)

    def _spare(self, path: str) -> str:
        """Unlike a row's number, a hash of its audio stays the same when a dataset is filtered or shuffled."""
        self._seen[name := os.path.basename(path)] += 1
        return name if self._seen[name] == 1 else f"{name}_{self._seen[name]}"


def _splits(source: Any) -> Mapping[Any, Any]:
    """A dictionary holds splits, or else columns, as `Dataset.from_dict` takes them."""
    if not isinstance(source, Mapping):
        return {None: source}
    if not find_columns(tuple(map(str, source))).audio:
        return source
    lengths = {
        len(each) if isinstance(each, Sized) and not isinstance(each, str | bytes) else -1 for each in source.values()
    }
    if len(lengths) > 1 or -1 in lengths:
        raise CorpusError("the source's columns must be lists of one length; put a single record in a list")
    return {None: (dict(zip(source, row, strict=True)) for row in zip(*source.values(), strict=True))}


def _blocks(rows: Backlog[_Rows]) -> Iterator[Block]:
    for at in range(len(rows)):
        cells = dict((each := rows[at]).cells)
        yield Block(range(each.first, each.first + len(next(iter(cells.values())))), cells)


def _read_again(table: Any, column: str, row: int) -> bytes:
    from melmill.locations.tables import audio_of

    return audio_of(table[row : row + 1], column, 0)


def _file(name: str) -> str:
    return name if not name or "://" in name else os.path.abspath(os.path.expanduser(as_path(name)))


def _decoded_fields(sample: dict[str, Any]) -> dict[str, Any]:
    """The texts of a WebDataset's sample, which its library hands over as bytes."""
    decoded: dict[str, Any] = {}
    for name, decode in _FIELDS.items():
        try:
            decoded |= {name: decode(sample[name])} if isinstance(sample.get(name), bytes) else {}
        except ValueError as error:
            raise CorpusError(f"{sample['__key__']}.{name} cannot be read ({error}); give the shards' paths") from None
    return decoded


def _audio_key(cells: dict[str, Any]) -> str:
    """Audio that is held goes before a path."""
    from melmill.locations.tables import AUDIO_NAME

    named = [key for key in cells if AUDIO_NAME.fullmatch(key.lower()) or key in ("bytes", "array", "samples", "data")]
    held = [key for key in named if cells[key] is not None and not isinstance(cells[key], str | int | float)]
    return "audio" if "audio" in held or not cells else next(iter(held), find_columns(tuple(cells)).audio or "audio")


def _bytes_of(audio: Any, rate: Any) -> bytes:
    if isinstance(audio, bytes | bytearray | memoryview):
        return bytes(audio)
    if hasattr(audio, "get_all_samples"):  # torchcodec's decoder
        audio, rate = (samples := audio.get_all_samples()).data, samples.sample_rate
    elif hasattr(audio, "read"):
        return _bytes_of(audio.read(), None)
    elif isinstance(audio, tuple) and len(audio) == 2:
        audio, rate = audio if hasattr(audio[0], "__len__") else audio[::-1]
    if audio is None or isinstance(audio, str) or not hasattr(audio, "__len__"):
        raise unreadable(f"its record has no audio; {_FORMS}")
    return wav_of(audio.detach().cpu() if hasattr(audio, "detach") else audio, rate)


def _is_plain(cell: Any) -> bool:
    """Unlike a picture or an array of features."""
    if isinstance(cell, list | tuple):
        return not any(isinstance(each, float) or not _is_plain(each) for each in cell[:1])
    if isinstance(cell, Mapping):
        return all(map(_is_plain, cell.values()))
    return not isinstance(cell, bytes | bytearray | memoryview) and not getattr(cell, "ndim", 0)


def _plain(cell: Any) -> Any:
    return as_json(cell, lambda other: other.item() if hasattr(other, "item") else str(other))
