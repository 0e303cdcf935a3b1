"""Which columns a build computes and which it only watches, and how the store will define them afterwards."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Protocol

from msgspec.structs import replace

from melmill.corpus.clip import Clip, Corpus
from melmill.errors import MelmillError
from melmill.features.columns import ROUND, Absent, Column, ColumnInfo, ColumnSet
from melmill.features.contract import Feature, Layout
from melmill.store.head import text_column


class Trials(Protocol):
    """What can be told of a column only by computing a few clips."""

    def has_values(self, name: str) -> bool: ...
    def has_drifted(self, name: str, columns: Mapping[str, Column]) -> bool: ...
    def learn_layout(self, name: str, columns: Mapping[str, Column]) -> Layout: ...


@dataclass
class Definitions:
    """Every column of the store is kept right, whether or not the build names it."""

    features: dict[str, ColumnInfo]  # all of them, as they will be
    computed: dict[str, Column]  # those named, and others that would otherwise lose values wholesale
    watched: dict[str, Column]  # the rest, as far as they can be set up: what goes out of date in them is withheld
    reasons: dict[str, str]  # why a whole column has no values
    redefined: set[str]  # stored columns whose values all go
    unavailable: dict[str, MelmillError]  # why a stored column cannot be set up

    def as_stored(self) -> "Definitions":
        """The same, once the store has taken them on."""
        return Definitions(self.features, self.computed, self.watched, {}, set(), self.unavailable)

    def column(self, name: str) -> Column | None:
        return self.computed.get(name) or self.watched.get(name)

    def checker(self, name: str) -> Feature | None:
        """What tells a column's inputs for each clip, if anything can."""
        if column := self.column(name):
            return column.feature
        info = self.features[name]
        return Absent(info) if info.cells or (info.reads_text and self.text_column) else None

    def inputs(self, name: str, feature: Feature, clip: Clip) -> object:
        """Heard text is among them, so that a value holds again if a new transcript says the same."""
        own = feature.inputs(clip)
        return [own, clip.text] if clip.heard and self.features[name].reads_text else own

    @cached_property
    def text_column(self) -> str | None:
        return text_column(self.features)

    @cached_property
    def in_order(self) -> list[str]:
        """Each column after those whose values it reads, and first of all what gives the text."""
        order = list(TopologicalSorter({name: info.needs for name, info in self.features.items()}).static_order())
        first = _closure(
            filter(None, [self.text_column]), lambda found: {n for f in found for n in self.features[f].needs}
        )
        return list(dict.fromkeys([*filter(first.__contains__, order), *self.computed, *order]))

    def with_dependents(self, names: Iterable[str]) -> set[str]:
        """These columns, and all whose values are made from theirs."""
        return _closure(names, lambda found: {n for n, info in self.features.items() if found & set(info.needs)})


