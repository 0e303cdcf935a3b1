"""Carrying out a plan: run its tasks, and commit what comes back."""

from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

from msgspec.structs import replace

from melmill.backlog import Backlog
from melmill.building.clipwork import Context
from melmill.building.cluster import check_workers, run_on_cluster
from melmill.building.compiling import Compilers
from melmill.building.definitions import Definitions
from melmill.building.hearing import hear
from melmill.building.processes import can_fork, run_in_processes
from melmill.building.progress import Gauge
from melmill.building.rehearsal import state_of
from melmill.building.shares import Tasks
from melmill.building.survey import BuildOptions, Survey
from melmill.building.task import Receipt, changed_error, discard, mark_failed
from melmill.building.threads import run_in_threads
from melmill.building.trial import Trial
from melmill.errors import MelmillError
from melmill.store.fitted import state_file
from melmill.store.folder import FORMAT, stored_format
from melmill.store.head import Head
from melmill.store.index import index_files
from melmill.store.journal import Journal
from melmill.store.parts import COPIES
from melmill.store.records import Record

Work = Generator[list[Receipt], None, None]


def is_up_to_date(survey: Survey) -> bool:
    index, plan = survey.index, survey.plan
    head = replace(survey.head, done=index.head.done, pending=[], speakers=index.head.speakers)
    same = head == index.head and stored_format(index.root) == FORMAT
    tidy = index.head.complete and index.copies >= len(COPIES) and not index.commits and not index.damaged
    return same and tidy and not plan.tasks and not plan.changes


def carry_out(options: BuildOptions, survey: Survey, client: Any, compilers: Compilers, gauge: Gauge) -> bool:
    """The caller holds the store for writing. The plan's summary is brought up to date.

    False if there is no good clip. Then, or if an error is raised that is not `partly_done`, the store is as it was.
    """
    trial = Trial(options, survey)
    with Journal(survey.index, options.alone) as journal:
        commits = _Commits(options, survey, trial, journal)
        try:
            with closing(_start(options, survey, trial.tasks(), client, compilers)) as work:
                commits.begin()
                gauge.add()
                for receipts in work:
                    gauge.add(commits.add(receipts))
                commits.end()
        except MelmillError:  # a build that is only stopped may be carried on
            commits.take_back_unless_kept()
            raise
        commits.take_back_unless_kept()
    return commits.kept


class _Commits:
    """Records wait until the build has passed its trial, and are committed as they come from then on."""

    def __init__(self, options: BuildOptions, survey: Survey, trial: Trial, journal: Journal) -> None:
        self._options, self._survey, self._trial, self._journal = options, survey, trial, journal
        self._waiting, self._shard = survey.plan.changes, [options.shard[0]]
        self.kept = False

    def begin(self) -> None:
        if self._trial.has_passed():
            self._keep(begun=self._shard)
        else:  # only what is out of date whether or not the trial is passed
            self._journal.commit(_notice(self._survey), self._survey.plan.urgent, begun=self._shard)

    def add(self, receipts: list[Receipt]) -> list[Record]:
        for receipt in receipts:
            _accept(receipt, self._survey.definitions)
            self._survey.plan.summary.count(receipt.record, receipt.computed)
        records = [receipt.record for receipt in receipts]
        if self.kept:
            self._journal.commit(self._survey.head, records)
        else:
            self._trial.add(receipts)
            self._waiting.extend(records)
            if self._trial.has_passed():
                self._keep()
        return records

    def end(self) -> None:
        if self.kept or self._trial.verdict():
            self._keep(done=self._shard, checked=self._options.alone)

    def take_back_unless_kept(self) -> None:
        if not self.kept:
            self._journal.retract()
            _delete_new_files(self._options, self._survey, self._waiting)

    def _keep(self, **progress: Any) -> None:
        self._journal.commit(self._survey.head, self._waiting, **progress)
        self._waiting, self.kept = Backlog(Record), True


def _start(options: BuildOptions, survey: Survey, tasks: Tasks, client: Any, compilers: Compilers) -> Work:
    """Check that the work can be done. It begins when the first receipts are asked for."""
    context, summary = Context(options.root, survey.definitions.computed), survey.plan.summary
    for name, column in context.columns.items():
        if column.feature.fits and (tasks or not options.alone):
            column.feature.use(state_of(name, context.columns, options.listing.corpus, options.root))
    if client is not None:
        source = tasks[0].path if tasks else str(options.listing.corpus.root)
        check_workers(client, source, options.root)
        return run_on_cluster(client, tasks, context, source)
    features = [context.columns[name].feature for name, why in summary.why.items() if why or summary.to_check]
    for feature in features:
        feature.load()
    if tasks:
        compilers.start(features)
    # Receipts must be plain, and audio that has no file may wait in one that a child would give up.
    is_plain = survey.plan.tasks.is_plain and not options.listing.corpus.held
    if is_plain and can_fork(tasks, survey.plan.workload, context, options.workers):
        return run_in_processes(tasks, context, options.workers)
    return run_in_threads(tasks, context, options.workers)


def _notice(survey: Survey) -> Head:
    """A head that marks the store as unfinished, and is silent on the columns that are on trial."""
    stored, head = survey.index.head, survey.head
    settled = stored.features.keys() - survey.definitions.redefined
    return replace(head, features={n: i for n, i in head.features.items() if n in settled}, pending=stored.pending)


def _delete_new_files(options: BuildOptions, survey: Survey, records: Backlog[Record]) -> None:
    if index_files(options.root) != survey.index.found:
        # Another writer may have sealed a file of the same bytes, and so of the same name.
        return
    written = {value.shard for record in records for values in record.holdings for value in values.values()}
    paths = [options.root / name for name in written - survey.index.shard_names - {""}]
    if options.alone:  # or another shard may be about to use it
        paths += (state_file(options.root, survey.head.features[name].identity) for name in survey.definitions.reasons)
    for path in paths:
        with suppress(OSError):
            path.unlink()


def _accept(receipt: Receipt, definitions: Definitions) -> None:
    """Drop what the new values supersede, and any of them whose files changed after they were planned."""
    record = receipt.record
    if record.aside:
        superseded = definitions.with_dependents(receipt.computed)
        record.aside = {name: value for name, value in record.aside.items() if name not in superseded}
    for name, looks in receipt.looks.items():
        if name in receipt.computed and (changed := next((look for look in looks if look.has_changed()), None)):
            discard(record, definitions.with_dependents([name]))
            receipt.computed = [other for other in receipt.computed if other in record.values]
            mark_failed(record, changed_error(changed.path.decode(errors="replace")), definitions.computed, name)
    if definitions.text_column:
        hear(record, definitions.text_column)
