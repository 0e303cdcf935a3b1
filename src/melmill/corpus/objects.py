"""JSON and Parquet, whose rows have names and types of their own."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec

from melmill.backlog import batches
from melmill.corpus.block import BadRow, Block
from melmill.corpus.columns import Columns, find_columns
from melmill.corpus.folder import is_audio
from melmill.corpus.roles import kind_of
from melmill.corpus.text import Chunks, numbered, printable, spread, unreadable
from melmill.errors import ClipError
from melmill.locations import files

Row = tuple[int, dict[str, Any] | ClipError]  # a line number, and the cells there or what is wrong with them

_PARQUET_ROWS = 1024  # read at a time


class Objects(NamedTuple):
    """The rows of a JSON file."""

    path: str
    sample: list[Row]
    rows: Callable[[], Iterable[Row]]

    def blocks(self) -> Iterator[Block]:
        return (block for batch in batches(self.rows()) for block in blocks_of(batch))


def blocks_of(rows: list[Row]) -> Iterator[Block]:
    """A block for each set of keys."""
    alike: dict[tuple[str, ...], list[Any]] = defaultdict(list)
    for row in rows:
        if isinstance(row[1], dict):
            alike[tuple(row[1])].append(row)
        else:
            yield Block((), {}, [BadRow(row[0], row[1])])
    for names, group in alike.items():
        lines, objects = zip(*group, strict=True)
        yield Block(lines, dict(zip(names, zip(*map(dict.values, objects), strict=True), strict=True)))


def json_objects(path: str, chunks: Chunks, sample: list[str], text: Callable[[], str]) -> Objects:
    """The objects of a file of JSON lines, or of one JSON value, where they are numbered by position."""
    first, *others = [line.strip() for line in sample if line.strip()][:2] or [""]
    if first.startswith("[") or not others or not first.endswith("}"):
        whole = text().strip()
        try:
            rows = [(number, _object(item)) for number, item in enumerate(_items(_decode(whole)), 1)]
            return Objects(path, spread(rows), lambda: rows)
        except ClipError as error:
            if (whole.startswith("[") and whole.endswith("]")) or first == "{":
                raise ClipError("malformed file", f"{printable(path)}: {error.detail}") from None
    return Objects(path, spread(list(_json_lines(lambda: [sample]))), partial(_json_lines, chunks))


def _json_lines(chunks: Chunks) -> Iterator[Row]:
    first = 1
    for lines in chunks():
        items = []
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            items = list(map(msgspec.json.decode, lines))
        if set(map(type, items)) == {dict}:
            yield from enumerate(items, first)
        else:
            for number, line in numbered([lines]):
                try:
                    yield first + number - 1, _object(_decode(line.removeprefix("\ufeff")))
                except ClipError as error:
                    yield first + number - 1, ClipError(error.cause, error.detail)
        first += len(lines)


def _items(whole: Any) -> Iterable[Any]:
    if not isinstance(whole, dict):
        items = whole if isinstance(whole, list) else [whole]
        return ({"path": item} if isinstance(item, str) and is_audio(item) else item for item in items)
    audio = whole.get(find_columns(tuple(whole)).audio or "")
    rows = audio.keys() if isinstance(audio, dict) and not find_columns(tuple(audio)).audio else None
    if rows and all(isinstance(cells, dict) and cells.keys() == rows for cells in whole.values()):
        return ({name: cells[row] for name, cells in whole.items()} for row in rows)  # as pandas writes by default
    if find_columns(tuple(whole)).audio or "id" in whole:
        return [whole]
    if whole and all(isinstance(value, dict) for value in whole.values()):  # by id, as SpeechBrain has them
        return ({"id": id} | value for id, value in whole.items())
    if whole and all(map(is_audio, whole)):  # the values are the text if they prove to be sentences
        words = [value for value in whole.values() if isinstance(value, str)]
        column = "text" if kind_of(words) == "sentence" else "label"
        return ({"path": name, column: value} for name, value in whole.items())
    lists = [value for value in whole.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    return (row for item in lists[0] for row in _segments(item)) if len(lists) == 1 else [whole]


def _segments(recording: Any) -> Iterator[Any]:
    """A row for each of a recording's `segments`, as GigaSpeech and WenetSpeech have them, or for the whole."""
    if not isinstance(recording, dict) or not isinstance(segments := recording.get("segments"), list):
        yield recording
        return
    columns = find_columns(tuple(recording))
    shared = {name: recording[name] for name in (columns.audio, columns.speaker, "aid") if name and name in recording}
    for segment in segments:
        if isinstance(segment, dict):
            segment = shared | {"id" if name == "sid" else name: value for name, value in segment.items()}
            if segment.get("speaker") == "N/A":
                segment["speaker"] = None
            if subsets := str(segment.get("subsets") or "").upper():
                segment.setdefault("split", "test" if "TEST" in subsets else "dev" if "DEV" in subsets else "train")
        yield segment


def parquet_blocks(path: str, *, sample: bool = False) -> Iterator[Block]:
    """All the rows, or a `sample` from all over the file."""
    import pyarrow.parquet

    first = 1
    try:
        with files.open_file(path) as file:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            wanted = spread(range(1, table.metadata.num_rows + 1))
            for batch in table.iter_batches(_PARQUET_ROWS, use_threads=False):
                lines = range(first, first := first + len(batch))
                if not sample:
                    yield _parquet_block(path, lines, batch.to_pydict())
                for line in filter(lines.__contains__, wanted if sample else ()):
                    yield _parquet_block(path, range(line, line + 1), batch.slice(line - lines[0], 1).to_pydict())
    except (OSError, pyarrow.ArrowException) as error:
        raise unreadable(path, error) from None


def _parquet_block(path: str, lines: range, cells: dict[str, list[Any]]) -> Block:
    for column in cells.values():
        if dict in map(type, column) and any(cell and cell.get("bytes") for cell in column):
            raise ClipError("unsupported source", f"{printable(path)} holds files that are not audio; leave them out")
    times = {name: list(map(_spelled, cells[name])) for name in _times(find_columns(tuple(cells)))}
    return Block(lines, as_json(cells | times))


def _object(item: Any) -> dict[str, Any] | ClipError:
    return item if isinstance(item, dict) else ClipError("malformed row", "expected a JSON object, in braces")


def _decode(text: str) -> Any:
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            # Python and pandas write NaN for a missing value, though it is not JSON.
            return as_json(json.loads(text, object_hook=_with_bad_times))
    except (ValueError, RecursionError) as error:
        raise ClipError("malformed row", f"not valid JSON ({error})") from None


def as_json(value: Any, plain: Callable[[Any], Any] = str) -> Any:
    """As JSON gives it back: NaN is null, and a decimal is a number. `plain` converts what JSON does not know."""
    return msgspec.json.decode(msgspec.json.Encoder(enc_hook=plain, decimal_format="number").encode(value))


def _with_bad_times(row: dict[str, Any]) -> dict[str, Any]:
    return row | {name: _spelled(row[name]) for name in _times(find_columns(tuple(row)))}


def _times(columns: Columns) -> Iterator[str]:
    return filter(None, (columns.start, columns.end, columns.start and columns.duration))


def _spelled(time: Any) -> Any:
    """Spell out a time that is NaN or infinite. As null, it would mean the whole recording."""
    return str(time) if isinstance(time, float) and not math.isfinite(time) else time
