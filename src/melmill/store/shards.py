"""Writing shards: Arrow IPC files with a row per clip, in which each value's bytes lie together."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from melmill.store.arrays import offsets, to_arrow
from melmill.store.folder import Draft, writing
from melmill.store.records import Value
from melmill.store.spool import Spool
from melmill.store.values import checksums

PACKED = "packed/"
_BATCH_BYTES = 2 << 20


class Payload(NamedTuple):
    """A value on its way into a shard. `value` gets its place when the shard is sealed."""

    data: np.ndarray | Spool  # C-contiguous; bytes of text if `is_json`
    value: Value
    is_json: bool


class Shards:
    """The shards that one worker has open. Nothing in them exists for readers until they are sealed and committed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._open: dict[tuple, _Shard] = {}
        self.size = 0

    def add(self, id: str, payloads: Mapping[str, Payload], together: bool = False) -> None:
        """Add a clip's values, each to its column's shard or, `together`, side by side in a packed one."""
        for data, value, _ in payloads.values():
            value.rows, value.width = len(data), data.shape[1] if len(data.shape) == 2 else 0
            value.checksums = sums_of(data)
            self.size += data.nbytes
        for row in [payloads] if together else [{name: payload} for name, payload in payloads.items()]:
            self._add(id, row, together)

    def _add(self, id: str, row: Mapping[str, Payload], packed: bool) -> None:
        key = packed, *[(name, value.width, value.encoding) for name, (_, value, _) in row.items()]
        if key not in self._open:
            self._open[key] = _Shard(self._root, row, packed)
        self._open[key].add(id, row)

    def seal(self) -> None:
        with writing(self._root):
            for shard in self._open.values():
                shard.seal()

    def discard(self) -> None:
        """Delete whatever has not been sealed."""
        for shard in self._open.values():
            shard.draft.discard()


class _Shard:
    def __init__(self, root: Path, first: Mapping[str, Payload], packed: bool) -> None:
        self._prefix = PACKED if packed else shard_folder(next(iter(first)))
        # With one clip to a record batch, all of its values are neighbours in the file.
        self._batch_bytes = 0 if packed else _BATCH_BYTES
        self._schema = pa.schema({"id": pa.large_string()} | {column: _type(p) for column, p in first.items()})
        self._waiting: list[tuple[str, Mapping[str, Payload]]] = []
        self._waiting_bytes = 0
        self._values: list[Value] = []
        self._rows = 0
        with writing(root):
            self.draft = Draft(root)
            self._writer = pa.ipc.new_file(self.draft, self._schema)

    def add(self, id: str, row: Mapping[str, Payload]) -> None:
        self._waiting.append((id, row))
        for payload in row.values():  # one that waits in a file would keep that open
            self._waiting_bytes += _BATCH_BYTES if isinstance(payload.data, Spool) else payload.data.nbytes
        if self._waiting_bytes >= self._batch_bytes:
            with writing(self.draft.root):
                self._flush()

    def seal(self) -> None:
        self._flush()
        self._writer.close()
        name = self.draft.seal(self._prefix)
        for value in self._values:
            value.shard = name

    def _flush(self) -> None:
        if not self._waiting:
            return
        columns = {name: [row[name] for _, row in self._waiting] for name in self._schema.names[1:]}
        buffers = {name: self._buffer([payload.data for payload in payloads]) for name, payloads in columns.items()}
        arrays = [to_arrow([id for id, _ in self._waiting], str)]
        for name, payloads in columns.items():
            arrays.append(_array(self._schema.field(name).type, buffers[name], [len(p.data) for p in payloads]))
        self.draft.offsets.clear()
        self._writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=self._schema))
        for name, payloads in columns.items():
            offset = self.draft.offsets[buffers[name].address] if buffers[name].size else 0
            for row, (data, value, _) in enumerate(payloads, self._rows):
                value.row, value.offset = row, offset
                offset += data.nbytes
                self._values.append(value)
        self._rows += len(self._waiting)
        self._waiting, self._waiting_bytes = [], 0

    def _buffer(self, values: list[np.ndarray | Spool]) -> pa.Buffer:
        size = sum(data.nbytes for data in values)
        return self.draft.stand_in(size, _pieces(values)) if size else pa.py_buffer(b"")


def sums_of(data: np.ndarray | Spool) -> bytes:
    return data.checksums() if isinstance(data, Spool) else checksums(data.reshape(-1).view(np.uint8))


def shard_folder(column: str) -> str:
    return "features/" + re.sub(r"[^\w.-]|^\.", "_", column)[-64:] + "/"


def _type(payload: Payload) -> pa.DataType:
    if payload.is_json:
        return pa.large_string()
    cell = pa.from_numpy_dtype(payload.data.dtype)
    return pa.large_list(pa.list_(cell, payload.value.width) if payload.value.width else cell)


def _pieces(values: list[np.ndarray | Spool]) -> Iterator[np.ndarray]:
    for data in values:
        if len(data):
            yield from data.pieces() if isinstance(data, Spool) else [data]


def _array(kind: pa.DataType, data: pa.Buffer, lengths: list[int]) -> pa.Array:
    """An Arrow array over `data` itself, so that the sink can tell where it goes."""
    if kind == pa.large_string():
        return pa.Array.from_buffers(kind, len(lengths), [None, offsets(lengths), data])
    row, rows = kind.value_type, sum(lengths)
    if pa.types.is_fixed_size_list(row):
        cells = pa.Array.from_buffers(row.value_type, rows * row.list_size, [None, data])
        child = pa.Array.from_buffers(row, rows, [None], children=[cells])
    else:
        child = pa.Array.from_buffers(row, rows, [None, data])
    return pa.Array.from_buffers(kind, len(lengths), [None, offsets(lengths)], children=[child])
