"""What a build is to do."""

from dataclasses import dataclass, field

from melmill.backlog import Backlog
from melmill.building.lengths import Lengths
from melmill.building.summary import Summary
from melmill.building.task import Task
from melmill.store.records import Record


@dataclass
class Tally:
    """Some clips: how many, and the first by id, to show."""

    count: int = 0
    example: str = ""

    def add(self, id: str) -> None:
        self.example = min(self.example, id) if self.count else id
        self.count += 1


@dataclass
class Workload:
    """Some clips, and how much audio they are."""

    clips: int = 0
    seconds: float = 0.0  # of those whose end is given
    size: int = 0  # bytes of the others' files

    def add(self, record: Record) -> None:
        self.clips += 1
        if record.end is None:
            self.size += record.size
        else:
            self.seconds += record.end - (record.start or 0.0)


@dataclass
class Plan:
    """The work of one build, or of one shard of it.

    `changes` must be committed before any task's results: they withhold every value that is no longer right.
    """

    summary: Summary
    changes: Backlog[Record] = field(default_factory=lambda: Backlog(Record))
    urgent: Backlog[Record] = field(default_factory=lambda: Backlog(Record))  # those of them that a reader would notice
    tasks: Backlog[Task] = field(default_factory=lambda: Backlog(Task))
    workload: Workload = field(default_factory=Workload)  # of the tasks
    behind: set[int] = field(default_factory=set)  # the shards that have more to do than to try failures again
    lengths: Lengths = field(default_factory=Lengths)
    # Of the clips that the store serves:
    leaving: Tally = field(default_factory=Tally)  # those that the corpus no longer gives
    bereft: Tally = field(default_factory=Tally)  # those with a column whose files have gone,
    bereft_column: str = ""  # such as this
    textless: Tally = field(default_factory=Tally)  # those whose transcript has gone
    changed: int = 0  # those whose values give way to changed inputs, and not to changed settings
