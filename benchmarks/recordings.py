"""Long recordings made from known clips, with pauses, noise and music."""

from functools import cache
from typing import NamedTuple

import numpy as np
from common import data_folder

import melmill

RATE = 16000
SCENES = ("clean", "quiet", "hum", "noise", "music", "telephone", "hurried")


class Utterance(NamedTuple):
    samples: np.ndarray
    text: str
    words: list  # (start, end) in seconds, if they are known


def timit():
    for path in sorted((data_folder() / "timit").glob("*/*.wrd")):
        words = [[int(time) / RATE for time in line.split()[:2]] for line in path.read_text().splitlines()]
        text = path.with_suffix(".txt").read_text().split(None, 2)[2].strip()
        yield Utterance(melmill.load(path.with_suffix(".wav"), sample_rate=RATE)[0], text, words)


def librispeech():
    for path in sorted((data_folder() / "librispeech").rglob("*.trans.txt")):
        for id, text in (line.split(None, 1) for line in path.read_text().splitlines()):
            yield Utterance(melmill.load(path.with_name(f"{id}.flac"), sample_rate=RATE)[0], text, [])


def at_level(samples, decibels):
    return samples * np.float32(10 ** (decibels / 20) / samples.std())


def music(length, random):
    """Plucked chords on a pentatonic scale, with a drum."""
    beat, beats = np.arange(RATE * 2 // 5) / RATE, []
    for _ in range(length // len(beat) + 1):
        notes = 220 * 2 ** (random.choice([0, 2, 4, 7, 9, 12, 14, 16], 3) / 12)
        chord = sum(np.sin(2 * np.pi * hz * k * beat) / k**1.5 for hz in notes for k in range(1, 6))
        beats.append(chord * np.exp(-4 * beat) + random.standard_normal(len(beat)) * np.exp(-60 * beat))
    return np.concatenate(beats)[:length].astype(np.float32)


@cache
def noises():
    paths = sorted((data_folder() / "noise").glob("*.ogg"))
    return [at_level(melmill.load(path, sample_rate=RATE)[0][: 15 * RATE], 0) for path in paths]


def recording(utterances, scene, seed=0):
    """The samples, and where each utterance starts in seconds. After every eighth comes noise or music alone."""
    random, parts, starts = np.random.default_rng(seed), [], []
    for number, utterance in enumerate(utterances, 1):
        pause = 0 if scene == "hurried" else random.uniform(0.1, 1.0)
        parts.append(np.zeros(round(pause * RATE), np.float32))
        starts.append(sum(map(len, parts)) / RATE)
        parts.append(at_level(utterance.samples, random.uniform(-29, -23)))
        if number % 8 == 0 and scene != "hurried":
            alone = music(6 * RATE, random) if number % 16 else noises()[number // 16 % len(noises())][: 6 * RATE]
            parts += [np.zeros(RATE // 2, np.float32), at_level(alone, -28)]
    samples = np.concatenate(parts)
    time = np.arange(len(samples)) / RATE
    if scene == "quiet":
        samples *= 10 ** (-35 / 20)
    elif scene == "hum":
        samples += at_level(sum(np.sin(2 * np.pi * 50 * k * time) / k for k in (1, 2, 3, 5)), -32)
    elif scene == "noise":
        samples += at_level(np.resize(np.concatenate(noises()), len(samples)), -36)
    elif scene == "music":
        samples += at_level(music(len(samples), random), -36)
    elif scene == "telephone":
        hz = np.fft.rfftfreq(len(samples), 1 / RATE)
        samples = np.fft.irfft(np.fft.rfft(samples) * ((hz > 300) & (hz < 3400)), len(samples)).astype(np.float32)
    return samples, starts
