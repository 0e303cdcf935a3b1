"""What archives and tables have in common: one version, one listing, and members that may have to be read in order."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, NamedTuple
from weakref import WeakValueDictionary, ref

from melmill.locations.contents import Contents, Member, kept
from melmill.locations.status import ChangedError, missing, unreadable
from melmill.locations.window import Payload

NOT_KNOWN = "not an archive"  # the cause, for a file that is not what its name says
Watch = Callable[[str, Member], bool]  # is shown members as they are listed, and may say to stop
Reader = Generator[Payload | OSError, Member, None]  # is sent members in their order, and gives the bytes of each


class Origin(NamedTuple):
    """One version of the file, object or member that is a container."""

    path: str
    size: int
    version: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    check: Callable[[], None]  # raises ChangedError if another version has taken its place
    is_file: bool  # on a disk, so that any part of it is quick to read


class Container(ABC):
    def __init__(self, origin: Origin, outer: "Container | None") -> None:
        self.origin, self.outer = origin, outer
        self.depth: int = outer.depth + 1 if outer else 1
        self.listed: Contents | None = None
        self.was_left = False  # whether a listing was stopped
        self._error: OSError | None = None  # why it cannot be listed
        self._lock = threading.Lock()
        self._cursors: WeakValueDictionary[object, _Cursor] = WeakValueDictionary()

    @abstractmethod
    def _list(self, watch: Watch | None) -> Contents | None:
        """None if `watch` stopped it."""

    @abstractmethod
    def _reader(self, member: Member, name: str) -> Reader:
        """For the part that this member is in. It is begun with None."""

    @abstractmethod
    def _member(self, name: str) -> Member | None: ...

    @abstractmethod
    def names(self, folder: str) -> dict[str, bool] | None:
        """What is in a folder, "" or "a/b/", and whether each is one. None if there is no such folder."""

    @abstractmethod
    def part(self, member: Member, name: str) -> object | None:
        """What must be read from its start to reach a member, or None if that can be read alone."""

    @property
    def contents(self) -> Contents:
        return self.listed or self.list() or Contents()

    def list(self, watch: Watch | None = None) -> Contents | None:
        with self._lock:
            if self.listed is None and self._error is None:
                try:
                    self.listed = self._kept_or_new(watch)
                except OSError as error:
                    self._error = error
                self.was_left = self.listed is None and self._error is None
        if self._error:
            raise self._error.with_traceback(None)
        return self.listed

    def _kept_or_new(self, watch: Watch | None) -> Contents | None:
        if (earlier := kept(self.origin.path)) and earlier.version == self.origin.version:
            return earlier
        if contents := self._list(watch):
            self.origin.check()
            contents.version = self.origin.version
            if contents.fault and earlier:
                lost = Member(problem=f"it is lost, as its archive {contents.fault[1]}")
                contents.members |= {name: lost for name in earlier.members if name not in contents.members}
        return contents

    def has(self, name: str) -> bool:
        return self._member(name) is not None

    def member(self, name: str) -> Member:
        member, fault = self._member(name), self.contents.fault
        if member is None and not fault:
            raise missing(f"{self.origin.path}/{name}")
        if member is None or member.problem:
            raise unreadable(member.problem if member else f"its archive {fault and fault[1]}")
        return member

    def claim(self, name: str) -> "Claim":
        """Say that this thread will read a member, so that one that reads a later member sets it aside."""
        claim: Claim | None = vars(_thread).get(level := str(self.depth))
        if claim is None or claim.cursor.container is not self or claim.name != name:
            part = self.part(member := self.member(name), name)
            with self._lock:
                cursor = _Cursor(self) if part is None else self._cursors.setdefault(part, _Cursor(self))
            vars(_thread)[level] = claim = Claim(cursor, name, member)  # which keeps the cursor open for the next
            cursor.claims.append(ref(claim))
        return claim

    def fetch(self, name: str) -> Payload:
        if (member := self.member(name)).text >= 0:
            return self.contents.text(member)
        claim = self.claim(name)
        return claim.cursor.take(claim)


@dataclass(eq=False)
class Claim:
    cursor: "_Cursor"
    name: str
    member: Member
    result: Payload | OSError | None = None


class _Cursor:
    """One pass through a part of a container, for any number of threads."""

    def __init__(self, container: Container) -> None:
        self.container = container
        self.claims: list[ref[Claim]] = []  # which lapse when their thread makes another
        self._lock = threading.Lock()
        self._reader: Reader | None = None
        self._place = -1
        self._last: Payload | None = None  # which another name may be a link to

    def take(self, claim: Claim) -> Payload:
        with self._lock:
            if claim.result is None:
                for other in self._due(claim.member.place):
                    if other is not claim and other.member.place >= self._place:
                        other.result = self._read(other)
                claim.result = self._read(claim)
            result, claim.result = claim.result, None
        if isinstance(result, OSError):
            raise result
        return result

    def _due(self, place: int) -> list[Claim]:
        """Take out the claims as far as a place, in order. Other threads may be adding some."""
        due = []
        for link in self.claims[:]:
            if (claim := link()) is None or claim.member.place <= place:
                self.claims.remove(link)
                due += [claim] if claim else []
        return sorted(due, key=lambda claim: claim.member.place)

    def _read(self, claim: Claim) -> Payload | OSError:
        result: Payload | OSError
        if claim.member.place == self._place and self._last is not None:
            return self._last
        try:
            if self._reader is None or claim.member.place <= self._place:
                self._reader = self.container._reader(claim.member, claim.name)
                next(self._reader)
            result = self._reader.send(claim.member)
        except Exception as error:  # each decompressor has errors of its own
            self._reader = None
            result = error if isinstance(error, OSError) and error.errno else unreadable(f"it is damaged ({error})")
        try:
            self.container.origin.check()
        except ChangedError as error:
            result = error
        self._place, self._last = claim.member.place, None if isinstance(result, OSError) else result
        return result


_thread = threading.local()


def let_go() -> None:
    """Close this thread's cursors."""
    vars(_thread).clear()


os.register_at_fork(before=let_go)  # a file's position would be shared with the child
