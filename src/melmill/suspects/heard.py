"""What a recogniser heard: other words than the text's, words that it doubts, a loop, or nothing."""

import msgspec
import numpy as np
import pyarrow as pa

from melmill.store.arrays import is_present
from melmill.store.tables import VALUE_PREFIX
from melmill.suspects.evidence import Evidence, Findings, between
from melmill.suspects.text import letter_counts

USUAL_ERRORS, MOST_USUAL_ERRORS = 0.1, 0.25  # a recogniser's own error rate: if too few clips tell, and at most
LEAST_CONFIDENCE = 0.5  # a store of surer transcripts is allowed less doubt
_WORD_LETTERS = 5
_LONG = 60.0  # seconds; a shorter clip with a loop has no transcript


def disagreement(evidence: Evidence) -> Findings:
    """Whisper hears other words than its text has. Needs `transcript`."""
    said = _part(evidence, "text")
    rates = np.where(_has_words(said) & _uncorrected(evidence), _numbers(evidence, "disagreement"), np.nan)
    usual = min(np.nan_to_num(evidence.usual(rates), nan=USUAL_ERRORS), MOST_USUAL_ERRORS)
    # One mistake weighs more in a short clip.
    words = np.maximum(letter_counts(evidence.column("text")) / _WORD_LETTERS, 1)
    limits = np.minimum(1.5 * usual + 0.1 + words**-0.5, 0.9)

    def reason(row: int) -> str:
        return f'the recogniser disagrees with {min(rates[row], 1):.0%} of the text; it heard "{_shown(said, row)}"'

    return Findings(rates > limits, between(rates, limits, 1.0), reason)


def unsure(evidence: Evidence) -> Findings:
    """Whisper doubts its transcript, and the clip has no other text. Needs `transcript`."""
    said = _part(evidence, "text")
    confidence = np.where(_has_words(said) & evidence.audible, _numbers(evidence, "confidence"), np.nan)
    limit = np.fmax(LEAST_CONFIDENCE, evidence.usual(confidence) - 0.35)

    def reason(row: int) -> str:
        return f'the recogniser is only {confidence[row]:.0%} sure of "{_shown(said, row)}"'

    mask = (confidence < limit) & is_present(evidence.column("heard"))
    return Findings(mask, between(-confidence, -limit, 0.0), reason)


def loop(evidence: Evidence) -> Findings:
    """Whisper repeats itself without end. Needs `transcript`."""
    loops = _loops(evidence)
    mask = np.isin(np.arange(evidence.count), list(loops))

    def reason(row: int) -> str:
        start, end = loops[row][0]
        return f"the recogniser kept repeating itself from {start:.1f} to {end:.1f} s, so that has no transcript"

    return Findings(mask, np.full(evidence.count, 0.7), reason, lambda row: loops[row][0][0])


def no_speech(evidence: Evidence) -> Findings:
    """It has sound, but Whisper hears no words. Needs `transcript`."""
    said = _part(evidence, "text")
    mask = is_present(said) & ~_has_words(said) & _uncorrected(evidence)
    mask[list(_loops(evidence))] = False

    def reason(row: int) -> str:
        return f"the recogniser heard no words in {evidence.seconds[row]:.1f} s of sound"

    return Findings(mask, np.full(evidence.count, 0.8), reason)


def _uncorrected(evidence: Evidence) -> np.ndarray:
    """The audible clips, less those whose words a person has written down by ear, and so overruled the recogniser."""
    mask = evidence.audible.copy()
    mask[list(evidence.whole.decisions.corrected["text"])] = False
    return mask


def _columns(evidence: Evidence) -> dict[str, str]:
    """The columns of one recognition, by the feature that makes each. "transcript" comes before others."""
    features = evidence.whole.features
    asked = {info.brought_by for info in features.values() if info.feature == "transcript" and info.brought_by}
    chosen = min(asked, key=lambda name: (name != "transcript", name), default="")
    return {info.feature: name for name, info in features.items() if info.brought_by == chosen}


def _part(evidence: Evidence, part: str) -> pa.Array:
    if name := _columns(evidence).get(f"transcript-{part}"):
        values = evidence.column(VALUE_PREFIX + name)
        return values.flatten()[values.type.get_field_index("cell")]
    return pa.nulls(evidence.count, pa.large_string() if part == "text" else pa.float64())


def _numbers(evidence: Evidence, part: str) -> np.ndarray:
    return np.array(_part(evidence, part).to_pylist(), float)  # an empty cell is NaN


def _has_words(texts: pa.Array) -> np.ndarray:
    offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][: len(texts) + 1]
    return is_present(texts) & (np.diff(offsets) > 0)


def _loops(evidence: Evidence) -> dict[int, list[list[float]]]:
    if not (details := _columns(evidence).get("transcript")):
        return {}
    may_have = ~_has_words(_part(evidence, "text")) | (evidence.seconds > _LONG)
    values = evidence.values(details, np.flatnonzero(may_have & _uncorrected(evidence)))
    found = ((row, msgspec.json.decode(stored.data)["loops"]) for row, stored in values)
    return {row: loops for row, loops in found if loops}


def _shown(texts: pa.Array, row: int) -> str:
    text = texts[row].as_py()
    return text if len(text) <= 200 else f"{text[:200]}…"
