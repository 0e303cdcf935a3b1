"""REAPER's pitch, read off as Daft-Exprt reads it.

pyreaper prints to standard output, holds the GIL and can crash on near-silence, so it runs in child processes: one for
each thread that is calling it, kept for the next clip.
"""

import atexit
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from melmill.errors import ClipError
from melmill.features.pitch.settings import REAPER_SETTINGS, Tracking

_FILTERS = {"do_high_pass": True, "do_hilbert_transform": False}  # as Daft-Exprt asks for them
_SHORTEST = 0.05  # seconds; REAPER takes only what is longer

_idle: list[subprocess.Popen] = []


def track(
    settings: Tracking, samples: np.ndarray, rate: float, centres: np.ndarray, fmin: float, fmax: float
) -> np.ndarray:
    """Whole Hz at the sample positions `centres`, 0 where unvoiced."""
    pcm = np.clip(samples * 32768, -32768, 32767).astype(np.int16)
    if len(pcm) <= _SHORTEST * rate + 1 or int(pcm.max()) - int(pcm.min()) <= 2:  # at most dither
        return np.zeros(len(centres), np.float32)
    arguments = {theirs: getattr(settings, ours) for ours, theirs in REAPER_SETTINGS.items()}
    arguments |= {"fs": float(rate), "minf0": fmin, "maxf0": fmax, **_FILTERS}
    times, hz = _ask(pcm, arguments)
    if not len(hz):  # it fails where digital silence leaves it too few pulses, which the faintest noise supplies
        dither = np.random.RandomState(0).randint(-1, 2, len(pcm))
        times, hz = _ask(np.clip(pcm + dither, -32768, 32767).astype(np.int16), arguments)
    if not len(hz):
        raise ClipError("REAPER failed", "it crashed or found no track; the default pitch method does not use it")
    # Each sample takes the first of REAPER's frames that is not before it, compared in float32.
    wanted = (np.clip(np.rint(centres), 0, len(pcm) - 1) / rate).astype(np.float32)
    return np.append(np.trunc(np.maximum(hz, 0)), np.float32(0))[np.searchsorted(times, wanted)]


def _ask(pcm: np.ndarray, arguments: dict[str, float]) -> np.ndarray:
    """REAPER's times and frequencies as two rows, empty if it failed."""
    child = _child()
    assert child.stdin and child.stdout
    request = json.dumps({"count": len(pcm), **arguments})
    try:
        child.stdin.write(request.encode() + b"\n" + pcm.tobytes())
        child.stdin.flush()
        count = int(child.stdout.readline())
        reply = np.frombuffer(child.stdout.read(8 * count), np.float32).reshape(2, count)
    except (OSError, ValueError):  # the child is gone
        _stop(child)
        return np.empty((2, 0), np.float32)
    _idle.append(child)
    return reply


def _child() -> subprocess.Popen:
    """An idle child that is still alive, or a new one."""
    with suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            _stop(child)
        return child
    return subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("reaper_child.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is the parent's to handle
    )


def _stop(child: subprocess.Popen) -> None:
    with suppress(OSError), child:
        child.kill()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


os.register_at_fork(after_in_child=_idle.clear)  # a forked loader must not share its parent's pipes
