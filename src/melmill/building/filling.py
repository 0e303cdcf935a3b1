"""Filling the user's store: in one job, or with the transcripts first if other features read them."""

from dataclasses import replace

from melmill.building.corrections import account_for_decisions, corrected, is_behind
from melmill.building.job import Engine, Job, Source
from melmill.building.listing import WHOLE
from melmill.building.summary import Summary
from melmill.errors import MelmillError
from melmill.features.catalog import gives_text


def fill(job: Job, engine: Engine, source: Source, announce: bool = False, cuts: Summary | None = None) -> Summary:
    """`cuts` is of the stage that gave the source, if one did.

    What learns from the whole corpus must wait for every shard's cuts and transcripts, so the last shard does it all.
    """
    listed = source.clips
    source = replace(source, clips=lambda shard: corrected(listed(shard), job.root))
    hearing = [request for request in job.requests if gives_text(request)]
    heard = None
    if hearing and job.columns.may_read_text() and not engine.dry_run:
        first = Job(job.root, hearing, {key: job.shared[key] for key in ("channel", "track")})
        heard = first.run(engine, source, "Transcribing", announce, only_for_work=True)
    awaited = heard or (cuts if engine.shard != WHOLE and job.columns.may_read_corpus() else None)
    if awaited and not engine.dry_run:
        if not awaited.complete:
            return heard or Summary(failed=awaited.failed, waiting_for=awaited.waiting_for)
        engine = replace(engine, shard=WHOLE, waits=engine.shard != WHOLE)
    try:
        summary = job.run(engine, source, "Building", announce and not heard)
    except MelmillError as error:
        error.partly_done |= heard is not None and any(heard.computed.values())
        raise
    if heard:
        summary.follow(heard)
    if summary.complete and engine.shard == WHOLE and is_behind(job.root):
        earlier, summary = summary, Job(job.root, job.requests, job.shared).run(engine, source, "Correcting")
        summary.follow(earlier)
    account_for_decisions(summary, job.root)
    return summary
