"""The one unit of work: files in, shards and receipts out. It runs the same in a thread and on a cluster."""

import time
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

from melmill.building.clipwork import ClipWork, Context
from melmill.building.task import Receipt, Task
from melmill.store.shards import Shards
from melmill.store.upkeep import SHARD_BYTES

COMMIT_SECONDS = 1.0  # the most finished work that a worker holds before handing it in


class Bundle:
    """Finished clips whose shards are still to be sealed. Sealing waits for the disk, so another thread may do it."""

    def __init__(self, context: Context) -> None:
        self.shards = Shards(context.root)
        self.receipts: list[Receipt] = []
        self.deadline = time.monotonic() + COMMIT_SECONDS

    def seal(self) -> list[Receipt]:
        try:
            self.shards.seal()
        finally:
            self.shards.discard()
        return self.receipts


def work_on(tasks: Iterable[Task], context: Context) -> Iterator[Bundle]:
    bundle = Bundle(context)
    try:
        for group in _groups(tasks, context):
            compute(group, context, context.columns)
            for work in group:
                bundle.shards.add(work.clip.id, work.payloads)
                bundle.receipts.append(work.receipt())
            group.clear()
            if time.monotonic() >= bundle.deadline or bundle.shards.size >= SHARD_BYTES:
                full, bundle = bundle, Bundle(context)
                yield full
    except BaseException:
        bundle.shards.discard()
        raise
    if bundle.receipts:
        yield bundle


def cut(task: Task, context: Context) -> Iterator[ClipWork]:
    return _cutting().cut(task, context)


@cache
def _cutting() -> Any:
    """It loads the kernels, as a build with nothing to do need not."""
    return import_module("melmill.building.cutting")


def _groups(tasks: Iterable[Task], context: Context) -> Iterator[list[ClipWork]]:
    """Single clips, unless a feature computes in batches."""
    wanted = max(column.feature.batch_seconds for column in context.columns.values())
    group, seconds = [], 0.0
    for task in tasks:
        for work in cut(task, context):
            if context.stopped:
                return
            group.append(work)
            seconds += work.record.seconds or 1.0  # a clip that has failed has no length, but must still fill a batch
            if seconds >= wanted:
                yield group
                group, seconds = [], 0.0
    if group:
        yield group


def compute(group: list[ClipWork], context: Context, names: Iterable[str]) -> None:
    for name in names:
        batch = []
        for work in group:
            if not work.needs_computing(name):
                continue
            if not work.is_streamed(name):
                batch.append(work)
                continue
            try:
                work.keep(name, work.finish_stream(name))
            except Exception as error:
                work.fail(error, name)
        try:
            results = context.columns[name].feature.compute_batch(batch) if batch else []
        except Exception as error:
            results = [error] * len(batch)
        for work, result in zip(batch, results, strict=True):
            try:
                if isinstance(result, Exception):
                    raise result
                work.keep(name, result)
            except Exception as error:
                work.fail(error, name)
