"""The stores in which `--cut` keeps its work, and what they tell of the user's."""

from collections import Counter
from pathlib import Path

import msgspec

from melmill.errors import DamageError
from melmill.features.cuts import longest_seconds
from melmill.features.cuts.spans import Cuts
from melmill.features.request import Request
from melmill.store.folder import STAGES, is_store
from melmill.store.head import Cut, Head
from melmill.store.index import load_head
from melmill.store.view import Store

RECORDINGS, PIECES, TEXTS = (Path(STAGES, name) for name in ("recordings", "pieces", "texts"))
CUTS = "cuts"  # the column of a stage that holds them


class Cutting(msgspec.Struct):
    """What `--cut` made of the recordings."""

    recordings: int = 0
    seconds: float = 0.0  # that went in
    kept_seconds: float = 0.0
    left_out: Counter[str] = msgspec.field(default_factory=Counter)  # seconds, by reason
    notes: dict[str, list[str]] = {}  # by recording, or by book
    computed: Counter[str] = msgspec.field(default_factory=Counter)  # for "detection", "recognition" and "cuts"
    reused: Counter[str] = msgspec.field(default_factory=Counter)

    def add(self, seconds: float, cuts: Cuts | None) -> None:
        """With no `cuts`, it is kept whole."""
        self.seconds += seconds
        self.kept_seconds += sum(span.end - span.start for span in cuts.spans) if cuts else seconds
        self.left_out.update(cuts.left_out if cuts else ())


def stored_cut(root: Path, head: Head) -> Cut | None:
    """A first build that was stopped while cutting has left it only in its stage."""
    return load_head(root / RECORDINGS).cut if not head.build and is_store(root / RECORDINGS) else head.cut


def longest_whole(cut: Cut) -> float:
    """A recording or subtitle that has text is a clip already, up to so many seconds."""
    return 0.0 if cut.kind == "text" else longest_seconds(Request(cut.kind, cut.settings))


def account(store: Store) -> Cutting | None:
    """The hours that went in and were kept. None if it is not cut, or its stages are gone or damaged."""
    root, cut = store.index.root, store.index.head.cut
    if not (cut and isinstance(root, Path) and is_store(last := root / (TEXTS if cut.kind == "text" else RECORDINGS))):
        return None
    try:
        return _account(Store(last), longest_whole(cut))
    except DamageError:  # the store's own clips are none the worse
        return None


def _account(stage: Store, longest: float) -> Cutting:
    cutting = Cutting()
    for recording, seconds in zip(stage, stage.seconds.tolist(), strict=True):
        if CUTS in recording:
            is_whole = recording["text"] and seconds <= longest
            cutting.add(seconds, None if is_whole else msgspec.convert(recording[CUTS], Cuts))
    cutting.recordings = len(stage.column("path").unique())
    return cutting
