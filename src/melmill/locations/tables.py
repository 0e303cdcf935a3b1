"""Parquet and Arrow files with audio in a column. Each cell of it is a member, called `COLUMN/ROW`."""

import json
import os
import re
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from melmill.locations.archive import cut_off, not_known
from melmill.locations.arrays import RATE_NAMES, wav_of
from melmill.locations.container import Container, Reader, Watch
from melmill.locations.contents import Contents, Member, Texts
from melmill.locations.status import unreadable

AUDIO_NAME = re.compile(r"(?:.*_)?(?:audio|wav|wave|waveform|speech|sound|flac|mp3|opus|ogg)(?:_bytes|_data|_array)?")
_LISTED = pa.struct({"path": pa.string(), "held": pa.bool_()})  # what a listing has of a cell of audio
_AT_ONCE = 4 << 20  # bytes of audio
_ROWS = 1024  # of other columns
_LEAST_AUDIO = 256  # bytes


def member_name(column: str, row: int) -> str:
    return f"{quote(column, safe='').replace('.', '%2E')}/{row}"


def hub_features(schema: pa.Schema) -> dict[str, Any]:
    """What Hugging Face's datasets noted of each column."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {name: feature for name, feature in features.items() if isinstance(feature, dict)}
    return {}


def audio_columns(schema: pa.Schema) -> list[str]:
    features, found = hub_features(schema), []
    for field in schema:
        named, inside = AUDIO_NAME.fullmatch(field.name.lower()) is not None, _fields(field.type)
        if "bytes" in inside and _is_binary(inside["bytes"]):
            kind = features.get(field.name, {}).get("_type")
            is_audio = kind in ("Audio", "Video") or (kind is None and not re.search("im(a?g|age)", field.name.lower()))
        elif inside:
            is_audio = "array" in inside and (named or any(name in inside for name in RATE_NAMES))
        else:
            has_rate = field.name == "audio" or bool(_rate_columns(schema, field.name))  # and so is no list of tokens
            is_samples = _is_numbers(field.type) and has_rate
            is_audio = (named or field.name in ("bytes", "array", "samples")) and (_is_binary(field.type) or is_samples)
        found += [field.name] * is_audio
    return found


def plain_columns(schema: pa.Schema) -> list[str]:
    """Those that say something of a clip, unlike pictures and features."""
    left_out = set(audio_columns(schema))
    with suppress(ValueError, KeyError):  # the export's own
        left_out.update(name for name in json.loads((schema.metadata or {})[b"melmill"]))
    return [field.name for field in schema if field.name not in left_out and _is_plain(field.type)]


def audio_of(batch: Any, column: str, row: int) -> bytes:
    """A cell of a batch or table, as a file's bytes."""
    cell = batch.column(column)[row]
    inside = _fields(cell.type) if cell.is_valid else {}
    rates = [cell[name] for name in RATE_NAMES if name in inside]
    if inside:
        cell = cell["bytes" if "bytes" in inside else "array"]
    if not cell.is_valid:
        raise unreadable("its row holds no audio")
    if _is_binary(cell.type):
        return cell.as_py()
    rates += (batch.column(name)[row] for name in _rate_columns(batch.schema, column))
    return wav_of(_samples(cell.values), rates[0].as_py() if rates else None)


def _samples(values: pa.Array) -> Any:
    """Here and below, Arrow's own conversions are avoided, since they import pandas wherever that is installed."""
    if values.null_count:
        raise unreadable("some of its samples are null")
    return [_samples(each.values) for each in values] if values.type.num_fields else np.from_dlpack(values)


def _present(cells: pa.Array) -> np.ndarray:
    return np.array(cells.is_valid().to_pylist(), bool) if cells.null_count else np.ones(len(cells), bool)


def _rate_columns(schema: pa.Schema, column: str) -> list[str]:
    return [name for name in dict.fromkeys([f"{column}_sample_rate", *RATE_NAMES]) if name in schema.names]


def _fields(kind: pa.DataType) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in kind} if pa.types.is_struct(kind) else {}


def _is_binary(kind: pa.DataType) -> bool:
    return "binary" in str(kind) and not kind.num_fields


