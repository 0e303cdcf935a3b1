"""Front ends read from a model's settings, against the extractor that transformers loads from the same folder."""

import json
import warnings
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from references import REFERENCES, extractor
from support import EXAMPLES, noise, python, run

import melmill
from melmill.errors import ClipError, MissingExtraError, SettingError
from melmill.features.catalog import make_feature
from melmill.features.frontend import hub
from melmill.features.frontend.hub_extractors import EXTRACTORS
from melmill.features.frontend.presets import PRESETS
from melmill.features.request import parse_request

WHISPER, GEMMA3N, GEMMA4, UNIFIED, PARAKEET, PHI4, GRANITE, SEAMLESS, AST, SPEECHT5, WAV2VEC2 = EXTRACTORS
FRAMES = {"sampling_rate": 24000, "n_fft": 1024, "win_length": 600, "hop_length": 240}
GEMMA = {"feature_size": 64, "sampling_rate": 22050, "frame_length_ms": 25, "hop_length_ms": 12.5}
GEMMA |= {"min_frequency": 60, "max_frequency": 7000, "preemphasis": 0.9, "input_scale_factor": 4, "mel_floor": 1e-4}
CHANGED = [
    (WHISPER, {"feature_size": 64, "sampling_rate": 24000, "n_fft": 512, "hop_length": 250, "chunk_length": 2}),
    (WHISPER, {"chunk_length": 3, "return_attention_mask": True, "n_samples": 480000, "mel_filters": [[0.0]]}),
    (GEMMA3N, GEMMA | {"fft_overdrive": False}),
    (GEMMA3N, {"preemphasis": 0, "preemphasis_htk_flavor": False}),
    (GEMMA4, GEMMA | {"fft_overdrive": True}),
    (GEMMA4, {"preemphasis": 0.97, "mel_floor": 0.01}),
    (UNIFIED, {"audio_samples_per_token": 320, "feature_size": 320, "padding_value": 2.0, "sampling_rate": 8000}),
    (PARAKEET, FRAMES | {"feature_size": 128, "preemphasis": 0.9}),
    (PARAKEET, {"preemphasis": None, "win_length": 401}),
    (PHI4, FRAMES | {"feature_size": 40, "preemphasis": 0.5, "mel_min_frequency": 50, "mel_max_frequency": 7000}),
    (PHI4, {"audio_compression_rate": 4, "audio_downsample_rate": 3}),
    (SEAMLESS, {"num_mel_bins": 40, "feature_size": 40, "padding_value": 1, "sampling_rate": 22050}),
    (SEAMLESS, {"return_attention_mask": False, "language_code": ["__eng__"]}),
    (AST, {"num_mel_bins": 64, "max_length": 128, "mean": -6.8, "std": 5.5, "padding_value": 3}),
    (AST, {"do_normalize": False, "return_attention_mask": True}),
    (SPEECHT5, {"num_mel_bins": 40, "hop_length": 10, "win_length": 25, "fmin": 0, "fmax": 8000, "mel_floor": 1e-3}),
    (SPEECHT5, {"sampling_rate": 22050, "win_function": "hamming", "padding_value": -1, "do_normalize": True}),
    (SPEECHT5, {"win_function": "povey", "return_attention_mask": False, "reduction_factor": 2}),
    (SPEECHT5, {"win_function": "boxcar", "frame_signal_scale": 1.0}),
    (WAV2VEC2, {"return_attention_mask": True, "padding_value": 1.0, "sampling_rate": 8000}),
    (WAV2VEC2, {"do_normalize": False}),
]


def model(folder, kind=WHISPER, **settings):
    (folder / "preprocessor_config.json").write_text(json.dumps({"feature_extractor_type": kind, **settings}))
    return folder


def clips(rate):
    paths = [EXAMPLES / "speech" / speaker / "002.flac" for speaker in ("linda", "john")]
    return [melmill.load(path, rate)[0][:size] for path, size in zip(paths, (20_001, 9_000), strict=True)]


def refusal(folder):
    with pytest.raises(SettingError) as caught:
        melmill.frontend(folder)
    assert str(folder) in str(caught.value)
    return str(caught.value).replace(str(folder), "")


def test_every_extractor_that_a_preset_reproduces_is_read():
    used = {reference.source for reference in REFERENCES.values() if reference.batch}
    assert used | {GRANITE} == set(EXTRACTORS) == {kind for kind, _ in CHANGED} | {GRANITE}


