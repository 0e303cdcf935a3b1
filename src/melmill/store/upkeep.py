"""Moving values between shards, and deleting files that nothing refers to."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import msgspec

from melmill.features.contract import Layout
from melmill.files import TEMPORARY
from melmill.store.annotations import FOLDER as ANNOTATIONS
from melmill.store.annotations import are_tidy, tidy_annotations
from melmill.store.encodings import encoded
from melmill.store.fitted import FOLDER, state_file
from melmill.store.folder import SEALED, STAGES
from melmill.store.index import Index, index_files, load_index
from melmill.store.journal import PART_PREFIX
from melmill.store.locks import without_readers
from melmill.store.records import Value
from melmill.store.shards import PACKED, Payload, shard_folder
from melmill.store.spool import Spool
from melmill.store.values import PIECE, ShardReader, row_size, stored_dtype

SHARD_BYTES = 256 << 20  # a shard is sealed once it holds this much
_REMOVED = "removed"


def copied(
    root: Path, reader: ShardReader, label: str, value: Value, layout: Layout, encoding: str | None = None
) -> Payload:
    """A stored value, checked and ready to be written again: as it is or, if it is exact, in `encoding`."""
    moved = msgspec.structs.replace(value, encoding=value.encoding or encoding)
    narrowing = None if value.encoding else encoding
    if value.rows * row_size(value, layout) <= 8 * PIECE:
        return Payload(encoded(reader.stored(label, value, layout), narrowing), moved, layout.kind == "json")
    spool = Spool(root, stored_dtype(layout, moved.encoding))
    for piece in reader.pieces(label, value, layout, as_stored=True):
        spool.append(encoded(piece, narrowing))
    return Payload(spool, moved, layout.kind == "json")


def shard_files(root: Path) -> list[Path]:
    paths = [*root.glob("features/*/*.arrow"), *root.glob("packed/*.arrow")]
    return [path for path in paths if SEALED.fullmatch(path.name)]


def removal_mark(root: Path, column: str) -> Path:
    """An empty file, by which a sweep knows that the column's shards were given up on purpose."""
    return root / shard_folder(column) / _REMOVED


def unused_shards(index: Index) -> list[Path]:
    used = {index.root / name for name in index.shard_names}
    return [path for path in shard_files(index.root) if path not in used]


def stored_size(root: Path) -> int:
    """The bytes that the store's data and index take on disk, with its stages'."""
    size = sum(map(stored_size, root.glob(f"{STAGES}/*/")))
    annotations = root.glob(f"{ANNOTATIONS}/*/*.arrow")
    for path in [*shard_files(root), *_part_files(root), *annotations, *(root / name for name in index_files(root))]:
        with suppress(FileNotFoundError):  # a build may be tidying up
            size += path.stat().st_size
    return size


def sweep(root: Path, *, alone: bool, prune: bool = False, intact: Container[str] = ()) -> bool:
    """Delete superseded files, unless a reader may need them; then return False.

    Only a writer that is `alone` can tell an abandoned file from one that is about to be committed. Shards of a
    column that the index has never heard of are not known to be superseded, so only `prune` deletes them, or
    a `removal_mark`.
    """
    with without_readers(root) as free:
        if free:
            index = load_index(root, hold=False, intact=intact)
            for path in _superseded(index) + (_abandoned(index, prune) if alone else []):
                path.unlink(missing_ok=True)
                if path.name == _REMOVED:
                    with suppress(OSError):  # it is still in use
                        path.parent.rmdir()
            tidy_annotations(root)
        return free


def is_tidy(index: Index, prune: bool) -> bool:
    """Whether a sweep would find nothing."""
    return not _superseded(index) and not _abandoned(index, prune) and are_tidy(index.root)


def _part_files(root: Path) -> list[Path]:
    return [path for path in root.glob(f"{PART_PREFIX}*.arrow") if SEALED.fullmatch(path.name)]


def _superseded(index: Index) -> list[Path]:
    snapshot = next((name for name in index.files if name.startswith("index/")), "index/")
    generation = snapshot.partition("-")[0]
    older = [name for name in index_files(index.root) if name.startswith("index/") and name < generation]
    return [index.root / name for name in older + sorted(set(index.journal) - set(index.files))]


def _abandoned(index: Index, prune: bool) -> list[Path]:
    root, features = index.root, index.head.features
    marks = list(root.glob(f"features/*/{_REMOVED}"))
    known = {root / PACKED, *(root / shard_folder(column) for column in features), *(mark.parent for mark in marks)}
    used = {root / name for part in index.parts for name in part.names}
    used.update(state_file(root, info.identity) for info in features.values())
    others = [path for path in [*_part_files(root), *root.glob(f"{FOLDER}/*.bin")] if path not in used]
    shards = [path for path in unused_shards(index) if prune or path.parent in known]
    return [*shards, *others, *root.glob(f"tmp/{TEMPORARY}"), *marks]
