"""Lhotse manifests: recordings with or without supervisions, and cuts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from melmill.backlog import batches
from melmill.corpus.clip import UNLISTED, Clip
from melmill.corpus.disk import Disk
from melmill.corpus.hashes import Lookup
from melmill.corpus.locate import Locator
from melmill.corpus.objects import Objects, Row
from melmill.corpus.part import DERIVED, Part, Rows
from melmill.corpus.pool import Pool
from melmill.corpus.seconds import after, check_span, seconds
from melmill.errors import ClipError

_SAVE_AUDIO = "write it out with Lhotse's save_audios() first"


class _Source(msgspec.Struct):
    type: str
    channels: list[int]
    source: Any


class _Recording(msgspec.Struct):
    id: str | int
    sources: list[_Source]
    sampling_rate: float
    duration: float
    transforms: list[Any] | None = None


class _Supervision(msgspec.Struct):
    id: str | int
    recording_id: str | int
    start: float
    duration: float
    channel: int | list[int] = 0
    text: str | None = None
    speaker: str | int | None = None
    language: Any = None
    gender: Any = None
    alignment: Any = None
    custom: dict[str, Any] | None = None


class _Cut(msgspec.Struct):
    id: str | int
    start: float
    duration: float
    channel: int | list[int]
    supervisions: list[_Supervision] = []
    recording: _Recording | None = None
    custom: dict[str, Any] | None = None


_Record = TypeVar("_Record", _Recording, _Supervision, _Cut)


def lhotse_kind(row: dict[str, Any]) -> str | None:
    """Which of Lhotse's manifests a row is from, if any."""
    if str(row.get("type")).endswith("Cut"):
        return "cuts"
    if "sources" in row and "sampling_rate" in row:
        return "recordings"
    return "supervisions" if {"id", "recording_id", "start", "duration"} <= row.keys() else None


def read_recordings(file: Objects, disk: Disk, pool: Pool) -> Part:
    rows, locate = Rows(pool, file.path), _locator(file, _Recording, file.path, disk, pool)

    def whole(recording: _Recording) -> Clip:
        _mention(rows, locate, recording)
        audio, channel = _audio(recording, [c for source in recording.sources for c in source.channels], locate)
        return Clip(str(recording.id), audio, channel=channel)

    rows.add_each(_clips(rows, _records(rows, file.path, file.rows(), _Recording), whole))
    return rows.part(file.path, "Lhotse")


def read_supervisions(file: Objects, recorded: Objects, disk: Disk, pool: Pool) -> Part:
    rows, locate = Rows(pool, file.path), _locator(recorded, _Recording, file.path, disk, pool)
    recordings = Lookup(tuple[int, _Recording])
    for number, recording in _records(rows, recorded.path, recorded.rows(), _Recording):
        recordings.add(str(recording.id), (number, recording))
        _mention(rows, locate, recording)
    for _, (number, recording) in recordings.repeats():
        problem = ClipError("duplicate id", f"an earlier recording is also {recording.id!r}; rename or remove one")
        rows.fail(problem, number, recorded.path)

    def stretch(supervision: _Supervision) -> Clip:
        if (recording := found[id := str(supervision.recording_id)]) is None:
            raise ClipError("no audio", f"recording {id!r} is not among the recordings")
        return _clip(supervision, recording[1], [supervision], locate)

    for batch in batches(_records(rows, file.path, file.rows(), _Supervision)):
        ids = list(dict.fromkeys(str(supervision.recording_id) for _, supervision in batch))
        found = dict(zip(ids, recordings.find(ids), strict=True))
        rows.add_each(_clips(rows, batch, stretch))
    for number, recording in recordings.distinct(unasked=True):
        id = str(recording.id)
        rows.fail(ClipError(UNLISTED, f"no supervision uses {id!r}"), number, recorded.path, id=id)
    part = rows.part(file.path, "Lhotse")
    part.files = {recorded.path}
    return part


def read_cuts(file: Objects, disk: Disk, pool: Pool) -> Part:
    rows, locate = Rows(pool, file.path), _locator(file, _Cut, file.path, disk, pool)

    def stretch(cut: _Cut) -> Clip:
        if cut.recording is None:
            raise ClipError("no audio", "the cut has no recording, and features cannot be made from features")
        _mention(rows, locate, cut.recording)
        return _clip(cut, cut.recording, cut.supervisions, locate)

    rows.add_each(_clips(rows, _records(rows, file.path, file.rows(), _Cut), stretch))
    part = rows.part(file.path, "Lhotse cuts")
    part.rank = DERIVED
    return part


