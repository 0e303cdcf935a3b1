"""Lists of transcripts in which each line opens with a recording's name: `id text`."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from melmill.corpus.clip import UNUSED
from melmill.corpus.folder import MENTIONS_AUDIO, Folder, split_extension
from melmill.corpus.folder_names import EMOTION, place_of, split_of
from melmill.corpus.hashes import Lookup
from melmill.corpus.layouts import Said
from melmill.corpus.namesakes import Recordings
from melmill.corpus.text import legible, numbered, printable, read_head, read_lines
from melmill.corpus.wording import is_sentence, spoken
from melmill.errors import ClipError

TRANSCRIPTS_NAME = re.compile(r"(?<![a-z])(?:te?xts?|trans|transcri[a-z]+|prompts|sentences|script)(?![a-z])", re.I)

_EXTENSIONS = ("", ".txt", ".text", ".trans", ".data", ".transcription", ".transcript", ".trn")
_NOT_TRANSCRIPTS_NAME = re.compile(r"translat|phone|lexicon|align|utt2|spk2|segments", re.IGNORECASE)
_NOTE = re.compile(
    r"(?<![a-z])(?:read_?me|licen[cs]es?|copying|copyright|notice|notes?|about|info|description|change(?:s|log)|history"
    r"|authors|credits|citation|attributions?|acknowledge?ments?|terms|version|requirements|todo|logs?|urls?|links"
    r"|archive|live_chat|(?:md5|sha\d*|check)(?:sums?)?)(?![a-z])",
    re.IGNORECASE,
)
_OTHER_FACTS = re.compile(
    r"(?<![a-z])(?:speakers|speaker(?=$|[-_ ](?:id|name|list|map|label))|spks|genders?|comments?|remarks?|issues"
    r"|errors?|problems|ratings?|scores?|durations?|lengths?|titles|tags|genres?|categories)(?![a-z])",
    re.IGNORECASE,
)
# Sphinx's sentence marks, and the breaks that Chinese corpora for synthesis mark.
_UNSPOKEN = re.compile(r"^<s> *| ?</s>$|(?<=[\u4e00-\u9fff])#[1-4]")
_JUDGED = 1000  # lines that tell whether a file is a list
_FESTIVAL = re.compile(r'\(\s*(\S+)\s+"(.*)"\s*\)')
_NAME_LAST = re.compile(r"(.*) \(([^\s()]+)\)")  # as Sphinx and NIST write it
_TIMES = re.compile(r"\d+\.\d+\s+\d+\.\d+\s")
_NO_WORD = re.compile(r".*(?:\d\d\d|[^\W\d]\d|_)")  # a name that prose would not open a line with

Find = Callable[[str], list[str]]  # from a line's first word to the paths of the recordings that it names


class _Row(NamedTuple):
    number: int
    key: str
    text: str
    paths: list[str]


class Listed(msgspec.Struct, gc=False, array_like=True):
    """What a line of a list says of one of the recordings that it names."""

    text: str
    columns: dict[str, str]
    list: int  # in the order of reading
    line: int
    key: str
    recordings: int


class KeyedLists:
    """The text that lists give to recordings."""

    def __init__(self) -> None:
        self.said = Lookup(Listed)  # by recording; the first counts
        self.unread: dict[str, ClipError] = {}  # by recording, why a list that may name it cannot be read
        self._lists: list[tuple[str, int]] = []  # the path of each, and its count of lines
        self._unused = Counter[int]()  # lines, by list
        self._first_unused: dict[int, tuple[int, str]] = {}  # and the number of one, with the reason

    def read(self, path: str, find: Find, scope: Iterator[str], line: Callable[[str], Said]) -> None:
        """If the list cannot be read, any recording in `scope` may have lost its text."""
        which, count = len(self._lists), 0
        try:
            deque(read_lines(path), 0)  # so that none of it is taken if its end cannot be read
            for count, (number, key, text, paths) in enumerate(_rows(read_lines(path), find), 1):
                words, columns = line(text)
                if (said := spoken(_without_marks(words)) if paths else "") is None:
                    self._pass_over(which, number, "the text holds times or markup; leave the words alone")
                    continue
                for recording in paths:
                    self.said.add(recording, Listed(said, columns, which, number, key, len(paths)))
                if not paths and (count > 1 or is_sentence(text)):  # else a header
                    self._pass_over(which, number, f"{key!r} is not the name of one recording near it")
        except ClipError as error:
            self.unread.update(dict.fromkeys(scope, error))
        self._lists.append((path, count))

    def problems(self) -> Iterator[tuple[str, str, ClipError]]:
        """Once all are read: a list's path, ":line" or "", and what is wrong there."""
        lost = Counter[tuple[int, int]]()
        for first, later in self.said.repeats():
            if first.text == later.text:
                continue
            lost[later.list, later.line] += 1
            if lost[later.list, later.line] < later.recordings:
                continue
            if (first.list, first.key) == (later.list, later.key):
                path = self._lists[later.list][0]
                detail = f"{printable(path)}, line {later.line}: an earlier line is also {later.key!r}; remove one"
                yield path, f":{later.line}", ClipError("duplicate id", detail)
            else:
                self._pass_over(later.list, later.line, f"{later.key!r} has its text from another list")
        for which, (number, why) in sorted(self._first_unused.items()):
            path, count = self._lists[which]
            detail = f"{self._unused[which]:,} of the {count:,} lines of {printable(path)}; on line {number}, {why}"
            yield path, "", ClipError(UNUSED, detail)

    def _pass_over(self, which: int, line: int, why: str) -> None:
        self._unused[which] += 1
        self._first_unused[which] = min((line, why), self._first_unused.get(which, (line, why)))

    def read_if_list(self, folder: Folder, name: str, recordings: Recordings) -> bool:
        """Take the lines of a file if it is such a list, for the recordings at or below its place."""
        (stem, extension), path = split_extension(name), folder.path + name
        if extension not in _EXTENSIONS or _NOT_TRANSCRIPTS_NAME.search(stem) or is_about_something_else(stem):
            return False
        # ann.txt is for ann/, and train.txt for train/, where there is such a folder.
        places = (place_of(folder.path + stem), place_of(folder.path))
        place = next((place for place in places if any(recordings.below(place))), None)
        if place is None:
            return False

        def find(key: str) -> list[str]:
            way, _, last = key.rpartition("/")
            return recordings.near(places[1] + place_of(way) if way else place, last)

        if not _is_list(path, find, bool(TRANSCRIPTS_NAME.search(stem)) or extension.startswith(".tr")):
            return False
        columns = {"split": split} if (split := split_of(stem)) else {}
        self.read(path, find, recordings.below(place), lambda text: _with_emotion(text, columns))
        return True


