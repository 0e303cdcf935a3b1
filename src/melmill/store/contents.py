"""Which files make up a store: all that its readers need, and nothing of its writers' business."""

from pathlib import Path

from melmill.store.annotations import sort_copies
from melmill.store.decision_log import NAME as DECISIONS
from melmill.store.fitted import state_file
from melmill.store.folder import marker
from melmill.store.index import Index, clock_of
from melmill.store.shards import PACKED


def store_files(index: Index) -> list[str]:
    """Their names below the store's folder."""
    root = index.root
    snapshots = {clock_of(name) for name in index.files if name.startswith("index/")}
    copies = (name for name in index.found if name.startswith("index/") and clock_of(name) in snapshots)
    parts = (name for part in index.parts for name in part.names)
    optional = [DECISIONS, *(state_file(Path(), info.identity).as_posix() for info in index.head.features.values())]
    present = (name for name in optional if (root / name).is_file())
    annotations, damaged = sort_copies(root)
    return sorted(
        {marker(root).name, *index.files, *copies, *parts, *index.shard_names, *present, *annotations, *damaged}
    )


def is_shard(name: str) -> bool:
    return name.startswith(("features/", PACKED))
