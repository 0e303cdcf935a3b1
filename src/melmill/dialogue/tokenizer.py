"""Text to ids, by the rules of Audio-Interaction's tokenizer wrapper."""

import itertools
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from melmill.dialogue.settings import Tokens
from melmill.errors import ClipError, SettingError
from melmill.features.encoders.checkpoint import hub_error, read_json
from melmill.files import user_path

_FILES = ["tokenizer.json", "tokenizer_config.json", "generation_config.json"]


class Tokenizer:
    """The `tokenizer.json` in the folder `source` or, failing that, of that name on the Hugging Face hub.

    `tokens` are the special ids. Unless it is Qwen's, whose last ids Audio-Interaction took over, those that are not
    named in `fixed` are numbered on from the tokenizer's own; None fixes them all. `size` is one past the largest id.
    """

    def __init__(self, source: str, tokens: Tokens, fixed: Collection[str] | None = None) -> None:
        import tokenizers

        folder = user_path(source)
        vocabulary, *settings = ((folder if folder.exists() else _hub_folder(source)) / name for name in _FILES)
        if not vocabulary.is_file():
            raise SettingError(f"{source} holds no tokenizer.json; name a folder or hub model that has one")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(vocabulary))
        except Exception as error:  # the library raises nothing narrower
            raise SettingError(f"cannot read {vocabulary} ({error}); fetch or save it again") from None
        self._tokenizer.no_truncation()  # some files ask for these
        self._tokenizer.no_padding()
        config, generation = (read_json(path) if path.is_file() else {} for path in settings)
        self._eos = self._ids("eos_token", config, generation)
        self._bos = []
        if config.get("add_bos_token", config.get("tokenizer_class") == "LlamaTokenizer"):
            self._bos = self._ids("bos_token", config, generation)[:1]
            if not self._bos:
                raise SettingError(f"{settings[0]} asks for a BOS token but names none; set bos_token there")
        own = max(self._tokenizer.get_vocab().values(), default=-1) + 1
        if fixed is not None and self._tokenizer.token_to_id("<|endoftext|>") != Tokens().text_end:
            tokens = _numbered_from(own, tokens, fixed)
        ids = msgspec.structs.asdict(tokens)
        self.tokens, self.size = tokens, max(own, max(ids.values()) + 1)
        self._reserved = {value: name for name, value in reversed(ids.items())}

    def __call__(self, text: str) -> list[int]:
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        if ids[:1] == self._bos:
            del ids[:1]
        if ids and ids[-1] in self._eos:
            del ids[-1]
        if not self._reserved.keys().isdisjoint(ids):
            clash = next(value for value in ids if value in self._reserved)
            piece = self._tokenizer.decode([clash], skip_special_tokens=False)
            raise ClipError(
                "special token in text",
                f"{piece!r} has the id {clash}, which the model reads as {self._reserved[clash].upper()}; remove it",
            )
        return self._bos + ids

    def _ids(self, name: str, config: dict[str, Any], generation: dict[str, Any]) -> list[int]:
        token = config.get(name)
        token = token.get("content") if isinstance(token, dict) else token
        found = self._tokenizer.token_to_id(token) if isinstance(token, str) else generation.get(f"{name}_id")
        return [found] if isinstance(found, int) else []


def _numbered_from(first: int, tokens: Tokens, fixed: Collection[str]) -> Tokens:
    taken = {getattr(tokens, name) for name in fixed}
    free = (id for id in itertools.count(first) if id not in taken)
    ids = {name: next(free) for name in tokens.__struct_fields__ if name not in (*fixed, "system", "mask")}
    return msgspec.structs.replace(tokens, **ids, **({} if "system" in fixed else {"system": ids["text_begin"]}))


def _hub_folder(name: str) -> Path:
    import huggingface_hub as hub

    try:
        # None means never asked for; the cache also remembers which files a model does not have.
        cached = [hub.try_to_load_from_cache(name, file) for file in _FILES]
        if isinstance(cached[0], str) and None not in cached:
            return Path(cached[0]).parent
        return Path(hub.snapshot_download(name, allow_patterns=_FILES))
    except Exception as error:  # the hub's client lets through the errors of whichever HTTP library it uses
        raise hub_error("tokenizer", name, error) from None
