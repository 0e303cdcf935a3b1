"""Cutting long recordings: words whole, speed, memory, and the whole job beside faster-whisper's batched pipeline.

The recordings are made from TIMIT, whose words are timed, and LibriSpeech. Run it with OMP_NUM_THREADS unset.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile
from common import QUICK, print_table
from recordings import RATE, SCENES, librispeech, recording, timit

import melmill
from melmill.building.threads import core_count
from melmill.features.recognition.disagreement import error_rate

MODEL = "openai/whisper-tiny"
TRANSCRIPT = f"transcript:model={MODEL},language=en"
SMALL = "mel:n_mels=1"  # a build needs a feature


def write(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)


def clips_of(store):
    """The rows of `melmill list`, by recording."""
    listed = subprocess.run([sys.executable, "-m", "melmill", "list", store, "--json"], capture_output=True, check=True)
    clips = {}
    for row in sorted(map(json.loads, listed.stdout.splitlines()), key=lambda row: row["start"] or 0):
        clips.setdefault(Path(row["path"]).stem, []).append(row)
    return clips


def words_whole(folder):
    utterances, words = list(islice(timit(), 0, None, 10 if QUICK else 1)), {}
    for scene in SCENES:
        samples, starts = recording(utterances, scene)
        write(folder / f"scenes/{scene}.wav", samples)
        words[scene] = np.concatenate([np.add(each.words, at) for each, at in zip(utterances, starts, strict=True)])
    rows = []
    for cut in ("speech", "speech:max_seconds=6", "silence:max_seconds=15"):
        melmill.build(folder / "scenes", folder / "scenes-store", [SMALL], cut=cut, prune=True)
        found, shares, empty = clips_of(folder / "scenes-store"), [], 0
        for scene in SCENES:
            (starts, ends), clips = words[scene].T, np.array([(row["start"], row["end"]) for row in found[scene]])
            shares.append(((clips[:, :1] <= starts + 0.005) & (ends - 0.005 <= clips[:, 1:])).any(axis=0).mean())
            empty += np.count_nonzero(~((clips[:, :1] < ends) & (starts < clips[:, 1:])).any(axis=1))
        rows.append([cut, *(f"{share:.1%}" for share in shares), f"{empty} of {sum(map(len, found.values()))}"])
    print_table(["Words whole", *SCENES, "Clips with no word"], rows)


def speed_and_memory(folder):
    """Of the whole command, with its start, on one worker."""
    samples, rows = recording(list(librispeech()), "noise")[0], []
    (folder / "long").mkdir()
    with soundfile.SoundFile(folder / "long/talk.wav", "w", RATE, 1) as file:
        while (seconds := file.frames / RATE) < (600 if QUICK else 3 * 3600):
            file.write(samples)
    for cut in ("speech", "silence"):
        command = ["build", folder / "long", folder / f"long-{cut}", "--cut", cut, "-f", SMALL, "--jobs", "1"]
        # A child starts with its parent's peak memory, so it reports its own from /proc.
        code = "import atexit, melmill.cli; atexit.register(lambda: print(open('/proc/self/status').read()))"
        before = os.times()
        done = subprocess.run(
            [sys.executable, "-c", f"{code}; melmill.cli.run()", *command], capture_output=True, text=True, check=True
        )
        spent = sum(os.times()[2:4]) - sum(before[2:4])
        peak = int(done.stdout.partition("VmHWM:")[2].split()[0]) / 1024
        rows.append([cut, f"{seconds / 3600:.1f}", f"{seconds / spent:,.0f}x", f"{peak:.0f} MiB"])
    print_table(["Cut", "Hours", "Real time per core", "Peak memory"], rows)


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return f"{time.perf_counter() - wall:.1f} s", f"{time.process_time() - cpu:.1f} s"


def whole_job(folder):
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    utterances = list(islice(librispeech(), 0, None, 10 if QUICK else 1))
    truth = " ".join(each.text for each in utterances)
    write(folder / "book/talk.wav", recording(utterances, "clean")[0])
    for number, each in enumerate(utterances):
        write(folder / f"true/{number:03}.wav", each.samples)

    def errors(texts):
        return f"{error_rate(truth, ' '.join(text or '' for text in texts), 'en'):.1%}"

    # This also loads the model, so that neither side is timed with that.
    melmill.build(folder / "true", folder / "true-store", [TRANSCRIPT])
    rows = [["melmill on the true clips", errors(clip["text"] for clip in melmill.open(folder / "true-store")), "", ""]]
    times = timed(lambda: melmill.build(folder / "book", folder / "heard", [TRANSCRIPT], cut="speech"))
    rows.append(
        ["--cut speech -f transcript", errors(row["text"] for row in clips_of(folder / "heard")["talk"]), *times]
    )

    TransformersConverter(MODEL, copy_files=["tokenizer.json"]).convert(str(folder / "converted"), quantization="int8")
    model = WhisperModel(str(folder / "converted"), device="cpu", compute_type="int8", cpu_threads=core_count())
    pipeline, segments = BatchedInferencePipeline(model), []
    path = str(folder / "book/talk.wav")
    times = timed(lambda: segments.extend(pipeline.transcribe(path, language="en", beam_size=1)[0]))
    rows.append(["faster-whisper, batched", errors(segment.text for segment in segments), *times])
    print_table([f"{MODEL}, int8, greedy", "Word errors", "Time", "CPU time"], rows, ["faster-whisper"])


if __name__ == "__main__":
    parts = [words_whole, speed_and_memory, whole_job]
    with tempfile.TemporaryDirectory() as scratch:
        for part in [part for part in parts if part.__name__ in sys.argv] or parts:
            part(Path(scratch))
