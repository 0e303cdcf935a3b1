"""`melmill.decide`, and the other ways to make and list a person's decisions."""

import os
import reprlib
import secrets
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from types import EllipsisType
from typing import Any

import numpy as np
from msgspec.structs import replace

from melmill.errors import MissingValueError, SettingError, unknown
from melmill.store.annotate import store_folder
from melmill.store.decision_log import CORRECTABLE, PARTS, Correction, Entry, Stretch, Verdict, append, spelled_hash
from melmill.store.decisions import Decision, Decisions
from melmill.store.index import Index, load_index
from melmill.store.locks import one_at_a_time
from melmill.store.records import key_of
from melmill.store.selection import Selection, names_of

LONGEST = {"text": 500_000, "speaker": 250}  # characters
Place = Selection | str | os.PathLike[str]
Parts = Mapping[str, Any]  # some of `PARTS`, each with its new value or None


def decide(
    store: Place,
    ids: str | Iterable[str],
    verdict: Verdict | EllipsisType | None = ...,
    *,
    text: str | EllipsisType | None = ...,
    speaker: str | EllipsisType | None = ...,
) -> str:
    """Keep or drop clips, or correct their text or speaker, as `melmill review` does. A build may run beside this.

    What is not given stays as it was, and None takes that part of a decision back.

    Parameters
    ----------
    store
        A store's folder, or a store that is open. Open it again to see the change.
    ids
        One clip's id, or several.
    verdict
        "drop" leaves a clip out of `open`, the loader and exports. With "keep" it is never a suspect.
    text, speaker
        In place of the corpus's. What was made from the old one is withheld until the next build.

    Returns
    -------
    The change's name, for `melmill.review.undo`.

    Examples
    --------
    >>> melmill.decide("store", ["p225/001", "p225/002"], "drop")
    >>> melmill.decide("store", "p225/003", text="Please call Stella.")
    """
    parts = {name: part for name, part in zip(PARTS, (verdict, text, speaker), strict=True) if part is not ...}
    with load_index(store_folder(store)) as index:
        return decide_in(index, names_of(ids), parts)


def decisions(store: Place) -> list[Decision]:
    """Every decision about a store's clips, whether it is applied or set aside."""
    with load_index(store_folder(store)) as index:
        return Decisions(index).listed()


def undo(store: Place, change: str) -> None:
    """Take back a change, by the name that it was given."""
    with load_index(store_folder(store)) as index:
        undo_in(index, change)


def apply_again(store: Place, ids: str | Iterable[str]) -> str:
    """Apply the decisions that are set aside to these clips as they are today. Returns the change's name."""
    with load_index(store_folder(store)) as index:
        return apply_again_in(index, names_of(ids))


def decide_in(index: Index, ids: list[str], parts: Parts) -> str:
    if not parts:
        raise SettingError('there is nothing to decide; give "keep" or "drop", text= or speaker=')
    parts = {name: part if part is None else _checked(name, part) for name, part in parts.items()}
    return _change(index, lambda now: _entries(now, dict.fromkeys(_rows(now, ids), parts)))


def apply_again_in(index: Index, ids: list[str]) -> str:
    def plan(now: Decisions) -> list[Entry]:
        wanted: dict[int, Parts] = {row: {} for row in _rows(now, ids)}
        aside = sorted((pair for pair in now.aside if pair[0] in wanted), key=lambda pair: pair[1].time)
        for row, entry in aside:
            wanted[row] = {**wanted[row], **_parts(entry)}
        for row in wanted.keys() & now.by_row.keys():  # what was decided about today's audio comes first
            wanted[row] = {**wanted[row], **_parts(now.by_row[row])}
        moved = [replace(entry, **dict.fromkeys(PARTS)) for _, entry in aside]
        return [*_entries(now, {row: parts for row, parts in wanted.items() if parts}), *moved]

    return _change(index, plan)


def discard_aside_in(index: Index, ids: list[str]) -> str:
    """Be done with the decisions that are set aside for these clips."""

    def plan(now: Decisions) -> list[Entry]:
        rows = set(_rows(now, ids))
        stale = (now.by_row[row] for row in rows & now.by_row.keys() - now.corrected["text"].keys())
        cleared = [replace(entry, **dict.fromkeys(PARTS)) for row, entry in now.aside if row in rows]
        return cleared + [replace(entry, text=None) for entry in stale if entry.text]

    return _change(index, plan)


