"""Filling a network from weight files. No code in them is ever run."""

import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from transformers.initialization import no_init_weights

from melmill.errors import SettingError


def load_network(build: Callable[[], Any], files: Sequence[Path], prefixes: Sequence[str], device: str) -> Any:
    """The module that `build` makes, in float32 and evaluation mode on `device`, with every weight from `files`.

    The files may put any one of `prefixes` before the module's own names; the first that occurs is used.
    Weights that the module has no place for, such as a decoder's, are not read.
    """
    tensors = {name: tensor for path in files for name, tensor in read_tensors(path).items()}
    prefix = next((prefix for prefix in prefixes if any(name.startswith(prefix) for name in tensors)), "")
    with no_init_weights():
        network = build().float().eval().requires_grad_(False)
    own = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    try:
        missing = network.load_state_dict(own, strict=False).missing_keys
    except RuntimeError as error:
        problem = str(error).splitlines()[1].strip()
        raise SettingError(f"{files[0]} does not fit the model's configuration: {problem}") from None
    if missing:
        raise SettingError(
            f"{files[0]} lacks {len(missing)} of the weights that {type(network).__name__} needs,"
            f" such as {prefix}{missing[0]}; choose a model that was trained as one"
        )
    try:
        return network.to(device)
    except torch.OutOfMemoryError:
        raise SettingError(f"{files[0]} does not fit in the memory of {device}; free it or use --device cpu") from None


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """A file's tensors, mapped rather than read where its format allows."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        tensors = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        tensors = tensors.get("model_state", tensors)  # Resemblyzer's file holds its optimiser too
        return {name: tensor for name, tensor in tensors.items() if isinstance(tensor, torch.Tensor)}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise SettingError(
            f"{path} is damaged or holds more than plain tensors ({type(error).__name__}); fetch or save it again"
        ) from None
