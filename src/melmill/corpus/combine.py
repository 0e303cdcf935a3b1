"""Several manifests in one tree: which of them count, whose ids give way, and what audio they leave out."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace

from melmill.backlog import batches
from melmill.corpus.clip import UNLISTED, UNUSED, Clip, Failure
from melmill.corpus.folder import Folder
from melmill.corpus.hashes import Index, chained, firsts, hashes, shared
from melmill.corpus.part import SPLIT_ONLY, Part
from melmill.corpus.pool import Pool
from melmill.corpus.text import printable, split_name
from melmill.errors import CorpusError
from melmill.locations import files


def reach(manifests: list[str], folders: list[Folder]) -> tuple[str, ...]:
    """Where the audio of manifests that cannot be read must be: the nearest folder at or above each that has any."""
    if not manifests:
        return ()
    holders = {folders[0].path}.union(*(_upwards(folder.path) for folder in folders if folder.audio))
    return tuple({next(path for path in _upwards(manifest) if path in holders) for manifest in manifests})


def _upwards(path: str) -> Iterator[str]:
    """The folders that hold `path`, nearest first, each ending in a slash. A folder so written holds itself."""
    while (slash := path.rfind("/")) >= 0:
        yield path[: slash + 1]
        path = path[:slash]


def without_rivals(parts: list[Part], pool: Pool) -> tuple[list[Part], list[Part]]:
    """The manifests that count, and those left out as derived. Refuses to choose between equals that share a clip."""
    kept: set[Part] = set()
    for rank in range(SPLIT_ONLY):
        if equals := [part for part in parts if part.rank == rank]:
            named = Index(chained(part.named for part in kept))
            kept.update(_not_drawn([part for part in equals if not named.has(part.named).any()], pool))
    return [part for part in parts if part in kept], [part for part in parts if part not in kept]


def _not_drawn(equals: list[Part], pool: Pool) -> Iterator[Part]:
    """Leave out a list with no header whose clips are all in a table or in longer lists, as a split's are."""
    if len(equals) < 2 or not shared(chained(np.unique(part.named) for part in equals)).any():
        yield from equals
        return
    equals = sorted(equals, key=lambda part: (1, -part.rows, bool(part.split)) if part.headless else (0,))
    sizes = [len(part.clips) for part in equals]
    keys = chained(pool.keys(part.clips, "path", "start", "end", "channel") for part in equals)
    all_holders = np.repeat(np.arange(len(equals), dtype=np.int32), sizes)[firsts(keys)]
    for at, (part, holders) in enumerate(zip(equals, np.split(all_holders, np.cumsum(sizes)), strict=False)):
        if not len(taken := np.flatnonzero(holders != at)):
            yield part
        elif not all(_is_drawn_from(part, equals[holder]) for holder in np.unique(holders)):
            rival, clip = equals[holders[taken[0]]], next(pool.read(part.clips[taken]))
            both = f"{rival.path} and {part.path} both list {clip.path}"
            raise CorpusError(printable(f"{both}; give the manifest you want as SOURCE, or move the other away"))


def _is_drawn_from(part: Part, holder: Part) -> bool:
    return part.headless and (not holder.headless or holder.rows > part.rows or bool(part.split and not holder.split))


def _lends_split(part: Part) -> bool:
    return bool(part.split) and not part.path.endswith(".cleaned")


def with_splits(clips: np.ndarray, left_out: list[Part], pool: Pool) -> np.ndarray:
    """Give clips the split of any left-out list that names them. One that is in two is held out."""
    if not (lists := sorted(filter(_lends_split, reversed(left_out)), key=lambda part: _is_training(part.split))):
        return clips
    fields = "path", "start", "end"
    found = Index(chained(pool.keys(part.clips, *fields) for part in lists)).find(pool.keys(clips, *fields))
    splits = np.array([part.split for part in lists], object)
    which = np.searchsorted(np.cumsum([len(part.clips) for part in lists]), found, side="right")
    return pool.changed(clips, found >= 0, with_split, splits[which])


def with_split(clip: Clip, split: str) -> Clip:
    extra = clip.extra or {}
    free = not extra.get("split") or _is_training(extra["split"])
    return replace(clip, extra=extra | {"split": split}) if free else clip


