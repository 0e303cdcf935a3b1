"""`melmill.open`."""

import os
import reprlib
import warnings
from pathlib import Path

from melmill.errors import SettingError
from melmill.remote import checked, is_url
from melmill.store.bucket import BucketStore
from melmill.store.flat import FlatStore, find_index
from melmill.store.folder import existing_store
from melmill.store.selection import Names
from melmill.store.view import Store


def open(
    path: str | os.PathLike[str],
    *,
    features: Names = None,
    speakers: Names = None,
    split: Names = None,
    where: str | None = None,
    min_seconds: float | None = None,
    max_seconds: float | None = None,
    flags: Names = None,
    exclude: Names = None,
    checksums: bool = True,
) -> Store:
    """Open a store for reading.

    Parameters
    ----------
    path
        The store's folder or its URL; or a flat store's `.dat` or `.bin`, or the folder that holds them.
    features
        Keep only these columns, and only the clips that have all of them.
    speakers
        Keep only these speakers' clips.
    split
        Keep only the clips of these splits of the corpus: "train", "validation", "test", a name of its own such as
        "dev-clean", or "all". A loader then takes them all, rather than leaving out those that the corpus holds out.
    where
        Keep only the clips for which this SQL condition on `store.table` is true. One that names the corpus's split
        column chooses them as `split` does.
    min_seconds, max_seconds
        Keep only clips of these lengths, ends included.
    flags, exclude
        Keep only, or leave out, the clips that have any of these flags, such as "silent", "clipped" or "suspect".
    checksums
        Check what is read, and raise `DamageError` rather than return damaged values.

    Examples
    --------
    >>> store = melmill.open("store", where="split = 'train' AND seconds < 30", exclude="silent")
    >>> store["p225/001"]["whisper"], store[17]["text"]
    """
    if not isinstance(path, str | os.PathLike):
        if isinstance(path, Store):
            raise SettingError(f"{path.path} is open already; choose from its clips with .select")
        raise SettingError(
            f"{reprlib.repr(path)} is not one store's folder. To train on several, give a list of them to"
            " melmill.torch.loader; for some of a store's clips, use store.take"
        )
    store = open_whole(path, features, checksums)
    if not store.complete:
        warnings.warn(f"{store.path} is unfinished: its build is running or was stopped", stacklevel=2)
    return store.select(
        speakers=speakers,
        split=split,
        where=where,
        min_seconds=min_seconds,
        max_seconds=max_seconds,
        flags=flags,
        exclude=exclude,
    )


def open_whole(path: str | os.PathLike[str], features: Names = None, checksums: bool = True) -> Store:
    """A store of either kind, finished or not."""
    index = None if is_url(path) else find_index(Path(path).absolute())
    return FlatStore(index, features) if index else open_built(path, features, checksums)


def open_built(path: str | os.PathLike[str], features: Names = None, checksums: bool = True) -> Store:
    """A store that melmill has built, in a folder or a bucket."""
    if is_url(path):
        return BucketStore(checked(path), features, checksums)
    return Store(existing_store(path), features, checksums)
