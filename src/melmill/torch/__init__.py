"""Batches for training. docs/training.md is the guide."""

from typing import Any

from melmill.extras import require

require("torch", "melmill.torch")

from melmill.torch.collate import Collate  # noqa: E402
from melmill.torch.crops import Crops  # noqa: E402
from melmill.torch.frontend import FrontEnd  # noqa: E402
from melmill.torch.inputs import DataCollator  # noqa: E402
from melmill.torch.labels import Labels  # noqa: E402
from melmill.torch.loading import Loader, loader  # noqa: E402
from melmill.torch.sampler import BatchSampler  # noqa: E402

__all__ = ["BatchSampler", "Collate", "Crops", "DataCollator", "FrontEnd", "Labels", "Loader", "loader"]


def __getattr__(name: str) -> Any:
    """`Trainer` and `Seq2SeqTrainer` need transformers, which the rest does not."""
    if name not in ("Trainer", "Seq2SeqTrainer"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from melmill.torch import trainer

    return getattr(trainer, name)
