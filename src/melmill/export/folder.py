"""The output folder of an export, `svc-pack` or `dialogue`.

A run's files wait in a hidden folder until all are made, and only then is anything that users see changed.
"""

import itertools
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash
from msgspec.structs import replace

from melmill.corpus.clip import Failure
from melmill.corpus.outputs import LEDGER
from melmill.errors import DamageError, MelmillError
from melmill.export.ledger import Account, Ledger, checksum, is_damaged, read_ledger, source_marks
from melmill.export.moves import folders, move, put_back, scratch, spare_copy, sync_all
from melmill.files import publish
from melmill.remote import local

CACHE = ".melmill"  # holds stores that only save time
_NAMED = 3  # files in a message


@contextmanager
def output_folder(out: Path, name: str, source: Path | None = None, prune: bool = False) -> Iterator["OutputFolder"]:
    """Hold `out` for the job `name`. Unless the block calls `publish`, the folder is left as it was."""
    root = local(out, "name a folder").resolve()
    if root.exists() and not root.is_dir():
        raise MelmillError(f"{root} is a file; name a folder for the output")
    # Its name is fixed, so that what a killed run left is cleared by the next.
    staging = root / f"{LEDGER}{name}.tmp"
    folder = None
    try:
        with scratch(staging):
            marks = [""] if source is None else source_marks(source, root)
            folder = OutputFolder(root, staging, f"{LEDGER}{name}.json", marks, prune)
            try:
                yield folder
            except MelmillError as error:
                if not error.partly_done:
                    folder.restore_cache()
                raise
            folder.restore_cache()
    except OSError as error:
        problem = f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}"
        stop = MelmillError(f"cannot write to {root}: {problem}; put that right and run the command again")
        stop.partly_done = folder is not None and folder.uses_cache  # a full disk, like a kill, costs no finished work
        raise stop from None


