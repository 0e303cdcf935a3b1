"""Decoding one file, once, and handing each of its clips its samples."""

import os
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from melmill.audio.channels import downmix
from melmill.audio.decode import Decoder
from melmill.audio.meter import Meter
from melmill.audio.resample import Resampler
from melmill.building import sources
from melmill.building.clipwork import ClipWork, Context, Signal
from melmill.building.task import ROUNDING, ClipTask, Task, changed_error
from melmill.errors import ClipError
from melmill.locations import files
from melmill.locations.status import hashed
from melmill.locations.window import Payload, Window, as_file, content_of
from melmill.store.locks import Handle

IN_MEMORY = 32 << 20  # a file up to this size is read once, to be both hashed and decoded
OVERSHOOT = 0.5  # seconds by which a segment may run past its recording, as in Kaldi: times are often rounded up


def cut(task: Task, context: Context) -> Iterator[ClipWork]:
    """Yield every clip of the task as soon as it has its samples, or has failed."""
    tasks = {each.clip.id: each for each in sorted(task.clips, key=lambda each: each.clip.start or 0.0)}
    pending = {id: ClipWork(each, context) for id, each in tasks.items()}
    doubted = [each for each in tasks.values() if each.redo is not None]
    if not doubted:
        yield from _need_no_samples(pending)
    if not pending:
        return
    try:
        source = _read(task.path, list(pending.values()))
        if doubted:
            pending |= {each.clip.id: ClipWork(each, context) for each in _decoded_again(source, doubted, context)}
            yield from _need_no_samples(pending)
        tracks = {id: _tracks(work) for id, work in pending.items()}
        # A clip's length and levels are those of the first track that it was built from.
        first = {id: own[0] for id, own in tracks.items() if all(track == own[0] for track, _ in tasks[id].origins)}
        for track in dict.fromkeys(track for own in tracks.values() for track in own):
            works = [work for id, work in pending.items() if track in tracks[id]]
            measured = {id for id in first if first[id] == track}
            for work in _distribute(source, track, works, measured, context) if works else ():
                tracks[work.clip.id].remove(track)
                if not tracks[work.clip.id] or not work.todo:
                    yield pending.pop(work.clip.id)
    except Exception as error:
        for work in pending.values():
            work.fail(error)
            yield work


def _need_no_samples(pending: dict[str, ClipWork]) -> list[ClipWork]:
    """Take out the clips that have been measured and lack only what is made from stored values."""
    ids = [id for id, w in pending.items() if w.record.levels and not w.audio_inputs()]
    return [pending.pop(id) for id in ids]


def _tracks(work: ClipWork) -> list[int | None]:
    return list(dict.fromkeys(audio.track for audio in work.audio_inputs().values())) or [None]


def _decoded_again(source: Payload | str, tasks: list[ClipTask], context: Context) -> Iterator[ClipTask]:
    """The tasks of clips that another decoder read. Their values stay if this one gives the same samples.

    A record does not say which of its signals was measured, so each is tried.
    """
    probes: dict[int | None, list[ClipWork]] = {}
    for each in tasks:
        for track, channel in {*each.origins, (None, each.clip.channel)}:
            probe = ClipTask(replace(each.clip, channel=channel), replace(each.record, levels=None), {})
            probes.setdefault(track, []).append(ClipWork(probe, context))
    hashes = {each.clip.id: each.record.levels and each.record.levels.sample_hash for each in tasks}
    same = {}
    for track, works in probes.items():
        try:
            for work in _distribute(source, track, works, set(hashes), context):
                if work.record.levels and work.record.levels.sample_hash == hashes[work.clip.id]:
                    same[work.clip.id] = work.record
        except ClipError:
            pass  # the clips that it did not reach fail with it when they are computed
    for each in tasks:
        record = same.get(each.clip.id)
        # One signal vouches for the others only where no other track or surround mix is involved.
        tracks = {track for track, _ in each.origins}
        if record and (len(each.origins) < 2 or (record.channels <= 2 and len(tracks) == 1)):
            yield replace(each, record=record)
        else:
            blank = replace(each.record, levels=None, values={}, aside={})
            yield ClipTask(each.clip, blank, each.redo or {}, looks=each.looks, at_risk=each.at_risk)


def _read(path: str, works: list[ClipWork]) -> Payload | str:
    """What to decode. The file's content goes into the records, beside the stamp that was taken before this."""
    source: Payload | str = path
    if not files.is_on_disk(path):
        source = files.fetch(path, works[0].record.stamp)
        content = (source.content or content_of(as_file(source))) if isinstance(source, Window) else hashed(source)
    elif works[0].record.size <= IN_MEMORY:
        source = _contents(path, works[0].record.size)
        content = hashed(source)
    else:
        content = works[0].record.content or sources.content(path)
    if any(work.record.content not in (0, content) for work in works):
        for work in works:
            work.record.values.clear()
        raise changed_error(path)
    for work in works:
        work.record.content = content
    return source


def _contents(path: str, size: int) -> bytes:
    """The file in as few calls as can be, since each hands the GIL over."""
    handle = Handle(path)
    content = os.read(handle.descriptor, size + 1)
    while len(content) != size and (more := os.read(handle.descriptor, IN_MEMORY)):
        content += more
    return content


