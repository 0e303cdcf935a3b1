"""An array of rows that remembers how many samples it was made from."""

from typing import Any

import numpy as np


class Rows(np.ndarray):
    """A plain array plus `samples`, which `collate` needs: a model's mask can depend on more than the row count.

    Slices, copies and results of arithmetic have `samples` None, since they may no longer stand for the clip.
    """

    samples: int | None = None
    unmasked: np.ndarray | None = None  # the rows before SpecAugment, whose peak decides a batch's padding

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_samples, (np.asarray(self), self.samples)


def with_samples(array: np.ndarray, samples: int | None) -> Rows:
    """A view of `array` that carries its sample count."""
    rows = array.view(Rows)
    rows.samples = samples
    return rows
