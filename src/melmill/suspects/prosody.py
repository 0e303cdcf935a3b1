"""Pitch, phone durations and transcripts that do not fit. These read a stored value for every clip."""

from collections.abc import Collection
from operator import sub
from typing import NamedTuple

import msgspec
import numpy as np

from melmill.suspects.evidence import Evidence, Findings, between

SEMITONES = 5.0  # from the speaker's usual pitch; a speaker who varies more is allowed more
VOICED_SECONDS = 0.3  # below this a clip's pitch is not judged
READING_VOICE = 1.3  # semitones by which a reader's pitch varies from clip to clip
ONE_VOICE = 1.75  # semitones; clips without a speaker are taken as one speaker's if their pitch varies less
LONG_PHONE = 0.6  # seconds; a store of slow speech or song is allowed more
RUN = 8  # phones in a row,
SQUEEZED = 0.031  # lasting at most this each: an aligner's minimum, which it falls to for words that were not said
_RUN_MEAN = np.full(RUN, 1 / RUN)


class _Timing(NamedTuple):
    """The extremes of one clip's alignment, in seconds."""

    longest: float
    longest_at: float
    symbol: str
    quickest: float  # the mean length of a phone in the quickest run
    quickest_at: float


class _Alignment(msgspec.Struct, gc=False):
    symbols: list[str]
    starts: list[float]
    ends: list[float]


class _Mismatch(msgspec.Struct, gc=False):
    score: float
    start: float
    reason: str | None


class _Judged(msgspec.Struct, gc=False):
    mismatch: _Mismatch


_decode = msgspec.json.Decoder(_Alignment).decode
_decode_judged = msgspec.json.Decoder(_Judged).decode


def odd_pitch(evidence: Evidence) -> Findings:
    """Its median pitch is over 5 semitones from its speaker's. Needs `pitch`."""
    hertz, voiced = evidence.pitch
    tones = np.where(voiced >= VOICED_SECONDS, 12 * np.log2(hertz), np.nan)
    usual = evidence.usual_for_speaker(tones)
    distances = np.abs(tones - usual)
    spreads = 1.48 * evidence.usual_for_speaker(distances)
    # A few clips say little about a speaker's range, so it is drawn towards that of a reading voice.
    peers = np.bincount(evidence.speakers, ~np.isnan(tones))[evidence.speakers]
    ranges = (peers * spreads + 6 * READING_VOICE) / (peers + 6)
    # The median of a few syllables says less about a voice than that of a sentence.
    limits = np.maximum(SEMITONES, 3 * ranges) + 1 / np.maximum(voiced, VOICED_SECONDS)
    comparable = evidence.has_speaker | (spreads < ONE_VOICE)

    def reason(row: int) -> str:
        side = "above" if tones[row] > usual[row] else "below"
        whose, centre = "speaker's" if evidence.has_speaker[row] else "store's", 2 ** (usual[row] / 12)
        return f"{hertz[row]:.0f} Hz, {distances[row]:.0f} semitones {side} the {whose} usual {centre:.0f} Hz"

    return Findings(comparable & (distances > limits), between(distances, limits, limits + 12), reason)


def odd_durations(evidence: Evidence) -> Findings:
    """A phone lasts over 0.6 s, or eight in a row average 30 ms. Needs an alignment."""
    timings: dict[int, _Timing] = {}
    longest, quickest = np.full((2, evidence.count), np.nan)
    if evidence.alignment_column:
        for row, stored in evidence.values(evidence.alignment_column):
            timings[row] = found = _timing(stored, evidence.pauses)
            longest[row], quickest[row] = found.longest, found.quickest
    limit = np.fmax(LONG_PHONE, 2.5 * evidence.usual(longest))
    stretched, squeezed = longest > limit, quickest <= SQUEEZED

    def reason(row: int) -> str:
        found = timings[row]
        long = f"the phone {found.symbol} at {found.longest_at:.2f} s lasts {found.longest:.2f} s"
        short = f"{RUN} phones from {found.quickest_at:.2f} s last only {1000 * found.quickest:.0f} ms each"
        return ", and ".join(text for text, holds in ((long, stretched[row]), (short, squeezed[row])) if holds)

    severity = np.maximum(between(longest, limit, 4 * limit), squeezed * between(quickest, 0.05, 0.0))
    return Findings(
        stretched | squeezed,
        severity,
        reason,
        at=lambda row: timings[row].longest_at if stretched[row] else timings[row].quickest_at,
    )


def wrong_transcript(evidence: Evidence) -> Findings:
    """Its text does not fit its speech. Needs `align`."""
    found: dict[int, _Mismatch] = {}
    scores = np.zeros(evidence.count)
    if column := next((name for name, info in evidence.whole.features.items() if info.feature == "align"), None):
        for row, stored in evidence.values(column):
            if (mismatch := _decode_judged(stored.data).mismatch).score > 1:
                found[row], scores[row] = mismatch, mismatch.score
    return Findings(
        scores > 1, between(scores, 1, 5), lambda row: found[row].reason or "", lambda row: found[row].start
    )


def _timing(stored: np.ndarray, pauses: Collection[str]) -> _Timing:
    """`stored` holds the bytes of an alignment's value."""
    alignment = _decode(stored.data)
    phones = [place for place, symbol in enumerate(alignment.symbols) if symbol not in pauses]
    lengths = np.fromiter(map(sub, alignment.ends, alignment.starts), float, len(alignment.ends))[phones]
    longest = lengths.argmax()
    runs = np.convolve(lengths, _RUN_MEAN, "valid") if len(lengths) >= RUN else np.array([np.inf])
    quickest = runs.argmin()
    return _Timing(
        float(lengths[longest]),
        alignment.starts[phones[longest]],
        alignment.symbols[phones[longest]],
        float(runs[quickest]),
        alignment.starts[phones[quickest]],
    )
