"""Clips that are probably bad, judged against the whole store from what its build measured."""

from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from melmill.errors import SettingError, unknown
from melmill.store.reading import Reading
from melmill.suspects import duplicates, heard, prosody, recut, sound, text, voice
from melmill.suspects.evidence import Evidence, Findings

# The first line of each one's docstring describes it in the manual.
KINDS: dict[str, Callable[[Evidence], Findings]] = {
    "silent": sound.silent,
    "clipped": sound.clipped,
    "quiet": sound.quiet,
    "band-limited": sound.band_limited,
    "repaired": sound.repaired,
    "duplicate": duplicates.duplicate,
    "recut": recut.recut,
    "text-length": text.text_length,
    "transcript": prosody.wrong_transcript,
    "disagreement": heard.disagreement,
    "unsure": heard.unsure,
    "loop": heard.loop,
    "no-speech": heard.no_speech,
    "voice": voice.wrong_voice,
    "pitch": prosody.odd_pitch,
    "durations": prosody.odd_durations,
}


class Suspect(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """One thing that is wrong with one clip."""

    id: str
    kind: str
    reason: str
    severity: float  # from 0, just past the limit, to 1, of no use
    at: float | None = None  # seconds into the clip, for a fault that lies in one place
    original: str | None = None  # for a duplicate, the id of the copy that is kept


def rank_suspects(evidence: Evidence, store: Reading) -> list[Suspect]:
    """Every finding about the clips of `store`, the most severe first."""
    chosen = np.zeros(evidence.count, bool)
    chosen[store.index_rows] = True
    chosen &= _open_to_doubt(store)
    suspects = []
    for kind, judge in KINDS.items():
        found = judge(evidence)
        rows = np.flatnonzero(found.mask & chosen)
        for row, severity in zip(rows.tolist(), found.severity[rows].round(3).tolist(), strict=True):
            details = found.reason(row), severity, found.at(row), found.original(row)
            suspects.append(Suspect(evidence.ids[row], kind, *details))
    return sorted(suspects, key=lambda suspect: -suspect.severity)


def flagged(store: Reading, flags: Iterable[str]) -> np.ndarray:
    """For each clip of `store`, whether it is a suspect of any of these kinds. The flag "suspect" stands for all."""
    wanted, known = set(flags), (*KINDS, "suspect")
    if strangers := wanted.difference(known):
        raise SettingError(unknown("flag", min(strangers), known))
    evidence, mask = Evidence(store), np.zeros(len(store), bool)
    for kind in KINDS if "suspect" in wanted else wanted:
        mask |= KINDS[kind](evidence).mask[store.index_rows]
    return mask & _open_to_doubt(store)[store.index_rows]


def _open_to_doubt(store: Reading) -> np.ndarray:
    """For each row of the index, whether no person has judged it."""
    return ~(store.decisions.having("keep") | store.decisions.having("drop"))
