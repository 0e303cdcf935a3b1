"""Every input of a store as the page lists it. Arrays have an item for each row of the index."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from melmill.corpus.clip import Failure
from melmill.report.overview import levels, overview
from melmill.review.words import Haystack
from melmill.store.arrays import coded, take
from melmill.store.cells import from_column
from melmill.store.decision_log import CORRECTABLE, spelled_hash
from melmill.store.decisions import Decision
from melmill.store.records import key_of
from melmill.store.view import Store
from melmill.suspects import KINDS, Suspect, rank_suspects
from melmill.suspects.evidence import Evidence

_MOST_GONE = 1000  # decisions that are shown without their clips
_SEARCHED = ["id", "speaker", "text", "cause", "detail"]
_SHOWN = ("id", "speaker", "text", "seconds", "rms_db")  # the columns of the table that every list has


class Survey:
    """What takes a look at the whole store, and so is not worked out again for each decision."""

    def __init__(self, store: Store, build: str, last: "Survey | None") -> None:
        self.build, self.decided = build, store.decisions.size
        self.number: int = last.number + 1 if last else 1
        evidence, same = Evidence(store), last if last and last.build == build else None
        suspects = rank_suspects(evidence, store)
        self.pitch, self.level = evidence.pitch[0], levels(evidence.whole)
        self.overview = overview(store, suspects, self.pitch[store.index_rows])
        rows = store.index.rows_of(np.array([key_of(suspect.id) for suspect in suspects], np.int64))
        pairs = list(zip(rows.tolist(), suspects, strict=True))
        if same:  # a clip that has been judged keeps its reasons, for the eye and for undoing
            judged = store.decisions.having("keep") | store.decisions.having("drop")
            pairs += [(row, each) for row, found in same.findings.items() if judged[row] for each in found]
        self.findings: dict[int, list[Suspect]] = defaultdict(list)
        self.kinds = {kind: np.zeros(evidence.count, bool) for kind in KINDS}
        turns = {kind: turn for turn, kind in enumerate(KINDS)}  # ties go as in `rank_suspects`
        for row, suspect in sorted(pairs, key=lambda pair: (-pair[1].severity, turns[pair[1].kind], pair[0])):
            self.findings[row].append(suspect)
            self.kinds[suspect.kind][row] = True
        self.rank = np.full(evidence.count, np.nan)
        self.rank[list(self.findings)] = np.arange(1, len(self.findings) + 1)
        reasons = {row: " ".join(f"{s.kind} {s.reason}" for s in found) for row, found in self.findings.items()}
        self.reasons = Haystack(np.array(list(reasons), int), lambda: [list(reasons.values())])
        self.built: Haystack = same.built if same else Haystack.of(store.decisions.index.table.select(_SEARCHED))


class Sheet:
    """A survey, with the decisions as they stand."""

    def __init__(self, store: Store, survey: Survey) -> None:
        self.store, self.survey, self._decisions = store, survey, store.decisions

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.store)

    @cached_property
    def aside(self) -> dict[int, list[Decision]]:
        """The decisions that are set aside, by the row of their clip."""
        found = defaultdict(list)
        for row, decision in self._decisions.set_aside():
            if row >= 0:
                found[row].append(decision)
        return dict(found)

    def gone(self) -> list[Decision]:
        return [decision for row, decision in self._decisions.set_aside() if row < 0][:_MOST_GONE]

    @cached_property
    def tabs(self) -> dict[str, np.ndarray]:
        """Which rows each holds."""
        table, decisions = self.store.index.table, self._decisions
        kept, dropped = decisions.having("keep"), decisions.having("drop")
        clips = self._mask(self.store.with_dropped().index_rows)
        causes, codes = coded(table["cause"])
        failed = np.array([bool(cause) and not Failure("", cause, "").skipped for cause in causes.to_pylist()], bool)
        return {
            "suspects": clips & ~np.isnan(self.survey.rank) & ~kept & ~dropped,
            "all": clips,
            "undecided": clips & ~self._mask(list(decisions.by_row)),
            "kept": kept,
            "dropped": dropped,
            "corrected": self._mask([row for cells in decisions.corrected.values() for row in cells]),
            "aside": self._mask(list(self.aside)),
            "failed": failed[codes] & ~dropped,
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What the page needs to lay out any list."""
        table, suspects = self.store.index.table, self.tabs["suspects"]
        kinds = {kind: int((mask & suspects).sum()) for kind, mask in self.survey.kinds.items()}
        named = self.store.columns.named
        return {
            "counts": {name: int(mask.sum()) for name, mask in self.tabs.items()},
            "kinds": {kind: count for kind, count in kinds.items() if count},
            "has": {name: table[name].null_count < len(table) for name in CORRECTABLE}
            | {"pitch": not np.isnan(self.survey.pitch).all(), "rank": bool(self.survey.findings)},
            "columns": {name: column.type for name, column in named.items() if name not in _SHOWN},
        }

    def holding(self, word: str) -> np.ndarray:
        """The rows in whose id, speaker, text, reasons or failure a folded word is."""
        found = self._mask(self.survey.built.rows_with(word))
        found[self._unbuilt.rows] = False
        found[self._unbuilt.rows_with(word)] = found[self.survey.reasons.rows_with(word)] = True
        return found

    def describe(self, rows: np.ndarray, columns: list[str]) -> list[dict[str, Any]]:
        """These rows for the page, with their cells of further columns."""
        decisions, survey, named = self._decisions, self.survey, self.store.columns.named
        own = {name: decisions.own(rows.tolist(), name) for name in CORRECTABLE}
        table = self.store.columns.table(rows, [name for name in columns if name in named])
        cells = {name: from_column(table[name], named[name].type) for name in table.column_names}
        facts = [*_SEARCHED, "seconds", "start", "end", "levels", "heard"]
        described = []
        for at, fact in enumerate(take(self.store.index.table.select(facts), rows).to_pylist()):
            row, measured = int(rows[at]), fact["levels"] is not None
            entry = decisions.by_row.get(row)
            described.append(
                {name: fact[name] for name in ("id", *CORRECTABLE)}
                | {
                    "isHeard": bool(fact["heard"]),
                    "seconds": fact["seconds"] if measured else None,
                    "level": survey.level[row].round().item(),
                    "pitch": survey.pitch[row].round().item(),
                    "rank": survey.rank[row].item(),
                    "findings": [self._finding(suspect) for suspect in survey.findings.get(row, ())],
                    "failure": fact["cause"] and [fact["cause"], fact["detail"]],
                    "samples": spelled_hash(fact["levels"]["sample_hash"]) if measured else None,
                    "isCut": fact["start"] is not None or fact["end"] is not None,
                    "verdict": entry and entry.verdict,
                    "own": {name: own[name][row] for name in CORRECTABLE if row in decisions.corrected[name]},
                    "aside": self.aside.get(row, []),
                    "cells": {name: column[at] for name, column in cells.items()},
                }
            )
        return described

    def _finding(self, suspect: Suspect) -> tuple[str, str, str | None]:
        if suspect.original and suspect.original in self._dropped:
            return suspect.kind, f"its copy, {suspect.original}, has been dropped", None
        return suspect.kind, suspect.reason, suspect.original

    @cached_property
    def _dropped(self) -> Store:
        return self.store.dropped

    @cached_property
    def _unbuilt(self) -> Haystack:
        rows = np.array(sorted(set().union(*self._decisions.unbuilt.values())), int)
        return Haystack.of(take(self.store.index.table.select(_SEARCHED), rows), rows)

    def _mask(self, rows: np.ndarray | list[int]) -> np.ndarray:
        mask = np.zeros(len(self.store.index), bool)
        mask[rows] = True
        return mask
