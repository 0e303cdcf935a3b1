import re
import runpy

import pytest
import soundfile
import soxr
from support import EXAMPLES

import melmill

transformers = pytest.importorskip("transformers")
NAME = "openai/whisper-tiny"


def test_the_example_goes_from_a_folder_to_a_score_and_carries_on(tmp_path, tokenizer, tiny_whisper):
    example = runpy.run_path(str(EXAMPLES / "whisper_training.py"))
    tiny_whisper().save_pretrained(tmp_path / "model")
    transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer).save_pretrained(tmp_path / "model")
    for steps in (1, 2):
        scores = example["fine_tune"](EXAMPLES / "speech/cori", tmp_path / "run", tmp_path / "model", "en", steps, 2)
        assert scores["eval_word_error_rate"] >= 1 and (tmp_path / f"run/checkpoint-{steps}").is_dir()
    assert example["word_errors"]("kitten", "sitting") == 3


def test_predictions_are_those_through_transformers_own_processor(tmp_path):
    try:
        processor = transformers.AutoProcessor.from_pretrained(NAME, language="english", task="transcribe")
        model = transformers.WhisperForConditionalGeneration.from_pretrained(NAME)
    except OSError:
        pytest.skip(f"cannot download {NAME}")
    melmill.build(EXAMPLES / "speech/john", tmp_path / "store", ["whisper"])
    store = melmill.open(tmp_path / "store")[1:2]
    args = transformers.Seq2SeqTrainingArguments(tmp_path, use_cpu=True, predict_with_generate=True)
    result = melmill.torch.Seq2SeqTrainer(model, args, processing_class=processor).predict(store)

    clip = soxr.resample(*soundfile.read(store.source_path(0), dtype="float32"), 16000)
    tokens = model.generate(**processor(clip, sampling_rate=16000, return_tensors="pt"), language="en")
    heard = processor.decode(result.predictions[0], skip_special_tokens=True)
    assert heard == processor.decode(tokens[0], skip_special_tokens=True)
    assert re.findall(r"\w+", heard.lower()) == re.findall(r"\w+", store[0]["text"].lower())
    expected = processor.tokenizer(store[0]["text"]).input_ids
    assert expected[0] == model.config.decoder_start_token_id and len(expected) > 5
    assert result.label_ids[0, : len(expected) - 1].tolist() == expected[1:]
