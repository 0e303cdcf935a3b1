"""The ways in which a run of words may be said, as a graph for `best_path`.

Each word is any of its variants, and then a gap, which may hold a pause. Two more ways through are open only on
request: a word may be passed over, and a gap may hold speech that the text lacks.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from melmill import dsp
from melmill.features.align.model import SILENCE, STATES

UnitVariants = tuple[tuple[int, ...], ...]  # a word's pronunciations, as the model's unit numbers

# Costs are in the unit of the scores: natural logarithms of likelihood.
_PAUSE, _PAUSE_FRAMES = 12.0, 5  # so that the closure of a stop is not taken for a pause
_HURRY = 12.0  # leaving out one of a phone's states
_OTHER_SPEECH = 30.0  # starting on speech that the text lacks
_NEXT_PHONE = 4.0  # where any phone may follow any other
_BEAM = 130.0  # behind the best path, past which one is given up

_NO_FRAME = -1
_GAP, _OTHER, _PASSING = -1, -2, -3  # in place of a phone's number
_GAP_NODES = _PAUSE_FRAMES + 3


class Passing(NamedTuple):
    """What it costs to pass over words."""

    each_run: float
    each_phone: float


class Path(NamedTuple):
    """For each frame, its node and that node's fields."""

    nodes: np.ndarray
    states: np.ndarray
    words: np.ndarray  # -1 in a gap
    phones: np.ndarray  # counting through all of the word's variants; negative in a gap
    gains: np.ndarray  # what it adds to the path's score

    @property
    def unexplained(self) -> np.ndarray:
        """Whether each frame is speech that the text lacks."""
        return self.phones == _OTHER

    @property
    def begins(self) -> np.ndarray:
        """Whether each frame is the first of a phone or of a gap."""
        return np.append(True, (self.words[1:] != self.words[:-1]) | (self.phones[1:] != self.phones[:-1]))


class Graph:
    def __init__(self, words: Sequence[UnitVariants], state_count: int) -> None:
        blocks = [_block(word, state_count, index in (0, len(words))) for index, word in enumerate([(), *words])]
        table = np.concatenate(blocks)
        self._states, self._phones = table[:, 0].astype(np.int32), table[:, 1].astype(np.int32)
        self._sources = (table[:, 2 : 2 + dsp.hmm.ARCS] + np.arange(len(table))[:, None]).astype(np.int32).clip(0)
        self._weights = table[:, 2 + dsp.hmm.ARCS :]
        self._words = np.where(self._phones < 0, -1, np.repeat(np.arange(-1, len(words)), list(map(len, blocks))))
        self.lengths = np.array([min(map(len, word)) for word in words], int)  # in phones

    def follow(
        self,
        scores: np.ndarray,
        passing: Passing | None = None,
        other_speech: bool = False,
        to_end: bool = True,
        beam: float = _BEAM,
    ) -> Path | None:
        """The best path, if the frames are enough for one. Other speech is scored by the last column."""
        weights = self._weights.copy()
        if passing and len(self.lengths):
            costs = passing.each_phone * self.lengths[:, None] + [passing.each_run, 0, -dsp.hmm.NEVER]
            costs[0, 1] = -dsp.hmm.NEVER
            weights[self._phones == _PASSING] = -costs
        if other_speech:
            weights[self._phones == _OTHER] = 0, -_OTHER_SPEECH, -_OTHER_SPEECH
        for width in (beam, np.inf):  # a wrong text may have to be hurried through from the start
            nodes, gains = dsp.hmm.best_path(scores, self._states, self._sources, weights, width, to_end)
            if len(nodes):
                return Path(nodes, self._states[nodes], self._words[nodes], self._phones[nodes], gains)
        return None


def any_phones(scores: np.ndarray) -> np.ndarray:
    """Each frame's state on the best path through any phones at all, which is what a text is measured against."""
    states, sources, weights = _loop(scores.shape[1] // STATES)
    return states[dsp.hmm.best_path(scores, states, sources, weights, np.inf, False)[0]]


class _Nodes:
    """Rows of a state, a phone, and each arc's source and weight. Sources are relative, so blocks can be joined."""

    def __init__(self) -> None:
        self.rows: list[list[float]] = []

    def add(self, state: int, arcs: list[tuple[int, float]], phone: int = _GAP, stays: bool = False) -> int:
        """A node, given the source and cost of each arc into it."""
        node = len(self.rows)
        arcs = [*[(node, 0.0)] * stays, *arcs, *[(node, -float(dsp.hmm.NEVER))] * dsp.hmm.ARCS][: dsp.hmm.ARCS]
        self.rows.append([state, phone, *(source - node for source, _ in arcs), *(-cost for _, cost in arcs)])
        return node

    def join(self, ends: list[int]) -> int:
        while len(ends) > dsp.hmm.ARCS:
            ends = [*ends[dsp.hmm.ARCS :], self.join(ends[: dsp.hmm.ARCS])]
        return self.add(_NO_FRAME, [(end, 0.0) for end in ends])


@lru_cache(8192)
def _block(variants: UnitVariants, state_count: int, at_edge: bool) -> np.ndarray:
    """A word and the gap after it. It is entered from the node before it, and left by its last."""
    nodes, ends, phone, never = _Nodes(), [], 0, -float(dsp.hmm.NEVER)
    for variant in variants:
        for place, state in enumerate(STATES * unit + part for unit in variant for part in range(STATES)):
            node = len(nodes.rows)
            arcs = [(node - 1, 0.0), (node - 2, _HURRY)][:place] or [(-1, 0.0)]
            nodes.add(state, arcs, phone + place // STATES, stays=True)
        ends.append(node)
        phone += len(variant)
    # The node for passing over must come just before the gap, where the next word's finds it.
    if len(ends) >= dsp.hmm.ARCS:
        ends = [nodes.join(ends)]
    if variants:
        ends.append(nodes.add(_NO_FRAME, [(-1, never), (-1 - _GAP_NODES, never)], _PASSING))
    end = nodes.join(ends)
    other = end + _PAUSE_FRAMES + 1
    pause = nodes.add(SILENCE, [(end, _PAUSE), (other, 0.0)])
    for _ in range(_PAUSE_FRAMES - 2):
        pause = nodes.add(SILENCE, [(pause, 0.0)])
    pause = nodes.add(SILENCE, [(pause, 0.0), (end, 0.0 if at_edge else never)], stays=True)
    nodes.add(state_count, [(other, never), (end, never), (pause, never)], _OTHER)
    nodes.join([end, pause, other])
    return np.array(nodes.rows, np.float32)


@cache
def _loop(units: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nodes, ends = _Nodes(), []
    nodes.join([])
    for unit in range(units):
        arcs = [(0, 0.0), (-1, _NEXT_PHONE)]
        for part in range(STATES):
            arcs = [(nodes.add(STATES * unit + part if unit else SILENCE, arcs, stays=True), 0.0)]
        ends.append(arcs[0][0])
    nodes.join(ends)
    table = np.array(nodes.rows, np.float32)
    sources = (table[:, 2 : 2 + dsp.hmm.ARCS] + np.arange(len(table))[:, None]) % len(table)  # -1 is the last node
    return table[:, 0].astype(np.int32), sources.astype(np.int32), table[:, 2 + dsp.hmm.ARCS :].copy()
