"""The device that networks run on."""

import re
from importlib.util import find_spec

from melmill.errors import SettingError
from melmill.extras import require

_GPU = re.compile(r"cuda(?::(0|[1-9][0-9]*))?")


def check_device(device: str) -> None:
    """Raise `SettingError` unless `device` is "cpu", or "cuda" or "cuda:N" and this machine has that GPU."""
    if (match := _GPU.fullmatch(device)) and find_spec("ctranslate2"):  # the recogniser needs no torch
        import ctranslate2

        if int(match[1] or 0) < ctranslate2.get_cuda_device_count():
            return
        if not find_spec("torch"):
            raise SettingError(f"--device {device} needs that CUDA GPU, but CTranslate2 finds none; use --device cpu")
    check_torch_device(device)


def check_torch_device(device: str) -> None:
    if device == "cpu":
        return
    if not (match := _GPU.fullmatch(device)):
        raise SettingError(f"unknown device {device!r}; choose cpu, cuda, or cuda:N for GPU number N")
    require("torch", f"--device {device}")
    import torch

    if not torch.cuda.is_available():
        cause = "PyTorch finds none" if torch.version.cuda else f"PyTorch {torch.__version__} was built without CUDA"
        raise SettingError(f"--device {device} needs a CUDA GPU, but {cause}; use --device cpu or a machine with a GPU")
    if int(match[1] or 0) >= (count := torch.cuda.device_count()):
        raise SettingError(f"--device {device} does not exist; this machine's GPUs are cuda:0 to cuda:{count - 1}")
