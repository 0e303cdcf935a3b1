"""Speech and noise as the 16-bit samples that go into a spliced recording. Each file is decoded once."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from melmill.corpus.folder import walk
from melmill.corpus.text import printable
from melmill.dialogue.run import Run
from melmill.dialogue.stored import Stored
from melmill.dialogue.timeline import SAMPLE_RATE
from melmill.errors import ClipError, CorpusError
from melmill.features.contract import AudioInput, Feature, Grid, Item, Layout, Stream

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing


def to_pcm(samples: np.ndarray) -> np.ndarray:
    """Scale by 32767, clip, and truncate toward zero."""
    return np.clip(samples * np.float32(32767), -32768, 32767).astype(np.int16)


class PcmSettings(msgspec.Struct, frozen=True):
    rounded: bool  # to 16 bits beforehand, as FFmpeg hands noise to Audio-Interaction's own builder


class Pcm(Feature):
    def __init__(self, settings: PcmSettings) -> None:
        super().__init__(settings)
        self.audio: AudioInput = AudioInput(SAMPLE_RATE)
        self.layout = Layout("waveform", "int16", grid=Grid(SAMPLE_RATE))

    def compute(self, item: Item) -> np.ndarray:
        return self._convert(item.samples(self.audio)[0])

    def stream(self, sample_rate: int) -> Stream:
        return _Converting(self._convert)

    def _convert(self, samples: np.ndarray) -> np.ndarray:
        if self.settings.rounded:
            samples = np.clip(np.rint(samples * np.float32(32768)), -32768, 32767) / np.float32(32768)
        return to_pcm(samples)


class _Converting(Stream):
    def __init__(self, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        self._convert = convert

    def push(self, samples: np.ndarray) -> np.ndarray:
        return self._convert(samples)

    def finish(self) -> np.ndarray:
        return np.empty(0, np.int16)


def stored_speech(run: Run, paths: Iterable[str]) -> Stored:
    return Stored(run, "speech", Pcm(PcmSettings(rounded=False)), {path: path for path in paths})


class NoiseLibrary:
    """The noise files below a folder, by path. They stay on disk, and only the slices that are used are read."""

    def __init__(self, run: Run, folder: Path, paths: list[str]) -> None:
        self.folder = folder
        self._stored = Stored(run, "noise", Pcm(PcmSettings(rounded=True)), {path: path for path in paths})
        failures = list(self._stored.failures.values())
        if not self._stored.rows:
            raise CorpusError(f"no noise file in {folder} can be used; the first: {failures[0]}")
        if failures:
            left_out = f"{len(failures):,} of {len(paths):,} noise files cannot be used and were left out"
            run.summary.warnings.append(f"{left_out}; the first: {failures[0]}")
        self._lengths, self._paths = zip(*sorted((rows, path) for path, rows in self._stored.rows.items()), strict=True)
        names = (os.path.relpath(path, folder).encode() for path in self._paths)
        self._marks = np.fromiter(map(xxh3_64_intdigest, names), np.uint64)

    def choose(self, samples: int, draw: int) -> tuple[str, int]:
        """One of the files with at least so many samples, and its length. `draw` is 64 random bits.

        The draw gives each file's name a score and the highest wins, so that adding or removing a file changes only
        the draws which that file wins, and not every sample.
        """
        first = bisect_left(self._lengths, samples)
        if first == len(self._lengths):
            raise ClipError(
                "no noise long enough",
                f"{samples / SAMPLE_RATE:g} s is needed, and the longest file in {self.folder} lasts"
                f" {self._lengths[-1] / SAMPLE_RATE:g} s; add longer files or lower --max-noise",
            )
        winner = first + int(((self._marks[first:] ^ np.uint64(draw)) * _SCRAMBLE).argmax())
        return self._paths[winner], self._lengths[winner]

    def read(self, path: str, start_s: float, samples: int) -> np.ndarray:
        start = round(start_s * SAMPLE_RATE)
        self._stored.check(path)
        if path not in self._stored.rows:
            raise ClipError("missing file", f"{path} is not among the noise in {self.folder}; run the plan step again")
        if start + samples > self._stored.rows[path]:
            raise ClipError(
                "noise too short",
                f"{path} does not last {samples / SAMPLE_RATE:g} s from {start_s:g} s; run the plan step again",
            )
        return self._stored.read(path, start, start + samples)


def list_noise(folder: Path, warnings: list[str]) -> list[str]:
    """The paths of the noise files below a resolved folder."""
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise CorpusError(f"{folder} {problem}; give --noise a folder of background recordings")
    tree = walk(str(folder))
    audio = [part.path + name for part in tree.folders for name in part.audio]
    paths = [path for path in audio if printable(path) == path]  # the steps' files are JSON
    if not paths:
        raise CorpusError(f"there is no noise in {folder}; put audio files there")
    warnings += [f"some noise may be left out: {failure.reason}" for failure in tree.failures[:1]]
    if others := len(audio) - len(paths):
        warnings.append(f"left out {others:,} of the recordings in {folder}, whose names are not UTF-8")
    return paths
