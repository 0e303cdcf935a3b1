"""`for_transformers()` against transformers' own extractors, and in the places where those go."""

import json
import pickle
import warnings

import numpy as np
import pytest
import torch
import transformers
from references import REFERENCES, extractor
from support import EXAMPLES, noise

import melmill
from melmill.errors import ClipError, SettingError
from melmill.features.frontend.extractor import FrontEnd

OWN = {
    "whisper": ("WhisperFeatureExtractor", {}),
    "whisper-v3": ("WhisperFeatureExtractor", {"feature_size": 128}),
    "gemma4": ("Gemma4AudioFeatureExtractor", {}),
    "gemma4-raw": ("Gemma4UnifiedAudioFeatureExtractor", {}),
    "gemma3n": ("Gemma3nAudioFeatureExtractor", {}),
    "parakeet": ("ParakeetFeatureExtractor", {}),
    "w2v-bert": ("SeamlessM4TFeatureExtractor", {}),
    "ast": ("ASTFeatureExtractor", {}),
    "phi4": ("Phi4MultimodalFeatureExtractor", {}),
    "speecht5": ("SpeechT5FeatureExtractor", {}),
    "wav2vec2": ("Wav2Vec2FeatureExtractor", {"return_attention_mask": True}),
    "wav2vec2-base": ("Wav2Vec2FeatureExtractor", {}),
    "wavlm-base": ("Wav2Vec2FeatureExtractor", {"return_attention_mask": True, "do_normalize": False}),
}
CLIPS = [noise(20_001), noise(7777, 1) / 10]
PT = {"sampling_rate": 16000, "return_tensors": "pt"}


def same(ours, theirs):
    assert list(ours) == list(theirs)
    for key, expected in theirs.items():
        assert type(ours[key]) is type(expected)
        for got, wanted in zip(ours[key], expected, strict=True):
            got, wanted = np.asarray(got), np.asarray(wanted)
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), key
            np.testing.assert_allclose(got, wanted, atol=2e-3, rtol=0)


def loaded(folder):
    with warnings.catch_warnings(action="ignore"):  # about empty filters
        plain = transformers.AutoFeatureExtractor.from_pretrained(folder)
    assert type(plain).__module__.startswith("transformers.")
    return plain


@pytest.mark.parametrize("name", OWN)
def test_each_preset_gives_what_its_extractor_does_and_saves_as_it(name, tmp_path):
    ours = pickle.loads(pickle.dumps(melmill.frontend(name).for_transformers()))
    theirs = extractor(OWN[name][0], **OWN[name][1])
    assert isinstance(ours, type(theirs))

    def call(made, clips=CLIPS, **options):
        return made(audio_target=clips, **options) if name == "speecht5" else made(clips, **options)

    limit = {"gemma4-raw": 20, "w2v-bert": 100, "speecht5": 50}.get(name, 9600)  # the first three count frames
    cut = {"padding": "max_length", "max_length": limit, "truncation": True, "return_attention_mask": True}
    short = [clip[:limit] for clip in CLIPS] if name in ("parakeet", "phi4") else CLIPS  # theirs count before cutting
    same(call(ours, CLIPS[:1], sampling_rate=16000), call(theirs, CLIPS[:1], sampling_rate=16000))
    same(call(ours, padding=True, **PT), call(theirs, padding=True, **PT))
    if name != "ast":
        same(call(ours, **cut, **PT), call(theirs, short, **cut, **PT))

    ours.save_pretrained(tmp_path)
    assert "melmill" not in (tmp_path / "preprocessor_config.json").read_text()
    same(call(ours, padding=True, **PT), call(loaded(tmp_path), padding=True, **PT))
    assert melmill.frontend(tmp_path).definition == melmill.frontend(name).definition


def test_no_preset_with_an_extractor_is_left_out():
    assert {name for name, reference in REFERENCES.items() if reference.batch} == {*OWN, "qwen-omni"}
    assert melmill.frontend("qwen-omni").for_transformers().n_samples == 300 * 16000


@pytest.mark.parametrize("name", [name for name in OWN if not name.startswith(("wav", "gemma4-raw"))])
def test_the_kernel_does_the_work(name, monkeypatch):
    """The stand-ins replace private methods, and would still be right, but slow, if those were renamed."""
    calls, plain = [], FrontEnd.__call__
    monkeypatch.setattr(FrontEnd, "__call__", lambda *arguments: calls.append(1) or plain(*arguments))
    melmill.frontend(name).for_transformers()(**{"audio_target" if name == "speecht5" else "raw_speech": CLIPS[0]})
    assert calls


