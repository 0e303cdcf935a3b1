"""The engine's stores below a dialogue folder, which keep what has been decoded and encoded."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from melmill.building.build import build
from melmill.corpus.clip import Clip, Corpus
from melmill.dialogue.run import Run
from melmill.errors import ClipError
from melmill.features.contract import Feature
from melmill.features.request import Request
from melmill.store.reader import open as open_store


class Stored:
    """A feature of some recordings, brought up to date by the engine in a store of its own below the output."""

    def __init__(self, run: Run, name: str, feature: Feature, paths: Mapping[str, str]) -> None:
        """`paths` has each recording under its id. Values that the store has for other ids are dropped."""
        self._name = name
        self.failures: dict[str, ClipError] = {}
        self.seconds: dict[str, float] = {}  # of each recording that has a value
        self.rows: dict[str, int] = {}
        if not paths:
            return
        root = run.folder.cache() / name
        done = build(
            Corpus(run.folder.root, "dialogue", [Clip(id, path) for id, path in paths.items()]),
            root,
            [Request(name, {}, feature)],
            jobs=run.jobs,
            prune=True,
            progress=partial(run.progress, name),
        )
        run.summary.computed |= done.computed
        run.summary.reused |= done.reused
        for failure in done.failed:
            path, detail = paths[failure.id], failure.detail.removeprefix(f"{name}: ")
            self.failures[failure.id] = ClipError(failure.cause, detail if path in detail else f"{path}: {detail}")
        if not done.clips:
            return
        self._store = open_store(root, features=name)
        for id, seconds, rows in zip(self._store.ids, self._store.seconds, self._store.row_counts(name), strict=True):
            if id not in self.failures:  # a store goes on serving what has become unreadable
                self.seconds[id], self.rows[id] = float(seconds), int(rows)

    def read(self, id: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        self.check(id)
        return self._store.read(id, self._name, start, stop)

    def check(self, id: str) -> None:
        """Raise the recording's failure, if it had one."""
        if failure := self.failures.get(id):
            raise ClipError(failure.cause, failure.detail)