class OutputFolder:
    """Files are named by their path below `root`. Those of an earlier run that this one lacks are withdrawn."""

    def __init__(self, root: Any, staging: Path, ledger_name: str, source: list[str], prune: bool) -> None:
        self.root, self._staging, self._prune = root, staging, prune  # the root is a Path, or in a bucket a Url
        self._ledger = root / ledger_name
        ledger = self._read_ledger()
        self._before = ledger.account_of(source)
        self._others = [known for known in ledger.accounts if known is not self._before]
        self._after = Account(source, dict(self._before.clips))
        self._drafts: dict[str, Path] = {}  # of the files that differ from what is there
        self._lists: dict[str, Path] = {}  # of all lists
        self._claims: list[str] = []
        self._numbers = itertools.count()
        self._spare_cache: Path | None = None
        self.advice = ""  # a further remedy for edited files
        self.progress: Callable[[int, int], None] = lambda done, total: None  # of clips

    @property
    def changed(self) -> bool:
        """Whether any file so far differs from what is there."""
        return bool(self._drafts)

    @property
    def has_ledger(self) -> bool:
        return self._ledger.exists()

    @property
    def uses_cache(self) -> bool:
        return self._spare_cache is not None

    def draft(self) -> Path:
        """A place to write a file for `add`. It has no suffix, so that no trainer finds it after a kill."""
        return self._staging / str(next(self._numbers))

    def add(self, name: str, draft: Path, is_list: bool = False) -> None:
        """A list names other files, so it is out of the folder for as long as any of those is changing."""
        if not self._note(name, draft.stat().st_size, checksum(draft)):
            self._drafts[name] = draft
        elif not is_list:
            draft.unlink()
        if is_list:
            self._lists[name] = draft

    def write(self, name: str, data: bytes, is_list: bool = False) -> bool:
        """`add` these bytes. False if the file holds them already."""
        if is_list or not self._note(name, len(data), xxhash.xxh3_64_intdigest(data)):
            (draft := self.draft()).write_bytes(data)
            self.add(name, draft, is_list)
        return name in self._drafts

    def take_over(self, names: Iterable[str], clips: Mapping[str, list[str]]) -> None:
        """Count as an earlier run's the files of a melmill that kept no ledger. `clips` are by group, as in `count`."""
        self._before.files = {name: [self._checksum(name)] for name in names if self._size(name) is not None}
        self._before.clips, self._after.clips = dict(clips), dict(clips)

    def keep(self, prefixes: tuple[str, ...]) -> None:
        """Leave as they are, edited or not, the earlier run's files whose names start so."""
        self._after.files |= {name: sums for name, sums in self._before.files.items() if name.startswith(prefixes)}

    def claim(self, pattern: str) -> None:
        """Readers take every file that matches for part of this output, so any other one is in the way."""
        self._claims.append(pattern)

    def strangers(self, pattern: str) -> list[str]:
        """The files that match, and are not from this source."""
        names = self._matching(pattern)
        return sorted(name for name in names if name not in self._after.files and name not in self._before.files)

    def current(self, path: str | Path) -> Path:
        """Where to read what `path` is going to hold."""
        return self._drafts.get(str(path).removeprefix(f"{self.root}/"), Path(path))

    def cache(self) -> Path:
        """A folder for stores. What is built there outlasts a kill, but not a run that is refused or makes nothing."""
        self._spare_cache = self._spare_cache or spare_copy(self.root / CACHE, self.draft())
        return self.root / CACHE

    def restore_cache(self) -> None:
        if self._spare_cache is not None:
            put_back(self.root / CACHE, self._spare_cache)

    def count(
        self,
        clips: Collection[str],
        failed: Sequence[Failure] = (),
        has_left: Callable[[str], bool] = lambda id: False,
        group: str = "clips",
        moved: Collection[str] = (),
    ) -> None:
        """Say which clips the files hold, and refuse to lose many of the earlier run's.

        `has_left` tells those that a store no longer has, whose loss its build has been through already.
        Those that have `moved` to other files of the folder, or to another id, are not lost.
        """
        before = self._before.clips.get(group, [])
        lost = set(before).difference(clips, moved)
        self._after.clips[group] = list(clips)
        if not lost or self._prune:
            return
        causes = [failure for failure in failed if failure.id in lost]
        if damaged := [failure for failure in causes if failure.cause == "damaged"]:
            raise DamageError(f"{damaged[0].detail}. The earlier export in {self.root} has been kept")
        unexplained = sum(not has_left(id) for id in lost)
        if unexplained > max(1, len(before) / 10) or len(lost) > max(1, len(before) / 2):
            why = "".join(f" For example, {failure.id}: {failure.reason}." for failure in [*causes, *failed][:1])
            raise MelmillError(
                f"this would withdraw {len(lost):,} of the {len(before):,} {group} in {self.root}.{why} Nothing was"
                " changed. Check that the input is the right one and is all there, or give --prune to withdraw them"
            )

    def check(self, so_far: bool = False) -> list[str]:
        """Refuse if a file is in the way that melmill may not remove. Returns the files that would leave.

        With `so_far`, more files are to come, so none counts as withdrawn yet.
        """
        leaving = [name for name in self._leaving() if not so_far or name in self._drafts]
        for other in self._others:
            if theirs := [name for name in leaving if name in other.files and name not in self._before.files]:
                if not self._prune:
                    remedy = "choose another output folder, or give --prune to replace all that came from there"
                    raise self._refusal(theirs, "came from another store or source", remedy)
                self._before.files, other.files = other.files | self._before.files, {}
                return self.check(so_far)
        held = [name for name in leaving if not self._may_remove(name)]
        if foreign := [name for name in held if name not in self._before.files]:
            remedy = (
                "move what is in the way, or choose another output folder. If an older melmill filled this one,"
                " delete all that it wrote but its hidden files"
            )
            raise self._refusal(foreign, "is in the way, and melmill has no record of writing it", remedy)
        if held:
            remedy = "move or delete what was edited to have it made again, or choose another output folder"
            raise self._refusal(held, "has been edited since melmill wrote it", remedy + self.advice)
        return leaving

    def publish(self, features: Mapping[str, Any] | None = None, is_corpus_split: bool = False) -> bool:
        """Bring the folder up to date. False if it was. `features` are recorded for people to read."""
        leaving, before, after = self.check(), self._before, self._after
        after.is_corpus_split = is_corpus_split
        for other in self._others:
            other.files = {name: sums for name, sums in other.files.items() if name not in after.files}

        def record(files: dict[str, list[int]]) -> None:
            accounts = [account for account in (replace(after, files=files), *self._others) if account.files]
            self._record(Ledger(accounts, dict(features or {})))

        if changes := bool(leaving or self._drafts):
            # After a kill either version of a file may be there, and both are ours.
            both = before.files | {name: before.files.get(name, []) + new for name, new in after.files.items()}
            self._change(leaving, lambda: record(both), lambda: record(after.files))
        else:
            record(after.files)
        self._spare_cache = None
        self._remove_empty(before.files.keys() - after.files)
        lost = (len(set(clips).difference(after.clips[group])) for group, clips in before.clips.items())
        if count := max(lost, default=0):
            logging.getLogger("melmill").info("Withdrew %s of the earlier clips from %s.", f"{count:,}", self.root)
        return changes

    def _note(self, name: str, size: int, wanted: int) -> bool:
        """Enter a file of this run. True if it is there already, whoever wrote it."""
        self._after.files[name] = [wanted]
        return self._size(name) == size and self._checksum(name) == wanted

    def _leaving(self) -> list[str]:
        """The files that are replaced or withdrawn, lists first."""
        names = [*self._drafts, *(name for name in self._before.files if name not in self._after.files)]
        names += [name for pattern in self._claims for name in self.strangers(pattern)]
        names = [*self._lists, *reversed(names)] if names else []
        return [name for name in dict.fromkeys(names) if self._exists(name)]

    def _may_remove(self, name: str) -> bool:
        known = self._before.files.get(name, [])
        if self._size(name) is None:
            return False
        if name.startswith(f"{CACHE}/") or self._checksum(name) in known + self._after.files.get(name, []):
            return True
        return bool(known) and self._is_damaged(name)

    def _refusal(self, names: list[str], problem: str, remedy: str) -> MelmillError:
        first, *rest = sorted(names)
        listed = ", ".join(rest[:_NAMED] + ["..."] * (len(rest) > _NAMED))
        more = f" (likewise {len(rest):,} more: {listed})" if rest else ""
        return MelmillError(f"{self.root / first} {problem}{more}. Nothing was changed; {remedy}")

    # The rest is what a bucket does otherwise.

    def _size(self, name: str) -> int | None:
        """None unless it is a file."""
        return path.stat().st_size if (path := self.root / name).is_file() else None

    def _exists(self, name: str) -> bool:
        return os.path.lexists(self.root / name)

    def _checksum(self, name: str) -> int:
        return checksum(self.root / name)

    def _is_damaged(self, name: str) -> bool:
        return is_damaged(self.root / name, self._drafts.get(name))

    def _matching(self, pattern: str) -> Iterator[str]:
        return (path.relative_to(self.root).as_posix() for path in self.root.glob(pattern))

    def _read_ledger(self) -> Ledger:
        return read_ledger(self._ledger)

    def _record(self, ledger: Ledger) -> None:
        data = ledger.encoded()
        if not ledger.accounts:
            self._ledger.unlink(missing_ok=True)
        elif not self._ledger.is_file() or self._ledger.read_bytes() != data:
            (draft := self.draft()).write_bytes(data)
            publish(draft, self._ledger)

    def _change(self, leaving: list[str], before: Callable[[], None], after: Callable[[], None]) -> None:
        """Bring in the drafts between two writes of the ledger."""
        with ExitStack() as undo:
            undo.callback(put_back, self._ledger, spare_copy(self._ledger, self.draft()))
            before()
            self._swap(leaving, undo)
            after()
            undo.pop_all()

    def _swap(self, leaving: list[str], undo: ExitStack) -> None:
        """All the old files leave before a new one comes, so that no reader sees a mixture."""
        coming = {name: draft for name, draft in self._drafts.items() if name not in self._lists} | self._lists
        sync_all(list(coming.values()))
        undo.callback(self._remove_empty, coming)
        for name in leaving:
            move(self.root / name, self.draft(), undo)
        for name, draft in coming.items():
            move(draft, self.root / name, undo)
        sync_all([self.root / folder for folder in folders([*leaving, *coming])] + [self.root])

    def _remove_empty(self, names: Iterable[str]) -> None:
        for folder in folders(names):
            with suppress(OSError):  # it holds something
                (self.root / folder).rmdir()
