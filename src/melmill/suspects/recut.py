"""Sound that a person dropped, and that cutting again has brought back in other clips."""

from collections import defaultdict

import numpy as np

from melmill.store.arrays import from_numpy
from melmill.suspects.evidence import Evidence, Findings

LEAST_SHARED = 0.25  # seconds; less is the pause that neighbours share


def recut(evidence: Evidence) -> Findings:
    """It holds part of a dropped clip, whose recording has since been cut another way."""
    dropped = defaultdict(list)
    for _, entry in evidence.whole.decisions.aside:
        if entry.verdict == "drop" and entry.stretch:
            dropped[int(entry.stretch.content, 16), entry.stretch.channel].append((entry.id, entry.stretch))
    contents = evidence.numbers("content").view(np.uint64)
    rows = np.flatnonzero(np.isin(contents, np.array([content for content, _ in dropped], np.uint64)))
    starts, channels = (evidence.column(name).take(from_numpy(rows)).to_pylist() for name in ("start", "channel"))
    shared, found = np.zeros(evidence.count), dict[int, tuple[str, float]]()
    for row, start, channel in zip(rows.tolist(), starts, channels, strict=True):
        for id, stretch in dropped.get((int(contents[row]), channel), ()):
            first = max(stretch.start_ms / 1000 - (start or 0.0), 0.0)
            seconds = min(stretch.end_ms / 1000 - (start or 0.0), evidence.seconds[row]) - first
            if seconds > shared[row]:
                shared[row], found[row] = seconds, (id, first)

    def reason(row: int) -> str:
        id, first = found[row]
        return f"from {first:.1f} to {first + shared[row]:.1f} s it is part of {id}, which was dropped"

    severity = 0.5 + 0.5 * shared / np.maximum(evidence.seconds, LEAST_SHARED)
    return Findings((shared > LEAST_SHARED) & evidence.measured, severity, reason, lambda row: found[row][1])
