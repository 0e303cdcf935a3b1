"""Which words of a text a recogniser heard: anchored on words that it got right, and aligned by letters between them.

Each anchor is sought near the last, so time is linear, and a refrain is matched where the reader has got to.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from melmill.features.cuts.wording import CLAUSE, WORD, Text, Words

_SEED = 3  # words in a row that make an anchor
_DRIFT = 6  # words by which an anchor may lie from where the last one points,
_REACH = 40  # if that is no further back than this; any other must be borne out by what follows it
_RIVALS = 16  # places on each side of the last anchor that are compared
_PROOF, _LIKENESS = 10, 0.7  # so many words, with this share of their letters, bear an anchor out
_CONTEXT, _TIE = 60, 0.25  # so many words choose among those, if they match by this much better than at a nearer one

# In letters. A recogniser's errors sound like the text, so they are about as long; what is left out or put in is not.
_MISSING, _GARBLED = 6, 15  # on one side only, and on both with no stretch in common
_SURE, _SURELY_MISSING, _SURELY_GARBLED = 0.6, 4, 9  # the same where it gave every word this probability
_CHANCE = 3  # fewer letters than this agree by chance
_FAINTEST = 0.4  # the share that must be heard of a whole clause
_NEAR = 2  # how far from the end of a word its place may be found
_EDGE_WORDS, _EDGE_LIKENESS = 12, 0.6  # what may lie beyond a passage's outer anchors, and how well it must match


class _Anchor(NamedTuple):
    heard: int
    written: int
    length: int


Passage = dict[int, int]
"""A stretch that was read as it is written: for places among the heard words, the same place in the text."""


def passages(heard: Words, text: Text, may_end: np.ndarray) -> Iterator[Passage]:
    """`may_end` tells the places among the heard words that are near a pause."""
    passage: Passage = {}
    last = None
    for anchor in _anchors(heard, text):
        between = last and _aligned(heard, text, *last, anchor.heard, anchor.written)
        if between is None:
            if last:
                yield passage | _edge(heard, text, may_end, *last, anchor.heard + _SEED)
            limit = (last[0] if last else 0) - _SEED
            passage, between = {}, _edge(heard, text, may_end, anchor.heard, anchor.written, limit)
        passage |= between | {anchor.heard + n: anchor.written + n for n in range(anchor.length + 1)}
        last = anchor.heard + anchor.length, anchor.written + anchor.length
    if last:
        yield passage | _edge(heard, text, may_end, *last, len(heard) + _SEED)


def _anchors(heard: Words, text: Text) -> Iterator[_Anchor]:
    numbers: dict[str, int] = {}
    said, written = (_seeds([numbers.setdefault(key, len(numbers)) for key in side.keys]) for side in (heard, text))
    order = np.argsort(written, kind="stable")
    firsts, stops = (np.searchsorted(written[order], said, side).tolist() for side in ("left", "right"))
    at, last = 0, (0, 0)

    def nearby(at: int) -> int | None:
        """The place of the heard words at `at`, if they go on from the last anchor."""
        places, expected = order[firsts[at] : stops[at]], last[1] + at - last[0]
        first, stop = np.searchsorted(places, [max(last[1], expected - _DRIFT), expected + _DRIFT + 1])
        found = places[first:stop].tolist() if at - last[0] <= _REACH else []
        return min(found, key=lambda place: abs(place - expected), default=None)

    while at < len(said):
        place = None
        if firsts[at] < stops[at] and (place := nearby(at)) is None:
            goes_on = any(nearby(later) is not None for later in range(at + 1, min(at + _DRIFT, len(said))))
            place = None if goes_on else _elsewhere(heard, text, at, order[firsts[at] : stops[at]], last[1])
        if place is None:
            at += 1
            continue
        count = _SEED
        while at + count < len(heard) and text.keys[place + count : place + count + 1] == [heard.keys[at + count]]:
            count += 1
        yield _Anchor(at, place, count)
        at += count
        last = at, place + count


def _seeds(words: list[int]) -> np.ndarray:
    """A number for each run of `_SEED` words."""
    ids, count = np.array(words, np.uint64), max(0, len(words) - _SEED + 1)
    return sum((ids[n : n + count] << np.uint64(21 * n) for n in range(_SEED)), np.zeros(count, np.uint64))


def _elsewhere(heard: Words, text: Text, at: int, places: np.ndarray, last: int) -> int | None:
    """Which of the places that have the heard words at `at` the reader has gone to from `last`, if any."""

    def likeness(place: int, words: int) -> float:
        said, written = heard.between(at, at + words), text.between(place, place + 2 * words)
        common = min(len(said), len(written))
        # At the very end there is little to go by, and half of it must do.
        return _likeness(said[:common], written[:common]) * min(1, 2 * common / len(said))

    ahead = int(np.searchsorted(places, last))
    rivals = places[ahead : ahead + _RIVALS].tolist() + places[max(0, ahead - _RIVALS) : ahead][::-1].tolist()
    proven = [place for place in rivals if likeness(place, _PROOF) >= _LIKENESS]
    scores = [likeness(place, _CONTEXT) for place in proven]
    return next((place for place, score in zip(proven, scores, strict=True) if score > max(scores) - _TIE), None)


def _likeness(said: str, written: str) -> float:
    from rapidfuzz.distance import Indel

    return Indel.normalized_similarity(said, written)


def _aligned(heard: Words, text: Text, first: int, start: int, stop: int, end: int) -> Passage | None:
    """The places from (first, start) to (stop, end), or None if these heard words are not those of the text."""
    from rapidfuzz.distance import Levenshtein

    if end < start or max(stop - first, end - start) > 2 * _REACH:
        return None
    said, written = heard.between(first, stop), text.between(start, end)
    leeway = heard.leeway(first, stop) + text.leeway(start, end)
    is_sure = min(heard.probabilities[max(0, first - 1) : stop + 1]) >= _SURE
    missing, garbled = (_SURELY_MISSING, _SURELY_GARBLED) if is_sure else (_MISSING, _GARBLED)
    if abs(len(said) - len(written)) >= missing + leeway + min(len(said), len(written)) // 8:
        return None

    # For each place among the heard letters, the first and last that it may have among the written ones.
    low, high = np.full(len(said) + 1, len(written)), np.zeros(len(said) + 1, int)
    agreed, is_heard = (0, 0), np.zeros(len(written), bool)
    for step in Levenshtein.opcodes(said, written):
        places = slice(step.src_start, step.src_end + 1)
        low[places] = np.minimum(low[places], np.linspace(step.dest_start, step.dest_end, places.stop - places.start))
        high[places] = np.maximum(high[places], np.linspace(step.dest_end, step.dest_start, len(high[places]))[::-1])
        is_heard[step.dest_start : step.dest_end] = step.tag == "equal"
        if step.tag == "equal" and step.src_end - step.src_start >= _CHANCE:
            agreed = step.src_end, step.dest_end
        differing = step.src_end - agreed[0], step.dest_end - agreed[1]
        if max(differing) - min(differing) >= missing + leeway or min(differing) >= garbled + leeway:
            return None

    passage, ends = {}, text.ends[start : end + 1]
    offsets = text.places[start : end + 1] - text.places[start]
    if any(is_heard[left:right].mean() < _FAINTEST for left, right in pairwise(offsets[ends >= CLAUSE])):
        return None  # a heading, or a sentence so short that nothing else shows it to be missing
    for place in range(first + 1, stop):
        letter = heard.places[place] - heard.places[first]
        # People pause at punctuation, so a place that has some is the likelier.
        distances = np.maximum(abs(offsets - low[letter]), abs(offsets - high[letter])) - 1.5 * (ends > WORD)
        if distances.min() <= _NEAR:
            passage[place] = start + int(distances.argmin())
    return passage


def _edge(heard: Words, text: Text, may_end: np.ndarray, at: int, place: int, limit: int) -> Passage:
    """The places beyond a passage's outer anchor, as far as a pause and a mark up to which the words still agree.

    It goes toward `limit`, a little into the next anchor, whose first words may agree by chance.
    """
    passage: Passage = {}
    way = 1 if limit > at else -1
    # A clause at a time, so that one that matches well does not carry one that was never read.
    while may_end[at] or text.ends[place] < CLAUSE:
        reach = range(way, way * _EDGE_WORDS, way)
        pauses = [at + n for n in reach if 0 <= at + n <= len(heard) and way * (limit - at - n) > 0 and may_end[at + n]]
        marks = [place + n for n in reach if 0 <= place + n <= len(text) and text.may_end[place + n]]
        marks = marks[: next((n for n, mark in enumerate(marks, 1) if text.ends[mark] >= CLAUSE), None)]
        best, found = 0.0, None
        for pause, mark in product(pauses, marks):
            (first, stop), (start, end) = sorted((at, pause)), sorted((place, mark))
            said, written = heard.between(first, stop), text.between(start, end)
            score = (_likeness(said, written) - _EDGE_LIKENESS) * len(written)
            if score > best and (between := _aligned(heard, text, first, start, stop, end)) is not None:
                best, found = score, (pause, mark, between)
        if found is None:
            break
        at, place, between = found
        passage |= between | {at: place}
    return passage