def _distribute(
    source: Payload | str, track: int | None, works: Sequence[ClipWork], measured: set[str], context: Context
) -> Iterator[ClipWork]:
    """Segments are slices of the whole resampled recording, so their edges have the right context."""
    first = works[0].clip
    with Decoder(source, track, fill_gaps=first.container_clock, name=first.path) as decoder:
        waiting = deque(_Segment(work, decoder, track, work.clip.id in measured) for work in works)
        signals = {
            signal for segment in waiting for signal in segment.signals if (signal.channel or 0) < decoder.channels
        }
        mixes = {(signal.channel, signal.mix) for signal in signals}
        layout = decoder.layout if any(channel is None for channel, _ in mixes) else None
        resamplers = {signal: Resampler(decoder.rate, signal.rate, signal.resampler) for signal in signals}
        positions, position = dict.fromkeys(signals, 0), 0
        active: list[_Segment] = []
        for block, ahead in _blocks(decoder):
            if context.stopped:
                return
            last = ahead is None
            monos = {(channel, mix): downmix(block, channel, layout, decoder.mix_for(mix)) for channel, mix in mixes}
            outputs = {
                signal: resampler.push(monos[signal.channel, signal.mix], last=last)
                for signal, resampler in resamplers.items()
            }
            while waiting and (last or waiting[0].start <= (position + len(block)) / decoder.rate + 0.01):
                active.append(waiting.popleft())
            unfinished = []
            for segment in active:
                if segment.take(block, position, outputs, positions, ahead):
                    yield segment.work
                else:
                    unfinished.append(segment)
            active = unfinished
            if not active and not waiting:
                return
            position += len(block)
            positions = {signal: positions[signal] + len(outputs[signal]) for signal in signals}


def _blocks(decoder: Decoder) -> Iterator[tuple[np.ndarray, int | None]]:
    """Each block, and how many frames are known to follow it: over `ROUNDING`'s worth if there are, None at the end.

    Blocks before a fault are delivered before it is raised.
    """
    held: deque[np.ndarray] = deque()
    frames, fault = 0, None
    try:
        for block in decoder.blocks():
            held.append(block)
            frames += len(block)
            while frames - len(held[0]) > ROUNDING * decoder.rate:
                frames -= len(held[0])
                yield held.popleft(), frames
    except ClipError as error:
        fault = error
    if not held:
        held.append(np.empty((0, decoder.channels), np.float32))
    while held:
        frames -= len(held[0])
        yield held.popleft(), frames if held or fault else None
    if fault:
        raise fault


class _Segment:
    """A clip's stretch of one track of a recording."""

    def __init__(self, work: ClipWork, decoder: Decoder, track: int | None, measured: bool) -> None:
        clip, record = work.clip, work.record
        self._measured = measured or not record.levels
        if self._measured:
            record.format, record.sample_rate, record.channels = decoder.format, decoder.rate, decoder.channels
        late = decoder.start if clip.container_clock else 0.0
        self.work = work
        self.start = max(0.0, (clip.start or 0.0) - late)
        self.end = None if clip.end is None else max(0.0, clip.end - late)
        self.signals = list(dict.fromkeys(work.signal(a) for a in work.audio_inputs().values() if a.track == track))
        self._channels = list(dict.fromkeys(signal.channel for signal in self.signals)) or [clip.channel]
        self._decoder = decoder
        self._only_measuring = not work.todo
        self._meters: list[Meter] = []
        self._frames = 0

    def take(
        self,
        block: np.ndarray,
        position: int,
        outputs: dict[Signal, np.ndarray],
        positions: dict[Signal, int],
        ahead: int | None,
    ) -> bool:
        """Take this clip's part of a block and of its resampled forms. True once the clip is whole, or has failed."""
        work, decoder, last = self.work, self._decoder, ahead is None
        rate, longest = decoder.rate, work.clip.longest
        if longest and self.end is None and (position + len(block) + (ahead or 0)) / rate > longest + ROUNDING:
            self.end = work.record.end = longest
        try:
            self._meters = self._meters or [
                Meter(rate, channel, decoder.layout if channel is None else None) for channel in self._channels
            ]
            part, whole = self._part(block, position, rate)
            self._frames += len(part)
            for meter in self._meters:
                meter.push(part)
            for signal in self.signals:
                part, reached = self._part(outputs[signal], positions[signal], signal.rate)
                whole &= reached
                if len(part) and work.todo:
                    work.feed(signal, part)
            failed = not work.todo and not self._only_measuring
            if not failed and (whole or last):
                self._finish((position + len(block)) / rate)
            return whole or last or failed
        except ClipError as error:
            work.fail(error)
            return True

    def _part(self, samples: np.ndarray, position: int, rate: int) -> tuple[np.ndarray, bool]:
        """What of `samples` lies in the clip, and whether they reach its end."""
        first = max(0, round(self.start * rate) - position)
        if self.end is None:
            return samples[first:], False
        stop = max(0, round(self.end * rate) - position)
        return samples[first:stop], stop <= len(samples)

    def _finish(self, decoded_seconds: float) -> None:
        clip, record, decoder = self.work.clip, self.work.record, self._decoder
        outside = not self._frames and (clip.start or clip.end) and decoded_seconds
        if outside or (self.end or 0.0) > decoded_seconds + OVERSHOOT:
            span = f"{clip.start or 0:g} s to " + ("the end" if clip.end is None else f"{clip.end:g} s")
            raise ClipError(
                "segment outside the audio",
                f"it runs from {span}, and the audio lasts {decoded_seconds:.2f} s; correct its times or, if a"
                " table's columns are not times, rename them with --columns",
            )
        levels, *_ = [meter.finish() for meter in self._meters]
        if self._measured:
            record.levels, record.seconds = levels, self._frames / decoder.rate
            record.decoder, record.repairs = decoder.version, "; ".join(decoder.repairs) or None
        # A large one was decoded from the file, not from the bytes that were hashed.
        if record.size > IN_MEMORY and files.has_changed(clip.path, record.size, record.mtime):
            record.values.clear()
            raise changed_error(clip.path)
