"""What accelerate sees of a loader."""

import sys
from types import FrameType
from typing import Any

from torch.utils.data import DataLoader


class Preparable:
    """To accelerate alone, a loader is a `DataLoader` that needs no preparing.

    Were it one to all, accelerate and Lightning would rebuild it from its parts, which loses its state and shares its
    batches out a second time. Were it one to none, accelerate would leave its batches on the CPU.
    """

    _workers: Any  # the DataLoader within

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this."""
        return type(self._workers) if is_accelerate(sys._getframe(1)) else type(self)

    def __getattr__(self, name: str) -> Any:
        """`skip_first_batches` copies the workers' options."""
        if is_accelerate(sys._getframe(1)):
            return getattr(self._workers, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`Accelerator.prepare` asks this first, which is how a loader learns of it."""
        accelerator: Any = sys._getframe(1).f_locals.get("self")
        if type(self._workers) is DataLoader and hasattr(accelerator, "device_placement"):
            from accelerate.data_loader import prepare_data_loader

            self._workers = prepare_data_loader(
                self._workers,
                accelerator.device,
                num_processes=1,
                process_index=0,
                put_on_device=accelerator.device_placement,
                non_blocking=accelerator.non_blocking,
            )
            self.use_stateful_dataloader = accelerator.use_stateful_dataloader
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        pass


def is_accelerate(caller: FrameType) -> bool:
    return caller.f_globals.get("__name__", "").startswith("accelerate.")
