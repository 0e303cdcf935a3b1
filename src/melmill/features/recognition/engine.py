"""Whisper in CTranslate2: windows in, tokens out. No result depends on the others in its batch."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from melmill.errors import SettingError
from melmill.features.frontend import frontend
from melmill.features.recognition.conversion import converted
from melmill.features.recognition.disagreement import UNSPACED
from melmill.features.recognition.model import START, Model, languages
from melmill.features.recognition.windows import RATE, Window

MOST_TOKENS = 224  # of a window: half of the decoder's context, which is all that Whisper was trained to fill
_MOST_LANES = 8  # each holds a window's attention in memory; further cores go to the lanes' own threads
_MEL_HOP, _ROW_SECONDS = 160, 0.02

# The vocabulary writes each byte as a printable character.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {256 + rank: byte for rank, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}


class Decoded(NamedTuple):
    tokens: list[int]
    log_probability: float  # the mean over the tokens and the end
    no_speech: float  # Whisper's own probability that nothing is said


def lanes_for(device: str) -> tuple[int, int]:
    """How many batches run at once in this process, and the threads of each. Together they fill the cores once."""
    if device != "cpu":
        return 2, 1  # one prepares its windows while the other's are on the GPU
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        cores = max(1, min(cores, int(limit)))
    threads = -(-cores // _MOST_LANES)
    return cores // threads, threads


class Engine:
    """One loaded model. All of a build's workers queue for its `lanes`."""

    def __init__(self, model: Model, precision: str, device: str) -> None:
        import ctranslate2

        self._array = ctranslate2.StorageView.from_array
        self.lane_count, threads = lanes_for(device)
        self.lanes = ThreadPoolExecutor(self.lane_count, "melmill recogniser")
        self.batch_size = 8 if device != "cpu" or model.size < 500e6 else 2  # a large decoder keeps 0.5 GB a window
        kind, _, index = device.partition(":")
        try:
            self._whisper = ctranslate2.models.Whisper(
                str(converted(model, precision)),
                kind,
                device_index=int(index or 0),
                compute_type="auto" if precision == "int8" else precision,  # int8 wherever the device has it
                inter_threads=self.lane_count,
                intra_threads=threads,
            )
        except (RuntimeError, ValueError, KeyError) as error:
            raise SettingError(f"cannot load {model.name} on {device}: {error}") from None
        self._front_end = frontend("whisper", n_mels=self._whisper.n_mels)
        self._tokens = model.tokens()
        self._ids = {token: id for id, token in enumerate(self._tokens)}
        self.languages = languages(self._tokens)
        self._first_special = self._ids[START] - 1

    def encode(self, window: Window) -> np.ndarray:
        """(1, 1500, width). One window already keeps a core or a GPU busy."""
        mel = self._front_end.collate([self._front_end(window.audible)])["input_features"]
        return np.array(self._whisper.encode(self._array(np.ascontiguousarray(mel)), to_cpu=True))

    def language_odds(self, states: np.ndarray) -> dict[str, float]:
        [ranked] = self._whisper.detect_language(self._array(states))
        return {token[2:-2]: probability for token, probability in ranked}

    def decode(self, states: Sequence[np.ndarray], codes: Sequence[str], **search: Any) -> list[Decoded]:
        results = self._whisper.generate(
            self._array(np.concatenate(states)),
            [[*self._task(code), self._ids["<|notimestamps|>"]] for code in codes],
            max_length=2 * MOST_TOKENS,
            return_scores=True,
            return_no_speech_prob=True,
            suppress_tokens=[-1, *range(self._first_special + 1, self._ids["<|notimestamps|>"] + 1)],
            **{"beam_size": 1} | search,
        )
        decoded = []
        for result in results:
            count = len(tokens := result.sequences_ids[0])
            decoded.append(Decoded(tokens, result.scores[0] * count / (count + 1), result.no_speech_prob))
        return decoded

    def text(self, tokens: Sequence[int]) -> str:
        return b"".join(map(self._bytes, tokens)).decode(errors="ignore")

    def words(self, window: Window, states: np.ndarray, code: str, tokens: list[int]) -> list[Mapping[str, Any]]:
        """Each word with its punctuation, timed by where the decoder attends."""
        if not (tokens := [token for token in tokens if token < self._first_special]):
            return []
        frames = max(2, len(window.samples) // _MEL_HOP)
        [aligned] = self._whisper.align(self._array(states), self._task(code), [tokens], frames)
        steps, rows = np.array(aligned.alignments, int).reshape(-1, 2).T
        starts = np.append(rows, frames // 2)[np.searchsorted(steps, np.arange(len(tokens) + 1))]
        times = (window.start / RATE + starts * _ROW_SECONDS).round(3).tolist()
        edges = [0, *(at for at in range(1, len(tokens)) if self._starts_word(tokens, at)), len(tokens)]
        return [
            {
                "word": word,
                "start": times[first],
                "end": times[stop],
                "probability": round(float(np.mean(aligned.text_token_probs[first:stop])), 3),
            }
            for first, stop in pairwise(edges)
            if (word := self.text(tokens[first:stop]).strip())
        ]

    def _starts_word(self, tokens: list[int], at: int) -> bool:
        if b"\x80" <= self._bytes(tokens[at]) < b"\xc0":  # the middle of a character
            return False
        return bool(re.match(rf"\s|{UNSPACED}", self.text(tokens[at : at + 4])))

    def _bytes(self, token: int) -> bytes:
        return self._tokens[token].translate(_BYTES).encode("latin-1") if token < self._first_special else b""

    def _task(self, code: str) -> list[int]:
        names = [START, f"<|{code}|>", "<|transcribe|>"] if len(self.languages) > 1 else [START]
        return [self._ids[name] for name in names]
