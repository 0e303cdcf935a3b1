"""The encoders in whole builds."""

import json
import shutil

import numpy as np
import pytest
import torch
from alignments import write_clip
from support import EXAMPLES, noise, run, write_audio

import melmill
from melmill.features.encoders import networks


def test_the_svc_recipe_goes_from_audio_to_bundles(small_model, tmp_path):
    for speaker in ("cori", "john"):
        shutil.copytree(
            EXAMPLES / "speech" / speaker, tmp_path / "audio" / speaker, ignore=shutil.ignore_patterns("00[34]*")
        )
    models = {"ppg": "WhisperModel", "hubert": "HubertModel"}
    features = [f"--feature={name}:model={small_model(model)[1]}" for name, model in models.items()]
    built = run("build", tmp_path / "audio", tmp_path / "store", "--recipe", "svc", *features, "--json")
    assert json.loads(built.stdout)["computed"] == dict.fromkeys(["mel", "ppg", "hubert", "f0", "spk"], 4)
    exported = run("export", tmp_path / "store", tmp_path / "out", "--format", "svc")
    assert exported.exit_code == 0 and "expect its own extractors' hubert and spk" in exported.stderr

    bundles = [torch.load(tmp_path / f"out/john/{name}.pt", weights_only=True) for name in ("001", "002")]
    samples = len(melmill.load(tmp_path / "audio/john/001.flac", sample_rate=16000)[0])
    assert {key: tuple(tensor.shape) for key, tensor in bundles[0].items()} == {
        "mel": (1 + samples * 3 // 2 // 256, 100),
        "ppg": (samples // 320, 16),
        "hubert": ((samples - 80) // 320, 32),
        "f0": (1 + samples // 160,),
        "spk": (256,),
    }
    mean = (bundles[0]["spk"] + bundles[1]["spk"]) / 2
    np.testing.assert_allclose(np.load(tmp_path / "out/singer/john.spk.npy"), mean, atol=1e-6)

    store = melmill.open(tmp_path / "store")
    clip = store.aligned("john/001", onto="mel")
    assert len(clip["mel"]) == len(clip["ppg"]) == len(clip["hubert"]) == len(clip["f0"])
    hz = store["john/001"]["f0"]
    assert clip["f0"][clip["f0"] > 0].min() >= hz[hz > 0].min()


def test_values_follow_the_weights_and_not_their_place(small_model, tmp_path, monkeypatch):
    loads, load = [], networks.load_network
    monkeypatch.setattr(networks, "load_network", lambda *arguments: loads.append(1) or load(*arguments))
    for name in "abcd":
        write_audio(tmp_path / f"audio/{name}.wav", noise(8000))

    def computed(model):
        return melmill.build(tmp_path / "audio", tmp_path / "store", [f"hubert:model={model}"], jobs=3).computed[
            "hubert"
        ]

    folder = small_model("HubertModel", seed=21)[1]
    assert (computed(folder), len(loads)) == (4, 1)
    folder = shutil.move(folder, tmp_path / "moved")
    assert (computed(folder), len(loads)) == (0, 1)
    small_model("HubertModel", seed=22)[0].save_pretrained(folder)
    assert (computed(folder), len(loads)) == (4, 2)


def test_a_recording_long_enough_to_be_streamed_is_whole(small_model, tmp_path):
    write_audio(tmp_path / "audio/long.wav", noise(140 * 16000))
    folder = small_model("WavLMForXVector", num_hidden_layers=1)[1]
    features = [f"{name}:model={folder},piece_seconds=5,dtype=float16" for name in ("hubert", "spk")]
    assert not melmill.build(tmp_path / "audio", tmp_path / "store", features).failed
    clip = melmill.open(tmp_path / "store")["long"]
    assert (clip["hubert"].shape, clip["spk"].shape, clip["spk"].dtype) == ((6999, 32), (12,), np.float32)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_is_refused_before_any_download(tmp_path):
    result = run("build", EXAMPLES / "speech", tmp_path / "store", "--recipe", "svc", "--device", "cuda")
    assert (result.exit_code, (tmp_path / "store").exists()) == (2, False)
    assert "needs a CUDA GPU" in result.stderr


def test_states_are_trimmed_like_the_mel_beside_them(small_model, tmp_path):
    write_clip(tmp_path / "audio/a")  # 1.2 s of speech in 1.5 s
    features = ["hifigan:trim=alignment", f"hubert:model={small_model('HubertModel')[1]}"]
    melmill.build(tmp_path / "audio", tmp_path / "store", features)
    assert len(melmill.open(tmp_path / "store")["a"]["hubert"]) == (19200 - 80) // 320


def test_float16_rounds_stored_values_without_the_model_and_refuses_to_overflow(small_model, tmp_path):
    write_audio(tmp_path / "audio/a.wav", noise(9000))
    (model, folder), store = small_model("HubertModel"), tmp_path / "store"
    melmill.build(tmp_path / "audio", store, f"hubert:model={folder}")
    exact = melmill.open(store)["a"]["hubert"]
    assert melmill.build(tmp_path / "audio", store, f"hubert:model={folder},dtype=float16").computed == {"hubert": 0}
    assert np.array_equal(melmill.open(store)["a"]["hubert"], exact.astype(np.float16))

    model.encoder.layers[-1].final_layer_norm.bias.data += 1e5
    model.save_pretrained(folder)
    summary = melmill.build(tmp_path / "audio", tmp_path / "other", f"hubert:model={folder},dtype=float16")
    assert [failure.cause for failure in summary.failed] == ["overflow"]
