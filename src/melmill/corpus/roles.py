"""What the columns of a list with no header mean, going by what they hold."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations
from statistics import StatisticsError, correlation
from typing import NamedTuple

from melmill.corpus.folder import is_audio, split_extension
from melmill.corpus.text import spread
from melmill.corpus.wording import FIRST_UNSPACED, SENTENCE_END

# A column is of the first kind that nearly all its values fit, else of sentences or of words.
_KINDS = {
    "integer": r"\d+",
    "number": r"-?[\d:]*[.,]?\d+(e-?\d+)?",
    "numbers": r"-?\d+(\.\d*)?( -?\d+(\.\d*)?)+",
    "file": r".*\.(npy|npz|pt|pth|pkl|bin|json|txt|lab|textgrid|png|jpg)",
    "phones": r"\{.*|.*[ˈˌːɪʊɹ].*",
    "gender": r"male|female|other",
    "split": r"train|dev|val|valid|validation|test|eval",
    "emotion": r"neutral|happy|sad|angry|surprised?|fear(ful)?|disgust(ed)?|calm|excited",
    "language": r"(en|zh|ja|jp|ko|kr|yue|fr|de|es|it|pt|ru|nl|pl|tr|ar|hi|vi|th|cs|sv|uk|fa|id)([-_]\w{2,4}){0,2}",
}
_PATTERNS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _KINDS.items()}
_CODE = re.compile(r"[^\s\d_-]*[\d_-]\S*")
_FIGURE = r"\b\d"  # as raw text has, and names seldom do
_JUDGED = 200  # characters of a value
_ALIKE = 0.6  # the share of two texts that matches, if one is the other spelled out
_NEARLY_ALL = 0.9
_SOME = 0.3  # of a column of transcripts look like sentences, however many others are single words
_VOCABULARIES = ("gender", "split", "emotion", "language")  # kinds that are also the names of their columns
_FEW_ROWS = 10  # under which every row may well have a speaker of its own
_MOST_TEXTS = 6  # columns that are compared with one another
_DISTINCT = 0.8  # the share of a column's values that differ, up to which they repeat
_IN_STEP = 0.7  # the correlation of a text's length with that of its audio, at least
_NAME_LENGTH = 40  # characters; a longer value is nobody's name
_UNSPACED_NAME = 6  # the same in a script without spaces
_LENGTH_DIGITS = 3  # numbers after the text that are all this long, and never repeat, could be lengths
_SPEAKER_DIGITS = 4  # a longer number that never repeats is a count of samples or frames


class KnownList(NamedTuple):
    """The columns of a known corpus or toolkit that holds more than the general rule can tell apart."""

    name: str
    delimiter: str
    columns: str  # each is `name:kind`; with no kind, it may hold anything
    audio_folder: str = ""  # relative to the list, whose {folder} and {stem} it may use


KNOWN_LISTS = (
    KnownList(
        "FLEURS", "\t", "sentence_id:integer path raw_text text letters samples:integer gender", "../../{folder}/{stem}"
    ),
    KnownList("FastSpeech 2", "|", "path speaker phonemes:phones text:sentence", "../../raw_data/{folder}"),
    KnownList("Bert-VITS2", "|", "path speaker language:language text phonemes tones:numbers word2ph:numbers"),
    KnownList("KSS", "|", "path raw_text:sentence text:sentence jamo:sentence duration:number english:sentence"),
    KnownList("VITS", "|", "path:audio speaker:integer text:word"),
)


class Guess(NamedTuple):
    names: tuple[str, ...]
    doubt: str = ""  # why the names cannot be relied on
    known: KnownList | None = None
    sentences: bool = False


@dataclass
class _Column:
    number: int  # from 1
    values: Sequence[str]
    kind: str
    repeats: bool  # it has few distinct values


def kind_of(values: Sequence[str]) -> str:
    if not (sample := spread([value for value in values if value])):
        return "empty"
    if sum(map(is_audio, sample)) >= _NEARLY_ALL * len(sample):
        return "audio"
    for kind, pattern in _PATTERNS.items():
        if sum(bool(pattern.fullmatch(value[:_JUDGED].rstrip())) for value in sample) >= _NEARLY_ALL * len(sample):
            return kind
    return "sentence" if sum(map(_is_sentence, sample)) >= _SOME * len(sample) else "word"


def _is_sentence(value: str) -> bool:
    unspaced = len(value) > _UNSPACED_NAME and value[0] >= FIRST_UNSPACED
    return unspaced or value.endswith(SENTENCE_END) or (" " in value and not value.istitle())


def guess_names(
    values: list[list[str]], audio: int, delimiter: str, distinct: Callable[[int], float], *, ljspeech: bool
) -> Guess:
    """Name each column of a sample of `values`, given the one that names the audio.

    Parameters
    ----------
    distinct
        The share of a column's values that differ in the whole list, where speakers may repeat as in no sample.
    ljspeech
        The list is a `metadata.csv` with bars, so it has LJSpeech's columns unless there is reason to doubt it.
    """
    columns = [_Column(n, each, kind_of(each), _repeats(each)) for n, each in enumerate(values, 1)]
    for known in KNOWN_LISTS:
        names, _, kinds = zip(*(column.partition(":") for column in known.columns.split()), strict=True)
        if (known.delimiter, len(names), names.index("path")) == (delimiter, len(columns), audio) and all(
            kind in ("", column.kind) for kind, column in zip(kinds, columns, strict=True)
        ):
            return Guess(names, known=known, sentences=True)

    path = columns[audio]
    rest = [column for column in columns if column is not path and column.kind != "empty"]
    for column in rest:
        if column.kind in ("word", "integer") and not column.repeats:
            column.repeats = distinct(column.number - 1) <= _DISTINCT
    sentences = any(column.kind == "sentence" for column in rest)
    if delimiter == "|" and audio == 0:
        if len(columns) == 2 and rest and rest[0].kind not in ("file", "audio", *(() if ljspeech else ("number",))):
            if _is_label(rest[0], path, ljspeech):
                return Guess(("path", "speaker"), f"{_listed(rest)} could be the text, the speaker or something else")
            return Guess(("path", "text"), sentences=sentences)
        if ljspeech and len(columns) == 3 and len(rest) == 2 and _is_spelled_out(rest[0], rest[1], path):
            return Guess(("path", "raw_text", "text"), sentences=sentences)
    roles = {path.number: "path"}
    if ids := [column for column in rest if (sentences or column.number < path.number) and _are_stems(column, path)]:
        roles[ids[0].number] = "id"
    id_doubt = "" if ids else _find_id(rest, path, roles)
    text_doubt = _find_text([c for c in rest if c.number not in roles], path, roles, delimiter, ljspeech)
    for column in rest:
        if column.kind in _VOCABULARIES and column.kind not in roles.values():
            roles.setdefault(column.number, column.kind)
    rest = [column for column in rest if column.number not in roles]
    speaker_doubt = _find_speaker(rest, columns, path, roles, delimiter)
    doubt = id_doubt or text_doubt or speaker_doubt
    numbers = [column for column in rest if column.kind in ("number", "integer") and column.number not in roles]
    if len(numbers) > 1 and any(column.kind == "number" for column in numbers):
        roles |= {numbers[-2].number: "start", numbers[-1].number: "end"}
        doubt = doubt or f"{_listed(numbers)} could be times"
    return Guess(tuple(roles.get(c.number, f"column {c.number}") for c in columns), doubt, None, sentences)


def _is_label(column: _Column, path: _Column, ljspeech: bool) -> bool:
    """Whether there is reason to doubt that what follows the bar of `path|text` is the text."""
    if _names_folders(column, path):
        return True
    if column.kind == "integer":  # a lone speaker's number, or lengths
        return not ljspeech and (set(column.values) == {"0"} or min(map(len, column.values)) > _SPEAKER_DIGITS)
    codes = column.repeats and all(re.fullmatch(r"[A-Za-z_-]+\d+", value) for value in spread(column.values))
    return codes and (_in_paths(column, path, "") or _holds(column, "(?i)^(speaker|spk)"))


def _is_spelled_out(raw: _Column, last: _Column, path: _Column) -> bool:
    """Whether each value of LJSpeech's middle column has its own reading in the last, as no speaker has."""
    pairs = {pair for pair in zip(raw.values, last.values, strict=True) if all(pair)}
    paired = min(len({pair[side] for pair in pairs}) for side in (0, 1)) >= _NEARLY_ALL * len(pairs)
    if not paired or last.kind not in ("sentence", "phones", "word") or _names_folders(raw, path):
        return False
    if raw.repeats and not _repeats(raw.values):  # speakers, of whom the sample has each once
        return False
    if raw.kind == "sentence":
        return last.kind != "word"
    if raw.kind == "integer" and path.kind == "audio":  # VITS
        return False
    if _holds(raw, _FIGURE) and not _holds(last, _FIGURE):
        return last.kind != "sentence" or max(map(len, raw.values)) > 1
    enough = len(pairs) > 1 and (raw.repeats or len(raw.values) >= _FEW_ROWS)
    return enough and raw.kind == "word" and (last.kind != "sentence" or _holds(raw, f"[{FIRST_UNSPACED}-\U0003ffff]"))


