"""Finding the audio that a manifest names, and never another speaker's in its place."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Self

from melmill.corpus.disk import Disk
from melmill.corpus.folder import is_audio
from melmill.corpus.folder_names import is_role
from melmill.corpus.search import Search, may_hold
from melmill.corpus.text import spread
from melmill.errors import ClipError, SettingError
from melmill.locations.names import as_path

_AUDIO_FOLDERS = ("wavs", "clips", "audio", "wav", "audios", "flac", "mp3", "recordings", "audio_files", "raw")
_LIST_FOLDER = re.compile(r"(file_?)?lists?|manifests?|meta(data)?|labels?|annotations?|splits?|sets", re.IGNORECASE)
_LEVELS_UP = 3  # folders above a manifest that its paths may start from
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_PLACEHOLDER = re.compile(r"[A-Za-z]:/|\{\w+\}/|\$\{?\w+\}?/|DUMMY\d*/")  # a drive; SpeechBrain's root; VITS's link
_NUMBERED = re.compile(r"[^\s\d,;|]*\d[^\s,;|]*")
_LONGEST_PATH = 4096
_NOT_PLAIN = ("|", "\\", "\0", "~", "//", "/.")


class Locator:
    """Turns the names in a manifest into absolute paths.

    Manifests do not say what their paths start from. It is settled once for the whole file, by the first of `_ways`
    that leads to any of a sample of `names`. Only if none does are rows looked for by name.

    Parameters
    ----------
    first, also
        Folders, relative to the manifest's, where its kind of corpus keeps audio: before the usual ones, and after.
    anywhere
        Whether the working folder may serve wherever it is, as for a list of nothing but paths.

    Attributes
    ----------
    search : Search or None
        What finds each row's audio by its name, if it came to that.
    found : int
        How many different audio files the sample led to.
    """

    def __init__(
        self, manifest: str, names: Sequence[str], disk: Disk, first: str = "", also: str = "", anywhere: bool = False
    ) -> None:
        self._disk = disk
        self._folder, self._manifest = os.path.split(manifest)
        sample = [_tidy(name) for name in spread(names) if 0 < len(name) < _LONGEST_PATH and "\0" not in name]
        sample = [name for name in sample if not _URL.match(name)]  # each of which says where it is
        # What each name starts with that is left off, and the folder that the rest is below.
        self.dropped, self.base = "", _below(self._folder, first)
        self.found = 0
        self.search: Search | None = None
        if first and all(name.startswith(first + "/") for name in sample):
            self.base = _below(self._folder, "")
        # Absolute names are found from any base, so they say nothing about the others.
        sample = [name for name in sample if not name.startswith("/")] or sample
        for dropped, base in self._ways(sample, first, also, anywhere) if sample else ():
            paths = {self._join(base, name.removeprefix(dropped)) for name in sample}
            if (there := list(filter(self._disk.is_file, paths))) and not self._has_nearer(base, sample):
                self.dropped, self.base, self.found = dropped, base, sum(map(is_audio, there))
                break
        self._sample = sample

    def _has_nearer(self, base: str, sample: list[str]) -> bool:
        """Whether bare names that are found above the manifest also fit audio below it, which they then mean."""
        own = _below(self._folder, "")
        above = base != own and own.startswith(base) and not any("/" in name for name in sample)
        return above and may_hold(self._disk.trees.below(own), sample)

    def or_by_name(self) -> Self:
        """If nothing was found, search the manifest's folder, or the one above if that is only where lists are kept."""
        if not self.found and self._sample and not self._sample[0].startswith("/"):
            own = _below(self._folder, "")
            home = _below(own, "..") if _LIST_FOLDER.fullmatch(_name(own)) else own
            if _name(_below(own, "..")) == "transcript":  # as the hub has Common Voice: transcript/en, audio/en
                home = twin if self._disk.is_folder(twin := _below(own, f"../../audio/{_name(own)}")) else home
            folders = self._disk.trees.below(home)
            if usual := tuple(_below(home, name) for name in self._owned(home, self._sample)):
                folders = [folder for folder in folders if folder.path.startswith(usual) or folder.path == own]
            search = Search(own + self._manifest, home, folders)
            self.found = search.count(self._sample)
            self.search = search if self.found else None
        return self

    def plain(self, names: list[str]) -> list[str] | None:
        """The paths of many names at once, unless any needs care."""
        base = self.base
        names = [name.removeprefix(self.dropped) for name in names] if self.dropped else names
        if self.search or not all(names):
            return None
        paths = [name if name[0] == "/" else base + name for name in names]
        text = " ".join([self.dropped, *paths])
        return None if any(mark in text for mark in _NOT_PLAIN) else self._disk.each_audio(paths)

    def __call__(self, name: str) -> str:
        if not name:
            raise ClipError("malformed row", "it names no audio; give a `path`")
        if name.endswith("|"):
            raise ClipError("command", f"{name!r} is a command, and melmill runs none; name the audio file instead")
        if "://" in name and _URL.match(name.removeprefix("file://")):
            try:
                return self._disk.audio(os.path.normpath(as_path(name.removeprefix("file://"))))
            except SettingError as error:
                raise ClipError("remote audio", str(error)) from None
        if "\0" in name:
            raise ClipError("malformed row", f"{name!r} cannot be a file's name")
        name = _tidy(name)
        return (self.search and self.search(name)) or self._join(self.base, name.removeprefix(self.dropped))

    def _join(self, base: str, name: str) -> str:
        path = name if name.startswith("/") else base + name
        return self._disk.audio(os.path.normpath(path) if "/." in path or "//" in path else path)

    def _ways(self, sample: list[str], first: str, also: str, anywhere: bool) -> Iterator[tuple[str, str]]:
        own = _below(self._folder, "")
        yield "", _below(own, first)
        above = [_below(own, "../" * count) for count in range(1, _LEVELS_UP + 1)]
        # The corpus's folder is the manifest's, or the one above if that is only where the lists are kept.
        homes = [own, *above][: 1 + len(list(takewhile(_holds_lists, [own, *above[:-1]])))]
        if not sample[0].startswith("/"):
            working = _below(os.getcwd(), "")
            yield from (("", base) for base in self._bases(own))
            if also:
                yield "", _below(own, also)
            owned = self._owned(own, sample)
            for level in [*above, working] if own.startswith(working) else above:
                if all((level + name).startswith(own) for name in sample):
                    yield "", level  # the names lead back into the manifest's own folder
                elif not owned and not self._disk.has(level + self._manifest):  # which would be another corpus's
                    yield from (("", base) for base in (self._bases(level) if level in homes else [level]))
                    owned = self._owned(level, sample)
            if anywhere:
                yield "", working
        yield from self._moved(sample, homes, above)

    def _moved(self, sample: list[str], homes: list[str], above: list[str]) -> Iterator[tuple[str, str]]:
        """For a corpus that was listed somewhere else: leave off a start that all names share, shortest first."""
        starts = (sample[0][: slash.end()] for slash in re.finditer(r"(?<=[^/])/", sample[0]))
        shared = [start for start in starts if all(name.startswith(start) for name in sample)]
        foreign = shared and _is_foreign(shared[-1])
        for dropped in shared:
            name, rest = _name(dropped), [each.removeprefix(dropped) for each in sample]
            if not is_role(name) and name not in (".", ".."):
                yield from ((dropped, level) for level in [*homes[:1], *above] if _name(level) == name)
            for home in homes if foreign else ():
                yield from ((dropped, base) for base in self._bases(home))
                if self._owned(home, rest):
                    if not is_role(rest[0].partition("/")[0]):
                        return  # the speaker's folder is here, and the files are not
                    break

    def _bases(self, level: str) -> Iterator[str]:
        """A folder and its usual audio folders; then, in any of them, one of the manifest's name (`audio/train`)."""
        bases = [base for name in ("", *_AUDIO_FOLDERS) if self._disk.is_folder(base := _below(level, name))]
        yield from bases
        stem = self._manifest.partition(".")[0]
        yield from (named for base in bases if self._disk.is_folder(named := _below(base, stem)))

    def _owned(self, level: str, names: list[str]) -> list[str]:
        """The folders in `level` that the names start with, even empty or unmounted, so that they mean those."""
        starts = {start[0] for name in names if (start := re.match(r"(\.\.?/)*(?!\.\.?/)[^/]+(?=/)", name))}
        return [start for start in starts or _AUDIO_FOLDERS if self._disk.has(self._disk.spelled(level + start))]


