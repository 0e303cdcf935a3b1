"""Work as it is handed to workers, and the receipts that come back."""

from collections.abc import Mapping

import msgspec

from melmill.building.sources import Look
from melmill.corpus.clip import Clip
from melmill.errors import ClipError
from melmill.features.columns import Column
from melmill.locations.status import ChangedError
from melmill.store.records import Record, Value, path_text

ROUNDING = 0.1  # seconds by which a recording may run past the length that its manifest gives, and still be whole


class ClipTask(msgspec.Struct, gc=False, array_like=True):
    """What one clip lacks."""

    clip: Clip
    record: Record  # with the values that still hold
    todo: dict[str, Value]  # in the order of computing; each value has only its `inputs` and `stamp` so far
    spare: list[str] = []  # those of `todo` whose value set aside is right, if what it needs comes out as before
    narrow: list[str] = []  # columns whose exact value is to be stored in a narrower type
    origins: list[tuple[int | None, int | None]] = []  # the tracks and channels that the record's values are from
    redo: dict[str, Value] | None = None  # if another decoder made them: `todo`, should this one give other samples
    looks: dict[str, list[Look]] = {}  # the other files that columns read, as they were when this was planned
    at_risk: bool = False  # whether values that it was served with give way


class Task(msgspec.Struct, gc=False, array_like=True):
    """The clips of one file, which is decoded once for them all."""

    path: str
    clips: list[ClipTask]


class Receipt(msgspec.Struct, gc=False, array_like=True):
    """A clip's new record and the columns that were computed for it, with two fields of its task."""

    record: Record
    computed: list[str]
    looks: dict[str, list[Look]]
    at_risk: bool


def mark_failed(record: Record, error: ClipError, columns: Mapping[str, Column], column: str | None = None) -> None:
    """Note a failure. The clip stops being served, unless that would take away a feature this build did not ask for."""
    record.cause, record.detail, record.failed_column = error.cause, path_text(error.detail), column
    asked = [name for name in record.values if name in columns and columns[name].required]
    record.hidden = len(asked) == len(record.values) and (column is None or columns[column].required)


def discard(record: Record, columns: set[str]) -> None:
    for values in record.holdings:
        for column in columns.intersection(values):
            del values[column]


def changed_error(path: object) -> ClipError:
    return ClipError("file changed", f"{path} changed during the build; build again once it is finished")


def file_error(path: object, error: OSError) -> ClipError:
    if isinstance(error, ChangedError):
        return changed_error(path)
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return ClipError("missing file", f"{path} does not exist; restore it, or take it out of the corpus")
    why = error.strerror or str(error)
    return ClipError("unreadable", f"{path}: {why}" + "; put that right and build again" * ("; " not in why))