def _is_numbers(kind: pa.DataType) -> bool:
    if "list<" not in str(kind) or pa.types.is_struct(kind) or not kind.num_fields:
        return False
    inner = kind.field(0).type
    return pa.types.is_floating(inner) or pa.types.is_integer(inner) or _is_numbers(inner)


def _is_plain(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType) or _is_binary(kind):
        return False
    if _is_numbers(kind):
        return pa.types.is_integer(kind.field(0).type)
    return all(_is_plain(kind.field(at).type) for at in range(kind.num_fields))


def described(schema: pa.Schema, batch: Any, held: dict[str, Any]) -> pa.RecordBatch:
    """Rows as a listing has them: audio as its path and whether it is `held`, and nulls for what is not plain."""
    audio, plain, columns = audio_columns(schema), plain_columns(schema), []
    for name in schema.names:
        cells = batch.column(name) if name in batch.schema.names else pa.nulls(len(batch))
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        if name in audio:
            inside = dict(zip(_fields(cells.type), cells.flatten(), strict=True)) if _fields(cells.type) else {}
            there = _present(inside["bytes"]) if "bytes" in inside else held.get(name, np.ones(len(batch), bool))
            paths = inside.get("path", pa.nulls(len(batch), pa.string()))
            bits = pa.py_buffer(np.packbits(there, bitorder="little"))
            flags = pa.Array.from_buffers(pa.bool_(), len(batch), [None, bits])
            paths = paths if paths.type == pa.string() else paths.cast(pa.string())
            cells = pa.StructArray.from_arrays([paths, flags], fields=list(_LISTED))
        elif name not in plain:
            cells = pa.nulls(len(batch))
        columns.append(cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells)
    return pa.RecordBatch.from_arrays(columns, schema.names, metadata=schema.metadata)


def listed_audio(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if field.type == _LISTED]


