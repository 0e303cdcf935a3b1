"""How far a job has got, in clips and in hours."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from melmill.building.plan import Plan, Workload
from melmill.store.records import Record


class Status(NamedTuple):
    stage: str
    done: int  # clips
    total: int
    seconds: float  # of audio that is done
    total_seconds: float | None  # an estimate, once there is one
    time_left: float | None


Watcher = Callable[[Status], None]


class Gauge:
    """New files are taken to be as long, for their size, as those that are done."""

    def __init__(self, watcher: Watcher, stage: str, plan: Plan) -> None:
        self._watcher, self._stage, self._whole = watcher, stage, plan.workload
        self._done, self._seconds, self._started = Workload(), 0.0, 0.0

    def add(self, records: Iterable[Record] = ()) -> None:
        """Call it with no records as the work begins."""
        done, whole = self._done, self._whole
        self._started = self._started or time.monotonic()
        for record in records:
            done.add(record)
            self._seconds += record.seconds if record.end is None else record.end - (record.start or 0.0)
        total, left = None, None
        if done.size or not whole.size:
            total = whole.seconds + (self._seconds - done.seconds) * whole.size / (done.size or 1)
            total = max(total, self._seconds)
        if total and self._seconds:
            left = (time.monotonic() - self._started) * (total / self._seconds - 1)
        self._watcher(Status(self._stage, done.clips, whole.clips, self._seconds, total, left))
