"""One pass of the engine over one store. A build is one such job, or one for each of its stages."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from melmill.building.commits import carry_out, is_up_to_date
from melmill.building.compiling import Compilers
from melmill.building.completion import finish
from melmill.building.estimate import forecast
from melmill.building.hearing import with_heard_text
from melmill.building.listing import WHOLE, Listing, Shard
from melmill.building.losses import refuse_losses
from melmill.building.plan import Tally
from melmill.building.progress import Gauge, Watcher
from melmill.building.relocation import relocated
from melmill.building.summary import Summary
from melmill.building.survey import BuildOptions, Survey, survey
from melmill.corpus.clip import Corpus
from melmill.errors import MelmillError
from melmill.features.columns import ColumnSet
from melmill.features.request import Request
from melmill.locations import known
from melmill.store.columns import unreadable_columns
from melmill.store.fitted import read_state
from melmill.store.folder import create_store, is_store, remove_empty_store, users_store, writing
from melmill.store.head import Cut, Head
from melmill.store.index import index_files, load_head, load_index
from melmill.store.locks import hold_for_writing


@dataclass(frozen=True)
class Engine:
    """How all the jobs of a build are run."""

    device: str
    shard: Shard
    workers: int
    prune: bool
    dry_run: bool
    client: Any  # Dask's
    compilers: Compilers
    watcher: Watcher
    waits: bool = False  # for other writers to end, rather than being turned away


@dataclass(frozen=True)
class Source:
    """Where a job's clips come from. If they are cut from recordings, a shard can list only those of its own."""

    clips: Callable[[Shard], Corpus]
    cut_from: Listing | None = None
    cut: Cut | None = None

    @classmethod
    def of(cls, corpus: Corpus) -> "Source":
        return cls(lambda shard: corpus)


class Job:
    """Making one checks every name and setting, so that a mistake fails before any corpus is read."""

    def __init__(self, root: Path, requests: Sequence[Request], shared: Mapping[str, Any]) -> None:
        self.root, self.requests, self.shared, self.head = root, requests, shared, _head(root)
        unreadable = unreadable_columns(root) if any(request.feature for request in requests) else {}
        self._columns_beside = partial(ColumnSet, requests, shared=shared, read_state=read_state, unreadable=unreadable)
        self._stored, self.columns = self.head.features, self._columns_beside(self.head.features)

    def run(
        self, engine: Engine, source: Source, stage: str, announce: bool = False, only_for_work: bool = False
    ) -> Summary:
        """`stage` names the work in a progress bar. With `announce`, what the corpus holds is logged.

        A job that is run `only_for_work`, and has nothing to compute, leaves all other changes to the next.
        """
        corpus = with_heard_text(source.clips(engine.shard), self.root, head := _head(self.root))
        self._bind(head, corpus)
        self.columns.prepare(corpus, engine.device)
        listing = Listing(corpus, source.cut_from, engine.shard)
        options = BuildOptions(
            self.root, listing, self.columns, engine.device, engine.shard, engine.workers, engine.prune, source.cut
        )
        with (
            _telling_features(options),
            nullcontext() if engine.dry_run else _writing_to(options, engine.waits),
            load_index(self.root, tolerant=True) as index,
        ):
            if self._bind(index.head, corpus):  # another build has ended meanwhile
                options.columns = self.columns
                self.columns.prepare(corpus, engine.device)
            surveyed = survey(options, index, write=not engine.dry_run)
            if announce:
                _announce(listing, surveyed, source.cut is not None)
            if only_for_work:  # the next job may be given what this one cannot find, and takes those values back
                surveyed.plan.bereft = Tally()
            refuse_losses(options, surveyed)
            if engine.dry_run:
                forecast(surveyed.plan.summary, surveyed.plan.tasks, surveyed.definitions.computed)
            elif only_for_work and options.alone and not surveyed.plan.tasks:
                surveyed.plan.summary.complete = True
            else:
                self._work(options, surveyed, engine, source, stage)
        return surveyed.plan.summary

    def _bind(self, head: Head, corpus: Corpus) -> bool:
        """Set the columns up afresh if the store's are not those that they were set up beside."""
        if (stored := relocated(head, corpus.root)) == self._stored:
            return False
        self._stored, self.columns = stored, self._columns_beside(stored)
        return True

    def _work(self, options: BuildOptions, surveyed: Survey, engine: Engine, source: Source, stage: str) -> None:
        def list_all() -> Listing:
            if not options.listing.is_partial:
                return options.listing
            return Listing(with_heard_text(source.clips(WHOLE), self.root, surveyed.head), source.cut_from)

        changing = not is_up_to_date(surveyed)
        gauge = Gauge(engine.watcher, stage, surveyed.plan)
        if not changing or carry_out(options, surveyed, engine.client, engine.compilers, gauge):
            try:
                finish(options, surveyed, changing, list_all)
            except MelmillError as error:
                error.partly_done |= changing
                raise


def _head(root: Path) -> Head:
    return load_head(root) if is_store(root) else Head()


def _announce(listing: Listing, surveyed: Survey, to_cut: bool) -> None:
    if (logger := logging.getLogger("melmill")).isEnabledFor(logging.INFO):
        outline, lengths = listing.outline, surveyed.plan.lengths
        outline.longest_seconds, outline.longest = lengths.longest() or (0.0, None)
        outline.estimated = lengths.estimated
        logger.info("%s", "\n".join(outline.lines(len(np.unique(listing.recordings)) if to_cut else None)))


@contextmanager
def _telling_features(options: BuildOptions) -> Iterator[None]:
    try:
        yield
    finally:
        for column in options.columns.columns.values():
            column.feature.after_build()


def _keep_listings(options: BuildOptions, tidy: bool) -> None:
    with writing(options.root):
        known.keep_listings(users_store(options.root), only=tidy)


@contextmanager
def _writing_to(options: BuildOptions, wait: bool) -> Iterator[None]:
    """Hold the store, making it if need be. One that was made for nothing is taken away again."""
    root = options.root
    had_folder, had_store = root.exists(), is_store(root)
    create_store(root)
    with hold_for_writing(root, "" if options.alone else options.build, wait):
        try:
            _keep_listings(options, tidy=False)  # which a cluster's workers read
            yield
            _keep_listings(options, tidy=options.alone)
        finally:
            if options.alone and not had_store and not index_files(root):
                remove_empty_store(root, keep_folder=had_folder)
