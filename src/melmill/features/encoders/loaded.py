"""Networks are loaded once per process."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_KEPT = 4  # networks that stay loaded after their features are gone; a cluster's worker gets fresh features often
_LOADED: dict[Hashable, Any] = {}
_LOADING = threading.Lock()


def load_once(key: Hashable, load: Callable[[], T]) -> T:
    """What `load` gives, shared by all in this process who ask with an equal `key`."""
    with _LOADING:
        _LOADED[key] = _LOADED.pop(key) if key in _LOADED else load()
        if len(_LOADED) > _KEPT:
            del _LOADED[next(iter(_LOADED))]
        return _LOADED[key]
