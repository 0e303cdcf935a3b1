"""Whole process: folders of speech to Whisper mels on every core, beside the contenders in `peers.py`.

Each run is a fresh process with a warm page cache, and contenders take turns. melmill checksums and syncs what it
writes; the others do neither. The corpora give melmill a few seconds of work each, so that the whole takes some
minutes. Start-up is therefore timed by itself, on a few clips, and left out of the ratios. `--large` takes four times
the audio, and names pick corpora: `pipeline.py --large FLAC "48 kHz MP3"`. Corpora are kept in the temporary folder.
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
from formats import FORMATS, RATE, encode, numbered
from librosa.filters import mel

import melmill

USUAL, SHORT = (4, 6, 8, 10), (2, 2, 2, 2)  # the seconds of the clips that are copied
CORPORA = {  # format, clips and hours
    "16 kHz FLAC": ("16 kHz FLAC", USUAL, 4),
    "22 kHz WAV": ("22 kHz WAV", USUAL, 3),
    "48 kHz WAV": ("48 kHz WAV", USUAL, 2),
    "48 kHz MP3": ("48 kHz MP3", USUAL, 1),
    "44.1 kHz stereo MP3": ("44.1 kHz stereo MP3", USUAL, 0.6),
    "44.1 kHz stereo AAC": ("44.1 kHz stereo AAC", USUAL, 0.5),
    "Opus": ("Opus", USUAL, 0.4),
    "2 s clips, 16 kHz FLAC": ("16 kHz FLAC", SHORT, 1.5),
}
SCALE = 0.01 if QUICK else 4 if "--large" in sys.argv else 1
RUNS = {"melmill": 3, "Decode alone": 3, "Script": 2, "datasets.map": 2, "Lhotse": 2}
KEPT = Path(tempfile.gettempdir(), "melmill-benchmark-corpora")
JOBS = os.cpu_count()
# Each worker has a core to itself. Left to start threads of their own, Lhotse's take four times as long.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))


def corpus(format, lengths, hours):
    """Copies of a few clips, in the page cache."""
    copies = max(1, round(hours * 3600 / sum(lengths)))
    folder = KEPT / f"{format}-{sum(lengths)}-{copies}".replace(" ", "-")
    if not folder.exists():
        unfinished = Path(tempfile.mkdtemp(dir=KEPT))
        for clip, samples in enumerate(np.split(speech(sum(lengths), RATE), np.cumsum(lengths[:-1]) * RATE)):
            path = encode(samples, format, unfinished / "original")
            content = path.read_bytes()
            path.unlink()
            for number in range(clip, copies * len(lengths), len(lengths)):
                (inner := unfinished / f"{number // 100:03}").mkdir(exist_ok=True)
                (inner / f"{number:06}.{FORMATS[format][0]}").write_bytes(numbered(content, number))
        unfinished.rename(folder)
    for path in folder.glob("*/*"):
        path.read_bytes()
    return folder


def seconds_for(name, source, scratch):
    """NaN if a peer cannot do the job."""
    out = scratch / "out"
    if name == "melmill":
        arguments = "-m", "melmill", "build", source, out, "-f", "whisper"
    else:
        arguments = Path(__file__).with_name("peers.py"), name, source, out, JOBS, scratch / "filters.npy"
    shutil.rmtree(out, ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        assert name != "melmill", done.stderr
        print(f"{name} failed on {source.name}: {done.stderr.strip().splitlines()[-1]}", file=sys.stderr)
    return np.nan if done.returncode else time.perf_counter() - start


def in_turns(source, scratch):
    """Each contender's times."""
    times = {name: [] for name in RUNS}
    for run in range(1 if QUICK else max(RUNS.values())):
        for name in RUNS:
            if run < RUNS[name] and not np.isnan(times[name]).any():
                times[name].append(seconds_for(name, source, scratch))
    return {name: np.array(each) for name, each in times.items()}


def spread(values, digits=1):
    return "fails" if np.isnan(values).any() else f"{np.min(values):.{digits}f} to {np.max(values):.{digits}f}"


def main(scratch):
    KEPT.mkdir(exist_ok=True)
    np.save(scratch / "filters.npy", mel(sr=16000, n_fft=400, n_mels=80))
    compileall.compile_dir(Path(melmill.__file__).parent, quiet=1)  # as installing does
    few, resampled = corpus("16 kHz FLAC", SHORT, 0), corpus("48 kHz WAV", SHORT, 0)
    os.environ["NUMBA_CACHE_DIR"] = str(scratch / "kernels")
    print(f"A first build, which compiles: {seconds_for('melmill', few, scratch):.1f} s\n")
    seconds_for("melmill", resampled, scratch)
    start_up = in_turns(few, scratch)
    times, ratios = [["Start-up", 0, *map(spread, start_up.values())]], []
    wanted = [word for word in sys.argv[1:] if not word.startswith("--")]
    for label, (format, lengths, hours) in CORPORA.items():
        if wanted and not any(word in label for word in wanted):
            continue
        whole = in_turns(corpus(format, lengths, hours * SCALE), scratch)
        times.append([label, f"{hours * SCALE:g}", *map(spread, whole.values())])
        ours, bare, *peers = (whole[name] - start_up[name].min() for name in RUNS)
        ratios.append([label, spread(ours / bare, 2), *(spread(peer / ours[: len(peer)]) for peer in peers)])
    print_table([f"Seconds, {JOBS} cores", "Hours", *RUNS], times)
    header = ["Without start-up", "melmill / decode alone", *(f"{name} / melmill" for name in list(RUNS)[2:])]
    print_table(header, ratios, ["lhotse", "datasets", "torch", "soundfile", "av", "soxr"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