def undo_in(index: Index, change: str) -> str:
    def plan(now: Decisions) -> list[Entry]:
        earlier: dict[str, Entry] = {}
        restored = []
        for entry in now.history:
            if entry.change == change:
                before, latest = earlier.get(entry.decision), now.latest[entry.decision]
                old = {name: was for name in PARTS if (was := getattr(before, name, None)) != getattr(entry, name)}
                if any(getattr(latest, name) not in (getattr(entry, name), old[name]) for name in old):
                    raise SettingError(f"{latest.id} has been decided again since, so that change cannot be undone")
                restored.append(replace(latest, **old))
            earlier[entry.decision] = entry
        if not restored:
            raise SettingError(f"{index.root} has no change called {reprlib.repr(change)} to undo")
        return restored

    return _change(index, plan)


def _change(index: Index, plan: Callable[[Decisions], list[Entry]]) -> str:
    """Its own lock keeps out only other deciders, so this never waits for a build."""
    change, time = secrets.token_hex(6), datetime.now(UTC).isoformat(timespec="seconds")
    with one_at_a_time(index.root, "decide"):
        now = Decisions(index)
        if entries := [replace(entry, change=change, time=time) for entry in plan(now)]:
            append(index.root, now.size, entries)
    return change


def _entries(now: Decisions, wanted: Mapping[int, Parts]) -> list[Entry]:
    """What each row's decision becomes with these parts."""
    rows = list(wanted)
    own = {name: now.own(rows, name) for name in CORRECTABLE}
    facts = ("id", "serial", "content", "start", "seconds", "channel")
    ids, serials, contents, starts, seconds, channels = (now.cells(rows, name) for name in facts)
    hashes, counts = np.unique(now.samples[np.isin(now.samples, now.samples[rows])], return_counts=True)
    copied, entries = set(hashes[counts > 1].tolist()), []
    for row, parts in wanted.items():
        old, samples, start = now.by_row.get(row), int(now.samples[row]), starts[row] or 0.0
        span = round(1000 * start), round(1000 * (start + seconds[row]))
        new = {name: getattr(old, name, None) for name in PARTS} | dict(parts)
        for name in parts.keys() & CORRECTABLE:
            new[name] = None if parts[name] in (None, own[name][row]) else Correction(parts[name], own[name][row])
        entries.append(
            Entry(
                id=ids[row],
                **new,
                time="",
                change="",
                decision=old.decision if old else secrets.token_hex(6),
                samples=spelled_hash(samples),
                serial=spelled_hash(serials[row]),
                has_copies=samples in copied or bool(old and old.has_copies),
                stretch=Stretch(spelled_hash(contents[row]), *span, channels[row]),
            )
        )
    return entries


def _parts(entry: Entry) -> Parts:
    return {n: part.now if n in CORRECTABLE else part for n in PARTS if (part := getattr(entry, n))}


def _rows(now: Decisions, ids: list[str]) -> list[int]:
    rows = now.index.rows_of(np.array([key_of(id) for id in ids], np.int64)).tolist()
    for id, row in zip(ids, rows, strict=True):
        if row < 0:
            raise MissingValueError(f"{now.index.root} has no clip {reprlib.repr(id)}; see `melmill list`")
        if not now.samples[row]:
            raise MissingValueError(f"{id} has no audio in the store to decide about; see `melmill info`")
    return rows


def _checked(name: str, part: Any) -> str:
    if name == "verdict":
        if part not in ("keep", "drop"):
            raise SettingError(unknown("verdict", str(part), ("keep", "drop")))
        return part
    if not isinstance(part, str) and (name, type(part)) != ("speaker", int):
        raise SettingError(f"{name}={reprlib.repr(part)} is not text; give a string, or None for the corpus's own")
    if not (words := " ".join(str(part).split())):
        raise SettingError(f"the {name} cannot be empty; drop the clip, or go back to the corpus's own")
    if len(words) > LONGEST[name]:
        raise SettingError(f"that {name} has {len(words):,} characters, and the limit is {LONGEST[name]:,}")
    if "\0" in words or words.encode(errors="replace").decode() != words:
        raise SettingError(f"the {name} {reprlib.repr(part)} holds a code that is no character; type it again")
    return words
