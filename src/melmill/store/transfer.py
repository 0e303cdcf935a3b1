"""Putting a store in a bucket, and bringing it back.

An update sends its objects, and then switches the head on condition that no other has. It uses only objects that are
in use or that bear its own number, and deletes only retired ones, so updates need no lock.
"""

import os
import time
from collections.abc import Callable, Iterator
from itertools import count, groupby
from pathlib import Path

import msgspec
import numpy as np
import xxhash

from melmill import remote
from melmill.errors import ChangedObjectError, DamageError, SettingError, StoreError
from melmill.files import TEMPORARY
from melmill.remote import Url
from melmill.store.annotations import FOLDER as ANNOTATIONS
from melmill.store.arrays import to_numpy
from melmill.store.bucket import BucketStore
from melmill.store.catalogue import (
    HEAD,
    LAYOUT,
    OBJECT,
    BucketHead,
    Catalogue,
    Member,
    download,
    object_name,
    read_catalogue,
    read_head,
)
from melmill.store.contents import is_shard, store_files
from melmill.store.decision_log import NAME as DECISIONS
from melmill.store.fitted import kept_state
from melmill.store.folder import SEALED, existing_store, file_checksum, is_store, marker, promised, set_made, writing
from melmill.store.index import Index, load_index
from melmill.store.locks import hold_for_writing

Progress = Callable[[int, int], None]
OBJECT_BYTES = 64 << 20  # an object is closed once it holds this much
_AT_ONCE = 4  # objects, each of which may be in memory
_DAY = 86_400  # seconds


class Moved(msgspec.Struct):
    size: int  # of the store
    moved: int = 0  # bytes
    deleted: int = 0  # retired objects
    retired: int = 0  # those that are kept for now


class _File(msgspec.Struct, frozen=True):
    name: str
    size: int
    checksum: str
    data: bytes | None = None  # of one that may change, as it was when it was looked at


def transfer(
    store: str | os.PathLike[str], to: str | os.PathLike[str], progress: Progress, *, prune: bool, keep_days: float
) -> Moved:
    """Put a store's folder at a URL, or the store at a URL in a folder.

    `prune` lets it replace another store, or take much from this one. Objects that have been out of use for
    `keep_days` are deleted.
    """
    source, target = remote.path_or_url(store), remote.path_or_url(to)
    if isinstance(source, Path) and isinstance(target, Url):
        return _upload(existing_store(source), target, progress, prune, keep_days)
    if isinstance(source, Url) and isinstance(target, Path):
        return _bring_back(source, target.absolute(), progress)
    raise SettingError(f"one of {source} and {target} must be a folder, and the other a URL such as s3://BUCKET/PATH")


def _upload(root: Path, url: Url, progress: Progress, prune: bool, keep_days: float) -> Moved:
    """Make the store at `url` the same as the one in `root`, which is only read."""
    with load_index(root) as index:
        if not index.head.complete:
            raise StoreError(f"{root} is unfinished; run its build again, or wait for it to end")
        files, there = _local_files(index), _objects(url)
        version = there.pop(HEAD).version if HEAD in there else remote.ABSENT
        if not version and (foreign := [name for name in there if not OBJECT.fullmatch(name)]):
            raise StoreError(f"{url} is no store and holds other objects, such as {foreign[0]}; name a new path")
        head = read_head(url, version) if version else BucketHead(LAYOUT, 0, "")
        new = Catalogue(marker(root).stat().st_mtime_ns, xxhash.xxh3_64_hexdigest(os.fsencode(root.resolve())))
        try:
            old = read_catalogue(url, head.catalogue) if version else Catalogue()
        except DamageError:
            if not prune:
                raise
            old = Catalogue()
        if version and not prune:
            _refuse_losses(index, files, new, url, head, old)

        # An object that is not as it was sent is damaged, so its files go again.
        sound = {name for name, sent in old.versions.items() if name in there and there[name].version == sent}
        places = {(one.checksum, one.size): one for one in old.files.values() if one.object in sound}
        unsent = {(file.checksum, file.size): file for file in files if (file.checksum, file.size) not in places}
        bundles = {_name(head.update + 1, bundle): bundle for bundle in _bundles(list(unsent.values()))}
        for name, bundle in bundles.items():
            for file, offset in zip(bundle, np.cumsum([0, *(file.size for file in bundle)]).tolist(), strict=False):
                places[file.checksum, file.size] = Member(name, offset, file.size, file.checksum)
        new.files = {file.name: places[file.checksum, file.size] for file in files}
        result = Moved(sum(file.size for file in files), _send(root, url, bundles, there, progress))

    if new.files == old.files and new.made == old.made:
        new = old
    else:
        there = _objects(url)
        _switch(url, head.update + 1, version, new, old, there)
    retired = [name for name in new.retired if name in there]
    expired = [name for name in retired if time.time() - new.retired[name] >= keep_days * _DAY]
    remote.each(lambda name: remote.delete(url / name), expired)
    result.deleted, result.retired = len(expired), len(retired) - len(expired)
    return result


