"""Running units on Dask distributed. Workers write shards to the shared store; only receipts travel back."""

import logging
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import melmill
from melmill.building.clipwork import Context
from melmill.building.shares import Tasks
from melmill.building.task import Receipt, Task
from melmill.building.unit import COMMIT_SECONDS, work_on
from melmill.errors import MelmillError
from melmill.extras import require
from melmill.features.columns import Column
from melmill.locations import files, known
from melmill.locations.names import MEMORY, is_remote, outermost
from melmill.store.folder import scratch_name, users_store, writing

_LARGEST_UNIT = 2000  # files
_REMEDY = "Every worker needs this melmill version, and SOURCE and STORE under the same paths as here"


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """A client for a scheduler's address. A client that the caller made is used as it is and left open."""
    require("dask", "building on a cluster")
    from distributed import Client

    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        client = Client(scheduler, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise MelmillError(f"cannot reach a Dask scheduler at {scheduler} ({error}); check its address") from None
    with client:
        yield client


def check_workers(client: Any, source: str, root: Path) -> None:
    """Raise, naming the workers, unless all of them can do this build. `source` is a path that they must see."""
    if source.startswith(MEMORY):
        raise MelmillError("a cluster cannot read audio that has no file; save the dataset, and give its path")
    if not client.nthreads():
        logging.getLogger("melmill").info("Waiting for the first worker to join")
        client.wait_for_workers(1)
    with writing(root):
        token = scratch_name(root)  # another folder of the same name will not have it
        token.touch()
    try:
        answers = client.run(_inspector(), melmill.__version__, _on_disk(source), str(token))
    finally:
        token.unlink(missing_ok=True)
    if problems := [f"worker {address} {problem}" for address, problem in sorted(answers.items()) if problem]:
        raise MelmillError(f"{'; '.join(problems[:5])}{' and others' if problems[5:] else ''}. {_REMEDY}")


def run_on_cluster(client: Any, tasks: Tasks, context: Context, source: str) -> Generator[list[Receipt], None, None]:
    """Yield receipts whose shards are sealed. Dask runs a lost unit again, which only writes the same values twice."""
    from distributed import KilledWorker, as_completed

    # As a task's result the features are sent once, and Dask can make them again if their worker dies.
    setup = client.submit(
        _Setup, _Parcel((context.root, dict(context.columns), _on_disk(source), melmill.__version__)), pure=False
    )
    flying: set[Any] = set()
    finished = as_completed(loop=client.loop)
    position, size = 0, 1
    try:
        while flying or position < len(tasks):
            room = 2 * max(1, sum(client.nthreads().values()))
            while len(flying) < room and position < len(tasks):
                share = max(1, min(size, (len(tasks) - position) // room))
                share = tasks.boundary(position + share) - position
                future = client.submit(_run_unit, setup, _Parcel(tasks[position : position + share]), pure=False)
                flying.add(future)
                finished.add(future)
                position += share
            receipts = []  # of all the units that have ended, so that commits keep up with any number of workers
            for future in finished.next_batch():
                more, count, seconds = future.result()
                receipts += more
                flying.remove(future)
                size = max(1, min(int(count * COMMIT_SECONDS / max(seconds, 1e-3)), 4 * count, _LARGEST_UNIT))
            yield receipts
    except KilledWorker as error:
        raise MelmillError(f"workers keep dying on one unit of work; see their logs and memory ({error})") from None
    except (OSError, CancelledError) as error:
        raise MelmillError(f"lost the Dask scheduler ({error}); what was finished is kept, so build again") from None
    finally:
        with suppress(OSError):
            client.cancel(list(flying))


def _on_disk(source: str) -> str:
    """What a worker must see of a path."""
    return "/" if is_remote(source) else source if files.is_on_disk(source) else outermost(source)


class _Parcel:
    """Keeps Dask from searching an argument for futures and taking it apart."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents


class _Setup:
    def __init__(self, parcel: _Parcel) -> None:
        self.root: Path
        self.columns: Mapping[str, Column]
        self.root, self.columns, self.source, self.version = parcel.contents


def _run_unit(setup: _Setup, parcel: _Parcel) -> tuple[list[Receipt], int, float]:
    # A worker that joined late has not been checked, and would call every clip missing.
    if problem := _inspector()(setup.version, setup.source, str(setup.root / "write.lock")):
        raise MelmillError(f"a worker {problem}. {_REMEDY}")
    tasks: Sequence[Task] = parcel.contents
    known.use_listings(users_store(setup.root))
    for name in {name for task in tasks for clip in task.clips for name in clip.redo or clip.todo}:
        setup.columns[name].feature.load()
    start = time.monotonic()
    receipts = [receipt for bundle in work_on(tasks, Context(setup.root, setup.columns)) for receipt in bundle.seal()]
    return receipts, len(tasks), time.monotonic() - start


def _inspector() -> Any:
    # A nested function travels as code, so it runs on a worker with another melmill or none.
    def inspect(version: str, source: str, token: str) -> str | None:
        import os

        try:
            from melmill import __version__
        except ImportError:
            return "has no melmill"
        if __version__ != version:
            return f"has melmill {__version__}, not {version}"
        if not os.access(source, os.R_OK):
            return f"cannot see SOURCE ({source})"
        store = os.path.dirname(token)
        if not (os.path.exists(token) and os.access(store, os.W_OK)):
            return f"cannot see, or write to, STORE ({store})"
        return None

    return inspect
