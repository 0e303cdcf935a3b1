"""Files that look as if they matter, and that nothing has used."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from melmill.corpus.clip import UNUSED, Clip, Failure
from melmill.corpus.folder import MENTIONS_AUDIO, Folder, split_extension
from melmill.corpus.folder_names import place_of
from melmill.corpus.hashes import Index, hashes
from melmill.corpus.kaldi import is_kaldi
from melmill.corpus.keyed import TRANSCRIPTS_NAME, is_note, keys_in
from melmill.corpus.namesakes import Namesakes, Recordings
from melmill.corpus.segments import find_header, has_text_column
from melmill.corpus.sidecars import DOCUMENTS, OTHER_SUBTITLES, TRANSCRIPT_EXTENSIONS, head_of
from melmill.corpus.subtitles import SUBTITLE_EXTENSIONS
from melmill.corpus.text import printable, read_text
from melmill.corpus.wording import has_words
from melmill.errors import ClipError
from melmill.locations.names import is_archive, is_table

_OTHER_ARCHIVE = re.compile(r"\.(?:7z|rar|tar\.\w{1,4}|(?:wav|flac|mp3|sph)\.(?:gz|bz2|xz))$", re.IGNORECASE)
_PIECE = re.compile(r"\.(?:z\d\d|(?:zip|tgz|tar(?:\.\w{2,3})?)[._-](?:part[._-]?)?(?:\d{2,3}|a[a-z]))$", re.IGNORECASE)
_UNFINISHED = re.compile(r"(.+)\.(?:part|partial|crdownload|download|incomplete)", re.IGNORECASE)
_HEADERLESS = re.compile(r"\.(?:pcm|raw|sln\d*|[ua]law|[ua]l|vox|[suf](?:8|16|24|32)(?:[lb]e)?|sw|g726)")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_NO_TRANSCRIPT = re.compile(r"\.(?:description|nfo|info|log|cue|xmp|m3u8?|py|sh|pl|ipynb|fileids|textgrid|json|rttm)")
_FOR_TRANSCRIPTS = re.compile(r"\.(?:stm|ctm|eaf|cha|trs|trn|text|trans|transcri\w+)")
_TRIES = 20  # files of an unknown extension that are opened, if none has words


def why_not_opened(name: str) -> str:
    """What to say of an archive of a kind that is not read."""
    if (found := _UNFINISHED.fullmatch(name)) and (is_archive(found[1]) or is_table(found[1])):
        return "is part of a download; finish it"
    if _PIECE.search(name):
        return "is a piece of an archive; join the pieces into one"
    return "is an archive of a kind that melmill does not open; unpack it" if _OTHER_ARCHIVE.search(name) else ""


class Leftovers:
    """What to say of the files that remain in a tree's folders, once its `clips` are known."""

    def __init__(self, recordings: Recordings, clips: Callable[[], Iterable[Clip]]) -> None:
        self._recordings, self._clips = recordings, clips
        self._worded: set[str] = set()  # extensions
        self._tried = Counter[str]()

    @cached_property
    def _lacks_text(self) -> bool:
        return not all(clip.text for clip in self._clips())

    @cached_property
    def _without_text(self) -> Index:
        return Index(hashes(clip.path for clip in self._clips() if not clip.text))

    def of(self, folder: Folder, manifest: str | None) -> Iterator[Failure]:
        """For a folder's `others`, given any manifest that speaks for it."""
        media = Namesakes([folder])
        raw = {stem for stem, extension in map(split_extension, folder.others) if _HEADERLESS.fullmatch(extension)}
        for name in folder.others:
            (stem, extension), cause = split_extension(name), UNUSED
            if name in folder.broken:
                continue  # listed as a broken link
            if why := why_not_opened(name):
                why += ", unless that is done"
            elif _HEADERLESS.fullmatch(extension):
                why = "has no header to give its rate and sample format; convert it to WAV, with sox or ffmpeg"
                cause = UNUSED if manifest or media.exactly(stem) else "no header"
            elif extension in SUBTITLE_EXTENSIONS or extension in OTHER_SUBTITLES:
                why = self._misplaced(folder, stem) or "has no video or audio of the same name beside it"
                cause = "no audio" if extension in SUBTITLE_EXTENSIONS and not manifest else UNUSED
            elif is_note(name) or stem in raw or (manifest and not self._lacks_text):
                continue
            elif extension in TRANSCRIPT_EXTENSIONS or (
                not extension and not manifest and TRANSCRIPTS_NAME.search(stem)
            ):
                if self._lacks_text and TRANSCRIPTS_NAME.search(stem) and (error := _reading_error(folder.path + name)):
                    yield Failure(folder.prefix + printable(name), error.cause, error.detail)
                    continue
                why = self._misplaced(folder, stem) or self._unread_list(folder, name, manifest)
                why = why or "has no recording's name, nor lines that open with one; rename it or add the audio"
            elif (extension == ".textgrid" and folder.audio and self._lacks_text) or (
                extension == ".json" and re.search('"(?:text|transcript)"', head_of(folder, name))
            ):
                why = self._misplaced(folder, stem) or "has no recording's name; rename it or add the audio"
            elif extension in (*_SPREADSHEETS, ".parquet", ".arrow") and self._lacks_text:
                why = "is a table that melmill does not read; if it lists the clips, save it as CSV, in UTF-8"
            elif not (why := self._unknown(folder, name)):
                continue
            yield Failure(folder.prefix + printable(name), cause, printable(f"{folder.path}{name} {why}"))

    def _misplaced(self, folder: Folder, stem: str) -> str:
        """Why a file that has a recording's name is not taken to be about it."""
        if not (found := self._recordings.named(stem)):
            return ""
        paths = [holder.path + name for holder, name in found[:2]]
        if len({place_of(holder.path) for holder, _ in found}) > 1:
            return f"could be about {paths[0]} or another of that name; move it beside its recording"
        return f"is neither beside {paths[0]} nor in a parallel folder such as txt; move it there, if it is about that"

    def _unread_list(self, folder: Folder, name: str, manifest: str | None) -> str:
        """Why lines that open with the names of recordings were not taken for their text."""
        if any(map(is_kaldi, folder.others)) or (manifest and is_kaldi(os.path.basename(manifest))):
            return "is not read, as wav.scp takes its text from the file `text` beside it; if this is that, rename it"

        def find(key: str) -> list[str]:
            return [holder.path + file for holder, file in self._recordings.named(key.rpartition("/")[2])]

        if not (keys := keys_in(head_of(folder, name), find)):
            return ""
        if manifest:
            return f"is not read, as {manifest} lists the audio; add the text there, or move that away"
        paths = find(keys[0])
        if len({place_of(os.path.dirname(path)) for path in paths}) > 1:
            remedy = "write each name with its folder, or put a copy of the list in each folder that it is for"
            return f"names {keys[0]!r}, which could be {paths[0]} or {paths[-1]}; {remedy}"
        if not place_of(os.path.dirname(paths[0])).startswith(place_of(folder.path)):
            return f"names recordings that are not in or below its folder; move it to {os.path.dirname(paths[0])}"
        remedy = "if it is their text, leave `name text` on each line, and call it transcripts.txt"
        return f"names recordings, and was not taken for a list of transcripts; {remedy}"

    def _unknown(self, folder: Folder, name: str) -> str:
        """What to say of a file in a format that nothing reads, if it may hold text that a clip lacks."""
        stem, extension = split_extension(name)
        if not self._lacks_text or _NO_TRANSCRIPT.fullmatch(extension):
            return ""
        meant = _FOR_TRANSCRIPTS.fullmatch(extension) is not None
        if worded := meant or extension in DOCUMENTS or self._has_words(folder, name, extension):
            found = self._recordings.named(stem) or self._recordings.named(name.partition(".")[0])
            if found and not any(self._without_text.positions(holder.path + file) for holder, file in found):
                return ""
            rename = "name it after the one recording that it is about"
            if extension == ".stm":
                return self._misplaced(folder, stem) or f"has no recording's name; {rename}"
            head = head_of(folder, name) if extension in (".csv", ".tsv") else ""
            timed = find_header(head)
            if timed or (not found and "prompt" not in stem.lower() and has_text_column(head)):
                why = "has text, and no column that names audio here; add one, called `path`"
                return self._misplaced(folder, stem) or why + (f", or {rename}" if timed else "")
            if found:
                remedy = "save it beside its recording as .txt, or as .csv under the header start,end,text"
                return f"may be a transcript, in a form that melmill does not read; {remedy}"
        named_so = TRANSCRIPTS_NAME.search(stem if folder.audio else folder.prefix + stem)
        if meant or (named_so and (worded or MENTIONS_AUDIO.search(head_of(folder, name)))):
            remedy = "save each recording's as NAME.txt, or all as a CSV file under the header path,start,end,text"
            return f"may hold transcripts or their times, in a form that melmill does not read; {remedy}"
        return ""

    def _has_words(self, folder: Folder, name: str, extension: str) -> bool:
        """Judged by a few of its kind, as there may be a file of features for every clip."""
        if extension not in self._worded and self._tried[extension] < _TRIES:
            self._tried[extension] += 1
            if has_words(head_of(folder, name)):
                self._worded.add(extension)
        return extension in self._worded


def _reading_error(path: str) -> ClipError | None:
    try:
        read_text(path)
    except ClipError as error:
        return error
    return None
