"""Whole process: folders of speech to Whisper mels on every core, beside the contenders in `peers.py`.

Each run is a fresh process with a warm page cache, and contenders take turns. melmill checksums and syncs what it
writes; the others do neither. The corpora give melmill a few seconds of work each, so that the whole takes about twelve
minutes on two cores. Start-up is therefore timed by itself, on four clips, and left out of all ratios but the last.
`--large` takes four times the audio, and names pick corpora: `pipeline.py --large "22 kHz" "48 kHz MP3"`.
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
from common import QUICK, print_table, speech
from formats import RATE, encode, numbered
from librosa.filters import mel

import melmill

USUAL, SHORT = (4, 6, 8, 10), (2, 2, 2, 2)  # the seconds of the clips that are copied
CORPORA = {  # format, clips and hours
    "16 kHz FLAC": ("16 kHz FLAC", USUAL, 4),
    "22 kHz WAV": ("22 kHz WAV", USUAL, 3),
    "48 kHz WAV": ("48 kHz WAV", USUAL, 2),
    "48 kHz MP3": ("48 kHz MP3", USUAL, 1.5),
    "44.1 kHz stereo MP3": ("44.1 kHz stereo MP3", USUAL, 1),
    "44.1 kHz stereo AAC": ("44.1 kHz stereo AAC", USUAL, 0.5),
    "Opus": ("Opus", USUAL, 0.6),
    "2 s clips": ("16 kHz FLAC", SHORT, 1.5),
}
SCALE = 0.01 if QUICK else 4 if "--large" in sys.argv else 1
RUNS = {"melmill": 3, "Decode alone": 3, "Script": 2, "datasets.map": 2, "Lhotse": 2}
START_UPS = dict.fromkeys(RUNS, 1) | {"melmill": 3, "Decode alone": 3}  # it counts for more in the quick ones
JOBS = os.cpu_count()
# Each worker has a core to itself. Left to start threads of their own, Lhotse's take four times as long.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))


def corpus(folder, format, lengths, hours):
    """Copies of a few clips, in place of the last corpus."""
    shutil.rmtree(folder, ignore_errors=True)
    count = len(lengths) * max(1, round(hours * 3600 / sum(lengths)))
    for clip, samples in enumerate(np.split(speech(sum(lengths), RATE), np.cumsum(lengths[:-1]) * RATE)):
        path = encode(samples, format, folder.with_name("original"))
        content = path.read_bytes()
        for number in range(clip, count, len(lengths)):
            (inner := folder / f"{number // 100:03}").mkdir(parents=True, exist_ok=True)
            (inner / f"{number:06}{path.suffix}").write_bytes(numbered(content, number))
    return folder


def seconds_for(name, source, scratch):
    out = scratch / "out"
    if name == "melmill":
        arguments = "-m", "melmill", "build", source, out, "-f", "whisper"
    else:
        arguments = Path(__file__).with_name("peers.py"), name, source, out, JOBS, scratch / "filters.npy"
    shutil.rmtree(out, ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start


def in_turns(runs, source, scratch):
    """Each contender's times."""
    times = {name: [] for name in runs}
    for run in range(1 if QUICK else max(runs.values())):
        for name in runs:
            if run < runs[name]:
                times[name].append(seconds_for(name, source, scratch))
    return {name: np.array(each) for name, each in times.items()}


def spread(values, digits=1):
    return f"{np.min(values):.{digits}f} to {np.max(values):.{digits}f}"


def main(scratch):
    np.save(scratch / "filters.npy", mel(sr=16000, n_fft=400, n_mels=80))
    compileall.compile_dir(Path(melmill.__file__).parent, quiet=1)  # as installing does
    folder, times, ratios = scratch / "corpus", [], []
    os.environ["NUMBA_CACHE_DIR"] = str(scratch / "kernels")
    for build in "A first build, which compiles", "The next":
        print(f"{build}: {seconds_for('melmill', corpus(folder, '16 kHz FLAC', SHORT, 0), scratch):.1f} s\n")
    seconds_for("melmill", corpus(folder, "48 kHz WAV", SHORT, 0), scratch)  # which compiles the resampler
    wanted = [word for word in sys.argv[1:] if not word.startswith("--")]
    for label, (format, lengths, hours) in CORPORA.items():
        if wanted and not any(word in label for word in wanted):
            continue
        start_up = in_turns(START_UPS, corpus(folder, format, SHORT, 0), scratch)
        whole = in_turns(RUNS, corpus(folder, format, lengths, hours * SCALE), scratch)
        times.append([label, f"{hours * SCALE:g}", *map(spread, whole.values())])
        ours, bare, *peers = (whole[name] - start_up[name].min() for name in RUNS)
        # Every run of one is set against every run of the other.
        pairs = *((peer, ours) for peer in peers), (whole["Lhotse"], whole["melmill"])
        ratios.append([label, spread(ours[:, None] / bare, 2), *(spread(a[:, None] / b) for a, b in pairs)])
        print(*times[-1], *ratios[-1][1:], sep=" | ", file=sys.stderr)
    print_table([f"Seconds, {JOBS} cores", "Hours", *RUNS], times)
    header = ["Ratio", "melmill / decode alone", *(f"{name} / melmill" for name in list(RUNS)[2:]), "With start-up"]
    print_table(header, ratios, ["lhotse", "datasets", "torch", "soundfile", "av", "soxr"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
