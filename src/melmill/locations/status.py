"""Telling whether something has changed, without reading it."""

import errno
import os
import time
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

UNTRUSTED = 0  # a stamp that matches nothing
_encode = msgspec.json.Encoder().encode


class Status(NamedTuple):
    size: int
    mtime: int
    stamp: int  # changes when the bytes do
    outward: int  # what the stamp would be if it were trusted
    content: int = 0  # a hash of the bytes, if that is known


class ChangedError(OSError):
    """What was read is not the version that was listed."""

    def __init__(self) -> None:
        super().__init__(errno.ESTALE, "it changed while it was being read")


def unreadable(why: str) -> OSError:
    return OSError(errno.EIO, why)


def missing(path: str) -> OSError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def signed(number: int) -> int:
    """A 64-bit hash as an index holds it."""
    return number - (number >> 63 << 64)


def hashed(content: bytes) -> int:
    return signed(xxh3_64_intdigest(content))


def version(*facts: object) -> int:
    return hashed(ascii(facts).encode())


def stamp(status: os.stat_result) -> int:
    """A number that changes when the file does. Take it before reading the file."""
    # A file changed within the present tick of its file system's clock could change again unnoticed.
    age = abs(time.time_ns() - (changed := status.st_ctime_ns))
    if age < 2_000_000_000 and (age < 50_000_000 or not changed % 1_000_000_000):
        return UNTRUSTED
    return _outward(status)


def _outward(status: os.stat_result) -> int:
    number = xxh3_64_intdigest(_encode((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)))
    return number - 2**64 if number >= 2**63 else number  # `signed`, spelled out: a rerun is mostly this function


def of_file(status: os.stat_result) -> Status:
    trusted = stamp(status)
    # A wrong clock can give a date that the index could not hold.
    return Status(status.st_size, status.st_mtime_ns % 2**63, trusted, trusted or _outward(status))
