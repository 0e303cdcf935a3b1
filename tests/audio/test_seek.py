"""Seeking gives what decoding from the start does."""

import shutil
import subprocess
from contextlib import closing

import numpy as np
import pytest
from support import write_audio

import melmill
from melmill.audio.data import Data
from melmill.audio.seek import Seeker

RATE = 16000
FORMATS = {
    "wav": [],
    "flac": [],
    "mp3": ["-q:a", "4"],
    "m4a": [],
    "aac": [],
    "ogg": [],
    "opus": ["-compression_level", "0"],
    "webm": ["-compression_level", "0"],
    "ts": [],
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """No stretch of it is like another, and it is low enough that a millisecond hardly tells."""
    time = np.arange(25 * RATE) / RATE
    return write_audio(tmp_path_factory.mktemp("seek") / "in.wav", 0.5 * np.sin(2 * np.pi * (60 + time) * time))


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_stretch_lies_where_the_whole_has_it(sweep, suffix):
    path = sweep.with_name(f"out.{suffix}")
    subprocess.run(["ffmpeg", "-v", "error", "-i", sweep, *FORMATS[suffix], path], check=True)
    whole, rate = melmill.load(path)
    with closing(Seeker(Data(path), None)) as seeker:
        for start, end in (21.3, 22), (3.21, 4), (0, 1), (0.2, 1), (24, 27), (12, 13):
            found, wanted = seeker.read(start, end, None), whole[round(start * rate) : round(end * rate)]
            assert abs(len(found) - len(wanted)) < rate / 20
            both = min(len(found), len(wanted))
            assert np.corrcoef(found[:both], wanted[:both])[0, 1] > 0.8, start  # within about a millisecond