class Table(Container):
    """Its listing's `texts` are its other columns, as an Arrow stream."""

    _MARKS: tuple[bytes, ...]

    @abstractmethod
    def _described(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Batches for the listing, each with the number of its part. None, if no column holds audio."""

    @abstractmethod
    def _batches(self, part: int, column: str) -> Iterator[pa.RecordBatch]:
        """The audio, from the start of a part."""

    def batches(self) -> Iterator[pa.RecordBatch]:
        if len(self.contents.texts):
            yield from pa.ipc.open_stream(pa.py_buffer(self.contents.texts))

    def _list(self, watch: Watch | None) -> Contents:
        contents, texts, writer, rows = Contents(), Texts(), None, 0
        try:
            for part, batch in self._described():
                batch.validate(full=True)
                contents.starts += [rows] * (part + 1 - len(contents.starts))
                writer = writer or pa.ipc.new_stream(texts, batch.schema)
                writer.write_batch(batch)
                rows += len(batch)
        except (OSError, ValueError, pa.ArrowException) as error:
            if getattr(error, "errno", None):
                raise
            with self.origin.open() as file:
                start = file.read(64)
            where = f"after row {rows:,}" if rows else "or damaged, so that no row can be read"
            fault = cut_off(where) if start.startswith(self._MARKS) else not_known("a table", start)
            contents.fault = fault.args[0], fault.args[1]
        contents.starts.append(rows)
        contents.texts = texts.finish()
        return contents

    def _member(self, name: str) -> Member | None:
        row = name.partition("/")[2]
        # How large a cell is cannot be told without reading it, so each counts as one byte.
        return Member(1, int(row)) if re.fullmatch("[0-9]{1,12}", row) and int(row) < self.contents.starts[-1] else None

    def names(self, folder: str) -> dict[str, bool] | None:
        return None

    def part(self, member: Member, name: str) -> tuple[int, str]:
        return bisect_right(self.contents.starts, member.place) - 1, unquote(name.partition("/")[0])

    def _reader(self, member: Member, name: str) -> Reader:
        part, column = self.part(member, name)
        first, member = self.contents.starts[part], (yield b"")
        for batch in self._batches(part, column):
            while member.place < first + len(batch):
                try:
                    cell: bytes | OSError = audio_of(batch, column, member.place - first)
                except OSError as error:  # which leaves the rest of the part to be read
                    cell = error
                member = yield cell
            first += len(batch)
        raise EOFError("its row is not there")


class Parquet(Table):
    _MARKS = (b"PAR1",)

    @contextmanager
    def _open(self, metadata: Any = None) -> Iterator[Any]:
        import pyarrow.parquet

        with pa.OSFile(os.fsencode(self.origin.path)) if self.origin.is_file else self.origin.open() as file:
            options = {"pre_buffer": False, "page_checksum_verification": True}
            yield pyarrow.parquet.ParquetFile(file, metadata=metadata, buffer_size=_AT_ONCE, **options)

    @cached_property
    def _metadata(self) -> Any:
        with self._open() as file:
            return file.metadata

    def _described(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        with self._open(self._metadata) as file:
            if not (audio := audio_columns(schema := file.schema_arrow)):
                return
            paths = [f"{name}.path" for name in audio if "path" in _fields(schema.field(name).type)]
            for part in range(file.num_row_groups):
                count, first = file.metadata.row_group(part).num_rows, 0
                held = {name: self._held(file, part, name) for name in audio}
                others = plain_columns(schema) + paths
                nothing = [pa.RecordBatch.from_arrays([pa.nulls(count)], [""])]
                for batch in file.iter_batches(_ROWS, [part], others, use_threads=False) if others else nothing:
                    own = {name: there[first : first + len(batch)] for name, there in held.items()}
                    yield part, described(schema, batch, own)
                    first += len(batch)

    def _held(self, file: Any, part: int, column: str) -> np.ndarray:
        """Which rows have bytes, and not just a path. The audio is read only if a part has rows of both kinds."""
        group = file.metadata.row_group(part)
        for leaf in self._leaves(part, f"{column}.bytes"):
            # Arrow aborts if it is asked for the statistics of a damaged footer's other types.
            counted = leaf.physical_type == "BYTE_ARRAY" and leaf.is_stats_set and leaf.statistics.has_null_count
            if leaf.statistics.null_count if counted else leaf.total_uncompressed_size < _LEAST_AUDIO * group.num_rows:
                cells = (batch.column(column).flatten()[0] for batch in self._read(file, part, [f"{column}.bytes"]))
                return np.concatenate([np.ones(0, bool), *map(_present, cells)])
        return np.ones(group.num_rows, bool)

    def _leaves(self, part: int, column: str) -> list[Any]:
        group = self._metadata.row_group(part)
        leaves = map(group.column, range(group.num_columns))
        return [leaf for leaf in leaves if f"{leaf.path_in_schema}.".startswith(f"{column}.")]

    def _read(self, file: Any, part: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
        size = sum(leaf.total_uncompressed_size for leaf in self._leaves(part, columns[0]))
        rows = _AT_ONCE * self._metadata.row_group(part).num_rows // max(size, 1)
        # Few at a time even so, since a dictionary makes the same audio in many rows look small.
        return file.iter_batches(min(max(rows, 1), 32), [part], columns, use_threads=False)

    def _batches(self, part: int, column: str) -> Iterator[pa.RecordBatch]:
        with self._open(self._metadata) as file:
            yield from self._read(file, part, [column, *_rate_columns(file.schema_arrow, column)])


class Arrow(Table):
    """As `save_to_disk` writes them. A file is mapped, so that only what is used is read."""

    _MARKS = (b"\xff\xff\xff\xff", b"ARROW1")

    def _all(self) -> Iterator[pa.RecordBatch]:
        with pa.memory_map(os.fsencode(self.origin.path)) if self.origin.is_file else self.origin.open() as file:
            file.seek(8 if file.read(6) == b"ARROW1" else 0)  # the file format is a stream, between a mark and a footer
            if audio_columns((stream := pa.ipc.open_stream(file)).schema):
                yield from stream

    def _described(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        for number, batch in enumerate(self._all()):
            batch.validate(full=True)  # or damaged offsets would be followed out of the file
            yield number * self.origin.is_file, described(batch.schema, batch, {})

    def _batches(self, part: int, column: str) -> Iterator[pa.RecordBatch]:
        for number, batch in enumerate(self._all()):
            if number >= part:
                batch.validate(full=True)
                yield batch
