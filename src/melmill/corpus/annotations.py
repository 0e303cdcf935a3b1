"""What a recording's own text, JSON, table or TextGrid file says about it."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

import msgspec

from melmill.corpus.cues import Cue, checked
from melmill.corpus.seconds import seconds
from melmill.corpus.segments import LONGEST_WORD, NotSegmentsError, cues_of, find_header, stm_rows, table_rows
from melmill.corpus.text import printable, read_text
from melmill.corpus.textgrid import Interval, read_textgrid, tier_labels
from melmill.corpus.wording import is_sentence, spoken
from melmill.errors import ClipError
from melmill.locations import files, known

NOT_PLAIN = (
    "holds timed labels or markup, which are not a transcript;"
    " put the words alone in a .txt, or the cues in an .srt or under the header start,end,text"
)
WORDS_IN_JSON = re.compile(
    r'"(?:te?xt|transcri\w+|sentences?|words?|content|display\w*|lexical|utf8|monologues|lyrics)"\s*:\s*(?:"\s*[^"\s]|\[\s*[{"])',
    re.IGNORECASE,
)

_TEXT_KEYS = ("text", "transcript", "transcription", "sentence", "normalized_text")
_SPEAKER_KEYS = ("speaker", "speaker_id", "spk")
_SEGMENTS_KEYS = ("segments", "chunks", "transcription", "transcript", "utterances", "sentences", "audio_segments")
_DEEPEST = 8  # levels of JSON at which a transcript is looked for
_NOT_COLUMNS = {*_TEXT_KEYS, *_SPEAKER_KEYS, "id", "wav", "path", "audio", "start", "end"}

_ALIGNED_TIER = re.compile(r"(?:.+ - )?\W?(?:word|phone|phoneme|syllable)s?\W?|(?:\w+-)?MAU", re.IGNORECASE)
_UNSPOKEN_TIER = re.compile(r"\b(?:notes?|comments?|translations?|gloss|noises?|events?)\b", re.IGNORECASE)
_NOBODYS_TIER = re.compile(
    r"(?:utt|utterance|sentence|phrase|segment|text|transcript|transcription|ortho|orthography|speech|silence|ipu)s?|",
    re.IGNORECASE,
)
_SILENCE = frozenset({"", "sil", "sp", "<sil>", "<p:>", "silent", "#", "_"})


class Annotation(NamedTuple):
    """The text of a whole recording, or its cues and what is wrong with others."""

    text: str | None = None
    speaker: str | None = None
    extra: dict[str, Any] | None = None
    cues: list[Cue] | None = None
    errors: dict[int, ClipError] | None = None
    unread: str = ""  # why words that the file holds were not taken, and the remedy


def read_transcript(path: str) -> str | None:
    """The text of a file, or None if it holds timed labels or markup."""
    return spoken(read_text(path).strip())


def read_table(path: str) -> Annotation:
    """The segments of an STM file, or of a table with a header."""
    text = read_text(path)
    try:
        if path[-4:].lower() == ".stm":
            cues, errors = cues_of(stm_rows(text))
        elif header := find_header(text):
            cues, errors = cues_of(table_rows(text, header))
        else:
            return Annotation(unread=NOT_PLAIN)
    except NotSegmentsError as error:
        return Annotation(unread=str(error))
    if not cues and not errors:
        return Annotation(unread="has no row with text; add some")
    return Annotation(cues=cues, errors=errors)


def read_json(path: str) -> Annotation:
    """An object with the recording's text and speaker, as Emilia has, or segments, as Whisper writes."""
    text = read_text(path)
    try:
        # The round trip turns Python's NaN, which is not JSON, into null, and refuses half a surrogate pair.
        data = msgspec.json.decode(msgspec.json.encode(json.loads(text)))
    except (ValueError, RecursionError) as error:
        if '"text"' not in text:
            return Annotation()
        remedy = "repair it or, if it is a manifest, give it as SOURCE"
        raise ClipError("malformed file", f"{printable(path)} is not valid JSON ({error}); {remedy}") from None
    whole = data if isinstance(data, dict) else {"segments": data}
    texts = [said] if (said := _first(whole, _TEXT_KEYS)) else list(_nested_transcripts(whole, _DEEPEST))
    said, speaker = spoken(texts[0]) if len(texts) == 1 else None, _first(whole, _SPEAKER_KEYS)
    holders = [each for each in (whole, whole.get("results")) if isinstance(each, dict)]
    lists = (each[key] for each in holders for key in _SEGMENTS_KEYS if isinstance(each.get(key), list))
    rows = ((number, row) for number, row in enumerate(next(lists, []), 1) if isinstance(row, dict))
    unread = "holds words in a form that is not known; give it `text`, or `segments` with `start`, `end` and `text`"
    try:
        cues, errors = cues_of(rows, speaker)
    except NotSegmentsError as error:
        cues, errors, unread = [], {}, str(error)
    columns = {key: value for key, value in whole.items() if key not in _NOT_COLUMNS}
    extra = {key: value for key, value in columns.items() if isinstance(value, str | int | float)}
    if said and len(cues) == 1 and not errors and cues[0].start == 0:  # a clip that was transcribed, not cut
        return Annotation(said, cues[0].speaker, extra)
    if cues:
        return Annotation(None, speaker, extra, cues, errors)
    unread = unread if not said and WORDS_IN_JSON.search(text) else ""
    is_meant = said or speaker or known.holder_of(files.real(path))  # as the notes of a WebDataset's sample are
    return Annotation(said, speaker, extra if is_meant else None, unread=unread)


