"""The store as a whole: totals, histograms, speakers, formats, features and failures."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from melmill.corpus.clip import Failure
from melmill.describe import describe_column
from melmill.report.wording import shortened, without_folders
from melmill.store.arrays import is_present, to_numpy
from melmill.store.records import path_text
from melmill.store.selection import Selection
from melmill.store.view import Store
from melmill.suspects import KINDS, Suspect

MOST_SPEAKERS = 5000  # those with the most hours
MOST_FAILURES = 1500  # shared among the causes
_BINS = 36  # at most
_LOWEST_LEVEL = -80.0  # dB; silence is counted here


def overview(store: Store, suspects: Sequence[Suspect], pitch: np.ndarray) -> dict[str, Any]:
    """`pitch` is each clip's median in Hz, or NaN."""
    kinds, suspect_ids = Counter(suspect.kind for suspect in suspects), {suspect.id for suspect in suspects}
    histograms = [
        histogram("Duration", "s", store.seconds),
        histogram("Level", "dBFS", np.maximum(levels(store), _LOWEST_LEVEL)),
        histogram("Median pitch", "Hz", pitch),
    ]
    return {
        "name": path_text((store.path.resolve() if isinstance(store.path, Path) else store.path).name),
        "source": path_text(store.source.name),
        "complete": store.complete,
        "clips": len(store),
        "seconds": float(store.seconds.sum()),
        "bytes": store.size,
        "speakerCount": len(set(store.speakers) - {None}),
        "suspectCount": len(suspect_ids),
        "kinds": {kind: kinds[kind] for kind in KINDS if kinds[kind]},
        "histograms": [drawn for drawn in histograms if drawn],
        "speakers": _speakers(store, suspect_ids),
        "formats": _formats(store),
        "features": [_feature(store, column) for column in store.features],
        "failures": _by_cause(store.failures, store.located()),
        "skipped": _by_cause(store.skipped, store.located()),
    }


def levels(store: Selection) -> np.ndarray:
    """Each clip's mean level in dBFS, or NaN."""
    column = store.column("levels")
    found = np.full(len(store), np.nan)
    found[is_present(column)] = to_numpy(column.drop_null().flatten()[column.type.get_field_index("rms_db")])
    return found


def histogram(title: str, unit: str, values: np.ndarray) -> dict[str, Any] | None:
    """Counts in bins of a round width. A few values far above the rest share one last bin, `beyond`."""
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    low, bulk, high = np.quantile(values, [0, 0.99, 1], method="lower").tolist()
    if high - low < 3 * (bulk - low) or bulk == low:
        bulk = high
    least = max(bulk - low, abs(bulk) / 10, 0.1) / (_BINS - 1)
    scale = 10.0 ** math.floor(math.log10(least))
    step = next(scale * factor for factor in (1, 2, 5, 10) if scale * factor >= least)
    first, last = math.floor(low / step), math.floor(bulk / step)
    counts = np.bincount(np.minimum(np.floor(values / step), last + 1).astype(int) - first)
    return {
        "title": title,
        "unit": unit,
        "first": first,
        "step": step,
        "counts": counts.tolist(),
        "beyond": len(counts) > last - first + 1,
        "median": float(np.median(values)),
    }


def _speakers(store: Store, suspects: set[str]) -> list[tuple[str | None, int, float, int]]:
    """Each speaker with their clips, seconds and suspects."""
    totals: dict[str | None, list[Any]] = defaultdict(lambda: [0, 0.0, 0])
    for id, speaker, seconds in zip(store.ids, store.speakers, store.seconds.tolist(), strict=True):
        total = totals[speaker]
        total[0] += 1
        total[1] += seconds
        total[2] += id in suspects
    ranked = sorted(totals.items(), key=lambda item: -item[1][1])[:MOST_SPEAKERS]
    return [(name and shortened(name, 140), clips, round(time, 1), bad) for name, (clips, time, bad) in ranked]


def _formats(store: Store) -> list[tuple]:
    """Each format, rate and channel count with its clips and seconds."""
    totals: dict[tuple, list[float]] = defaultdict(list)
    kinds = zip(*(store.column(name).to_pylist() for name in ("format", "sample_rate", "channels")), strict=True)
    for kind, seconds in zip(kinds, store.seconds.tolist(), strict=True):
        totals[kind].append(seconds)
    rows = [(*kind, len(lengths), round(sum(lengths), 1)) for kind, lengths in totals.items()]
    return sorted(rows, key=lambda row: -row[3])


def _feature(store: Store, column: str) -> dict[str, Any]:
    facts = describe_column(store, column)
    audio = {name: value for name, value in (facts["audio"] or {}).items() if value is not None}
    settings = {name: _setting(value, store.located()) for name, value in (facts["settings"] | audio).items()}
    named = {"column": column, "feature": _setting(facts["feature"].replace("hf:/", "/"), store.located())}
    layout = facts["layout"]
    layout["dtype"] = "text" if layout["kind"] == "text" else facts["encoding"] or layout["dtype"]
    return named | {name: facts[name] for name in ("layout", "clips", "bytes")} | {"settings": settings}


def _setting(value: Any, source: Path) -> str:
    text = value if isinstance(value, str) else "none" if value is None else json.dumps(value, ensure_ascii=False)
    return shortened(without_folders(text, source), 300)


def _by_cause(left_out: Sequence[Failure], source: Path) -> list[dict[str, Any]]:
    causes = defaultdict(list)
    for failure in left_out:
        causes[failure.cause].append(failure)
    return [
        {
            "cause": cause,
            "count": len(failures),
            "inputs": [
                (shortened(failure.id, 200), shortened(without_folders(failure.detail, source), 400))
                for failure in failures[: max(1, MOST_FAILURES // len(causes))]
            ],
        }
        for cause, failures in sorted(causes.items(), key=lambda item: -len(item[1]))
    ]
