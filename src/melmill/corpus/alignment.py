"""A forced alignment as words and their phones, from a TextGrid or from Daft-Exprt's .markers."""

import re
from bisect import bisect_left, bisect_right
from itertools import groupby
from typing import NamedTuple

from melmill.corpus.pauses import MFA_SILENCE, NO_WORD, is_silence, may_be_silence
from melmill.corpus.seconds import seconds
from melmill.corpus.text import numbered_lines, printable, read_text
from melmill.corpus.textgrid import Interval, Tier, read_textgrid, tidy, tier_labels
from melmill.errors import ClipError

_UNKNOWN_WORD, _UNKNOWN_PHONE = "<unk>", "spn"
_TIER_NAME = re.compile(r'"?(?:(.+) - )?(word|phone)s?"?', re.IGNORECASE)  # the aligner writes "anna - words"

SLACK = 0.01  # seconds; an aligner's times are no finer, so they may overshoot the audio by this much


class Word(NamedTuple):
    label: str  # empty if the alignment has phones only
    phones: list[Interval]  # without gaps; times are whole milliseconds


class Tiers(NamedTuple):
    words: list[Interval] | None
    phones: list[Interval]


def read_tiers(path: str, speaker: str | None = None) -> Tiers:
    """A file's spoken words and phones, in whole milliseconds. `speaker` chooses where it holds several people's."""
    tiers = _read_markers(path) if _is_markers(path) else _choose_tiers(read_textgrid(path), speaker, path)
    return _without_pauses(Tiers(tiers.words and _in_order(tiers.words, path), _in_order(tiers.phones, path)))


def phone_labels(path: str) -> set[str]:
    """The phones that occur in a file, checking it as little as possible."""
    labels = {label for label in set().union(*_phone_tiers(path)) if not is_silence(label)} - {_UNKNOWN_PHONE}
    if doubtful := set(filter(may_be_silence, labels)):
        everyone = [_read_markers(path)] if _is_markers(path) else _people(read_textgrid(path)).values()
        labels -= doubtful - {phone.label for tiers in everyone for phone in _without_pauses(tiers).phones}
    return labels


class Glance(NamedTuple):
    """What a file's labels show, without their times."""

    foreign_pauses: list[str]  # phone labels that may be silence, though not to the Montreal Forced Aligner
    people: int  # how many have a tier of phones


def glance(path: str) -> Glance:
    tiers = _phone_tiers(path)
    pauses = (label for label in set().union(*tiers) if label.lower() not in MFA_SILENCE and may_be_silence(label))
    return Glance(sorted(pauses), len(tiers))


def _phone_tiers(path: str) -> list[set[str]]:
    """The labels in each."""
    if _is_markers(path):
        return [{phone.label for phone in _read_markers(path).phones}]
    return [found for name, found in tier_labels(path) if _role(name)[1] == "phone"]


def _without_pauses(tiers: Tiers) -> Tiers:
    """Only the speech. A word that could name silence is spoken if it has a phone that could not, and the reverse."""
    phones = [phone for phone in tiers.phones if not is_silence(phone.label)]
    sure = [phone for phone in phones if not may_be_silence(phone.label)]
    if tiers.words is None:
        return Tiers(None, sure)
    words = [
        word
        for word in tiers.words
        if word.label.lower() not in NO_WORD and (not may_be_silence(word.label) or _overlaps(word, sure))
    ]
    return Tiers(words, [phone for phone in phones if not may_be_silence(phone.label) or _overlaps(phone, words)])


def _overlaps(interval: Interval, others: list[Interval]) -> bool:
    index = bisect_right(others, interval.start, key=lambda other: other.end)
    return index < len(others) and others[index].start < interval.end


def stretch(tiers: Tiers, start: float, end: float, path: str) -> Tiers:
    """What is said between two times, on a clock that starts at the first."""

    def cut(intervals: list[Interval]) -> list[Interval]:
        first, stop = (bisect_left(intervals, time, key=lambda i: (i.start + i.end) / 2) for time in (start, end))
        return [
            Interval(round(max(a - start, 0), 3), round(b - start, 3), text) for a, b, text in intervals[first:stop]
        ]

    spoken = tiers.words or tiers.phones
    for time in (start, end):
        index = bisect_left(spoken, time, key=lambda interval: interval.end)
        for a, b, label in spoken[index : index + 1]:
            if a + SLACK < time < b - SLACK:
                raise _bad(path, f"the clip's edge at {time:g} s lies inside {label!r}; move it to {a:g} or {b:g} s")
    return Tiers(tiers.words and cut(tiers.words), cut(tiers.phones))


