"""Finding damage, and rescuing what is whole from damaged shards."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from melmill import remote
from melmill.errors import DamageError
from melmill.features.columns import ColumnInfo
from melmill.files import atomic_file
from melmill.store.annotations import sort_copies
from melmill.store.arrays import is_present, to_arrow, to_numpy
from melmill.store.bucket import BucketStore
from melmill.store.catalogue import pieces, read_catalogue, read_head
from melmill.store.contents import is_shard
from melmill.store.decision_log import NAME as DECISIONS
from melmill.store.decision_log import read_log
from melmill.store.fitted import kept_state, state_file
from melmill.store.folder import STAGES, existing_store, is_intact, is_store, promised
from melmill.store.index import Index, load_index
from melmill.store.parts import COPIES
from melmill.store.records import Record
from melmill.store.shards import Shards
from melmill.store.tables import field_of, value_columns
from melmill.store.upkeep import SHARD_BYTES, copied, shard_files
from melmill.store.values import ShardReader

NOTE = "damaged.txt"  # shards that `verify` found damaged, for the next build


class Damage(msgspec.Struct):
    file: str
    problem: str
    clips: list[str] = []


class Verdict(msgspec.Struct):
    files: int
    size: int
    complete: bool
    damage: list[Damage]


def verify(path: str | os.PathLike[str], progress: Callable[[int, int], None] = lambda done, total: None) -> Verdict:
    """Check every byte of the index, annotations and shards in use, and leave word of any damage for the next build."""
    if remote.is_url(path):
        return _verify_bucket(remote.checked(path), progress)
    root = existing_store(path)
    index = load_index(root, tolerant=True)
    damage = [Damage(name, _outward_problem(root, name) or "does not match its checksum") for name in index.damaged]
    if has_lost_index(index) and not index.damaged:
        damage.append(Damage("index", "is missing"))
    elif 0 < index.copies < len(COPIES) and not index.journal:
        damage.append(Damage("index", "has lost one of its copies"))
    for info in index.head.features.values():
        try:
            kept_state(root, info.identity)
        except DamageError:
            damage.append(Damage(str(state_file(Path(), info.identity)), "does not match its checksum"))
    try:
        read_log(root)
    except DamageError as error:
        damage.append(Damage(DECISIONS, f"cannot be read, and no build can repair it: {error}"))
    annotations, hurt = sort_copies(root)
    for name in hurt:
        problem = (
            "is empty" if (root / name).is_dir() else _outward_problem(root, name) or "does not match its checksum"
        )
        damage.append(Damage(name, problem + ("" if annotations else ", and no build can repair it; restore it")))
    shards, damaged = sorted(index.shard_names), []
    for done, name in enumerate(shards, 1):
        if not is_intact(root, name):
            damaged.append(name)
            problem = _outward_problem(root, name) or "does not match its checksum"
            damage.append(Damage(name, problem, _clips_hurt(index, name)))
        progress(done, len(shards))
    if damaged:
        with suppress(OSError), atomic_file(root / NOTE) as note:  # a read-only store can still be checked
            note.write("".join(f"{name}\n" for name in damaged).encode())
    files = {*index.files, *(part.names[0] for part in index.parts), *shards, *annotations}
    verdict = Verdict(len(files), sum(promised(name)[1] for name in files), index.head.complete, damage)
    for stage in filter(is_store, sorted(root.glob(f"{STAGES}/*/"))):
        own = verify(stage)
        verdict.files, verdict.size = verdict.files + own.files, verdict.size + own.size
        damage += [Damage(f"{STAGES}/{stage.name}/{each.file}", each.problem) for each in own.damage]
    return verdict


def _verify_bucket(url: remote.Url, progress: Callable[[int, int], None]) -> Verdict:
    catalogue = read_head(url).catalogue
    files, done = read_catalogue(url, catalogue).files, count(1)
    distinct = {member: name for name, member in files.items()}

    def check(name: str) -> Damage | None:
        try:
            deque(pieces(url, name, files[name]), maxlen=0)
        except DamageError:
            return Damage(name, f"in {files[name].object} is missing or does not match its checksum")
        finally:
            progress(next(done), len(distinct))
        return None

    damage = list(filter(None, remote.each(check, distinct.values(), 8)))
    if damage and all(is_shard(one.file) for one in damage):
        store = BucketStore(url, catalogue=catalogue)
        for one in damage:
            one.clips = _clips_hurt(store.index, one.file)
    return Verdict(len(files), sum(member.size for member in files.values()), True, damage)


def has_lost_index(index: Index) -> bool:
    return not index.whole and bool(shard_files(index.root))


def damaged_shards(index: Index) -> set[str]:
    """Shards that `verify` reported, and those that are plainly missing or cut."""
    root, noted = index.root, set()
    with suppress(FileNotFoundError):
        noted = set((root / NOTE).read_text(errors="replace").splitlines())
    return {
        name
        for name in index.shard_names
        if _outward_problem(root, name) or (name in noted and not is_intact(root, name))
    }


def records_in(index: Index, shards: set[str]) -> list[Record]:
    """The records that have any value in these shards."""
    import pyarrow.compute as pc

    wanted = to_arrow(list(shards), str)

    def any_inside(table: pa.Table) -> np.ndarray:
        inside = (is_present(c) & to_numpy(pc.is_in(field_of(c, "shard"), wanted)) for c in table.columns)
        return np.any(list(inside), axis=0)

    return index.records(np.flatnonzero(index.numbers(value_columns(index.schema.names), any_inside)))


def rescue(
    root: Path, records: Iterable[Record], features: Mapping[str, ColumnInfo], damaged: set[str], write: bool
) -> dict[str, set[str]]:
    """Point `records` at fresh copies of what is whole in `damaged` shards, and take the rest out of them.

    Returns the columns that each affected clip has lost. Without `write` nothing is copied.
    """
    reader, shards = ShardReader(root), Shards(root)
    lost: dict[str, set[str]] = {}
    for record in records:
        if hurt := [column for column, value in record.aside.items() if value.shard in damaged]:
            lost[record.id] = set()
            record.aside = {column: value for column, value in record.aside.items() if column not in hurt}
        for column in [column for column, value in record.values.items() if value.shard in damaged]:
            value, layout = record.values[column], features[column].layout
            lost.setdefault(record.id, set())
            if not _is_whole(reader, record, column, features):
                lost[record.id].add(column)
                del record.values[column]
            elif write:
                payload = copied(root, reader, record.id, value, layout)
                shards.add(record.id, {column: payload})
                record.values[column] = payload.value
        if shards.size >= SHARD_BYTES:
            shards.seal()
            shards = Shards(root)
    shards.seal()
    return lost


def _outward_problem(root: Path, name: str) -> str | None:
    try:
        size, wanted = (root / name).stat().st_size, promised(name)[1]
    except FileNotFoundError:
        return "is missing"
    return None if size == wanted else f"has {size} bytes instead of {wanted}"


def _is_whole(reader: ShardReader, record: Record, column: str, features: Mapping[str, ColumnInfo]) -> bool:
    try:
        for _ in reader.pieces(record.id, record.values[column], features[column].layout):
            pass
    except DamageError:
        return False
    return True


def _clips_hurt(index: Index, shard: str) -> list[str]:
    """The clips whose values in `shard` are damaged; all of its clips if the damage lies between the values."""
    reader, inside = index.reader or ShardReader(index.root), records_in(index, {shard})

    def is_hurt(record: Record) -> bool:
        here = (column for column, value in record.values.items() if value.shard == shard)
        return not all(_is_whole(reader, record, column, index.head.features) for column in here)

    return [record.id for record in [*filter(is_hurt, inside)] or inside]
