"""The rows of the index."""

import re

import msgspec
from xxhash import xxh3_64_intdigest

from melmill.audio.levels import Levels
from melmill.locations.names import from_url, with_urls
from melmill.locations.status import signed


class Value(msgspec.Struct, gc=False):
    """Where one clip's value of one feature lies, and what it was made from."""

    shard: str = ""  # the file, below the store; empty if the value is in `cell`
    row: int = 0  # in that file's table
    offset: int = 0  # bytes into that file
    rows: int = 0  # bytes, for JSON
    width: int = 0  # 0 for a 1-D array
    checksums: bytes = b""
    samples: int = 0  # how many it was made from, at the feature's rate
    inputs: int = 0  # a hash of what it depends on beside the audio and the settings
    stamp: int = 0  # while this is unchanged, so is `inputs`
    encoding: str | None = None  # a narrower type than its column's, in which it is stored
    any_speaker: bool | None = None  # True if it would be the same for another speaker, though `inputs` holds this one
    cell: bool | int | float | str | None = None  # a scalar or text


class Record(msgspec.Struct, gc=False):
    """One clip. A record with neither values nor a failure says that the clip has gone."""

    id: str
    # What the corpus says
    path: str | None = None  # relative to the source; None for an input that names no recording
    speaker: str | None = None
    text: str | None = None
    start: float | None = None
    end: float | None = None
    container_clock: bool = False
    channel: int | None = None
    listed: int = 0  # a hash of all that, and of `extra`
    former_ids: str | None = None  # a JSON list, if its file has been renamed
    serial: int = 0  # given when it entered the store, and kept through edits and renames
    # The file
    size: int = 0
    mtime: int = 0
    stamp: int = 0  # while this is unchanged, so is `content`
    content: int = 0  # a hash of its bytes
    # What decoding it showed
    format: str | None = None
    sample_rate: int = 0
    channels: int = 0
    seconds: float = 0.0
    levels: Levels | None = None
    decoder: str | None = None  # its version
    repairs: str | None = None  # what it had to mend
    heard: str | None = None  # the column that `text` is from, if the corpus has none
    # The last failure
    cause: str | None = None
    detail: str | None = None
    failed_column: str | None = None  # None if it was the clip as a whole
    hidden: bool = False  # kept for its values, but not served as a clip of the store
    # These are a column each in the index.
    extra: dict = {}  # the corpus's further columns, less those that are empty
    values: dict[str, Value] = {}
    aside: dict[str, Value] = {}  # not served, but right again if the files that they were made from come back

    @property
    def holdings(self) -> tuple[dict[str, Value], dict[str, Value]]:
        """Every value that takes space. No column is in both."""
        return self.values, self.aside

    @property
    def own_text(self) -> str | None:
        """What a person wrote, as against what a recogniser heard."""
        return None if self.heard else self.text

    @property
    def is_served(self) -> bool:
        """Whether a reader can get any of its values."""
        return bool(self.values) and bool(self.failed_column or not self.hidden)


def key_of(name: str) -> int:
    """An id or a path as a number, by which tables are joined and files are shared out."""
    return signed(xxh3_64_intdigest(name.encode(errors="backslashreplace")))


def path_text(path: str) -> str:
    """A path as the index holds it: a byte that is not UTF-8 becomes an escape such as \\udce9."""
    path = with_urls(path)
    return path if path.isascii() else path.encode(errors="backslashreplace").decode()


def real_path(text: str) -> str:
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), from_url(text))
