"""Long recordings made of the example sentences, with the times of their words."""

from functools import cache

import numpy as np
from praatio import textgrid
from support import EXAMPLES

import melmill

RATE = 16000
SENTENCES = sorted((EXAMPLES / "speech").glob("*/*.flac"))


@cache
def sentence(number):
    """Its samples, its text and the (start, end) of its words."""
    path = SENTENCES[number]
    words = textgrid.openTextgrid(str(path.with_suffix(".TextGrid")), False).getTier("words").entries
    samples = melmill.load(path, sample_rate=RATE)[0]
    return samples, path.with_suffix(".txt").read_text().strip(), [(word.start, word.end) for word in words]


def reading(*parts):
    """An int is that sentence, a float so many seconds of silence, an array itself. Also each sentence's words."""
    pieces, words = [], []
    for part in parts:
        if isinstance(part, int):
            offset = sum(map(len, pieces)) / RATE
            words.append([(offset + start, offset + end) for start, end in sentence(part)[2]])
        is_pause = isinstance(part, float)
        pieces.append(
            np.zeros(round(part * RATE)) if is_pause else sentence(part)[0] if isinstance(part, int) else part
        )
    return np.concatenate(pieces).astype(np.float32), words


def chords(seconds):
    time = np.arange(round(seconds * RATE)) / RATE
    root = np.array([220, 294, 330, 247])[(time // 0.5).astype(int) % 4]
    notes = sum(np.sin(2 * np.pi * root * step * k * time) / k for step in (1, 1.26, 1.5) for k in (1, 2, 3))
    return 0.04 * notes * np.exp(-2 * (time % 0.5))