def is_note(name: str) -> bool:
    """Whether a file is a README, a licence or the like."""
    return _NOTE.search(split_extension(name)[0]) is not None


def is_about_something_else(stem: str) -> bool:
    """Whether a file's name says that the words after each recording's name in it are not what was said."""
    return bool(_NOTE.search(stem) or (_OTHER_FACTS.search(stem) and not TRANSCRIPTS_NAME.search(stem)))


def _without_marks(text: str) -> str:
    return _UNSPOKEN.sub("", text) if "#" in text or "<" in text else text


def _with_emotion(cells: str, columns: dict[str, str]) -> Said:
    text, _, last = cells.rpartition("\t")
    return (text.strip(), columns | {"emotion": last}) if text and EMOTION.fullmatch(last) else (cells, columns)


def keys_in(head: str, find: Find) -> list[str]:
    """The names of recordings that the lines of a file's start give text to."""
    return [row.key for row in _rows([head.split("\n")], find) if row.paths and row.text]


def _rows(chunks: Iterable[list[str]], find: Find) -> Iterator[_Row]:
    for number, line in numbered(chunks):
        if line[0] == "(" and (quoted := _FESTIVAL.fullmatch(line)):
            key, rest = quoted[1], quoted[2].replace('\\"', '"')
        else:
            key, rest, *_ = *line.split("\t" if "\t" in line else None, 1), ""
        if not (paths := find(key.strip())) and ":" in key:  # as JSUT has it
            key, _, rest = line.partition(":")
            paths = find(key)
        last = line[-1] == ")" and not (paths and _NO_WORD.match(key)) and _NAME_LAST.fullmatch(line)
        if last and (named := find(last[2])):
            key, rest, paths = last[2], last[1], named
        if paths or line[0] != "#":
            yield _Row(number, key.strip(), rest.strip(), paths)


def _is_list(path: str, find: Find, named_so: bool) -> bool:
    """Whether a file's lines name recordings and go on as transcripts do, and not as a manifest's or as prose."""
    try:
        # Names can be made out in a file that is not UTF-8, so that it is refused as a list and not passed over.
        head = legible(read_head(path))
        rows = list(_rows([head.split("\n")], find))
        if named_so and not any(row.paths for row in rows):  # the audio may be a small part of what it lists
            rows = list(islice((row for row in _rows(read_lines(path), find) if row.paths), _JUDGED))
    except ClipError:
        return False
    hits = [row for row in rows if row.paths and row.text]
    if not hits or ("\t" in head and any("/" in row.key for row in hits)):
        return False
    texts = (_with_emotion(row.text, {})[0] for row in hits)
    tabular = ("\t" in text or "|" in text or _TIMES.match(text) or MENTIONS_AUDIO.search(text) for text in texts)
    if 2 * sum(map(bool, tabular)) > len(hits):
        return False
    sentences = 2 * len({row.text for row in hits if is_sentence(row.text)}) >= len(hits)
    no_prose = all(_NO_WORD.match(row.key) for row in hits) or 2 * len(hits) >= len(rows) > 1
    return named_so or (sentences and no_prose)
