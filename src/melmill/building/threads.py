"""Running units in this process. Decoding, resampling and the kernels all release the GIL."""

import os
import queue
import resource
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress

from melmill.building.clipwork import Context
from melmill.building.task import Receipt, Task
from melmill.building.unit import Bundle, work_on
from melmill.locations import runs
from melmill.locations.names import is_remote
from melmill.store.locks import Handle

_READ_AHEAD = 4 << 20  # bytes of a file
_OBJECTS_AHEAD = 16
_AT_ONCE = 16  # tasks that are read from the plan together


def core_count() -> int:
    """The cores that this process may use, which under a batch scheduler are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_threads(
    tasks: Sequence[Task], context: Context, cores: int, shares: Iterator[range] | None = None
) -> Generator[list[Receipt], None, None]:
    """Yield receipts whose shards are sealed. The caller's thread seals them, so workers never wait for a disk.

    With `shares`, this is one of several processes on those cores, and does only the tasks that it is given.
    """
    workers = 1 if shares else cores
    if any(column.feature.batch_seconds for column in context.columns.values()):
        workers = max(workers, 2)  # one decodes while the other's batch is in the model
    remaining = _numbered(tasks, shares or [range(len(tasks))])
    results: queue.SimpleQueue[Bundle | BaseException | None] = queue.SimpleQueue()
    room = threading.Semaphore(workers)  # bounds the work that is finished but not yet safe

    taking, fetchers, in_turn = threading.Lock(), ThreadPoolExecutor(_OBJECTS_AHEAD), runs.has_runs()

    def next_tasks() -> Iterator[Task]:
        fetched = 0
        while not context.stopped:
            with taking:
                if (taken := next(remaining, None)) is None:
                    return
                position, task = taken
                if in_turn:
                    runs.claim(task.path)
            # Reading ahead pays only while reads are going to the disk, or to a bucket.
            before, fetched = fetched, resource.getrusage(resource.RUSAGE_SELF).ru_inblock
            ahead = _OBJECTS_AHEAD + workers if (is_far := is_remote(task.path)) else 2 * workers
            if (is_far or fetched > before) and position + ahead < len(tasks):
                _read_ahead(tasks[position + ahead], context, fetchers)
            # The last files have the cores to themselves, as the other workers end.
            context.has_idle_cores = cores > 1 and position + cores >= len(tasks)
            yield task

    def worker() -> None:
        try:
            for bundle in work_on(next_tasks(), context):
                results.put(bundle)
                room.acquire()
            results.put(None)
        except BaseException as error:
            results.put(error)

    threads = [threading.Thread(target=worker, name="melmill worker") for _ in range(min(workers, len(tasks)))]
    for thread in threads:
        thread.start()
    try:
        running = len(threads)
        while running:
            result = results.get()
            if isinstance(result, BaseException):
                raise result
            if result is None:
                running -= 1
            else:
                yield result.seal()
                room.release()
    finally:
        context.stopped = True
        room.release(2 * workers)
        for thread in threads:
            thread.join()
        fetchers.shutdown(cancel_futures=True)
        while not results.empty():
            if isinstance(unsealed := results.get(), Bundle):
                unsealed.shards.discard()


def _numbered(tasks: Sequence[Task], shares: Iterable[range]) -> Iterator[tuple[int, Task]]:
    for share in shares:
        for start in share[::_AT_ONCE]:
            yield from enumerate(tasks[start : min(start + _AT_ONCE, share.stop)], start)


def _read_ahead(task: Task, context: Context, fetchers: Executor) -> None:
    """Start reading a file that will soon be decoded."""
    if any(context.columns[name].info.audio for name in task.clips[0].todo):
        runs.ask_ahead(task.path, fetchers)
        with suppress(OSError, AttributeError):  # not every system can be asked
            handle = Handle(task.path)
            os.posix_fadvise(handle.descriptor, 0, _READ_AHEAD, os.POSIX_FADV_WILLNEED)