def count_found(manifest: str, names: Sequence[str], disk: Disk, *, by_name: bool = False) -> int:
    """How many audio files a sample of `names` would lead to, if they were a manifest's column of paths.

    A search `by_name` lists a whole tree, so it is kept for columns that look like names of files.
    """
    locate = Locator(manifest, names, disk, anywhere=True)
    likely = by_name and 2 * sum(is_audio(name) or bool(_NUMBERED.fullmatch(name)) for name in names) > len(names)
    return (locate.or_by_name() if likely else locate).found


def _tidy(name: str) -> str:
    if "\\" in name:  # as Windows writes paths, and RVC with each one doubled
        name = re.sub(r"\\+", "/", name)
    return os.path.expanduser(name) if name.startswith("~/") else name.removeprefix("file://")


def _below(folder: str, place: str) -> str:
    return os.path.join(os.path.normpath(os.path.join(folder, place)), "")


def _name(folder: str) -> str:
    return os.path.basename(folder[:-1])


def _holds_lists(folder: str) -> bool:
    return is_role(name := _name(folder)) or _LIST_FOLDER.fullmatch(name) is not None


def _is_foreign(folder: str) -> bool:
    """Whether a path is plainly not of this machine, as opposed to one whose disk is not mounted."""
    if folder.startswith("/"):
        return not os.path.lexists("/" + "/".join(folder.strip("/").split("/")[:2]))
    return _PLACEHOLDER.match(folder) is not None