def _is_training(split: object) -> bool:
    return split in ("train", "training")


def not_used(part: Part, top: str, pool: Pool) -> Iterator[Failure]:
    """What to say of a manifest that was left out."""
    if not _lends_split(part):
        why = "names audio that another manifest has; give it as SOURCE to use it in place of that one"
        yield Failure(printable(part.path.removeprefix(top)), UNUSED, f"{printable(part.path)} {why}")
    if part.rank == SPLIT_ONLY:  # nothing else accounts for its rows
        lost = (clip for clip in pool.read(part.clips) if not files.exists(clip.path))
        yield from (Failure(c.id, "missing file", printable(f"{c.path}, which {part.path} names")) for c in lost)
        yield from part.bad_lines


def clashing(ids: list[np.ndarray]) -> list[bool]:
    """Which of some sets of ids have any that another has."""
    if len(ids) < 2:
        return [False] * len(ids)
    return [bool(each.any()) for each in np.split(shared(chained(ids)), np.cumsum(list(map(len, ids)))[:-1])]


def prefixed(
    clips: np.ndarray, failures: list[Failure], pool: Pool, prefix: str, lead: str = ""
) -> tuple[np.ndarray, list[Failure]]:
    """With `prefix` before each id, in place of any `lead`."""
    if not prefix and not lead:
        return clips, failures
    rename = partial(_prefixed, prefix, lead)
    return pool.add(map(rename, pool.read(clips))), list(map(rename, failures))


def _prefixed(prefix: str, lead: str, entry: Any) -> Any:
    return replace(entry, id=prefix + entry.id.removeprefix(lead))


def merged(parts: list[Part], top: str, pool: Pool) -> tuple[np.ndarray, list[Failure]]:
    """The clips and failures of all manifests. Those that share any id put their place in front of all theirs."""
    clashes = clashing([chained([pool.ids(part.clips), hashes(each.id for each in part.failures)]) for part in parts])
    neighbours = Counter(os.path.dirname(part.path) for part in parts)
    all_clips, all_failures = [], []
    for part, clash in zip(parts, clashes, strict=True):
        folder, name = os.path.split(part.path)
        place = printable((folder + "/").removeprefix(top))
        prefix = place + (printable(split_name(name)[0]) + "/" if neighbours[folder] > 1 else "")
        clips, failures = prefixed(part.clips, part.failures, pool, prefix if clash else "")
        all_clips.append(clips)
        all_failures += [*failures, *(_prefixed(place, "", failure) for failure in part.bad_lines)]
    return chained(all_clips), all_failures


class Owners:
    """Which folders manifests speak for: their own, all below it, and those that they take audio from."""

    def __init__(self, parts: list[Part]) -> None:
        self._homes = {next(_upwards(part.path)): part.path for part in reversed(parts)}
        self._named = Index(chained(part.named for part in parts))
        # By real path, since a manifest may reach a folder through a link: each way to it, and who first took that.
        self._ways: dict[str, dict[str, str]] = defaultdict(dict)
        for part in parts:
            for folder in part.folders:
                self._ways[os.path.realpath(folder)].setdefault(folder, part.path)

    def of(self, folder: Folder) -> str | None:
        """The manifest that speaks for a folder, if any."""
        if not self._homes:
            return None
        if ways := self._ways.get(os.path.realpath(folder.path)):
            return next(iter(ways.values()))
        return next((self._homes[path] for path in _upwards(folder.path) if path in self._homes), None)

    def unnamed(self, folder: Folder, manifest: str) -> Iterator[Failure]:
        """Audio that its manifest leaves out. It may have been left out on purpose, so it is listed and not stored."""
        ways = self._ways.get(os.path.realpath(folder.path), ()) if folder.audio else ()
        for names in batches(folder.audio):
            left = np.ones(len(names), bool)
            for way in ways:
                left &= ~self._named.has(hashes([f"{way}/{name}" for name in names]))
            for name in compress(names, left.tolist()):
                detail = printable(f"no row of {manifest} names {folder.path}{name}; add one to build it")
                yield Failure(folder.prefix + printable(name), UNLISTED, detail)
