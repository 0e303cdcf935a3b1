"""Audio and video with no manifest: a clip for each file, or for each cue that the files about it give."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from melmill.backlog import batches
from melmill.corpus.annotations import (
    NOT_PLAIN,
    WORDS_IN_JSON,
    Annotation,
    read_json,
    read_table,
    read_transcript,
    read_utterances,
)
from melmill.corpus.clip import UNUSED, Clip, Failure
from melmill.corpus.companions import Companions
from melmill.corpus.folder import Folder, Names, split_extension
from melmill.corpus.folder_names import speaker_of
from melmill.corpus.hashes import hashes, shared
from melmill.corpus.keyed import Listed
from melmill.corpus.layouts import columns_of, groups_of
from melmill.corpus.pool import Pool
from melmill.corpus.seconds import span_id
from melmill.corpus.sidecars import ANNOTATION_EXTENSIONS, CLASS, DOCUMENTS, OTHER_SUBTITLES, TIMED_LABELS, Sidecar
from melmill.corpus.speaker_tags import NUMBERED_SPEAKER
from melmill.corpus.subtitles import SUBTITLE_EXTENSIONS, read_cues
from melmill.corpus.text import printable, read_head, read_text
from melmill.errors import ClipError

_TRANSCRIPTS = {(".txt", ""): 0, (".txt", "normalized"): 1, (".lab", ""): 2}  # by extension and tag, best first
_CLASS_NUMBER = re.compile(r"\d{1,15}")  # no more digits than a float keeps
_READERS = {".json": read_json, ".textgrid": read_utterances}
_SOURCES = {".json": "JSON transcripts", ".textgrid": "TextGrids"}
_NOT_READ = (
    dict.fromkeys(OTHER_SUBTITLES, "is in a subtitle format that melmill does not read; convert it to .srt or .vtt")
    | dict.fromkeys(TIMED_LABELS, NOT_PLAIN)
    | dict.fromkeys(DOCUMENTS, "is in a format that melmill does not read; save a transcript as .txt, in UTF-8")
)


class Loose:
    """Reads the folders below `top` that no manifest speaks for. Ids begin with `lead`."""

    def __init__(self, companions: Companions, top: str, lead: str) -> None:
        self.failures: list[Failure] = []
        self.unreadable: list[str] = []  # media whose text cannot be read
        self._companions, self._top, self._lead = companions, top, lead
        self._kinds: dict[str, set[str]] = defaultdict(set)  # "folder" or a layout, and what gave its text
        self._unused: dict[str, str] = {}  # files that were opened for nothing, and why
        self._rejected: dict[str, str] = {}  # the same, but of no concern where the recording has other text
        self._numbered: dict[str, set[str]] = defaultdict(set)  # the recordings that have each SPEAKER_00
        self._aligned: set[str] = set()  # folders in which a TextGrid has proved to be an alignment

    def read(self, folders: Sequence[Folder], pool: Pool, only: set[str] | None = None) -> np.ndarray:
        """The clips of some folders, or of `only` the files of these names."""
        clips = pool.add(chain.from_iterable(each for folder in folders for each in self._read_folder(folder, only)))
        # A diariser numbers the speakers of each recording afresh, so two with one number are not one person.
        # With a `lead`, the others may be elsewhere in a list of paths.
        numbered = {speaker: ids for speaker, ids in self._numbered.items() if len(ids) > 1 or self._lead}

        def named(clip: Clip) -> Clip:
            recording = clip.id if clip.start is None else clip.id.rpartition("_")[0]
            own = recording in numbered.get(clip.speaker or "", ())
            return replace(clip, speaker=f"{recording}/{clip.speaker}") if own else clip

        return pool.add(map(named, pool.read(clips))) if numbered else clips

    def kinds(self, plain: str) -> list[str]:
        """What was read, for people. `plain` is the word for audio in no known layout."""
        return [
            layout or (f"{plain} with {' and '.join(sorted(sources))}" if sources else plain)
            for layout, sources in self._kinds.items()
        ]

    def _read_folder(self, folder: Folder, only: set[str] | None) -> Iterator[Iterable[Clip]]:
        companions, prefix, speaker = self._companions, self._lead + folder.prefix, speaker_of(folder.path)
        extra = {"split": split} if (split := folder.split) else None
        layout = companions.layouts.get(folder.path)
        for names, own in _with_ids(folder.audio if only is None else sorted(only)):
            paths = [folder.path + name for name in names]
            wholes = [Clip(prefix + id, path, speaker, extra=extra) for id, path in zip(own, paths, strict=True)]
            if not (layout or companions.sidecars.items or companions.lists.said.items or companions.lists.unread):
                self._kinds[""] = set()
                yield wholes
                continue
            about = companions.sidecars.find_all(paths), companions.lists.said.find(paths)
            for name, whole, files, listed in zip(names, wholes, *about, strict=True):
                kind = ""
                if layout and (groups := groups_of(layout, folder, name)):
                    kind = layout.name
                    whole = replace(whole, speaker=groups["speaker"], extra=_joined(extra, columns_of(groups)))
                try:
                    yield self._read_recording(whole, files, listed, self._kinds[kind])
                except ClipError as error:
                    self.unreadable.append(whole.path)
                    self.failures.append(Failure(whole.id, error.cause, error.detail))

    def _read_recording(
        self, whole: Clip, files: list[Sidecar], listed: Listed | None, sources: set[str]
    ) -> list[Clip]:
        subtitles, transcripts, notes = [], [], []
        for file in files:
            if (rank := _TRANSCRIPTS.get((file.extension, file.tag))) is not None:
                transcripts.append((file.distance, rank, file.path))
            elif file.extension in SUBTITLE_EXTENSIONS:
                subtitles.append(file)
            elif file.extension in ANNOTATION_EXTENSIONS and not file.tag:
                notes.append(file)
            elif file.extension == CLASS and _CLASS_NUMBER.fullmatch(number := read_head(file.path).strip()):
                whole = replace(whole, extra=_joined(whole.extra, {"cls": int(number)}))
        if subtitles:
            cues, errors = read_cues(read_text(chosen := _choose(subtitles, whole.path)))
            if not cues and not errors:
                raise ClipError("no cues", f"{printable(chosen)} holds no cues; remove it to store the recording whole")
            sources.add("subtitles")
            return self._cut(replace(whole, container_clock=True), chosen, Annotation(cues=cues, errors=errors))

        whole = self._with_transcript(whole, transcripts, listed, sources)
        notes.sort(key=lambda file: (file.distance, ANNOTATION_EXTENSIONS.index(file.extension)))
        if whole.text is None:  # a .txt that is no transcript may be a table
            notes += (file for file in files if self._rejected.get(file.path) == NOT_PLAIN and file not in notes)
        for file in notes:
            if found := self._annotation(file, has_text=whole.text is not None):
                if whole.text is None and (found.text or found.cues):
                    sources.add(_SOURCES.get(file.extension, "tables of segments"))
                self._note_speaker(found.speaker, whole, file.path)
                extra = _joined(whole.extra, found.extra)
                whole = replace(
                    whole, speaker=found.speaker or whole.speaker, text=whole.text or found.text, extra=extra
                )
                if found.cues is not None:
                    return self._cut(whole, file.path, found)
        return [whole]

    def _with_transcript(
        self, whole: Clip, files: list[tuple[int, int, str]], listed: Listed | None, sources: set[str]
    ) -> Clip:
        """Give a clip the text of a file of its own, else that of a list. `files` sort best first."""
        said, columns = (listed.text, listed.columns) if listed else ("", None)
        files.sort()
        for index, (distance, rank, file) in enumerate(files):
            if (text := read_transcript(file)) is None:
                self._rejected[file] = NOT_PLAIN
                continue
            for *order, rival in files[index + 1 :]:
                if order == [distance, rank] and read_transcript(rival) not in (None, text):
                    raise ClipError("several transcripts", printable(f"{file} and {rival} differ; move one away"))
            if not text:
                self._rejected[file] = ""  # it is empty, so nothing is lost
            return replace(whole, text=text or None, extra=_joined(whole.extra, columns))
        if said:
            sources.add("a list of transcripts")
        elif error := self._companions.lists.unread.get(whole.path):
            raise ClipError(error.cause, error.detail)
        return replace(whole, text=said or None, extra=_joined(whole.extra, columns))

    def _annotation(self, file: Sidecar, *, has_text: bool) -> Annotation | None:
        """What a JSON file, TextGrid or table adds. A recording with a transcript is not cut by it, nor fails."""
        folder, read = os.path.dirname(file.path), _READERS.get(file.extension, read_table)
        if has_text and (read is read_table or (read is read_utterances and folder in self._aligned)):
            return None  # opening every alignment of a corpus would take longer than all the rest
        try:
            found = read(file.path)
        except ClipError:
            if has_text:
                return None
            raise
        if found is None:
            self._aligned.add(folder)
        elif has_text and found.cues is not None:
            self._unused[file.path] = "would cut a recording that has a transcript; move that away to have it cut"
        else:
            if found.cues is None and not has_text:
                self._rejected[file.path] = found.unread
            return found
        return None

    def _cut(self, whole: Clip, file: str, found: Annotation) -> list[Clip]:
        clips = []
        for _, start, end, text, speaker in found.cues or ():
            self._note_speaker(speaker, whole, file, cut=True)
            id = span_id(whole.id, start, end)
            clips.append(
                replace(whole, id=id, speaker=speaker or whole.speaker, text=text or None, start=start, end=end)
            )
        for number, error in (found.errors or {}).items():
            where = f"{printable(file)}, {'segment' if split_extension(file)[1] in _READERS else 'line'} {number}"
            self.failures.append(Failure(f"{self._id(file)}:{number}", error.cause, f"{where}: {error.detail}"))
        return clips

    def _note_speaker(self, speaker: str | None, whole: Clip, file: str, *, cut: bool = False) -> None:
        # To an aligner, tiers of one name are one speaker.
        numbered = speaker and (
            NUMBERED_SPEAKER.fullmatch(speaker) or (cut and len(speaker) == 1 and speaker.isascii())
        )
        if speaker and numbered and not file.lower().endswith(".textgrid"):
            self._numbered[speaker].add(whole.id)

    def passed_over(self, clips: Iterable[Clip], *, lists: bool = True) -> Iterator[Failure]:
        """The files about these clips' recordings that hold what the clips lack, and the unused lines of `lists`."""
        unused, sidecars = dict(self._unused), self._companions.sidecars
        lacking = (clip for clip in clips if clip.end is None and (not clip.text or self._companions.other_subtitles))
        for batch in batches(lacking) if sidecars.items else ():
            for clip, files in zip(batch, sidecars.find_all([clip.path for clip in batch]), strict=True):
                for file in files:
                    if clip.text and file.extension not in OTHER_SUBTITLES:
                        continue
                    if why := self._rejected[file.path] if file.path in self._rejected else _why_not_read(file):
                        unused[file.path] = why
        for path, why in unused.items():
            if path.startswith(self._top):
                yield Failure(self._id(path), UNUSED, f"{printable(path)} {why}")
        for path, line, error in self._companions.lists.problems() if lists else ():
            if path.startswith(self._top):  # a list above SOURCE has lines for the rest of its corpus
                yield Failure(self._id(path) + line, error.cause, error.detail)

    def _id(self, path: str) -> str:
        return self._lead + printable(path.removeprefix(self._top))


