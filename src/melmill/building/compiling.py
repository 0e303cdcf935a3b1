"""A first run compiles on several cores: children take the later kernels while the build compiles its decoder.

Numba compiles one kernel at a time in a process, so threads would not help. Kernels come back through its cache.
"""

import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

import numpy as np

from melmill import dsp
from melmill.building.processes import fork, is_safe_to_fork, let_go
from melmill.features.contract import Feature

WarmUp = Callable[[], None]


class Compilers:
    """The children, which do not outlive the `with` block. What they fail to compile, the build does.

    `last` are the features of the build's last job, which need not wait for the jobs before it.
    """

    def __init__(self, last: Sequence[Feature], workers: int) -> None:
        self._last, self._most = last, workers - 1
        self._children: list[int] = []

    def start(self, features: Sequence[Feature]) -> None:
        """Load the kernels of a job that has work, or begin to compile them."""
        if self._children or not self._most or not is_safe_to_fork():
            return
        warm_ups = [_measure, *(feature.warm_up for feature in [*features, *self._last])]
        cold = [warm_up for warm_up in warm_ups if not _is_cached(warm_up)]
        for first in range(min(self._most, len(cold))):
            with suppress(OSError):
                self._children.append(_run_in_child(cold[first :: self._most]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for child in self._children:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _measure() -> None:
    dsp.levels.Scan(16000).push(np.zeros(1, np.float32))


def _is_cached(warm_up: WarmUp) -> bool:
    dsp.jit.may_compile = False
    try:
        with suppress(Exception):  # the work itself will meet it, and say which clip it stops
            warm_up()
    except dsp.jit.NotCached:
        return False
    finally:
        dsp.jit.may_compile = True
    return True


def _run_in_child(warm_ups: Sequence[WarmUp]) -> int:
    if child := fork():
        return child
    try:
        let_go(kept=set())
        for warm_up in warm_ups:
            with suppress(Exception):
                warm_up()
    finally:
        os._exit(0)
