"""The file of a person's decisions: JSON lines, apart from the index, that are only ever appended to."""

import codecs
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from melmill.errors import DamageError
from melmill.files import sync
from melmill.store.folder import FORMAT, set_format, writing

NAME = "decisions.jsonl"
CORRECTABLE = ("text", "speaker")
PARTS = ("verdict", *CORRECTABLE)
Verdict = Literal["keep", "drop"]
_Hash = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]


class Correction(msgspec.Struct, frozen=True, gc=False):
    now: str
    was: str | None = None  # what the corpus said at the time


class Stretch(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """Where a clip lay, so that its sound can be found when the recording has been cut another way."""

    content: _Hash  # of the recording's bytes
    start_ms: int  # whole numbers, as a line that a kill ends at a decimal point would pass for damage
    end_ms: int
    channel: int | None = None


class Entry(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, kw_only=True):
    """All that has been decided about one clip's audio. It replaces any earlier line of the same `decision`."""

    id: str
    verdict: Verdict | None = None
    text: Correction | None = None
    speaker: Correction | None = None
    time: str
    change: str  # shared by the lines that are undone together
    decision: str
    samples: _Hash
    serial: _Hash
    has_copies: bool = False  # whether other clips had the same samples
    stretch: Stretch | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.verdict or self.text or self.speaker)


_decode = msgspec.json.Decoder(Entry).decode


def log_size(root: Path) -> int:
    """It grows with every change."""
    try:
        return (root / NAME).stat().st_size
    except (FileNotFoundError, NotADirectoryError):
        return 0


def read_log(root: Path, size: int | None = None) -> tuple[list[Entry], int]:
    """The entries in the first `size` bytes, or in all, and where the last of them ends."""
    if not (size := log_size(root) if size is None else size):
        return [], 0
    with (root / NAME).open("rb") as file:
        data = file.read(size)
    entries, lines = [], data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    for number, line in enumerate(lines, 1):
        try:
            entries += [_decode(line)] if line.strip() else []
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            is_cut_short = "truncated" in str(error) or line.endswith(b"\0")  # as a power cut may leave it
            if is_cut_short and line.startswith((b"{", b"\0")) and not line.endswith((b"\n", b"\r")):
                return entries, len(data) - len(line)  # its writer is at work, or was killed before it could answer
            remedy = "correct or delete that line, and save the file as UTF-8"
            raise DamageError(f"{root / NAME}, line {number}, is not a decision ({error}); {remedy}") from None
    return entries, len(data)


def append(root: Path, end: int, entries: Sequence[Entry]) -> None:
    """Add lines, durably, after the last whole one, which `read_log` found to `end` there."""
    set_format(root, FORMAT)
    with writing(root), (root / NAME).open("a+b") as file:
        if os.fstat(file.fileno()).st_size > end:
            file.truncate(end)
        ended = not end or os.pread(file.fileno(), 1, end - 1) == b"\n"
        file.write((b"" if ended else b"\n") + msgspec.json.Encoder().encode_lines(entries))
        file.flush()
        os.fsync(file.fileno())
        if not end:
            sync(root)


def spelled_hash(number: int) -> str:
    """Not a JSON number, which most readers would round."""
    return f"{number % 2**64:016x}"
