"""What to write instead, for those who hand a store to a trainer that would fail on it with no word of why."""

from types import FrameType
from typing import Any

from melmill.errors import SettingError

USE_OUR_TRAINER = (
    "transformers' own {0} cannot batch a {1}; write `from melmill.torch import {0}`, which takes the same arguments"
)


def check_user(caller: FrameType, columns: dict) -> None:
    """`caller` is asking a store for its length or its clips. Neither trainer tells a dataset who it is."""
    if caller.f_code.co_name == "_check_dataloader_iterable":
        raise SettingError("Lightning takes batches, not clips; give it melmill.torch.loader(store, batch_seconds=...)")
    if caller.f_code.co_name != "has_length" or caller.f_back is None:
        return
    trainer: Any = caller.f_back.f_locals.get("self")
    if not type(trainer).__module__.startswith("transformers.") or not hasattr(trainer, "data_collator"):
        return
    # A collator or a model of the user's own may well take clips as they are.
    wanted = getattr(getattr(trainer, "model", None), "main_input_name", None)
    is_stock = getattr(trainer.data_collator, "__module__", "").startswith(("transformers.", "melmill."))
    if is_stock and wanted and wanted not in columns:
        raise SettingError(USE_OUR_TRAINER.format(type(trainer).__name__, "store"))
