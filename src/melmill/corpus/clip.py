"""The records that every kind of corpus is read into."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

# The corpus itself leaves these inputs out, so they are listed without counting against the build.
UNLISTED, INVALIDATED, UNUSED = "not in the manifest", "invalidated", "not used"
NO_CLIPS = "no clips"  # nor does a recording in which there is nothing to cut out
# A further column that users never see. For a clip that was corrected in review, it holds what the corpus said.
UNCORRECTED = "(uncorrected)"


class Clip(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A recording, or a stretch of one, with what the corpus says about it."""

    id: str
    path: str  # absolute
    speaker: str | None = None
    text: str | None = None
    start: float | None = None  # seconds; None is the recording's own start or end
    end: float | None = None
    container_clock: bool = False  # the times are a video's, in which the audio may start late
    channel: int | None = None  # None averages all channels
    extra: dict[str, Any] | None = None  # further columns, as JSON values
    longest: float | None = None  # seconds; a whole recording that proves longer, beyond rounding, is cut here
    heard: bool = False  # the corpus has no text for it, so `text` is what a recogniser heard, if anything

    def as_listed(self) -> "Clip":
        return msgspec.structs.replace(self, text=None, heard=False) if self.heard else self

    def lot(self) -> int:
        """A number to draw a sample by. It is the same in every process, whatever else the corpus holds."""
        return zlib.crc32(self.id.encode(errors="replace"))


class Failure(msgspec.Struct, frozen=True, gc=False):
    """An input that could not be used, in the two parts of a `ClipError`."""

    id: str
    cause: str
    detail: str

    @property
    def reason(self) -> str:
        return f"{self.cause}: {self.detail}"

    @property
    def skipped(self) -> bool:
        return self.cause in (UNLISTED, INVALIDATED, UNUSED, NO_CLIPS)

    def as_json(self) -> dict[str, str]:
        return {"id": self.id, "reason": self.reason}


class Corpus(msgspec.Struct):
    """Everything found at a source. Ids are unique across `clips` and `failures` together."""

    root: Path  # absolute; the folder that the corpus's own paths are relative to
    kind: str  # for people: "LJSpeech", "folder"
    clips: Sequence[Clip]  # a `Backlog`, if there may be very many
    failures: list[Failure] = []
    unreadable: list[str] = []  # folders and files that exist but could not be read; clips there are not deleted
    held: Any = None  # keeps alive the audio of clips that have no file
    dropped: frozenset[str] = frozenset()  # ids that a person has dropped in review
