"""What makes a loader a `DataLoader` that accelerate and Lightning leave as it is.

Either would otherwise build another from its parts, which would lose its place and share its batches out again.
Lightning spares one whose sampler is a `DistributedSampler`. accelerate spares one with `_is_accelerate_prepared`, the
only private name here; should that change, `Epochs.drop_last` refuses, so clips are not lost in silence.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler

from melmill.errors import SettingError
from melmill.torch.batches import Draw

if TYPE_CHECKING:
    from melmill.torch.loading import Loader


class Preparable(DataLoader[Any]):
    """Its work is done by a plain `DataLoader` within, whose options it shows as its own."""

    _workers: DataLoader[Any]
    use_stateful_dataloader = True  # so accelerate's `save_state` holds its place

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(workers := vars(self).get("_workers"), name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(workers, name)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`prepare` asks this first. From then on batches go to the device, and the last ends an accumulation."""
        state = sys.modules.get("accelerate.state")
        if state and state.is_initialized() and type(self._workers) is DataLoader:
            from accelerate.data_loader import prepare_data_loader

            self._workers = prepare_data_loader(
                self._workers,
                state.PartialState().device,
                num_processes=1,
                process_index=0,
                put_on_device=True,
                non_blocking=self.pin_memory,
            )
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        pass

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`skip_first_batches` keeps the device only for an instance of accelerate's own class."""
        inner = type(vars(self).get("_workers"))
        return inner if inner.__module__.startswith("accelerate.") else type(self)


class Clips:
    """A loader's `dataset`: its store, or a mix's stores end to end."""

    def __init__(self, stores: Sequence[Any]) -> None:
        self._clips = stores[0] if len(stores) == 1 else ConcatDataset(stores)

    def __getattr__(self, name: str) -> Any:
        return getattr(None if name.startswith("_") else self._clips, name)

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, key: Any) -> Any:
        return self._clips[key]

    def __getitems__(self, keys: Sequence[Any]) -> list[Any]:
        """A loader's own draws pass through, since nothing is read until a batch's are together."""
        return [key if isinstance(key, Draw | list) else self._clips[key] for key in keys]


class Epochs:
    """A loader's `batch_sampler`: where Trainer looks for `set_epoch`, and what accelerate skips in."""

    def __init__(self, owner: "Loader") -> None:
        self._owner, self.set_epoch = owner, owner.set_epoch
        self.sampler = Shared(owner)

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
        self.set_epoch(self._owner.iteration)


class Shared(DistributedSampler[Any]):
    """A loader's `sampler`, which says that ranks have their own batches already."""

    def __init__(self, owner: "Loader") -> None:
        self._owner = owner

    def set_epoch(self, epoch: int) -> None:
        """Never backwards: Fabric counts passes from 0, and would undo a place that was just restored."""
        self._owner.set_epoch(max(epoch, self._owner.iteration))
