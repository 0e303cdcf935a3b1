"""An output folder in a bucket. It has the same ledger and the same refusals as one on a disk."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import xxhash

from melmill import remote
from melmill.corpus.outputs import LEDGER
from melmill.errors import ChangedObjectError, MelmillError
from melmill.export.folder import OutputFolder
from melmill.export.ledger import Ledger, read_ledger, source_marks
from melmill.remote import Url

_PIECE = 16 << 20


@contextmanager
def bucket_folder(out: Url, name: str, source: Path, prune: bool) -> Iterator[OutputFolder]:
    """As `output_folder`. Files that differ wait on the local disk, so that a refusal changes nothing."""
    with tempfile.TemporaryDirectory(prefix="melmill-export-") as staging:
        try:
            yield _BucketFolder(out, Path(staging), f"{LEDGER}{name}.json", source_marks(source, out), prune)
        except OSError as error:
            remedy = "set TMPDIR to a folder with room for the export"
            raise MelmillError(f"cannot write to {staging}: {error.strerror or error}; {remedy}") from None


class _BucketFolder(OutputFolder):
    """An object's checksum is the ledger's while its version is. Any other is downloaded to be compared."""

    root: Url

    def __init__(self, root: Url, staging: Path, ledger: str, source: list[str], prune: bool) -> None:
        self.root, self._ledger_name = root, ledger
        self._list()
        if root in self._objects:
            raise MelmillError(f"{root} is an object; name a path below which the output can go")
        self._kept: dict[str, Path] = {}
        super().__init__(root, staging, ledger, source, prune)
        unknown = [name for name in self._before.files if name in self._objects and not self._is_known(name)]
        remote.each(self._checksum, unknown, 8)

    @property
    def has_ledger(self) -> bool:
        return self._ledger_name in self._objects

    def write(self, name: str, data: bytes, is_list: bool = False) -> bool:
        if not (changed := super().write(name, data, is_list)):  # for `current`
            self._kept[name] = self.draft()
            self._kept[name].write_bytes(data)
        return changed

    def current(self, path: str | Path) -> Path:
        name = str(path).removeprefix(f"{self.root}/")
        return self._drafts.get(name) or self._kept[name]

    def _list(self) -> None:
        self._objects = {found.url.removeprefix(f"{self.root}/"): found for found in remote.listing(self.root)}

    def _read_ledger(self) -> Ledger:
        ledger = read_ledger(self.root / self._ledger_name)
        self._sums, self._recorded = dict(ledger.versions), ledger.encoded()
        self._ledger_version = self._objects[self._ledger_name].version if self.has_ledger else remote.ABSENT
        return ledger

    def _record(self, ledger: Ledger) -> None:
        names = (name for account in ledger.accounts for name in account.files)
        ledger.versions = {name: self._sums[name] for name in names if name in self._objects and self._is_known(name)}
        url = self.root / self._ledger_name
        if not ledger.accounts:
            remote.delete(url)
        elif (data := ledger.encoded()) != self._recorded:
            try:
                remote.replace(url, data, self._ledger_version)
            except ChangedObjectError:
                raise MelmillError(
                    f"another export has written to {self.root}; run this again once it has ended"
                ) from None
            self._recorded, self._ledger_version = data, found.version if (found := remote.stat(url)) else remote.ABSENT

    def _change(self, leaving: list[str], before: Callable[[], None], after: Callable[[], None]) -> None:
        """Nothing can be taken back here. A run that stops leaves no list, and the next sends what is missing."""
        before()
        try:
            for are_lists in (True, False):
                names = [name for name in leaving if (name in self._lists) == are_lists]
                remote.each(lambda name: remote.delete(self.root / name), names)
            files = {name: draft for name, draft in self._drafts.items() if name not in self._lists}
            for coming in (files, self._lists):
                is_light = all(draft.stat().st_size < _PIECE for draft in coming.values())
                at_once = remote.CONNECTIONS if is_light else 4
                remote.each(lambda file: remote.put(self.root / file[0], file[1]), coming.items(), at_once)
            self._list()
            for name in self._objects.keys() & {*files, *self._lists}:
                self._sums[name] = self._objects[name].version, self._after.files[name][0]
            after()
        except MelmillError as error:
            error.partly_done = True
            raise

    def _is_known(self, name: str) -> bool:
        return name in self._sums and self._sums[name][0] == self._objects[name].version

    def _checksum(self, name: str) -> int:
        if not self._is_known(name):
            checksum, (url, size, version) = xxhash.xxh3_64(), self._objects[name]
            for start in range(0, size, _PIECE):
                checksum.update(remote.read(url, start, min(start + _PIECE, size), version=version))
            self._sums[name] = self._objects[name].version, checksum.intdigest()
        return self._sums[name][1]

    def _size(self, name: str) -> int | None:
        return self._objects[name].size if name in self._objects else None

    def _exists(self, name: str) -> bool:
        return name in self._objects

    def _matching(self, pattern: str) -> Iterator[str]:
        return (name for name in self._objects if fnmatchcase(name, pattern.removeprefix("**/")))

    def _is_damaged(self, name: str) -> bool:
        return False  # an object appears whole or not at all, so one that differs was put there

    def _remove_empty(self, names: object) -> None:
        """A bucket has no folders."""
