"""A first run compiles on several cores: a child process for each feature, while the build compiles its decoder.

Numba compiles one kernel at a time in a process, so threads would not help. Kernels come back through its cache.
"""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from melmill import dsp
from melmill.building.processes import fork, is_safe_to_fork, let_go
from melmill.features.contract import Feature


class _LeftToChild(BaseException):
    """Ends a warm-up in the parent."""


class Compilers:
    """The children, which do not outlive the `with` block. If one fails, the build compiles for itself."""

    def __init__(self) -> None:
        self._children: dict[str, tuple[int, int]] = {}  # by the kernel that each began with: its id, and its pipe
        self._is_child = False

    def start(self, features: Iterable[Feature]) -> None:
        """Load the kernels of features, or begin to compile them."""
        for feature in features:
            if not is_safe_to_fork():
                break
            dsp.jit.before_compiling = self._leave_to_child
            try:
                with suppress(_LeftToChild):
                    feature.warm_up()
            finally:
                if self._is_child:
                    os._exit(0)
                dsp.jit.before_compiling = self._wait if self._children else None

    @property
    def descriptors(self) -> set[int]:
        """What a forked worker must keep open."""
        return {pipe for _, pipe in self._children.values()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for child, pipe in self._children.values():
            dsp.jit.before_compiling = None
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
            os.close(pipe)

    def _leave_to_child(self, kernel: str) -> None:
        if not self._is_child and kernel not in self._children:
            with suppress(OSError):  # it is then compiled when it is needed
                self._fork_for(kernel)
        if not self._is_child:
            raise _LeftToChild

    def _fork_for(self, kernel: str) -> None:
        ended, running = os.pipe()
        try:
            child = fork()
        except OSError:
            os.close(ended)
            os.close(running)
            raise
        if child:
            os.close(running)
            self._children[kernel] = child, ended
        else:
            self._is_child = True
            let_go(kept={running})

    def _wait(self, kernel: str) -> None:
        if kernel in self._children:
            os.read(self._children[kernel][1], 1)