@pytest.mark.parametrize("kind", EXTRACTORS)
def test_default_settings_give_the_preset(kind, tmp_path):
    preset = PRESETS[EXTRACTORS[kind].preset].definition
    assert melmill.frontend(model(tmp_path, kind)).definition == preset
    if kind != GRANITE:  # it cannot be built without torchaudio
        extractor(kind).save_pretrained(tmp_path)
        assert melmill.frontend(f"hf:{tmp_path}").definition == preset


@pytest.mark.parametrize(("kind", "settings"), CHANGED)
def test_changed_settings_give_the_extractors_batch(kind, settings, tmp_path):
    import transformers

    frontend = melmill.frontend(model(tmp_path, kind, **settings))
    audio = clips(frontend.sample_rate)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about empty filters
        theirs = getattr(transformers, kind).from_pretrained(tmp_path)
        options = {"sampling_rate": theirs.sampling_rate, "return_tensors": "pt" if kind in (PARAKEET, PHI4) else "np"}
        if kind == WHISPER:  # as the processors that ask for a mask call it
            options["return_attention_mask"] = theirs.return_attention_mask
        if kind == WAV2VEC2:
            options["padding"] = True
        expected = theirs(audio_target=audio, padding=True, **options) if kind == SPEECHT5 else theirs(audio, **options)
    batch = frontend.collate(map(frontend, audio))
    assert frontend.sample_rate == theirs.sampling_rate and list(batch) == list(expected)
    for key, value in batch.items():
        wanted = np.asarray(expected[key])
        assert (value.shape, value.dtype) == (wanted.shape, wanted.dtype)
        kept = batch["audio_attention_mask"] if key == "audio_input_features" else ...  # Phi-4 leaves scraps
        np.testing.assert_allclose(value[kept], wanted[kept], atol=2e-3, rtol=0)


def test_granite_with_changed_settings(tmp_path, monkeypatch):
    """The extractor itself, with librosa's equal of the one transform that it takes from torchaudio."""
    import librosa
    import torch

    def transform(sample_rate, **sizes):
        def mel(batch):
            options = {"sr": sample_rate, "htk": True, "norm": None, "pad_mode": "reflect"}
            return torch.from_numpy(librosa.feature.melspectrogram(y=batch.numpy(), **options, **sizes))

        return SimpleNamespace(to=lambda device: mel)

    module = import_module("transformers.models.granite_speech.feature_extraction_granite_speech")
    monkeypatch.setattr(module, "requires_backends", lambda *_: None)
    stand_in = SimpleNamespace(transforms=SimpleNamespace(MelSpectrogram=transform))
    monkeypatch.setattr(module, "torchaudio", stand_in, raising=False)
    settings = FRAMES | {"n_mels": 64, "projector_window_size": 12, "projector_downsample_rate": 3}
    theirs = module.GraniteSpeechFeatureExtractor(**settings)
    frontend = melmill.frontend(model(tmp_path, GRANITE, **settings, melspec_kwargs=theirs.melspec_kwargs))
    clip = clips(24000)[0]
    batch, expected = frontend.collate([frontend(clip)]), theirs([clip])
    assert list(batch) == list(expected)
    for key, value in batch.items():
        np.testing.assert_allclose(value, np.asarray(expected[key]), atol=2e-3, rtol=0)


def test_an_image_processors_settings_may_share_the_file(tmp_path):
    audio = {"feature_size": 128, "chunk_length": 300, "return_attention_mask": True}
    image = {"image_mean": [0.5] * 3, "max_pixels": 12845056, "patch_size": 14}
    model(tmp_path, **audio, **image, image_processor_type="Qwen2VLImageProcessor")
    assert melmill.frontend(tmp_path).definition == PRESETS["qwen-omni"].definition
    assert "image_mean, max_pixels, patch_size" in refusal(model(tmp_path, **audio, **image))


@pytest.mark.parametrize("key", ["feature_extractor", "audio_processor"])
def test_settings_nested_in_a_processors_come_first(key, tmp_path):
    import transformers

    processor = model(tmp_path, feature_size=40) / "processor_config.json"
    processor.write_text(json.dumps({"audio_seq_length": 188}))
    assert melmill.frontend(tmp_path).width == 40
    processor.write_text(json.dumps({key: {"feature_extractor_type": WHISPER, "feature_size": 64}}), "utf-8-sig")
    assert melmill.frontend(tmp_path).width == 64
    processor.write_text(processor.read_text("utf-8-sig"))
    assert transformers.WhisperFeatureExtractor.from_pretrained(tmp_path).feature_size == 64


