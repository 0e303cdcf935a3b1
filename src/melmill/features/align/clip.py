"""One clip's words, timed, and the place where they fit its audio worst."""

import math
from typing import Any

import numpy as np

from melmill.corpus.alignment import Word
from melmill.corpus.textgrid import Interval
from melmill.features.align.frames import FRAME_RATE
from melmill.features.align.graph import Path
from melmill.features.align.mismatch import Mismatch, misfit, speechless, unsaid
from melmill.features.align.model import Model
from melmill.features.align.pieces import Piece, pieces
from melmill.features.pronounce import Spoken

_SENTENCE = 15 * FRAME_RATE  # a longer clip has more chances of a poor stretch, and is allowed more
_ALLOWANCE = 0.25  # of each limit, for each e-fold of length beyond that
_THROUGHOUT = 0.6  # the share of the speech past which a whole text is wrong, and not a part of it
_QUOTED = 8  # words


def align_clip(model: Model, frames: np.ndarray, spoken: list[Spoken]) -> tuple[list[Word], dict[str, Any]]:
    """The words, and the worst mismatch: its score, which is over 1 for a wrong transcript, start, end and reason."""
    allowance = 1 + _ALLOWANCE * math.log(max(1, len(frames) / _SENTENCE))
    misfit_limit, unsaid_limit = (allowance * limit for limit in model.limits)
    words: list[Word] = []
    worst: dict[str, Any] = {"score": -1.0}
    for piece in pieces(model, frames, [model.numbered(word.variants) for word in spoken]):
        own = spoken[piece.first_word : piece.first_word + len(piece.words)]
        wrong, extra = misfit(piece), unsaid(piece)
        wrong_score, extra_score = wrong.score / misfit_limit, extra.score / unsaid_limit
        # Speech that the text lacks becomes a pause, so that the words beside it are not stretched over it.
        path = piece.loose_path() if wrong_score > 1 else piece.path
        words += _timed_words(piece, path, own)
        if (score := round(max(wrong_score, extra_score), 3)) > worst["score"]:
            all_wrong = wrong_score > 1 and _is_throughout(wrong, piece)
            found = wrong if all_wrong or wrong_score >= extra_score else extra
            start, end = ((piece.start + frame) / FRAME_RATE for frame in (found.start, found.stop))
            reason = _reason(found, piece, path, own, f"from {start:.2f} to {end:.2f} s") if score > 1 else None
            worst = {"score": score, "start": start, "end": end, "reason": reason}
        if worst["score"] <= 1 < (score := round(speechless(piece, model), 3)):
            start, end = piece.start / FRAME_RATE, (piece.start + len(piece.frames)) / FRAME_RATE
            reason = f"nothing like {_quoted(own, range(len(own)))} can be heard from {start:.2f} to {end:.2f} s"
            worst = {"score": score, "start": start, "end": end, "reason": reason}
    return words, worst


def _timed_words(piece: Piece, path: Path, spoken: list[Spoken]) -> list[Word]:
    firsts, begins, starts = piece.timed(path)
    times = ((np.append(starts[begins], len(path.nodes)) + piece.start) / FRAME_RATE).round(3).tolist()
    words = [Word(word.label, []) for word in spoken]
    labels = [sum(word.variants, ()) for word in spoken]
    places = zip(path.words[firsts[begins]].tolist(), path.phones[firsts[begins]].tolist(), strict=True)
    for start, end, (word, phone) in zip(times, times[1:], places, strict=False):
        if word >= 0:
            words[word].phones.append(Interval(start, end, labels[word][phone]))
    return words


def _is_throughout(found: Mismatch, piece: Piece) -> bool:
    words = piece.path.words
    return bool(np.sum(words[found.start : found.stop] >= 0) > _THROUGHOUT * np.sum(words >= 0))


def _reason(found: Mismatch, piece: Piece, path: Path, spoken: list[Spoken], when: str) -> str:
    if found.unsaid:
        return f"{_quoted(spoken, found.unsaid)}, {when}, does not seem to be said"
    words = path.words[found.start : found.stop]
    said = words[words >= 0]
    if len(said) > len(words) / 2 or (len(said) and _is_throughout(found, piece)):
        return f"the speech {when} does not sound like {_quoted(spoken, range(said[0], said[-1] + 1))}"
    before = int(path.words[: (found.start + found.stop) // 2].max(initial=-1))
    after = f", after {_quoted(spoken, range(before, before + 1))}," if before >= 0 else ""
    return f"the speech {when}{after} is not in the transcript"


def _quoted(spoken: list[Spoken], places: range) -> str:
    return '"' + " ".join(spoken[place].label for place in places[:_QUOTED]) + ('…"' if len(places) > _QUOTED else '"')
