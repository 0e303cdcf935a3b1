"""Decoding one file, once, and handing each of its clips its samples."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
from msgspec.structs import replace

from melmill.audio.decode import Decoder
from melmill.audio.layouts import Layout
from melmill.audio.meter import Meter
from melmill.building import sources
from melmill.building.clipwork import ClipWork, Context
from melmill.building.stretches import Mixer, Monos, Stretch, stretches
from melmill.building.task import ROUNDING, ClipTask, Task, changed_error
from melmill.errors import ClipError
from melmill.locations import files
from melmill.locations.status import hashed
from melmill.locations.window import Payload, Window, as_file, content_of
from melmill.store.locks import Handle

IN_MEMORY = 32 << 20  # a file up to this size is read once, to be both hashed and decoded
SHORT = 1 << 20  # frames, up to which a recording is too short for other cores to help with
OVERSHOOT = 0.5  # seconds by which a segment may run past its recording, as in Kaldi: times are often rounded up


def cut(task: Task, context: Context) -> Iterator[ClipWork]:
    """Yield every clip of the task as soon as it has its samples, or has failed."""
    pending: dict[str, ClipWork] = {}
    doubted = [each for each in task.clips if each.redo is not None]
    for each in sorted(task.clips, key=_start) if len(task.clips) > 1 else task.clips:
        work = ClipWork(each, context)
        if doubted or work.needs_samples():
            pending[each.clip.id] = work
        else:
            yield work
    if not pending:
        return
    try:
        source = _read(task.path, list(pending.values()))
        if doubted:
            doubted.sort(key=_start)
            pending |= {each.clip.id: ClipWork(each, context) for each in _decoded_again(source, doubted, context)}
            yield from [pending.pop(id) for id, work in list(pending.items()) if not work.needs_samples()]
        while pending and not context.stopped:
            track = next(iter(pending.values())).tracks[0]
            for work in _distribute(source, track, [w for w in pending.values() if track in w.tracks], context):
                work.tracks.remove(track)
                if not work.tracks or not work.todo:
                    yield pending.pop(work.clip.id)
    except Exception as error:
        for work in pending.values():
            work.fail(error)
            yield work


def _start(task: ClipTask) -> float:
    return task.clip.start or 0.0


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
            for work in _distribute(source, track, works, context):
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
    if not {work.record.content for work in works} <= {0, content}:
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
    source: Payload | str, track: int | None, works: Sequence[ClipWork], context: Context
) -> Iterator[ClipWork]:
    clip = works[0].clip
    with Decoder(source, track, clip.container_clock, clip.path) as decoder:
        is_cut = len(works) > 1 or clip.start or clip.end is not None or clip.longest or clip.container_clock
        if is_cut or not 0 < (decoder.stated_seconds or 0) * decoder.rate <= SHORT:
            yield from _slices(decoder, deque(_Segment(work, decoder, track) for work in works), context)
        elif _Segment(works[0], decoder, track).take_all(context):
            yield works[0]


def _slices(decoder: Decoder, waiting: "deque[_Segment]", context: Context) -> Iterator[ClipWork]:
    """Segments are slices of the whole resampled recording, so their edges have the right context."""
    layout = decoder.layout if any(None in segment.channels for segment in waiting) else None
    signals = {signal for segment in waiting for signal in segment.signals if (signal.channel or 0) < decoder.channels}
    active: list[_Segment] = []
    with closing(stretches(decoder, Mixer(decoder, layout, signals), context)) as recording:
        for stretch in recording:
            if context.stopped:
                return
            seconds = (stretch.position + len(stretch.block)) / decoder.rate
            while waiting and (stretch.ahead is None or waiting[0].start <= seconds + 0.01):
                active.append(waiting.popleft())
            unfinished = []
            for segment in active:
                if segment.take(stretch, layout):
                    yield segment.work
                else:
                    unfinished.append(segment)
            active = unfinished
            if not active and not waiting:
                return


class _Segment:
    """A clip's stretch of one track of a recording."""

    def __init__(self, work: ClipWork, decoder: Decoder, track: int | None) -> None:
        clip, record = work.clip, work.record
        self._measured = track in work.measured_track or not record.levels
        if self._measured:
            record.format, record.sample_rate, record.channels = decoder.format, decoder.rate, decoder.channels
        late = decoder.start if clip.container_clock else 0.0
        self.work = work
        self.start = max(0.0, (clip.start or 0.0) - late)
        self.end = None if clip.end is None else max(0.0, clip.end - late)
        self.signals = {work.signal(audio): None for audio in work.audio_inputs().values() if audio.track == track}
        self.channels = {signal.channel: None for signal in self.signals} or {clip.channel: None}
        self._decoder = decoder
        self._only_measuring = not work.todo
        self._meters: dict[int | None, Meter] = {}
        self._frames = 0

    def take_all(self, context: Context) -> bool:
        """`take` for a clip that is all of its recording, as most are, in far fewer steps. False if it was stopped."""
        decoder, work = self._decoder, self.work
        layout = decoder.layout if decoder.channels > 2 and None in self.channels else None
        mixer, blocks = Mixer(decoder, layout, self.signals), decoder.blocks()
        block: np.ndarray | None = next(blocks, np.empty((0, decoder.channels), np.float32))
        while block is not None:
            if context.stopped:
                return False
            monos, following = self._measure(block, layout), next(blocks, None)
            for signal, samples in mixer.push(block, following is None, monos).items():
                if len(samples) and work.todo:
                    work.feed(signal, samples)
            block = following
        self._finish(self._frames / decoder.rate, "; ".join(decoder.repairs) or None)
        return True

    def take(self, stretch: Stretch, layout: Layout | None) -> bool:
        """Take this clip's part of a block and of its resampled forms. True once the clip is whole, or has failed."""
        work, rate, last = self.work, self._decoder.rate, stretch.ahead is None
        longest, reached = work.clip.longest, stretch.position + len(stretch.block)
        if longest and self.end is None and (reached + (stretch.ahead or 0)) / rate > longest + ROUNDING:
            self.end = work.record.end = longest
        try:
            part, whole = self._part(stretch.block, stretch.position, rate)
            self._measure(part, layout)
            for signal in self.signals:
                part, is_whole = self._part(*stretch.outputs[signal], signal.rate)
                whole &= is_whole
                if len(part) and work.todo:
                    work.feed(signal, part)
            failed = not work.todo and not self._only_measuring
            if not failed and (whole or last):
                self._finish(reached / rate, stretch.repairs)
            return whole or last or failed
        except ClipError as error:
            work.fail(error)
            return True

    def _measure(self, block: np.ndarray, layout: Layout | None) -> Monos:
        monos: Monos = {}
        for channel in self.channels:
            if channel not in self._meters:
                self._meters[channel] = Meter(self._decoder.rate, channel, layout if channel is None else None)
            monos[channel, "level"] = self._meters[channel].push(block)
        self._frames += len(block)
        return monos

    def _part(self, samples: np.ndarray, position: int, rate: int) -> tuple[np.ndarray, bool]:
        """What of `samples` lies in the clip, and whether they reach its end."""
        first = max(0, round(self.start * rate) - position) if self.start else 0
        if self.end is None:
            return samples[first:], False
        stop = max(0, round(self.end * rate) - position)
        return samples[first:stop], stop <= len(samples)

    def _finish(self, decoded_seconds: float, repairs: str | None) -> None:
        clip, record, decoder = self.work.clip, self.work.record, self._decoder
        outside = not self._frames and (clip.start or clip.end) and decoded_seconds
        if outside or (self.end or 0.0) > decoded_seconds + OVERSHOOT:
            span = f"{clip.start or 0:g} s to " + ("the end" if clip.end is None else f"{clip.end:g} s")
            raise ClipError(
                "segment outside the audio",
                f"it runs from {span}, and the audio lasts {decoded_seconds:.2f} s; correct its times or, if a"
                " table's columns are not times, rename them with --columns",
            )
        levels, *_ = [meter.finish() for meter in self._meters.values()]
        if self._measured:
            record.levels, record.seconds = levels, self._frames / decoder.rate
            record.decoder, record.repairs = decoder.version, repairs
        # A large one was decoded from the file, not from the bytes that were hashed.
        if record.size > IN_MEMORY and files.has_changed(clip.path, record.size, record.mtime):
            record.values.clear()
            raise changed_error(clip.path)
