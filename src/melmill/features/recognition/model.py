"""A Whisper model's files: its weights, its vocabulary and how it is to be decoded. Nothing here runs it."""

import json
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from melmill.errors import SettingError
from melmill.features.encoders.checkpoint import WEIGHTS, Checkpoint, file_digest, find_checkpoint, read_json

DEFAULT_MODEL = "openai/whisper-large-v3-turbo"
SMALLER = "model=openai/whisper-small is several times quicker and makes more mistakes"
END, START = "<|endoftext|>", "<|startoftranscript|>"

_CONVERTED = "model.bin"  # CTranslate2's
_VOCABULARIES = ("vocabulary.json", "vocabulary.txt", "tokenizer.json", "vocab.json")  # in order of preference
_BESIDE = (_VOCABULARIES, (*_VOCABULARIES[:3], "added_tokens.json"), ("generation_config.json", *_VOCABULARIES[:2]))
_MULTILINGUAL_TOKENS = 51865  # English-only models have one fewer


class Model(msgspec.Struct, frozen=True):
    checkpoint: Checkpoint
    vocabulary_file: Path
    generation: dict[str, Any]
    digest: str  # of all that decides what it hears

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def is_converted(self) -> bool:
        return self.checkpoint.weights[0].name == _CONVERTED

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.checkpoint.weights)

    def tokens(self) -> list[str]:
        """The vocabulary, in order of id."""
        path = self.vocabulary_file
        try:
            if self.is_converted:
                text = path.read_text(encoding="utf-8")
                return json.loads(text) if path.suffix == ".json" else text.removesuffix("\n").split("\n")
            ids = read_json(path)
            if path.name == "tokenizer.json":
                ids = ids["model"]["vocab"] | {token["content"]: token["id"] for token in ids["added_tokens"]}
            else:
                ids |= read_json(path.with_name("added_tokens.json"))
            if START not in ids:
                raise ValueError(f"it has no {START}")
            named = {id: token for token, id in ids.items()}
            # Older tokenizers leave out the timestamps, which come last.
            return [named.get(id, f"<|{id}|>") for id in range(self.checkpoint.config["vocab_size"])]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SettingError(f"{path} is not Whisper's vocabulary ({error}); fetch or save it again") from None


def find_model(name: str) -> Model:
    """Whisper as transformers saves it or as CTranslate2 converts it, from a folder or the hub."""
    advice = f". It takes 1.6 GB; {SMALLER}" if name == DEFAULT_MODEL else ""
    checkpoint = find_checkpoint(name, (*WEIGHTS, _CONVERTED), _BESIDE, advice)
    folder, converted = checkpoint.weights[0].parent, checkpoint.weights[0].name == _CONVERTED
    if "suppress_ids" not in checkpoint.config if converted else checkpoint.config.get("model_type") != "whisper":
        raise SettingError(f"{checkpoint.name} is not a Whisper model; give transcript one, such as {DEFAULT_MODEL}")
    wanted = _VOCABULARIES[:2] if converted else _VOCABULARIES[2:]
    if not (vocabulary := next((folder / file for file in wanted if (folder / file).is_file()), None)):
        raise SettingError(f"{folder} lacks {wanted[0]}; copy it there from the model that this one was made from")
    saved = read_json(path) if (path := folder / "generation_config.json").is_file() else {}
    keys = ("suppress_tokens", "begin_suppress_tokens", "alignment_heads", "language")
    generation = {key: (checkpoint.config | saved).get(key) for key in keys}
    content = json.dumps([checkpoint.digest, generation, file_digest(vocabulary)])
    return Model(checkpoint, vocabulary, generation, xxhash.xxh3_128_hexdigest(content.encode()))


def languages(tokens: list[str]) -> list[str]:
    """The codes of the languages that a vocabulary can be asked for."""
    if len(tokens) < _MULTILINGUAL_TOKENS:
        return ["en"]
    return [token[2:-2] for token in tokens[tokens.index(START) + 1 : tokens.index("<|translate|>")]]
