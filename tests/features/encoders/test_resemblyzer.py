"""The default speaker embedding, with its real weights."""

import shutil
import warnings

import numpy as np
import pytest
from sklearn.metrics import roc_curve
from support import EXAMPLES, noise, write_audio

import melmill


def embeddings(corpus, store, feature="spk"):
    assert not melmill.build(corpus, store, [feature]).failed
    opened = melmill.open(store)
    return {id: opened[id]["spk"] for id in opened.ids}


def test_it_equals_resemblyzers_own(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        import resemblyzer

    corpus = shutil.copytree(EXAMPLES / "speech/john", tmp_path / "corpus", ignore=shutil.ignore_patterns("*.[tT]*"))
    samples, rate = melmill.load(corpus / "001.flac")
    pause = noise(2 * rate, amplitude=1e-4)
    for name, changed in {
        "faint": samples / 20,
        "short": samples[:rate],
        "paused": np.r_[samples, pause, samples],
    }.items():
        write_audio(corpus / f"{name}.flac", changed, rate)
    encoder, ours = resemblyzer.VoiceEncoder("cpu"), embeddings(corpus, tmp_path / "store")
    assert len(ours) == 7
    for id, vector in ours.items():
        expected = encoder.embed_utterance(resemblyzer.preprocess_wav(corpus / f"{id}.flac"))
        np.testing.assert_allclose(vector, expected, atol=1e-5)


def test_real_speakers_are_told_apart(data, tmp_path):
    ours = embeddings(data / "timit", tmp_path / "store")
    vectors, speakers = np.stack(list(ours.values())), np.array([id.partition("/")[0] for id in ours])
    pairs = np.triu_indices(len(ours), 1)
    accepted, found, _ = roc_curve((speakers[:, None] == speakers)[pairs], (vectors @ vectors.T)[pairs])
    assert len(ours) == 100 and np.maximum(accepted, 1 - found).min() < 0.05


def test_silence_has_a_value_and_does_not_dilute_a_long_clip(tmp_path):
    samples = melmill.load(EXAMPLES / "speech/john/001.flac", 16000)[0]
    spoken = np.resize(samples, 5 * 16000)
    clips = {"spoken": spoken, "silent": np.zeros(8000), "long": np.r_[spoken, np.zeros(130 * 16000)]}
    for id, samples in clips.items():
        write_audio(tmp_path / f"corpus/{id}.wav", samples)
    ours = embeddings(tmp_path / "corpus", tmp_path / "store", "spk:piece_seconds=5")
    assert np.linalg.norm(list(ours.values()), axis=1) == pytest.approx(1, abs=1e-5)
    assert ours["long"] @ ours["spoken"] > 0.999 and ours["silent"] @ ours["spoken"] < 0.7


def test_a_store_keeps_its_own_model_unless_another_is_named(small_model, tmp_path):
    corpus, store = EXAMPLES / "speech/john/001.flac", tmp_path / "store"
    melmill.build(corpus, store, [f"spk:model={small_model('WavLMForXVector')[1]}"])
    assert melmill.build(corpus, store, ["spk"]).computed == {"spk": 0}
    assert embeddings(corpus, store, "spk:model=resemblyzer")["001"].shape == (256,)
