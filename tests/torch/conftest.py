"""Real models of transformers, very small and with random weights, and a corpus for them."""

import json
import sys
from pathlib import Path

import pytest
import torch
from support import noise, write_audio

import melmill

WORDS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"]


@pytest.fixture(autouse=True)
def forget_accelerate():
    """It keeps its first settings for the whole process, and forked ranks would inherit them."""
    yield
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
        state.GradientState._reset_state()


@pytest.fixture(scope="session")
def spoken(tmp_path_factory):
    """Eleven clips, each called by its text, in English and German by turns."""
    root = tmp_path_factory.mktemp("spoken")
    rows = []
    for n, word in enumerate(WORDS):
        write_audio(root / f"{word}.wav", noise(8000 + 1500 * (n * 4 % 11), n))
        rows.append({"path": f"{word}.wav", "text": word, "language": ["en-GB", "German"][n % 2], "label": n % 3})
    (root / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    melmill.build(root / "list.jsonl", root / "store", ["whisper"])
    melmill.build(root / "list.jsonl", root / "waves", ["wav2vec2", "audio"])
    return melmill.open(root / "store")


@pytest.fixture(scope="session")
def waves(spoken):
    """The same clips, as `wav2vec2` and `audio`."""
    return melmill.open(Path(spoken.path).with_name("waves"))


@pytest.fixture(scope="session")
def tokenizer():
    """Whisper's, with a token for each byte."""
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers.models.whisper.tokenization_whisper import LANGUAGES, WhisperTokenizer

    marks = [f"<|{word}|>" for word in ["startoftranscript", *LANGUAGES, "translate", "transcribe", "notimestamps"]]
    vocabulary = {token: id for id, token in enumerate([*sorted(ByteLevel.alphabet()), "<|endoftext|>", *marks])}
    return WhisperTokenizer(vocabulary, [], pad_token="<|endoftext|>", additional_special_tokens=marks)


@pytest.fixture(scope="session")
def tiny_whisper(tokenizer):
    import transformers

    ids = tokenizer.get_added_vocab()
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], tokenizer.eos_token_id)
    tokens["decoder_start_token_id"] = ids["<|startoftranscript|>"]
    sizes = {
        f"{side}_{part}": 1 for side in ("encoder", "decoder") for part in ("layers", "attention_heads", "ffn_dim")
    }

    def make(kind="WhisperForConditionalGeneration", **settings):
        torch.manual_seed(0)
        settings = {"vocab_size": len(tokenizer), "d_model": 4, "begin_suppress_tokens": None} | settings
        model = getattr(transformers, kind)(transformers.WhisperConfig(**tokens | sizes | settings))
        model.generation_config = transformers.GenerationConfig(
            **tokens,
            max_length=6,
            is_multilingual=True,
            lang_to_id={token: ids[token] for token in ("<|en|>", "<|de|>", "<|fr|>")},
            task_to_id={task: ids[f"<|{task}|>"] for task in ("translate", "transcribe")},
            no_timestamps_token_id=ids["<|notimestamps|>"],
        )
        return model

    return make