def _clips(
    rows: Rows, records: Iterable[tuple[int, _Record]], clip_of: Callable[[_Record], Clip]
) -> Iterator[tuple[int, Clip]]:
    for number, record in records:
        try:
            yield number, clip_of(record)
        except ClipError as error:
            rows.fail(error, number, id=str(record.id))


def _records(rows: Rows, path: str, objects: Iterable[Row], record: type[_Record]) -> Iterator[tuple[int, _Record]]:
    for number, row in objects:
        if isinstance(row, ClipError):
            rows.fail(row, number, path)
            continue
        id = str(row.get("id", ""))
        if record is _Cut and (kind := row.get("type")) not in ("MonoCut", "MultiCut", "Cut"):
            detail = f"a {kind} is not a stretch of one file; {_SAVE_AUDIO}"
            rows.fail(ClipError("unsupported cut", detail), number, path, id=id)
            continue
        try:
            yield number, msgspec.convert(row, record, strict=False)
        except msgspec.ValidationError as error:
            rows.fail(ClipError("malformed row", str(error)), number, path, id=id)


def _locator(file: Objects, record: type[_Cut] | type[_Recording], manifest: str, disk: Disk, pool: Pool) -> Locator:
    sample: Iterable[tuple[int, Any]] = _records(Rows(pool, file.path), file.path, file.sample, record)
    recordings = filter(None, (each.recording if record is _Cut else each for _, each in sample))
    return Locator(manifest, [str(s.source) for each in recordings for s in each.sources if s.type == "file"], disk)


def _mention(rows: Rows, locate: Locator, recording: _Recording) -> None:
    for source in recording.sources:
        rows.mention(locate, str(source.source) + "|" * (source.type == "command"))


def _clip(span: _Cut | _Supervision, recording: _Recording, said: list[_Supervision], locate: Locator) -> Clip:
    path, channel = _audio(recording, span.channel if isinstance(span.channel, list) else [span.channel], locate)
    start = seconds(span.start)
    end = after(start, seconds(span.duration))
    check_span(start, end)
    # Lhotse takes a recording's length from its header. To the end means to the end of what is decoded.
    to_the_end = abs(end - recording.duration) * recording.sampling_rate < 1
    speakers = {str(supervision.speaker) for supervision in said if supervision.speaker is not None}
    text = " ".join(supervision.text for supervision in sorted(said, key=lambda s: s.start) if supervision.text)
    extra: dict[str, Any] = {}
    if len(said) == 1:
        extra = {key: value for key in ("language", "gender", "alignment") if (value := getattr(said[0], key))}
        extra |= said[0].custom or {}
    elif said:
        extra["supervisions"] = [{k: v for k, v in msgspec.structs.asdict(s).items() if v is not None} for s in said]
    extra |= span.custom or {}
    speaker = speakers.pop() if len(speakers) == 1 else None
    first, last = (start or None, None) if to_the_end else (start, end)
    return Clip(str(span.id), path, speaker, text or None, first, last, channel=channel, extra=extra or None)


def _audio(recording: _Recording, channels: list[int], locate: Locator) -> tuple[str, int | None]:
    """The file that holds `channels`, and which of its own channels is meant (None for all)."""
    name = f"recording {recording.id!r}"
    if recording.transforms:
        kinds = ", ".join(str(step.get("name") if isinstance(step, dict) else step) for step in recording.transforms)
        raise ClipError("unsupported transform", f"{name} is changed on loading ({kinds}); {_SAVE_AUDIO}")
    wanted = set(channels)
    sources = [source for source in recording.sources if wanted & set(source.channels)]
    if len(sources) != 1 or not (wanted == set(sources[0].channels) or len(wanted) == 1):
        detail = f"channels {channels} of {name} are neither one channel nor the whole of one file; choose one"
        raise ClipError("bad channel", detail)
    source = sources[0]
    if source.type not in ("file", "url"):
        cause = "command" if source.type == "command" else "unsupported source"
        raise ClipError(cause, f"{name} comes from a {source.type} source, and only files are read; {_SAVE_AUDIO}")
    return locate(str(source.source)), None if wanted == set(source.channels) else source.channels.index(channels[0])
