"""Tar files, compressed or not.

`tarfile` is not used: it takes a damaged header for the end of the archive, and is several times slower to list one.
"""

import bz2
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any

from melmill.locations.archive import Archive, Fault, Lister, cut_off, damaged, not_known, too_large
from melmill.locations.arrays import wav_of_npy
from melmill.locations.container import Reader, Watch
from melmill.locations.contents import Contents, Member
from melmill.locations.samples import name_samples
from melmill.locations.window import Payload, pieces, stretch, take

_BLOCK = 512
_EMPTY = bytes(_BLOCK)
_RECORD = 20 * _BLOCK  # what a tar is usually padded to a multiple of
_MOST_PADDING = 16 << 20  # bytes; more zeros than this stand for what a download has yet to fetch
_MOST_STRAYS = 1 << 30  # bytes that are searched for a header, after a damaged one
_LONGEST_NOTE = 1 << 20  # bytes of a long name, or of a pax header
_SMALL = 1 << 20  # bytes of a text that is kept though it could be read again at little cost
_PAX_RECORD = re.compile(rb"(\d{1,7}) ([^=]+)=")


def _zstd(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


_DECOMPRESSORS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open, b"\x28\xb5\x2f\xfd": _zstd}


class _Stream:
    """The bytes of a tar, forwards only. It raises EOFError where they run out."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self.start = file.read(_BLOCK)
        file.seek(0)
        known = (open for magic, open in _DECOMPRESSORS.items() if self.start.startswith(magic))
        decompress: Any = None if _is_header(self.start) else next(known, None)
        self.is_compressed, self.position, self._size = decompress is not None, 0, size
        self._file = decompress(file) if decompress else file

    def read(self, count: int) -> bytes:
        try:
            data = self._file.read(count)
        except OSError as error:
            if "Truncated" in str(error):  # as Arrow says it
                raise EOFError from None
            raise
        self.position += len(data)
        return data

    def skip_to(self, position: int) -> None:
        if self.is_compressed:
            for _ in pieces(self.read, position - self.position):
                pass
        elif position > self._size:
            raise EOFError
        else:
            self.position = self._file.seek(position)

    def is_hole(self, start: int) -> bool:
        """Whether the zeros from `start` to here began within the member before, and are more than padding."""
        padding = 2 * _BLOCK + max(_RECORD, self._size & -self._size)
        if self.is_compressed or not start or self.position - start != padding + _BLOCK:
            return False
        self._file.seek(start - _BLOCK)
        last = self._file.read(_BLOCK)
        self._file.seek(self.position)
        return last == _EMPTY


class Tar(Archive):
    @cached_property
    def _is_plain_file(self) -> bool:
        if not self.origin.is_file:
            return False
        with self.origin.open() as file:
            return not _Stream(file, self.origin.size).is_compressed

    def part(self, member: Member, name: str) -> object | None:
        return None if self._is_plain_file else 0

    def _list(self, watch: Watch | None) -> Contents | None:
        if contents := super()._list(watch):
            name_samples(contents)
        return contents

    def _reader(self, member: Member, name: str) -> Reader:
        payload: Payload
        member = yield b""
        with self.origin.open() as file:
            stream = None if self._is_plain_file else _Stream(file, self.origin.size)
            while True:
                if self._is_long(member) and not (stream and stream.is_compressed):
                    payload = stretch(file, member.place, member.size, member.content)
                elif stream:
                    stream.skip_to(member.place)
                    payload = take(stream.read, member.size)
                else:
                    payload = os.pread(file.fileno(), member.size, member.place)
                if member.rate:
                    payload = wav_of_npy(payload, member.rate)
                member = yield payload

    def _scan(self, file: IO[bytes], lister: Lister) -> Iterator[str]:
        stream, scan = _Stream(file, self.origin.size), _Scan()
        try:
            for written, kind, target, member in scan.headers(stream):
                name = None
                if kind in b"12":
                    lister.link(written, target, symbolic=kind == b"2")
                elif kind in b"07S\0" and not written.endswith("/"):
                    name = lister.add(written, member)
                if why := too_large(member.size, self.origin.size if stream.is_compressed else member.size):
                    member.problem = f"it {why}"
                    if not self._is_plain_file:
                        raise Fault("too large", f"is not read past {written}, which {why}")
                scan.last, scan.within = written, member
                if name and (not self._is_plain_file or member.size <= _SMALL):
                    lister.read(name, member, stream.read, hashing=not self._is_plain_file)
                stream.skip_to(member.place + member.size)
                scan.within = None
                if name:
                    yield name
        except EOFError:
            if not stream.position and not stream.is_compressed:
                raise not_known("a tar file", stream.start) from None
            if scan.within and not scan.within.problem:
                scan.within.problem = "its archive is cut off within it; copy or download that again"
            where = f"{'within' if scan.within else 'after'} {scan.last}" if scan.last else "before its first member"
            raise cut_off(f"{where}, and all that followed is lost") from None
        except (OSError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):
                raise
            if not (scan.has_ended and "Not a gzipped file" in str(error)):  # other bytes follow the last
                lister.contents.members.clear()  # a checksum does not tell where the fault is
                raise damaged(f"({error}), so none of its members can be trusted") from None
        if scan.fault:
            raise scan.fault


class _Scan:
    def __init__(self) -> None:
        self.last, self.has_ended = "", False
        self.within: Member | None = None
        self.fault: Fault | None = None
        self._previous = Member()

    def headers(self, stream: _Stream) -> Iterator[tuple[str, bytes, str, Member]]:
        """Each entry's name, kind, link and member. Tars that were joined end to end are one."""
        notes: dict[bytes, bytes] = {}
        while header := self._header(stream):
            kind, size = header[156:157], _number(header[124:136])
            if kind in b"xXgLK" and size <= _LONGEST_NOTE:
                note = b"".join(pieces(stream.read, size + -size % _BLOCK))[:size]
                if kind in b"LK":
                    notes[b"path" if kind == b"L" else b"linkpath"] = _string(note)
                elif kind != b"g":
                    notes |= _pax_records(note)
                continue
            above = _string(header[345:500]) if header[257:263] == b"ustar\0" else b""
            name = notes.get(b"GNU.sparse.name") or notes.get(b"path") or above + b"/" + _string(header[:100])
            size = int(notes[b"size"]) if notes.get(b"size", b"").isdigit() and len(notes[b"size"]) < 19 else size
            more = kind == b"S" and header[482]
            while more:  # the map of a sparse file goes on
                more = b"".join(pieces(stream.read, _BLOCK))[504]
            member = Member(0 if kind in b"123456" else size, stream.position, _number(header[136:148]) % 2**33 * 10**9)
            if kind == b"S" or any(key.startswith(b"GNU.sparse.") for key in notes):
                member.problem = "it is stored with holes; pack it again without --sparse"
            target = notes.get(b"linkpath") or _string(header[157:257])
            yield os.fsdecode(name.removeprefix(b"/")), kind, os.fsdecode(target), member
            stream.skip_to(stream.position + -member.size % _BLOCK)
            notes, self._previous = {}, member

    def _header(self, stream: _Stream) -> bytes | None:
        """The next one, past any padding or damage."""
        start, zeros, strays = stream.position, 0, 0
        while len(block := stream.read(_BLOCK)) == _BLOCK:
            if block == _EMPTY:
                zeros += _BLOCK
                self.has_ended = True
                if stream.is_hole(start):  # as a download that makes its file at full size leaves
                    self._previous.problem = "its archive has only zeros for the end of it; download that again"
                    self.fault = self.fault or cut_off(f"within {self.last}, where a stretch of it is only zeros")
                if zeros > _MOST_PADDING:
                    raise EOFError
            elif _is_header(block):
                if strays:
                    self.fault = self.fault or damaged(f"after {self.last}, where {strays + zeros:,} bytes are lost")
                self.has_ended = False
                return block
            elif not start and not zeros:
                raise not_known("a tar file", stream.start)
            elif (strays := strays + _BLOCK) > _MOST_STRAYS:
                break
        if strays:
            raise damaged(f"after {self.last}, and all that followed is lost")
        if not zeros:
            raise not_known("a tar file", stream.start) if not start and b"\0" not in block else EOFError
        return None


def _is_header(block: bytes) -> bool:
    if len(block) < _BLOCK:
        return False
    # Adler's low half is one more than the sum of the bytes, for as few as these, and far quicker to get.
    total = (zlib.adler32(block[:256]) & 0xFFFF) + (zlib.adler32(block[256:]) & 0xFFFF) - 2
    return _number(block[148:156]) == total - sum(block[148:156]) + 8 * ord(" ")


def _string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _number(field: bytes) -> int:
    if field[0] == 0x80:
        return int.from_bytes(field[-7:])
    try:
        return abs(int(field.partition(b"\0")[0], 8))
    except ValueError:
        return 0


def _pax_records(note: bytes) -> dict[bytes, bytes]:
    records, at = {}, 0
    while (record := _PAX_RECORD.match(note, at)) and (end := at + int(record[1])) > record.end():
        records[record[2]], at = note[record.end() : end - 1], end
    return records