def _with_ids(names: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Many names at a time, and each without its extension if no other is then the same."""
    stems = Names(name.rpartition(".")[0] or name for name in names)
    # With the names, because the stem of a.wav.mp3 could be the id of a.wav.
    if (clashes := shared(hashes(chain(stems, names)))[: len(names)]).any():
        stems = Names(name if clash else stem for name, stem, clash in zip(names, stems, clashes, strict=True))
    for batch, ids in zip(batches(names), batches(stems), strict=True):
        yield batch, ids if "".join(ids).isascii() else list(map(printable, ids))


def _joined(columns: dict[str, Any] | None, more: dict[str, Any] | None) -> dict[str, Any] | None:
    return (columns or {}) | more if more else columns


def _why_not_read(file: Sidecar) -> str:
    if file.extension == ".rttm":
        return ""  # it holds no words, and --cut follows it
    if file.extension in _NOT_READ:
        return _NOT_READ[file.extension]
    if file.extension in (".textgrid", CLASS) or (file.extension == ".json" and not _holds_words(file)):
        return ""  # most are alignments and notes
    if file.tag and file.extension not in SUBTITLE_EXTENSIONS:
        return f"has .{printable(file.tag)} in its name; remove that if it is the transcript"
    return "is about a recording that a manifest lists with no text; add the text there, or move the manifest away"


def _holds_words(file: Sidecar) -> bool:
    with suppress(ClipError):
        return file.tag != "info" and WORDS_IN_JSON.search(read_head(file.path)) is not None  # yt-dlp's has comments
    return False


def _choose(subtitles: list[Sidecar], recording: str) -> str:
    nearest = min(file.distance for file in subtitles)
    files = sorted((file for file in subtitles if file.distance == nearest), key=lambda file: file.extension)
    languages = {file.tag: file.path for file in reversed(files)}  # .srt before .vtt
    # yt-dlp marks the captions that are not translated.
    spoken = [path for tag, path in sorted(languages.items()) if not tag or tag.endswith("-orig")]
    if spoken or len(languages) == 1:
        return spoken[0] if spoken else files[0].path
    names = ", ".join(sorted(map(os.path.basename, languages.values())))
    wanted = split_extension(os.path.basename(recording))[0] + files[0].extension
    remedy = f"copy the one in the spoken language to {wanted}"
    raise ClipError("several subtitles", printable(f"any of {names} could be a translation; {remedy}"))
