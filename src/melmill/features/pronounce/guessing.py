"""Phones for a word that a dictionary lacks, learned from the words that it has.

Each letter of each word is matched with up to two phones. An n-gram model of those pairs, with Kneser-Ney smoothing,
then finds the likeliest pairs for a new word. It reads from the end, since endings decide where the stress falls.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from melmill.corpus.normal_form import normalised

_ORDER, _BITS = 6, 10  # an n-gram is packed into one integer; pair 0 is the edge of a word
_MOST_LETTERS, _MOST_PHONES = 120, 200  # the commonest; they bound the table of pairs
_MOST_WORDS, _LONGEST_WORD = 150_000, 30
_ROUNDS, _ROUND_WORDS = 4, 6000  # of matching letters with phones
_DISCOUNTS = np.array([0, 0.8, 1.2, 1.5])  # taken from counts of 1, 2, and more
_BEAM = 16  # guesses that are kept after each letter
_STRESS_COST = 6.0  # in natural logarithms of likelihood, for each main stress too many or too few


class _Level(NamedTuple):
    """The n-grams of one length."""

    grams: np.ndarray  # sorted
    shares: np.ndarray  # each one's discounted probability
    contexts: np.ndarray  # sorted
    spare: np.ndarray  # what each context leaves to shorter n-grams


class Guesser:
    def __init__(self, words: dict[str, str]) -> None:
        """`words` holds each word's phones, with spaces between them."""
        step = len(words) // _MOST_WORDS + 1
        letters, *spelled = _numbered(_spelling("\0".join([*list(words)[::step], ""])), _MOST_LETTERS)
        phones, *said = _numbered(" \0 ".join([*list(words.values())[::step], ""]).split(), _MOST_PHONES)
        self._choices: dict[str, np.ndarray] = {}  # the pairs that each letter is in
        if not (groups := list(_by_length(*spelled, *said))):
            return
        shape = len(letters), len(phones), len(phones)
        matched = _match(groups, shape)

        counts = np.bincount(np.concatenate([rows.ravel() for rows in matched]))
        pairs = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), 2**_BITS - 1)]
        numbers = np.zeros(len(counts), np.int64)
        numbers[pairs] = np.arange(1, len(pairs) + 1)
        self._levels = _count([rows[rows.all(axis=1), ::-1] for rows in map(numbers.__getitem__, matched)])
        letter, first, second = np.unravel_index(pairs, shape)
        self._phones = [(), *(tuple(phones[p] for p in two if p) for two in zip(first, second, strict=True))]
        self._stresses = np.array([sum(map(_is_stressed, said)) for said in self._phones])
        self._choices = {letters[each]: np.flatnonzero(letter == each) + 1 for each in set(letter.tolist())}

    def knows(self, letter: str) -> bool:
        return _spelling(letter)[:1] in self._choices

    def guess(self, word: str) -> tuple[str, ...]:
        """The likeliest phones for the letters that it knows. There may be none."""
        steps = [self._choices[letter] for letter in reversed(_spelling(word)) if letter in self._choices]
        if not steps:
            return ()
        history, scores, stresses = np.zeros(1, np.int64), np.zeros(1), np.zeros(1, np.int64)
        trail = []
        for choices in steps:
            grams = ((history[:, None] << _BITS) | choices).ravel()
            totals = np.repeat(scores, len(choices)) + self._log_probabilities(grams)
            counts = (stresses[:, None] + self._stresses[choices]).ravel()
            kept = np.argsort(_stress_cost(np.maximum(counts, 1)) - totals, kind="stable")[:_BEAM]
            history, scores, stresses = _last(grams[kept], _ORDER - 1), totals[kept], counts[kept]
            trail.append((kept // len(choices), choices[kept % len(choices)]))
        best = np.argmax(scores + self._log_probabilities(history << _BITS) - _stress_cost(stresses))
        phones: list[str] = []
        for parents, pairs in reversed(trail):
            phones += self._phones[pairs[best]]
            best = parents[best]
        return tuple(phones)

    def _log_probabilities(self, grams: np.ndarray) -> np.ndarray:
        probabilities = np.full(len(grams), 1 / len(self._phones))
        for length, level in enumerate(self._levels, 1):
            tails = _last(grams, length)
            probabilities *= _look_up(level.contexts, level.spare, tails >> _BITS, 1.0)
            probabilities += _look_up(level.grams, level.shares, tails, 0.0)
        return np.log(probabilities)


def _spelling(word: str) -> str:
    return word if word.isascii() else normalised(word, "NFD")


def _is_stressed(phone: str) -> bool:
    return phone.startswith("ˈ") or (len(phone) == 3 and phone.isupper() and phone.endswith("1"))


def _stress_cost(stresses: np.ndarray) -> np.ndarray:
    """A word has one main stress, which is further than an n-gram sees."""
    return _STRESS_COST * np.abs(stresses - 1)


def _numbered(items: Sequence[str], most: int) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The commonest items, each item's place among them or else 0, and where each word ends, which is at a NUL."""
    counts = Counter(items[:: len(items) // (1 << 18) + 1])
    names = ["", *(name for name, _ in counts.most_common(most) if name != "\0")]
    places = defaultdict(int, {name: place for place, name in enumerate(names)} | {"\0": -1})
    numbers = np.fromiter(map(places.__getitem__, items), np.int32, len(items))
    return names, numbers, np.flatnonzero(numbers < 0)


def _by_length(
    letters: np.ndarray, letter_ends: np.ndarray, phones: np.ndarray, phone_ends: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The letters and the phones, a row a word, for each pair of lengths that can be matched."""
    letter_counts, phone_counts = (np.diff(ends, prepend=-1) - 1 for ends in (letter_ends, phone_ends))
    for length in range(1, _LONGEST_WORD + 1):
        alike = np.flatnonzero((letter_counts == length) & (phone_counts <= 2 * length))
        for count in np.unique(phone_counts[alike]):
            words = alike[phone_counts[alike] == count, None]
            spelled = letters[letter_ends[words] + np.arange(-length, 0)]
            said = phones[phone_ends[words] + np.arange(-count, 0)]
            if (usable := spelled.all(axis=1) & said.all(axis=1)).any():
                yield spelled[usable], said[usable]


def _match(groups: list[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int, int]) -> list[np.ndarray]:
    """For each letter of each word, its place in a table of letter, first phone and second phone (0 for none)."""
    counts: np.ndarray = np.zeros(shape)
    for spelled, said in groups:  # to begin with, phones lie evenly along the word
        places = (2 * np.arange(spelled.shape[1]) + 1) * said.shape[1] // (2 * spelled.shape[1])
        np.add.at(counts[:, :, 0], (spelled, said[:, places]), 1 / (1 + abs(spelled.shape[1] - said.shape[1])) ** 2)
    counts[:, 0, 0] = counts.sum(axis=(1, 2)) / 10
    stride = sum(len(spelled) for spelled, _ in groups) // _ROUND_WORDS + 1
    for step in [*[stride] * _ROUNDS, 1]:
        alone = counts[:, :, 0] / (counts.sum(axis=(1, 2))[:, None] + 1) + 1e-4
        unseen = 0.01 * alone[:, :, None] * alone[:, None, :]  # two phones are likelier if the letter has each
        scores = np.log(counts / (counts.sum(axis=(1, 2), keepdims=True) + 1) + unseen).astype(np.float32).ravel()
        matched = [_best_path(spelled[::step], said[::step], scores, shape[1]) for spelled, said in groups]
        counts = np.bincount(np.concatenate([rows.ravel() for rows in matched]), minlength=scores.size).reshape(shape)
    return matched


def _best_path(spelled: np.ndarray, said: np.ndarray, scores: np.ndarray, phones: int) -> np.ndarray:
    """Viterbi's algorithm, for many words of the same lengths at once."""
    (words, length), sounds = said.shape, said.T
    chunks = np.zeros((3, length + 1, words), np.int32)  # the 0, 1 or 2 phones that end at each place
    chunks[1, 1:] = sounds * phones
    chunks[2, 2:] = sounds[:-1] * phones + sounds[1:]
    best = np.full((length + 3, words), -np.inf, np.float32)  # with two places before the start
    best[2] = 0
    rows, taken = np.ascontiguousarray(spelled.T) * phones**2, []
    for row in rows:
        none = best[2:] + scores.take(row)
        one, two = best[1:-1] + scores.take(row + chunks[1]), best[:-2] + scores.take(row + chunks[2])
        best[2:] = np.maximum(np.maximum(none, one), two)
        taken.append((none < best[2:]).astype(np.int8) << (one < best[2:]))
    place, word = np.full(words, length), np.arange(words)
    for row, counts in zip(rows[::-1], taken[::-1], strict=True):
        count = counts[place, word]
        row += chunks[count, place, word]
        place -= count
    return rows.T


def _count(words: list[np.ndarray]) -> list[_Level]:
    packed = []
    for rows in words:
        gram = np.zeros(len(rows), np.int64)
        for column in [*rows.T, 0]:
            gram = (_last(gram, _ORDER - 1) << _BITS) | column
            packed.append(gram)
    grams, counts = np.unique(np.concatenate(packed), return_counts=True)
    levels = []
    for length in range(_ORDER, 0, -1):
        starts = np.flatnonzero(np.diff(grams >> _BITS, prepend=-1))
        discounts = _DISCOUNTS[np.minimum(counts, 3)]
        totals = np.add.reduceat(counts, starts)
        shares = (counts - discounts) / np.repeat(totals, np.diff(starts, append=len(grams)))
        levels.append(_Level(grams, shares, grams[starts] >> _BITS, np.add.reduceat(discounts, starts) / totals))
        grams, counts = np.unique(_last(grams, length - 1), return_counts=True)  # in how many contexts each occurs
    return levels[::-1]


def _last(grams: np.ndarray, length: int) -> np.ndarray:
    return grams & ((1 << _BITS * length) - 1)


def _look_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray, otherwise: float) -> np.ndarray:
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], otherwise)