def _bring_back(url: Url, root: Path, progress: Progress) -> Moved:
    """Copy a store to a new folder, or finish or mend an earlier copy of the same update."""
    catalogue = read_catalogue(url, read_head(url).catalogue)
    files, mark = catalogue.files, next(name for name in catalogue.files if name.startswith("melmill-format-"))
    if not is_store(root):
        with writing(root):
            root.mkdir(parents=True, exist_ok=True)
            (root / mark).touch()
            set_made(root, catalogue.made)
    with hold_for_writing(root), writing(root):
        here = [path for path in root.rglob("*") if path.is_file() and path.suffix != ".lock"]
        names = [path.relative_to(root).as_posix() for path in here if not path.match(TEMPORARY)]
        whole = {
            name for name in names if name in files and file_checksum(root / name).hexdigest() == files[name].checksum
        }
        if any(name not in files or not SEALED.fullmatch(name.rpartition("/")[2]) for name in set(names) - whole):
            raise StoreError(f"{root} holds a store that differs from {url}; name a new, empty folder")
        for path in here:
            if path.match(TEMPORARY):
                path.unlink()
        absent, done = [name for name in files if name not in whole], count(1)

        def bring(name: str) -> None:
            download(url, name, files[name], root)
            progress(next(done), len(absent))

        # The index comes last, so that a copy that was stopped is never taken for a finished store.
        last = [name for name in absent if name.startswith(("index/0", "journal/"))]
        remote.each(bring, sorted(set(absent).difference(last)), 8)
        remote.each(bring, last, 1)
    return Moved(sum(one.size for one in files.values()), sum(files[name].size for name in absent))


def _objects(url: Url) -> dict[str, remote.Object]:
    return {found.url.removeprefix(f"{url}/"): found for found in remote.listing(url)}


def _local_files(index: Index) -> list[_File]:
    root, files = index.root, []
    for info in index.head.features.values():
        kept_state(root, info.identity)  # which checks it
    for name in store_files(index):
        if not (root / name).is_file():
            raise _damage(root, name)
        if SEALED.fullmatch(name.rpartition("/")[2]):
            files.append(_File(name, promised(name)[1], promised(name)[0]))
        else:
            data = (root / name).read_bytes()
            files.append(_File(name, len(data), xxhash.xxh3_64_hexdigest(data), data))
    return files


def _bundles(files: list[_File]) -> Iterator[list[_File]]:
    """Each column has objects of its own, so that they can be deleted with it, and read without the others."""
    by_name = sorted(files, key=lambda file: (is_shard(file.name), file.name))
    for _, group in groupby(by_name, lambda file: is_shard(file.name) and file.name.rpartition("/")[0]):
        bundle, size = [], 0
        for file in group:
            if file.size >= OBJECT_BYTES:
                yield [file]
                continue
            bundle.append(file)
            if (size := size + file.size) >= OBJECT_BYTES:
                yield bundle
                bundle, size = [], 0
        if bundle:
            yield bundle


def _name(update: int, bundle: list[_File]) -> str:
    """It is known before any is read, so that a run can tell what a killed one has sent."""
    return object_name(update, msgspec.json.encode([(file.checksum, file.size) for file in bundle]), "bin")


