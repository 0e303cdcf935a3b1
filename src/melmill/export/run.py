"""One export from start to end: its settings, its splits and its folder."""

import inspect
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

import msgspec

from melmill.errors import MelmillError, SettingError, StoreError, unknown
from melmill.export import FORMATS, Exported
from melmill.export.bucket import bucket_folder
from melmill.export.clips import describe_features, written_ids
from melmill.export.folder import OutputFolder, output_folder
from melmill.export.splits import every_split, file_names, ids_so_far, named_split, narrowed, outdated_splits
from melmill.features.settings import with_settings
from melmill.remote import Url, path_or_url
from melmill.store.reader import open
from melmill.store.view import Store


def run_export(
    store: Store,
    out: str | os.PathLike[str],
    format: str,
    split: str | None,
    where: str | None,
    prune: bool,
    progress: Callable[[int, int], None] | None,
    options: Mapping[str, Any],
) -> Exported:
    if format not in FORMATS:
        raise SettingError(unknown("format", format, FORMATS))
    if not store.complete:
        raise StoreError(f"{store.path} is unfinished; run its build again, or wait for it to end")
    if not len(store):
        raise StoreError(f"{store.path} has no clips to export; see `melmill info`")
    if not len(store := narrowed(store, where, split)):
        raise StoreError(f"no clip of {store.path} passes {where!r}, so there is nothing to export; see `melmill list`")
    if _is_inside(out := path_or_url(out), store.path):
        raise MelmillError(f"{out} is inside the store; export to another folder")
    module = import_module(f"melmill.export.{format.replace('-', '_')}")
    settings, whole = _settings(module.export, options, format), open(store.path)
    parts = _parts(module, store, split)
    outdated = outdated_splits(out, format, parts, whole, split is not None, prune)
    total, moved = Exported(0), set[str]()
    made: list[tuple[str, OutputFolder, Store, Exported]] = []
    with ExitStack() as stack:
        for name, clips in (dict.fromkeys(outdated, whole[:0]) | parts).items():
            job = f"{name}.{format}".lstrip("."), store.index.root, prune
            folder = stack.enter_context(bucket_folder(out, *job) if isinstance(out, Url) else output_folder(out, *job))
            folder.progress = progress or folder.progress
            result = module.export(clips, folder, name, **settings) if name in parts else Exported(0)
            total.failed += result.failed
            made.append((name, folder, clips, result))
            moved |= ids_so_far(clips.take(written_ids(clips, result)), whole)
        if not moved:
            return total
        moved |= ids_so_far(whole.dropped, whole)  # a person has chosen to do without these
        for _, folder, clips, result in made:
            folder.count(written_ids(clips, result), result.failed, _has_left(whole, clips), moved=moved)
        for _, folder, _, _ in made[1:]:  # so that no split is refused once another has changed
            folder.check()
        own_splits, has_changed = set(file_names(whole)), False
        for name, folder, _, result in made:
            try:
                changed = folder.publish(describe_features(store), name in own_splits)
            except OSError as error:
                if not has_changed:
                    raise
                stop = MelmillError(f"cannot write all splits to {out}: {error}; put that right and export again")
                stop.partly_done = True
                raise stop from None
            has_changed |= changed
            total.written += result.written * changed
            total.reused += result.reused + result.written * (not changed)
    return total


def _is_inside(out: Path | Url, store: Path | Url) -> bool:
    if isinstance(out, Url) or isinstance(store, Url):
        return f"{out}/".startswith(f"{store}/")
    return store.is_dir() and out.resolve().is_relative_to(store.resolve())


def _settings(write: Callable[..., Exported], options: Mapping[str, Any], format: str) -> dict[str, Any]:
    """A format's keyword arguments are its settings, so they are checked and converted like a feature's."""
    hints = get_type_hints(write, include_extras=True)
    parameters = [p for p in inspect.signature(write).parameters.values() if p.kind is p.KEYWORD_ONLY]
    defaults = msgspec.defstruct("Options", [(p.name, hints[p.name], p.default) for p in parameters])()
    return msgspec.structs.asdict(with_settings(defaults, options, format))


def _parts(module: ModuleType, store: Store, split: str | None) -> dict[str, Store]:
    """The clips for each set of files, by the name that those take, if any."""
    if not hasattr(module, "for_trainer"):
        return every_split(store) if split is None else {split: named_split(store, split)}
    if split is not None:
        return {"": named_split(store, split)}
    if not len(clips := module.for_trainer(store)):
        store.check_trainable()
    if left := len(store) - len(clips):
        note = "Left out %s that the corpus holds back from training; --split NAME exports those, to another folder."
        logging.getLogger("melmill").warning(note, f"{left:,} of the clips")
    return {"": clips}


def _has_left(whole: Store, clips: Store) -> Callable[[str], bool]:
    """Whether a clip is no longer in the store, or has gone to a split that these clips are not of."""
    splits = set(clips.splits)
    staying = {id for id, split in zip(whole.ids, whole.splits, strict=True) if split in splits}
    return lambda id: id not in staying
