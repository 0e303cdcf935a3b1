"""Clips' text to a model's labels."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from melmill.errors import ClipError, SettingError, unknown
from melmill.store.view import Store

IGNORED = -100  # what torch's and transformers' losses pass over
_LANGUAGE_COLUMNS = ("language", "lang", "locale")
_WHISPER_START = "<|startoftranscript|>"
_WHISPER_SECONDS, _WHISPER_FRAMES, _WHISPER_TOKENS = 30, 3000, 448
_ENGLISH_ONLY_END = 50256  # the ".en" models have GPT-2's vocabulary, and take no language or task


class Labels:
    """How text becomes `batch["labels"]`, which is padded with -100. Nothing is ever cut short.

    Parameters
    ----------
    tokenizer
        One of transformers' tokenizers, or a processor that has one.
    column
        The column of text.
    clean
        Applied to each text first, such as `str.upper`.
    language
        For Whisper, that of every clip. By default a clip's own, from a column `language`, `lang` or `locale` or
        from the recogniser that gave it its text, or else the tokenizer's.
    """

    def __init__(
        self,
        tokenizer: Any,
        *,
        column: str = "text",
        clean: Callable[[str], str] | None = None,
        language: str | None = None,
    ) -> None:
        self.tokenizer = tokenizer_of(tokenizer)
        if self.tokenizer is None:
            raise SettingError(
                f"labels takes a tokenizer or a processor, not a {type(tokenizer).__name__}; give it the result of"
                " AutoProcessor.from_pretrained"
            )
        self._column, self._clean, self._language = column, clean, language
        self._added = self.tokenizer.get_added_vocab()
        self._start, self._end = self._added.get(_WHISPER_START), None
        self._is_whisper = self._start is not None and hasattr(self.tokenizer, "predict_timestamps")
        self._limit = _WHISPER_TOKENS if self._is_whisper else None
        self._unknown = None if self._is_whisper else self.tokenizer.unk_token_id

    def for_model(self, config: Any) -> "Labels":
        """With what only the model can tell: the start token that it adds itself, and its longest labels."""
        fitted = copy.copy(self)
        if getattr(config, "is_encoder_decoder", False):
            fitted._start, fitted._end = config.decoder_start_token_id, self.tokenizer.eos_token_id
            fitted._limit = getattr(config, "max_target_positions", self._limit)
        return fitted

    def of_batch(self, batch: Mapping[str, Any], places: Sequence[tuple[Store, int | str]]) -> torch.Tensor:
        """`places` are the stores and positions, or ids, of the batch's clips."""
        for column, inputs in batch.items():
            if isinstance(inputs, Mapping) and self._overruns(inputs):
                longest = batch["id"][int(batch[f"{column}_lengths"].argmax())]
                raise ClipError(
                    "too long", f"{longest} is longer than the model hears at once; give a lower max_seconds"
                )
        rows = []
        for store, position in places:
            clip, (language,) = store[position], _languages(store.take([position]))
            text = self._cleaned(clip[self._column])
            if self._is_unspelt(text, tokens := self._tokens(text)):
                raise ClipError("unknown token", f"the tokenizer cannot spell {text!r}, the text of {clip['id']}")
            rows.append(torch.tensor(self._prefix(language) + tokens, dtype=torch.int64))
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=IGNORED)

    def check(self, store: Store) -> None:
        """Refuse, before training starts, clips whose labels would be wrong. Few texts are tokenised for it."""
        texts = list(map(self._cleaned, self.texts(store)))

        def refuse(positions: Any, problem: str, remedy: str) -> None:
            if len(positions):
                some = (
                    f"{len(positions):,} of the {len(store):,} clips in {store.path}, such as {store.ids[positions[0]]}"
                )
                raise SettingError(f"{some}, {problem}; {remedy}")

        refuse(
            [position for position, text in enumerate(texts) if not text.strip()],
            f"have no {self._column} to make labels of",
            f"leave them out with where=\"trim({self._column}) <> ''\"",
        )
        if self._is_whisper:
            refuse(
                np.flatnonzero(store.seconds > _WHISPER_SECONDS),
                f"last over the {_WHISPER_SECONDS} s that Whisper hears",
                f"open the store with max_seconds={_WHISPER_SECONDS}, or build it with --cut speech",
            )
        prefix = max(len(self._prefix(language)) for language in set(_languages(store)))
        if self._limit is not None:
            room = self._limit - prefix
            # A token is at least a byte, and a tokenizer adds few of its own.
            long = [
                n for n, text in enumerate(texts) if len(text.encode()) + 4 > room and len(self._tokens(text)) > room
            ]
            shortest = min((len(store[position][self._column]) for position in long), default=0)
            refuse(
                long,
                f"have more than the {self._limit} tokens that the model takes",
                f'leave them out with where="length({self._column}) < {shortest}", or cut them shorter',
            )
        if self._unknown is not None:
            strange = {each for each in set("".join(texts)) if self._is_unspelt(each, self._tokens(each))}
            # A character may be known within a longer token only.
            suspects = [n for n, text in enumerate(texts) if not strange.isdisjoint(text)]
            first = next((n for n in suspects if self._is_unspelt(texts[n], self._tokens(texts[n]))), None)
            if first is not None:
                raise SettingError(
                    f"the tokenizer has no token for {''.join(sorted(strange))[:60]!r}, as in {store.ids[first]};"
                    " add them to its vocabulary, or give labels=melmill.torch.Labels(tokenizer, clean=FUNCTION)"
                )

    def texts(self, store: Store) -> list[str | None]:
        known = [name for name, column in store.columns.named.items() if column.type == "text"]
        if self._column not in known:
            raise SettingError(f"labels: {store.path}: {unknown('column of text', self._column, known)}")
        return _cells(store, self._column)

    def _cleaned(self, text: str | None) -> str:
        return self._clean(text) if text and self._clean else text or ""

    def _is_unspelt(self, text: str, tokens: list[int]) -> bool:
        return self._unknown in tokens and self.tokenizer.unk_token not in text

    def _overruns(self, inputs: Mapping[str, Any]) -> bool:
        wide = self._is_whisper and "input_features" in inputs and inputs["input_features"].shape[-1] > _WHISPER_FRAMES
        return wide or "clip_index" in inputs

    def _tokens(self, text: str) -> list[int]:
        ids = self.tokenizer(text, add_special_tokens=not self._is_whisper, verbose=False)["input_ids"]
        end = self.tokenizer.eos_token_id if self._is_whisper else self._end
        ids = ids[1:] if ids[:1] == [self._start] else ids  # the model puts it in front itself
        return ids if end is None or ids[-1:] == [end] else [*ids, end]

    def _prefix(self, own_language: Any) -> list[int]:
        """What `generate` puts after Whisper's start token."""
        if not self._is_whisper:
            return []
        words = [] if self.tokenizer.predict_timestamps else ["notimestamps"]
        if self.tokenizer.eos_token_id != _ENGLISH_ONLY_END:
            language = self._code(self._language or own_language or self.tokenizer.language)
            words = [language, self.tokenizer.task or "transcribe", *words]
        return [self._added[f"<|{word}|>"] for word in words]

    def _code(self, language: Any) -> str:
        from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

        if language is None:
            raise SettingError(
                "Whisper's labels start with each clip's language; give the processor one, as in"
                " from_pretrained(name, language='en'), or give every clip one in a column `language`"
            )
        name = str(language).strip("<|> ").lower()
        code = TO_LANGUAGE_CODE.get(name) or re.split("[-_]", name)[0]  # pt-BR
        if code not in LANGUAGES or f"<|{code}|>" not in self._added:
            raise SettingError(
                f"this Whisper has no language {language!r}; use its names or codes, such as 'German' or 'de', or give"
                " one for all clips with labels=melmill.torch.Labels(processor, language=...)"
            )
        return code


def tokenizer_of(processor: Any) -> Any:
    """None if it neither is nor has one."""
    tokenizer = getattr(processor, "tokenizer", processor)
    return tokenizer if hasattr(tokenizer, "get_added_vocab") else None


def as_labels(given: Any) -> Labels:
    return given if isinstance(given, Labels) else Labels(given)


def _languages(store: Store) -> list[Any]:
    """Each clip's: as the corpus gives it, or else that in which its text was heard."""
    named = next(filter(None, map(store.columns.find, _LANGUAGE_COLUMNS)), None)
    languages, sources = _cells(store, named) if named else [None] * len(store), store.column("heard").to_pylist()
    for source in set(filter(None, sources)):
        if column := store.columns.find(f"{source}_language"):
            rows = zip(languages, sources, _cells(store, column), strict=True)
            languages = [own or (heard if by == source else None) for own, by, heard in rows]
    return languages


def _cells(store: Store, column: str) -> list[Any]:
    return store.columns.table(store.index_rows, [column])[column].to_pylist()
