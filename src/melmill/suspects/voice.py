"""A clip that is not in its speaker's voice, by its speaker embedding.

Distances are 1 - cosine. Models differ in their scale, so each is judged against what is usual for the speaker.
"""

from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np

from melmill.suspects.evidence import Evidence, Findings, between

FEWEST_CLIPS = 5  # that it takes to know a voice
SHORTEST = 1.0  # seconds; a shorter clip says too little
STRANGER = 3.0  # times the usual distance, past which a clip is another's, whoever that is
DOUBTFUL = 1.75  # times it, past which a clip is another's if their voice is near,
NEARER = 0.7  # at this share of the distance or less,
FAMILIAR = 2.0  # and within this many times their own usual distance
_SAMPLE = 64  # clips of a speaker from which the voice is learnt
_CORE = 0.7  # the share of those that agree best; only they make the voice, so wrong clips do not pull it
_MOST_RIVALS = 4096  # speakers, those with the most clips, whose voices a doubtful clip is tried against
_LEAST_SPREAD = 0.002  # or among copies of one clip any other would be a stranger
_BLOCK = 512  # clips


def wrong_voice(evidence: Evidence) -> Findings:
    """It is far from the voice of its speaker's other clips. Needs `spk`."""
    distances, spreads, voices = _measure(evidence)
    speakers, typical = evidence.speakers, np.nan_to_num(evidence.usual(spreads[evidence.speakers]))
    # A few clips say little about how much a voice varies, so that is drawn towards the store's usual.
    counts = np.bincount(speakers, ~np.isnan(distances), evidence.count)
    spreads = np.maximum((counts * spreads + 6 * typical) / (counts + 6), _LEAST_SPREAD)
    # Past 4 s a clip's length matters less than its microphone and mood, and the limits stop closing in.
    allowances = _allowance(np.clip(evidence.seconds, SHORTEST, 4.0))
    ratios = distances / (allowances * spreads[speakers])

    rivals = np.array(sorted(voices, key=lambda speaker: -counts[speaker])[:_MOST_RIVALS], int)
    centres, sounds_like = np.array([voices[speaker] for speaker in rivals]), np.full(evidence.count, -1)
    for rows, vectors in _blocks(_vectors(evidence, np.flatnonzero(ratios > DOUBTFUL)), _BLOCK):
        apart = 1 - vectors @ centres.T
        apart[speakers[rows, None] == rivals] = np.inf
        nearest, gaps = rivals[apart.argmin(axis=1)], apart.min(axis=1)
        fits = (gaps <= NEARER * distances[rows]) & (gaps <= FAMILIAR * allowances[rows] * spreads[nearest])
        sounds_like[rows[fits]] = nearest[fits]
    names, (_, firsts) = evidence.column("speaker"), np.unique(speakers, return_index=True)

    def reason(row: int) -> str:
        unlike = f"{ratios[row]:.1f} times the usual distance from the voice of {names[row].as_py()}"
        return unlike if sounds_like[row] < 0 else f"sounds like {names[firsts[sounds_like[row]]].as_py()}: {unlike}"

    severity = 0.7 * between(ratios, DOUBTFUL, 2 * STRANGER) + 0.3 * (sounds_like >= 0)
    return Findings((ratios > STRANGER) | (sounds_like >= 0), severity, reason)


def _allowance(seconds: np.ndarray) -> np.ndarray:
    """How a clip's distance from its own voice goes with its length, as measured on read speech of 1 to 15 s."""
    return 1 + 5 / seconds


def _measure(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]:
    """Each clip's distance from its speaker's voice; each speaker's usual distance, for a long clip; and the voices."""
    distances, spreads = np.full((2, evidence.count), np.nan)
    voices = {}
    rows = np.flatnonzero(evidence.has_speaker & (evidence.seconds >= SHORTEST))
    # Shuffled within each speaker, so that the first clips are a fair sample, though wrong ones often come in a run.
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(evidence.speakers[rows], kind="stable")]
    speakers = evidence.speakers.tolist()
    for speaker, clips in groupby(_vectors(evidence, rows), key=lambda clip: speakers[clip[0]]):
        blocks = _blocks(clips, _SAMPLE)
        sample, vectors = next(blocks)
        if len(sample) < FEWEST_CLIPS:
            continue
        agreement = np.sort(vectors @ vectors.T)[:, (len(sample) - 1) // 2]
        core = np.argsort(-agreement)[: int(np.ceil(_CORE * len(sample)))]
        others = np.tile(total := vectors[core].sum(axis=0), (len(sample), 1))
        others[core] -= vectors[core]  # no clip vouches for itself
        distances[sample] = 1 - (vectors * _unit(others)).sum(axis=1)
        spreads[speaker] = np.median(distances[sample] / _allowance(evidence.seconds[sample]))
        voices[speaker] = _unit(total)
        for rest, vectors in blocks:
            distances[rest] = 1 - vectors @ voices[speaker]
    return distances, spreads, voices


def _vectors(evidence: Evidence, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """From the feature `spk`, or from embeddings that were imported under that name."""
    for column, info in evidence.whole.features.items():
        if "spk" in (info.feature, column) and info.layout.kind == "vector" and info.layout.width:
            return evidence.values(column, rows)
    return iter(())


def _blocks(clips: Iterator[tuple[int, np.ndarray]], size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    while block := list(islice(clips, size)):
        rows, vectors = zip(*block, strict=True)
        yield np.array(rows), _unit(np.array(vectors, np.float32))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)
