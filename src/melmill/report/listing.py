"""The table of clips, column by column, cut to what the page has room for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from melmill.report.overview import levels
from melmill.report.page import encode
from melmill.store.arrays import from_numpy, is_present
from melmill.store.view import Store
from melmill.suspects import Suspect

_BATCH = 500  # rows that are sized at once
_ROW_BYTES = 40  # of numbers and punctuation


def full_size(store: Store, suspects: Sequence[Suspect]) -> int:
    """About how many bytes the table takes with nothing left out."""
    words = sum(store.column(name).nbytes for name in ("id", "speaker", "text"))
    return words + _ROW_BYTES * len(store) + sum(_ROW_BYTES + len(suspect.reason) for suspect in suspects)


def listing(
    store: Store, suspects: Sequence[Suspect], pitch: np.ndarray, first: Sequence[int], room: int
) -> dict[str, Any]:
    """The clips at `first`, then the suspects by rank, then the rest, in about `room` bytes.

    `text` may be shorter than the other columns, as transcripts get only the room that the rows leave. Each is whole.
    """
    positions = {id: position for position, id in enumerate(store.ids)}
    findings = defaultdict(list)
    for suspect in suspects:
        findings[positions[suspect.id]].append(suspect)
    ranks = {position: rank for rank, position in enumerate(findings, 1)}
    order = list(dict.fromkeys([*first, *findings, *range(len(store))]))
    numbers = {"seconds": store.seconds.round(2), "level": levels(store).round(), "pitch": pitch.round()}
    if (heard := is_present(store.column("heard"))).any():
        numbers["heard"] = heard.astype(float)
    speakers: dict[str | None, int] = {}
    reasons: dict[tuple[str, str, str | None], int] = {}
    columns: dict[str, list[Any]] = {name: [] for name in ("id", "speaker", *numbers, "rank", "findings", "text")}
    size = 0
    for start in range(0, len(order), _BATCH):
        batch = order[start : start + _BATCH]
        rows: dict[str, list[Any]] = {"id": [store.ids[position] for position in batch]}
        rows |= {name: _plain(values[batch]) for name, values in numbers.items()}
        names: list[Any] = []
        rows["speaker"] = [_number(speakers, store.speakers[position], names) for position in batch]
        if start < len(first) + len(findings):
            rows["rank"] = [ranks.get(position, 0) for position in batch]
            rows["findings"] = [
                [_number(reasons, (s.kind, s.reason, s.original), names) for s in findings.get(position, ())]
                for position in batch
            ]
        for name, cells in rows.items():
            columns[name] += cells
        size += len(encode([rows, names]))
        if size > room and start + _BATCH >= len(first):
            break
    for text in _texts(store, order[: len(columns["id"])]):
        size += len(encode(text)) + 1
        if size > room:
            break
        columns["text"].append(text)
    has_text = store.column("text").null_count < len(store)
    return columns | {"speakers": list(speakers), "reasons": list(reasons), "hasText": has_text}


def _texts(store: Store, positions: Sequence[int]) -> Iterator[str]:
    texts = store.column("text").combine_chunks()
    for start in range(0, len(positions), _BATCH):
        for text in texts.take(from_numpy(np.array(positions[start : start + _BATCH]))).to_pylist():
            yield text or ""


def _number(known: dict[Any, int], name: Any, new: list[Any]) -> int:
    """Names repeat, so the page holds each once and rows hold its number."""
    if name not in known:
        known[name] = len(known)
        new.append(name)
    return known[name]


def _plain(values: np.ndarray) -> list[float]:
    """Whole numbers lose their ".0". NaN becomes null in JSON."""
    return [int(value) if value.is_integer() else value for value in values.tolist()]