def _find_id(rest: list[_Column], path: _Column, roles: dict[int, str]) -> str:
    """Add a column of codes that stands before the audio to `roles`, and say what makes it doubtful."""
    for column in rest:
        codes = column.kind == "word" and all(_CODE.fullmatch(value[:_JUDGED]) for value in spread(column.values))
        if codes and column.number < path.number and not _repeats(column.values) and not _in_paths(column, path, ""):
            roles[column.number] = f"column {column.number}" if column.repeats else "id"
            likely = not column.repeats and len(column.values) >= _FEW_ROWS
            return "" if likely else f"{_listed([column])} could be the id, the speaker or something else"
    return ""


def _find_text(rest: list[_Column], path: _Column, roles: dict[int, str], delimiter: str, ljspeech: bool) -> str:
    """Add the text's column to `roles`, and say what makes it doubtful."""
    worded = [column for column in rest if column.kind in ("sentence", "word", *_VOCABULARIES)]
    texts = [column for column in worded if column.kind == "sentence"]
    if any(not column.repeats for column in texts):  # names may have several words too
        for column in texts:
            if column.repeats and not any(len(v) > _NAME_LENGTH or v.endswith(SENTENCE_END) for v in column.values):
                column.kind = "word"
        texts = [column for column in texts if column.kind == "sentence"]
    phones = [column for column in rest if column.kind == "phones"]
    for raw, normalised in combinations((worded or phones)[:_MOST_TEXTS], 2):
        leniently = ljspeech and len(texts) == 2
        if all(column is raw or column is normalised for column in texts) and _same_text(raw, normalised, leniently):
            roles |= {raw.number: "raw_text", normalised.number: "text"}
            return ""
    if texts := texts or phones:
        roles[texts[-1].number] = "text"
        return f"any of {_listed(texts)} could be the text" if len(texts) > 1 else ""

    # Nothing but single words and numbers, which could as well be speakers, classes or lengths.
    if not (words := [column for column in worded if column.kind == "word"]):
        return ""
    varied = [column for column in words if not column.repeats and not _in_paths(column, path, "/")]
    roles[(varied or words)[-1].number] = "text"
    telling = delimiter == "|" or len(path.values) >= _FEW_ROWS
    likely = telling and len(varied) == 1 and not _holds(varied[0], r"\d")
    return "" if likely else f"{_listed(rest)} could be the text, the speaker or something else"