def _send(
    root: Path, url: Url, bundles: dict[str, list[_File]], there: dict[str, remote.Object], progress: Progress
) -> int:
    sizes = {name: sum(file.size for file in bundle) for name, bundle in bundles.items()}
    unsent, done = [name for name in bundles if name not in there or there[name].size != sizes[name]], count(1)

    def checked(file: _File) -> bytes:
        data = (root / file.name).read_bytes() if file.data is None else file.data
        if xxhash.xxh3_64_hexdigest(data) != file.checksum:
            raise _damage(root, file.name)
        return data

    def send(name: str) -> None:
        first, *rest = bundles[name]
        if rest or first.data is not None:
            remote.put(url / name, b"".join(map(checked, bundles[name])))
        elif file_checksum(root / first.name).hexdigest() == first.checksum:
            remote.put(url / name, root / first.name)
        else:
            raise _damage(root, first.name)
        progress(next(done), len(unsent))

    remote.each(send, unsent, _AT_ONCE)
    return sum(sizes[name] for name in unsent)


def _switch(
    url: Url, update: int, version: str, new: Catalogue, old: Catalogue, there: dict[str, remote.Object]
) -> None:
    used = {member.object for member in new.files.values()}
    overtaken = StoreError(f"another pack has updated {url} meanwhile, and its store stands; run this one again")
    if not used <= there.keys():
        raise overtaken
    new.versions = {name: there[name].version for name in sorted(used)}
    new.retired = {
        name: old.retired.get(name, time.time()) for name in there if OBJECT.fullmatch(name) and name not in used
    }
    data = msgspec.json.encode(new)
    head = BucketHead(LAYOUT, update, object_name(update, data, "json"))
    remote.put(url / head.catalogue, data)
    try:
        remote.replace(url / HEAD, msgspec.json.encode(head), version)
    except ChangedObjectError:
        raise overtaken from None


def _refuse_losses(
    index: Index, files: list[_File], new: Catalogue, url: Url, head: BucketHead, old: Catalogue
) -> None:
    """The bucket may hold the only copy of what it would lose."""
    ours = {file.name: file for file in files}
    differing = [name for name, one in old.files.items() if name not in ours or ours[name].checksum != one.checksum]
    if not differing:
        return

    def refusal(problem: str) -> StoreError:
        remedy = "Check that it is the right store and its latest copy, or give --prune to go on"
        return StoreError(f"{index.root} would {problem} in {url}. Nothing was changed. {remedy}")

    if new.made != old.made and new.place != old.place:
        raise refusal("replace another store")
    editions = [
        max((n.split("/")[1] for n in names if n.startswith(f"{ANNOTATIONS}/")), default="")
        for names in (ours, differing)
    ]
    if editions[1] and editions[0] <= editions[1]:
        raise refusal("undo annotations")
    if (log := old.files.get(DECISIONS)) and DECISIONS in differing:  # it is only ever appended to
        data = ours[DECISIONS].data if DECISIONS in ours else None
        if xxhash.xxh3_64_hexdigest((data or b"")[: log.size]) != log.checksum:
            raise refusal("undo decisions that were made in review")
    try:
        theirs = BucketStore(url, catalogue=head.catalogue)
    except DamageError as error:
        raise DamageError(f"{error}, with --prune, since what it would lose cannot be told") from None
    served = theirs.index.having(list(theirs.features))
    for column in theirs.features:
        has = index.having([column] if column in index.head.features else [])
        stays = np.isin(theirs.index.keys, index.keys[has])
        serials = [each.numbers(["serial"], lambda table: to_numpy(table["serial"])) for each in (theirs.index, index)]
        stays |= np.isin(serials[0], serials[1][has]) & (serials[0] != 0)  # renamed
        if 10 * (lost := int(np.sum(theirs.index.having([column]) & ~stays))) > served.sum():
            raise refusal(f"take {column} from {lost:,} of the {served.sum():,} clips")


def _damage(root: Path, name: str) -> DamageError:
    return DamageError(f"{root / name} is damaged; run `melmill verify` on the store, then its build to repair it")
