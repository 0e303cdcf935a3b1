"""Which recording a file is about, going by its name: one beside it, or one in a parallel tree."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import compress, islice

import msgspec

from melmill.backlog import batches
from melmill.corpus.folder import MENTIONS_AUDIO, Folder, split_extension
from melmill.corpus.folder_names import place_of, split_of
from melmill.corpus.namesakes import Namesakes, Recordings
from melmill.corpus.segments import find_header
from melmill.corpus.subtitles import SUBTITLE_EXTENSIONS
from melmill.corpus.text import legible, read_head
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
# How near a file is to its recording: beside it as a.wav.txt, beside it as a.txt, or in another folder.
SAME_NAME, SAME_STEM, ELSEWHERE = range(3)


class Sidecar(msgspec.Struct, frozen=True, gc=False, array_like=True):
    path: str
    extension: str  # in lower case
    tag: str  # between the recording's name and the extension: a language, "normalized", "info"
    distance: int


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
                beside_it = SAME_NAME if len(path) == len(folder.path) + len(stem) else SAME_STEM
                about.append(path)
                sidecars.append(Sidecar(folder.path + name, extension, tag, beside_it if has_audio else ELSEWHERE))
        yield about, sidecars, rest


def _may_be_manifest(folder: Folder, name: str, extension: str) -> bool:
    if extension in (".csv", ".tsv"):
        return not find_header(legible(head_of(folder, name)))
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
