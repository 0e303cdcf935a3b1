"""`melmill.build`: bring a store up to date with a corpus."""

import logging
import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from melmill.building.cluster import connect
from melmill.building.compiling import Compilers
from melmill.building.filling import fill
from melmill.building.job import Engine, Job, Source
from melmill.building.progress import Status, Watcher
from melmill.building.summary import LONG, Progress, Summary
from melmill.building.threads import core_count
from melmill.corpus.clip import Corpus
from melmill.corpus.source import read_corpus
from melmill.errors import CorpusError, SettingError
from melmill.features.recipes import gather_requests
from melmill.features.request import Request
from melmill.locations import known
from melmill.remote import local, shown
from melmill.store.stages import stored_cut

MOST_JOBS = 1024
PathLike = str | os.PathLike[str]


def build(
    source: PathLike | Iterable[Any] | Corpus,
    store: PathLike,
    features: str | Sequence[str | Request] = (),
    *,
    recipe: PathLike | None = None,
    cut: str | None = None,
    columns: str | Sequence[str] | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    alignments: PathLike | None = None,
    channel: int | None = None,
    track: int | None = None,
    prune: bool = False,
    dry_run: bool = False,
    shard: str | tuple[int, int] | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    watcher: Watcher | None = None,
) -> Summary:
    """Compute whatever the store lacks of these features for the clips of a corpus.

    A clip that cannot be used is listed in the summary's `failed`, and the rest are finished. Anything that stops
    the whole build raises a `MelmillError`. A build that is stopped carries on when it is run again. One that has no
    good clip, or raises an error that is not `partly_done`, has changed nothing.

    Parameters
    ----------
    source
        The path or URL of a folder, archive, table of audio, manifest or recording, or a list of those; a Hugging
        Face dataset; or records such as `{"id": "a", "audio": samples, "sampling_rate": 16000}`.
    store
        A store, or a new or empty folder.
    features
        Each is `"NAME[:key=value,...]"` or made by `melmill.feature`.
    recipe
        A built-in recipe's name or a TOML file. `features` add to it, or replace those of the same column.
    cut
        `"speech|silence|text[:key=value,...]"`: cut recordings into clips. The store remembers it; "none" ends it.
    columns
        What each column of a list or table holds, as in `"path,text,speaker"`, where its contents do not settle it.
    jobs
        Workers. By default, one for each core.
    device
        Where neural features run: "cpu", "cuda" or "cuda:N".
    alignments, channel, track
        The setting of that name, for every feature that has it.
    prune
        Go on even if that takes much from the store, as when over a tenth of its clips have left the corpus.
    dry_run
        Change nothing, and return what would be computed, why, and its likely size.
    shard
        `"I/N"` or `(I, N)`: do only part I (from 0) of N. N such builds fill one store, together or in turn.
    scheduler
        A Dask scheduler's address, or a `distributed.Client`, to run the work on.
    progress
        Called now and then with the number of clips done and the number to do, afresh for each stage.
    watcher
        Called as often, with a `Status` that also has the stage, its seconds of audio and the time left.
    """
    started = time.perf_counter()
    root = local(store, f"build in a folder, and then send that with: melmill pack FOLDER {shown(store)}").absolute()
    part, workers = _parse_shard(shard), _check_jobs(jobs)
    requests = gather_requests([features] if isinstance(features, str) else list(features), recipe)
    if device != "cpu" and scheduler is None:
        from melmill.features.encoders.device import check_device

        check_device(device)
    job = Job(root, requests, {"alignments": alignments, "channel": channel, "track": track})
    stages, stored = None, stored_cut(root, job.head)
    if cut is not None or stored:  # the cutters take a tenth of a second to import
        from melmill.building.stages import Stages, chosen_cut

        stages = (chosen := chosen_cut(cut, channel, track, stored)) and Stages(root, chosen)
    roles = columns.split(",") if isinstance(columns, str) else columns
    known.use_listings(root)
    corpus = source if isinstance(source, Corpus) else read_corpus(source, roles)
    if not corpus.clips and all(failure.skipped for failure in corpus.failures):
        raise CorpusError(f"{corpus.root} holds no clips; check the path, and that its disk is mounted")

    def watch(status: Status) -> None:
        if progress:
            progress(status.done, status.total)
        if watcher:
            watcher(status)

    announce = corpus is not source
    with (
        nullcontext() if scheduler is None or dry_run else connect(scheduler) as client,
        Compilers(job.columns.features() if stages else [], workers) as compilers,
    ):
        engine = Engine(device, part, workers, prune, dry_run, client, compilers, watch)
        if not stages:
            summary = fill(job, engine, Source.of(corpus), announce)
        elif clips := stages.run(engine, corpus, announce):
            summary = fill(job, engine, clips, cuts=stages.summaries[-1])
        else:
            summary = Summary(failed=stages.summaries[-1].failed)
    known.forget()
    summary.cutting = stages.cutting if stages else None
    if announce and summary.uncut:
        logging.getLogger("melmill").warning(
            f"{summary.uncut:,} of the clips {'is a whole recording' if summary.uncut == 1 else 'are whole recordings'}"
            f" of over {LONG:.0f} s, which few models can be trained on. To make clips of them, add --cut speech"
            " (--cut text if their text lies beside them, --cut silence for songs)."
        )
    summary.failed.sort(key=lambda failure: failure.id)
    summary.elapsed = time.perf_counter() - started
    return summary


def _parse_shard(shard: str | tuple[int, int] | None) -> tuple[int, int]:
    text = "0/1" if shard is None else shard if isinstance(shard, str) else "/".join(map(str, shard))
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if match is None or int(match[1]) >= int(match[2]):
        raise SettingError(f"{text!r} is not a shard; write I/N with I from 0 to N - 1, as in 0/8")
    return int(match[1]), int(match[2])


def _check_jobs(jobs: int | None) -> int:
    if jobs and not 0 < jobs <= MOST_JOBS:
        raise SettingError(f"jobs={jobs} is out of range; give 1 to {MOST_JOBS}, or leave it out to use every core")
    return jobs or core_count()
