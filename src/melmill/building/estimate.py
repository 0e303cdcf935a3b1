"""What a plan would add to the store, for a dry run."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

from melmill.building.summary import Summary
from melmill.building.task import Task
from melmill.errors import ClipError
from melmill.features.columns import Column, ColumnInfo
from melmill.locations import runs
from melmill.store.values import stored_dtype

_SAMPLED_FILES = 12  # of each extension


def forecast(summary: Summary, tasks: Sequence[Task], columns: Mapping[str, Column]) -> None:
    """Count the tasks as done. New files' lengths are estimated from their sizes, by decoding a few."""
    paces = {extension: _pace(some) for extension, some in _samples(tasks).items()}
    for task in tasks:
        seconds_per_byte, rate = paces.get(_extension(task), (0.0, 0))
        for record, todo in ((clip.record, clip.todo) for clip in task.clips):
            end = record.end or record.size * seconds_per_byte
            record.seconds = record.seconds or max(0.0, end - (record.start or 0))
            summary.count(record, todo)
            summary.size += sum(_bytes(columns[name].info, record.seconds, record.sample_rate or rate) for name in todo)


def _samples(tasks: Sequence[Task]) -> dict[str, list[Task]]:
    """Some new files of each extension, from all over the corpus."""
    counts = Counter(_extension(task) for task in tasks if not task.clips[0].record.seconds)
    seen, samples = Counter[str](), {extension: list[Task]() for extension in counts}
    for task in (task for task in tasks if not task.clips[0].record.seconds):
        if seen[extension := _extension(task)] % (counts[extension] // _SAMPLED_FILES + 1) == 0:
            samples[extension].append(task)
        seen[extension] += 1
    return samples


def _extension(task: Task) -> str:
    return os.path.splitext(task.path)[1].lower()


def _pace(tasks: list[Task]) -> tuple[float, int]:
    """Seconds in a byte, and a sample rate."""
    from melmill.audio.decode import Decoder

    seconds, size, rate = 0.0, 0, 0
    for task in sorted(tasks, key=lambda task: runs.turn(task.path)):
        if seconds > 1800:
            break
        with suppress(ClipError, OSError), Decoder(task.path) as decoder:
            seconds += sum(map(len, decoder.blocks())) / decoder.rate
            size, rate = size + task.clips[0].record.size, decoder.rate
    return seconds / max(size, 1), rate


def _bytes(info: ColumnInfo, seconds: float, rate: int) -> int:
    layout = info.layout
    rows = seconds * (layout.grid.frame_rate or rate) if layout.grid else 1
    return round(rows * (layout.width or 1) * stored_dtype(layout, info.encoding).itemsize)
