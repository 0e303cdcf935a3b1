"""Audio that a program hands over, and that has no file. It is known by its content while its `Held` lives."""

from collections.abc import Callable
from weakref import WeakSet

from melmill.locations.names import MEMORY
from melmill.locations.status import Status, hashed, unreadable, version
from melmill.locations.window import SharedFile


class Held:
    def __init__(self) -> None:
        self._audio: dict[int, tuple[int, Callable[[], bytes]]] = {}
        self._refused: dict[str, str] = {}
        self._file: SharedFile | None = None
        _all.add(self)

    def add(self, audio: bytes, again: Callable[[], bytes] | None = None) -> str:
        """The path of some audio. Unless it can be had `again`, it waits in a nameless temporary file."""
        if (content := hashed(audio)) not in self._audio:
            if again is None:
                self._file = self._file or SharedFile()
                again = self._file.append(iter([audio])).whole
            self._audio[content] = len(audio), again
        return _path(content)

    def refuse(self, why: str) -> str:
        """The path of audio that cannot be read."""
        self._refused[path := _path(version(why))] = why
        return path


def _path(content: int) -> str:
    return f"{MEMORY}/{content % 2**64:016x}"


_all: WeakSet[Held] = WeakSet()


def _find(path: str) -> tuple[int, int, Callable[[], bytes]]:
    try:
        content = int.from_bytes(bytes.fromhex(path.rpartition("/")[2]), signed=True)
        return next((content, *held._audio[content]) for held in list(_all) if content in held._audio)
    except (ValueError, StopIteration):
        whys = (held._refused[path] for held in list(_all) if path in held._refused)
        raise unreadable(next(whys, "it was given from Python and has no file; build it with -f audio")) from None


def status(path: str) -> Status:
    content, size, _ = _find(path)
    return Status(size, 0, content, content, content)


def fetch(path: str) -> bytes:
    return _find(path)[2]()
