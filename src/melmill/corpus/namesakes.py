"""Finding recordings by name, among more than a dict of their names could hold."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from melmill.corpus.folder import Folder
from melmill.corpus.folder_names import place_of
from melmill.corpus.hashes import Index, hashes
from melmill.corpus.normal_form import folded


class Namesakes:
    """Finds the recordings of some folders by their stem or whole name."""

    def __init__(self, folders: Sequence[Folder]) -> None:
        self._folders = folders
        self._starts = [0, *accumulate(len(folder.audio) for folder in folders)]

    def loosely(self, name: str) -> list[tuple[Folder, str]]:
        """In any letter case or normal form."""
        found = []
        for position in self._index.positions(folded(name)):
            at = bisect_right(self._starts, position // 2) - 1
            found.append((self._folders[at], self._folders[at].audio[position // 2 - self._starts[at]]))
        return found

    def exactly(self, name: str, *, or_loosely: bool = False) -> list[str]:
        """Their paths."""
        found = self.loosely(name)
        exact = [folder.path + file for folder, file in found if name == file or name == file.rpartition(".")[0]]
        return exact or [folder.path + file for folder, file in found if or_loosely]

    def only_ones(self, names: list[str]) -> list[str | None]:
        """For many names at once, the path of the one recording that fits each even loosely, if there is just one."""
        positions, counts = self._index.every(hashes(map(folded, names)))
        if len(self._folders) != 1 or not len(positions):
            return [None] * len(names)
        path, audio = self._folders[0].path, self._folders[0].audio
        found = zip((positions[counts.cumsum() - 1] // 2).tolist(), counts.tolist(), strict=True)
        return [path + audio[at] if count == 1 else None for at, count in found]

    @cached_property
    def _index(self) -> Index:
        """Recording n has its name at position 2n, and its stem at 2n + 1."""
        names = (folded(name) for folder in self._folders for name in folder.audio)
        return Index(hashes(key for name in names for key in (name, name.rpartition(".")[0])))


class Recordings:
    """The recordings of a tree, by their places."""

    def __init__(self, folders: Sequence[Folder]) -> None:
        self._places = {folder.path: place_of(folder.path) for folder in folders if folder.audio}
        self._below: dict[str, list[Folder]] = defaultdict(list)
        self._namesakes: dict[str, Namesakes] = {}
        for folder in folders:
            if (place := self._places.get(folder.path)) is not None:
                for end in [0, *(slash.end() for slash in re.finditer("/", place))]:
                    self._below[place[:end]].append(folder)

    def below(self, place: str) -> Iterator[str]:
        return (folder.path + name for folder in self._below.get(place, ()) for name in folder.audio)

    def named(self, name: str, place: str = "") -> list[tuple[Folder, str]]:
        """All those of a name at or below a place."""
        if place not in self._below:
            return []
        if place not in self._namesakes:
            self._namesakes[place] = Namesakes(self._below[place])
        return self._namesakes[place].loosely(name)

    def near(self, place: str, name: str) -> list[str]:
        """Those of a name at a place or else below it, unless the name is used in several places there."""
        found = self.named(name, place)
        if len(found) > 1 and len({self._places[folder.path] for folder, _ in found}) > 1:
            found = [(folder, file) for folder, file in found if self._places[folder.path] == place]
        return [folder.path + file for folder, file in found]
