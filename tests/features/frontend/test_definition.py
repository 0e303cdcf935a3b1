"""Settings in any combination, against the plain formula and through a stream."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from formula import formula
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import noise

import melmill
from melmill.errors import SettingError
from melmill.features.frontend import Definition, FrontEnd
from melmill.features.frontend.presets import PRESETS
from melmill.features.settings import settings_dict


@st.composite
def definitions(draw):
    def one(*values):
        return draw(st.sampled_from(values))

    n_fft = draw(st.integers(2, 130))
    center, n_mels = one(True, False), one(0, 1, 5, 17, 40)
    chosen = {
        "n_fft": n_fft,
        "win_length": draw(st.integers(2, n_fft)),
        "hop_length": draw(st.integers(1, 150)),
        "win_align": one("center", "left"),
        "center": center,
        "centering": one("sample", "hop", "left"),
        "snip_edges": center or one(True, False),
        "pad_mode": one("reflect", "symmetric", "constant"),
        "lookahead": one(0, 1, 50),
        "drop_last": one(False, True),
        "min_samples": one(0, 0, 60, 900),
        "overlapping": one(False, True),
        "piece_samples": one(0, 0, 500),
        "input_scale": one(1.0, 3.0),
        "remove_dc": one(False, True),
        "preemphasis": one(0.0, 0.9),
        "preemphasis_scope": one("frame", "clip"),
        "window": one("hann", "hamming", "blackman", "povey", "rectangular"),
        "periodic": one(True, False),
        "window_rounding": one("exact", "torch", "numpy"),
        "precision": one("float32", "float64"),
        "float32_through": one("input", "preemphasis", "window"),
        "power": one(1.0, 2.0),
        "power_eps": one(0.0, 0.01),
        "n_mels": n_mels,
        "fmin": one(0.0, 310.0),
        "fmax": one(None, 5100.0),
        "mel_scale": one("slaney", "htk", "kaldi"),
        "norm": one("slaney", None),
        "log": one("ln", "log10", "db"),
        "log_offset": one(0.0, 0.1),
        "floor": 0.01,
        "scale": one(1.0, 0.25),
        "offset": one(0.0, 2.0),
        "scope": one("clip", "running", "chunk"),
        "chunk_frames": one(1, 7),
    }
    return Definition(
        **chosen
        | one(
            {},
            {"log": None},
            {"dynamic_range": 1.5, "relative": one(False, True)},
            {"normalize": one("deviation", "variance"), "normalize_eps": 0.1},
            {"n_mfcc": min(n_mels, 13), "lifter": one(0.0, 22.0), "use_energy": one(False, True)} if n_mels else {},
        )
    )


@settings(max_examples=300)
@given(definitions(), st.one_of(st.integers(0, 150), st.integers(0, 1600)), st.lists(st.integers(0, 1600), max_size=8))
def test_any_settings_follow_the_formula_and_stream_exactly(definition, samples, cuts):
    assume(definition.scope != "running" or samples < 300 * definition.hop_length)  # the formula is quadratic there
    frontend, clip = FrontEnd(definition), noise(samples, samples, 0.3) + np.float32(0.05)
    rows = frontend(clip)
    assert len(rows) == frontend.frame_count(samples)
    np.testing.assert_allclose(rows, formula(definition, clip), atol=5e-3, rtol=1e-4, strict=False)
    stream = frontend.two_pass_stream()
    parts = [*map(stream.push, np.split(clip, sorted(cuts))), stream.finish()]
    np.testing.assert_array_equal(np.concatenate([stream.revise(part) for part in parts]), rows)
    assert len(frontend.collate([rows, rows])["input_features"]) >= 2


@pytest.mark.parametrize(
    "chosen",
    [
        {"sr": 22050, "n_fft": 2048, "hop_length": 512, "n_mels": 128},
        {"sr": 44100, "n_fft": 1103, "hop_length": 441, "n_mels": 64, "fmin": 40, "fmax": 16000, "htk": True},
        {"sr": 8000, "n_fft": 375, "win_length": 200, "hop_length": 77, "n_mels": 23, "window": "hamming", "power": 1},
        {"sr": 16000, "n_fft": 512, "win_length": 401, "hop_length": 600, "n_mels": 40, "center": False, "norm": None},
    ],
)
def test_free_settings_match_librosa(chosen):
    import librosa

    ours = dict(chosen, sample_rate=chosen["sr"], mel_scale="htk" if "htk" in chosen else "slaney")
    frontend = melmill.frontend("mel", **{key: value for key, value in ours.items() if key not in ("sr", "htk")})
    clip = noise(12345)
    expected = np.log(librosa.feature.melspectrogram(y=clip, pad_mode="reflect", **chosen)).T
    np.testing.assert_allclose(frontend(clip), expected, atol=1e-4)


def test_presets_never_change():
    """Stores and models depend on these. Add to the file; edit it only where a preset was not its model's."""
    pinned = json.loads(Path(__file__).with_name("presets.json").read_text(encoding="utf-8"))
    assert {name: settings_dict(preset.definition) for name, preset in PRESETS.items()} == {
        name: pinned["mel"] | changes for name, changes in pinned.items()
    }


