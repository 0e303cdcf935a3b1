"""Which clips to draw and play, within the page's size and the time that decoding takes."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from melmill.store.arrays import to_numpy
from melmill.store.view import Store
from melmill.suspects import Suspect

EXCERPT = 30.0  # seconds shown of a longer clip
SAMPLE = 8  # ordinary clips
MOST_CLIPS = 200
MOST_SECONDS = 900.0  # shown in all
MOST_DECODED = 3 * 3600.0  # seconds; a recording is decoded from its start to reach a segment

Role = Literal["asked", "suspect", "original", "sample", "other"]


class Pick(NamedTuple):
    """A stretch of a clip, in seconds from the clip's start."""

    position: int
    role: Role
    start: float
    end: float


def choose(store: Store, suspects: Sequence[Suspect], asked: Sequence[int], fill: bool) -> list[Pick]:
    """The clips that were asked for, the worst of each kind of suspect, a sample, then more suspects kind by kind.

    With `fill`, the first of the others follow, up to the limits.
    """
    positions = {id: position for position, id in enumerate(store.ids)}
    picks = _Picks(store, {positions[suspect.id]: suspect.at for suspect in suspects if suspect.at})
    turns: Counter[str] = Counter()
    queue = []
    for suspect in suspects:
        turns[suspect.kind] += 1
        if turns[suspect.kind] <= MOST_CLIPS:
            queue.append((turns[suspect.kind], suspect))
    queue.sort(key=lambda item: item[0])

    def add_suspect(suspect: Suspect, surely: bool) -> None:
        if picks.add(positions[suspect.id], "suspect", surely) and suspect.original in positions:
            picks.add(positions[suspect.original], "original", surely)

    for position in asked:
        picks.add(position, "asked", surely=True)
    picks.shown = 0.0  # what was asked for does not crowd out the rest
    for _, suspect in queue[: len(turns)]:
        add_suspect(suspect, surely=True)
    for position in _ordinary(store, {suspect.id for suspect in suspects}, picks):
        picks.add(position, "sample", surely=True)
    for _, suspect in queue[len(turns) :]:
        add_suspect(suspect, surely=False)
    for position in range(min(len(store), MOST_CLIPS) if fill else 0):
        picks.add(position, "other", surely=False)
    return list(picks.chosen.values())


def excerpt_start(seconds: float, focus: float) -> float:
    """Where to begin showing a clip of this length, so that the time `focus` is in view."""
    return max(0.0, min(float(round(focus - EXCERPT / 3)), seconds - EXCERPT))


class _Picks:
    def __init__(self, store: Store, focus: dict[int, float]) -> None:
        self.chosen: dict[int, Pick] = {}
        self.shown = 0.0
        self._store, self._focus = store, focus
        self._paths, self._starts = store.column("path"), store.column("start")
        self._decoded: dict[str, float] = {}

    def add(self, position: int, role: Role, surely: bool) -> bool:
        """Whether the clip is now among the picks."""
        if position in self.chosen:
            return True
        seconds = float(self._store.seconds[position])
        start = excerpt_start(seconds, self._focus.get(position, 0.0))
        pick = Pick(position, role, start, min(start + EXCERPT, seconds))
        path, offset = self._paths[position].as_py(), self._starts[position].as_py()
        decoded = self._decoded | {path: max(self._decoded.get(path, 0.0), (offset or 0.0) + pick.end)}
        shown = self.shown + pick.end - pick.start
        affordable = decoded == self._decoded or sum(decoded.values()) <= MOST_DECODED
        if not surely and (len(self.chosen) >= MOST_CLIPS or shown > MOST_SECONDS or not affordable):
            return False
        self.chosen[position], self.shown, self._decoded = pick, shown, decoded
        return True


def _ordinary(store: Store, suspects: set[str], picks: _Picks) -> list[int]:
    """A fixed random sample that takes in as many speakers as it can, and no segment from deep in a recording."""
    starts = store.column("start")
    deep = np.zeros(len(store), bool)
    deep[to_numpy(starts.is_valid())] = to_numpy(starts.drop_null()) > MOST_DECODED / (3 * SAMPLE)
    order = np.random.default_rng(0).permutation(len(store))
    order = order[np.argsort(deep[order], kind="stable")].tolist()
    pool = [place for place in order if store.ids[place] not in suspects and place not in picks.chosen][: 20 * SAMPLE]
    turns: Counter[str | None] = Counter()

    def turn(position: int) -> tuple[bool, int]:
        turns[store.speakers[position]] += 1
        return bool(deep[position]), turns[store.speakers[position]]

    return sorted(pool, key=turn)[:SAMPLE]
