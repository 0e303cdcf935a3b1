"""Reading many paths in the order that costs least. Those of a *run* can be reached only from its start."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from functools import partial

from melmill.locations import known
from melmill.locations.container import Container
from melmill.locations.names import is_remote, outermost
from melmill.locations.window import PIECE, SharedFile, as_file

_GATHERED_IN_MEMORY, _GATHERED = 256 << 20, 4 << 30  # bytes


def turn(path: str) -> tuple[str, tuple[int, ...]]:
    """What must be read from its start to reach a path, or "" if nothing; and where in that it lies."""
    run, place = "", tuple[int, ...]()
    with suppress(OSError):
        holder, name = known.locate(path)
        while holder:
            member = holder.member(name)
            if (part := holder.part(member, name)) is None:
                break
            run, place = f"{holder.origin.path} {part}", (member.place, *place)
            holder, name = _outside(holder)
    return run, place


def _outside(inner: Container) -> tuple[Container | None, str]:
    return inner.outer, inner.origin.path[len(inner.outer.origin.path) + 1 :] if inner.outer else ""


def is_quick(path: str) -> bool:
    """Whether a little of a file can be read at little cost."""
    return not is_remote(path) and not turn(path)[0]


def has_runs() -> bool:
    """Whether any path that has been looked at may have a turn."""
    return any(each.listed for each in list(known.seen.containers.values()))


def claim(path: str) -> None:
    """Say that this thread will read a path next. Threads that claim in their turns share one pass."""
    with suppress(OSError):
        holder, name = known.locate(path)
        while holder:
            holder.claim(name)
            holder, name = _outside(holder)


def ask_ahead(path: str, pool: Executor) -> None:
    """Start to fetch an object that will soon be read."""
    if is_remote(path) and outermost(path) == path:
        known.seen.buckets.ask_ahead(path, pool)


@contextmanager
def gathered(paths: Iterable[str]) -> Iterator[None]:
    """Fetch a sample in one pass, so that it can then be read in any order."""
    turns = {path: turn(path) for path in paths} if has_runs() else {}
    held, size, spill = known.seen.gathered, 0, None
    wanted = sorted((path for path in turns if turns[path][0] and path not in held), key=turns.__getitem__)
    try:
        for path in wanted:
            with suppress(OSError):  # it fails again when it is asked for
                payload = known.payload(*known.locate(path))
                size += len(payload) if isinstance(payload, bytes) else payload.size
                if size > _GATHERED:
                    break
                if size > _GATHERED_IN_MEMORY:
                    spill = spill or SharedFile()
                    payload = spill.append(iter(partial(as_file(payload).read, PIECE), b""))
                held[path] = payload
        yield
    finally:
        for path in wanted:
            held.pop(path, None)
