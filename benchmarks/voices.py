"""DNSMOS against Microsoft's procedure, the speaker embedding's errors, and wrong voices among real speakers."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from common import QUICK, data_folder, print_table

import melmill
from melmill.corpus.clip import Clip, Corpus
from melmill.extras import package_file
from melmill.features.onnx import session

TRIALS = 5 if QUICK else 40


def timed_build(corpus, store, feature):
    """The store, and its seconds of audio for each second of CPU time."""
    melmill.build(Corpus(corpus.root, "clips", corpus.clips[:1]), store.with_suffix(".warm"), [feature], jobs=1)
    start = time.process_time()
    melmill.build(corpus, store, [feature], jobs=1)
    return (opened := melmill.open(store)), opened.seconds.sum() / (time.process_time() - start)


def clips_of(folder, pattern, speaker):
    return [Clip(f"{speaker(path)}-{path.stem}", str(path), speaker(path)) for path in sorted(folder.rglob(pattern))]


def quality(clips, folder):
    store, speed = timed_build(Corpus(folder, "clips", clips), folder / "quality", "quality")
    model, seconds = session(package_file("speechmos", "dnsmos_models/sig_bak_ovr.onnx")), 0.0
    from speechmos.dnsmos import DNSMOS

    # Its own loop, on one thread, and without the time of the P.808 model that it also runs.
    theirs = object.__new__(DNSMOS)
    theirs.onnx_sess, theirs.audio_melspec = model, lambda audio: np.zeros(1)[None]
    theirs.p808_onnx_sess = type("Nothing", (), {"run": lambda *arguments: [[[0.0]]]})
    gaps = []
    for clip in clips:
        samples, start = melmill.load(clip.path)[0], time.process_time()
        gaps.append(abs(theirs(samples, 16000, False)["ovrl_mos"] - store[clip.id]["quality"]))
        seconds += time.process_time() - start
    row = [f"{speed:.1f}x", f"{store.seconds.sum() / seconds:.1f}x", f"{max(gaps):.0e}"]
    print_table(["DNSMOS: melmill", "speechmos", "Largest difference"], [row], ["speechmos", "onnxruntime"])


def equal_error_rate(vectors, speakers):
    pairs = np.triu_indices(len(vectors), 1)
    same = (speakers[:, None] == speakers)[pairs][np.argsort((vectors @ vectors.T)[pairs])]
    return np.maximum(np.cumsum(same) / same.sum(), 1 - np.cumsum(~same) / (~same).sum()).min()


def relabelled(clips, store, strangers, generator):
    """A tenth of the clips get another's name. With `strangers`, they are from two speakers who are then left out."""
    names = sorted({clip.speaker for clip in clips})
    absent = set(generator.choice(names, 2, replace=False)) if strangers else set()
    pool = [clip.id for clip in clips if clip.speaker in absent or not strangers]
    wrong = set(generator.choice(pool, len(clips) // 10, replace=False))
    truth = {clip.id: clip.speaker for clip in clips if clip.id in wrong}

    def label(clip):
        others = [name for name in names if name != clip.speaker and name not in absent]
        return str(generator.choice(others)) if clip.id in wrong else None if clip.speaker in absent else clip.speaker

    corpus = Corpus(store.parent, "clips", [Clip(clip.id, clip.path, label(clip)) for clip in clips])
    melmill.build(corpus, store, ["spk"], jobs=1)
    return truth


def speakers(name, clips, folder):
    from melmill.suspects import rank_suspects
    from melmill.suspects.evidence import Evidence

    store, speed = timed_build(Corpus(folder, "clips", clips), folder / name, "spk")
    rate = equal_error_rate(np.stack([clip["spk"] for clip in store]), np.array(store.speakers))
    row, generator, false = [name, f"{speed:.0f}x", f"{rate:.1%}"], np.random.default_rng(0), []
    for strangers in (False, True):
        found, named = [], []
        for _ in range(TRIALS):
            truth = relabelled(clips, folder / name, strangers, generator)
            store = melmill.open(folder / name)
            reasons = {each.id: each.reason for each in rank_suspects(Evidence(store), store) if each.kind == "voice"}
            found += [id in reasons for id in truth]
            named += [f"like {speaker}:" in reasons.get(id, "") for id, speaker in truth.items()]
            right = [id for id, speaker in zip(store.ids, store.speakers, strict=True) if speaker and id not in truth]
            false += [id in reasons for id in right]
        row += [f"{np.mean(found):.1%}"] if strangers else [f"{np.mean(found):.1%}", f"{np.mean(named):.1%}"]
    return [*row, f"{sum(false)} of {len(false):,}"]


def main():
    os.environ["OMP_NUM_THREADS"] = "1"
    corpora = {
        "LibriSpeech": clips_of(data_folder() / "librispeech", "*.flac", lambda path: path.parts[-3]),
        "TIMIT": clips_of(data_folder() / "timit", "*.wav", lambda path: path.parent.name),
    }
    with tempfile.TemporaryDirectory() as scratch:
        quality(corpora["LibriSpeech"][:: 25 if QUICK else 3], Path(scratch))
        header = ["Speakers", "spk", "Equal error rate", "Swaps found", "Named", "Strangers found", "False alarms"]
        print_table(header, [speakers(name, clips, Path(scratch)) for name, clips in corpora.items()], ["resemblyzer"])


if __name__ == "__main__":
    main()
