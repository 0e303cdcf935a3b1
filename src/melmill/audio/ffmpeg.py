"""Every other format, through the FFmpeg libraries inside PyAV."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any

import av
import numpy as np

from melmill.audio.conform import Form, Piece, in_one_form, on_the_clock
from melmill.audio.data import PARTIAL_FRAME, Data, Splice, cut_off, damaged, note_partial_frame
from melmill.audio.frames import BARE, Frames
from melmill.audio.gather import in_blocks, samples_of
from melmill.audio.headerless import unrecognised
from melmill.audio.limits import check_limits
from melmill.audio.reader import Reader, check_track
from melmill.errors import ClipError

# Containers that hold their own sound. Playlists and scripts (hls, dash, concat, sdp) would open other files or URLs.
_CONTAINERS = (
    "aac,ac3,adx,aiff,alp,amr,ape,apm,argo_asf,asf,ast,au,avi,avr,caf,dsf,dss,dts,dtshd,dv,eac3,flv,gsm,iff,ilbc,"
    "ircam,kvag,loas,matroska,mlp,mmf,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nsp,nut,ogg,oma,qcp,qoa,rm,"
    "shn,sox,spdif,swf,tak,truehd,tta,voc,w64,wav,wtv,wv,xwma"
)
_COUNTED = ("wv", "tta", "ape", "tak")  # their headers give an exact length
_INDEXED = ("mov", "mxf")  # they list each frame's size beforehand
_FRAMED = ("mpeg", "avi", "nut", "amr", "gsm")  # they give each frame's size, so a short one shows
_CHECKSUMMED = ("flac", "wavpack", "tta")  # codecs whose checksums FFmpeg ignores unless asked
_SELF_DESCRIBED = ("aac", "opus")  # in MP4 and Ogg, their headers give all that FFmpeg would learn by a trial
# Tags are often not UTF-8. From version 19, which needs Python 3.12, PyAV takes any and has no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_NAMES = {"mov": "mp4", "nistsphere": "sphere"}
_MOST_LOST = 0.1  # frames of a broadcast for each one decoded
_PADDING = 7  # bytes with which a container may round its samples off, and which FFmpeg takes for a frame
_NO_SPEAKER = ("NONE", "UNK", "UNSD", "USR", "AMBI")  # how FFmpeg's names for other channels begin


class FFmpegReader(Reader):
    name = "ffmpeg"
    _run = 2**14  # samples in a piece; more would leave the cache

    def __init__(
        self,
        data: Data,
        track: int | None,
        fill_gaps: bool,
        *,
        format: str | None = None,
        parts: list[range] | None = None,
    ) -> None:
        """`format` is for a file whose content does not tell it. `parts` are opened one by one, as files."""
        self._data, self._track, self._fill_gaps = data, track, fill_gaps
        first, *self._later = parts or [range(data.size)]
        file = data if len(first) == data.size else Splice(data, [first])
        self._container: Any = None
        try:
            if format or not self._start_quickly(file):
                if self._container:
                    self._container.close()
                self._container = _open(file, format)
                self._choose_stream()
                self._begin()
        except BaseException:
            self.close()
            raise

    def _start_quickly(self, file: Data | Splice) -> bool:
        """Without FFmpeg's search for the format or its trial of the decoder, which cost a second of sound."""
        head = self._data.head
        if kind := "ogg" if head.startswith(b"OggS") else "mov" if head[4:8] == b"ftyp" else None:
            with suppress(ClipError):
                self._container = _open(file, kind, {"codec_whitelist": "none"})
                self._choose_stream()
                context = self._stream.codec_context
                if self._codec in _SELF_DESCRIBED and context.extradata_size:
                    stated = context.sample_rate, context.channels
                    self._begin()
                    return stated == (self.rate, self.channels)
        return False

    def _keep_to_frames(self) -> tuple[int, int]:
        """Hide all but a bare stream's frames. Returns the highest rate and channels that they announce."""
        frames = Frames(self._data, self._kind)
        if not frames.spans:  # the format was guessed from a few bytes that looked like frames
            raise unrecognised(None)
        if frames.spans != [range(self._data.size)]:
            self._container.close()
            self._container = _open(Splice(self._data, frames.spans), self._kind)
        self._rough = frames.interrupted
        return frames.rate, frames.channels

    def _choose_stream(self) -> None:
        self._kind = self._container.format.name.split(",")[0]
        self._rough = self._kind == "mpegts"  # whether frames may be missing, as in a broadcast
        self._best = self._keep_to_frames() if self._kind in BARE else (0, 0)
        track, tracks = self._track, self._container.streams.audio
        if not tracks:
            raise ClipError("no audio track", "the file holds no sound; replace or remove it")
        check_track(track, len(tracks))
        marked = [stream for stream in tracks if stream.disposition & av.stream.Disposition.default]
        self._stream = (marked or tracks)[0] if track is None else tracks[track]
        if (context := self._stream.codec_context) is None:
            raise ClipError("unsupported", "FFmpeg has no decoder for its sound; convert it to FLAC")
        for other in self._container.streams:
            if other.index != self._stream.index:
                other.discard = av.stream.Discard.all
        self._codec = context.codec.canonical_name
        if self._codec in _CHECKSUMMED:
            context.options = {"err_detect": "crccheck+explode"}
        elif (self._kind, self._codec) == ("caf", "alac"):  # its last frame is short already, and would be cut again
            context.options = {"flags2": "skip_manual"}
        self.format = "/".join(dict.fromkeys([_NAMES.get(self._kind, self._kind), self._codec]))
        if self._stream.duration or self._container.duration:
            own = self._stream.duration and self._stream.duration * self._stream.time_base
            self.stated_seconds = float(own or self._container.duration / av.time_base)

    def _begin(self) -> None:
        """Decode the first frame, since headers can be wrong about the rate and the channels."""
        self._priming, (best_rate, best_channels) = 0, self._best
        pieces = self._pieces()
        if (first := next(pieces, None)) is None:
            raise ClipError("empty", "the file holds no samples; replace or remove it")
        self._all: Iterator[Piece] = chain([first], pieces, self._later_pieces())
        self._form = first.form._replace(rate=max(first.form.rate, best_rate))
        if best_channels > self._form.channels:
            self._form = self._form._replace(channels=best_channels, speakers=None)
        self.rate, self.channels, self.speakers = self._form
        self.start = self._late_start(first.time or 0.0)

    def _late_start(self, time: float) -> float:
        """How long after the clock's zero the first sample comes. With no picture, that is only encoder delay."""
        filmed = any(
            not video.disposition & av.stream.Disposition.attached_pic for video in self._container.streams.video
        )
        if self._kind == "matroska" or (filmed and self._kind == "mov"):
            return max(0.0, time)
        # Other clocks, such as a broadcast's, start anywhere, and players count from the first stream to begin.
        return max(0.0, round(time - (self._container.start_time or 0) / av.time_base, 5)) if filmed else 0.0

    def _pieces(self) -> Iterator[Piece]:
        """Runs of frames in one form. The first frame comes alone, as do those with priming in them."""
        context, mislabelled = self._stream.codec_context, self._kind == "mp3"
        form, known, room = Form(0, 0, None), None, 0
        frames: list[Any] = []
        for frame in self._decode():
            # An MPEG frame that changes the rate is labelled with the one before.
            found = (
                context.sample_rate if mislabelled else frame.sample_rate,
                frame.layout.nb_channels,
                frame.format.name,
            )
            if found != known:
                if frames:
                    yield self._piece(frames, form)
                frames, known = [], found
                if found[:2] != form[:2]:
                    check_limits(*found[:2])
                    form = Form(*found[:2], self._speakers(frame.layout))
            frames.append(frame)
            if (room := room - frame.samples) <= 0:
                yield self._piece(frames, form)
                frames, room = [], 0 if self._priming else self._run
        if frames:
            yield self._piece(frames, form)

    def _piece(self, frames: list[Any], form: Form) -> Piece:
        (ticks, second), priming = self._stream.time_base.as_integer_ratio(), self._priming
        stamps = [
            (None if (pts := frame.pts) is None else pts * ticks / second, frame.samples - priming) for frame in frames
        ]
        self._priming = max(0, priming - frames[0].samples)
        return Piece(samples_of(frames)[:, priming:], form, stamps)

    def _later_pieces(self) -> Iterator[Piece]:
        for part in self._later:
            with closing(FFmpegReader(self._data, self._track, False, parts=[part])) as reader:
                yield from reader._all

    def _speakers(self, layout: Any) -> tuple[str, ...] | None:
        if self._kind == "matroska" and layout.name in ("6 channels", "8 channels"):  # it has no field for PCM's
            layout = av.AudioLayout(f"{layout.nb_channels}c")
        names = tuple(channel.name for channel in layout.channels)
        return None if any(name.startswith(_NO_SPEAKER) for name in names) else names

    def _decode(self) -> Iterator[Any]:
        """The frames, with a check that none is missing between the first and the last."""
        count, samples, failures, lost, last = 0, 0, 0, 0, None
        decode = self._stream.codec_context.decode
        try:
            for packet in self._container.demux(self._stream):
                first, size = last is None, packet.size
                if size:
                    if first and self._codec == "opus":
                        self._priming = _opus_priming_left(self._stream, packet)
                    last = packet
                try:
                    frames = decode(packet)
                except av.FFmpegError:
                    # A stream may begin in mid-frame, or with frames that lean on earlier ones.
                    opening = not samples and (first or self._kind in (*BARE, "mpegts", "mpeg"))
                    opening &= self._codec not in _CHECKSUMMED
                    failures += not opening and size > _PADDING
                    continue
                count += size > 0
                for frame in frames:
                    if failures and size:
                        fault = f"it cannot be decoded at {samples / max(1, frame.sample_rate):.2f} s"
                        if not self._rough or lost + failures > _MOST_LOST * (count + 100):
                            raise damaged(fault)
                        self._data.repairs += [] if lost else [f"{fault}, and such frames were left out"]
                        lost, failures = lost + failures, 0
                    samples += frame.samples
                    yield frame
        except av.FFmpegError as error:
            if not (count and PARTIAL_FRAME in self._data.repairs):
                raise (cut_off if self._kind in _COUNTED else damaged)(
                    f"it cannot be read ({error.strerror})"
                ) from None
        if last is not None or self._kind in _COUNTED:
            self._check_end(count, samples, failures, last is not None and last.is_corrupt)

    def _check_end(self, count: int, samples: int, failures: int, incomplete: bool) -> None:
        if self._kind in BARE and not count:
            raise unrecognised(None)
        if self._kind in _COUNTED and self._stream.duration:
            promised = round(self._stream.duration * self._stream.time_base * self._stream.codec_context.sample_rate)
            if samples < promised:
                fault = damaged if failures and not incomplete else cut_off
                raise fault(f"it holds {samples:,} samples of {promised:,}")
        if incomplete and self._kind in _INDEXED and PARTIAL_FRAME not in self._data.repairs:
            raise cut_off("its last frame is incomplete")
        if failures > 1 or not count:
            raise damaged(f"its {self._codec} frames cannot be decoded to the end")
        if failures or (incomplete and self._kind in _FRAMED):  # recorders often close with one unfinished frame
            note_partial_frame(self._data)

    def blocks(self) -> Iterator[np.ndarray]:
        repairs = self._data.repairs
        timed = self._fill_gaps and self._kind not in BARE  # a bare stream's timestamps are only FFmpeg's own count
        runs = in_one_form(on_the_clock(self._all, repairs) if timed else self._all, self._form, repairs)
        return in_blocks(runs, self.rate, self.channels, self.stated_seconds)

    def close(self) -> None:
        self._all = iter(())  # it refers back to us, which would keep its buffers until garbage is collected
        if self._container:
            self._container.close()


def _open(file: Any, format: str | None, trial: dict[str, str] | None = None) -> Any:
    """`trial` has options for the decoders that FFmpeg tries while it opens a file."""
    options = {"format_whitelist": format or _CONTAINERS, "protocol_whitelist": "none"}
    file.seek(0)
    try:
        return av.open(file, "r", format, trial, container_options=options, **_ANY_TAGS)
    except av.FFmpegError:
        raise unrecognised(None) from None


def _opus_priming_left(stream: Any, packet: Any) -> int:
    """Priming that FFmpeg will not drop: it prefers the container's count, which older versions wrote too small."""
    header = stream.codec_context.extradata or b""
    if not header.startswith(b"OpusHead") or not packet.has_sidedata("skip_samples"):
        return 0
    dropped = int.from_bytes(bytes(packet.get_sidedata("skip_samples"))[:4], "little")
    return max(0, int.from_bytes(header[10:12], "little") - dropped) if dropped else 0
