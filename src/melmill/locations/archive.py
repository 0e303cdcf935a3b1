"""The names in a tar or a zip, made into a tree of files. No name is ever used on a disk."""

import posixpath
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from typing import IO

from xxhash import xxh3_64

from melmill.locations.container import NOT_KNOWN, Container, Watch
from melmill.locations.contents import GLIMPSE, MOST_TEXT, Contents, Member, Texts, is_text, may_be_text
from melmill.locations.status import signed
from melmill.locations.window import IN_MEMORY, MOST_HELD, pieces

LARGEST = 16 << 30  # bytes of a member
MOST_MEMBERS = 20_000_000
_LARGE, _MOST_SHRUNK = 1 << 30, 100  # no recording of so many bytes packs so many times smaller
_LONGEST_NAME, _DEEPEST, _MOST_LINKS = 4096, 100, 16
_FETCH_AGAIN = "copy or download it again"


class Fault(Exception):
    """A cause, and the rest of a sentence about an archive that cannot be read to its end."""


def cut_off(where: str) -> Fault:
    return Fault("cut off", f"is cut off {where}; {_FETCH_AGAIN}")


def damaged(how: str) -> Fault:
    return Fault("damaged", f"is damaged {how}; {_FETCH_AGAIN}")


def not_known(kind: str, start: bytes) -> Fault:
    if start.startswith(b"version https://git-lfs."):
        return Fault(NOT_KNOWN, "is a Git LFS pointer; run `git lfs pull` in its repository")
    return Fault(NOT_KNOWN, f"is not {kind}; {_FETCH_AGAIN}")


def too_large(size: int, packed: int) -> str:
    """Why a member is not read, if it is past a limit."""
    if size > LARGEST:
        return f"is over {LARGEST >> 30} GiB, the most that is read from an archive; unpack it"
    if size > max(_LARGE, _MOST_SHRUNK * packed):
        return f"is over {_LARGE >> 30} GiB and {_MOST_SHRUNK} times its packed size; unpack it, if it is a recording"
    return ""


class Lister:
    """Gathers the members of an archive."""

    def __init__(self) -> None:
        self.contents, self._texts = Contents(), Texts()
        self._links: dict[str, str] = {}

    def add(self, written: str, member: Member) -> str | None:
        """The member's name, if it has a usable one. As when it is unpacked, the last of a name wins."""
        members, passed = self.contents.members, self.contents.passed
        steps = [step for step in written.split("/") if step not in ("", ".")]
        if ".." in steps or len(steps) > _DEEPEST or len(written) > _LONGEST_NAME or "\0" in written:
            passed[written[:200]] = "has a name that no file below the archive could have; pack it under another"
            return None
        if not steps or steps[0] == "__MACOSX" or steps[-1].startswith("._"):
            return None
        if len(members) + len(passed) >= MOST_MEMBERS:
            raise Fault("too large", f"has over {MOST_MEMBERS:,} members; split it")
        if (name := "/".join(steps)) in members:
            passed[name] = "is in the archive more than once, and only the last is read; rename any that differ"
            self._links.pop(name, None)
        members[name] = member
        return name

    def link(self, written: str, target: str, *, symbolic: bool) -> None:
        if symbolic:
            if name := self.add(written, Member(problem="it is a link to no file in its archive")):
                self._links[name] = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
        elif (original := posixpath.normpath(target).lstrip("/")) != posixpath.normpath(written).lstrip("/"):
            lost = Member(problem="it is a link to no file in its archive")
            self.add(written, self.contents.members.get(original, lost))

    def read(self, name: str, member: Member, read: Callable[[int], bytes], *, hashing: bool) -> None:
        """Keep a member if it is text. With `hashing` it is read to its end in any case."""
        wanted = may_be_text(name, member.size) and self._texts.size < MOST_TEXT
        if wanted or hashing:
            start = b"".join(pieces(read, min(member.size, GLIMPSE)))
            wanted, at, checksum = wanted and is_text(name, start), self._texts.size, xxh3_64()
            if wanted or hashing:
                for piece in chain([start], pieces(read, member.size - len(start))):
                    checksum.update(piece)
                    self._texts.write(piece if wanted else b"")
                member.content, member.text = signed(checksum.intdigest()), at if wanted else -1

    def finish(self) -> Contents:
        members = self.contents.members
        for name, target in self._links.items():
            for _ in range(_MOST_LINKS):
                target = self._links.get(target, target)
            if name in members and target in members and target not in self._links:
                members[name] = members[target]
        self.contents.texts = self._texts.finish()
        return self.contents


class Archive(Container):
    @abstractmethod
    def _scan(self, file: IO[bytes], lister: Lister) -> Iterator[str]:
        """Add each member, and give its name. Raises `Fault`."""

    def _list(self, watch: Watch | None) -> Contents | None:
        lister = Lister()
        with self.origin.open() as file:
            try:
                for name in self._scan(file, lister):
                    if watch and watch(name, lister.contents.members[name]):
                        return None
            except Fault as fault:
                lister.contents.fault = fault.args[0], fault.args[1].encode(errors="backslashreplace").decode()
        return lister.finish()

    def _is_long(self, member: Member) -> bool:
        """Whether a member that is not compressed is best read where it lies, a little at a time."""
        return member.size > (IN_MEMORY if self.origin.is_file else MOST_HELD)

    def _member(self, name: str) -> Member | None:
        return self.contents.members.get(name) or self.contents.unlisted.get(name)

    def names(self, folder: str) -> dict[str, bool] | None:
        return self.folders.get(folder)

    @cached_property
    def folders(self) -> dict[str, dict[str, bool]]:
        return folders_of(iter(self.contents.members))


def folders_of(names: Iterator[str]) -> dict[str, dict[str, bool]]:
    """For each folder, "" or "a/b/": what is in it, and whether each is a folder."""
    folders: dict[str, dict[str, bool]] = defaultdict(dict, {"": {}})
    for path in names:
        folder, is_folder = path, False
        while folder:
            cut = folder.rfind("/") + 1
            is_known = folder[:cut] in folders
            entries = folders[folder[:cut]]
            entries[folder[cut:]] = is_folder or entries.get(folder[cut:], False)
            folder, is_folder = "" if is_known else folder[: cut - 1], True
    return dict(folders)
