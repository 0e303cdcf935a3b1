"""Samples as users hand them over."""

import numpy as np
from numpy.typing import ArrayLike

from melmill.errors import SettingError
from melmill.tensors import from_tensor


def as_samples(samples: ArrayLike) -> np.ndarray:
    """A user's samples as contiguous float32."""
    try:
        array = np.asarray(from_tensor(samples))
    except ValueError:
        raise SettingError("samples must be one array; note that melmill.load returns (samples, rate)") from None
    if array.ndim != 1:
        raise SettingError(
            f"samples must be one clip of mono audio, a 1-D array, not shape {array.shape}. Average the channels"
            " (melmill.load does); for a batch, take one clip at a time, and collate a front end's rows"
        )
    if array.dtype.kind != "f":
        raise SettingError(f"samples must be floats within [-1, 1], not {array.dtype}; divide 16-bit PCM by 32768")
    return np.ascontiguousarray(array, np.float32)
