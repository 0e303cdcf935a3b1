"""Bare MP3, AAC and AC-3 files, which are frames end to end with tags and junk among them.

FFmpeg glues junk to the next frame and loses that, or decodes the junk. So it is given only the frames.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from melmill.audio.data import Data, cut_off, damaged, note_partial_frame, note_strays, tag_size

_WINDOW = 2**18  # bytes read at once
_HEAD = 6  # bytes that settle a frame's size
_CHAIN = 3  # frames in a row that are not chance
_LARGEST = 8192  # bytes in a frame
_MOST_STRAYS = 4  # for each byte of frames; with more, the frames were chance
_LOW_KBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_MPEG_KBITS = {  # by whether it is MPEG-1, and layer
    (True, 1): (*range(0, 449, 32), 0),
    (True, 2): (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 0),
    (True, 3): (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    (False, 1): (0, 32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256, 0),
    (False, 2): _LOW_KBITS,
    (False, 3): _LOW_KBITS,
}
_AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350)
_AC3_KBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640)
_COUNT = re.compile(rb"(?:Xing|Info)\0\0\0[\1\3\5\7\11\13\15\17](....)|VBRI.{10}(....)", re.DOTALL)


class Header(NamedTuple):
    size: int
    rate: int
    channels: int  # 2 for more, and 1 if it does not say


def _mpeg(head: bytes) -> Header | None:
    return mpeg_header(head[:4])


@lru_cache(maxsize=1024)
def mpeg_header(head: bytes) -> Header | None:
    """Of a frame that starts with these four bytes."""
    version, layer, rate_code = head[1] >> 3 & 3, 4 - (head[1] >> 1 & 3), head[2] >> 2 & 3
    if head[0] != 255 or head[1] < 0xE0 or version == 1 or layer == 4 or rate_code == 3:
        return None
    rate, kbits = (44100, 48000, 32000)[rate_code] >> (2, 2, 1, 0)[version], _MPEG_KBITS[version == 3, layer]
    samples, slot = (384, 4) if layer == 1 else (576 if layer == 3 and version != 3 else 1152, 1)
    slots = samples * kbits[head[2] >> 4] * 125 // (rate * slot)
    return Header((slots + (head[2] >> 1 & 1)) * slot, rate, 1 if head[3] >> 6 == 3 else 2) if slots else None


def _adts(head: bytes) -> Header | None:
    bits = int.from_bytes(head)
    size, rate_code = bits >> 5 & 0x1FFF, bits >> 26 & 15
    if bits >> 32 & 0xFFF6 != 0xFFF0 or size < 8 or rate_code >= len(_AAC_RATES):
        return None
    return Header(size, _AAC_RATES[rate_code], 2 if bits >> 22 & 7 > 1 else 1)


def _ac3(head: bytes) -> Header | None:
    if not head.startswith(b"\x0b\x77") or head[5] >> 3 > 16:
        return None
    if head[5] >> 3 > 10:  # E-AC-3, whose rate is left to the decoder
        return Header(2 * (int.from_bytes(head[2:4]) & 0x7FF) + 2, 0, 1)
    rate_code, size_code = head[4] >> 6, head[4] & 63
    if rate_code == 3 or size_code >= 2 * len(_AC3_KBITS):
        return None
    words = _AC3_KBITS[size_code // 2] * 96000 // (48000, 44100, 32000)[rate_code] + (rate_code & size_code & 1)
    return Header(2 * words, 0, 1)


_Parser = Callable[[bytes], Header | None]
BARE: dict[str, tuple[bytes, _Parser]] = {  # by FFmpeg's name: a frame's first byte, and the reader of its header
    "mp3": (b"\xff", _mpeg),
    "aac": (b"\xff", _adts),
    "ac3": (b"\x0b", _ac3),
    "eac3": (b"\x0b", _ac3),
}


class Frames:
    """Where a file's frames are. Raises if it has fewer than it states, and notes what it passes over.

    Attributes
    ----------
    spans : list of range
        The bytes to decode; empty if the file is not such frames after all.
    rate, channels : int
        The highest of any frame.
    interrupted : bool
        Whether stray bytes lie between frames.
    """

    def __init__(self, data: Data, kind: str) -> None:
        self._data, (self._sync, self._parse) = data, BARE[kind]
        self._base, self._window, self._end = 0, b"", before_end_tags(data)
        self.spans: list[range] = []
        self.rate = self.channels = self._count = 0
        self.interrupted = False
        strays, after = [], 0
        for span in self._runs():
            if self.spans and _is_stray(data, after, span.start):
                strays.append(range(after, span.start))
            elif self.spans and _COUNT.search(data.at(span.start, 64)):  # the next file's header, which is no sound
                header = self._header(span.start)
                span = span[header.size if header else 0 :]
            self.spans.append(span)
            after = span.stop
        if self.spans:
            self._judge_ends(strays)

    def _judge_ends(self, strays: list[range]) -> None:
        """Given the stray bytes between frames, see to what lies before and after them."""
        data, first, after = self._data, self.spans[0].start, self.spans[-1].stop
        stub, tagged = data.at(after, min(_HEAD, self._end - after)), self._end < data.size
        partial = stub.startswith(self._sync) and (len(stub) < _HEAD or self._parse(stub) is not None)
        stated = _COUNT.search(data.at(first, 64))
        count = int.from_bytes(stated[1] or stated[2]) if stated else 0
        if self._count - (partial and not tagged) < count:  # some encoders count the frame that holds the count
            raise (damaged if strays else cut_off)(f"it holds {self._count - 1:,} MP3 frames of {count:,}")
        self.interrupted = bool(strays)
        if _is_stray(data, 0, first) and data.at(0, min(first, _WINDOW)).strip(b"\0"):
            strays.insert(0, range(first))
        else:  # a tag's padding, which FFmpeg passes over itself
            self.spans[0] = range(self.spans[0].stop)
        if not count and self._end - after > _LARGEST and _is_stray(data, after, self._end):  # it may have been sound
            strays.append(range(after, self._end))
        if sum(map(len, strays)) > _MOST_STRAYS * sum(map(len, self.spans)):
            self.spans = []
            return
        note_strays(data, strays)
        if partial:
            note_partial_frame(data)
        if partial and tagged:  # the tag shows that the file arrived whole: old encoders leave out only padding
            self.spans[-1] = range(self.spans[-1].start, self._end)

    def _runs(self) -> Iterator[range]:
        """Each stretch of whole frames."""
        start = self._find(0)
        while start < self._end:
            position = last = start
            while (header := self._header(position)) and position + header.size <= self._end:
                position, last = position + header.size, position
                self._count += 1
                if (header.rate > self.rate or header.channels > self.channels) and last > start:  # past any Xing frame
                    self._widen(last, header)
            following = self._find(last + 1) if position < self._end else position
            if following < position:  # the last frame was broken off by the next
                position, self._count = last, self._count - 1
            if position > start:
                yield range(start, position)
            start = following

    def _widen(self, position: int, header: Header) -> None:
        if self._starts_chain(position):
            self.rate, self.channels = max(self.rate, header.rate), max(self.channels, header.channels)

    def _find(self, position: int) -> int:
        """Where frames next begin, or the end."""
        while position < self._end:
            content = self._data.at(position, 4096)
            if (at := content.find(self._sync)) < 0:
                position += max(1, len(content))
            elif self._starts_chain(position + at):
                return position + at
            else:
                position += at + 1
        return self._end

    def _starts_chain(self, position: int) -> bool:
        """Whether a few frames of one rate follow each other from here, or as many as the file has room for."""
        rates, fewest = set(), 2 if self._count else 1
        for whole in range(_CHAIN):
            if (header := self._header(position)) is None:
                return whole >= fewest and position + _HEAD > self._end
            rates.add(header.rate)
            position += header.size
            if len(rates) > 1 or position > self._end:
                return whole >= fewest and len(rates) == 1
        return True

    def _header(self, position: int) -> Header | None:
        if not 0 <= position - self._base <= len(self._window) - _HEAD:
            self._base, self._window = position, self._data.at(position, min(_WINDOW, self._end - position))
        head = self._window[position - self._base : position - self._base + _HEAD]
        return self._parse(head) if len(head) == _HEAD else None


def _is_stray(data: Data, start: int, stop: int) -> bool:
    """Whether these bytes are anything but tags, as lie between files that were joined end to end."""
    while start < stop and (size := tag_size(data.at(start, 32))):
        start += size
    return start < stop


def before_end_tags(data: Data) -> int:
    """Where any ID3v1 and APE tags at the end begin."""
    end = data.size
    if end > 128 and data.at(end - 128, 3) == b"TAG":
        end -= 128
    if (footer := data.at(max(0, end - 32), 32)).startswith(b"APETAGEX") and len(footer) == 32:
        length = int.from_bytes(footer[12:16], "little") + (32 if footer[23] & 128 else 0)  # and a header
        end -= length if length < end else 0
    return end
