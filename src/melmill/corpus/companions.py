"""Sorting the files of a tree that are not audio: those that go with its recordings, and the rest."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from melmill.corpus.folder import Folder, Names, list_folder, split_extension, walk
from melmill.corpus.folder_names import is_role
from melmill.corpus.hashes import Lookup
from melmill.corpus.kaldi import is_kaldi
from melmill.corpus.keyed import TRANSCRIPTS_NAME, KeyedLists
from melmill.corpus.layouts import Layout, groups_of, layout_of, notes_of
from melmill.corpus.librispeech import is_chapter
from melmill.corpus.namesakes import Namesakes, Recordings
from melmill.corpus.sidecars import ELSEWHERE, OTHER_SUBTITLES, SAME_STEM, TRANSCRIPT_EXTENSIONS, Sidecar, find_sidecars
from melmill.locations import files

_AUDIO_FOLDER = re.compile(r"wav|audio|clip|flac|mp3", re.IGNORECASE)
_TEXT_FOLDER = re.compile(r"te?xts?|transcript(?:ion)?s?", re.IGNORECASE)


class Companions:
    """What the names of files say about the recordings in `folders`. Those files are taken out of their `others`."""

    def __init__(self, folders: Sequence[Folder], *, picked: bool = False, lists: bool = True) -> None:
        """The first folder holds the others, unless recordings are `picked` from each.

        `lists` is whether to look for lists of transcripts that no layout names.
        """
        self.layouts = {folder.path: layout for folder in folders if (layout := layout_of(folder))}
        self.sidecars = Lookup(Sidecar)  # by recording
        self.other_subtitles = False  # whether any of those is in a format that is not read
        self.lists, self.recordings = KeyedLists(), Recordings(folders)
        claimed = {folder.path + name for folder in folders for name in folder.others if is_chapter(name)}

        # LibriSpeech's lists are read as manifests, unless the recordings are picked one by one.
        listed = set() if picked else {os.path.dirname(path) + "/" for path in claimed}
        claimed.update(self._follow([f for f in folders if f.path in self.layouts and f.path not in listed]))
        homes = set() if self.layouts else {_home(folder.path) for folder in (folders if picked else folders[:1])}
        nearby = [*folders, *(folder for home in sorted(filter(None, homes)) for folder in _texts_in(home))]
        nearby = [folder for folder in nearby if folder.others]
        for folder in nearby:
            folder.leave_out(claimed)
            folder.others = Names(self._take_sidecars(folder))

        notes = notes_of(set(self.layouts.values()))
        nearby = [folder for folder in nearby if not any(map(is_kaldi, folder.others))]
        for named_for_transcripts in (True, False):  # the first list to name a recording gives its text
            for folder in nearby:
                taken = {
                    folder.path + name
                    for name in folder.others
                    if bool(TRANSCRIPTS_NAME.search(split_extension(name)[0])) is named_for_transcripts
                    and (
                        notes.search(folder.path + name)
                        or (lists and self.lists.read_if_list(folder, name, self.recordings))
                    )
                }
                folder.leave_out(taken)

    def _take_sidecars(self, folder: Folder) -> Iterator[str]:
        """Note the files of a folder that are named after a recording, and give the others."""
        for paths, sidecars, rest in find_sidecars(folder, self.recordings):
            self.sidecars.extend(paths, sidecars)
            self.other_subtitles |= any(file.extension in OTHER_SUBTITLES for file in sidecars)
            yield from rest

    def _follow(self, folders: list[Folder]) -> Iterator[str]:
        """Note the transcripts that layouts give, which may lie above SOURCE, and give their paths."""
        find = cache(_existing)
        lists: dict[tuple[str, Layout], dict[str, Folder]] = defaultdict(dict)
        for folder in folders:
            layout = self.layouts[folder.path]
            for name in folder.audio if layout.transcripts or layout.list else ():
                if not (groups := groups_of(layout, folder, name)):
                    continue
                for pattern in layout.transcripts:
                    if file := _existing(folder.path + pattern.format_map(groups)):
                        distance = ELSEWHERE if "/" in pattern else SAME_STEM
                        self.sidecars.add(folder.path + name, Sidecar(file, ".txt", "", distance))
                        yield file
                        break
                if layout.list and (file := find(folder.path + layout.list.format_map(groups))):
                    lists[file, layout][folder.path] = folder
        for (file, layout), holders in lists.items():
            scope = (folder.path + name for folder in holders.values() for name in folder.audio)
            self.lists.read(file, Namesakes(list(holders.values())).exactly, scope, layout.line)
            yield file


def _existing(path: str) -> str | None:
    path = os.path.normpath(path)
    return path if files.exists(path) else None


def _home(top: str) -> str | None:
    """The corpus's own folder, where SOURCE is its `wavs` or a folder in that."""
    folders = (Path(top), Path(top).parent)
    return next((str(each.parent) for each in folders if is_role(each.name) and _AUDIO_FOLDER.search(each.name)), None)


def _texts_in(home: str) -> Iterator[Folder]:
    """Of a folder above SOURCE, only the lists and trees that are named for transcripts."""
    with suppress(OSError):
        top = list_folder(home)
        yield Folder(top.path, "", others=[n for n in top.others if TRANSCRIPTS_NAME.search(split_extension(n)[0])])
        for name in filter(_TEXT_FOLDER.fullmatch, top.folders):
            for folder in walk(top.path + name).folders:
                others = [other for other in folder.others if split_extension(other)[1] in TRANSCRIPT_EXTENSIONS]
                yield Folder(folder.path, "", others=[] if folder.audio else others)
