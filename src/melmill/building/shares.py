"""The order of work, and where it may be parted among workers."""

from array import array
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from melmill.backlog import Backlog
from melmill.building.task import Task
from melmill.locations import runs


class Tasks(Sequence[Task]):
    """A plan's tasks in the order of work: their own, or with a `sample` from all over the corpus first.

    Those of a *run*, such as a compressed tar or a row group, stand together in its order, to be read in one pass.
    """

    def __init__(self, tasks: Backlog[Task], sample: int = 0) -> None:
        self._tasks, self.descriptors = tasks, tasks.descriptors
        later = np.arange(len(tasks), dtype=np.int32) % (max(1, len(tasks) // sample) if sample else 1) > 0
        turns = _turns(tasks)
        self.has_runs = turns is not None
        if turns is None:
            self._order, self._starts = np.argsort(later, kind="stable").astype(np.int32), None
        else:
            self._order = np.lexsort((*turns[::-1], later)).astype(np.int32)
            self._starts = np.append(np.flatnonzero(np.diff(turns[0][self._order], prepend=-1)), len(tasks))

    @property
    def pieces(self) -> int:
        """How many workers could each have some to themselves."""
        return len(self) if self._starts is None else len(self._starts) - 1

    def boundary(self, position: int) -> int:
        """The first position, from this one on, that is not within a run."""
        position = min(position, len(self))
        return position if self._starts is None else int(self._starts[np.searchsorted(self._starts, position)])

    def __len__(self) -> int:
        return len(self._tasks)

    @overload
    def __getitem__(self, key: int) -> Task: ...
    @overload
    def __getitem__(self, key: slice) -> list[Task]: ...
    def __getitem__(self, key: Any) -> Any:
        chosen = self._order[key].tolist()
        return self._tasks.pick(chosen) if isinstance(chosen, list) else self._tasks[chosen]


def _turns(tasks: Backlog[Task]) -> np.ndarray | None:
    """For each task: the position of the first of its run, and its places in the outer and the inner archive."""
    firsts: dict[str, int] = {}
    turns = array("q")
    for position, task in enumerate(tasks if runs.has_runs() else ()):
        run, place = runs.turn(task.path)
        turns.extend((firsts.setdefault(run, position) if run else position, *place, 0, 0)[:3])
    return np.array(turns).reshape(-1, 3).T if firsts else None
