"""All that a build decides before it changes anything: its columns, and its plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_intdigest

from melmill.building.definitions import Definer, Definitions
from melmill.building.listing import Listing, Shard, shard_of_name
from melmill.building.plan import Plan
from melmill.building.planner import Planner, Repair
from melmill.building.rehearsal import Rehearsal
from melmill.building.relocation import relocated
from melmill.features.columns import Column, ColumnSet, digest
from melmill.store.cells import joined
from melmill.store.head import Cut, Head
from melmill.store.index import Index
from melmill.store.records import path_text
from melmill.store.verify import damaged_shards, records_in, rescue


@dataclass
class BuildOptions:
    """What was asked for."""

    root: Path
    listing: Listing
    columns: ColumnSet  # prepared
    device: str
    shard: Shard
    workers: int
    prune: bool
    cut: Cut | None = None

    def __post_init__(self) -> None:
        columns = {name: (column.info.identity, column.info.facts) for name, column in self.columns.columns.items()}
        ids = xxh3_64_intdigest((self.listing.cut_from or self.listing).keys.data)
        self.build = f"{digest(columns, ids, self.shard[1], self.cut):016x}"

    @property
    def alone(self) -> bool:
        """False for one of several shards, which all have the same `build`."""
        return self.shard[1] == 1


@dataclass
class Survey:
    index: Index  # the store as it is
    head: Head  # and as it will be described
    definitions: Definitions
    served: int  # clips that have values to lose
    replaced: int  # those of them that have values of a redefined column
    plan: Plan


def survey(options: BuildOptions, index: Index, write: bool) -> Survey:
    """With `write`, what is whole in damaged shards is copied to new ones, which the plan's changes refer to."""
    repairs = _repairs(options, index, write)
    definitions = _define(options, index, repairs, write)
    plan = Planner(options.listing, index, definitions, repairs, options.workers).plan(options.shard)
    served = int(index.having(list(index.head.features)).sum())
    replaced = int(index.having(list(definitions.redefined)).sum()) if definitions.redefined else 0
    return Survey(index, _new_head(options, index.head, definitions), definitions, served, replaced, plan)


def _repairs(options: BuildOptions, index: Index, write: bool) -> dict[str, Repair]:
    if not (damaged := damaged_shards(index)):
        return {}
    number, shards = options.shard
    ours = [each for each in records_in(index, damaged) if shard_of_name(each.path or each.id, shards) == number]
    lost = rescue(index.root, ours, index.head.features, damaged, write)
    return {record.id: Repair(record, lost[record.id]) for record in ours}


def _define(options: BuildOptions, index: Index, repairs: Mapping[str, Repair], write: bool) -> Definitions:
    resuming = index.head.build == options.build and not index.head.complete
    unfinished = set(index.head.pending).union(*(each.lost for each in repairs.values()))
    corpus = options.listing.corpus
    definer = Definer(options.columns, corpus, options.device, relocated(index.head, corpus.root))
    return definer.define(unfinished, Rehearsal(options.listing, index, repairs, write), refit=not resuming)


def _new_head(options: BuildOptions, stored: Head, definitions: Definitions) -> Head:
    corpus, columns = options.listing.corpus, options.listing.columns

    def is_pending(name: str, column: Column) -> bool:
        """Whether the next build must finish it, named or not, should this one be left unfinished."""
        was = stored.features.get(name)
        changes = was is not None and (was.identity, was.encoding) != (column.info.identity, column.info.encoding)
        return changes or not column.required or name in stored.pending

    return Head(
        source=path_text(str(corpus.root)),
        kind=corpus.kind,
        # Clips that cannot be read today stay as they were, with their columns.
        columns=joined(stored.columns, columns) if corpus.unreadable else columns,
        features=definitions.features,
        cut=options.cut,
        pending=[name for name, column in definitions.computed.items() if is_pending(name, column)],
        build=options.build,
        shards=options.shard[1],
    )
