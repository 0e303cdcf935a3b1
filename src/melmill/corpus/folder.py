"""Listing a tree of folders: each folder once, in an order that does not depend on the file system."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import chain, compress, islice
from operator import itemgetter, not_
from typing import Any, overload

from melmill.corpus.clip import Failure
from melmill.corpus.folder_names import has_role, split_of
from melmill.corpus.outputs import LEDGER, own_output
from melmill.corpus.text import printable, unreadable
from melmill.locations import files
from melmill.locations.names import AUDIO_EXTENSIONS, is_audio

MENTIONS_AUDIO = re.compile(rf"\.(?:{'|'.join(sorted(name[1:] for name in AUDIO_EXTENSIONS))})\b", re.IGNORECASE)
_ending = itemgetter(slice(-max(map(len, AUDIO_EXTENSIONS)), None))  # enough of a name to tell whether it is audio
_PACKED = 32  # names in one string
_STORE_MARK = "melmill-format-"


def split_extension(name: str) -> tuple[str, str]:
    """A name without its extension, and the extension in lower case."""
    stem, dot, extension = name.rpartition(".")
    return (stem, dot + extension.lower()) if stem and "/" not in extension else (name, "")


def all_audio(names: Iterable[str]) -> bool:
    return all(map(is_audio, set(map(_ending, names))))


def without_audio_extension(names: list[str]) -> list[str]:
    if all_audio(names):
        return [name.rpartition(".")[0] or name for name in names]
    return [(is_audio(name) and name.rpartition(".")[0]) or name for name in names]


class Names(Sequence[str]):
    """Names of files, in little more memory than their characters."""

    def __init__(self, names: Iterable[str]) -> None:
        rest = iter(names)
        self._packs = list(iter(lambda: "\0".join(islice(rest, _PACKED)), ""))
        self._count = (len(self._packs) - 1) * _PACKED + self._packs[-1].count("\0") + 1 if self._packs else 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(pack.split("\0") for pack in self._packs)

    @overload
    def __getitem__(self, key: int) -> str: ...
    @overload
    def __getitem__(self, key: slice) -> list[str]: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self[at] for at in range(self._count)[key]]
        return _unpacked(self._packs[(at := key + self._count if key < 0 else key) // _PACKED])[at % _PACKED]


@lru_cache(maxsize=256)
def _unpacked(pack: str) -> list[str]:
    return pack.split("\0")


@dataclass
class Folder:
    """The visible entries of one folder, sorted by name."""

    path: str  # absolute, ending in a slash
    prefix: str  # the way here from the source, as it starts an id: "" or "train/p225/"
    audio: Sequence[str] = ()
    others: Sequence[str] = ()
    folders: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)  # to folders
    broken: list[str] = field(default_factory=list)  # links to nothing; in `audio` or `others` as well
    ledgers: list[str] = field(default_factory=list)  # hidden, and there if melmill has written into the folder

    @property
    def split(self) -> str | None:
        """That of the nearest folder below the source that is named for one."""
        parent = self.path[:-1]
        for _level in range(self.prefix.count("/")):
            parent, _, name = parent.rpartition("/")
            if has_role(parent, name) and (split := split_of(name)):
                return split
        return None

    def leave_out(self, paths: set[str]) -> None:
        """Take files that have been used out of `others`."""
        if paths:
            self.others = Names(name for name in self.others if self.path + name not in paths)


@dataclass
class Tree:
    folders: list[Folder] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def list_folder(path: str, prefix: str = "") -> Folder:
    folder, found = Folder(os.path.join(path, ""), prefix), []
    with files.scandir(path) as entries:
        for entry in entries:
            if (name := entry.name)[0] == ".":
                if name.startswith(LEDGER) and entry.is_file():
                    folder.ledgers.append(name)
                continue
            if entry.is_symlink() and not os.path.exists(entry.path):
                folder.broken.append(name)
                found.append(name)
            elif entry.is_file():  # and not a pipe or a device, reading which might never end
                found.append(name)
            elif entry.is_dir():
                (folder.links if entry.is_symlink() else folder.folders).append(name)
    for names in (found, folder.folders, folder.links, folder.broken):
        names.sort()
    kinds = list(map(cache(is_audio), map(_ending, found)))
    folder.audio, folder.others = Names(compress(found, kinds)), Names(compress(found, map(not_, kinds)))
    return folder


def walk(root: str, depth: float = math.inf) -> Tree:
    """List `root`, a resolved path, and every folder below it, down to `depth`, but melmill's own stores and output.

    Links are followed last, so a folder that can be reached in two ways is known by its real name.
    """
    tree = Tree()
    if depth == math.inf:
        files.list_tree(root)
    seen: set[str] = set()
    written: set[str] = set()
    pending = [(root, "", root)]
    links: list[tuple[str, str]] = []
    while pending or links:
        if not pending:
            pending = [(path, prefix, os.path.realpath(path)) for path, prefix in sorted(links, reverse=True)]
            links = []
        path, prefix, real = pending.pop()
        if real in seen or (prefix and root.startswith(os.path.join(real, ""))):  # a loop, or a way out and up
            continue
        seen.add(real)
        try:
            folder = list_folder(path, prefix)
        except OSError as error:
            if not prefix:
                raise
            problem = unreadable(path, error)
            tree.failures.append(Failure(prefix, problem.cause, problem.detail))
            tree.unreadable.append(path)
            continue
        if any(name.startswith(_STORE_MARK) for name in folder.others):
            continue
        written.update(own_output(folder.path, folder.ledgers, is_source=not prefix))
        if written:
            _pass_over(written, folder)
        tree.folders.append(folder)
        _note_broken_links(folder, tree)
        if prefix.count("/") >= depth:
            continue
        links += [(folder.path + name, f"{prefix}{printable(name)}/") for name in folder.links]
        for name in reversed(folder.folders):
            pending.append((folder.path + name, f"{prefix}{printable(name)}/", os.path.join(real, name)))
    tree.folders.sort(key=lambda folder: folder.prefix.split("/"))
    return tree


def _pass_over(paths: set[str], folder: Folder) -> None:
    def rest(names: Iterable[str]) -> Iterator[str]:
        return (name for name in names if folder.path + name not in paths)

    folder.audio, folder.others = Names(rest(folder.audio)), Names(rest(folder.others))
    folder.folders = list(rest(folder.folders))


def _note_broken_links(folder: Folder, tree: Tree) -> None:
    """A link to nothing may lead to a disk that is not mounted, so what was behind it is not deleted."""
    for name in folder.broken:
        path = folder.path + name
        tree.unreadable.append(path)
        if not is_audio(name):  # audio keeps its clip's id, and fails when it is opened
            detail = f"{printable(path)} leads nowhere; restore its target or remove the link"
            tree.failures.append(Failure(folder.prefix + printable(name), "broken link", detail))
