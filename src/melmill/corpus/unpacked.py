"""Seeing the archives in a tree as if they had been unpacked where they lie."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import groupby, islice
from typing import Any

import numpy as np
from msgspec.structs import replace

from melmill.corpus.clip import UNUSED, Clip, Failure
from melmill.corpus.combine import clashing
from melmill.corpus.folder import Folder, Names, Tree, split_extension, walk
from melmill.corpus.folder_names import split_in
from melmill.corpus.hashes import hashes
from melmill.corpus.namesakes import Namesakes
from melmill.corpus.pool import Draft, Pool
from melmill.corpus.text import printable, unreadable
from melmill.errors import ClipError, CorpusError
from melmill.locations import files, known, runs
from melmill.locations.container import NOT_KNOWN, Container, Watch
from melmill.locations.contents import Member
from melmill.locations.names import archive_stem, is_archive, is_audio, is_shard, is_table

_PROBES = 32  # recordings of an archive that tell whether it has been unpacked
_LAST = 4  # of its recordings, of which a copy has none if the unpacking was stopped
_NAMESAKES = 200  # files of one name that are compared with each
_SIZED = 1000  # loose recordings from which the size of all is judged
_MANIFEST = re.compile(r"[^/]*\.(?:[ctp]sv|jsonl|scp|li?st)|[^/]*(?:list|metadata|manifest)[^/]*", re.IGNORECASE)
_PATH_END = re.compile(r"[\s,;:'\"]|\Z")


class Copies:
    """Tells which packed recordings also lie loose in a tree."""

    def __init__(self, folders: Sequence[Folder]) -> None:
        self.any_loose = any(folder.audio for folder in folders)
        self._folders, self._loose = folders, Namesakes(folders)

    def size(self) -> int:
        """About how many bytes the loose recordings have."""
        counts = [len(folder.audio) for folder in self._folders]
        paths = (folder.path + name for folder in self._folders for name in folder.audio)
        sizes = list(map(_size, islice(paths, 0, None, sum(counts) // _SIZED + 1)))
        return sum(sizes) * sum(counts) // max(1, len(sizes))

    def has(self, name: str, places: Sequence[str], content: Callable[[], int], size: int | None = None) -> bool:
        """One of its name is where it would be unpacked, though perhaps converted, or has its bytes."""
        stem = split_extension(name)[0] if is_audio(name) else name
        found = [folder.path + file for folder, file in self._loose.loosely(stem.rpartition("/")[2])]
        if not {place + stem for place in places}.isdisjoint(split_extension(path)[0] for path in found):
            return True
        with suppress(OSError):
            alike = (path for path in found[:_NAMESAKES] if size is None or files.status(path).size == size)
            return any(content() == files.content(path) for path in alike)
        return False


def _size(path: str) -> int:
    with suppress(OSError):
        return files.status(path).size
    return 0


def some_of(items: Sequence[Any]) -> Sequence[Any]:
    return items[:: len(items) // _PROBES + 1]


def list_together(paths: Mapping[str, Watch | None]) -> None:
    """List archives and tables on every core, and those within one archive in its order."""

    def list_all(group: list[str]) -> None:
        for path in group:
            with suppress(OSError):  # whoever reads it will say
                if found := known.container(path):
                    found.list(paths[path])

    turns = sorted((runs.turn(path), path) for path in paths)
    groups = [[path for _, path in group] for _, group in groupby(turns, lambda each: each[0][0] or each[1])]
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))
    try:
        list(pool.map(list_all, groups) if len(groups) > 1 else map(list_all, groups))
    finally:
        pool.shutdown(cancel_futures=True)


def problems_of(archive: Container, id: str) -> Iterator[Failure]:
    """What an archive or table has lost, and the members that it leaves out."""
    path, contents = archive.origin.path, archive.contents
    if contents.fault:
        yield Failure(id, contents.fault[0], printable(f"{path} {contents.fault[1]}"))
    for name, why in contents.passed.items():
        matters = is_audio(name) and name not in contents.members
        detail = printable(f"{name!r} in {path} {why}")
        yield Failure(f"{id}:{printable(name)}".replace("\0", ""), "unusable name" if matters else UNUSED, detail)


def with_shards_split(clip: Clip, archive: str) -> Clip:
    split = split_in(archive_stem(os.path.basename(archive)).lower())
    return replace(clip, extra={"split": split} | (clip.extra or {})) if split else clip


@contextmanager
def unpacked(root: str) -> Iterator["Unpacked"]:
    """Within this, the members of a tree's archives are found at the paths that they would have on the disk."""
    seen = Unpacked(root)
    token = files.view.set(seen.view)
    try:
        seen.unpack()
        yield seen
    except (CorpusError, ClipError) as error:
        raise CorpusError(seen.with_real_paths(str(error))) from None
    finally:
        files.view.reset(token)


