"""What the folders near a manifest hold, so that its rows need not each ask the file system."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from melmill.backlog import batches
from melmill.corpus.folder import Folder, all_audio, is_audio
from melmill.corpus.hashes import Index, chained, hashes
from melmill.corpus.normal_form import normalised
from melmill.corpus.search import Trees
from melmill.locations import files

_DEEPEST = 100  # folders of a path that are looked up, each by a recursive call
_BEST = {".wav": 0, ".flac": 1}


class Listing:
    """The names in one folder, and those of their extensions that are `wanted`."""

    def __init__(self, folder: str, wanted: Callable[[str], bool] = is_audio) -> None:
        keys, extensions = [], set[str]()
        self._decomposed: dict[str, str] = {}  # by their composed form
        with suppress(OSError, ValueError), files.scandir(folder + "/") as entries:
            for names in batches(entry.name for entry in entries):
                keys.append(hashes(names))
                extensions.update(filter(wanted, {name[name.rfind(".") :] for name in names}))
                forms = ((normalised(name), name) for name in names if not name.isascii())
                self._decomposed |= {composed: name for composed, name in forms if composed != name}
        self.index = Index(chained(keys))
        self.extensions = sorted(extensions, key=lambda each: (_BEST.get(each.lower(), len(_BEST)), each))

    def find(self, name: str) -> str | None:
        if self.index.positions(name):
            return name
        composed = normalised(name)
        return composed if composed != name and self.index.positions(composed) else self._decomposed.get(composed)


class Disk:
    """Names as the disk spells them: in its own Unicode form, and with their extension. Lists each folder once."""

    def __init__(self, known: Sequence[Folder] = ()) -> None:
        self._listing = cache(Listing)
        self._spelled_folder = cache(self.spelled)
        self.trees = Trees(known)
        self.is_folder = cache(files.is_folder)
        self.has = cache(files.exists)

    def audio(self, path: str) -> str:
        """The file at `path`, or at `path` plus an audio extension (WAV or FLAC before others), else `path`."""
        if is_audio(path):
            return self.spelled(path)
        folder, _, stem = path.rpartition("/")
        listing = self._listing(folder := self._spelled_folder(folder))
        for extension in listing.extensions if stem else ():
            if name := listing.find(stem + extension):
                return f"{folder}/{name}"
        return f"{folder}/{stem}"

    def each_audio(self, paths: list[str]) -> list[str]:
        """The same for many, at once if they are all plainly named, or all stems of one folder's files."""
        if "".join(paths).isascii() and all_audio(paths):
            return paths
        folder = paths[0].rpartition("/")[0]
        for extension in (listing := self._listing(folder)).extensions[:1]:
            names = [path.removeprefix(folder + "/") + extension for path in paths]
            if listing.index.has(hashes(names)).all() and not any(map(is_audio, paths)):
                return [path + extension for path in paths]
        return list(map(self.audio, paths))

    def is_file(self, path: str) -> bool:
        """Goes by the listing where it can, so that the disk is not asked about each word of a column of text."""
        folder, _, name = path.rpartition("/")
        return (is_audio(name) or self._listing(folder).find(name) is not None) and files.is_file(path)

    def spelled(self, path: str) -> str:
        if path.isascii():
            return path
        folder, _, name = path.rpartition("/")
        folder = self._spelled_folder(folder) if folder.count("/") < _DEEPEST else folder
        return f"{folder}/{name if name.isascii() else self._listing(folder).find(name) or name}"
