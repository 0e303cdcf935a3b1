"""Whole process: 4 hours of speech to Whisper mels from a folder, a tar, a tar.gz and Parquet, and by `datasets.map`.

melmill is a fresh process with a warm page cache, and the median of its runs counts. `datasets.map` is timed without
its imports, with the batch size that did best on a part of the same Parquet file, and the best number of processes.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
from common import QUICK, data_folder, print_table

HOURS, RUNS, TRIED = (0.1, 1, 8) if QUICK else (4, 7, 128)  # the last: rows on which batch sizes are tried
JOBS = os.cpu_count()
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))


def make_corpora(home):
    """Copies of real utterances, each with a transcript, in each form."""
    originals = sorted((data_folder() / "librispeech").rglob("*.flac"))
    copies = max(1, round(HOURS * 3600 / sum(soundfile.info(path).duration for path in originals)))
    for copy, (number, path) in product(range(copies), enumerate(originals)):
        (folder := home / "folder" / f"{copy:03}").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / f"u{number}.flac")
        (folder / f"u{number}.txt").write_text("The words that were spoken.")
    paths = sorted((home / "folder").glob("*/*.flac"))
    for name, mode, options in (("a.tar", "w", {}), ("a.tar.gz", "w:gz", {"compresslevel": 1})):
        with tarfile.open(home / name, mode, **options) as archive:
            archive.add(home / "folder", ".")
    audio = [{"bytes": path.read_bytes(), "path": f"{path.parent.name}/{path.name}"} for path in paths]
    table = pa.table({"audio": audio, "text": ["The words that were spoken."] * len(paths)})
    # Groups as the hub has them. A dictionary would hold each original only once.
    pq.write_table(table, home / "a.parquet", row_group_size=100, use_dictionary=False)


def seconds_to_build(source, store, *, afresh=True):
    if afresh:
        shutil.rmtree(store, ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "melmill", "build", source, store, "-f", "whisper"],
        check=True,
        stderr=subprocess.DEVNULL,
    )
    return time.perf_counter() - start


def seconds_to_map(home):
    import datasets
    from transformers import WhisperFeatureExtractor

    datasets.disable_progress_bars()
    extractor = WhisperFeatureExtractor()
    dataset = datasets.Dataset.from_parquet(str(home / "a.parquet"), cache_dir=str(home / "cache"))

    def mels(rows):
        samples = [soundfile.read(io.BytesIO(cell["bytes"]), dtype="float32")[0] for cell in rows["audio"]]
        return {"mel": extractor(samples, sampling_rate=16000, return_tensors="np").input_features}

    def timed(rows, processes, batch):
        options = {"batch_size": batch, "num_proc": processes, "load_from_cache_file": False}
        start = time.perf_counter()
        rows.map(mels, batched=True, remove_columns="audio", **options)
        return time.perf_counter() - start

    timed(dataset.select(range(2)), None, 1)
    batch = min((1,) if QUICK else (1, 8, 32), key=lambda size: timed(dataset.select(range(TRIED)), None, size))
    return min(((timed(dataset, each, batch), (each, batch)) for each in (None, JOBS)), key=lambda run: run[0])


with tempfile.TemporaryDirectory() as scratch:
    make_corpora(home := Path(scratch))
    names = ("folder", "a.tar", "a.parquet", "a.tar.gz")
    runs = [[seconds_to_build(home / name, home / f"{name}-store") for name in names] for _ in range(RUNS)]
    times = dict(zip(names, map(median, zip(*runs, strict=True)), strict=True))
    reruns = {name: seconds_to_build(home / name, home / f"{name}-store", afresh=False) for name in names}
    rows = [
        (name, f"{times[name]:.2f}", f"{times[name] / times['folder']:.2f}", f"{reruns[name]:.2f}") for name in names
    ]
    print_table(("Source", "Seconds", "Times the folder's", "Rerun, seconds"), rows)
    peer, (processes, batch) = seconds_to_map(home)
    row = f"num_proc={processes}, batch_size={batch}", f"{peer:.2f}", f"{peer / times['a.parquet']:.1f}"
    print_table(("datasets.map", "Seconds", "Times melmill's from Parquet"), [row], ["datasets", "transformers"])