def test_granite_needs_no_torchaudio(tmp_path):
    ours = melmill.frontend("granite").for_transformers()
    batch, rows = ours(CLIPS[0], device="cpu"), REFERENCES["granite"].rows(CLIPS[0])
    np.testing.assert_allclose(batch["input_features"][0], rows.reshape(63, 160), atol=2e-3)
    assert batch["audio_embed_sizes"] == ours._get_num_audio_features([20_001]) == [15]
    ours.save_pretrained(tmp_path)
    assert melmill.frontend(tmp_path).definition == melmill.frontend("granite").definition


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Gemma4AudioFeatureExtractor", {"frame_length_ms": 25.0625, "hop_length_ms": 12.5, "mel_floor": 0.01}),
        ("Phi4MultimodalFeatureExtractor", {"mel_max_frequency": 7000}),
        ("ASTFeatureExtractor", {"mean": -6.8, "std": 5.5, "max_length": 128}),
        ("SpeechT5FeatureExtractor", {"do_normalize": True}),
        ("WhisperFeatureExtractor", {"chunk_length": 2, "processor_class": "Qwen2AudioProcessor"}),
    ],
)
def test_a_models_own_settings_are_used_and_saved(kind, settings, tmp_path):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"feature_extractor_type": kind} | settings))
    ours, expected = melmill.frontend(tmp_path).for_transformers(), loaded(tmp_path)(CLIPS, padding=True, **PT)
    ours.save_pretrained(tmp_path / "again")
    for made in ours, loaded(tmp_path / "again"), type(ours).from_pretrained(tmp_path / "again"):
        same(made(CLIPS, padding=True, **PT), expected)


def test_a_changed_preset_is_matched_or_refused():
    ours = melmill.frontend("parakeet", n_mels=128, resampler="sinc").for_transformers()
    same(ours(CLIPS, **PT), extractor("ParakeetFeatureExtractor", feature_size=128)(CLIPS, **PT))
    for name, settings in ("whisper", {"fmin": 50}), ("whisper-causal", {}), ("dialogue", {}), ("kaldi", {}):
        with pytest.raises(SettingError, match="transformers has no extractor"):
            melmill.frontend(name, **settings).for_transformers()


def test_every_form_of_a_batch():
    ours, square = melmill.frontend("whisper").for_transformers(), np.stack([noise(3000), noise(3000, 1)])
    expected = extractor("WhisperFeatureExtractor")(square, **PT)
    for form in square.astype(float), square.tolist(), torch.tensor(square), list(torch.tensor(square)), tuple(square):
        same(ours(form, **PT), expected)
        np.testing.assert_allclose(ours(form[1], **PT).input_features, expected.input_features[1:], atol=2e-3)


@pytest.mark.parametrize(
    ("name", "audio", "options", "message"),
    [
        *((name, CLIPS[0], {"sampling_rate": 8000}, "melmill.resample") for name in ("whisper", "gemma4", "granite")),
        ("whisper", CLIPS[0], {"return_tensor": "pt"}, "did you mean 'return_tensors'"),
        ("parakeet", CLIPS[0], {"do_normalize": False}, "cannot honour do_normalize"),
        ("ast", CLIPS[0], {"max_length": 100}, "max_length"),
        ("wav2vec2", np.ones(500, np.int16), {}, "32768"),
        ("whisper", np.zeros((5000, 2)), {}, "has channels"),
        ("whisper", [], {}, "not empty"),
        ("whisper", "speech.wav", {}, "melmill.load"),
    ],
)
def test_what_cannot_be_honoured_is_refused(name, audio, options, message):
    with pytest.raises(SettingError, match=message):
        melmill.frontend(name).for_transformers()(audio, **options)


@pytest.mark.parametrize(("name", "longest"), [("whisper", 480_000), ("gemma3n", 480_000), ("ast", 164_239)])
def test_a_clip_is_cut_only_when_asked(name, longest):
    frontend, clip = melmill.frontend(name), noise(longest + 1)
    expected = extractor(OWN[name][0])(clip, **PT)
    with pytest.raises(ClipError, match=r"too long.*truncation=True"):
        frontend.for_transformers()(clip, **PT)
    same(frontend.for_transformers()(clip[:-1], **PT), expected)
    same(frontend.for_transformers()(clip, truncation=True, **PT), expected)
    same(pickle.loads(pickle.dumps(frontend.for_transformers(truncation=True)))(clip, **PT), expected)