def _find_speaker(
    rest: list[_Column], columns: list[_Column], path: _Column, roles: dict[int, str], delimiter: str
) -> str:
    """Add the speaker's column to `roles`, and say what makes it doubtful."""
    text = next((column for column in columns if roles.get(column.number) == "text"), path)
    labels = [column for column in rest if column.kind in ("word", "integer") and not _is_count(column, path, text)]
    if not labels:
        return ""
    roles[(label := next((column for column in labels if column.repeats), labels[0])).number] = "speaker"
    if len(labels) > 1:
        return f"any of {_listed(labels)} could be the speaker"
    few = len(label.values) < _FEW_ROWS
    if label.kind == "word":
        unlike_a_name = rf"{_FIGURE}|[.,!?]" if delimiter == "|" else r"[\d.,!?]"  # as raw text or an id is
        likely = label.repeats or _in_paths(label, path, "") or (few and not _holds(label, unlike_a_name))
    elif len(columns) == 2:  # a speaker, a class, a score or a spoken digit
        likely = False
    else:  # Lists with bars are made for speech synthesis. After an id, though, a number may be the raw text.
        small = max(map(len, label.values)) == 1 and any(column.kind == "sentence" for column in columns)
        length = label.number > text.number and min(map(len, filter(None, label.values))) >= _LENGTH_DIGITS
        meant = delimiter == "|" and (path.kind == "audio" or small) and (not length or _in_paths(label, path, ""))
        likely = label.repeats or meant
    return "" if likely else f"{_listed(labels)} could be the speaker or something else"


