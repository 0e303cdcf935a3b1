"""SpecAugment."""

import numpy as np

from melmill.augment.steps import Step
from melmill.features.frontend.definition import Definition
from melmill.features.rows import Rows


class SpecAugment(Step):
    """Mask bands and stretches of time in every spectral front end, with the clip's mean. Padding stays as it was.

    Parameters
    ----------
    band_masks, bands
        How many masks cover bands, and the most bands in one.
    time_masks, frames
        How many masks cover time, and the most frames in one.
    max_share
        The largest share of a clip's frames that one time mask may cover.
    """

    def __init__(
        self,
        *,
        band_masks: int = 2,
        bands: int = 27,
        time_masks: int = 2,
        frames: int = 100,
        max_share: float = 0.2,
        p: float = 1.0,
    ) -> None:
        super().__init__(p)
        self.band_masks = int(self._number("band_masks", band_masks, 0, 1000))
        self.time_masks = int(self._number("time_masks", time_masks, 0, 1000))
        self.bands = int(self._number("bands", bands, 1, 100_000))
        self.frames = int(self._number("frames", frames, 1, 100_000))
        self.max_share = self._number("max_share", max_share, 0, 1)

    def __call__(self, rows: Rows, d: Definition, rng: np.random.Generator) -> None:
        """In place, since every read of a store gives rows of its own."""
        plain = np.asarray(rows)
        # Whisper's last rows only overlap the clip, and belong to its padding.
        real = plain[: -(-rows.samples // d.hop_length) if d.overlapping and rows.samples else None]
        if not len(real):
            return
        if rows.extremes is None and (d.relative or d.dynamic_range is not None):
            rows.extremes = np.array([plain.min(), plain.max()])
        # Cepstral coefficients each have a scale of their own.
        mean = real.mean(axis=0) if d.n_mfcc else np.einsum("ij->", real) / real.size
        fill = np.full(d.width, 0 if d.normalize else mean, np.float32)
        # A third of the bands is the usual 27 of 80, and keeps a mask from covering all of 13 MFCCs.
        for span in _spans(self.band_masks, min(self.bands, -(-d.width // 3)), d.width, rng):
            real[:, span] = fill[span]
        for span in _spans(self.time_masks, min(self.frames, int(self.max_share * len(real))), len(real), rng):
            real[span] = fill


def _spans(count: int, widest: int, size: int, rng: np.random.Generator) -> list[slice]:
    spans = []
    for how_wide, where in rng.random((count, 2)).tolist():
        width = int(how_wide * (widest + 1))
        start = int(where * (size - width + 1))
        spans.append(slice(start, start + width))
    return spans
