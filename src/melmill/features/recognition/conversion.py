"""transformers' Whisper weights in CTranslate2's format, made once and kept in the user's cache."""

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from melmill.errors import SettingError
from melmill.extras import require
from melmill.features.encoders.checkpoint import user_cache
from melmill.features.recognition.model import END, Model, languages
from melmill.files import sync, temporary_name

_SPACE = "Ġ"  # the token for a space


def converted(model: Model, precision: str) -> Path:
    """The folder that CTranslate2 is to load."""
    if model.is_converted:
        return model.checkpoint.weights[0].parent
    folder = user_cache() / "whisper" / f"{model.digest}-{precision}"
    if not folder.is_dir():
        logging.getLogger("melmill").info(f"Converting {model.name} to {precision}, once, in {folder.parent}")
        spec, unfinished = _spec(model), temporary_name(folder.parent)
        spec.optimize(quantization=precision)
        try:
            unfinished.mkdir(parents=True)
            spec.save(str(unfinished))
            for path in unfinished.iterdir():
                sync(path)
            with suppress(OSError):  # another process was quicker
                unfinished.rename(folder)
        except OSError as error:
            raise SettingError(
                f"cannot keep the converted model in {folder.parent} ({error.strerror});"
                " set XDG_CACHE_HOME to a folder with room"
            ) from None
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
    return folder


def _spec(model: Model) -> Any:
    from ctranslate2.specs import WhisperSpec

    config, tokens, tensors = model.checkpoint.config, model.tokens(), _tensors(model)

    def weight(name: str) -> np.ndarray:
        if name not in tensors:
            raise SettingError(f"{model.name} lacks the weight {name}; save the whole model, with any adapter merged")
        return tensors[name]()

    depth, heads = config["decoder_layers"], config["decoder_attention_heads"]
    spec = WhisperSpec(config["encoder_layers"], config["encoder_attention_heads"], depth, heads)
    _fill(spec, weight, tied="proj_out.weight" not in tensors)
    late_heads = [(layer, head) for layer in range(depth // 2, depth) for head in range(heads)]
    timing_heads = model.generation["alignment_heads"] or late_heads
    # A distilled model may still list the heads of its deeper teacher.
    spec.config.alignment_heads = timing_heads if all(layer < depth for layer, _ in timing_heads) else late_heads
    spec.config.suppress_ids = model.generation["suppress_tokens"] or []
    spec.config.suppress_ids_begin = [tokens.index(_SPACE), tokens.index(END)]
    spec.config.lang_ids = [tokens.index(f"<|{code}|>") for code in languages(tokens)]
    spec.register_vocabulary(tokens)
    spec.validate()
    return spec


def _fill(spec: Any, weight: Callable[[str], np.ndarray], tied: bool) -> None:
    def linear(target: Any, *names: str) -> None:
        """Several layers become one. Whisper's keys have no bias."""
        weights = [weight(f"{name}.weight") for name in names]
        no_bias = np.zeros(len(weights[0]), weights[0].dtype)
        target.weight = np.concatenate(weights)
        target.bias = np.concatenate([no_bias if "k_proj" in name else weight(f"{name}.bias") for name in names])

    def norm(target: Any, name: str) -> None:
        target.gamma, target.beta = weight(f"{name}.weight"), weight(f"{name}.bias")

    def attention(target: Any, name: str, groups: list[str]) -> None:
        for layer, group in zip(target.linear, groups, strict=True):
            linear(layer, *(f"{name}.{part}_proj" for part in group.split()))
        norm(target.layer_norm, f"{name}_layer_norm")

    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = weight(f"{side}.embed_positions.weight")
        norm(stack.layer_norm, f"{side}.layer_norm")
        for number, block in enumerate(stack.layer):
            name = f"{side}.layers.{number}"
            attention(block.self_attention, f"{name}.self_attn", ["q k v", "out"])
            if side == "decoder":
                attention(block.attention, f"{name}.encoder_attn", ["q", "k v", "out"])
            linear(block.ffn.linear_0, f"{name}.fc1")
            linear(block.ffn.linear_1, f"{name}.fc2")
            norm(block.ffn.layer_norm, f"{name}.final_layer_norm")
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = weight("decoder.embed_tokens.weight")
    spec.decoder.projection.weight = weight("decoder.embed_tokens.weight" if tied else "proj_out.weight")


def _tensors(model: Model) -> dict[str, Callable[[], np.ndarray]]:
    """What reads each weight, by its name without "model."."""
    found: dict[str, Callable[[], np.ndarray]] = {}
    for path in model.checkpoint.weights:
        found |= _safetensors(path) if path.suffix == ".safetensors" else _pickled(path)
    return {name.removeprefix("model."): read for name, read in found.items()}


def _safetensors(path: Path) -> dict[str, Any]:
    import ml_dtypes  # noqa: F401  # gives NumPy bfloat16
    import safetensors

    def read(name: str) -> np.ndarray:
        array = file.get_tensor(name)
        return array if array.dtype == np.float16 else array.astype(np.float32, copy=False)

    try:
        file = safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError as error:
        raise SettingError(f"{path} is damaged ({error}); fetch or save it again") from None
    return {name: partial(read, name) for name in file.keys()}  # noqa: SIM118  # it is no dict


def _pickled(path: Path) -> dict[str, Any]:
    require("encoders", f"reading {path}")
    from melmill.features.encoders.weights import read_tensors

    return {name: partial(lambda t: t.float().numpy().copy(), tensor) for name, tensor in read_tensors(path).items()}
