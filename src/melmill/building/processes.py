"""Running a large build in forked processes.

A third of the time for a short clip, or for compressed frames, is Python's, so threads queue for the GIL: two lose a
fifth of their time, and more than a few gain nothing. A fork has no imports to repeat and shares the plan.
"""

import gc
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Generator, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NoReturn

import msgspec

from melmill import remote
from melmill.building.clipwork import Context
from melmill.building.plan import Workload
from melmill.building.shares import Tasks
from melmill.building.task import Receipt
from melmill.building.threads import run_in_threads
from melmill.errors import MelmillError, StoreError
from melmill.store.records import path_text

FEWEST_FILES, _LEAST_BYTES, _LEAST_SECONDS = 500, 8 << 20, 1000  # below all of these, threads are as quick
_TICKETS = 1024  # shares of the work; as four bytes each they fit any pipe


class _Message(msgspec.Struct):
    receipts: list[Receipt] = []
    log: tuple[int, str] | None = None
    error: str | None = None
    finished: bool = False


def is_safe_to_fork() -> bool:
    """Any other thread, a daemon too, may hold a lock that a child would wait on for ever, as of Numba's compiler."""
    return sys.platform == "linux" and len(sys._current_frames()) == 1  # `threading` knows only its own threads


def fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about libraries' idle threads
        return os.fork()


def can_fork(tasks: Tasks, workload: Workload, context: Context, workers: int) -> bool:
    """Whether forking is worth it, and the features and the system's libraries allow it, which only Linux's do."""
    forkable = all(column.feature.forkable for column in context.columns.values())
    parted = not tasks.has_runs or tasks.pieces >= workers  # threads can share a run
    is_long = len(tasks) > 1 and (workload.size >= _LEAST_BYTES or workload.seconds >= _LEAST_SECONDS)
    return sys.platform == "linux" and forkable and parted and workers > 1 and (is_long or len(tasks) >= FEWEST_FILES)


def run_in_processes(tasks: Tasks, context: Context, workers: int) -> Generator[list[Receipt], None, None]:
    """Yield receipts whose shards are sealed. The workers end with this process, however it ends."""
    remote.prepare_to_fork()
    if not is_safe_to_fork():  # asked at the last moment, as a progress callback may start a thread
        yield from run_in_threads(tasks, context, workers)
        return
    tickets, refill = os.pipe()
    os.write(refill, b"".join(number.to_bytes(4) for number in range(_TICKETS)))
    os.close(refill)
    lifeline, held = os.pipe()
    children: dict[Any, int] = {}
    said: set[tuple[int, str]] = set()
    try:
        for _ in range(min(workers, len(tasks))):
            incoming, outgoing = os.pipe()
            if not (process := fork()):
                _work(tasks, context, workers, tickets, lifeline, outgoing)
            os.close(outgoing)
            children[Connection(incoming, writable=False)] = process
        running = set(children)
        while running:
            messages = {worker: _receive(worker) for worker in wait(running)}
            for worker, message in messages.items():
                if message.error:
                    raise StoreError(message.error)
                if message.log and message.log not in said:
                    said.add(message.log)
                    logging.getLogger("melmill").log(message.log[0], "%s", message.log[1])
                if message.finished:
                    running.remove(worker)
            if receipts := [receipt for message in messages.values() for receipt in message.receipts]:
                yield receipts
    finally:
        for worker, process in children.items():
            with suppress(ProcessLookupError, ChildProcessError):  # where SIGCHLD is ignored, the system reaps
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)
            worker.close()
        for descriptor in (tickets, lifeline, held):
            os.close(descriptor)


def _receive(worker: Any) -> _Message:
    try:
        return msgspec.msgpack.decode(worker.recv_bytes(), type=_Message)
    except (EOFError, OSError):
        remedy = "What was finished is kept; build again, with fewer --jobs if memory ran out"
        raise MelmillError(f"a worker process was killed. {remedy}") from None


def let_go(kept: set[int]) -> None:
    """Give up the parent's files: the store's locks must die with it, and so must its end of the lifeline.

    Their numbers stay taken. Otherwise a shard could get one, and with it whatever the parent's log file is sent.
    """
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept - {nowhere}:
        os.dup2(nowhere, descriptor, inheritable=False)


def _work(tasks: Tasks, context: Context, workers: int, tickets: int, lifeline: int, outgoing: int) -> NoReturn:
    connection, sending = Connection(outgoing, readable=False), threading.Lock()

    def send(**fields: Any) -> None:
        with sending:
            connection.send_bytes(msgspec.msgpack.encode(_Message(**fields)))

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send(log=(record.levelno, path_text(record.getMessage())))

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    def shares() -> Iterator[range]:
        while ticket := os.read(tickets, 4):
            number = int.from_bytes(ticket)
            yield range(*(tasks.boundary(edge * len(tasks) // _TICKETS) for edge in (number, number + 1)))

    try:
        gc.freeze()  # the parent's objects are neither copied nor finalised
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        let_go(kept=tasks.descriptors | {0, 1, 2, tickets, lifeline, outgoing})
        threading.Thread(target=end_with_parent, daemon=True).start()
        logger = logging.getLogger("melmill")
        logger.handlers, logger.propagate = [Forward()], False
        for receipts in run_in_threads(tasks, context, workers, shares()):
            send(receipts=receipts)
        send(finished=True)
    except BaseException as error:
        send(error=path_text(str(error) if isinstance(error, MelmillError) else f"a worker failed: {error!r}"))
    finally:
        os._exit(0)
