"""Which clips go into which files, so that a folder never holds a clip in two splits."""

import re
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from melmill.corpus.outputs import LEDGER
from melmill.errors import MelmillError, SettingError
from melmill.export.ledger import read_ledger, source_marks
from melmill.remote import Url, listing
from melmill.store.split import ALL, TEST, TRAIN, VALIDATION, usual_split
from melmill.store.view import Store


def named_split(store: Store, name: str) -> Store:
    """The clips that `split=name` asks for. Where that goes against no label, it only names the files."""
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise SettingError(f"split={name!r} cannot name files; use up to 60 letters, digits, '_', '-' and '.'")
    if store.split_is_chosen:
        return store
    with suppress(SettingError):
        if len(chosen := store.select(split=name)):
            return chosen
    meant = usual_split(name)
    if not any(store.splits) or (store.for_training.all() if meant is None else set(file_names(store)) == {meant}):
        return store
    known = ", ".join(sorted(set(filter(None, store.splits))))
    raise SettingError(
        f"none of these clips is in the corpus's {name} split, only in {known}; name one of those, or none. To write"
        f" them as {name} all the same, choose them by their split first, with --where or melmill.open(split=)"
    )


def narrowed(store: Store, where: str | None, split: str | None) -> Store:
    """The clips that pass `where`. Though it names the split column, `split` still chooses among them if it can."""
    clips = store.select(where=where)
    if split is not None and clips.split_is_chosen and not store.split_is_chosen:
        with suppress(SettingError):
            return chosen if len(chosen := clips.select(split=split)) else clips
    return clips


def file_names(store: Store) -> list[str]:
    """For each clip, the name that its files take unless one is given."""
    return [
        TRAIN if trains and split not in (VALIDATION, TEST) else re.sub(r"\W", "_", split or TRAIN)[:60]
        for split, trains in zip(store.splits, store.for_training, strict=True)
    ]


def every_split(store: Store) -> dict[str, Store]:
    names = np.array(file_names(store))
    return {str(name): store.take(names == name) for name in np.unique(names)}


def ids_so_far(clips: Store, whole: Store) -> set[str]:
    """The ids under which these clips may have been exported. `whole` is the store that they were selected from."""
    former = {id for ids in clips.former_ids().values() for id in ids}
    return former.difference(whole.ids).union(clips.ids)


def outdated_splits(
    out: Path | Url, format: str, parts: Mapping[str, Store], whole: Store, is_named: bool, prune: bool
) -> list[str]:
    """The other splits of this store and format in `out` that must be withdrawn before `parts` are published.

    Those that the corpus has emptied go unasked, if no split `is_named`. Any that shares a clip goes only with `prune`.
    """
    marks, suffix, outdated = source_marks(whole.index.root, out), f".{format}.json", []
    ids = {id for name, clips in parts.items() if name != ALL for id in ids_so_far(clips, whole)}
    paths = out.glob(f"{LEDGER}*") if isinstance(out, Path) else (Url(found.url) for found in listing(out))
    for path in sorted(path for path in paths if path == out / path.name and fnmatch(path.name, f"{LEDGER}*{suffix}")):
        if (name := path.name.removeprefix(LEDGER).removesuffix(suffix)) in (*parts, ALL):
            continue
        account = read_ledger(path).account_of(marks)
        shared = ids.intersection(account.clips.get("clips", ()))
        if (shared and prune) or (account.is_corpus_split and not is_named and name not in file_names(whole)):
            outdated.append(name)
        elif shared:
            raise MelmillError(
                f"{len(shared):,} of these clips, such as {min(shared)}, are in the {name} files in {out}, and would be"
                f" in two splits. Nothing was changed; export {name} without them first, as an export of every split of"
                " the corpus does, or choose another folder, or give --prune to withdraw those files"
            )
    return outdated
