"""One worker, from stored audio to augmented Whisper and Kaldi batches: melmill's loader against Lhotse's dataset.

Both give every clip a speed of 0.9, 1 or 1.1, a room, noise, a gain and SpecAugment. Times are CPU time on one thread.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import soundfile
from common import QUICK, data_folder, print_table
from kernel import KEEP_MEMORY, ONE_THREAD

import melmill
from melmill.augment import Gain, Noise, Reverb, SpecAugment, Speed

RATE, BATCH_SECONDS = 16000, 200
CLIPS, SOUNDS, ROUNDS = (16, 4, 2) if QUICK else (200, 20, 3)


def write_corpus(folder):
    """16-bit WAV, which Lhotse reads fastest: LibriSpeech, noises of 20 s, and rooms of 0.3 to 1 s."""
    rng, paths = np.random.default_rng(0), sorted((data_folder() / "librispeech").rglob("*.flac"))
    speech = [samples for path in paths if len(samples := melmill.load(path, RATE)[0]) <= 26 * RATE]
    tails = [np.geomspace(0.1, 1e-4, size) for size in np.linspace(0.3 * RATE, RATE, SOUNDS, dtype=int)]
    sounds = {
        "speech": [speech[n % len(speech)] for n in range(CLIPS)],
        "noise": rng.normal(0, 0.1, (SOUNDS, 20 * RATE)),
        "rooms": [np.concatenate([np.zeros(50), [0.9], tail * rng.normal(size=len(tail))]) for tail in tails],
    }
    for kind, clips in sounds.items():
        (folder / kind).mkdir()
        for n, samples in enumerate(clips):
            soundfile.write(folder / kind / f"{n}.wav", samples, RATE, "PCM_16")


def ours(folder, name):
    augment = [Speed(), Reverb(folder / "rooms"), Noise(folder / "noise"), Gain(), SpecAugment()]
    return melmill.torch.loader(folder / "store", name, batch_seconds=BATCH_SECONDS, augment=augment).__iter__


def lhotses(folder, name, batched):
    """Without time warping, which melmill lacks, and without padding Whisper's features to 30 s, which it does."""
    import lhotse
    from lhotse import dataset

    def recordings(kind):
        return lhotse.RecordingSet.from_recordings(map(lhotse.Recording.from_file, sorted((folder / kind).iterdir())))

    def supervised(cut):
        cut.supervisions = [lhotse.SupervisionSegment(cut.id, cut.recording_id, 0, cut.duration, text="")]
        return cut

    cuts = lhotse.CutSet.from_cuts(map(supervised, lhotse.CutSet.from_manifests(recordings("speech"))))
    rooms = [room.move_to_memory() for room in recordings("rooms")]
    noises = lhotse.CutSet.from_manifests(recordings("noise")).to_eager()
    extractor = lhotse.WhisperFbank() if name == "whisper" else lhotse.Fbank()
    batches = dataset.K2SpeechRecognitionDataset(
        cut_transforms=[
            dataset.PerturbSpeed([0.9, 1.1], p=2 / 3, randgen=random.Random(0)),
            dataset.ReverbWithImpulseResponse(rooms, p=1, randgen=random.Random(0)),
            dataset.PerturbVolume(p=1, randgen=random.Random(0)),
            dataset.CutMix(noises, snr=(5, 20), p=1, pad_to_longest=False, random_mix_offset=True),
        ],
        input_strategy=dataset.OnTheFlyFeatures(extractor, use_batch_extract=batched),
        input_transforms=[dataset.SpecAugment(time_warp_factor=None, num_frame_masks=2, p=1)],
    )
    sampler = dataset.SimpleCutSampler(cuts.sort_by_duration(), max_duration=BATCH_SECONDS)
    return lambda: (batches[chosen] for chosen in sampler)


def cpu_seconds(epoch):
    """Of the quickest epoch, after one to warm up."""
    times = []
    for _ in range(1 + ROUNDS):
        start = time.process_time()
        for _batch in epoch():
            pass
        times.append(time.process_time() - start)
    return min(times[1:])


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        write_corpus(folder := Path(scratch))
        melmill.build(folder / "speech", folder / "store", ["audio:dtype=int16"])
        seconds, rows = melmill.open(folder / "store").seconds.sum(), []
        for name in "whisper", "kaldi":
            mine = cpu_seconds(ours(folder, name))
            theirs = min(cpu_seconds(lhotses(folder, name, batched)) for batched in (False, True))
            rows.append([f"`{name}`", f"{seconds / mine:,.0f}×", f"{seconds / theirs:,.0f}×", f"{theirs / mine:.1f}"])
        print_table(["Front end", "melmill, times real time", "Lhotse", "Ratio"], rows, ["lhotse", "torch"])


if __name__ == "__main__":
    if "--measure" in sys.argv:
        main()
    else:  # these settings count only when a process starts
        subprocess.run([sys.executable, *sys.argv, "--measure"], env=os.environ | ONE_THREAD | KEEP_MEMORY, check=True)
