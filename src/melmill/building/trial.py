"""Whether a build works well enough to be kept: it has a good clip, and does not ruin most of the store."""

from collections.abc import Iterable

import numpy as np

from melmill.building.listing import shard_of
from melmill.building.rehearsal import rehearse
from melmill.building.shares import Tasks
from melmill.building.survey import BuildOptions, Survey
from melmill.building.task import Receipt
from melmill.errors import StoreError
from melmill.store.records import Record

SAMPLE = 20  # clips whose fate speaks for the rest


class Trial:
    """Until it has passed, the build's results are held back."""

    def __init__(self, options: BuildOptions, survey: Survey) -> None:
        self._options, self._survey = options, survey
        # The clips whose old values give way. A shard takes its own files to be like the others'.
        self._stake = min(survey.served, survey.replaced + options.shard[1] * survey.plan.changed)
        self._is_critical = not options.prune and 2 * self._stake > survey.served
        self._tried = self._ruined = 0
        self._has_good = survey.plan.summary.clips > 0
        self._example: Record | None = None

    def tasks(self) -> Tasks:
        return Tasks(self._survey.plan.tasks, SAMPLE if self._is_critical else 0)

    def add(self, receipts: Iterable[Receipt]) -> None:
        computed = self._survey.definitions.computed
        for record, at_risk in ((receipt.record, receipt.at_risk) for receipt in receipts):
            column = computed.get(record.failed_column or "")
            failed = record.cause is not None and (record.failed_column is None or column is not None)
            self._has_good |= not failed or (column is not None and not column.required)
            self._tried += at_risk
            if at_risk and failed:
                self._ruined += 1
                self._example = self._example or record

    def has_passed(self) -> bool:
        return self._has_good and (not self._is_critical or (self._tried >= SAMPLE and not self._ruins_most()))

    def verdict(self) -> bool:
        """Once the work has ended. False if there is simply no good clip; raises if values were to be replaced."""
        options, survey = self._options, self._survey
        if not options.alone:
            is_idle = options.listing.is_partial and not survey.plan.tasks  # and it has no other shard's clips to try
            if is_idle or not survey.served or not (survey.replaced or survey.plan.summary.failed):
                return True
            self._try_other_shards()
        if self._has_good and not (self._is_critical and self._ruins_most()):
            return True
        if not self._has_good and not survey.replaced and options.alone:
            return False
        kept = f"its {', '.join(sorted(survey.definitions.redefined))}" if survey.replaced else "what it has"
        example = self._example and f"{self._example.id}: {self._example.cause}: {self._example.detail}"
        example = example or next((f"{each.id}: {each.reason}" for each in survey.plan.summary.failed), None)
        problem = f"{self._ruined} of the {self._tried} clips tried fail" if self._has_good else None
        raise StoreError(
            f"{problem or 'no clip could be computed'}, so {options.root} keeps {kept} as it was."
            + (" Give --prune to go on without them." if problem else "")
            + (f" For example, {example}" if example else "")
        )

    def _try_other_shards(self) -> None:
        """A shard may have drawn only bad clips, or none."""
        listing, index, (number, shards) = self._options.listing, self._survey.index, self._options.shard
        served = np.append(index.having(list(index.head.features)), False)[index.rows_of(listing.keys)]
        others = np.flatnonzero(served & (shard_of(listing.shares, shards) != number))
        clips = listing.clips(others[:: len(others) // (2 * SAMPLE) + 1])
        for work in rehearse(clips, self._survey.definitions.computed):
            receipt = work.receipt()
            receipt.at_risk = bool(self._survey.replaced)
            self.add([receipt])
            if self.has_passed():
                break

    def _ruins_most(self) -> bool:
        return 2 * self._stake * self._ruined > self._survey.served * self._tried