def _first(row: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((str(row[key]).strip() for key in keys if type(row.get(key)) in (str, int)), None) or None


def _nested_transcripts(value: object, depth: int) -> Iterator[str]:
    """Each `transcript` in what a transcription service returns, and of alternatives only the best."""
    match value:
        case {"transcript": str(text)}:
            yield text.strip()
        case {"alternatives": [best, *_]} if depth:
            yield from _nested_transcripts(best, depth - 1)
        case dict() | list() if depth:
            for key, each in value.items() if isinstance(value, dict) else enumerate(value):
                if key not in _SEGMENTS_KEYS:
                    yield from _nested_transcripts(each, depth - 1)


def read_utterances(path: str) -> Annotation | None:
    """The utterances of a TextGrid that has a tier for each speaker. None if it is an alignment."""
    if any(_ALIGNED_TIER.fullmatch(name) for name, _ in tier_labels(path)):
        return None
    tiers = [tier for tier in read_textgrid(path) if not _UNSPOKEN_TIER.search(tier.name)]
    heard = [[each for each in tier.intervals if each.label.lower() not in _SILENCE] for tier in tiers]
    if any(map(_is_aligned, heard)):
        return None
    said = sorted(
        (*interval, "" if _NOBODYS_TIER.fullmatch(tier.name) else tier.name)
        for tier, intervals in zip(tiers, heard, strict=True)
        for interval in intervals
    )
    if not any(is_sentence(label) for _, _, label, _ in said):
        return Annotation(unread="has no tier of sentences; give it one for each speaker, named after them")
    if len(said) == 1 and any(tier.intervals == found for tier, found in zip(tiers, heard, strict=True) if found):
        return Annotation(said[0][2], said[0][3] or None)  # one utterance from end to end
    cues, errors = [], {}
    for number, (start, end, label, speaker) in enumerate(said, 1):
        try:
            cues.append(Cue(number, seconds(max(start, 0)), seconds(end), label, speaker or None))
        except ClipError as error:
            errors[number] = error
    cues, errors = checked(cues, errors)
    return Annotation(cues=cues, errors=errors)


def _is_aligned(intervals: list[Interval]) -> bool:
    """Whether a tier holds words or phones, whatever it is called: short labels, each ending where the next starts."""
    joined = sum(one.end == other.start and " " not in one.label for one, other in pairwise(intervals))
    return 2 * joined >= len(intervals) > 1 and median(end - start for start, end, _ in intervals) < LONGEST_WORD
