"""MP3 files with nothing amiss, which are most. FFmpeg's decoder takes many frames a call, with no demuxer before it.

The samples are those of `FFmpegReader`, to which every other file is left.
"""

import struct
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any

import av
import numpy as np

from melmill.audio.data import Data
from melmill.audio.ffmpeg import FFmpegReader
from melmill.audio.frames import Header, before_end_tags, mpeg_header
from melmill.audio.gather import in_blocks, samples_of
from melmill.audio.reader import Reader

_WINDOW = 2**18  # bytes read at once
_AT_ONCE = 12  # frames in a packet; more would leave the cache
_FEWEST = 8  # frames; with fewer, FFmpeg may take the file for something else
_PADDING = bytes(64)  # which FFmpeg may read past a frame's end
_DEMUXED = 1024  # bytes that its demuxer reads at once
_ENCODERS = (b"LAME", b"Lavf", b"Lavc")  # whose count of the padding FFmpeg believes
_DECODER_DELAY = 529  # samples
_STEADY = 0xFFFE0CCF  # FFmpeg passes over the first frames until two agree in these bits of their headers


def open_mp3(data: Data) -> "Mp3Reader | None":
    """A reader, if the file is whole frames of Layer III in one form, and as many as it says."""
    first, end = data.at(0, 192), before_end_tags(data)
    if len(first) < 192 or first[1] & 6 != 2 or (header := mpeg_header(first[:4])) is None:
        return None
    length, at = (1152, 4 + (17, 32)[header.channels - 1]) if first[1] & 8 else (576, 4 + (9, 17)[header.channels - 1])
    start, stated, padding = 0, 0, None
    if first[at : at + 8] in (b"Xing\0\0\0\17", b"Info\0\0\0\17"):
        start, (stated, size) = header.size, struct.unpack_from(">II", first, at + 8)
        if not stated or end - size > size // 32:  # FFmpeg would take it for files that were joined
            return None
        if first[at + 120 : at + 124] in _ENCODERS:
            padding = divmod(int.from_bytes(first[at + 141 : at + 144]), 4096)
    elif any(mark in first[:64] for mark in (b"Xing", b"Info", b"VBRI")):
        return None
    edges = _edges(data, range(start, end), header)
    count = len(edges) - 1
    if count < _FEWEST or stated not in (0, count):
        return None
    kept = range(count * length)
    if padding:
        kept = kept[padding[0] + _DECODER_DELAY : max(0, len(kept) + _DECODER_DELAY - padding[1])]
    return Mp3Reader(data, header, edges, kept) if kept else None


def _edges(data: Data, span: range, form: Header) -> Sequence[int]:
    """Where each frame starts and the last one ends; nothing unless frames of this form fill the span."""
    edges, position = array("q"), span.start
    sizes: dict[bytes, int] = {}
    while position < span.stop - 3:
        window, at = data.at(position, min(_WINDOW, span.stop - position)), 0
        last = len(window) - 4
        while at <= last:
            if (size := sizes.get(head := window[at : at + 4])) is None:
                if head[1] & 6 != 2 or (header := mpeg_header(head)) is None or header[1:] != form[1:]:
                    return ()
                size = sizes[head] = header.size
                if not edges and (int.from_bytes(head) ^ int.from_bytes(window[size : size + 4])) & _STEADY:
                    return ()
            edges.append(position + at)
            at += size
        position += at or len(span) + 1  # the file has shrunk
    edges.append(position)
    return edges if position == span.stop else ()


class Mp3Reader(Reader):
    name, format = FFmpegReader.name, "mp3"

    def __init__(self, data: Data, header: Header, edges: Sequence[int], kept: range) -> None:
        """`kept` are the samples that are not the encoder's delay or padding."""
        self._data, self._edges, self._kept = data, edges, kept
        self.rate, self.channels, self.stated_seconds = header.rate, header.channels, len(kept) / header.rate

    def blocks(self) -> Iterator[np.ndarray]:
        return in_blocks(self._runs(), self.rate, self.channels, self.stated_seconds)

    def _packets(self) -> Iterator[tuple[Any, int]]:
        """With the count of their frames.

        The decoder reads past the end of a damaged frame, so each is followed by what would follow it in the demuxer's
        packet. That is zeros, which are then passed over, unless the frame is the start of one of the demuxer's reads.
        """
        origin, end = self._edges[0], self._edges[-1]
        for frame in range(0, len(self._edges) - 1, _AT_ONCE):
            edges = self._edges[frame : frame + _AT_ONCE + 1]
            first, last = edges[0], edges[-1]
            window = self._data.at(first, min(last + len(_PADDING), end) - first)
            parts: list[bytes] = []
            for start, stop in pairwise(edges):
                copied = (start - origin) % _DEMUXED or stop - start > _DEMUXED
                parts += window[start - first : stop - first], _PADDING if copied else b""
            beyond = parts.pop() + window[last - first :] + _PADDING
            content: Any = memoryview(b"".join([*parts, beyond]))
            yield av.Packet(content[: -len(beyond)]), len(edges) - 1

    def _runs(self) -> Iterator[np.ndarray]:
        context: Any = av.CodecContext.create("mp3float", "r")
        done, kept = 0, self._kept
        with suppress(av.FFmpegError):
            for packet, count in self._packets():
                if len(frames := context.decode(packet)) != count:
                    break
                run = samples_of(frames)
                yield run[:, max(0, kept.start - done) : max(0, kept.stop - done)]
                done += run.shape[1]
            else:
                return
        # A frame could not be decoded. What that means, and what follows it, is for the other reader to say.
        given = max(0, min(done, kept.stop) - kept.start)
        with closing(FFmpegReader(self._data, None, False)) as reader:
            for block in reader.blocks():
                yield block[given:].T
                given = max(0, given - len(block))