def _repeats(values: Sequence[str]) -> bool:
    filled = [value for value in values if value]
    return len(set(filled)) <= _DISTINCT * len(filled)


def _holds(column: _Column, pattern: str) -> bool:
    return any(re.search(pattern, value) for value in spread(column.values))


def _is_count(column: _Column, path: _Column, text: _Column) -> bool:
    """Whether a column numbers the rows, as pandas does, or counts their samples, frames or milliseconds."""
    if column.kind != "integer":
        return False
    if len(column.values) >= _FEW_ROWS and 2 * len(set(column.values)) > len(column.values) and text is not path:
        pairs = [(int(v[:18]), len(said)) for v, said in zip(column.values, text.values, strict=True) if v.isdecimal()]
        with suppress(StatisticsError):
            if correlation(*zip(*pairs, strict=True)) > _IN_STEP:
                return True
    if column.repeats:
        return False
    in_order = all(value == str(index) for index, value in enumerate(column.values))
    numbering = column.number < path.number and (in_order or len(column.values) >= _FEW_ROWS)
    return numbering or max(map(len, column.values)) > _SPEAKER_DIGITS


def _are_stems(column: _Column, path: _Column) -> bool:
    pairs = zip(spread(column.values), spread(path.values), strict=True)
    return not column.repeats and all(
        value == split_extension(re.split(r"[/\\]", name)[-1])[0] for value, name in pairs
    )


def _in_paths(column: _Column, path: _Column, after: str) -> bool:
    return all(value + after in name for value, name in zip(spread(column.values), spread(path.values), strict=True))


def _names_folders(column: _Column, path: _Column) -> bool:
    pairs = zip(spread(column.values), spread(path.values), strict=True)
    return all(value in re.split(r"[/\\]", name)[:-1] for value, name in pairs)


def _same_text(one: _Column, other: _Column, leniently: bool) -> bool:
    """Whether two columns are mostly one text, before and after its numbers and abbreviations are spelled out."""
    pairs = spread([pair for pair in zip(one.values, other.values, strict=True) if all(pair)])
    if 2 * (alike := sum(a == b for a, b in pairs)) < len(pairs):
        alike = sum(_alike(a[:_JUDGED].lower(), b[:_JUDGED].lower(), leniently) for a, b in pairs)
    return 0 < 2 * alike >= len(pairs)


def _alike(raw: str, normalised: str, leniently: bool) -> bool:
    if raw == normalised:
        return True
    words, others = (set(re.findall(r"[^\W\d]+", text)) for text in (raw, normalised))
    spelled_out = re.search(_FIGURE, raw) and not re.search(r"\d", normalised)
    if (spelled_out or leniently) and 2 * len(words & others) >= len(words):
        return True
    letters = SequenceMatcher(None, raw, normalised, autojunk=False)
    return letters.real_quick_ratio() > _ALIKE and letters.ratio() > _ALIKE


def _listed(columns: list[_Column]) -> str:
    *others, last = (str(column.number) for column in columns)
    return f"columns {', '.join(others)} and {last}" if others else f"column {last}"