class Definer:
    def __init__(self, wanted: ColumnSet, corpus: Corpus, device: str, stored: Mapping[str, ColumnInfo]) -> None:
        self._wanted, self._corpus, self._device, self._stored = wanted, corpus, device, stored
        self._columns: dict[str, Column] = {}
        self._unavailable: dict[str, MelmillError] = {}
        self._reasons: dict[str, str] = {}

    def define(self, unfinished: set[str], trials: Trials, refit: bool) -> Definitions:
        """`unfinished` are columns that damage or a stopped build has left short.

        `refit` is false if features that ask to be fitted afresh have been already.
        """
        self._set_up(name for name, info in self._stored.items() if not _is_from_hub(info))
        for name in list(self._columns):
            self._try(name, trials, refit)
        out_of_step = self._wanted.out_of_step()
        # A function that was not passed cannot be computed from the new audio, so it is left with no values.
        self._reasons |= {name: "its audio changed" for name in out_of_step if self._stored[name].given is None}
        needed = self._with_followers(unfinished.union(self._reasons, out_of_step))
        self._set_up(name for name in self._stored if name in needed)
        for name in needed.intersection(self._unavailable):
            logging.getLogger("melmill").warning("%s cannot be brought up to date: %s", name, self._unavailable[name])
        return self._divide(needed)

    def _set_up(self, names: Iterable[str]) -> None:
        """Add these stored columns to those asked for. One that is unchanged takes up where the store left it."""
        for name in names:
            if name not in self._wanted.columns and name not in self._unavailable:
                try:
                    self._wanted.revive(name, self._corpus, self._device)
                except MelmillError as error:
                    self._unavailable[name] = error
        for name in [name for name in self._wanted.columns if name not in self._columns]:
            column = self._columns[name] = self._wanted.columns[name]
            if (stored := self._stored.get(name)) is None:
                self._reasons[name] = "new feature"
            elif stored.identity.partition(ROUND)[0] == column.info.identity:
                self._amend(name, identity=stored.identity)
            elif column.required:
                self._reasons[name] = "settings changed"
            else:
                self._reasons[name] = "a feature that it follows changed" if stored.follows else "it was mended"

    def _try(self, name: str, trials: Trials, refit: bool) -> None:
        """Settle a column's layout, and whether its values must go although its identity is the same."""
        feature, info, stored = self._columns[name].feature, self._columns[name].info, self._stored.get(name)
        if stored is None or name in self._reasons:
            if feature.learns_layout:
                self._take_layout(name, trials.learn_layout(name, self._columns), info.encoding)
            return
        if feature.learns_layout:
            self._take_layout(name, stored.layout, info.encoding)
        is_outdated = self._columns[name].required and (
            (feature.refit and refit) or (feature.spot_checked and trials.has_drifted(name, self._columns))
        )
        if feature.learns_layout:
            is_same = stored.settings == info.settings and self._reasons.keys().isdisjoint(info.needs)
            if is_outdated or not is_same or not trials.has_values(name):
                self._take_layout(name, trials.learn_layout(name, self._columns), info.encoding)
                is_outdated |= feature.layout != stored.layout
        if is_outdated:
            first, _, rounds = stored.identity.partition(ROUND)
            self._amend(name, identity=f"{first}{ROUND}{int(rounds or 0) + 1}")
            self._reasons[name] = "it gives other values"

    def _take_layout(self, name: str, layout: Layout, encoding: str | None) -> None:
        self._columns[name].feature.layout = layout
        self._amend(name, layout=layout, encoding=encoding if encoding and layout.can_be(encoding) else None)

    def _amend(self, name: str, **facts: object) -> None:
        column = self._columns[name]
        self._columns[name] = Column(column.feature, replace(column.info, **facts), column.required)

    def _with_followers(self, names: Iterable[str]) -> set[str]:
        return _closure(names, lambda found: {n for n, info in self._stored.items() if found & set(info.follows)})

    def _divide(self, needed: set[str]) -> Definitions:
        columns, stored = self._columns, self._stored
        asked = {name for name, column in columns.items() if column.required or name in needed}
        working = _closure(asked, lambda found: {other for name in found for other in columns[name].info.follows})
        computed = {name: column for name, column in columns.items() if name in working}
        watched = {name: column for name, column in columns.items() if name not in working}
        features = {**stored, **{name: column.info for name, column in computed.items()}}
        for name in self._with_followers(self._reasons.keys() & stored.keys()) - working:
            features[name] = replace(stored[name], identity="")
        redefined = {name for name, info in stored.items() if info.identity != features[name].identity}
        return Definitions(features, computed, watched, self._reasons, redefined, self._unavailable)


def _is_from_hub(info: ColumnInfo) -> bool:
    """Such a column is left alone unless it is needed, since setting it up could start a download."""
    if info.feature.startswith("hf:"):
        return not os.path.isdir(info.feature.removeprefix("hf:"))
    return "weights" in info.facts and not os.path.isabs(info.settings.get("model", ""))


def _closure(names: Iterable[str], step: Callable[[set[str]], set[str]]) -> set[str]:
    found = set(names)
    while more := step(found) - found:
        found |= more
    return found