def spoken_words(tiers: Tiers, path: str) -> list[Word]:
    """The words with their phones. Whatever lies between two of them is silence."""
    words = _runs(tiers.phones) if tiers.words is None else _group(tiers.words, tiers.phones, path)
    for label, parts in words:
        if label.lower() == _UNKNOWN_WORD or any(phone.label == _UNKNOWN_PHONE for phone in parts):
            raise ClipError(
                "unknown word",
                f"{printable(path)}: the aligner had no pronunciation for {label!r} at {parts[0].start:g} s; "
                "add the word to its dictionary and align again",
            )
        if len(_runs(parts)) > 1:
            raise _bad(path, f"there is silence inside {label!r} at {parts[0].start:g} s; correct it or align again")
        if empty := next((phone for phone in parts if phone.start == phone.end), None):
            raise _bad(path, f"the phone {empty.label!r} at {empty.start:g} s has no length; correct it or align again")
    if not words:
        raise _bad(path, "it holds no speech; align again")
    return words


def _group(words: list[Interval], phones: list[Interval], path: str) -> list[Word]:
    grouped, first = [], 0
    for start, end, label in words:
        stop = first
        while stop < len(phones) and start <= phones[stop].start and phones[stop].end <= end:
            stop += 1
        if stop < len(phones) and phones[stop].start < end:  # it crosses the word's edge
            first = stop
            break
        if stop == first:
            raise _bad(path, f"the word {label!r} at {start:g} s has no phones; correct it or align again")
        if (phones[first].start, phones[stop - 1].end) != (start, end):
            raise _bad(path, f"there is silence inside {label!r} at {start:g} s; correct it or align again")
        grouped.append(Word(label, phones[first:stop]))
        first = stop
    if first < len(phones):
        start, _, label = phones[first]
        raise _bad(path, f"the phone {label!r} at {start:g} s does not lie within one word; correct it or align again")
    return grouped


def _runs(phones: list[Interval]) -> list[Word]:
    """The phones from each pause to the next."""
    runs: list[Word] = []
    for phone in phones:
        if not runs or runs[-1].phones[-1].end != phone.start:
            runs.append(Word("", []))
        runs[-1].phones.append(phone)
    return runs


def _in_order(intervals: list[Interval], path: str) -> list[Interval]:
    rounded, reached = [], 0.0
    for start, end, label in intervals:
        start, end = round(start, 3), round(end, 3)
        if not reached <= start <= end:
            raise _bad(path, f"{label!r} at {start:g} to {end:g} s is out of order; correct it or align again")
        rounded.append(Interval(start, end, label))
        reached = end
    return rounded


def _role(name: str) -> tuple[str, str]:
    """Whose tier this is, and whether it is a "word" or a "phone" tier."""
    match = _TIER_NAME.fullmatch(name)
    return (match[1] or "", match[2].lower()) if match else ("", "")


def _choose_tiers(tiers: list[Tier], speaker: str | None, path: str) -> Tiers:
    roles = [_role(tier.name) for tier in tiers]
    people = [person for person, kind in roles if kind == "phone"]
    names = ", ".join(repr(tier.name) for tier in tiers) or "none"
    if not people:
        raise _bad(path, f"it has no tier named 'phones' (it has {names}); give the aligner's output, not its input")
    person = people[0] if len(people) == 1 else speaker or ""
    if roles.count((person, "phone")) != 1 or roles.count((person, "word")) > 1:
        raise _bad(path, f"it has several sets of tiers ({names}); keep one, or name the clip's speaker as one does")
    return _people(tiers)[person]


def _people(tiers: list[Tier]) -> dict[str, Tiers]:
    found = {_role(tier.name): tier.intervals for tier in tiers}
    return {who: Tiers(found.get((who, "word")), phones) for (who, kind), phones in found.items() if kind == "phone"}


def _is_markers(path: str) -> bool:
    return path.lower().endswith(".markers")


def _read_markers(path: str) -> Tiers:
    """Lines of begin, end, phone, word and the word's index."""
    rows: list[tuple[Interval, tuple[str, str]]] = []
    for number, line in numbered_lines(read_text(path)):
        where = f"{path}, line {number}"
        cells = [tidy(cell) for cell in line.split("\t" if "\t" in line else None)]
        if len(cells) != 5 or not cells[4].isdecimal() or not all(cells):
            raise _bad(where, "expected begin, end, phone, word and word index, separated by tabs")
        try:
            phone = Interval(seconds(cells[0], decimal_comma=True), seconds(cells[1], decimal_comma=True), cells[2])
        except ClipError as error:
            raise _bad(where, error.detail) from None
        if rows and phone.start != rows[-1][0].end:
            raise _bad(where, f"it begins at {phone.start:g} s, not where the line before ends; correct it")
        rows.append((phone, (cells[3], cells[4])))
    words = []
    for (label, _), group in groupby(rows, key=lambda row: row[1]):
        phones = [phone for phone, _ in group]
        words.append(Interval(phones[0].start, phones[-1].end, label))
    return Tiers(words, [phone for phone, _ in rows])


def _bad(path: str, problem: str) -> ClipError:
    return ClipError("bad alignment", f"{printable(path)}: {problem}")
