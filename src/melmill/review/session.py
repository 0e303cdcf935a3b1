"""What the page may ask, answered from a store that builds and other deciders go on changing."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from melmill import __version__
from melmill.describe import count_decisions
from melmill.errors import MissingValueError, StoreError
from melmill.review.queries import Query, matching
from melmill.review.sheet import Sheet, Survey
from melmill.review.sounds import Sounds
from melmill.store import decide
from melmill.store.annotations import latest_edition
from melmill.store.decision_log import PARTS, Verdict, log_size, spelled_hash
from melmill.store.index import index_files
from melmill.store.records import key_of
from melmill.store.view import Store

MOST_ROWS = 1000  # in one answer
_LISTS = 8  # that are remembered
_REST = 15  # times as long as a look at the whole store took, before the next
Ids = Annotated[list[str], Meta(max_length=MOST_ROWS)]


class Poll(Struct):
    surveyed: int = 0  # the number of the survey that the page has


class Page(Struct):
    query: Query
    list_name: str  # until the page gives another, decisions move no clip in or out of the list
    offset: Annotated[int, Meta(ge=0)] = 0
    count: Annotated[int, Meta(ge=1, le=MOST_ROWS)] = 20
    around: str | None = None  # an id; the page is then the one that holds it, if any does


class Rows(Struct):
    ids: Ids
    columns: Ids = []


class Excerpt(Struct):
    id: str
    start: Annotated[float, Meta(ge=0)] | None = None  # of a long clip; by default, where it is suspect
    around: bool = False


class Change(Struct):
    id: str
    samples: str  # of the audio that the page has shown
    verdict: Verdict | UnsetType | None = UNSET
    text: str | UnsetType | None = UNSET
    speaker: str | UnsetType | None = UNSET


class Aside(Struct):
    id: str | None  # None for every clip that has such a decision
    apply: bool  # or else discard


class Undo(Struct):
    change: str


class Session:
    def __init__(self, root: Path) -> None:
        self._root, self._sounds = root, Sounds()
        Store(root)  # so that a damaged one is refused before a page is opened
        self._sheet: Sheet | None = None
        self._surveying, self._updating = threading.Lock(), threading.Lock()
        self._due = 0.0
        self._lists: dict[str, np.ndarray] = {}  # of keys, which outlast a build

    def calls(self) -> dict[str, Callable[[Any], Any]]:
        calls = self.poll, self.page, self.rows, self.exhibit, self.decide, self.aside, self.undo
        return {call.__name__: call for call in calls}

    def close(self) -> None:
        self._sounds.close()
        self._sheet = None

    def poll(self, asked: Poll) -> dict[str, Any]:
        """Only this follows a build, so that no click waits while a large store is judged again."""
        if self._sheet is not None and time.monotonic() >= self._due and self._surveying.acquire(blocking=False):
            try:
                self._survey()
            finally:
                self._surveying.release()
        sheet = self._current()
        survey, known = sheet.survey, sheet.survey.number == asked.surveyed
        state = {"build": survey.build, "surveyed": survey.number, "decided": sheet.store.decisions.size}
        if known:
            return state
        facts = {"overview": survey.overview, "decisions": count_decisions(sheet.store), "gone": sheet.gone()}
        return state | facts | {"version": __version__, "summary": sheet.summary}

    def page(self, asked: Page) -> dict[str, Any]:
        sheet = self._current()
        if (keys := self._lists.get(asked.list_name)) is None:
            keys = sheet.store.index.keys[matching(sheet, asked.query)]
            self._lists = dict([*self._lists.items()][1 - _LISTS :]) | {asked.list_name: keys}
        offset = asked.offset
        if asked.around is not None and len(places := np.flatnonzero(keys == key_of(asked.around))):
            offset = max(0, int(places[0]) - asked.count // 4)
        rows = sheet.store.index.rows_of(keys[offset : offset + asked.count])
        found = sheet.describe(rows[rows >= 0], list(asked.query.filters))
        window = {"offset": offset, "end": offset + len(rows), "count": len(keys)}
        return window | {"rows": found, "summary": sheet.summary}

    def rows(self, asked: Rows) -> dict[str, Any]:
        sheet = self._current()
        rows = _rows_of(sheet, asked.ids)
        return {"rows": sheet.describe(rows[rows >= 0], asked.columns), "summary": sheet.summary}

    def exhibit(self, asked: Excerpt) -> dict[str, Any]:
        sheet = self._current()
        row = _row_of(sheet, asked.id)
        exhibit = self._sounds.exhibit(sheet, row, asked.start, asked.around)
        return {"exhibit": exhibit, "samples": spelled_hash(int(sheet.store.decisions.samples[row]))}

    def decide(self, asked: Change) -> dict[str, Any]:
        sheet = self._current()
        decisions = sheet.store.decisions
        if spelled_hash(int(decisions.samples[_row_of(sheet, asked.id)])) != asked.samples:
            raise StoreError(f"a build has changed the audio of {asked.id}; listen to it again")
        parts = {name: part for name in PARTS if (part := getattr(asked, name)) is not UNSET}
        return {"change": decide.decide_in(decisions.index, [asked.id], parts)}

    def aside(self, asked: Aside) -> dict[str, Any]:
        sheet = self._current()
        decisions = sheet.store.decisions
        ids = [asked.id] if asked.id is not None else list(decisions.cells(list(sheet.aside), "id").values())
        return {"change": (decide.apply_again_in if asked.apply else decide.discard_aside_in)(decisions.index, ids)}

    def undo(self, asked: Undo) -> dict[str, Any]:
        return {"change": decide.undo_in(self._current().store.decisions.index, asked.change)}

    def _current(self) -> Sheet:
        """The last build that was surveyed, with every decision that has been saved."""
        if self._sheet is None:
            with self._surveying:
                self._survey()
        with self._updating:
            assert self._sheet is not None
            if log_size(self._root) != self._sheet.store.decisions.size:
                self._sheet = Sheet(self._sheet.store.decided_since(), self._sheet.survey)
            return self._sheet

    def _survey(self) -> None:
        began, build = time.monotonic(), f"{hash((*index_files(self._root), latest_edition(self._root))):x}"
        last = self._sheet and self._current()
        store = last.store if last and last.survey.build == build else Store(self._root)
        if last and store is last.store and last.survey.decided == store.decisions.size:
            return
        sheet = Sheet(store, Survey(store, build, last.survey if last else None))
        with self._updating:
            self._sheet = sheet
        self._due = time.monotonic() + _REST * (time.monotonic() - began)


def _rows_of(sheet: Sheet, ids: list[str]) -> np.ndarray:
    return sheet.store.index.rows_of(np.array([key_of(id) for id in ids], np.int64))


def _row_of(sheet: Sheet, id: str) -> int:
    if (row := int(_rows_of(sheet, [id])[0])) < 0:
        raise MissingValueError(f"{id} is no longer in the store")
    return row