@pytest.mark.parametrize("name", PRESETS)
def test_settings_survive_json_and_text(name):
    definition = PRESETS[name].definition
    stored = json.loads(json.dumps(settings_dict(definition)))
    assert melmill.frontend("mel", **stored).definition == definition
    assert melmill.frontend("mel", **{key: str(value) for key, value in stored.items()}).definition == definition


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("wisper", {}, "did you mean 'whisper'"),
        ("openai/whisper-small", {}, "hf:openai/whisper-small"),
        ("mel", {"nfft": 512}, "did you mean 'n_fft'"),
        ("mel", {"n_fft": 1 << 20}, "n_fft.*16384"),
        ("mel", {"hop_length": 0}, "hop_length"),
        ("mel", {"win_length": 401}, "longer than n_fft"),
        ("mel", {"power": 3}, "power"),
        ("mel", {"fmin": 8000}, "below fmax"),
        ("mel", {"floor": 0}, "floor"),
        ("mel", {"floor": float("nan")}, "floor"),
        ("mel", {"snip_edges": False}, "center=false"),
        ("mel", {"piece_samples": 100}, "piece_samples"),
        ("mel", {"n_mfcc": 81}, "n_mfcc"),
        ("mel", {"use_energy": True}, "n_mfcc"),
        ("mel", {"tokens_key": "sizes"}, "token_rows"),
        ("mel", {"mask_key": "input_features"}, "must differ"),
        ("hifigan", {"sample_rate": 8000}, "fmax=8000 is above half"),
        ("whisper", {"log": None}, "need a logarithm"),
        ("whisper", {"normalize": "variance"}, "dynamic_range=none"),
        ("gemma4-raw", {"preemphasis": 0.9}, "preemphasis=0"),
    ],
)
def test_bad_settings_are_named(name, changes, message):
    with pytest.raises(SettingError, match=message):
        melmill.frontend(name, **changes)


def test_a_definition_made_by_hand_is_checked_too():
    with pytest.raises(SettingError, match="hop_length"):
        FrontEnd(msgspec.structs.replace(Definition(), hop_length=-160))


def test_empty_filters_draw_a_warning_but_no_preset_does(caplog):
    for name in PRESETS:
        melmill.frontend(name, resampler="soxr")
    assert not caplog.text
    melmill.frontend("mel", n_fft=64)
    assert "raise n_fft or lower n_mels" in caplog.text


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize(("n_fft", "scale"), [(64, "slaney"), (100, "slaney"), (128, "htk"), (201, "htk")])
def test_empty_filters_are_counted_as_in_librosas_bank(n_fft, scale, caplog):
    import librosa

    bank = librosa.filters.mel(sr=16000, n_fft=n_fft, n_mels=80, fmin=10, htk=scale == "htk")
    melmill.frontend("mel", n_fft=n_fft, fmin=10, mel_scale=scale)
    assert caplog.messages[0].startswith(f"{(~bank.any(axis=1)).sum()} of 80 ")
