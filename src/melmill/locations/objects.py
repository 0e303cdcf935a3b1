"""Objects in buckets, as files in folders. Each is seen in one version until `forget` is called."""

import io
import os
import re
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from typing import IO

from melmill import remote
from melmill.errors import ChangedObjectError, MissingObjectError, RemoteError
from melmill.locations.archive import folders_of
from melmill.locations.contents import GLIMPSE, Contents, Member, Texts, is_text, kept, may_be_text
from melmill.locations.names import from_url, with_urls
from melmill.locations.status import ChangedError, Status, missing, unreadable, version
from melmill.locations.window import MOST_HELD, Payload, Window, as_file

_SMALL = 1 << 20  # bytes of a text that is fetched with all the others of its kind
_AHEAD = 4 << 20  # bytes of a recording that is fetched before its turn
_FEW = 4  # objects of a folder that are asked about one by one, before it is listed
_MOST_FAILURES = 8  # in a row, after which it is the service that has failed, and no one object


class Buckets:
    def __init__(self) -> None:
        self._objects: dict[str, remote.Object | None] = {}
        self._folders: dict[str, dict[str, bool]] = {}
        self._trees: tuple[str, ...] = ()  # listed to any depth
        self._asked, self._failures = Counter[str](), 0
        self._ahead: dict[remote.Object, Future[bytes]] = {}
        self._lock = threading.Lock()
        self.texts: dict[str, Contents] = {}  # by folder and extension, or by path

    def list_tree(self, root: str) -> None:
        """One request for a thousand objects, instead of one for each folder."""
        if not (top := os.path.join(root, "")).startswith(self._trees):
            with _as_os_error():
                found = {from_url(each.url): each for each in remote.listing(with_urls(top))}
            for path in [path for path in found if "//" in path]:  # as a careless join writes a key
                found.setdefault(re.sub("//+", "/", path), found.pop(path))
            names = (path[len(top) :] for path in found if path.startswith(top))
            self._folders |= {top + folder: entries for folder, entries in folders_of(names).items()}
            self._objects |= found
            self._trees += (top,)

    def names(self, folder: str) -> dict[str, bool] | None:
        """What is in a folder, which ends in a slash, and whether each is one."""
        if not self._is_listed(folder):
            self._note_asking(_parent(folder))
        if not self._is_listed(folder):
            with _as_os_error():
                objects, folders = remote.children(with_urls(folder))
            found = {each.url.rpartition("/")[2]: each for each in objects}
            for name, each in found.items():
                self._objects.setdefault(folder + name, each)
            self._folders[folder] = dict.fromkeys(found, False) | dict.fromkeys(folders, True)
        return self._folders.get(folder) or None

    def find(self, path: str) -> remote.Object | None:
        folder = _parent(path)
        if path not in self._objects and folder != "/" and not self._is_listed(folder):
            self._note_asking(folder)
            if not self._is_listed(folder):
                self.look_again(path)
        return self._objects.get(path)

    def _note_asking(self, folder: str) -> None:
        """A folder is listed once a few of its names have been asked about."""
        self._asked[folder] += 1
        if self._asked[folder] == _FEW and folder != "/":
            with suppress(OSError):  # one may be allowed to read, and not to list
                self.names(folder)

    def look_again(self, path: str) -> None:
        try:
            self._objects[path], self._failures = remote.stat(with_urls(path)), 0
        except RemoteError as error:
            self._failures += 1
            raise error if self._failures >= _MOST_FAILURES else _os_error(error) from None

    def _is_listed(self, folder: str) -> bool:
        """Or is known not to be there, by the listing of a folder above it."""
        if folder in self._folders or folder.startswith(self._trees):
            return True
        while (above := _parent(folder)) != "/" and above not in self._folders:
            folder = above
        return above != "/" and folder[len(above) : -1] not in self._folders[above]

    def object(self, path: str) -> remote.Object:
        if (found := self.find(path)) is None:
            raise missing(path)
        return found

    def status(self, path: str) -> Status:
        stamp = version(*(found := self.object(path)))
        return Status(found.size, 0, stamp, stamp)

    def open(self, path: str) -> IO[bytes]:
        if (text := self._text(path)) is not None:
            return io.BytesIO(text)
        return as_file(_window(self.object(path)))

    def fetch(self, path: str) -> Payload:
        if (text := self._text(path)) is not None:
            return text
        if (asked := self._ahead.pop(found := self.object(path), None)) and not asked.cancelled():
            return asked.result()
        return _read(found) if found.size <= MOST_HELD else _window(found)

    def ask_ahead(self, path: str, pool: Executor) -> None:
        if (found := self._objects.get(path)) and found.size <= _AHEAD:
            self._ahead[found] = pool.submit(_read, found)
        for stale in list(self._ahead)[: -4 * remote.CONNECTIONS]:  # its clips failed, or needed no samples
            self._ahead.pop(stale, None)

    def _text(self, path: str) -> bytes | None:
        """The small texts of one kind in a listed tree or folder are fetched together, and kept as one."""
        if not may_be_text(os.path.basename(path), (found := self.object(path)).size):
            return None
        home = next((tree for tree in self._trees if path.startswith(tree)), _parent(path))
        name, extension = path[len(home) :], os.path.splitext(path)[1]
        together = extension and found.size <= _SMALL and self._is_listed(home)
        with self._lock:
            if (key := f"{home}*{extension}" if together else path) not in self.texts:
                self.texts[key] = self._gather(key, {name: found} | (self._alike(home, extension) if together else {}))
        member = self.texts[key].members.get(name)
        return self.texts[key].text(member) if member and member.place == version(*found) else None

    def _alike(self, home: str, extension: str) -> dict[str, remote.Object]:
        folders = [each for each in list(self._folders) if each.startswith(home)] if home in self._trees else [home]
        paths = (each + name for each in folders for name in self._folders.get(each, ()) if name.endswith(extension))
        found = ((path[len(home) :], self._objects.get(path)) for path in paths)
        return {name: each for name, each in found if each and each.size <= _SMALL and may_be_text(name, each.size)}

    def _gather(self, key: str, objects: dict[str, remote.Object]) -> Contents:
        """The texts of some objects, if the first is one. Only those that have changed are fetched."""
        earlier, (first, *_) = kept(key) or Contents(), objects
        same = {
            name: m for name, m in earlier.members.items() if name in objects and m.place == version(*objects[name])
        }
        if len(same) == len(objects):
            return earlier
        contents, texts = Contents(), Texts()
        if not same and not is_text(first, _read(objects[first], 0, GLIMPSE)):
            return contents

        def text(name: str) -> bytes | None:
            with suppress(OSError):  # it fails alone, when it is asked for
                return earlier.text(same[name]) if name in same else _read(objects[name])
            return None

        names, step = list(objects), 8 * remote.CONNECTIONS
        for some in (names[start : start + step] for start in range(0, len(names), step)):
            for name, data in zip(some, remote.each(text, some), strict=True):
                if data is not None:
                    contents.members[name] = Member(len(data), version(*objects[name]), text=texts.size)
                    texts.write(data)
        contents.texts = texts.finish()
        return contents


def _parent(path: str) -> str:
    return path[: path.rfind("/", 0, -1) + 1] or "/"


def _window(found: remote.Object) -> Window:
    return Window(lambda start, count: _read(found, start, start + count), 0, found.size)


def _read(found: remote.Object, start: int = 0, end: int | None = None) -> bytes:
    with _as_os_error():
        try:
            return remote.read(found.url, start, min(end or found.size, found.size), version=found.version)
        except (ChangedObjectError, MissingObjectError):
            raise ChangedError from None


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except RemoteError as error:
        raise _os_error(error) from None


def _os_error(error: RemoteError) -> OSError:
    return unreadable(str(error).partition(": ")[2] or str(error))  # whoever reports it names the object
