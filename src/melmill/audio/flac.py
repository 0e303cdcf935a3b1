"""FLAC files: their header, their frames by way of the kernel, and whether they end as they should."""

import hashlib
import re
from collections.abc import Iterator

import numpy as np

from melmill.audio.data import Data, cut_off, damaged, tag_size
from melmill.audio.endings import is_placeholder
from melmill.audio.layouts import names_in
from melmill.audio.limits import block_frames, check_limits
from melmill.audio.reader import Reader
from melmill.dsp.flac import (
    BAD_FRAME,
    CHANGED,
    FULL,
    LARGEST_BLOCK,
    OUT_OF_ORDER,
    PADDING,
    SHORT,
    decode_frames,
    stream_state,
    workspace,
)
from melmill.errors import ClipError

_WINDOW = 4 << 20  # bytes given to the kernel at once; more than the largest frame
_LOOK_AHEAD = 2**17  # bytes in which a further frame is looked for
# MD5 takes about as long as decoding. Up to this many bytes of samples, that is lost in the cost of handling a clip.
_CHEAP_MD5 = 2**17
_FLOAT_BITS = 24  # deeper samples are rounded on their way to float32, so they cannot be hashed
_HEADER = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_SYNC = re.compile(rb"\xff[\xf8\xf9]")
_MASK_TAG = re.compile(rb"WAVEFORMATEXTENSIBLE_CHANNEL_MASK=0x([0-9a-f]{1,8})", re.IGNORECASE)
_IMPLIED_MASKS = {3: 0x7, 4: 0x33, 5: 0x607, 6: 0x60F, 7: 0x70F, 8: 0x63F}  # by channels: RFC 9639, 9.1.3
_COMMENTS = 4  # a kind of metadata block


class FlacReader(Reader):
    name = format = "flac"

    def __init__(self, data: Data) -> None:
        data.require(42)
        if not _HEADER.match(data.head):
            raise damaged("it does not begin with a FLAC header")
        info = data.at(18, 24)
        fields = int.from_bytes(info[:8])
        self.rate, self.channels, self._depth = fields >> 44, (fields >> 41 & 7) + 1, (fields >> 36 & 31) + 1
        self._data, self._stated, self._md5 = data, fields & (2**36 - 1), info[8:]  # zeros if written to a pipe
        check_limits(self.rate, self.channels)
        self._width = (self._depth + 7) // 8
        if is_placeholder(self._stated * self.channels * self._width):  # from a WAV header that came down a pipe
            self._stated = 0
        self.stated_seconds = self._stated / self.rate or None
        mask, position, last = _IMPLIED_MASKS.get(self.channels, 0), 4, False
        while not last:
            data.require(position + 4)
            head = data.at(position, 4)
            size, last = int.from_bytes(head[1:]), head[0] >= 127 or not any(head)
            if mask and head[0] & 127 == _COMMENTS and (tag := _MASK_TAG.search(data.at(position + 4, size))):
                mask = int(tag[1], 16)
            position += 4 + size
        data.require(position)
        self._first, self.speakers = position, names_in(mask, self.channels)

    def blocks(self) -> Iterator[np.ndarray]:
        data, position, done, why = self._data, self._first, 0, SHORT
        step, state = max(block_frames(self.rate, self.channels), LARGEST_BLOCK), stream_state(self._depth, self.rate)
        # Each frame has a checksum and a number. With the length, they leave little for the MD5 to find.
        worthwhile = not self._stated or self._stated * self.channels * self._width <= _CHEAP_MD5
        hashed = worthwhile and any(self._md5) and self._depth <= _FLOAT_BITS
        md5 = hashlib.md5(usedforsecurity=False) if hashed else None
        going = True
        while going and position < data.size:
            block = np.empty((self.channels, min(step, self._stated - done) if self._stated else step), np.float32)
            used, count, why = decode_frames(_padded(data.view(position, _WINDOW)), state, workspace(), block)
            going = count > 0 and (why == FULL or (why == SHORT and position + _WINDOW < data.size))
            position, done = position + used, done + count
            if count:
                if md5:
                    md5.update(_as_integers(block.T[:count], self._depth, self._width))
                yield block.T[:count]
        if position < data.size or done < self._stated:
            self._check_end(position, done, why)
        if md5 and md5.digest() != self._md5:
            raise damaged("its samples do not match the MD5 in its header")

    def _check_end(self, position: int, done: int, why: int) -> None:
        """What follows the last frame may be a tag, but not more audio."""
        rest, when = self._data.at(position, _LOOK_AHEAD), f"{done / self.rate:.2f} s"
        whole = done == self._stated > 0
        if _HEADER.search(rest):
            raise ClipError("unsupported", "it is several FLAC files end to end; join them with an audio tool instead")
        if why == CHANGED and done:
            raise ClipError("format changes", f"its rate, depth or channels change at {when}; split it there")
        if why == CHANGED:
            raise damaged("its header and its frames disagree on the rate, the depth or the channels")
        if why == FULL or (whole and (why == OUT_OF_ORDER or self._holds_frame(rest))):
            raise damaged(f"more audio follows the {self._stated:,} samples that its header gives")
        if why == OUT_OF_ORDER:
            raise damaged(f"FLAC frames are missing or out of order at {when}")
        if whole:
            return
        if why == SHORT and rest.startswith(b"\xff") and not self._holds_frame(rest):
            raise cut_off("its last FLAC frame is incomplete")
        if why == BAD_FRAME or (why == SHORT and rest.startswith(b"\xff")):
            raise damaged(f"the FLAC frame at {when} fails its checksum")
        # With no length to go by, only a tag shows that what follows the frames was never sound.
        if rest and (self._holds_frame(rest) or not tag_size(rest[:32])):
            raise damaged(f"no FLAC frame begins where one should, at {when}")
        if self._stated and done and self._data.at(self._first + 4, 1) != b"\0":  # the first frame's number
            problem = f"it holds {done:,} samples of {self._stated:,}, and not the first"
            remedy = "if it was cut from a longer file, as by ffmpeg's `-c copy` or `-f segment`, encode it again"
            raise ClipError("cut off", f"{problem}; {remedy}")
        if self._stated:
            raise cut_off(f"it holds {done:,} samples of {self._stated:,}")

    def _holds_frame(self, content: bytes) -> bool:
        """Whether a whole frame lies anywhere in it. The look of one is not enough: any picture has that."""
        window, block = _padded(content), np.empty((self.channels, LARGEST_BLOCK), np.float32)
        return any(
            decode_frames(window[sync.start() :], stream_state(self._depth, self.rate), workspace(), block)[1]
            for sync in _SYNC.finditer(content)
        )


def _padded(content: bytes | memoryview) -> np.ndarray:
    return np.frombuffer(b"".join((content, bytes(PADDING))), np.uint8)


def _as_integers(block: np.ndarray, depth: int, width: int) -> bytes:
    """The samples as FLAC hashes them: little-endian, in `width` bytes each."""
    whole = (block * np.float32(2 ** (depth - 1))).astype("<i4" if width == 3 else f"<i{width}", order="C")
    return (whole.view(np.uint8).reshape(-1, 4)[:, :3] if width == 3 else whole).tobytes()
