"""An array of rows that remembers how many samples it was made from."""

from typing import Any

import numpy as np


class Rows(np.ndarray):
    """A plain array plus `samples`, which `collate` needs: a model's mask can depend on more than the row count.

    Slices, copies and results of arithmetic have `samples` None, since they may no longer stand for the clip.
    """

    samples: int | None = None
    extremes: np.ndarray | None = None  # the least and greatest value before SpecAugment, which decide the padding

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        try:
            return super().__array_function__(function, types, args, kwargs)
        except ValueError as error:
            if function is np.stack:  # as the default collator of transformers does
                error.add_note(
                    "Clips' rows need padding, which their front end's `collate` does. For transformers' Trainer, give"
                    " data_collator=melmill.torch.DataCollator(model, processor), or import Trainer from melmill.torch."
                )
            raise

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_samples, (np.asarray(self), self.samples)


def with_samples(array: np.ndarray, samples: int | None) -> Rows:
    """A view of `array` that carries its sample count."""
    rows = array.view(Rows)
    rows.samples = samples
    return rows
