"""DNSMOS, against Microsoft's own function."""

import numpy as np
import pytest
from support import EXAMPLES, noise, run, write_audio

import melmill
from melmill import extras
from melmill.building import clipwork


def microsofts(path):
    """Call it after a build, which has turned onnxruntime's telemetry off."""
    from speechmos import dnsmos

    return dnsmos.run(str(path), 16000)


@pytest.fixture(scope="module")
def speech():
    return np.concatenate([melmill.load(path)[0] for path in sorted(EXAMPLES.glob("speech/*/*.flac"))])


@pytest.mark.parametrize("seconds", [2.9, 34.2])  # doubled twice; past the windows that it skips
def test_the_score_is_microsofts(speech, tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(clipwork, "LONG", 20 * 16000)  # so that the last is streamed
    write_audio(tmp_path / "corpus/a.wav", np.resize(speech, round(seconds * 22050)), 22050)
    assert not melmill.build(tmp_path / "corpus", tmp_path / "store", ["quality"]).failed
    expected = microsofts(tmp_path / "corpus/a.wav")["ovrl_mos"]
    assert melmill.open(tmp_path / "store")["a"]["quality"] == pytest.approx(expected, abs=1e-4)


def test_the_scores_of_speech_and_background(speech, tmp_path):
    write_audio(tmp_path / "corpus/a.wav", speech[:230_000] + noise(230_000, amplitude=0.01), 48000)
    features = ["quality:score=speech,as=sig", "quality:score=background,as=bak"]
    melmill.build(tmp_path / "corpus", tmp_path / "store", features)
    clip, expected = melmill.open(tmp_path / "store")["a"], microsofts(tmp_path / "corpus/a.wav")
    assert (clip["sig"], clip["bak"]) == pytest.approx((expected["sig_mos"], expected["bak_mos"]), abs=1e-4)


def test_every_clip_is_kept_and_a_condition_chooses(speech, tmp_path):
    clips = {"clean": speech[:100_000], "silent": np.zeros(100_000, np.float32), "click": np.float32([0.5])}
    for id, samples in clips.items():
        write_audio(tmp_path / f"corpus/{id}.wav", samples, 22050)
    assert not melmill.build(tmp_path / "corpus", tmp_path / "store", ["quality"]).failed
    assert len(melmill.open(tmp_path / "store", where="quality > 0")) == 3
    assert melmill.open(tmp_path / "store", where="quality > 2.7").ids == ["clean"]
    assert melmill.build(tmp_path / "corpus", tmp_path / "store", ["quality"]).computed == {"quality": 0}


@pytest.mark.parametrize(
    ("feature", "package", "extra"), [("quality", "speechmos", "quality"), ("spk", "resemblyzer", "speaker")]
)
def test_a_missing_package_names_its_extra(tmp_path, monkeypatch, feature, package, extra):
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name == package else True)
    result = run("build", EXAMPLES / "speech", tmp_path / "store", "-f", feature)
    assert result.exit_code == 2 and f".[{extra}]" in result.stderr
