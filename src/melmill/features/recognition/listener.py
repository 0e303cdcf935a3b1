"""What is said in windows: only where there is a voice, in a likely language, and again if decoding went wrong."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xxhash

from melmill.features.recognition.disagreement import joined
from melmill.features.recognition.engine import MOST_TOKENS, Decoded, Engine
from melmill.features.recognition.windows import RATE, Window

_CLEAR_VOICE = 0.9  # with a likelihood of voice below this, Whisper must vouch for its words:
_NO_SPEECH, _UNSURE = 0.6, -1.0  # by the limits of its makers
_SCRAP_TOKENS, _SCRAP_SECONDS = 6, 2.5  # and they must be more than so few, in a window longer than this
_TELLING_SECONDS = 10.0  # of speech, from which a window's own language counts fully against the corpus's
_SHORTEST_HALVED = 4.0  # seconds
_SLOWEST, _FASTEST = 1.5, 10.0  # tokens a second of voice; under the one, words were skipped; over the other, repeated
_LAST_TRY = {"beam_size": 5, "repetition_penalty": 1.2}
_MOST_LOST = 0.01  # of a clip's voice: with more of it lost to loops, the rest is not the clip's text


class Passage(NamedTuple):
    """What was heard in one window."""

    start: float
    end: float
    language: str
    text: str | None  # None for a loop
    token_count: int
    log_probability: float
    words: list[Mapping[str, Any]]


class Listener:
    """`language` is None to detect it, with `usual`, each language's share of the corpus, to settle doubt."""

    def __init__(self, engine: Engine, language: str | None, least_voice: float, words: bool) -> None:
        self._engine, self._language, self._least_voice, self._words = engine, language, least_voice, words
        self.usual: Mapping[str, float] = {}
        self._surveyed: dict[bytes, np.ndarray] = {}  # the encoder's states, which would otherwise be made twice

    def survey(self, windows: Sequence[Window]) -> dict[str, float]:
        """Each language's share of these windows."""

        def odds(window: Window) -> dict[str, float]:
            states = self._surveyed[_key(window)] = self._engine.encode(window)
            return self._engine.language_odds(states)

        windows = [window for window in self._engine.lanes.map(self._with_voice, windows) if window]
        shares: dict[str, float] = {}
        for window, found in zip(windows, self._engine.lanes.map(odds, windows), strict=True):
            for code, probability in found.items():
                shares[code] = shares.get(code, 0.0) + probability * _telling(window)
        total = sum(shares.values())
        return {code: round(share / total, 2) for code, share in shares.items() if share > 0.01 * total}

    def hear(self, windows: Sequence[Window]) -> list[list[Passage]]:
        """The passages of each window."""
        engine = self._engine
        voiced = {at: window for at, window in enumerate(engine.lanes.map(self._with_voice, windows)) if window}
        order = sorted(voiced, key=lambda at: -voiced[at].seconds)
        count = min(len(order), engine.lane_count * math.ceil(len(order) / (engine.lane_count * engine.batch_size)))
        batches = [order[first::count] for first in range(count)]  # of like work, so that the lanes end together
        heard = engine.lanes.map(self._batch, ([voiced[at] for at in batch] for batch in batches))
        found = {
            at: each for batch, own in zip(batches, heard, strict=True) for at, each in zip(batch, own, strict=True)
        }
        return [found.get(at, []) for at in range(len(windows))]

    def value(self, passages: Sequence[Passage]) -> dict[str, Any]:
        """All that was heard in one clip."""
        said, loops = [each for each in passages if each.text], [each for each in passages if each.text is None]
        lost, voiced = (sum(each.end - each.start for each in some) for some in (loops, passages))
        trusted = said if lost <= _MOST_LOST * voiced else []
        tokens = sum(each.token_count for each in trusted)
        spoken = Counter[str]()
        for each in trusted:
            spoken[each.language] += each.token_count
        mean = sum(each.log_probability * each.token_count for each in trusted) / tokens if tokens else -math.inf
        return {
            "text": joined(each.text or "" for each in trusted),
            "confidence": round(math.exp(mean), 4),
            "language": max(spoken, key=spoken.__getitem__, default=None),
            "loops": [[each.start, each.end] for each in loops],
        } | ({"words": [word for each in said for word in each.words]} if self._words else {})

    def _with_voice(self, window: Window) -> Window | None:
        if len(window.samples) < RATE // 20 or not window.samples.any():
            return None
        if not self._least_voice:
            return window
        return window.trimmed() if window.speech >= self._least_voice else None

    def _batch(self, windows: list[Window], language: str | None = None) -> list[list[Passage]]:
        if not windows:
            return []
        states = [self._states(window) for window in windows]
        codes = [language or self._language_of(*each) for each in zip(windows, states, strict=True)]
        return list(map(self._settled, windows, states, codes, self._engine.decode(states, codes)))

    def _states(self, window: Window) -> np.ndarray:
        states = self._surveyed.pop(_key(window), None) if self._surveyed else None
        return self._engine.encode(window) if states is None else states

    def _language_of(self, window: Window, states: np.ndarray) -> str:
        if self._language:
            return self._language
        odds, own = self._engine.language_odds(states), _telling(window)
        return max(odds, key=lambda code: odds[code] * (self.usual.get(code, 0.0) + own))

    def _settled(self, window: Window, states: np.ndarray, code: str, decoded: Decoded) -> list[Passage]:
        """Halving mends a loop, a skipped sentence and a window with too many tokens alike, and needs no dice."""
        if self._least_voice and window.speech < _CLEAR_VOICE and _may_be_invented(decoded, window):
            return []
        count = len(decoded.tokens)
        is_doubtful = count >= MOST_TOKENS or count < _SLOWEST * (window.voiced_seconds - 2) or _repeats(decoded.tokens)
        if is_doubtful and window.seconds > _SHORTEST_HALVED:
            halves = [half for half in map(self._with_voice, window.halves()) if half]
            return [passage for passages in self._batch(halves, code) for passage in passages]
        if _is_loop(decoded, window):
            [decoded] = self._engine.decode([states], [code], **_LAST_TRY)
        start = window.start / RATE
        passage = partial(Passage, round(start, 3), round(start + window.seconds, 3), code)
        if _is_loop(decoded, window):
            return [passage(None, 0, 0.0, [])]
        if not any(map(str.isalnum, text := self._engine.text(decoded.tokens).strip())):
            return []
        words = self._engine.words(window, states, code, decoded.tokens) if self._words else []
        return [passage(text, len(decoded.tokens) + 1, decoded.log_probability, words)]


