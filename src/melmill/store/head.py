"""What a snapshot or a commit says about the store as a whole."""

from collections.abc import Iterable, Mapping

import msgspec

from melmill.features.columns import ColumnInfo
from melmill.store.cells import CellType


class Cut(msgspec.Struct, frozen=True):
    """How a store's clips are cut from its corpus's recordings."""

    kind: str
    settings: dict[str, str]  # as they were given
    channel: int | None = None
    track: int | None = None


class Head(msgspec.Struct, frozen=True, kw_only=True):
    source: str = ""
    kind: str = ""  # of corpus
    columns: dict[str, CellType] = {}  # the corpus's own, beyond id, speaker and text
    features: dict[str, ColumnInfo] = {}
    cut: Cut | None = None
    pending: list[str] = []  # columns that the unfinished build has left short, and the next must finish
    build: str = ""  # the latest; its shards share it
    shards: int = 1
    done: list[int] = []  # shards of the build that have ended
    begun: list[int] = []  # in a commit: shards that start, or start again
    checked: bool = True  # false until a shard has seen that all the others' clips are still up to date
    absorbed: list[str] = []  # in a snapshot: commits that it includes
    speakers: list[str] = []  # in a snapshot: all that the store has had, in the order of their numbers

    @property
    def ended(self) -> bool:
        return len(self.done) == self.shards

    @property
    def complete(self) -> bool:
        return self.ended and self.checked


def text_column(features: Mapping[str, ColumnInfo]) -> str | None:
    """Of several transcripts, the one that has its feature's own name, or else the first by name."""
    givers = ((name != info.feature.removesuffix("-text"), name) for name, info in features.items() if info.gives_text)
    return min(givers, default=(True, None))[1]


def merged(heads: Iterable[Head]) -> Head:
    """The store's head, from those of its snapshot and its commits, in order."""
    whole = Head()
    for head in heads:
        done = set(whole.done if head.build == whole.build else ()).difference(head.begun).union(head.done)
        features = whole.features | head.features
        speakers = whole.speakers or head.speakers
        whole = msgspec.structs.replace(
            head, features=features, speakers=speakers, done=sorted(done), begun=[], absorbed=[]
        )
    return msgspec.structs.replace(whole, pending=[]) if whole.complete else whole
