"""`melmill.remove`."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import msgspec
import numpy as np

from melmill.errors import DamageError, MelmillError, SettingError, unknown
from melmill.store.annotate import change_annotations, store_folder
from melmill.store.annotations import are_tidy
from melmill.store.arrays import coded
from melmill.store.columns import Columns, columns_of
from melmill.store.folder import writing
from melmill.store.index import Index, load_index, stretches
from melmill.store.journal import Journal, write_snapshot
from melmill.store.locks import hold_for_writing
from melmill.store.pack import Packed, Progress, repack, settle
from melmill.store.selection import Selection, names_of
from melmill.store.shards import PACKED
from melmill.store.upkeep import removal_mark, stored_size
from melmill.store.verify import has_lost_index

_KEPT = {
    "clip": "is part of every clip",
    "corpus": "is the corpus's own, and a build would bring it back; delete it there and build again",
    "measurement": "is measured of every clip, and takes almost no space",
    "review": "holds your decisions; take them back in `melmill review`, or with melmill.decide(store, ids, None)",
}


class Removed(msgspec.Struct):
    columns: list[str]
    size_before: int
    size: int = 0
    swept: bool = True  # false if the files were kept for an open reader
    retry: int = 0  # clips that had failed these features, and that the next build tries again


def remove(
    store: Selection | str | os.PathLike[str],
    columns: str | Iterable[str],
    *,
    dependents: bool = False,
    progress: Progress = lambda done, total: None,
) -> Removed:
    """Drop features or annotations from a store, and free their space.

    Features that were made from them must be named too, or taken along with `dependents`. The store is whole at every
    moment, and a second run carries on where a killed one stopped.
    """
    root, names = store_folder(store), list(dict.fromkeys(names_of(columns)))
    with load_index(root) as index:
        table = columns_of(index)
        annotations = [name for name in names if _is_annotation(root, table, name)]
        features = [name for name in names if name not in annotations]
        gone = dict.fromkeys(table.named[table.find(name) or name].given for name in annotations)
    result = Removed(annotations, stored_size(root))
    with hold_for_writing(root) if features else nullcontext():
        with load_index(root) as index:
            if has_lost_index(index):
                raise DamageError(f"{root} has lost its index; restore the folder index/, or run the build again")
            features = _with_dependents(index, features, dependents)
            result.columns, result.retry = [*features, *annotations], _drop(index, features)
        try:
            change_annotations(root, lambda index, columns: gone)
            result.swept = _free(root, progress) if features else are_tidy(root)
        except MelmillError as error:
            error.partly_done |= bool(features)
            raise
    result.size = stored_size(root)
    return result


def _is_annotation(root: Path, table: Columns, name: str) -> bool:
    """Whether it is an annotation rather than a feature. Raises if it is neither."""
    if name in table.features or (removal_mark(root, name).exists() and not table.find(name)):
        return False
    if (own := table.find(name)) is None or (origin := table.named[own].origin) == "feature":
        added = (name for name, column in table.named.items() if column.origin == "annotation")
        raise SettingError(f"{root}: {unknown('feature or annotation', name, [*table.features, *added])}")
    if origin != "annotation":
        raise SettingError(f"cannot remove {own}: it {_KEPT[origin]}")
    return True


def _with_dependents(index: Index, names: list[str], allowed: bool) -> list[str]:
    stored, heard = index.head.features, index.table["heard"].unique().to_pylist()
    names = [*names, *(other for other, info in stored.items() if info.brought_by in names and other not in names)]
    going = list(names)
    for name in going:  # which grows
        for other, info in stored.items():
            reads_it = name in heard and (info.reads_text or "text" in info.cells)
            going += [other] if (name in info.follows + info.needs or reads_it) and other not in going else []
    if (others := going[len(names) :]) and not allowed:
        raise SettingError(
            f"cannot remove {', '.join(names)}: {', '.join(others)} {'is' if len(others) == 1 else 'are'} made from it;"
            " name those too, or add --dependents (dependents=True in Python)"
        )
    return going


def _drop(index: Index, features: list[str]) -> int:
    """Take features out of the index, with their failures and text. Returns how many clips had failed them."""
    root = index.root
    if not (features := [name for name in features if name in index.head.features]):
        return 0
    with writing(root):
        for name in features:
            removal_mark(root, name).parent.mkdir(parents=True, exist_ok=True)
            removal_mark(root, name).touch()
    failed, heard = (_rows_naming(index, column, features) for column in ("failed_column", "heard"))
    with Journal(index) as journal:
        for rows in stretches(np.union1d(failed, heard)):
            records = index.records(rows)
            for record in records:
                if record.failed_column in features:
                    record.cause, record.detail, record.failed_column, record.hidden = None, None, None, False
                if record.heard in features:
                    record.text = record.heard = None
            journal.commit(index.head, records)
        with load_index(root) as later:
            write_snapshot(later, without=features)
    return len(failed)


def _rows_naming(index: Index, column: str, features: list[str]) -> np.ndarray:
    names, codes = coded(index.table[column])
    return np.flatnonzero(np.array([name in features for name in names.to_pylist()], bool)[codes])


def _free(root: Path, progress: Progress) -> bool:
    with load_index(root) as index:
        if any(name.startswith(PACKED) for name in index.shard_names):
            repack(index, index.head, Packed(), progress, only_packed=True)
    return settle(root)