def _key(window: Window) -> bytes:
    return xxhash.xxh3_128_digest(window.samples.tobytes())


def _telling(window: Window) -> float:
    """How far the language that is detected in a window can be believed, from 0.01 to 1."""
    return min(1.0, max(window.voiced_seconds, 1) / _TELLING_SECONDS) ** 2


def _may_be_invented(decoded: Decoded, window: Window) -> bool:
    """The large models are sure even of what they invent, but it is mostly a stock phrase such as "Thank you"."""
    is_scrap = len(decoded.tokens) <= _SCRAP_TOKENS and window.seconds > _SCRAP_SECONDS
    return is_scrap or decoded.no_speech > _NO_SPEECH or decoded.log_probability < _UNSURE or _repeats(decoded.tokens)


def _is_loop(decoded: Decoded, window: Window) -> bool:
    """People repeat themselves too, but no faster than they can speak."""
    count = len(decoded.tokens)
    return count >= MOST_TOKENS or (count > _FASTEST * max(window.seconds, 1) and _repeats(decoded.tokens))


def _repeats(tokens: list[int]) -> bool:
    """Whether a phrase comes again at once, for as long as a short sentence takes."""
    ids, least = np.array(tokens), 8
    for period in range(1, len(ids) // 2 + 1):
        differing = np.flatnonzero(np.concatenate([[True], ids[period:] != ids[:-period], [True]]))
        if np.diff(differing).max() - 1 >= max(period, least):
            return True
    return False
