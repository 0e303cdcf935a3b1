"""The last way to find a manifest's audio: by its name, at any depth, in any letter case and audio format."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from melmill.backlog import batches
from melmill.corpus.folder import Folder, is_audio, split_extension, walk
from melmill.corpus.folder_names import split_of
from melmill.corpus.namesakes import Namesakes
from melmill.corpus.normal_form import folded
from melmill.corpus.text import printable, split_name
from melmill.errors import ClipError

_DEPTH = 5  # levels of folders that are searched
_MANIFEST = re.compile(r".*\.(?:csv|tsv|jsonl)|wav\.scp", re.IGNORECASE)
_DISTINCTIVE = 8  # characters; other corpora may well have a shorter name, such as 0001


class Trees:
    """The folders below others. Those of `known`, a whole tree in its order, are not listed again."""

    def __init__(self, known: Sequence[Folder]) -> None:
        self._known, self._places = known, {folder.path: at for at, folder in enumerate(known)}
        self._walked: dict[str, list[Folder]] = {}

    def below(self, home: str) -> list[Folder]:
        if home in self._places:
            rest = (self._known[at] for at in range(self._places[home], len(self._known)))
            tree = takewhile(lambda folder: folder.path.startswith(home), rest)
            return [folder for folder in tree if folder.path.count("/") - home.count("/") <= _DEPTH]
        if home not in self._walked:
            self._walked[home] = []
            with suppress(OSError):
                self._walked[home] = walk(os.path.normpath(home), _DEPTH).folders
        return self._walked[home]


def may_hold(folders: Sequence[Folder], names: Sequence[str]) -> bool:
    """Whether any audio in some folders could have one of a few names. This is far quicker than an index."""
    openings = {folded(name.rpartition("/")[2]).partition(".")[0] for name in names}
    batched = (batch for folder in folders for batch in batches(folder.audio))
    return not all(openings.isdisjoint(folded(".".join(batch)).split(".")) for batch in batched)


class Search:
    """The audio in `folders`, at or below `home`, that could be that of `manifest`.

    A folder is another manifest's if it holds one, or is named after one beside this, or after another split.
    """

    def __init__(self, manifest: str, home: str, folders: Sequence[Folder]) -> None:
        own, name = os.path.split(manifest)
        stem, extension = split_name(name)
        beside = next((folder.others for folder in folders if folder.path == own + "/"), ())
        rivals = {split_name(other)[0] for other in beside if split_name(other)[1] == extension} - {stem}
        splits = {split[:3] for word in re.findall("[a-z]+", stem) if (split := split_of(word))}
        taken = tuple(
            folder.path
            for folder in folders
            if folder.path not in (home, own + "/")
            and (
                os.path.basename(folder.path[:-1]).lower() in rivals
                or (splits and (split := split_of(folder.path.removeprefix(home))) and split[:3] not in splits)
                or any(other == name or _MANIFEST.fullmatch(other) for other in folder.others)
            )
        )
        self._folders = [folder for folder in folders if folder.audio and not folder.path.startswith(taken)]
        self._audio = Namesakes(self._folders)

    def count(self, sample: Sequence[str]) -> int:
        """How many files these names lead to, or 0 if that could be by chance."""
        if not may_hold(self._folders, sample):  # most tables that get here are of something else
            return 0
        found = {path for name in sample if len(paths := self._matches(name)) == 1 for path in paths}
        distinctive = any(len(split_extension(os.path.basename(path))[0]) >= _DISTINCTIVE for path in found)
        return len(found) if distinctive or 2 * len(found) > len(set(sample)) else 0

    def __call__(self, name: str) -> str | None:
        if len(paths := self._matches(name)) > 1:
            detail = f"{name!r} could be {paths[0]} or {paths[1]}; write its folder before it"
            raise ClipError("ambiguous audio", printable(detail))
        return paths[0] if paths else None

    def _matches(self, name: str) -> list[str]:
        """The files whose paths end as `name` does. Of one folder's, the one of its very name, or else any."""
        way, _, last = name.removeprefix("./").rpartition("/")
        ending = folded(f"/{way}/" if way else "/")
        found = self._audio.loosely(split_extension(last)[0] if is_audio(last) else last) if last else []
        found = [(folder, file) for folder, file in found if not way or folded(folder.path).endswith(ending)]
        found.sort(key=lambda each: (each[1] == last, split_extension(each[1])[1] in (".flac", ".wav")))
        return sorted({folder.path: folder.path + file for folder, file in found}.values())
