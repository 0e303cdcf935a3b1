"""Speakers' numbers. A model may be in training on them, so a store's list is only ever appended to."""

from collections.abc import Iterable

import pyarrow as pa

from melmill.store.decision_log import Entry
from melmill.store.index import Index


def speaker_table(index: Index, decided: Iterable[Entry]) -> list[str]:
    """The head's list, and after it the speakers that it lacks."""
    # A snapshot from before heads had a list numbers its speakers first, as its readers did.
    snapshot = (part.table(index.root) for part in index.parts if not part.names or part.names[0] not in index.commits)
    named = (entry.speaker.now for entry in decided if entry.speaker)  # in review, and perhaps not built yet
    newcomers = _names(index.scan(["speaker"])) if index.commits else []
    return list(dict.fromkeys([*index.head.speakers, *_names(snapshot), *named, *newcomers]))


def _names(tables: Iterable[pa.Table]) -> list[str]:
    return sorted({name for table in tables for name in table["speaker"].unique().to_pylist() if name is not None})
