"""The steps that look beyond one frame: a floor below the peak, and normalisation of each band."""

import math
from typing import Any

import numpy as np

from melmill import dsp
from melmill.features.frontend.steps import Levelling


class Leveller:
    """Those steps for one clip, whose rows may come in blocks of any size. Rows are changed in place."""

    def __init__(self, step: Levelling, width: int) -> None:
        self._step = step
        self.revises = step.scope == "clip"
        self._held: np.ndarray | None = None  # rows of a chunk that is not yet whole
        self._peak = -math.inf
        self._moments = np.zeros((4, width)) if step.normalize else None

    def whole(self, rows: np.ndarray, peak: float) -> np.ndarray:
        """The final rows of a clip that is all here. `peak` is its largest value."""
        return self.revise(self.push(rows, peak, last=True))

    def push(self, rows: np.ndarray, peak: float, last: bool) -> np.ndarray:
        """The rows that are ready. With the whole clip as scope they still need `revise`."""
        step = self._step
        if step.scope == "clip":
            self._observe(rows, peak)
        elif step.scope == "chunk":
            rows = rows if self._held is None else np.concatenate([self._held, rows])
            ready = len(rows) if last else len(rows) - len(rows) % step.chunk_frames
            rows, self._held = rows[:ready], rows[ready:].copy()
            for start in range(0, ready, step.chunk_frames):
                chunk = rows[start : start + step.chunk_frames]
                alone = Leveller(step, rows.shape[1])
                alone._observe(chunk, float(chunk.max()))
                alone._apply(chunk)
        elif step.normalize:
            self._standardise(rows, observe=True, apply=True)
        elif len(rows):
            peaks = np.maximum(np.maximum.accumulate(rows.max(axis=1)), np.float32(self._peak))
            self._peak = float(peaks[-1])
            self._floor(rows, peaks[:, None])
        return rows

    def revise(self, rows: np.ndarray) -> np.ndarray:
        """The final rows, once all have been pushed."""
        if self.revises:
            self._apply(rows)
        return rows

    def _observe(self, rows: np.ndarray, peak: float) -> None:
        self._peak = max(self._peak, peak)
        if self._step.normalize:
            self._standardise(rows, observe=True, apply=False)

    def _apply(self, rows: np.ndarray) -> None:
        if self._step.normalize:
            self._standardise(rows, observe=False, apply=True)
        else:
            self._floor(rows, np.float32(self._peak))

    def _floor(self, rows: np.ndarray, peak: Any) -> None:
        """`peak` is a float32, or a column of them."""
        step = self._step
        if step.relative:
            rows -= peak - step.offset
            peak = np.float32(step.offset)
        if step.dynamic_range is None:
            return
        floor = peak - step.dynamic_range * step.scale
        if floor.ndim:
            np.maximum(rows, floor, out=rows)
        else:
            dsp.normalisation.raise_to(rows, float(floor))

    def _standardise(self, rows: np.ndarray, *, observe: bool, apply: bool) -> None:
        step = self._step
        guards = (step.normalize_eps, 0.0) if step.normalize == "variance" else (0.0, step.normalize_eps)
        dsp.normalisation.standardise(rows, self._moments, observe, apply, step.normalize_ddof, *guards)
