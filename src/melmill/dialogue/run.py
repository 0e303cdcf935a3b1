"""What the steps of one run share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from melmill.corpus.clip import Failure
from melmill.dialogue.output import STEP_FILES, missing_step, read_step, write_lines
from melmill.dialogue.records import Record, Turn
from melmill.dialogue.settings import EMOTIONS, Settings
from melmill.errors import ClipError
from melmill.export.folder import OutputFolder

R = TypeVar("R", bound=Record)
T = TypeVar("T")
Progress = Callable[[str, int, int], None]  # what is being worked on, how many are done, how many there are


class LineFailure(Failure, frozen=True, gc=False):
    line: int  # of the input, counted from 1


class Summary(msgspec.Struct):
    """The result of `build_dialogues`."""

    clips: int = 0  # records that came through the last step
    computed: dict[str, int] = {}  # noise and speech files decoded, recordings spliced, recordings encoded
    reused: dict[str, int] = {}
    failed: list[LineFailure] = []
    unknown_emotions: dict[str, int] = {}  # turns for each name; they count as normal
    warnings: list[str] = []

    def as_json(self) -> dict[str, Any]:
        failed = [{"id": failure.id, "line": failure.line, "reason": failure.reason} for failure in self.failed]
        return msgspec.structs.asdict(self) | {"failed": failed}


@dataclass
class Run:
    folder: OutputFolder
    settings: Settings
    jobs: int | None
    progress: Progress
    summary: Summary
    outdated: set[str] = field(default_factory=set)  # steps that did not run after an earlier one changed something

    def read_step(self, step: str, kind: type[R]) -> list[R]:
        path = self.folder.root / STEP_FILES[step]
        if step in self.outdated:
            raise missing_step(path, step)
        return read_step(self.folder.current(path), step, kind)

    def write_step(self, step: str, records: Iterable[object]) -> int:
        """Returns the number of records."""
        count = write_lines(draft := self.folder.draft(), records)
        self.folder.add(STEP_FILES[step], draft, is_list=True)
        return count

    def fail(self, idx: int, error: ClipError) -> None:
        self.summary.failed.append(LineFailure(f"line {idx + 1}", error.cause, error.detail, idx + 1))

    def each(self, label: str, records: Sequence[R], work: Callable[[R], T]) -> Iterator[T]:
        """What `work` makes of each record, leaving out and listing those that it refuses."""
        for done, record in enumerate(records):
            self.progress(label, done, len(records))
            try:
                yield work(record)
            except ClipError as error:
                self.fail(record.idx, error)

    def count_emotions(self, turns: Iterable[Turn]) -> None:
        names = (turn.emotion.lower() for turn in turns)
        self.summary.unknown_emotions = dict(Counter(name for name in names if name not in EMOTIONS).most_common())
