"""WebDataset: tar files in which a clip is `KEY.json` and a `KEY.COLUMN.npy` for each array."""

import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec

from melmill.errors import SettingError
from melmill.export import Exported
from melmill.export.clips import StoredArray, add_shards, all_or_nothing, array_columns, details, each_clip
from melmill.export.folder import OutputFolder
from melmill.store.view import Store

# Readers end a key at its first dot, and skip names that start with "__". Nor may a name leave the archive.
_UNSAFE = re.compile(r"[%.\\\x00-\x1f]|(?<![^/])[/_]|/\Z")


def export(
    store: Store, folder: OutputFolder, split: str, *, shard_mb: Annotated[float, msgspec.Meta(gt=0)] = 500.0
) -> Exported:
    """Write `SPLIT-00000-of-0000N.tar` and so on, each of about `shard_mb` megabytes."""
    fields = {_escaped(column).replace("/", "%2F").lower(): column for column in array_columns(store)}
    if len(fields) < len(array_columns(store)):
        raise SettingError("WebDataset cannot tell apart columns that differ only in case; choose among them with -f")

    shards: list[Path] = []

    def write_clip(position: int) -> None:
        key, text = _escaped(store.ids[position]), msgspec.json.encode(details(store, position))
        if not shards or shards[-1].stat().st_size >= shard_mb * 1e6:
            shards.append(folder.draft())
        with shards[-1].open("ab") as file, all_or_nothing(file):
            with _member(file, f"{key}.json", len(text)):
                file.write(text)
            for field, column in fields.items():
                array = StoredArray(store, position, column)
                header = array.npy_header()
                with _member(file, f"{key}.{field}.npy", len(header) + array.nbytes):
                    file.write(header)
                    array.write(file)

    result = each_clip(store, folder, write_clip)
    if shards and not shards[-1].stat().st_size:  # its only clip failed
        shards.pop().unlink()
    for shard in shards:
        with shard.open("ab") as file:
            file.write(bytes(2 * tarfile.BLOCKSIZE))
    add_shards(folder, shards, split, ".tar")
    return result


def _escaped(name: str) -> str:
    """`urllib.parse.unquote` undoes it."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)


@contextmanager
def _member(file: BinaryIO, name: str, size: int) -> Iterator[None]:
    """Frame the `size` bytes that the block writes. `TarFile` could not take back a clip that fails halfway."""
    member = tarfile.TarInfo(name)
    member.size = size
    file.write(member.tobuf(tarfile.PAX_FORMAT, "utf-8"))
    yield
    file.write(bytes(-size % tarfile.BLOCKSIZE))
