"""Which recording a file is about, going by its name: one beside it, or one in a parallel tree."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import accumulate, compress, islice

import msgspec

from melmill.backlog import batches
from melmill.corpus.folder import MENTIONS_AUDIO, Folder, place_of, split_extension, split_of
from melmill.corpus.hashes import Index, hashes
from melmill.corpus.normal_form import normalised
from melmill.corpus.segments import find_header
from melmill.corpus.subtitles import SUBTITLE_EXTENSIONS
from melmill.corpus.text import read_head
from melmill.errors import ClipError

TRANSCRIPT_EXTENSIONS = (".txt", ".lab")  # best first
ANNOTATION_EXTENSIONS = (".json", ".textgrid", ".stm", ".csv", ".tsv")  # best first
CLASS = ".cls"  # WebDataset's label
OTHER_SUBTITLES = frozenset(
    f".{name}"
    for name in "ass ssa sub sbv ttml dfxp smi sami scc lrc srv1 srv2 srv3 json3".split()  # noqa: SIM905
)
TIMED_LABELS = frozenset({".phn", ".wrd", ".aud", ".ctm", ".rttm", ".eaf", ".cha", ".trs"})
DOCUMENTS = frozenset({".doc", ".docx", ".odt", ".rtf", ".pdf", ".trn"})
_EXTENSIONS = frozenset(
    {*TRANSCRIPT_EXTENSIONS, *SUBTITLE_EXTENSIONS, *ANNOTATION_EXTENSIONS, CLASS}.union(
        OTHER_SUBTITLES, TIMED_LABELS, DOCUMENTS
    )
)
_TAGGED = re.compile(r"(.+?)\.([a-z]{2,3}(?:[-_][a-z0-9]+)*(?:\.(?:forced|sdh|cc))?|[a-z]{4,12})", re.IGNORECASE)


class Sidecar(msgspec.Struct, frozen=True, gc=False, array_like=True):
    path: str
    extension: str  # in lower case
    tag: str  # between the recording's name and the extension: a language, "normalized", "info"
    distance: int  # 0 beside the recording with its whole name, 1 with its stem, and 2 in another folder


class Namesakes:
    """Finds the recordings of some folders by their stem or whole name."""

    def __init__(self, folders: Sequence[Folder]) -> None:
        self._folders = folders
        self._starts = [0, *accumulate(len(folder.audio) for folder in folders)]

    def loosely(self, name: str) -> list[tuple[Folder, str]]:
        """In any letter case or normal form."""
        found = []
        for position in self._index.positions(_folded(name)):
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
        positions, counts = self._index.every(hashes(map(_folded, names)))
        if len(self._folders) != 1 or not len(positions):
            return [None] * len(names)
        path, audio = self._folders[0].path, self._folders[0].audio
        found = zip((positions[counts.cumsum() - 1] // 2).tolist(), counts.tolist(), strict=True)
        return [path + audio[at] if count == 1 else None for at, count in found]

    @cached_property
    def _index(self) -> Index:
        names = (_folded(name) for folder in self._folders for name in folder.audio)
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


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else normalised(name).casefold()


def find_sidecars(folder: Folder, recordings: Recordings) -> Iterator[tuple[list[str], list[Sidecar], list[str]]]:
    """For many files at a time: the recordings that some are named after, those files, and the names of the rest."""
    # A folder with audio of its own is no other's parallel tree.
    has_audio, beside = bool(folder.audio), Namesakes([folder])
    find = partial(beside.exactly, or_loosely=True) if has_audio else partial(recordings.near, place_of(folder.path))
    for names in batches(folder.others):
        about, sidecars, rest = [], [], []
        split = list(map(split_extension, names))
        # train.txt is no train.wav's, unless beside it.
        eligible = [extension in _EXTENSIONS and (has_audio or not split_of(stem)) for stem, extension in split]
        usual = iter(beside.only_ones([stem for stem, _ in compress(split, eligible)]) if any(eligible) else ())
        for name, (stem, extension), fits in zip(names, split, eligible, strict=True):
            tag, paths = "", []
            if fits:
                paths = [path] if (path := next(usual)) else find(stem)
            if fits and not paths and (tagged := _TAGGED.fullmatch(stem)):
                stem, tag = tagged.groups()
                paths = find(stem)
            if not paths or _may_be_manifest(folder, name, extension):
                rest.append(name)
                continue
            for path in paths:
                distance = int(len(path) != len(folder.path) + len(stem)) if has_audio else 2
                about.append(path)
                sidecars.append(Sidecar(folder.path + name, extension, tag, distance))
        yield about, sidecars, rest


def _may_be_manifest(folder: Folder, name: str, extension: str) -> bool:
    if extension in (".csv", ".tsv"):
        return not find_header(head_of(folder, name).replace("\0", "").lstrip("\ufffd"))
    return extension == ".json" and not folder.audio and MENTIONS_AUDIO.search(head_of(folder, name)) is not None


def is_stray_json(folder: Folder, name: str) -> bool:
    """Whether a file is about one recording of its own name, as Emilia's are, though that recording is not there."""
    stem, extension = split_extension(name)
    if extension != ".json" or not folder.audio:
        return False
    head = head_of(folder, name)
    return [head[: found.start()].endswith(stem) for found in islice(MENTIONS_AUDIO.finditer(head), 2)] == [True]


def head_of(folder: Folder, name: str) -> str:
    """The start of a file, or nothing if it cannot be read, which whoever reads it in earnest will report."""
    with suppress(ClipError):
        return read_head(folder.path + name)
    return ""
