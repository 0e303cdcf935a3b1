"""Clips with the same audio. Of each set of copies the best is kept, and the others are the duplicates."""

from collections.abc import Iterable, Iterator

import numpy as np

from melmill.store.arrays import is_present
from melmill.suspects import sound, text
from melmill.suspects.evidence import Evidence, Findings
from melmill.suspects.likeness import sound_alike

LENGTH_SLACK = 0.15  # seconds that a codec's padding may add
CREST_SLACK = 2.0  # dB by which the peak may move against the mean level
MOST_BITS = 10  # in which the fingerprints of copies differ
_ROUNDS, _NEIGHBOURS = 40, 4

Pairs = tuple[np.ndarray, np.ndarray]


def duplicate(evidence: Evidence) -> Findings:
    """A better copy exists, perhaps at another level, rate or encoding."""
    hashes = evidence.level("sample_hash")
    rows = np.flatnonzero(evidence.audible)
    _, firsts, sets = np.unique(hashes[rows], return_index=True, return_inverse=True)
    pairs = [(rows, rows[firsts][sets]), _confirmed(evidence, _alike(evidence, rows[firsts]))]
    ones, others = np.concatenate(pairs, axis=1)
    kept = _best_of_each_set(evidence, ones[ones != others], others[ones != others])
    mask = kept != np.arange(evidence.count)
    labelled = {"speaker": evidence.column("speaker"), "transcript": evidence.column("text")}

    def reason(row: int) -> str:
        other = int(kept[row])
        found = f"the same samples as {evidence.ids[other]}"
        if hashes[row] != hashes[other]:
            found = f"sounds like {evidence.ids[other]} at another level, rate or encoding"
        labels = [
            f"another {name}" if own else f"no {name}"
            for name, column in labelled.items()
            if (theirs := column[other].as_py()) and (own := column[row].as_py()) != theirs
        ]
        return f"{found}, with {' and '.join(labels)}" if labels else found

    # A copy under another speaker is mislabelled as well, and can leak into a validation set.
    severity = np.where(hashes == hashes[kept], 0.4, 0.3) + 0.3 * (evidence.speakers != evidence.speakers[kept])
    return Findings(mask, severity, reason, original=lambda row: evidence.ids[kept[row]])


def _confirmed(evidence: Evidence, candidates: Iterable[Pairs]) -> Pairs:
    """Those pairs whose stored values agree too."""
    pairs = np.unique(np.sort(np.concatenate([np.zeros((2, 0), int), *candidates], axis=1), axis=0), axis=1)
    ones, others = pairs[:, sound_alike(evidence, pairs.T.tolist(), LENGTH_SLACK)]
    return ones, others


def _alike(evidence: Evidence, rows: np.ndarray) -> Iterator[Pairs]:
    """Pairs of clips whose lengths, crest factors and fingerprints are nearer than chance would bring them.

    Comparing all pairs would take quadratic time. Instead each round sorts by a few bits of the fingerprint, and then
    by length, which puts copies side by side whenever none of those bits differs.
    """
    rows = rows[evidence.level("fingerprint")[rows] != 0]
    if len(rows) < 2:
        return
    rows = rows[np.argsort(evidence.seconds[rows], kind="stable")]
    seconds, prints = evidence.seconds[rows], evidence.level("fingerprint")[rows].view(np.uint64)
    crests = 20 * np.log10(evidence.level("peak")[rows]) - evidence.level("rms_db")[rows]
    allowed = _allowed_bits(prints, seconds)
    generator = np.random.default_rng(0)
    for _ in range(_ROUNDS):
        bits = generator.choice(64, min(len(rows).bit_length() - 2, 16), replace=False)
        chosen = prints & np.uint64(sum(1 << bit for bit in bits.tolist()))
        keys = (chosen * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(48)).astype(np.uint16)  # these sort in linear time
        order = np.argsort(keys, kind="stable")
        ordered = prints[order]
        for step in range(1, _NEIGHBOURS + 1):
            distances = np.bitwise_count(ordered[step:] ^ ordered[:-step])
            near = np.flatnonzero(distances <= MOST_BITS)
            one, other = order[near], order[near + step]
            same = distances[near] <= np.minimum(allowed[one], allowed[other])
            same &= np.abs(seconds[one] - seconds[other]) <= LENGTH_SLACK
            same &= np.abs(crests[one] - crests[other]) <= CREST_SLACK
            yield rows[one[same]], rows[other[same]]


def _allowed_bits(prints: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """How many bits may differ before the odds of matching some unrelated clip pass 1 in 2**14. `seconds` ascends.

    A short clip's fingerprint has long runs of equal bits, and so tells less. Unrelated speech lies within d bits
    with a chance under 2**-(min(changes + 8, 38) - 1.6 d), as measured on clips of 1 to 10 s.
    """
    changes = np.bitwise_count(prints ^ (prints >> np.uint64(1))).astype(float)
    rivals = np.searchsorted(seconds, seconds + LENGTH_SLACK) - np.searchsorted(seconds, seconds - LENGTH_SLACK)
    return (np.minimum(changes + 8, 38) - np.log2(rivals) - 14) / 1.6


def _best_of_each_set(evidence: Evidence, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each clip, the row of the best among it and its copies."""
    if not len(ones):
        return np.arange(evidence.count)
    judges = sound.clipped, sound.quiet, sound.band_limited, text.text_length
    demerits = (
        evidence.numbers("hidden"),
        -evidence.feature_counts,
        np.sum([judge(evidence).mask for judge in judges], axis=0),
        ~is_present(evidence.column("text")),
        -evidence.level("bandwidth"),
    )
    order = np.lexsort(demerits[::-1])  # ties go to the first in the corpus
    ranks = np.argsort(order)
    best, ones, others = np.arange(evidence.count), ranks[ones], ranks[others]
    while (best[ones] != best[others]).any():
        lower = np.minimum(best[ones], best[others])
        np.minimum.at(best, np.concatenate([best[ones], best[others]]), np.tile(lower, 2))
        while (best != best[best]).any():
            best = best[best]
    return order[best[ranks]]
