"""A clip that its corpus gives no text has its transcript for text."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from melmill.backlog import Backlog, batches
from melmill.corpus.clip import Clip, Corpus
from melmill.store.head import Head, text_column
from melmill.store.index import load_index
from melmill.store.records import Record, key_of


def hear(record: Record, column: str) -> None:
    """Set the text of a record that has none of its own, from the value that it has now."""
    if not record.own_text:
        said = record.values[column].cell if column in record.values else None
        record.text, record.heard = (str(said), column) if said else (None, None)


def with_heard_text(corpus: Corpus, root: Path, head: Head) -> Corpus:
    """The corpus with the transcripts that a store has, for features that learn from its text.

    Planning checks each of them again, as it may be of other audio.
    """
    if text_column(head.features) is None:
        return corpus
    clips = Backlog(Clip)
    with load_index(root, tolerant=True) as index:
        for some in batches(corpus.clips):
            rows = index.rows_of(np.array([key_of(clip.id) for clip in some], np.int64))
            known = index.gather(rows[rows >= 0]).select(["id", "text", "heard"]).to_pylist() if rows.max() >= 0 else []
            said = {row["id"]: row["text"] for row in known if row["heard"]}
            clips.extend(clip if clip.text else replace(clip, text=said.get(clip.id), heard=True) for clip in some)
    return replace(corpus, clips=clips)
