"""Parquet with a row per clip, laid out for Hugging Face datasets."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from melmill.errors import ClipError
from melmill.export import Exported
from melmill.export.clips import (
    StoredArray,
    add_shards,
    array_columns,
    counts_of,
    describe_features,
    details,
    each_clip,
)
from melmill.export.folder import OutputFolder
from melmill.store.cells import NAMES, CellType, to_column
from melmill.store.view import Store

_GROUP_BYTES = 16 << 20  # of a row group, which is what writer and reader hold in memory
_GROUP_ROWS = 10_000
_LARGEST_VALUE = 1 << 30  # a page cannot split a row, and holds under 2 GiB
_SCALARS = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "text": pa.string(), "json": pa.string()}


def export(
    store: Store, folder: OutputFolder, split: str, *, shard_mb: Annotated[float, msgspec.Meta(gt=0)] = 500.0
) -> Exported:
    """Write `SPLIT-00000-of-0000N.parquet` and so on, each of about `shard_mb` megabytes."""
    writer = _Writer(store, folder, shard_mb * 1e6)
    try:
        result = each_clip(store, folder, writer.add)
        writer.flush()
    finally:
        writer.close()
    add_shards(folder, writer.shards, split, ".parquet")
    return result


class _Writer:
    def __init__(self, store: Store, folder: OutputFolder, shard_bytes: float) -> None:
        self._store, self._folder, self._shard_bytes = store, folder, shard_bytes
        self._kinds = _scalar_kinds(store)
        self._ranks = {column: _rank(store, column) for column in array_columns(store)}
        self._schema = _schema(store, self._kinds, self._ranks)
        self._rows: list[dict[str, Any]] = []
        self._waiting = self._written = 0
        self._file: pq.ParquetWriter | None = None
        self.shards: list[Path] = []

    def add(self, position: int) -> None:
        row, size = details(self._store, position), 0
        for column, rank in self._ranks.items():
            array = StoredArray(self._store, position, column)
            if array.nbytes > _LARGEST_VALUE:
                raise ClipError("too long", f"its {column} is over 1 GiB, too much for a Parquet cell; use webdataset")
            if len(array.shape) != rank:
                raise ClipError("uneven rows", f"its {column} is {len(array.shape)}-D, unlike the first clip's")
            row[column], size = self._store.read(position, column), size + array.nbytes
        self._rows.append(row)
        self._waiting += size
        if self._waiting >= min(_GROUP_BYTES, self._shard_bytes - self._written) or len(self._rows) >= _GROUP_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._rows:
            return
        if self._file is None:
            self.shards.append(self._folder.draft())
            # Floats gain nothing from a dictionary, and readers have no use for their statistics.
            plain = list(self._kinds)
            self._file = pq.ParquetWriter(
                self.shards[-1], self._schema, use_dictionary=plain, write_statistics=plain, write_page_checksum=True
            )
        columns = [
            to_column([row[name] for row in self._rows], kind).cast(_SCALARS[kind])
            for name, kind in self._kinds.items()
        ]
        columns += [_lists([row[column] for row in self._rows]) for column in self._ranks]
        self._file.write_table(pa.Table.from_arrays(columns, schema=self._schema))
        self._rows, self._waiting, self._written = [], 0, self._written + self._waiting
        if self._written >= self._shard_bytes:
            self.close()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self._written = None, 0


def _scalar_kinds(store: Store) -> dict[str, CellType]:
    """The type of each column that is not an array. They are the whole store's, so all splits have the same."""
    kinds: dict[str, CellType] = dict.fromkeys(["id", "speaker", "text"], "text")
    for column, info in store.features.items():
        if not info.layout.is_array:
            kinds[column] = NAMES[info.layout.cell_type] if info.layout.cell_type else "json"
    kinds |= {name: column.type for name, column in store.columns.of_users.items()}
    facts: dict[str, CellType] = {"seconds": "float", **dict.fromkeys(counts_of(store), "int")}
    return kinds | {name: kind for name, kind in facts.items() if name not in store.features}


def _rank(store: Store, column: str) -> int:
    having = store.select(features=column)
    return len(StoredArray(having, 0, column).shape) if len(having) else 1


def _schema(store: Store, kinds: dict[str, CellType], ranks: dict[str, int]) -> pa.Schema:
    fields = [pa.field(name, _SCALARS[kind]) for name, kind in kinds.items()]
    for column, rank in ranks.items():
        layout, extension = store.features[column].layout, None
        row = pa.list_(pa.from_numpy_dtype(np.dtype(layout.dtype)))
        if rank == 2 and layout.width:
            # datasets reads its Array2D in one piece, and a list of lists row by row. Other readers see the lists.
            extension = {
                "ARROW:extension:name": "datasets.features.features.Array2DExtensionType",
                "ARROW:extension:metadata": msgspec.json.encode([[None, layout.width], layout.dtype]),
            }
        fields.append(pa.field(column, row if rank == 1 else pa.list_(row), metadata=extension))
    return pa.schema(fields, {"melmill": msgspec.json.encode(describe_features(store))})


def _lists(arrays: list[np.ndarray]) -> pa.Array:
    cells = pa.array(np.concatenate([array.reshape(-1) for array in arrays]))
    lengths = [len(array) for array in arrays]
    if arrays[0].ndim == 2:
        cells = _cut(cells, np.repeat([array.shape[1] for array in arrays], lengths))
    return _cut(cells, np.array(lengths))


def _cut(items: pa.Array, lengths: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), items)
