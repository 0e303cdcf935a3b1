"""A first build, which compiles its kernels, beside a later one: whole processes on every core.

`python benchmarks/first_run.py OTHER/src` has another version of melmill take turns with this one. Processor time
includes that of child processes, and unlike the clock it says something on a busy machine.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import QUICK, print_table

import melmill

RUNS = 1 if QUICK else 3
EXAMPLES = Path(__file__).parent.parent / "examples"
FEATURES = ("-f", "whisper", "-f", "pitch:grid=whisper")


def timed(source, scratch, recordings, *options):
    """Seconds by the clock and of processor time, or NaN if this version cannot do it."""
    shutil.rmtree(scratch / "store", ignore_errors=True)
    environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(scratch / "kernels")}
    command = [sys.executable, "-m", "melmill", "build", recordings, scratch / "store", *options]
    start, used = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if "No such option" in done.stderr:
        return np.nan, np.nan
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, sum(os.times()[2:4]) - used


def first_and_later(source, scratch, build):
    shutil.rmtree(scratch / "kernels", ignore_errors=True)
    return *timed(source, scratch, *build), timed(source, scratch, *build)[0]


def main(scratch):
    sources = {"this one": Path(melmill.__file__).parent.parent}
    sources |= {name: Path(name).resolve() for name in sys.argv[1:] if not name.startswith("-")}
    for source in sources.values():
        compileall.compile_dir(source / "melmill", quiet=1)  # as installing does
    subprocess.run([sys.executable, EXAMPLES / "recordings.py", scratch / "recordings"], check=True)
    builds = {
        "one clip, whisper": (min((EXAMPLES / "speech").rglob("*.flac")), *FEATURES[:2]),
        "the example clips, whisper and pitch": (EXAMPLES / "speech", *FEATURES),
        "make demo, which also cuts": (scratch / "recordings", "--cut", "silence", *FEATURES),
    }
    rows = []
    for name, build in builds.items():
        turns = np.array([[first_and_later(each, scratch, build) for each in sources.values()] for _ in range(RUNS)])
        for version, times in zip(sources, turns.transpose(1, 2, 0), strict=True):
            if not np.isnan(times).any():
                rows.append([name, version, *(f"{min(own):.1f} to {max(own):.1f}" for own in times)])
    print_table(["Build", "Version", "First run, s", "Its processor time", "Later runs"], rows, ["numba"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
