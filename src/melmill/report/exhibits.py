"""All that the page shows of one clip: its spectrogram, pitch, phones, transcript and sound."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from melmill.errors import ClipError, DamageError
from melmill.features.catalog import is_front_end
from melmill.features.contract import AudioInput
from melmill.locations import known, runs
from melmill.report import spectrogram
from melmill.report.choice import Pick
from melmill.report.media import audio_url
from melmill.report.recordings import Sound, excerpts
from melmill.report.wording import shortened, source_name
from melmill.store.records import Record
from melmill.store.view import Store
from melmill.suspects.evidence import Evidence

RESERVED_BYTES = 8_500_000  # for suspects and the sample, however long the table of clips is
_LONGEST_TEXT = 3000
_FAINT_PEAK, _RAISED_PEAK = 0.05, 0.3  # a fainter clip is turned up for the player


class Exhibit(msgspec.Struct, omit_defaults=True):
    """Times are seconds from the start of the clip."""

    role: str
    start: float
    end: float
    text: str | None
    facts: list[str]
    notes: list[str]
    lost: bool  # whether its recording can no longer be used
    heard: str | None = None  # by a recogniser, if the text is a person's and differs
    picture: dict[str, Any] | None = None
    audio: str | None = None
    pitch: dict[str, list[int]] | None = None  # "ms" and "hz", which is 0 where unvoiced
    phones: list[tuple[str, float, float]] = []
    words: list[tuple[str, float, float]] = []


def draw(
    store: Store, evidence: Evidence, picks: Sequence[Pick], spare: int, progress: Callable[[int, int], None]
) -> dict[int, Exhibit]:
    """Exhibits by position in the store, in the order of `picks`, for as many as fit the page.

    `spare` is the bytes that the whole table of clips would leave.
    """
    records = store.index.records(store.index_rows[[pick.position for pick in picks]])
    recordings = defaultdict(list)
    for record, pick in zip(records, picks, strict=True):
        recordings[store.located(record.path)].append((record, pick))
    drawn: dict[int, Exhibit] = {}
    known.use_listings(store.index.root)
    for path, clips in sorted(recordings.items(), key=lambda each: runs.turn(str(each[0]))):
        sounds: list[Sound | ClipError]
        try:
            sounds = [*excerpts(path, clips, audio_of(store, evidence))]
        except ClipError as error:
            sounds = [error] * len(clips)
        for (record, pick), sound in zip(clips, sounds, strict=True):
            drawn[pick.position] = exhibit_of(store, evidence, pick, record, sound)
            progress(len(drawn), len(picks))
    kept, size = {}, 0
    for pick in picks:
        size += 0 if pick.role == "asked" else len(msgspec.json.encode(drawn[pick.position]))
        if size <= (spare if pick.role == "other" else max(spare, RESERVED_BYTES)):
            kept[pick.position] = drawn[pick.position]
    return kept


def exhibit_of(
    store: Store, evidence: Evidence, pick: Pick, record: Record, sound: Sound | ClipError, bit_rate: int = 32_000
) -> Exhibit:
    """If its recording gave an error instead of a sound, it is made from what is stored."""
    notes = [f"The source audio {sound.cause}."] if isinstance(sound, ClipError) else []
    text = (whole := store[pick.position]["text"]) and shortened(whole, _LONGEST_TEXT)
    exhibit = Exhibit(pick.role, pick.start, pick.end, text, _facts(record), notes, lost=bool(notes))
    for heard in store.decisions.heard([int(store.index_rows[pick.position])]).values():
        exhibit.heard = None if heard == whole else heard
    _Painter(store, evidence, pick, exhibit, bit_rate).paint(sound if isinstance(sound, Sound) else None, record)
    return exhibit


def audio_of(store: Store, evidence: Evidence) -> AudioInput:
    """The track and channel that the pitch, or else the first feature, was made from."""
    first = [store.features[evidence.pitch_column]] if evidence.pitch_column else []
    return next((info.audio for info in [*first, *store.features.values()] if info.audio), AudioInput())


def _facts(record: Record) -> list[str]:
    facts = [source_name(record.path or "")]
    if record.start is not None or record.end is not None:
        facts[0] += f", from {record.start or 0:.2f} s" + ("" if record.end is None else f" to {record.end:.2f} s")
    channels = "mono" if record.channels == 1 else f"{record.channels} channels"
    chosen = "" if record.channel is None else f", of which channel {record.channel}"
    return [*facts, f"{record.format}, {record.sample_rate / 1000:g} kHz, {channels}{chosen}"]


class _Painter:
    """Fills in one exhibit."""

    def __init__(self, store: Store, evidence: Evidence, pick: Pick, exhibit: Exhibit, bit_rate: int) -> None:
        self._store, self._evidence, self._pick, self._exhibit = store, evidence, pick, exhibit
        self._clip, self._bit_rate = store[pick.position], bit_rate
        self._features = {column: info for column, info in store.features.items() if column in self._clip}

    def paint(self, sound: Sound | None, record: Record) -> None:
        for step in (lambda: self._add_sound(sound or self._stored_sound(), record), self._add_pitch, self._add_phones):
            try:
                step()
            except DamageError:
                self._exhibit.notes.append("A stored value of this clip is damaged; run melmill verify.")

    def _add_sound(self, sound: Sound | None, record: Record) -> None:
        if sound is None or not len(sound.samples):
            self._add_stored_picture()
            return
        peak = float(np.abs(sound.samples).max())
        samples = sound.samples / np.float32(max(peak, 1.0))
        self._exhibit.picture = spectrogram.of_sound(Sound(samples, sound.rate), self._pick.start)._asdict()
        if 0 < peak < _FAINT_PEAK and record.levels and not record.levels.silent:
            samples = samples / np.float32(peak) * np.float32(_RAISED_PEAK)
            self._exhibit.facts.append(f"played {20 * math.log10(_RAISED_PEAK / peak):.0f} dB louder")
        self._exhibit.audio = audio_url(Sound(samples, sound.rate), self._bit_rate)

    def _stored_sound(self) -> Sound | None:
        store, pick = self._store, self._pick
        column = next((column for column, info in self._features.items() if info.layout.kind == "waveform"), None)
        if column is None:
            return None
        rate = round(store.grid(pick.position, column).frame_rate or 0)
        trimmed = math.floor(rate * store.trimmed(pick.position, column))
        first, stop = (round(rate * seconds) - trimmed for seconds in (pick.start, pick.end))
        stored = store.read(pick.position, column, max(0, first), max(0, stop))
        samples = np.zeros(stop - first, np.float32)
        samples[max(0, -first) :][: len(stored)] = stored
        self._exhibit.notes.append(f"The picture and the sound come from the stored {column}.")
        return Sound(samples, rate)

    def _add_stored_picture(self) -> None:
        for column, info in self._features.items():
            if info.given is not None and is_front_end(info.feature) and spectrogram.is_drawable(info.settings):
                rows, times = self._rows(column)
                if len(rows):
                    self._exhibit.picture = spectrogram.of_rows(rows, times, info.settings)._asdict()
                    self._exhibit.notes.append(f"The picture shows the stored {column}; there is nothing to play.")
                    return
        self._exhibit.notes.append("No spectrogram is stored, and there is nothing to play.")

    def _add_pitch(self) -> None:
        if (column := self._evidence.pitch_column) is not None and column in self._features:
            track, times = self._rows(column)
            step = math.ceil(len(track) / 1500) or 1
            hertz = np.where(track > 0, self._evidence.hertz(track), 0)
            points = {"ms": 1000 * times, "hz": hertz}
            self._exhibit.pitch = {name: part[::step].round().astype(int).tolist() for name, part in points.items()}

    def _add_phones(self) -> None:
        if (column := self._evidence.alignment_column) is None or column not in self._features:
            return
        value = self._clip[column]
        rows = zip(*(value[name] for name in ("symbols", "starts", "ends", "words", "word_indices")), strict=True)
        phones = [
            (symbol, round(start, 3), round(end, 3), word, index)
            for symbol, start, end, word, index in rows
            if symbol not in self._evidence.pauses and end > self._pick.start and start < self._pick.end
        ]
        words = [list(parts) for _, parts in groupby(phones, key=lambda phone: phone[4])]
        self._exhibit.phones = [phone[:3] for phone in phones]
        self._exhibit.words = [(parts[0][3], parts[0][1], parts[-1][2]) for parts in words if parts[0][3]]

    def _rows(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows that lie in the excerpt, and their times."""
        store, position = self._store, self._pick.position
        times = store.grid(position, column).times(store.shape(position, column)[0]) + store.trimmed(position, column)
        first, stop = np.searchsorted(times, [self._pick.start, self._pick.end]).tolist()
        return store.read(position, column, first, stop), times[first:stop]
