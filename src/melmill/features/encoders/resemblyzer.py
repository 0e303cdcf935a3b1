"""Resemblyzer's speaker encoder, as its `embed_utterance(preprocess_wav(...))` runs it.

Only the weights come from its package, whose own code needs librosa and a setuptools that still has pkg_resources.
"""

import _webrtcvad  # the wrapper around this imports pkg_resources too
import numpy as np
import torch
from torch import nn

from melmill.features.encoders.checkpoint import Checkpoint
from melmill.features.encoders.weights import load_network
from melmill.features.frontend import Definition, FrontEnd

_RATE, _HOP = 16000, 160
_LEAST_RMS = 10 ** (-30 / 20)  # quieter audio is raised to this
_VOICE_BLOCK = 480  # samples that the voice detector judges at once
_PARTIAL, _STEP = 160, 77  # frames that the network reads at once, and from one such stretch to the next
_LEAST_COVERED = 0.75  # of the last stretch, which zeros fill
_MEL = Definition(n_mels=40, pad_mode="constant", log=None)


class ResemblyzerNetwork:
    """Gives each piece's unit vector times the share of it that is speech, so pauses weigh nothing in a clip's mean."""

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        def layers() -> nn.Module:
            return nn.ModuleDict({"lstm": nn.LSTM(40, 256, 3, batch_first=True), "linear": nn.Linear(256, 256)})

        self._model = load_network(layers, checkpoint.weights, [""], device)
        self._device = device
        self._mel = FrontEnd(_MEL)

    def __call__(self, pieces: list[np.ndarray]) -> list[np.ndarray]:
        return [self._embed(piece) for piece in pieces]

    def _embed(self, piece: np.ndarray) -> np.ndarray:
        if 0 < (rms := float(np.sqrt(np.mean(np.square(piece, dtype=np.float64))))) < _LEAST_RMS:
            piece = (piece * np.float64(_LEAST_RMS / rms)).astype(np.float32)
        speech = _without_pauses(piece)
        # Where it hears no voice, Resemblyzer embeds zeros, which would make all such clips one speaker's.
        partials = self._partials(speech if len(speech) else piece)
        _, (states, _) = self._model["lstm"](torch.from_numpy(partials).to(self._device))
        vectors = nn.functional.normalize(self._model["linear"](states[-1]).relu())
        return nn.functional.normalize(vectors.mean(0), dim=0).cpu().numpy() * (max(len(speech), 1) / len(piece))

    def _partials(self, samples: np.ndarray) -> np.ndarray:
        """Overlapping stretches of the mel, (stretches, frames, bands)."""
        starts = list(range(0, max(1, len(samples) // _HOP + 2 - _PARTIAL + _STEP), _STEP))
        if len(starts) > 1 and len(samples) / _HOP - starts[-1] < _LEAST_COVERED * _PARTIAL:
            starts.pop()
        mel = np.asarray(self._mel(np.pad(samples, (0, max(0, (starts[-1] + _PARTIAL) * _HOP - len(samples))))))
        return np.stack([mel[start : start + _PARTIAL] for start in starts])


def _without_pauses(samples: np.ndarray) -> np.ndarray:
    blocks = samples[: len(samples) // _VOICE_BLOCK * _VOICE_BLOCK].reshape(-1, _VOICE_BLOCK)
    detector = _webrtcvad.create()
    _webrtcvad.init(detector)
    _webrtcvad.set_mode(detector, 3)  # its strictest
    pcm = np.round(blocks.clip(-1, 1) * 32767).astype(np.int16)
    voiced = [_webrtcvad.process(detector, _RATE, block.tobytes(), _VOICE_BLOCK) for block in pcm]
    # A block is speech if five of the eight around it are voiced, and is kept if speech lies within three blocks.
    speech = np.convolve(voiced, np.ones(8))[4:-3] > 4
    return blocks[np.convolve(speech, np.ones(7))[3:-3] > 0].ravel()
