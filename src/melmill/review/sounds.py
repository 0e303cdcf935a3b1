"""Any clip's exhibit, at once: with the seconds around it, and however deep it lies in its recording."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import cast

from melmill.audio.data import Data
from melmill.audio.seek import Seeker
from melmill.building.recordings import look_at
from melmill.building.recut import check_unchanged
from melmill.errors import ClipError, MissingValueError
from melmill.features.contract import AudioInput
from melmill.locations import known
from melmill.report.choice import EXCERPT, Pick, excerpt_start
from melmill.report.exhibits import Exhibit, audio_of, exhibit_of
from melmill.report.recordings import Sound, excerpts
from melmill.review.sheet import Sheet
from melmill.store.records import Record
from melmill.store.view import Store

AROUND = 2.0  # seconds on each side of a cut clip
_BIT_RATE = 96_000  # no page has to hold it, so none of a recording's own noise need be lost
_SMALL = 2 << 20  # bytes of a recording that is quick to decode whole
_SLACK = 0.1  # seconds that a stretch may lack
_OPEN = 8  # recordings


class Sounds:
    def __init__(self) -> None:
        self._seekers: dict[tuple, Seeker] = {}  # the one used last comes last
        # One at a time: a seeker has one place, and the first exhibit imports Numba, which two threads cannot share.
        self._lock = threading.Lock()

    def exhibit(self, sheet: Sheet, row: int, start: float | None, around: bool) -> Exhibit:
        """Of a long clip, the part from `start`, or else that which is suspect."""
        with self._lock:
            return self._exhibit(sheet, row, start, around)

    def close(self) -> None:
        if self._lock.acquire(timeout=1):  # Ctrl-C does not wait for a slow recording
            while self._seekers:
                self._seekers.popitem()[1].close()
            self._lock.release()

    def _exhibit(self, sheet: Sheet, row: int, start: float | None, around: bool) -> Exhibit:
        evidence = sheet.evidence
        store = cast(Store, evidence.whole)  # in which a position is a row
        (record,) = store.index.records(store.index_rows[row : row + 1])
        if not record.levels:
            raise MissingValueError(f"{record.id} could not be decoded, so there is nothing to play")
        if start is None:
            start = excerpt_start(record.seconds, next((s.at for s in sheet.survey.findings.get(row, ()) if s.at), 0))
        start = min(start, max(0.0, record.seconds - 1))
        pick = Pick(row, "asked", start, min(start + EXCERPT, record.seconds))
        path, audio = store.located(record.path), audio_of(store, evidence)
        known.use_listings(store.index.root)
        sound: Sound | ClipError
        try:
            sought = self._sought(path, record, audio, pick, AROUND * around)
            pick, sound = sought or (pick, excerpts(path, [(record, pick)], audio)[0])
        except ClipError as error:
            sound = error
        return exhibit_of(store, evidence, pick, record, sound, _BIT_RATE)

    def _sought(
        self, path: Path, record: Record, audio: AudioInput, pick: Pick, margin: float
    ) -> tuple[Pick, Sound] | None:
        """None where it is as quick to decode the recording as the build did, or where only that is right."""
        is_cut = record.start is not None or record.end is not None
        if record.size <= _SMALL and (record.start or 0.0) + pick.start < EXCERPT and not (is_cut and margin):
            return None
        if (seeker := self._seeker(path, record, audio.track)) is None or seeker.rate != record.sample_rate:
            return None
        zero = max(0.0, (record.start or 0.0) - (seeker.start if record.container_clock else 0.0))
        start = pick.start or -min(margin, zero)
        end = pick.end + (margin if pick.end == record.seconds else 0.0)
        samples = seeker.read(zero + start, zero + end, audio.channel if record.channel is None else record.channel)
        end = start + len(samples) / seeker.rate
        return (pick._replace(start=start, end=end), Sound(samples, seeker.rate)) if end > pick.end - _SLACK else None

    def _seeker(self, path: Path, record: Record, track: int | None) -> Seeker | None:
        file = look_at(str(path))
        key = path, track, record.content, file.size, file.mtime, file.stamp
        if (seeker := self._seekers.pop(key, None)) is None:
            check_unchanged(path, [record])
            data = Data(path)
            # What libsndfile decoded is what FFmpeg misreads, but for Vorbis. So is big-endian WAV.
            if data.head[:4] == b"OggS" or not (data.head[:4] == b"RIFX" or "sndfile" in (record.decoder or "")):
                with suppress(ClipError):
                    seeker = Seeker(data, track)
            if seeker is None:
                data.close()
                return None
        self._seekers[key] = seeker
        if len(self._seekers) > _OPEN:
            self._seekers.pop(next(iter(self._seekers))).close()
        return seeker