@pytest.mark.parametrize(
    ("kind", "settings", "named"),
    [
        ("ClapFeatureExtractor", {}, "ClapFeatureExtractor"),
        (WAV2VEC2, {"feature_size": 2}, "feature_size"),
        (None, {}, "feature_extractor_type"),
        (WHISPER, {"auto_map": {"AutoFeatureExtractor": "mine.Extractor"}}, "auto_map"),
        (WHISPER, {"global_log_mel_max": 1.5}, "global_log_mel_max"),
        (WHISPER, {"do_normalize": True}, "do_normalize"),
        (WHISPER, {"padding_side": "left"}, "padding_side"),
        (WHISPER, {"padding_value": 0.5}, "padding_value"),
        (WHISPER, {"n_fft": 401}, "n_fft"),
        (WHISPER, {"n_fft": 2**18}, "n_fft"),
        (WHISPER, {"feature_size": 0}, "feature_size"),
        (WHISPER, {"hop_length": "ten"}, "hop_length"),
        (WHISPER, {"sampling_rate": 8000}, "sampling_rate"),
        (GEMMA4, {"per_bin_mean": [0.1] * 128}, "per_bin_mean"),
        (GEMMA3N, {"per_bin_stddev": [2.0] * 128}, "per_bin_stddev"),
        (GEMMA3N, {"preemphasis_htk_flavor": False}, "preemphasis_htk_flavor"),
        (GEMMA4, {"frame_length": 400}, "frame_length_ms"),
        (GRANITE, {"melspec_kwargs": {"n_mels": 64}}, "melspec_kwargs.n_mels"),
        (PHI4, {"audio_feat_stride": 2}, "audio_feat_stride"),
        (SEAMLESS, {"stride": 4}, "stride"),
        (AST, {"sampling_rate": 32000}, "sampling_rate"),
        (AST, {"std": 0}, "std"),
        (SPEECHT5, {"win_function": "kaiser"}, "win_function"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(kind, settings, named, tmp_path):
    assert named in refusal(model(tmp_path, kind, **settings))


def test_dither_is_refused_with_the_same_front_end_without_it(tmp_path):
    message = refusal(model(tmp_path, GEMMA4, dither=1e-4, **GEMMA))
    assert "dither=0.0001" in message
    request = parse_request(message.split()[-1])
    without = melmill.frontend(model(tmp_path, GEMMA4, **GEMMA))
    assert make_feature(request.name, request.settings).settings == without.definition


def processed(name, folder, audio):
    """The audio part of a real processor's batch, with the processor's own options. No tokenizer is needed."""
    import transformers

    kind = getattr(transformers, name)
    processor = object.__new__(kind)
    processor.feature_extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    processor.max_audio_len, processor.n_window, processor.replace_audio_token = 600, 50, lambda *_, **__: ""
    options = kind.audio_kwargs | {"sampling_rate": 16000, "return_tensors": "pt"}
    if name == "VoxtralProcessor":
        return {"input_features": processor._retrieve_input_features(audio, **options).numpy()}
    batch = processor._process_audio(audio, **options)[0]
    return {key: value.numpy() for key, value in batch.items() if key != "num_audio_tokens"}


def assert_same_batch(batch, expected):
    assert set(batch) - {"clip_index"} == set(expected)
    for key, wanted in expected.items():
        np.testing.assert_allclose(np.asarray(batch[key]), wanted, atol=2e-3, rtol=0, strict=True)


@pytest.mark.parametrize(
    ("name", "lengths", "items"),
    [
        ("VoxtralProcessor", [9000, 480_000, 480_001, 500_123, 959_990], [0, 1, 2, 2, 3, 3, 4, 4]),
        ("AudioFlamingo3Processor", [9000, 480_001, 500_123], [0, 1, 1, 2, 2]),
        ("GlmAsrProcessor", [500_123], [0, 0]),
        ("MusicFlamingoProcessor", [500_123], [0, 0]),
        ("Qwen2AudioProcessor", [9000, 20_001], []),
    ],
)
def test_a_processors_own_padding_and_cuts_are_followed(name, lengths, items, tmp_path):
    import torch

    from melmill.torch import FrontEnd

    frontend = melmill.frontend(model(tmp_path, processor_class=name, feature_size=128))
    audio = [noise(n, n) * np.geomspace(1, 1e-5, n, dtype=np.float32) for n in lengths]  # the end meets the floor
    audio[-1] = audio[-1][::-1].copy()
    batch, expected = frontend.collate(map(frontend, audio)), processed(name, tmp_path, audio)
    assert list(batch.get("clip_index", [])) == items
    assert_same_batch(batch, expected)
    padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(clip) for clip in audio], batch_first=True)
    assert_same_batch(FrontEnd(tmp_path).inputs(padded, lengths), expected)
    stream = frontend.two_pass_stream()
    rows = np.concatenate([*map(stream.push, np.array_split(audio[-1], 7)), stream.finish()])
    np.testing.assert_array_equal(stream.revise(rows), frontend(audio[-1]))


@pytest.mark.parametrize(("name", "seconds"), [("Qwen2AudioProcessor", 30), ("GlmAsrProcessor", 60)])
def test_a_clip_that_the_processor_would_cut_short_is_refused(name, seconds, tmp_path):
    (tmp_path / "processor_config.json").write_text(json.dumps({"processor_class": name, "max_audio_len": 70}))
    frontend = melmill.frontend(model(tmp_path))
    frontend.collate([frontend(noise(seconds * 16000))])
    with pytest.raises(ClipError, match="too long"):
        frontend.collate([frontend(noise(seconds * 16000 + 1))])


def test_qwen3_omni_is_refused_with_what_it_gives_a_clip_alone(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen3_omni_moe"}))
    request = parse_request(refusal(model(tmp_path, feature_size=128)).split()[-1])
    frontend = melmill.frontend(request.name, **request.settings)
    for clip in clips(16000):
        assert_same_batch(frontend.collate([frontend(clip)]), processed("Qwen3OmniMoeProcessor", tmp_path, [clip]))


def test_other_processors(tmp_path):
    assert refusal(model(tmp_path, processor_class="UltravoxProcessor", feature_size=128)).endswith("-f whisper-v3")
    for name, preset, settings in [
        ("WhisperProcessor", "whisper", {}),
        ("Qwen2_5OmniProcessor", "qwen-omni", {"feature_size": 128, "chunk_length": 300}),
    ]:
        assert (
            melmill.frontend(model(tmp_path, processor_class=name, **settings)).definition == PRESETS[preset].definition
        )


def test_a_folder_without_usable_settings(tmp_path):
    assert "no preprocessor_config.json" in refusal(tmp_path)
    assert "does not exist" in refusal(tmp_path / "missing")
    for text, problem in ("{", "must be JSON"), ("[]", "not a JSON object"):
        (tmp_path / "preprocessor_config.json").write_text(text)
        assert problem in refusal(tmp_path)
    assert "is a file" in refusal(tmp_path / "preprocessor_config.json")
    with pytest.raises(SettingError, match="needs a model's name"):
        melmill.frontend("hf:")
    with pytest.raises(SettingError, match="neither a folder nor a name"):
        melmill.frontend(f"hf:{tmp_path}/missing")


def test_only_the_hub_needs_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr("melmill.extras.find_spec", lambda name: None)
    assert melmill.frontend(f"hf:{model(tmp_path)}").width == 80
    with pytest.raises(MissingExtraError, match=r"\[hub\]"):
        melmill.frontend("hf:someone/something")


def test_nothing_heavy_is_imported(tmp_path):
    code = "import melmill, sys; melmill.frontend(sys.argv[1]); print({'torch', 'transformers'} & set(sys.modules))"
    assert python(code, model(tmp_path)).strip() == "set()"


def test_a_build_follows_the_models_settings(tmp_path):
    spec, store = f"hf:{tmp_path}:as=mel", tmp_path / "store"
    clip = melmill.load(EXAMPLES / "speech/john/001.flac", 16000)[0]
    for bands in 64, 40:
        model(tmp_path, feature_size=bands, chunk_length=5)
        assert run("build", EXAMPLES / "speech/john", store, "-f", spec).exit_code == 0
        opened = melmill.open(store)
        batch = opened.frontend("mel").collate([opened["001"]["mel"]])
        expected = extractor(WHISPER, feature_size=bands, chunk_length=5)(clip, sampling_rate=16000)
        np.testing.assert_allclose(batch["input_features"], expected["input_features"], atol=2e-3, rtol=0)


def test_a_model_on_the_hub():
    try:
        hub._fetch("openai/whisper-small")
    except SettingError:
        pytest.skip("the hub cannot be reached")
    assert melmill.frontend("hf:openai/whisper-small").definition == PRESETS["whisper"].definition
