"""Telling whether input files have changed. As in git, a file's bytes are hashed only if its stamp has."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from melmill.features.columns import digest
from melmill.locations import files
from melmill.locations.status import UNTRUSTED
from melmill.store.records import signed

_FINDINGS = 1  # raise it when a feature's `findings` change, so that every side file is looked at again


def same_stamp(new: int, old: int) -> bool:
    return new == old != UNTRUSTED


def content(path: str | Path) -> int:
    return files.content(str(path))


class Look(msgspec.Struct, gc=False, array_like=True):
    """A file as it was at one moment. All its numbers are None if there was no such file."""

    path: bytes
    stamp: int | None = None
    outward: int | None = None  # what the stamp would be if it were trusted
    content: int | None = None  # once it has been read

    @classmethod
    def at(cls, path: str | Path | bytes) -> "Look":
        try:
            status = files.status(os.fsdecode(path))
        except (OSError, ValueError):
            return cls(os.fsencode(path))
        return cls(os.fsencode(path), status.stamp, status.outward)

    def has_changed(self) -> bool:
        """Whether the file has been touched since, even if it has been put back."""
        if Look.at(self.path).outward != self.outward:
            return True
        try:
            return self.stamp == UNTRUSTED and content(os.fsdecode(self.path)) != self.content
        except OSError:
            return True


class SideFiles:
    """What values depend on beside their audio. A file that many clips share is looked at, and read, once."""

    def __init__(self) -> None:
        self._looks: dict[Path, Look] = {}

    def looks(self, paths: Sequence[Path]) -> list[Look]:
        return [self._looks.get(path) or self._looks.setdefault(path, Look.at(path)) for path in paths]

    def stamp(self, inputs: object, paths: Sequence[Path]) -> int:
        if inputs is None and not paths:
            return 0
        stamps = [look.stamp for look in self.looks(paths)]
        return UNTRUSTED if UNTRUSTED in stamps else signed(digest(inputs, stamps, _FINDINGS))

    def content(self, inputs: object, paths: Sequence[Path]) -> int:
        for path, look in zip(paths, looks := self.looks(paths), strict=True):
            if look.outward is not None and look.content is None:
                look.content = content(path)
        return signed(digest(inputs, [look.content for look in looks]))
