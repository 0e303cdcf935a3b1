"""Which file aligns which clip."""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from melmill.backlog import Backlog
from melmill.corpus.clip import Clip, Corpus
from melmill.corpus.disk import Listing
from melmill.corpus.folder import Names, split_extension
from melmill.corpus.hashes import Index, repeated, shared
from melmill.corpus.text import printable
from melmill.errors import ClipError, CorpusError
from melmill.locations import files

_EXTENSIONS = (".textgrid", ".markers")  # markers are made from the TextGrid, so an edit to that one counts
_FOLDERS = ("TextGrid", "align")
_AUDIO_FOLDERS = ("wavs", "wav")


class Match(NamedTuple):
    path: str
    lab: str | None  # the text that was aligned
    whole_recording: bool  # the clip is a stretch of what the file aligns


class Matches:
    """Clips' matches by their ids, in a few dozen bytes each, for any process.

    A file that several recordings claim, such as one 001.TextGrid for a/001.wav and b/001.wav, is nobody's.
    """

    def __init__(self, found: Iterable[tuple[Clip, Match]]) -> None:
        folders: dict[str, int] = {}
        ids, aligners, recordings = array("q"), array("q"), array("q")

        def row(clip: Clip, match: Match) -> str:
            ids.append(hash(_key(clip.id)))
            aligners.append(hash(match.path))
            recordings.append(hash(split_extension(clip.path)[0]))
            paths = (path.rpartition("/") for path in (match.path, match.lab or ""))
            short = "/".join(f"{folders.setdefault(folder, len(folders))}/{name}" for folder, _, name in paths)
            return short + "/" + "whole" * match.whole_recording

        self._rows = Names(row(clip, match) for clip, match in found)
        self._folders, self._index = list(folders), Index(np.array(ids))
        self._contested = shared(np.array(aligners), np.array(recordings))

    def get(self, id: str, *, contested: bool = False) -> Match | None:
        rows = (self._rows[at] for at in self._index.positions(_key(id)) if self._contested[at] == contested)
        return next(map(self._match, rows), None)

    def __getitem__(self, id: str) -> Match:
        if (match := self.get(id)) is None:
            raise KeyError(id)
        return match

    def values(self) -> Iterator[Match]:
        return map(self._match, compress(self._rows, ~self._contested))

    def _match(self, row: str) -> Match:
        folder, name, lab_folder, lab, whole = row.split("/")
        lab = lab and f"{self._folders[int(lab_folder)]}/{lab}"
        return Match(f"{self._folders[int(folder)]}/{name}", lab or None, bool(whole))


def _key(id: str) -> int:
    return xxh3_64_intdigest(id.encode(errors="backslashreplace"))


