"""A CPU that has bfloat16 arithmetic really uses it under these settings, so a leak shows in the values."""

import pytest
import torch
from support import noise, write_audio
from torch import backends

import melmill
from melmill.features.encoders import loaded

pytestmark = pytest.mark.skipif(not hasattr(backends, "fp32_precision"), reason="needs PyTorch 2.9")


@pytest.fixture(autouse=True)
def usual_precision():
    yield
    torch.set_default_dtype(torch.float32)
    torch.set_float32_matmul_precision("highest")
    for part in backends, backends.cuda.matmul, backends.mkldnn.matmul, backends.mkldnn.conv:
        part.fp32_precision = "none"


def settings():
    """What each setting reads as under each global one, which shows whether it inherits."""
    parts = backends.cuda.matmul, backends.cudnn, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
    seen = [backends.fp32_precision, backends.cudnn.benchmark]
    for precision in "ieee", "tf32", "none", seen[0]:
        backends.fp32_precision = precision
        seen += [part.fp32_precision for part in parts]
    return seen


def test_the_callers_precision_neither_reaches_the_values_nor_changes(small_model, tmp_path, monkeypatch):
    write_audio(tmp_path / "corpus/a.wav", noise(16000))
    features = [f"ppg:model={small_model('WhisperModel')[1]}", f"hubert:model={small_model('HubertModel')[1]}"]

    def values(name):
        monkeypatch.setattr(loaded, "_LOADED", {})  # so that loading is tried too
        before = settings()
        assert not melmill.build(tmp_path / "corpus", tmp_path / name, features, jobs=1).failed
        assert settings() == before
        clip = melmill.open(tmp_path / name)["a"]
        return clip["ppg"].tobytes(), clip["hubert"].tobytes()

    plain = values("plain")
    monkeypatch.setattr(backends.cudnn, "benchmark", True)
    for precision in "ieee", "tf32", "bf16":
        backends.fp32_precision = precision
        assert values(precision) == plain
    backends.fp32_precision = "none"
    for precision in "high", "medium":
        torch.set_float32_matmul_precision(precision)
        assert values(precision) == plain
        assert torch.get_float32_matmul_precision() == precision and backends.cuda.matmul.allow_tf32
    backends.mkldnn.conv.fp32_precision = "bf16"
    torch.set_default_dtype(torch.bfloat16)
    with torch.autocast("cpu"):
        assert values("autocast") == plain
