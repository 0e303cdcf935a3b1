"""A store in figures, as `melmill info --json` prints them."""

from typing import Any

import msgspec
import numpy as np

from melmill.corpus.outline import Outline
from melmill.store.arrays import is_present
from melmill.store.folder import stored_format
from melmill.store.stages import account
from melmill.store.view import Store
from melmill.suspects import KINDS, rank_suspects
from melmill.suspects.evidence import Evidence

_SHOWN = ("id", "speaker", "text")


def describe(store: Store) -> dict[str, Any]:
    suspects = rank_suspects(Evidence(store), store)
    return {
        "format": stored_format(store.index.root),
        "source": str(store.source),
        "corpus": msgspec.to_builtins(_outline(store)),
        "complete": store.complete,
        "clips": len(store),
        "speakers": len(set(store.speakers) - {None}),
        "seconds": float(store.seconds.sum()),
        "bytes": store.size,
        **_cut(store),
        "columns": {name: {"type": each.type, "origin": each.origin} for name, each in store.columns.named.items()},
        "features": {column: describe_column(store, column) for column in store.features},
        "decisions": count_decisions(store),
        "failed": [failure.as_json() for failure in store.failures],
        "skipped": [skip.as_json() for skip in store.skipped],
        "flags": {kind: [suspect.id for suspect in suspects if suspect.kind == kind] for kind in KINDS},
        "suspects": msgspec.to_builtins(suspects),
    }


def _cut(store: Store) -> dict[str, Any]:
    if (cut := store.index.head.cut) is None:
        return {}
    names, cutting = ("recordings", "seconds", "kept_seconds", "left_out"), account(store)
    return {"cut": msgspec.to_builtins(cut) | {"account": cutting and {name: getattr(cutting, name) for name in names}}}


def count_decisions(store: Store) -> dict[str, int]:
    """Of the whole store. `unbuilt` are the clips whose corrections, or their undoing, wait for a build."""
    decisions = store.decisions
    rows = [row for row, _ in decisions.set_aside()]
    return {
        "dropped": int(decisions.having("drop").sum()),
        "kept": int(decisions.having("keep").sum()),
        "corrected": len(set().union(*decisions.corrected.values())),
        "unbuilt": len(set().union(*decisions.unbuilt.values())),
        "set_aside": len(rows) - rows.count(-1),
        "gone": rows.count(-1),
    }


def _outline(store: Store) -> Outline:
    kind = store.index.head.kind or "of a kind that its build did not record"
    with_text = np.flatnonzero(is_present(store.column("text")))
    example = {name: clip[name] for clip in store.take([*with_text[:1], 0][: len(store) > 0]) for name in _SHOWN}
    found = Outline(kind, len(store), len(set(store.speakers) - {None}), len(with_text), example)
    if len(store):
        found.longest, found.longest_seconds = store.ids[store.seconds.argmax()], float(store.seconds.max())
    return found


def describe_column(store: Store, column: str) -> dict[str, Any]:
    info = msgspec.to_builtins(store.features[column])
    facts = {
        name: info[name]
        for name in ("feature", "version", "settings", "audio", "layout", "facts", "follows", "encoding")
    }
    return facts | {"clips": len(store.select(features=column)), "bytes": int(np.sum(store.byte_counts(column)))}
