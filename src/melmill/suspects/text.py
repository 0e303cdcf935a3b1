"""A transcript that is too long or too short for its audio."""

import numpy as np
import pyarrow as pa

from melmill.store.arrays import is_present
from melmill.suspects.evidence import Evidence, Findings, between

PACE = 12.0  # letters a second in read speech; used when the store has too few transcripts to tell
PAUSES = 1.5  # seconds of any clip that may hold no words
LEAST_FACTOR, MOST_FACTOR = 1.7, 3.0  # how far from the usual pace is too far; a more varied store is allowed more
HURRY = 1.13  # people vary less upwards than downwards, so the least limit on that side is 1.5
_ROWS_AT_ONCE = 8192

# How long a character takes to say, in letters, by the first byte of its UTF-8. So languages can share a store.
_LETTERS = np.zeros(256, np.uint8)
_LETTERS[ord("a") : ord("z") + 1] = _LETTERS[ord("A") : ord("Z") + 1] = _LETTERS[0xC3:0xE2] = _LETTERS[0xF0:] = 1
_LETTERS[ord("0") : ord("9") + 1] = 4
_LETTERS[0xE3] = 2  # kana
_LETTERS[0xE4:0xEE] = 3  # Chinese characters and Hangul


def text_length(evidence: Evidence) -> Findings:
    """Its text is far too long or short for its speaker's pace."""
    texts, seconds = evidence.column("text"), np.maximum(evidence.seconds, 1e-3)
    letters = np.where(is_present(texts) & evidence.audible, letter_counts(texts), np.nan)
    paces = np.log(np.where(letters > 0, letters, np.nan) / seconds)
    overall = np.nan_to_num(evidence.usual(paces), nan=np.log(PACE))
    # A speaker whose transcripts are all wrong must not set the standard for them.
    usual = overall + np.clip(np.nan_to_num(evidence.usual_for_speaker(paces) - overall), -0.35, 0.35)
    spread = 1.48 * np.nan_to_num(evidence.usual(np.abs(paces - usual)), nan=0.18)
    factor = np.clip(np.exp(4 * spread), LEAST_FACTOR, MOST_FACTOR)
    expected = letters / np.exp(usual)  # seconds
    too_long, too_short = expected / (seconds + 0.25), (seconds - PAUSES) / np.maximum(expected, 0.01)
    excess = np.maximum(HURRY * too_long, np.where(letters == 0, 100.0, too_short))

    def reason(row: int) -> str:
        if not letters[row]:
            return f"the transcript has no words, for {seconds[row]:.1f} s of audio"
        fault = "long" if expected[row] > seconds[row] else "short"
        return (
            f"text too {fault}: it takes about {expected[row]:.1f} s to say, and the audio lasts {seconds[row]:.1f} s"
        )

    return Findings(excess > factor, between(np.log(np.maximum(excess, 1)), np.log(factor), np.log(10)), reason)


def letter_counts(texts: pa.Array) -> np.ndarray:
    _, offsets, data = texts.buffers()
    counts = np.zeros(len(texts))
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        edges = np.frombuffer(offsets, np.int64)[texts.offset + start :][: min(_ROWS_AT_ONCE, len(texts) - start) + 1]
        weights = _LETTERS[np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]]
        totals = np.concatenate([[0], np.cumsum(weights, dtype=np.int64)])
        counts[start : start + _ROWS_AT_ONCE] = np.diff(totals[edges - edges[0]])
    return counts
