import json
import re
import shutil

import numpy as np
import pytest
from support import EXAMPLES, noise, python, tone, write_audio

import melmill
from melmill.errors import SettingError
from melmill.features.recognition import engine
from melmill.features.recognition.conversion import converted
from melmill.features.recognition.model import find_model

TRANSCRIPT = "transcript:model=openai/whisper-tiny"
BRIDGE = "The old bridge has seven stone arches."  # linda/003, whose own text has "7"
COLUMNS = ["transcript_details", *(f"transcript{end}" for end in ("", "_confidence", "_language", "_disagreement"))]


def speech(id):
    return melmill.load(EXAMPLES / f"speech/{id}.flac", 16000)[0]


def text_of(id):
    return (EXAMPLES / f"speech/{id}.txt").read_text().strip()


def words(text):
    return re.findall(r"[a-z']+", text.lower())


def suspects(store, kind):
    return melmill.open(store, flags=kind).ids


@pytest.fixture(scope="module")
def built(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("heard")
    clips = {"right": speech("linda/003"), "wrong": speech("cori/002"), "quiet": speech("john/001") / 500}
    clips |= {"hiss": noise(48000), "hum": tone(48000, 220), "silence": np.zeros(16000), "click": noise(100)}
    for id, samples in clips.items():
        write_audio(root / f"corpus/{id}.wav", samples, subtype="FLOAT")
    rows = [{"path": f"{id}.wav", "language": "xx", "confidence": 7} for id in clips]
    rows[0]["text"], rows[1]["text"] = text_of("linda/003").upper(), text_of("john/003")
    (root / "corpus/clips.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert not melmill.build(root / "corpus", root / "store", f"{TRANSCRIPT},words=true").failed
    return root


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")


def test_one_request_gives_text_confidence_language_and_disagreement(built):
    store = melmill.open(built / "store")
    right, quiet = store["right"], store["quiet"]
    assert list(store.features) == COLUMNS
    assert right["transcript"] == BRIDGE and right["text"].isupper()
    assert (right["transcript_language"], right["transcript_disagreement"], right["language"]) == ("en", 0, "xx")
    assert 0.6 < right["transcript_confidence"] < 1 and store["wrong"]["transcript_disagreement"] > 0.8
    assert quiet["text"] == quiet["transcript"] and "wheel turns slowly" in quiet["text"]
    assert quiet["transcript_disagreement"] is None and store.statistics("transcript_disagreement").count == 2


def test_nothing_is_invented_and_suspects_say_so(built):
    store = melmill.open(built / "store")
    for id in ("hiss", "hum", "silence", "click"):
        assert (store[id]["transcript"], store[id]["text"], store[id]["transcript_language"]) == ("", None, None)
    assert sorted(suspects(built / "store", "no-speech")) == ["click", "hiss", "hum"]
    assert suspects(built / "store", "disagreement") == ["wrong"] and not suspects(built / "store", ["loop", "unsure"])


def test_a_person_overrules_the_recogniser(copy):
    melmill.decide(copy / "store", ["quiet", "hum"], text="Quite other words than those.")
    melmill.build(copy / "corpus", copy / "store", f"{TRANSCRIPT},words=true")
    assert melmill.open(copy / "store")["quiet"]["transcript_disagreement"] > 0.8
    assert sorted(suspects(copy / "store", ["disagreement", "no-speech"])) == ["click", "hiss", "wrong"]


def test_words_lie_where_the_synthesiser_put_them(built):
    from praatio import textgrid

    truth = textgrid.openTextgrid(EXAMPLES / "speech/linda/003.TextGrid", False).getTier("words").entries
    heard = melmill.open(built / "store")["right"]["transcript_details"]["words"]
    assert [words(each["word"])[0] for each in heard] == [each.label for each in truth]
    assert np.abs([a["end"] - b.end for a, b in zip(heard, truth, strict=True)]).mean() < 0.12
    assert all(0.05 < each["probability"] <= 1 for each in heard)


def test_a_value_does_not_depend_on_its_batch(built, tmp_path):
    melmill.build(built / "corpus/wrong.wav", tmp_path, f"{TRANSCRIPT},words=true,language=EN-gb,as=alone")
    assert melmill.open(tmp_path)[0]["alone_details"] == melmill.open(built / "store")["wrong"]["transcript_details"]
    assert melmill.remove(tmp_path, "alone_language").columns == ["alone_language"]


def test_an_edit_computes_only_the_disagreement_and_other_builds_leave_it(copy):
    manifest = copy / "corpus/clips.jsonl"
    manifest.write_text(manifest.read_text().replace(text_of("john/003"), text_of("cori/002")))
    summary = melmill.build(copy / "corpus", copy / "store", f"{TRANSCRIPT},words=true")
    assert {name: count for name, count in summary.computed.items() if count} == {"transcript_disagreement": 1}
    melmill.build(copy / "corpus", copy / "store", "audio")
    assert melmill.open(copy / "store")["wrong"]["transcript_disagreement"] < 0.3
    assert sorted(melmill.remove(copy / "store", "transcript").columns) == sorted(COLUMNS)
    assert list(melmill.open(copy / "store").features) == ["audio"]


def test_a_rerun_loads_no_model_and_asks_no_hub(copy):
    code = """
import sys, huggingface_hub, melmill
huggingface_hub.list_repo_files = lambda name: sys.exit("asked the hub")
summary = melmill.build(sys.argv[1] + "/corpus", sys.argv[1] + "/store", sys.argv[2])
print(sum(summary.computed.values()), *(name in sys.modules for name in ("ctranslate2", "onnxruntime", "torch")))
"""
    assert python(code, copy, f"{TRANSCRIPT},words=true").split() == ["0", "False", "False", "False"]


def test_float32_gives_what_transformers_does(tiny, tmp_path, monkeypatch):
    import torch
    import transformers

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # A fine-tune as trainers save it: in bfloat16, in shards, with a language of its own.
    model = transformers.WhisperForConditionalGeneration.from_pretrained(tiny, dtype=torch.bfloat16)
    processor = transformers.WhisperProcessor.from_pretrained(tiny)
    model.generation_config.language = "<|en|>"
    model.save_pretrained(tmp_path / "tuned", max_shard_size="50MB")
    asked = f"transcript:model={tmp_path / 'tuned'},precision=float32"
    source = write_audio(tmp_path / "clip.wav", samples := speech("john/002"), subtype="FLOAT")
    with pytest.raises(SettingError, match=r"lacks tokenizer\.json"):
        melmill.build(source, tmp_path / "store", asked)
    processor.save_pretrained(tmp_path / "tuned")
    melmill.build(source, tmp_path / "store", asked)
    mel = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    [expected] = processor.batch_decode(model.float().generate(mel, task="transcribe"), skip_special_tokens=True)
    assert melmill.open(tmp_path / "store")[0]["transcript"] == expected.strip()


def test_a_ctranslate2_folder_is_taken_as_it_is(built, tmp_path):
    folder = shutil.copytree(converted(find_model("openai/whisper-tiny"), "int8"), tmp_path / "model")
    melmill.build(built / "corpus/right.wav", tmp_path / "store", f"transcript:model={folder}")
    assert melmill.open(tmp_path / "store")[0]["transcript"] == BRIDGE


def test_an_english_only_model(tmp_path):
    try:
        asked = f"transcript:model={find_model('openai/whisper-tiny.en').name}"
    except SettingError as error:
        pytest.skip(str(error))
    melmill.build(EXAMPLES / "speech/linda/003.flac", tmp_path, asked)
    assert (melmill.open(tmp_path)[0]["transcript"], melmill.open(tmp_path)[0]["transcript_language"]) == (BRIDGE, "en")
    with pytest.raises(SettingError, match=r"choose from en$"):
        melmill.build(EXAMPLES / "speech/linda/003.flac", tmp_path, f"{asked},language=de")


def test_the_sound_of_a_stored_mel_is_understood(tiny, tmp_path):
    melmill.build(EXAMPLES / "speech/linda/003.flac", tmp_path / "mel", "whisper")
    source = write_audio(tmp_path / "sound.wav", *melmill.open(tmp_path / "mel").sound(0, "whisper"))
    melmill.build(source, tmp_path / "store", f"{TRANSCRIPT},language=en")
    assert words(melmill.open(tmp_path / "store")[0]["text"]) == words(BRIDGE)


def test_a_long_clip_is_heard_whole_whether_or_not_it_is_streamed(tiny, tmp_path, monkeypatch):
    ids = [f"{speaker}/00{n}" for speaker in ("linda", "john") for n in range(1, 5)]
    parts = [np.zeros(40 * 16000), *(np.pad(speech(id), (0, 12000)) for id in ids)]
    source = write_audio(tmp_path / "long.wav", samples := np.concatenate(parts))
    asked = f"{TRANSCRIPT},language=en,words=true"
    melmill.build(source, tmp_path / "whole", asked)
    monkeypatch.setattr("melmill.building.clipwork.LONG", 16000)
    melmill.build(source, tmp_path / "streamed", asked)
    whole, streamed = (melmill.open(tmp_path / name)[0]["transcript_details"] for name in ("whole", "streamed"))
    assert whole == streamed
    written, heard = words(" ".join(map(text_of, ids))), words(whole["text"])
    assert abs(len(heard) - len(written)) < 5 and sum(word in heard for word in written) > 0.85 * len(written)
    assert whole["words"][0]["start"] > 37 and whole["words"][-1]["end"] > len(samples) / 16000 - 1.5


@pytest.fixture
def scripted(tiny, tmp_path, monkeypatch):
    """Builds a clip whose every decoding gives what `tokens` does for a window's seconds, and the decoder's options."""

    def build(samples, tokens, log_probability=-0.1, odds=None, settings=",language=en"):
        def decode(self, states, codes, **search):
            return [engine.Decoded(tokens(seconds, search), log_probability, 0.0) for seconds in states]

        monkeypatch.setattr(engine.Engine, "encode", lambda self, window: window.seconds)
        monkeypatch.setattr(engine.Engine, "language_odds", lambda self, seconds: odds(seconds))
        monkeypatch.setattr(engine.Engine, "decode", decode)
        for number, clip in enumerate(samples):
            write_audio(tmp_path / f"corpus/{number}.wav", clip)
        assert not melmill.build(tmp_path / "corpus", tmp_path / "store", TRANSCRIPT + settings).failed
        return melmill.open(tmp_path / "store")

    return build


THE, A, TO, OF = 264, 257, 281, 295  # tokens


def test_a_loop_is_never_served(scripted):
    store = scripted([speech("cori/001")], lambda seconds, search: [THE, A] * 112)
    assert (store[0]["transcript"], store[0]["text"]) == ("", None)
    assert suspects(store.path, "loop") == ["0"] and not suspects(store.path, "no-speech")


def test_a_loop_is_tried_again(scripted):
    store = scripted([speech("cori/002")[:48000]], lambda seconds, search: [THE, A, TO] if search else [OF] * 60)
    assert store[0]["transcript"] == "the a to" and not suspects(store.path, "loop")


def test_a_real_loop_is_mended(tiny, tmp_path):
    """Told that this is German, the model says "die die Leute" until its tokens run out."""
    melmill.build(EXAMPLES / "speech/john/002.flac", tmp_path, f"{TRANSCRIPT},language=de")
    assert len(melmill.open(tmp_path)[0]["transcript"].split()) < 15


def test_a_person_may_repeat_a_word(scripted):
    assert scripted([speech("cori/002")[:48000]], lambda *_: [THE] * 12)[0]["transcript"].split() == ["the"] * 12


def test_a_window_with_too_many_tokens_is_heard_in_parts(scripted):
    lengths = []

    def tokens(seconds, search):
        count = min(round(40 * seconds), engine.MOST_TOKENS)
        lengths.extend([seconds] * (count < engine.MOST_TOKENS))
        return list(range(1000, 1000 + count))

    samples = np.concatenate([speech(f"cori/00{n}") for n in range(1, 5)])
    assert scripted([samples], tokens)[0]["transcript"] and sum(lengths) == pytest.approx(len(samples) / 16000)


def test_a_doubted_transcript_is_a_suspect(scripted):
    store = scripted([speech("cori/002")[:32000]], lambda *_: [THE, A, TO], log_probability=-1.2)
    assert store[0]["transcript_confidence"] == pytest.approx(0.301, abs=1e-3) and suspects(store.path, "unsure")


def test_a_short_clip_leans_to_the_corpus_language_and_a_long_one_does_not(scripted):
    def odds(seconds):
        return {"en": 0.7, "de": 0.1} if seconds < 2 else {"fr": 0.9, "de": 0.05} if seconds > 5 else {"de": 0.98}

    clips = [speech("cori/001")[:16000], speech("john/001")[:16000], np.tile(speech("john/002"), 3)]
    clips += [speech(f"linda/00{n}")[:48000] for n in range(1, 5)]
    store = scripted(clips, lambda *_: list(range(1000, 1020)), odds=odds, settings="")
    assert [clip["transcript_language"] for clip in store] == ["de", "de", "fr", "de", "de", "de", "de"]


def test_real_noise_gives_no_text(tiny, data, tmp_path):
    melmill.build(data / "noise", tmp_path, f"{TRANSCRIPT},language=en")
    assert [clip["transcript"] for clip in melmill.open(tmp_path)] == [""] * 4


def test_mistakes_are_named(tiny, tmp_path):
    with pytest.raises(SettingError, match=r"no language 'german'; choose from af, .* de, "):
        melmill.build(EXAMPLES / "speech", tmp_path / "store", f"{TRANSCRIPT},language=german")
    (tmp_path / "config.json").write_text('{"model_type": "hubert"}')
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(SettingError, match="not a Whisper model"):
        melmill.build(EXAMPLES / "speech", tmp_path / "store", f"transcript:model={tmp_path}")
