"""One clip while it is being worked on: its samples, its values, and its failure if it has one."""

import math
import reprlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from melmill.audio import USUAL_RESAMPLER, MixName
from melmill.audio.gain import loudness_gain, peak_gain, scaled
from melmill.building.task import ClipTask, Receipt, file_error, mark_failed
from melmill.errors import ClipError, DamageError, MelmillError
from melmill.features.columns import Column, ColumnInfo
from melmill.features.contract import AudioInput, Layout, Stream
from melmill.store.encodings import encoded, served
from melmill.store.records import Value, path_text
from melmill.store.shards import Payload, sums_of
from melmill.store.spool import Spool
from melmill.store.upkeep import copied
from melmill.store.values import ShardReader, decoded, stored_dtype

LONG = 1 << 21  # samples; past this a clip's features are streamed to disk
_BLOCK = 1 << 18  # samples read back at a time


class Signal(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """One mono signal drawn from a recording."""

    channel: int | None
    rate: int
    resampler: str
    track: int | None
    mix: MixName


class Context:
    """What the clips of one worker share."""

    def __init__(self, root: Path, columns: Mapping[str, Column]) -> None:
        self.root = root
        self.columns = columns
        self.reader = ShardReader(root)
        self.infos = {name: column.info for name, column in columns.items()}
        self.stopped = self.has_idle_cores = False


class ClipWork:
    """The `Item` that features are given."""

    def __init__(self, task: ClipTask, context: Context) -> None:
        self.clip, self._task, self._context = task.clip, task, context
        # A cluster may run a task twice, so its own record and values are left as they are.
        self.record = record = replace(task.record)
        record.values, record.aside = record.values.copy(), record.aside.copy()
        self.todo = {name: replace(value) for name, value in task.todo.items()}
        self._infos = context.infos
        # The tracks that are still to be decoded. Its length and levels are those of the first it was built from.
        self.tracks = list({audio.track: None for audio in self.audio_inputs().values()}) or [None]
        self.measured_track = self.tracks[:1]
        if task.origins and any(track != self.tracks[0] for track, _ in task.origins):
            self.measured_track.clear()
        self.payloads: dict[str, Payload] = {}  # what is to be written to shards
        self._made: dict[str, tuple[Value, Any]] = {}  # what has been computed, as it was before any rounding
        self._failure: tuple[ClipError, str | None] | None = None
        self._pieces: dict[Signal, list[np.ndarray]] = {}
        self._counts: dict[Signal, int] = {}
        self._streams: dict[str, tuple[AudioInput, Stream, Spool]] = {}
        # The signals that have grown long, with their samples if some feature cannot take them as they come.
        self._long: dict[Signal, Spool | None] = {}
        self._gains: dict[AudioInput, float] = {}

    @property
    def seconds(self) -> float:
        return self.record.seconds

    def samples(self, audio: AudioInput) -> tuple[np.ndarray, int]:
        start, stop = self._span(audio)
        return scaled(self._whole(audio)[start:stop], self._gain(audio)), audio.sample_rate or self.record.sample_rate

    def sample_count(self, column: str) -> int:
        return (self._made[column][0] if column in self._made else self.record.values[column]).samples

    def has(self, column: str) -> bool:
        return column in self._made or column in self.record.values

    def value(self, column: str) -> Any:
        layout = self._infos[column].layout
        if column in self._made:
            made = self._made[column][1]
            return made if layout.cell_type else decoded(served(made[:], None), layout)
        value = self.record.values[column]
        return value.cell if layout.cell_type else decoded(self._context.reader.read(column, value, layout), layout)

    def blocks(self, column: str) -> Iterator[np.ndarray]:
        if column not in self._made:
            return self._context.reader.pieces(column, self.record.values[column], self._infos[column].layout)
        data = self._made[column][1]
        return data.pieces() if isinstance(data, Spool) else iter([data])

    def gives(self, column: str, earlier: Value | None) -> bool:
        """Whether a column has just come out as it did for an earlier value."""
        if earlier is None or column not in self._made:
            return False
        value, payload = self._made[column][0], self.payloads.get(column)
        now = (sums_of(payload.data) if payload else b"", value.cell, value.samples)
        return now == (earlier.checksums, earlier.cell, earlier.samples)

    def needs_samples(self) -> bool:
        """False if it has been measured, and lacks only what is made from stored values."""
        return not self.record.levels or bool(self.audio_inputs())

    def needs_computing(self, column: str) -> bool:
        """Call it once the columns before this one are done. What can be had without computing is taken here."""
        info, record = self._infos[column], self.record
        if column in self._task.narrow and self._failure is None:
            try:
                moving = self._context.root, self._context.reader, column, record.values[column]
                self.payloads[column] = copied(*moving, info.layout, info.encoding)
            except (ClipError, DamageError) as error:
                del record.values[column]
                self.todo = {column: Value()} | self.todo
                self.fail(error, column)
        if column in self.todo and column in self._task.spare:
            earlier = record.values | record.aside
            if all(self.gives(other, earlier.get(other)) for other in info.needs if other in self._made):
                record.values[column] = replace(record.aside.pop(column), stamp=self.todo.pop(column).stamp)
                self._streams.pop(column, None)
        return column in self.todo

    def signal(self, audio: AudioInput) -> Signal:
        return _signal(audio, self.clip.channel, self.record.sample_rate)

    def audio_inputs(self) -> dict[str, AudioInput]:
        return {name: audio for name in self.todo if (audio := self._infos[name].audio)}

    def feed(self, signal: Signal, samples: np.ndarray) -> None:
        """Take the clip's next samples of one signal."""
        self._counts[signal] = self._counts.get(signal, 0) + len(samples)
        if signal in self._long:
            self._push(signal, samples)
            return
        self._pieces.setdefault(signal, []).append(samples)
        if self._counts[signal] > LONG:
            self._start_streams(signal)

    def is_streamed(self, column: str) -> bool:
        return column in self._streams

    def finish_stream(self, column: str) -> Spool | np.ndarray:
        audio, stream, spool = self._streams.pop(column)
        if _waits_for_end(audio):
            gain = self._gain(audio)
            for block in self._unscaled_blocks(audio):
                spool.append(stream.push(scaled(block, gain)))
        if self._infos[column].layout.cell_type:
            return stream.finish()
        spool.append(stream.finish())
        if not len(spool):
            return spool[:]
        spool.rewrite(lambda rows: _checked(stream.revise(rows), self._infos[column].layout))
        return spool

    def keep(self, column: str, result: Any) -> None:
        """Take a feature's result as the clip's value."""
        info, value = self._infos[column], self.todo[column]
        if info.audio is not None:
            start, stop = self._span(info.audio)
            value.samples = stop - start
        if info.layout.cell_type:
            result = value.cell = _checked_cell(result, info.layout.cell_type)
        else:
            if info.layout.kind == "json" and not isinstance(result, Spool):  # a stream gives the bytes
                result = np.frombuffer(msgspec.json.encode(result), np.uint8)
            elif not isinstance(result, Spool):
                trusted = self._context.columns[column].feature.checks_values
                result = np.asarray(result) if trusted else _checked(result, info.layout)
            value.encoding, data = info.encoding, self._encoded(result, info) if info.encoding else result
            self.payloads[column] = Payload(data, value, info.layout.kind == "json")
        self._made[column] = value, result
        del self.todo[column]

    def fail(self, error: Exception, column: str | None = None) -> None:
        """Give up the clip, or only a column that the build was not asked for. Trouble with the store is raised."""
        if isinstance(error, MelmillError) and not isinstance(error, ClipError | DamageError):
            raise error
        if column is None or self._context.columns[column].required:
            # Values that the clip already has still hold, so the failure is that of a column which it lacks.
            lacking = next(iter(self.todo), None) if self.record.values else None
            self._failure = _as_clip_error(error, self.clip.path, column), column or lacking
            self.todo, self.payloads, self._made, self._streams = {}, {}, {}, {}
            return
        self._failure = self._failure or (_as_clip_error(error, self.clip.path, column), column)
        self._streams.pop(column, None)
        self.todo.pop(column, None)
        for other in [other for other in self.todo if column in self._infos[other].needs]:
            self.fail(error, other)

    def receipt(self) -> Receipt:
        values, self.record.hidden = self.record.values, False
        for column, payload in self.payloads.items():
            values[column] = payload.value
        for column, (value, _) in self._made.items():
            values[column] = value
        if self._failure:
            mark_failed(self.record, self._failure[0], self._context.columns, self._failure[1])
        computed = list(self._made)
        self.payloads, self._made, self._pieces, self._long = {}, {}, {}, {}  # a recording's clips outlive their work
        return Receipt(self.record, computed, self._task.looks, self._task.at_risk)

    def _encoded(self, data: Spool | np.ndarray, info: ColumnInfo) -> Spool | np.ndarray:
        if not isinstance(data, Spool):
            return encoded(data, info.encoding)
        narrow = Spool(self._context.root, stored_dtype(info.layout, info.encoding))
        for piece in data.pieces():
            narrow.append(encoded(piece, info.encoding))
        return narrow

    def _span(self, audio: AudioInput) -> tuple[int, int]:
        signal = self.signal(audio)
        count, rate = self._counts.get(signal, 0), signal.rate
        if audio.trim is None:
            return 0, count
        span = self.value(audio.trim)
        # Aligners round their times, so the last one may lie a little past the end.
        if span["end"] > count / rate + 0.01:
            raise ClipError(
                "audio too short",
                f"{audio.trim} ends at {span['end']:.3f} s and the audio at {count / rate:.3f} s; align it again",
            )
        return min(count, math.floor(rate * span["start"])), min(count, math.floor(rate * span["end"]))

    def _whole(self, audio: AudioInput) -> Spool | np.ndarray:
        """The samples before any trim or gain."""
        signal = self.signal(audio)
        if (spool := self._long.get(signal)) is not None:
            return spool
        if len(pieces := self._pieces.setdefault(signal, [])) != 1:
            pieces[:] = [np.concatenate([np.empty(0, np.float32), *pieces])]
        return pieces[0]

    def _unscaled_blocks(self, audio: AudioInput) -> Iterator[np.ndarray]:
        whole, (start, stop) = self._whole(audio), self._span(audio)
        return (whole[first : min(first + _BLOCK, stop)] for first in range(start, stop, _BLOCK))

    def _gain(self, audio: AudioInput) -> float:
        """It is measured on the very samples that the feature reads, so they have that peak or loudness exactly."""
        if audio.peak is None and audio.loudness is None:
            return 1.0
        if audio not in self._gains:
            gains = [] if audio.peak is None else [peak_gain(self._unscaled_blocks(audio), audio.peak)]
            if audio.loudness is not None:
                start, stop = self._span(audio)
                rate = self.signal(audio).rate
                gains.append(loudness_gain(self._unscaled_blocks(audio), stop - start, rate, audio.loudness))
            self._gains[audio] = min(gains)
        return self._gains[audio]

    def _start_streams(self, signal: Signal) -> None:
        readers = {name: audio for name, audio in self.audio_inputs().items() if self.signal(audio) == signal}
        for name, audio in readers.items():
            column = self._context.columns[name]
            if set(column.info.needs) <= {audio.trim} and (stream := column.feature.stream(signal.rate)):
                self._streams[name] = audio, stream, Spool(self._context.root, stored_dtype(column.info.layout))
        kept = any(name not in self._streams or _waits_for_end(audio) for name, audio in readers.items())
        self._long[signal] = Spool(self._context.root, np.dtype(np.float32)) if kept else None
        for piece in self._pieces.pop(signal):
            self._push(signal, piece)

    def _push(self, signal: Signal, samples: np.ndarray) -> None:
        if (kept := self._long[signal]) is not None:
            kept.append(samples)
        for name, (audio, stream, spool) in list(self._streams.items()):
            if self.signal(audio) == signal and not _waits_for_end(audio) and name in self.todo:
                try:
                    spool.append(stream.push(samples))
                except Exception as error:
                    self.fail(error, name)


@lru_cache(maxsize=256)
def _signal(audio: AudioInput, channel: int | None, own_rate: int) -> Signal:
    """A corpus that names a clip's `channel` has said which audio the clip is, so that comes first."""
    rate = audio.sample_rate or own_rate
    resampler = USUAL_RESAMPLER if rate == own_rate else audio.resampler
    return Signal(audio.channel if channel is None else channel, rate, resampler, audio.track, audio.mix)


def _waits_for_end(audio: AudioInput) -> bool:
    """Whether the samples are known only once the whole clip has been decoded."""
    return (audio.trim, audio.peak, audio.loudness) != (None, None, None)


def _checked(result: Any, layout: Layout) -> np.ndarray:
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(result, stored_dtype(layout))
    if array.ndim > 2 or array.shape[1:] == (0,):
        raise ClipError("bad value", f"it has the shape {array.shape}; a value is (rows,) or (rows, width)")
    # An extreme is NaN or infinite if any cell is, and finding it makes no array.
    if array.dtype.kind == "f" and array.size and not (math.isfinite(array.min()) and math.isfinite(array.max())):
        raise ClipError("not finite", f"it holds NaN, or numbers too large for {array.dtype}; check the audio's level")
    return array


def _checked_cell(result: Any, kind: Any) -> Any:
    if result is None:  # an empty cell
        return None
    cell: Any = result.item() if isinstance(result, np.generic | np.ndarray) and not result.ndim else result
    cell = float(cell) if kind is float and isinstance(cell, int) else cell
    if not issubclass(type(cell), kind) or (kind is int and not -(2**63) <= cell < 2**63):
        raise ClipError("bad value", f"it is {reprlib.repr(cell)}, and the column holds {kind.__name__}")
    if kind is float and not math.isfinite(cell):
        raise ClipError("not finite", f"it is {cell}; check the audio's level")
    return path_text(cell) if kind is str else kind(cell)


def _as_clip_error(error: Exception, path: str, column: str | None) -> ClipError:
    if isinstance(error, OSError):
        error = file_error(error.filename or path, error)
    elif isinstance(error, DamageError):
        error = ClipError("damaged value", str(error))
    if not isinstance(error, ClipError):  # whatever goes wrong with one clip, the rest are finished
        error = ClipError("unexpected error", f"{type(error).__name__}: {error}")
    subject = column or (path if path not in error.detail else None)
    return ClipError(error.cause, f"{subject}: {error.detail}" if subject else error.detail)
