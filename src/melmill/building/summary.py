"""What a build did, or would do."""

from collections import Counter
from collections.abc import Callable, Iterable

import msgspec

from melmill.corpus.clip import Clip, Failure
from melmill.store.records import Record
from melmill.store.stages import Cutting

Progress = Callable[[int, int], None]  # clips done, clips to do
LONG = 60.0  # seconds; a whole recording of more is probably waiting to be cut


def is_uncut(clip: Clip | Record, seconds: float) -> bool:
    return seconds > LONG and clip.start is None and clip.end is None


class Summary(msgspec.Struct):
    """The result of `melmill.build`. After a dry run it is a forecast, which cannot know what will fail to decode."""

    clips: int = 0  # the good ones
    computed: dict[str, int] = {}  # clips per column
    reused: dict[str, int] = {}
    failed: list[Failure] = []
    skipped: list[Failure] = []  # audio that the corpus's own manifest leaves out
    why: dict[str, Counter[str]] = {}  # per column, the reasons for computing
    withheld: Counter[str] = msgspec.field(default_factory=Counter)  # per column not named, clips gone out of date
    to_check: int = 0  # clips that another decoder read, which are decoded again to see if their samples change
    dropped: int = 0  # clips that left the store with their source
    seconds: float = 0.0  # of audio in the good clips
    computed_seconds: float = 0.0  # of audio in those that needed work
    uncut: int = 0  # good clips that are whole recordings, and long
    cutting: Cutting | None = None
    elapsed: float = 0.0
    size: int = 0  # of the store in bytes; after a dry run, of what would be added
    complete: bool = False  # false after a dry run, and until the last shard of a build has ended
    waiting_for: list[int] = []  # the shards that have yet to end, or to run again

    def count(self, record: Record, computed: Iterable[str] = ()) -> None:
        """Add a clip whose work is over."""
        ours = record.failed_column is None or record.failed_column in self.computed
        if record.cause is not None and ours:
            failure = Failure(record.id, record.cause, record.detail or "")
            (self.skipped if failure.skipped else self.failed).append(failure)
            return
        self.clips += 1
        self.uncut += is_uncut(record, record.seconds)
        self.seconds += record.seconds
        self.computed_seconds += record.seconds if computed else 0.0
        for column in self.computed:
            if column in computed:
                self.computed[column] += 1
            elif column in record.values:
                self.reused[column] += 1

    def follow(self, earlier: "Summary") -> None:
        """Take in an earlier job on the same store, whose work this one has counted as reused."""
        for column, number in earlier.computed.items():
            number = min(number, self.reused.get(column, 0))
            self.computed[column], self.reused[column] = self.computed[column] + number, self.reused[column] - number
            self.why[column] += earlier.why[column]
        self.dropped += earlier.dropped
        self.computed_seconds = max(self.computed_seconds, earlier.computed_seconds)

    def as_json(self) -> dict[str, object]:
        counts = {"clips": self.clips, "computed": self.computed, "reused": self.reused}
        skipped = {"skipped": [skip.as_json() for skip in self.skipped]} if self.skipped else {}
        cut = {"cut": msgspec.structs.asdict(self.cutting)} if self.cutting else {}
        return {**counts, "failed": [failure.as_json() for failure in self.failed], **skipped, **cut}
