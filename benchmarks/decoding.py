"""One core: `melmill.load` beside bare decoding, and the default resampler beside soxr.

soundfile reads a file into one array, and PyAV's loop keeps nothing; neither mixes channels or checks the file. The
contenders take turns, and are timed by the thread's CPU time. A round is the median of several turns. Speeds are times
real time, from the median round, and each ratio is the range over the rounds.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
from common import QUICK, print_table, speech
from formats import FORMATS, RATE, encode

import melmill

LENGTHS = {2: 15, 7: 7} if QUICK else {2: 25, 7: 11, 120: 1}  # seconds, and turns in a round
ROUNDS = 3 if QUICK else 5
STEPS = [(48000, 16000), (48000, 24000), (44100, 16000), (44100, 24000), (22050, 16000)]


def rounds(turns, *contenders):
    """Seconds, (contenders, rounds)."""
    times = np.empty((1 + ROUNDS * turns, len(contenders)))
    for turn, number in np.ndindex(times.shape):
        start = time.thread_time()
        contenders[number]()
        times[turn, number] = time.thread_time() - start
    return np.median(times[1:].reshape(ROUNDS, turns, -1), axis=1).T


def speed(seconds, times):
    return f"{seconds / np.median(times):,.0f}"


def spread(ratios):
    return f"{ratios.min():.2f} to {ratios.max():.2f}"


def pyav(path):
    with av.open(path) as file:
        for _ in file.decode(audio=0):
            pass


def decoding(scratch):
    samples, rows = speech(max(LENGTHS), RATE), []
    for format in FORMATS:
        for seconds, turns in LENGTHS.items():
            path = encode(samples[: seconds * RATE], format, scratch / "clip")
            peers = {"soundfile": partial(soundfile.read, path, dtype="float32"), "PyAV": partial(pyav, path)}
            # soundfile cannot read MP4. A library that is several times as slow would only lengthen the run.
            peers.pop({".m4a": "soundfile", ".opus": "soundfile", ".wav": "PyAV"}.get(path.suffix), None)
            ours, *theirs = rounds(turns, partial(melmill.load, path), *peers.values())
            name, fastest = min(zip(peers, theirs, strict=True), key=lambda peer: np.median(peer[1]))
            rows.append([format, seconds, speed(seconds, ours), name, speed(seconds, fastest), spread(fastest / ours)])
    header = ["Format", "Seconds", "melmill.load", "Fastest library", "Its speed", "Times that"]
    print_table(header, rows, ["soundfile", "av"])


def resampling():
    rows = []
    for rate, target in STEPS:
        whole = speech(max(LENGTHS), rate)
        for seconds, turns in LENGTHS.items():
            calls = [partial(each.resample, whole[: seconds * rate], rate, target) for each in (melmill, soxr)]
            ours, theirs = rounds(3 * turns, *calls)
            error = np.abs(calls[0]() - calls[1]()).max()
            figures = speed(seconds, ours), speed(seconds, theirs), spread(theirs / ours), f"{error:.0e}"
            rows.append([f"{rate:,} to {target:,}", seconds, *figures])
    print_table(["Hz", "Seconds", "soxr-fast", "soxr", "Times soxr", "Largest difference"], rows, ["soxr"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        decoding(Path(folder))
    resampling()