class AlignmentFiles:
    """The alignments of a corpus, under `folder` or else in the usual places. Raises if no clip has one."""

    def __init__(self, corpus: Corpus, folder: Path | None = None) -> None:
        if folder is not None and not files.is_folder(str(folder)):
            raise CorpusError(f"the alignments folder {folder} does not exist; give the aligner's output folder")
        self._root = str(corpus.root)
        self._folder = folder and str(folder)
        self._listings: dict[str, Listing] = {}
        self._places: dict[tuple[str, str | None], list[str]] = {}
        self.matches = Matches(self._search(corpus.clips))
        self._listings.clear()
        self._places.clear()
        if corpus.clips and not any(self.matches.values()):
            hint = "" if folder else ", or give the aligner's output folder with --alignments DIR"
            first = corpus.clips[0]
            raise CorpusError(
                f"no clip has an alignment. For {first.id}: {self.missing(first).detail}{hint}. "
                "To have melmill align the clips itself, use --recipe tts"
            )

    def missing(self, clip: Clip) -> ClipError:
        """Why a clip is not in `matches`."""
        if match := self.matches.get(clip.id, contested=True):
            detail = (
                f"{printable(match.path)} fits several recordings of this name; put it in a folder named as its audio's"
            )
            return ClipError("ambiguous alignment", detail)
        tried = ", ".join(printable(f"{folder}/{name}.TextGrid") for folder, name, _ in self._candidates(clip))
        return ClipError("no alignment", f"tried {tried} and the same names with .markers; align the clip")

    def _search(self, clips: Sequence[Clip]) -> Iterator[tuple[Clip, Match]]:
        unmatched = Backlog(Clip)
        for clip in clips:
            if match := self._nearby(clip):
                yield clip, match
            else:
                unmatched.append(clip)
        yield from self._by_name_alone(unmatched, clips) if unmatched else ()

    def _nearby(self, clip: Clip) -> Match | None:
        for folder, name, whole_recording in self._candidates(clip):
            for extension in _EXTENSIONS:
                if path := self._find(folder, name, extension):
                    return self._match(clip, path, whole_recording)
        return None

    def _match(self, clip: Clip, path: str, whole_recording: bool) -> Match:
        if whole_recording:
            return Match(path, None, True)
        folder, file = os.path.split(path)
        name = split_extension(file)[0]
        lab = self._find(folder, name, ".lab") or self._find(os.path.dirname(clip.path), name, ".lab")
        return Match(path, lab, False)

    def _candidates(self, clip: Clip) -> Iterator[tuple[str, str, bool]]:
        key = (os.path.dirname(clip.path), clip.speaker)
        if key not in self._places:
            self._places[key] = list(dict.fromkeys(self._folders(*key)))
        for name, whole_recording in _names(clip):
            for folder in self._places[key]:
                yield folder, name, whole_recording

    def _folders(self, audio: str, speaker: str | None) -> Iterator[str]:
        """Where to look for the alignments of the audio in one folder, the most specific place first."""
        home = os.path.dirname(audio) if os.path.basename(audio).lower() in _AUDIO_FOLDERS else audio
        if self._folder is None:
            # Before the audio's own folder, where a TextGrid may be the aligner's input.
            yield from (f"{folder}/{name}" for folder in (home, audio) for name in _FOLDERS)
            yield audio
        below = [os.path.relpath(folder, self._root) for folder in (audio, home)]
        below = [path for path in below if path != "." and path.split("/")[0] != ".."]
        below += [name for name in (speaker, os.path.basename(home)) if name and ".." not in name.split("/")]
        for tree in self._trees():
            yield from (f"{tree}/{path}" for path in below)
            if self._folder is not None:
                yield from (f"{tree}/{path}/{name}" for path in below[-1:] for name in _FOLDERS)
            yield tree

    def _trees(self) -> list[str]:
        return [self._folder] if self._folder else [f"{self._root}/{name}" for name in _FOLDERS]

    def _find(self, folder: str, name: str, extension: str) -> str | None:
        """A file whose extension may be in any letter case. One listing a folder is far quicker than a stat a path."""
        if (listing := self._listings.get(folder)) is None:
            listing = self._listings[folder] = Listing(folder, lambda each: each.lower() in (*_EXTENSIONS, ".lab"))
        for spelled in reversed(listing.extensions):
            if spelled.lower() == extension and (file := listing.find(name + spelled)):
                return f"{folder}/{file}"
        return None

    def _by_name_alone(self, unmatched: Sequence[Clip], clips: Sequence[Clip]) -> Iterator[tuple[Clip, Match]]:
        """Look through a tree that is laid out unlike the corpus, if a name there can only mean one thing."""
        wanted = {name for clip in unmatched for name, _ in _names(clip)}
        paths, keys = {}, array("q")
        for folder, file in (each for tree in self._trees() for each in files.files_below(tree)):
            if (key := split_extension(file))[1] in _EXTENSIONS:
                keys.append(hash(key))
                if key[0] in wanted:
                    paths[key] = f"{folder}/{file}"
        if not paths or repeated(np.array(keys)).any():
            return
        recordings = defaultdict(set)
        for clip in clips:
            for name in wanted.intersection(name for name, _ in _names(clip)):
                recordings[name].add(clip.path)
        for clip in unmatched:
            for name, whole_recording in _names(clip):
                found = [paths[name, extension] for extension in _EXTENSIONS if (name, extension) in paths]
                if found and len(recordings[name]) == 1:
                    yield clip, self._match(clip, found[0], whole_recording)
                    break


def _names(clip: Clip) -> list[tuple[str, bool]]:
    """What a clip's alignment may be called, and whether a file of that name covers more than the clip."""
    own = clip.id.rpartition("/")[2]
    recording = split_extension(os.path.basename(clip.path))[0]
    if clip.start is None and clip.end is None:
        return [(name, False) for name in dict.fromkeys([recording, own])]
    return list({own: False, recording: True}.items())
