"""Torch's tensors, wherever users may give an array."""

import sys
from typing import Any


def from_tensor(value: Any) -> Any:
    """A tensor as an array, whatever its device, gradient or type of float. Anything else is left as it is."""
    tensor: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    if not isinstance(value, tensor):
        return value
    narrow = value.is_floating_point() and value.element_size() < 4  # NumPy has no bfloat16
    return (value.float() if narrow else value).numpy(force=True)
