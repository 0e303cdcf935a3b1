"""transformers' codecs, run a piece at a time so that each frame gets what it would in the whole clip.

Convolutions reach only so far, and pieces overlap by that. An LSTM or a transformer remembers much more, so it sees
each frame once, and its state goes on to the next piece.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from transformers.utils import logging

from melmill.errors import SettingError
from melmill.features.encoders.checkpoint import Checkpoint

_CLASSES = {"mimi": "MimiModel", "encodec": "EncodecModel", "dac": "DacModel"}


class CodecNetwork:
    """`own` are the frames of a piece that are wanted. `memory` starts empty, and is passed with each of a clip's."""

    def __init__(self, checkpoint: Checkpoint, device: str, codebooks: int, hop: int) -> None:
        self._type, self._device, self._codebooks, self._hop = checkpoint.config["model_type"], device, codebooks, hop
        model = _load(getattr(transformers, _CLASSES[self._type]), checkpoint)
        self._model = model.eval().to(device)
        for module in model.modules():
            if isinstance(module, torch.nn.LSTM):
                module.forward = partial(self._lstm, module.forward)  # type: ignore[assignment]
            elif type(module).__name__ == "MimiTransformerModel":
                module.forward = partial(self._transformer, module.forward)

    def encode(self, samples: np.ndarray, own: slice, memory: dict[str, Any]) -> np.ndarray:
        self._own, self._memory, model = own, memory, self._model
        audio = torch.tensor(samples, device=self._device)[None, None]
        if self._type == "dac":  # its feature extractor completes the last frame
            codes = model.encode(torch.nn.functional.pad(audio, (0, -len(samples) % self._hop)), self._codebooks)
        elif self._type == "mimi":
            codes = model.encode(audio, num_quantizers=max(self._codebooks, model.config.num_semantic_quantizers))
        else:  # later codebooks do not change earlier ones
            count = model.quantizer.get_num_quantizers_for_bandwidth
            enough = min(each for each in model.config.target_bandwidths if count(each) >= self._codebooks)
            codes = model.encode(audio, bandwidth=enough)
        return codes.audio_codes.flatten(0, -2)[: self._codebooks, own].T.cpu().numpy()

    def decode(self, tokens: np.ndarray, own: slice, memory: dict[str, Any]) -> np.ndarray:
        self._own, self._memory = own, memory
        codes = torch.tensor(tokens.T, dtype=torch.int64, device=self._device)[None]
        inputs = (
            {"audio_codes": codes[None], "audio_scales": [None]} if self._type == "encodec" else {"audio_codes": codes}
        )
        audio = self._model.decode(**inputs).audio_values.flatten()
        return audio[own.start * self._hop : own.stop and own.stop * self._hop].cpu().numpy()

    def _lstm(self, forward: Any, inputs: torch.Tensor) -> tuple[torch.Tensor, None]:
        return self._carried(forward, inputs, 1), None

    def _transformer(self, forward: Any, inputs: torch.Tensor, **unused: Any) -> Any:
        def step(rows: torch.Tensor, cache: Any) -> tuple[torch.Tensor, Any]:
            output = forward(rows.transpose(0, 1), cache=cache, use_cache=True)
            return output.last_hidden_state.transpose(0, 1), output.cache

        rows_a_frame = self._hop // int(np.prod(self._model.config.upsampling_ratios))
        states = self._carried(step, inputs.transpose(0, 1), rows_a_frame).transpose(0, 1)
        return transformers.modeling_outputs.BaseModelOutputWithPast(last_hidden_state=states)

    def _carried(self, step: Callable[[torch.Tensor, Any], Any], rows: torch.Tensor, scale: int) -> torch.Tensor:
        """The outputs for all the rows, time first: those before the piece's own are the last piece's."""
        memory, start, stop = self._memory, scale * self._own.start, self._own.stop and scale * self._own.stop
        before = [memory["outputs"][-start:]] if start else []
        memory["outputs"], memory["state"] = step(rows[start:stop], memory.get("state"))
        after = [step(rows[stop:], memory["state"])[0]] if stop and len(rows) > stop else []
        return torch.cat([*before, memory["outputs"], *after])


def _load(kind: Any, checkpoint: Checkpoint) -> Any:
    """By transformers' own loader, since it has renamed these models' weights since they were published."""
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        folder = checkpoint.weights[0].parent
        model, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    finally:
        if had_bars:
            logging.enable_progress_bar()
    if missing := sorted(report["missing_keys"]):
        raise SettingError(f"{checkpoint.name} lacks weights such as {missing[0]}; fetch or save it again")
    return model
