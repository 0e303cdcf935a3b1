"""Audio or video, judged by its content, to blocks of samples."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import Self

import numpy as np

from melmill.audio import MixName
from melmill.audio.data import Data, Source
from melmill.audio.endings import check_ending, is_placeholder, stated_size
from melmill.audio.headerless import format_named, unrecognised
from melmill.audio.layouts import Layout, is_surround
from melmill.audio.limits import JITTER
from melmill.audio.ogg import check_pages
from melmill.audio.reader import Reader, check_track
from melmill.audio.versions import version_of
from melmill.audio.wav import open_wav
from melmill.errors import ClipError

_MLEX_RATE = 16000
_CINEMA = ("aac", "ac3", "eac3", "dts", "truehd")  # codecs in which an LFE channel can be nothing else
# What FFmpeg misreads, by a file's first bytes and libsndfile's names for codings. It takes big-endian WAV for
# little-endian, makes noise of G.72x, NMS and 6-channel VOC, and reorders the channels of ALAC in CAF.
_MISREAD = {
    b"RIFX": ("",),
    b"Crea": ("PCM",),
    b"RIFF": ("G72", "NMS"),
    b".snd": ("G72",),
    b"caff": ("ALAC_16", "ALAC_24", "ALAC_32"),
}


class Decoder:
    """An audio track of a path, of bytes or of a binary file. Use it as a context manager.

    A file that cannot be used raises `ClipError`, on opening or from `blocks`, as late as after the last block.
    An `OSError` from reading a path passes through.

    Parameters
    ----------
    source : path, bytes or binary file
    track : int, optional
        Counted from 0 among the audio tracks. By default, the one that the container marks so, or else the first.
    fill_gaps : bool
        Turn gaps in the timestamps into silence, so that sample n lies at `start + n / rate` on the container's clock.
    name : str, optional
        The file's name, if `source` is not a path. Its extension matters only for audio with no header.

    Attributes
    ----------
    rate, channels : int
    format : str
        For people: "flac", "mp4/aac".
    start : float
        Seconds by which the audio starts late on its container's clock. Encoder delay does not count.
    stated_seconds : float or None
        The length that the file claims, which may be an estimate or wrong.
    version : str
        Of the reader and its library; see `versions.is_current`.
    repairs : list of str
        For people: what was wrong with a recording that was kept. It is complete once `blocks` ends.
    """

    def __init__(
        self, source: Source, track: int | None = None, fill_gaps: bool = False, name: str | None = None
    ) -> None:
        self._data, self._track = Data(source), track
        self._name = os.fspath(source) if isinstance(source, str | os.PathLike) else name
        try:
            self._reader = reader = _open(self._data, self._name, track, fill_gaps)
        except BaseException:
            self._data.close()
            self._data.check()
            raise
        self.rate, self.channels, self.format, self.start = reader.rate, reader.channels, reader.format, reader.start
        self.stated_seconds, self.version = reader.stated_seconds, version_of(reader.name)
        self.repairs = self._data.repairs

    @cached_property
    def layout(self) -> Layout | None:
        """For `downmix`. None for mono, stereo and channels with no names. It may take a pass over the sound."""
        names = self._reader.speakers
        if self.channels < 3 or names is None:
            return None
        if "LFE" in names and self.format.endswith(_CINEMA):
            return Layout(names)
        with closing(self._preview()) as blocks:
            return Layout(names, is_surround(names, blocks))

    def mix_for(self, mix: MixName) -> MixName:
        """For `downmix`. mlex averages the files that it can read by itself, and hands all others to FFmpeg."""
        if mix != "mlex":
            return mix
        return "level" if self._reader.plain_wav and self.rate == _MLEX_RATE else "ffmpeg"

    def _preview(self) -> Generator[np.ndarray, None, None]:
        """The blocks as far as any fault, without disturbing `blocks`."""
        position, repairs, self._data.repairs = self._data.tell(), self._data.repairs, []
        try:
            with suppress(ClipError), closing(_open(self._data, self._name, self._track, False)) as reader:
                yield from reader.blocks()
        finally:
            self._data.seek(position)
            self._data.repairs = repairs

    def blocks(self) -> Iterator[np.ndarray]:
        """Once through the audio, as fresh float32 (frames, channels) arrays of up to 2**20 frames, in any strides."""
        try:
            for block in self._reader.blocks():
                self._data.check()
                yield block
        finally:
            self._data.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._reader.close()
        self._data.close()


def _open(data: Data, name: str | None, track: int | None, fill_gaps: bool) -> Reader:
    """Each library is imported only when a file needs it."""
    reader, parts = None, None
    if data.head.startswith(b"OggS"):
        parts, plain_vorbis = check_pages(data)
        if plain_vorbis and not (fill_gaps and _has_gaps(data)):  # FFmpeg gets a short one's length wrong
            reader = _open_sndfile(data)
    else:
        reader = _open_first_choice(data)
    if reader is None:
        if data.at(257, 5) == b"ustar" or data.head.startswith(b"PK\3\4"):  # in which FFmpeg would find an MP3
            raise ClipError("not audio", "it is an archive; end its name in .tar or .zip to have its members read")
        from melmill.audio.ffmpeg import FFmpegReader

        try:
            return FFmpegReader(data, track, fill_gaps, parts=parts)
        except ClipError as error:
            # On such a first byte libsndfile tries MP3 or SDS, whose decoders print their complaints.
            if error.cause in ("not audio", "unsupported", "damaged") and not (parts or data.head[0] >= 0xF0):
                reader = _open_sndfile(data)
            if reader is None and error.cause != "not audio":
                raise
        if reader is None:
            if format := format_named(name, data):
                return FFmpegReader(data, track, fill_gaps, format=format)
            raise unrecognised(name, data.at(0, 64))
    if track:
        reader.close()
        check_track(track, 1)
    return reader


def _open_first_choice(data: Data) -> Reader | None:
    """A reader that is quicker or more exact than FFmpeg, if the file has one. All of them read a single track."""
    magic = data.head[:4]
    if magic == b"fLaC":
        from melmill.audio.flac import FlacReader

        return FlacReader(data)
    if magic in (b"RIFF", b"RIFX", b"RF64", b"BW64") and b"WAVE".startswith(data.at(8, 4)) and (wav := open_wav(data)):
        return wav
    if magic.startswith(b"\xff"):
        from melmill.audio.mp3 import open_mp3

        return open_mp3(data)
    check_ending(data)
    if magic == b"FORM" and is_placeholder(stated_size(data)):  # FFmpeg cannot open an AIFF file from a pipe
        return _open_sndfile(data)
    return _open_sndfile(data, _MISREAD[magic]) if magic in _MISREAD else None


def _has_gaps(data: Data) -> bool:
    """Whether a Vorbis stream has fewer samples than its clock says. libsndfile gives no timestamps."""
    if (reader := _open_sndfile(data)) is None:
        return False
    with closing(reader):
        return sum(map(len, reader.blocks())) / reader.rate < (reader.stated_seconds or 0) - JITTER


def _open_sndfile(data: Data, codings: tuple[str, ...] = ("",)) -> Reader | None:
    from melmill.audio.sndfile import open_sndfile

    return open_sndfile(data, codings)
