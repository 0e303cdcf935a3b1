"""Reading ahead from stores in buckets, so that a worker seldom waits for the network."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

from melmill.store.bucket import BucketStore, Spans, fetch, hold
from melmill.store.mirror import BLOCK
from melmill.torch.batches import Batches, Draw

DEPTH = 3  # batches that each worker has under way, beside the one that it is making


def feeding(batches: Batches, jobs: Iterable[list[Draw]], workers: int | None) -> dict[str, Any]:
    """The arguments with which a DataLoader hands each job to `batches`. Its dataset must give back any key."""
    if not any(isinstance(store, BucketStore) for store in batches.stores):
        return {"batch_sampler": jobs, "collate_fn": batches}
    return {"batch_sampler": _WithComing(jobs, workers or 1), "collate_fn": _ReadAhead(batches)}


class _WithComing:
    """Each job, and then those that its worker will be given next. A DataLoader deals them in turn."""

    def __init__(self, jobs: Iterable[list[Draw]], workers: int) -> None:
        self._jobs, self._workers = jobs, workers

    def __iter__(self) -> Iterator[list[list[Draw]]]:
        jobs = iter(self._jobs)
        window = list(islice(jobs, DEPTH * self._workers + 1))
        while window:
            yield window[:: self._workers]
            window = [*window[1:], *islice(jobs, 1)]


class _ReadAhead:
    """`Batches`, with their bytes fetched in threads. What a batch holds does not depend on it."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._process = 0

    def __reduce__(self) -> tuple:
        return _ReadAhead, (self._batches,)

    def __call__(self, jobs: list[Any]) -> Any:
        jobs = [jobs] if isinstance(jobs[0], Draw) else jobs  # a framework's own DataLoader tells of none to come
        if self._process != os.getpid():  # threads do not cross a fork
            self._process, self._pool = os.getpid(), ThreadPoolExecutor(DEPTH + 1)
            self._under_way: dict[tuple[Draw, ...], Future[Spans]] = {}
        wanted = dict.fromkeys(map(tuple, jobs))
        self._under_way = {
            draws: self._under_way.get(draws) or self._pool.submit(self._fetch, draws) for draws in wanted
        }
        try:
            hold(self._under_way.pop(tuple(jobs[0])).result())
            return self._batches(jobs[0])
        finally:
            hold([])

    def _fetch(self, draws: Sequence[Draw]) -> Spans:
        spans: Spans = []
        for number in {draw.store for draw in draws}:
            if isinstance(store := self._batches.stores[number], BucketStore):
                spans += self._fetch_from(store, number, draws)
        return spans

    def _fetch_from(self, store: BucketStore, number: int, draws: Sequence[Draw]) -> Spans:
        own = [at for at, draw in enumerate(draws) if draw.store == number]
        augmenter = self._batches.augmenters[number] if self._batches.augmenters else None
        columns = augmenter.reads if augmenter else store.features
        whole = [one for at in own for one in store.ranges(draws[at].position, columns)]
        if augmenter or not self._batches.crops:
            return fetch(store.mirror.keep(whole))
        # Placing a crop takes time, and needs the clip's trim.
        inputs = (info.audio for info in store.index.head.features.values())
        uncut = {audio.trim for audio in inputs if audio and audio.trim}
        uncut.update(name for name, info in store.features.items() if not info.layout.grid)
        first = [one for at in own for one in store.ranges(draws[at].position, uncut)]
        if all(one.size <= BLOCK for one in whole) and not store.mirror.keep(whole + first):
            return []
        hold(spans := fetch(store.mirror.keep(first)))
        shares, cut = self._batches.shares(draws), []
        for at in own:
            for column, rows in self._batches.crops[number].rows(draws[at].position, shares[at]).items():
                cut += store.ranges(draws[at].position, [column], *rows)
        return spans + fetch(store.mirror.keep(cut))