class Unpacked:
    """A tree with its archives' members in place of the archives.

    Attributes
    ----------
    tree : Tree
    copies : Copies
    """

    def __init__(self, root: str) -> None:
        self.view: files.View = {}
        self._root, self.tree = root, walk(root)
        self.copies = Copies(self.tree.folders)
        self._taken: set[str] = set()  # the paths of all archives
        self._own_folders: set[str] = set()
        self._on_disk: dict[str, set[str]] = {}
        self._twins: dict[int, str] = {}
        self._archives: list[str] = []  # that are seen
        self._problems = Tree()

    def unpack(self) -> None:
        while found := self._new_archives():  # again for those that they hold
            self._taken.update(found)
            may_be_copies = self.copies.any_loose and self.copies.size() > 0.9 * sum(map(_size, found))
            list_together({files.real(path): self._watch(path) if may_be_copies else None for path in found})
            if wanted := {path: archive for path, id in found.items() if (archive := self._wanted(path, id))}:
                for (path, archive), place in zip(wanted.items(), self._places(wanted), strict=True):
                    self._show(archive, place, found[path])
                self.tree = walk(self._root)
        for folder in self.tree.folders if self._taken else ():
            folder.others = Names(name for name in folder.others if folder.path + name not in self._taken)
        self.tree.failures += self._problems.failures
        self.tree.unreadable += self._problems.unreadable

    def _new_archives(self) -> dict[str, str]:
        """Their paths and ids."""
        found = ((folder, name) for folder in self.tree.folders for name in filter(is_archive, folder.others))
        return {
            folder.path + name: folder.prefix + printable(name)
            for folder, name in found
            if name not in folder.broken and folder.path + name not in self._taken
        }

    def _is_copy(self, path: str, name: str, member: Member) -> bool:
        home, own = os.path.join(os.path.dirname(path), ""), archive_stem(path) + "/"
        inside = f"{files.real(path)}/{name}"
        return self.copies.has(name, (home, own), lambda: member.content or files.content(inside), member.size)

    def _watch(self, path: str) -> Watch:
        """A long pass over a compressed archive is given up if its first recordings have all been unpacked."""
        verdicts: list[bool] = []

        def watch(name: str, member: Member) -> bool:
            if member.content and is_audio(name) and all(verdicts):
                verdicts.append(self._is_copy(path, name, member))
            return len(verdicts) == _PROBES and all(verdicts)

        return watch

    def _wanted(self, path: str, id: str) -> Container | None:
        real = files.real(path)
        try:
            if (archive := known.container(real)) is None:
                return None
            is_copy = archive.was_left or self._has_been_unpacked(path, archive.contents.members)
            if is_copy and not archive.was_left and (last := self._missing_end(path, archive.contents.members)):
                why = f"is only partly unpacked, without {last}; unpack it again, or move it or the copy away"
                self._problems.failures.append(Failure(id, "partly unpacked", printable(f"{real} {why}")))
                return None
        except OSError as error:
            self._problems.failures.append(Failure(id, "unreadable", unreadable(real, error).detail))
            self._problems.unreadable.append(real)
            return None
        if not is_copy and archive.contents.fault:
            self._problems.unreadable.append(real)
        why = "has been unpacked, and the copy is read; delete that to read it" if is_copy else self._useless(archive)
        if why:
            self._skip(real, id, why)
            return None
        self._problems.failures += problems_of(archive, id)
        return archive

    def _has_been_unpacked(self, path: str, members: dict[str, Member]) -> bool:
        """Most of it, that is. People delete the bad recordings, and take out a few to listen to."""
        probes = some_of(_sound_audio(members)) if self.copies.any_loose else ()
        return 2 * sum(self._is_copy(path, name, members[name]) for name in probes) >= len(probes) > 0

    def _missing_end(self, path: str, members: dict[str, Member]) -> str | None:
        """An archive's last recording, if a copy lacks all of the last few."""
        last = sorted(_sound_audio(members), key=lambda name: members[name].place)[-_LAST:]
        return None if any(self._is_copy(path, name, members[name]) for name in last) else last[-1]

    def _useless(self, archive: Container) -> str:
        """Why nothing is lost if an archive is not read."""
        members, fault = archive.contents.members, archive.contents.fault
        if fault:  # beside recordings, it may be a checkpoint that is only called .tar
            return fault[1] if fault[0] in (NOT_KNOWN, "unsupported") and self.copies.any_loose and not members else ""
        if twin := self._twin(archive.origin.path, {name: members[name].size for name in _sound_audio(members)}):
            return f"holds the same recordings as {twin}, which is read"
        may_describe = len(self._taken) > 1 and not self.copies.any_loose  # another archive's audio
        has_audio = any(is_audio(name) or is_archive(name) or is_table(name) for name in members)
        return "" if has_audio or may_describe else "holds no audio; unpack it, if it is needed"

    def _twin(self, path: str, sizes: dict[str, int]) -> str | None:
        """The same corpus may be there as a zip and as a tar."""
        if sizes and (first := self._twins.setdefault(hash(frozenset(sizes.items())), path)) != path:
            with suppress(OSError):
                if all(files.content(f"{first}/{n}") == files.content(f"{path}/{n}") for n in some_of(list(sizes))):
                    return first
        return None

    def _skip(self, path: str, id: str, why: str) -> None:
        self._problems.failures.append(Failure(id, UNUSED, printable(f"{path} {why}")))

    def _places(self, archives: dict[str, Container]) -> Iterator[str]:
        """An archive's own folder, unless it would spill among others. Then it has one of its name."""
        homes = [os.path.join(os.path.dirname(path), "") for path in archives]
        audio = [list(filter(is_audio, archive.contents.members)) for archive in archives.values()]
        clashes = clashing([hashes(home + name for name in names) for home, names in zip(homes, audio, strict=True)])
        crowded = self.copies.any_loose or sum(map(bool, audio)) > 1
        for (path, archive), home, names, clash in zip(archives.items(), homes, audio, clashes, strict=True):
            top = [name for name, is_folder in (archive.names("") or {}).items() if not is_folder]
            loose_zip = path.lower().endswith(".zip") and any(map(is_audio, top)) and not is_shard(path)
            stems = {name.partition(".")[0] for name in top if is_audio(name)}
            has_manifest = any(_MANIFEST.fullmatch(name) and name.partition(".")[0] not in stems for name in top)
            taken = (home + name for name in archive.contents.members if is_audio(name) or is_table(name))
            if clash or loose_zip or (names and has_manifest and crowded) or any(files.real(p) != p for p in taken):
                own = archive_stem(path)
                self._own_folders.add(own := f"{path}_" if own in self._own_folders or own == home else own)
                self.view.setdefault(home, {})[own[len(home) :]] = None
                yield own + "/"
            else:
                yield home

    def _show(self, archive: Container, place: str, id: str) -> None:
        self._archives.append(archive.origin.path)
        pending, hidden = [""], 0
        while pending:
            folder = pending.pop()
            on_disk, inside = self._names_on_disk(place + folder), f"{archive.origin.path}/{folder}"
            seen = self.view.setdefault(place + folder, {})
            for name, is_folder in (archive.names(folder) or {}).items():
                if is_folder:
                    pending.append(f"{folder}{name}/")
                if not on_disk or _without_format(name) not in on_disk:
                    seen.setdefault(name, None if is_folder else inside)
                else:
                    hidden += is_audio(name)
        if hidden:
            why = f"has {hidden:,} recordings that are also on the disk, and are read from there"
            self._skip(archive.origin.path, f"{id}:copies", why)

    def _names_on_disk(self, folder: str) -> set[str]:
        if folder not in self._on_disk:
            self._on_disk[folder], token = set(), files.view.set(None)
            with suppress(OSError), files.scandir(folder) as entries:
                self._on_disk[folder] = {_without_format(entry.name) for entry in entries}
            files.view.reset(token)
        return self._on_disk[folder]

    def located(self, draft: Draft, pool: Pool) -> Draft:
        """With each path where it really is. A split is taken from an archive's name, as in `test-0001.tar`."""
        if not self.view:
            return draft
        splits = {path: split_in(archive_stem(os.path.basename(path)).lower()) for path in self._archives}
        several = len(set(splits.values()) - {None}) > 1
        holders = {path for path, split in splits.items() if split and (several or is_shard(path))}

        def moved(clip: Clip) -> Clip:
            clip = replace(clip, path=files.real(clip.path))
            holder = holders and known.holder_of(clip.path)
            return with_shards_split(clip, holder.origin.path) if holder and holder.origin.path in holders else clip

        draft.clips = pool.changed(draft.clips, np.ones(len(draft.clips), bool), moved)
        draft.failures = [replace(each, detail=self.with_real_paths(each.detail)) for each in draft.failures]
        draft.unreadable = [each for path in draft.unreadable for each in self._real_places(path)]
        return draft

    def _real_places(self, path: str) -> set[str]:
        """A file, or a folder and its counterparts in archives."""
        top = os.path.join(path, "")
        below = (seen for folder, seen in self.view.items() if folder.startswith(top)) if top in self.view else ()
        return {files.real(path), *(home for seen in below for home in seen.values() if home)}

    def with_real_paths(self, text: str) -> str:
        """A message in which each file is named where it really is."""
        done, *rest = text.split(top := printable(os.path.join(self._root, ""))) if self.view else [text]
        for piece in rest:
            ends = (end.start() for end in _PATH_END.finditer(piece))
            paths = ((os.path.join(self._root, piece[:end]), end) for end in ends)
            found = next(((files.real(path), end) for path, end in paths if files.real(path) != path), None)
            done += printable(found[0]) + piece[found[1] :] if found else top + piece
        return done


def _sound_audio(members: dict[str, Member]) -> list[str]:
    return [name for name, member in members.items() if is_audio(name) and not member.problem]


def _without_format(name: str) -> str:
    return split_extension(name)[0] + "/audio" if is_audio(name) else name
