"""Samples that a store does not hold, cut from their recording again by the engine that built its clips."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from melmill.building import sources
from melmill.building.clipwork import Context
from melmill.building.compare import new_record, stretch
from melmill.building.recordings import look_at
from melmill.building.task import ClipTask, Task
from melmill.building.unit import compute, cut
from melmill.corpus.clip import Clip
from melmill.errors import ClipError
from melmill.features.columns import Absent, Column, ColumnInfo
from melmill.features.contract import AudioInput
from melmill.features.waveform import Waveform, WaveformSettings
from melmill.locations import files, known
from melmill.store.index import Index
from melmill.store.records import Record, Value
from melmill.store.values import ShardReader

_SAMPLES = "(samples)"  # the name of no stored column


class Samples(NamedTuple):
    pieces: Callable[[], Iterator[np.ndarray]]  # mono float32
    length: int
    rate: int


def cut_again(
    path: Path, records: Sequence[Record], audio: AudioInput, index: Index | None = None
) -> Iterator[tuple[str, Samples]]:
    """Ids and samples of clips of one recording, which is decoded once. `index` holds what `audio` is trimmed to.

    Raises `ClipError` unless it is the recording that was built. The cause completes "The source audio ...".
    """
    check_unchanged(path, records)
    feature, trims = Waveform(WaveformSettings(audio.sample_rate)), [audio.trim] if audio.trim else []
    feature.audio = audio
    info = ColumnInfo("audio", feature.version, {}, None, audio, feature.layout, {}, trims, trims, False, "")
    tasks, file = [], look_at(str(path))
    for record in records:
        clip = Clip(record.id, str(path), None, None, *stretch(record))
        tasks.append(ClipTask(clip, new_record(clip, clip.path, file), {_SAMPLES: Value()}))
        tasks[-1].record.values = {name: record.values[name] for name in trims}
    stored = {name: Column(Absent(info), info, False) for name, info in index.head.features.items()} if index else {}
    with tempfile.TemporaryDirectory() as scratch:
        context = Context(Path(scratch), stored | {_SAMPLES: Column(feature, info, True)})
        context.reader = (index.reader or ShardReader(index.root)) if index else context.reader
        for work in cut(Task(str(path), tasks), context):
            compute([work], context, [_SAMPLES])
            if not work.has(_SAMPLES):
                raise ClipError(f"cannot be decoded ({work.receipt().record.cause})", str(path))
            pieces = partial(work.blocks, _SAMPLES)
            yield work.clip.id, Samples(pieces, work.sample_count(_SAMPLES), work.signal(audio).rate)
            work.receipt()  # which frees its samples


def check_unchanged(path: Path, records: Sequence[Record]) -> None:
    try:
        known.look_again(str(path))
        if not sources.same_stamp(files.status(str(path)).stamp, records[0].stamp):
            content = sources.content(path)
            if any(record.content != content for record in records):
                raise ClipError("has changed since the build", str(path))
    except (FileNotFoundError, NotADirectoryError):
        raise ClipError("has gone", str(path)) from None
    except OSError as error:
        raise ClipError(f"cannot be read ({error.strerror})", str(path)) from None
