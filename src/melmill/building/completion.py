"""Ending a build: the last look at all its shards, the snapshot, and deleting what is superseded."""

from collections.abc import Callable

from melmill.building.listing import Listing
from melmill.building.losses import large_loss
from melmill.building.planner import Planner
from melmill.building.survey import BuildOptions, Survey
from melmill.store.folder import writing
from melmill.store.index import index_files, load_index
from melmill.store.journal import Journal, write_snapshot
from melmill.store.upkeep import is_tidy, stored_size, sweep
from melmill.store.verify import NOTE, damaged_shards


def finish(options: BuildOptions, survey: Survey, changed: bool, list_all: Callable[[], Listing]) -> None:
    """`changed` tells whether the build has committed anything. `list_all` gives the clips of every shard."""
    root, summary, intact = options.root, survey.plan.summary, survey.index.intact
    with survey.index:
        changed |= not options.alone and _check_all_shards(options, survey, list_all)
        with load_index(root, tolerant=True, intact=intact) if changed else survey.index as index:
            summary.complete = index.head.complete
            summary.waiting_for = sorted(set(range(index.head.shards)) - set(index.head.done))
            if changed and summary.complete:
                write_snapshot(index, options.listing.keys)
            if summary.complete and (root / NOTE).exists() and not damaged_shards(index):
                with writing(root):
                    (root / NOTE).unlink(missing_ok=True)
            untidy = summary.complete and (changed or (summary.clips and not is_tidy(index, options.prune)))
    if untidy:
        with writing(root):
            sweep(root, alone=options.alone, prune=options.prune, intact=intact)
    summary.size = stored_size(root)


def _check_all_shards(options: BuildOptions, survey: Survey, list_all: Callable[[], Listing]) -> bool:
    """A shard looks only at its own files, so the one that finds all of them ended looks at the rest.

    It withholds whatever has gone out of date, and marks its shards as not done. True if anything was committed.
    """
    root, (number, shards) = options.root, options.shard
    while True:
        files = index_files(root)
        with load_index(root, tolerant=True, intact=survey.index.intact) as index:
            head = index.head
            if head.build != options.build or not head.ended or head.features != survey.head.features:
                return False
            settled, options.listing = survey.definitions.as_stored(), list_all()
            plan = Planner(options.listing, index, settled, {}, options.workers).plan(shards=shards)
            if not plan.behind and not plan.urgent and head.checked:
                return False
            refused = not options.prune and large_loss(options, survey, plan)  # as their own shards will be
            if index_files(root) == files:  # or another shard has begun again, and what was seen is no longer so
                behind = sorted(plan.behind or {number}) if refused else sorted(plan.behind)
                with Journal(index, alone=False) as journal:
                    journal.commit(head, [] if refused else plan.urgent, begun=behind, checked=True)
                survey.plan.summary.dropped += 0 if refused else plan.summary.dropped
                return True
