"""What the aligner hears: cepstra with their slopes and curvatures, a hundred a second."""

from functools import cache

import numpy as np

from melmill import dsp
from melmill.features.frontend import Definition, FrontEnd

SAMPLE_RATE, FRAME_RATE = 16000, 100
CEPSTRA = 13
WIDTH = 3 * CEPSTRA
_BANDS = 26
_STEADY = 30 * FRAME_RATE  # in a longer clip the speaker or the level may change
_RANGE = 10**-5.5  # 55 dB under the loud frames, all silence sounds alike
_SPEECH = 0.3  # of the way from the quiet frames to the loud ones, where speech begins
# Background is 8 blocks of 5 frames that vary far less than the clip's speech does, and are 7 dB under it.
_BLOCK, _BLOCKS, _BACKGROUND_VARIANCE, _BACKGROUND_LEVEL = 5, 8, 0.09, -12.0

# Frame i stands for the hop from i to i + 1. A window of 15 ms places boundaries better than the usual 25.
_MEL = Definition(
    sample_rate=SAMPLE_RATE,
    n_fft=256,
    win_length=240,
    hop_length=SAMPLE_RATE // FRAME_RATE,
    centering="hop",
    preemphasis=0.97,
    window="hamming",
    precision="float32",
    n_mels=_BANDS,
    fmin=60,
    fmax=7600,
    mel_scale="htk",
    norm=None,
    log=None,
    floor=0,
)


@cache
def _transforms() -> tuple[FrontEnd, np.ndarray]:
    cosines = np.cos(np.pi / _BANDS * np.outer(np.arange(_BANDS) + 0.5, np.arange(CEPSTRA)))
    return FrontEnd(_MEL), dsp.hmm.packed(np.sqrt(2 / _BANDS) * cosines[None])


def hear(samples: np.ndarray) -> np.ndarray:
    """A clip's frames, (frames, WIDTH). They do not depend on its level, and little on its microphone."""
    front_end, cosines = _transforms()
    if len(samples) < _MEL.n_fft:
        return np.empty((0, WIDTH), np.float32)
    mel = np.asarray(front_end(samples))
    mel += _RANGE * _extremes(mel.mean(axis=1))[1] + np.float32(1e-30)
    cepstra = dsp.hmm.best_products(np.log(mel, out=mel), cosines, CEPSTRA)
    quiet, loud = _extremes(cepstra[:, 0])
    speech = cepstra[:, 0] >= quiet + _SPEECH * (loud - quiet)
    cepstra -= cepstra[speech].mean(axis=0)
    if len(cepstra) > _STEADY:
        _remove_drift(cepstra, speech)
    around = _padded(cepstra)
    return np.hstack([cepstra, around[3:-1] - around[1:-3], around[4:] + around[:-4] - 2 * cepstra])


def _remove_drift(cepstra: np.ndarray, speech: np.ndarray) -> None:
    """Subtract the mean of the speech nearby, as far as there is any."""
    reach, drifts = _STEADY // 6, []
    for centre in (centres := np.arange(0, len(cepstra), FRAME_RATE)):
        near = slice(max(centre - reach, 0), centre + reach)
        drifts.append(cepstra[near][speech[near]].sum(axis=0) / (speech[near].sum() + FRAME_RATE))
    for cepstrum, drift in zip(cepstra.T, np.transpose(drifts), strict=True):
        cepstrum -= np.interp(np.arange(len(cepstra)), centres, drift)


def change(frames: np.ndarray) -> np.ndarray:
    """How much the spectrum changes at the start of each frame; 1 is usual. Phones tend to begin where it is large."""
    around = _padded(frames[:, :CEPSTRA])
    steps = around[2:-2] + around[3:-1] - around[1:-3] - around[:-4]
    sizes = np.sqrt(np.einsum("ij,ij->i", steps, steps))
    usual = 0.8 * np.square(sizes).sum() / (sizes.sum() + 1e-6)  # a mean that long silences do not lower
    return np.minimum(sizes / (usual + 1e-6), 4)


def background(frames: np.ndarray) -> np.ndarray:
    """The numbers of the frames in which only the room or the weather is heard, whatever phone that is like."""
    count = len(frames) // _BLOCK
    if count < 2 * _BLOCKS:
        return np.empty(0, int)
    blocks = np.einsum("ijk->ik", frames[: count * _BLOCK, :CEPSTRA].reshape(count, _BLOCK, CEPSTRA)) / _BLOCK
    totals = np.cumsum(np.column_stack([blocks, np.einsum("ij,ij->i", blocks, blocks)]), axis=0, dtype=float)
    means = (totals[_BLOCKS - 1 :] - np.vstack([0 * totals[0], totals[:-_BLOCKS]])) / _BLOCKS
    variances = means[:, -1] - np.einsum("ij,ij->i", means[:, :-1], means[:, :-1])
    still = (variances < _BACKGROUND_VARIANCE * _extremes(variances)[1]) & (means[:, 0] < _BACKGROUND_LEVEL)
    return np.flatnonzero(np.repeat(np.convolve(still, np.ones(_BLOCKS)), _BLOCK))


def _extremes(values: np.ndarray) -> np.ndarray:
    """The 5th percentile, and the 95th or a higher one, which is still speech in a clip that is mostly silence."""
    count = len(values)
    return np.sort(values)[[count // 20, -1 - min(count // 20, 20 + count // 100)]]


def _padded(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([rows[:1], rows[:1], rows, rows[-1:], rows[-1:]])
