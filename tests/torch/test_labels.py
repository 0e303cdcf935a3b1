import copy
import json
import re

import msgspec
import numpy as np
import pytest
import torch
from support import noise, write_audio

import melmill
from melmill.errors import ClipError, SettingError
from melmill.features.contract import Feature, Layout
from melmill.features.request import Request
from melmill.torch import Collate, Labels, loader


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    root = tmp_path_factory.mktemp("awkward")
    # With three tokens before it and one after, 444 bytes are all that Whisper takes.
    texts = {"fine": "a b", "full": "x" * 444, "wordy": "x" * 445, "mute": None, "long": "on and on", "exact": "Ab!"}
    for name in texts:
        write_audio(root / f"{name}.wav", noise({"long": 480_160, "exact": 480_000}.get(name, 8000)))
    rows = (json.dumps({"path": f"{name}.wav", "text": text}) for name, text in texts.items())
    (root / "list.jsonl").write_text("\n".join(rows))
    melmill.build(root / "list.jsonl", root / "store", ["whisper"])
    return melmill.open(root / "store")


def test_whispers_labels_are_its_tokenizers_in_each_clips_language(spoken, tokenizer):
    (batch,), reference = loader(spoken, max_clips=11, labels=tokenizer), copy.deepcopy(tokenizer)
    for text, language, labels in zip(batch["text"], batch["language"], batch["labels"].tolist(), strict=True):
        reference.set_prefix_tokens({"en-GB": "en", "German": "de"}[language], "transcribe")
        expected = reference(text).input_ids[1:]
        assert labels == expected + [-100] * (10 - len(expected))


def test_heard_text_is_labelled_in_the_language_that_was_heard(tmp_path, tokenizer):
    class Ear(Feature):
        gives_text, layout = True, Layout("text")

        def compute(self, item):
            return "" if item.clip.id == "silent" else "ja"

    for seed, name in enumerate(["heard", "silent", "written"]):
        write_audio(tmp_path / f"corpus/{name}.wav", noise(800, seed))
    (tmp_path / "corpus/written.txt").write_text("yes")
    ear = Request("ear", {}, Ear(msgspec.defstruct("Settings", [])()))
    melmill.build(
        tmp_path / "corpus", tmp_path / "store", [ear, melmill.feature(lambda seconds: "de", name="ear_language")]
    )
    english = copy.deepcopy(tokenizer)
    english.set_prefix_tokens("en")
    with pytest.raises(SettingError, match="such as silent, have no text"):
        loader(tmp_path / "store", max_clips=2, labels=english)
    (batch,) = loader(tmp_path / "store", max_clips=2, labels=english, where="trim(text) <> ''", shuffle=False)
    assert batch["text"] == ["ja", "yes"]
    assert tokenizer.convert_ids_to_tokens(batch["labels"][:, 0].tolist()) == ["<|de|>", "<|en|>"]


def test_the_masks_of_specaugment_fall_on_the_speech(spoken, tiny_whisper):
    model = tiny_whisper(apply_spec_augment=True, mask_time_prob=0.3).model.train()
    (batch,) = loader(spoken, max_clips=11)
    np.random.seed(0)
    masked = (model._mask_input_features(**batch["whisper"]) == 0).all(1)
    for frames, id in zip(masked, batch["id"], strict=True):
        end = -(-spoken.sample_count(id, "whisper") // 160)
        assert frames[:end].any() and not frames[end:].any()


def test_clips_whose_labels_would_be_wrong_are_refused_with_a_remedy_that_works(awkward, tokenizer, tiny_whisper):
    labels, store = Labels(tokenizer, language="en"), awkward
    for name, problem in ("mute", "no text"), ("long", "over the 30 s"), ("wordy", "more than the 448 tokens"):
        with pytest.raises(SettingError, match=f"1 of the .* such as {name}, .*{problem}") as refusal:
            loader(store, max_clips=4, labels=labels)
        where = re.search('where="(.*)"', str(refusal.value))
        store = store.select(where=where[1]) if where else store.select(max_seconds=30)
    (batch,) = loader(store, max_clips=4, labels=labels)
    assert sorted(batch["id"]) == ["exact", "fine", "full"] and batch["labels"].shape == (3, 448)
    assert tiny_whisper()(**batch["whisper"], labels=batch["labels"]).loss.isfinite()
    with pytest.raises(ClipError, match="long is longer"):
        labels.of_batch(Collate(awkward)([awkward["fine"], awkward["long"]]), [(awkward, "fine"), (awkward, "long")])


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {}, "language='en'"),
        ({"language": "deu"}, {}, "no language 'deu'"),
        ({"language": "en"}, {"crop_seconds": 0.1}, "whole text"),
        ({"language": "en", "column": "txt"}, {}, "mean 'text'"),
    ],
)
def test_what_labels_cannot_be_made_of_is_refused(awkward, tokenizer, settings, options, message):
    with pytest.raises(SettingError, match=message):
        loader(awkward.take(["fine"]), max_clips=1, labels=Labels(tokenizer, **settings), **options)


def test_a_ctc_model_trains_on_its_letters_and_never_on_unknown_ones(tmp_path):
    import transformers

    for name, text in {"a": "ab ba", "b": "B!"}.items():
        write_audio(tmp_path / f"corpus/{name}.wav", noise(4000 * len(text)))
        (tmp_path / f"corpus/{name}.txt").write_text(text)
    melmill.build(tmp_path / "corpus", tmp_path / "store", "w2v-bert:as=speech")
    store = melmill.open(tmp_path / "store")
    (tmp_path / "vocab.json").write_text(json.dumps({"<pad>": 0, "<unk>": 1, "|": 2, "a": 3, "b": 4}))
    letters = transformers.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json", bos_token=None, eos_token=None)
    with pytest.raises(SettingError, match="no token for '!B', as in b"):
        loader(store, max_clips=2, labels=letters)

    labels = Labels(letters, clean=lambda text: text.lower().strip("!"))
    (batch,) = loader(store, max_clips=2, labels=labels, shuffle=False)
    assert batch["labels"].tolist() == [[3, 4, 2, 4, 3], [4, -100, -100, -100, -100]]
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    model = transformers.Wav2Vec2BertForCTC(transformers.Wav2Vec2BertConfig(vocab_size=5, **sizes)).eval()
    with torch.no_grad():
        expected = model(**batch["speech"], labels=batch["labels"]).loss.item()
    args = transformers.TrainingArguments(tmp_path, use_cpu=True, max_steps=2, learning_rate=0.01, save_strategy="no")
    trainer = melmill.torch.Trainer(model, args, train_dataset=store, eval_dataset=store, labels=labels)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(expected)
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < expected
