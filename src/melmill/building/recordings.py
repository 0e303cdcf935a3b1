"""Looking at recordings without decoding them."""

import errno
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby

import msgspec

from melmill.building import sources
from melmill.building.task import file_error
from melmill.corpus.clip import Failure
from melmill.errors import ClipError
from melmill.locations import files, runs

_SHARE = 64  # files that a thread hashes in one turn


class File(msgspec.Struct, gc=False, array_like=True):
    """A recording as it is now."""

    size: int = 0
    mtime: int = 0
    stamp: int = 0
    content: int = 0  # 0 until it is known; a new file's is left to the worker
    problem: Failure | None = None  # why it cannot be read

    def fail(self, error: ClipError) -> "File":
        self.problem = Failure("", error.cause, error.detail)
        return self


def look_at(path: str) -> File:
    try:
        status = files.status(path)
    except ValueError:
        return File().fail(ClipError("missing file", f"{path!r} cannot be a file's name; correct it in the corpus"))
    except OSError as error:
        with suppress(OSError):
            return File().fail(file_error(path, OSError(errno.EIO, f"its link to {os.readlink(path)} leads nowhere")))
        return File().fail(file_error(path, error))
    return File(status.size, status.mtime, status.stamp, status.content)


def stamps_of(paths: Iterable[str]) -> list[int]:
    """Only their stamps, which is all that most files of a rerun need."""
    stamps, last, stamp = [], None, sources.UNTRUSTED
    for path in paths:
        if path != last:
            last, stamp = path, files.stamp_of(path)
        stamps.append(stamp)
    return stamps


def hash_files(recordings: Sequence[tuple[str, File]], workers: int) -> None:
    """Fill in each one's content, or its problem. What must be read in order is one thread's share."""
    turns = sorted(((runs.turn(path), at) for at, (path, file) in enumerate(recordings) if not file.content))
    shares = [[at for _, at in own] for _, own in groupby(turns, lambda turn: turn[0][0] or turn[1] // _SHARE)]

    def hash_share(share: list[int]) -> None:
        for path, file in map(recordings.__getitem__, share):
            try:
                file.content = sources.content(path)
            except OSError as error:
                file.fail(file_error(path, error))

    pool = ThreadPoolExecutor(workers)
    try:
        list(pool.map(hash_share, shares))
    finally:
        pool.shutdown(cancel_futures=True)