@pytest.mark.parametrize("name", ["whisper", "wav2vec2"])
def test_datasets_map_and_then_a_collators_pad(name):
    import datasets

    def padded(made):
        key = made.model_input_names[0]
        table = datasets.Dataset.from_dict({"audio": [clip.tolist() for clip in CLIPS]})
        mapped = table.map(lambda row: {key: made(row["audio"], sampling_rate=16000)[key][0]}).with_format("numpy")
        return made.pad([{key: row[key]} for row in mapped], return_tensors="pt")

    ours = melmill.frontend(name).for_transformers()
    before = datasets.fingerprint.Hasher.hash(ours)
    same(padded(ours), padded(extractor(OWN[name][0], **OWN[name][1])))
    assert datasets.fingerprint.Hasher.hash(ours) == before  # or the map's cache would never be found again


def test_audio_classification_and_trainers_checkpoint(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model = transformers.ASTForAudioClassification(transformers.ASTConfig(**sizes, initializer_range=0.3)).eval()
    ours = melmill.frontend("ast").for_transformers()
    arguments = transformers.TrainingArguments(tmp_path, report_to=[])
    transformers.Trainer(model, arguments, processing_class=ours).save_model()
    got = transformers.pipeline("audio-classification", model=model, feature_extractor=ours)(CLIPS[0])
    with warnings.catch_warnings(action="ignore"):
        expected = transformers.pipeline("audio-classification", model=str(tmp_path))(CLIPS[0])
    assert [each["score"] for each in got] == pytest.approx([each["score"] for each in expected], abs=1e-4)


def speech(count):
    return np.concatenate([melmill.load(path, 16000)[0] for path in sorted(EXAMPLES.glob("speech/*/*.flac"))[:count]])


def recogniser(model, **options):
    try:
        return transformers.pipeline("automatic-speech-recognition", model=model, **options)
    except OSError:
        pytest.skip(f"needs {model} from the hub")


def test_whisper_in_its_processor_and_pipeline(tmp_path):
    theirs = recogniser("openai/whisper-tiny")
    made = melmill.frontend("hf:openai/whisper-tiny").for_transformers()
    ours = recogniser(theirs.model, tokenizer=theirs.tokenizer, feature_extractor=made)
    options = {"return_timestamps": True, "generate_kwargs": {"language": "en", "num_beams": 1, "max_new_tokens": 24}}
    long = np.concatenate([np.pad(speech(1), (0, 480_000))[:480_000], speech(2)[-40_000:]])
    assert ours.feature_extractor is made
    for more in {}, {"chunk_length_s": 30}:
        result = ours(long, **options, **more)
        assert result == theirs(long, **options, **more) and len(result["text"].split()) > 6

    processor = transformers.WhisperProcessor(feature_extractor=made, tokenizer=theirs.tokenizer)
    processor.save_pretrained(tmp_path)
    plain = transformers.WhisperProcessor.from_pretrained(tmp_path)
    assert type(plain.feature_extractor) is transformers.WhisperFeatureExtractor
    same(processor(CLIPS, text=["a", "b"], **PT), plain(CLIPS, text=["a", "b"], **PT))


def test_wav2vec2_in_its_processor_and_pipeline():
    theirs, clip = recogniser("facebook/wav2vec2-base-960h"), speech(1)
    frontend = melmill.frontend("hf:facebook/wav2vec2-base-960h")  # its files name no extractor
    assert frontend.definition == melmill.frontend("wav2vec2-base").definition
    processor = transformers.Wav2Vec2Processor(frontend.for_transformers(), theirs.tokenizer)
    ours = recogniser(theirs.model, tokenizer=theirs.tokenizer, feature_extractor=processor.feature_extractor)
    options = {"chunk_length_s": 2, "return_timestamps": "word"}
    result = ours(clip, **options)
    assert result == theirs(clip, **options) and len(result["chunks"]) > 3
    same(processor(audio=CLIPS, padding=True, **PT), theirs.feature_extractor(CLIPS, padding=True, **PT))


def test_the_waveform_front_end_from_a_build_to_a_batch(tmp_path):
    melmill.build(EXAMPLES / "speech/linda", tmp_path / "store", ["wav2vec2"])
    batch = next(iter(melmill.torch.loader(tmp_path / "store", batch_seconds=100)))
    clips = [melmill.load(EXAMPLES / f"speech/linda/{id}.flac", 16000)[0] for id in batch["id"]]
    same(
        batch["wav2vec2"], extractor("Wav2Vec2FeatureExtractor", return_attention_mask=True)(clips, padding=True, **PT)
    )
