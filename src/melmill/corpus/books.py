"""The text of recordings that have none of their own: a book that lies beside its chapters."""

import os
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from melmill.backlog import Backlog
from melmill.corpus.clip import UNUSED, Clip, Corpus, Failure
from melmill.corpus.folder import is_audio
from melmill.corpus.keyed import is_note
from melmill.corpus.normal_form import normalised
from melmill.corpus.text import printable, read_text
from melmill.errors import CorpusError
from melmill.locations import files

BETWEEN = "\n\n"  # the files of one text
_LONGEST_NOTE = 40_000  # bytes; past this, a file called "notes" or "history" is a book


class Books:
    """Finds the .txt files that are named after no other recording, in a recording's folder or the nearest above it."""

    def __init__(self, root: str) -> None:
        self._top = os.path.join(root, "")
        self._folders: dict[str, tuple[dict[str, str], list[str]]] = {}

    def beside(self, recording: str) -> list[str]:
        folder = os.path.dirname(recording)
        # Its own is no transcript to the corpus if anything in it looks like a time or a tag, as much may in a book.
        if own := self._texts(folder)[0].get(_stem(recording)):
            return [own]
        while not (shared := self._texts(folder)[1]) and folder.startswith(self._top) and folder != self._top:
            folder = os.path.dirname(folder)
        return shared

    def with_text(self, corpus: Corpus) -> Corpus:
        """The corpus in which a recording with no text at all has failed, and no book is listed as unused."""
        clips, failures, read = Backlog(Clip), [], set[str]()
        for clip in corpus.clips:
            read.update(books := [] if clip.text else self.beside(clip.path))
            if clip.text or books:
                clips.append(clip)
            else:
                remedy = f"save it as {os.path.splitext(clip.path)[0]}.txt, or use --cut speech -f transcript"
                failures.append(Failure(clip.id, "no text", printable(f"--cut text needs what is read; {remedy}")))
        if failures and not clips:
            raise CorpusError(f"no recording in {printable(str(corpus.root))} has text: {failures[0].detail}")
        said = tuple(printable(f"{path} ") for path in read)
        listed = [each for each in corpus.failures if each.cause != UNUSED or not each.detail.startswith(said)]
        return replace(corpus, clips=clips, failures=listed + failures)

    def _texts(self, folder: str) -> tuple[dict[str, str], list[str]]:
        """All by their stems, and those that are shared."""
        if folder not in self._folders:
            self._folders[folder] = {}, []
            with suppress(OSError), files.scandir(folder) as entries:
                paths = sorted(each.path for each in entries if each.is_file() and each.name[0] != ".")
                texts = {_stem(path): path for path in paths if path.lower().endswith(".txt") and _size(path)}
                taken = {_stem(path) for path in paths if is_audio(path)}
                shared = [path for stem, path in texts.items() if stem not in taken and not _is_note(path)]
                self._folders[folder] = texts, shared
        return self._folders[folder]


def whole_text(paths: Iterable[str]) -> str:
    return BETWEEN.join(map(read_text, paths))


def _stem(path: str) -> str:
    return normalised(os.path.splitext(os.path.basename(path))[0]).casefold()


def _is_note(path: str) -> bool:
    return is_note(os.path.basename(path)) and _size(path) <= _LONGEST_NOTE


def _size(path: str) -> int:
    return files.status(path).size
