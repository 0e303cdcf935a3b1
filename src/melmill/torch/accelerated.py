"""What accelerate sees of a loader: a `DataLoader` that it has already prepared.

Nothing public does this, which is why the three properties here look at who is asking:

- accelerate moves batches to its device, and ends gradient accumulation with the epoch, for a `DataLoader` only.
- A real one is rebuilt from its parts, by accelerate and by Lightning, and the copy has lost the loader's state.
- No batch sampler suits every rebuilding. `prepare` shares it out, so it must hold all ranks' batches, while Trainer
  resumes with `skip_first_batches` alone, for which it must hold one rank's.

Should accelerate change, batches stay on the CPU or `Epochs.drop_last` refuses; clips are not lost in silence.
"""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader

from melmill.errors import SettingError
from melmill.torch.batches import Draw

if TYPE_CHECKING:
    from melmill.torch.loading import Loader


class Preparable:
    _workers: Any  # the DataLoader within
    _clips: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this."""
        return type(self) if _accelerates_locals() is None else type(self._workers)

    @property
    def dataset(self) -> Any:
        """The store, or a mix's stores end to end."""
        return self._clips if _accelerates_locals() is None else self._workers.dataset

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`Accelerator.prepare` asks this first, which is how a loader learns of it."""
        accelerator: Any = (_accelerates_locals() or {}).get("self")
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

    def __getattr__(self, name: str) -> Any:
        """Such as `num_workers` and `sampler`, which `skip_first_batches` copies."""
        if name.startswith("__") or not hasattr(workers := vars(self).get("_workers"), name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(workers, name)


class Epochs:
    """A loader's `batch_sampler`: where Lightning and Trainer look for `set_epoch`, and what accelerate skips in."""

    def __init__(self, owner: "Loader") -> None:
        self._owner, self.set_epoch = owner, owner.set_epoch

    @property
    def sampler(self) -> "Epochs":
        return self

    @property
    def drop_last(self) -> bool:
        """Only what is about to share the batches out asks for this."""
        raise SettingError(
            "a loader shares its batches between ranks itself, and this would share them again; give it to"
            " accelerator.prepare, or go through it as it is"
        )

    def __len__(self) -> int:
        return len(self._owner)

    def __iter__(self) -> Iterator[list[Draw]]:
        """A whole epoch, since whoever skips counts from its start."""
        yield from self._owner._begin(from_start=True)


def _accelerates_locals() -> dict[str, Any] | None:
    """Those of the function that is reading a property, or None if it is not accelerate's."""
    caller = sys._getframe(2)
    return caller.f_locals if caller.f_globals.get("__name__", "").startswith("accelerate.") else None
