"""Zip files."""

import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from melmill.locations.archive import Archive, Fault, Lister, cut_off, not_known, too_large
from melmill.locations.container import Reader
from melmill.locations.contents import Member, may_be_text
from melmill.locations.window import content_of, stretch, take

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its mark, and the lengths of the name and the extra field
_ENCRYPTED, _UTF8 = 1, 0x800  # flags
_UNICODE_PATH = b"up"  # the mark of an extra field
_LONGEST_LINK = 4096
_SPLIT = "is the last piece of a split zip; join them with `zip -s 0 NAME.zip --out WHOLE.zip`"


class Zip(Archive):
    def part(self, member: Member, name: str) -> object | None:
        return None if self.origin.is_file else 0

    def _reader(self, member: Member, name: str) -> Reader:
        member = yield b""
        with self.origin.open() as file:
            while True:
                stream = _open(file, member)
                if self._is_long(member) and member.packing and member.packing[0] == zipfile.ZIP_STORED:
                    start = file.tell()
                    member = yield stretch(file, start, member.size, content_of(stream))  # which checks its CRC
                else:
                    member = yield take(stream.read, member.size)

    def _scan(self, file: IO[bytes], lister: Lister) -> Iterator[str]:
        for entry in sorted(_entries(file), key=lambda entry: entry.header_offset):
            written, member = _name(entry), Member(entry.file_size % 2**63, entry.header_offset % 2**63)
            member.packing = entry.compress_type, entry.compress_size % 2**63, entry.CRC
            if entry.flag_bits & _ENCRYPTED:
                member.problem = "it is encrypted; unpack its archive with the password"
            elif entry.compress_type not in _METHODS:
                member.problem = f"it is packed by a method that is not read ({entry.compress_type}); unpack it"
            elif why := too_large(entry.file_size, entry.compress_size):
                member.problem = f"it {why}"
            is_link = stat.S_ISLNK(entry.external_attr >> 16) and member.size <= _LONGEST_LINK and not member.problem
            name = None if is_link or written.endswith("/") else lister.add(written, member)
            try:
                if is_link:
                    lister.link(written, os.fsdecode(_open(file, member).read()), symbolic=True)
                elif name and not self.origin.is_file and not member.problem and may_be_text(name, member.size):
                    lister.read(name, member, _open(file, member).read, hashing=False)
            except Exception as error:  # each decompressor has errors of its own
                if getattr(error, "errno", None):
                    raise
                member.problem = f"it is damaged ({error})"
            if name:
                yield name


def _entries(file: IO[bytes]) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
        if "multiple disks" in str(error):
            raise Fault("unsupported", _SPLIT) from None
        file.seek(0)
        if not (start := file.read(64)).startswith(b"PK"):
            raise not_known("a zip file", start) from None
        raise cut_off("or damaged, and has lost its list of members") from None
    if any(entry.volume or entry.header_offset < 0 for entry in entries):
        raise Fault("unsupported", _SPLIT)
    return entries


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.orig_filename if entry.flag_bits & _UTF8 else _unmarked_name(entry)
    return name.replace("\\", "/") if entry.create_system == 0 else name  # as some programs for Windows write them


def _unmarked_name(entry: zipfile.ZipInfo) -> str:
    """One from Windows is in code page 437, as the format says, unless it is UTF-8. Others keep their bytes."""
    written = entry.orig_filename.encode("cp437")
    at = entry.extra.find(b"\1" + zlib.crc32(written).to_bytes(4, "little"), 4)  # the field's version, and its check
    if at > 0 and entry.extra[at - 4 : at - 2] == _UNICODE_PATH:
        written = entry.extra[at + 5 : at + int.from_bytes(entry.extra[at - 2 : at], "little")] or written
    with suppress(UnicodeDecodeError):
        return written.decode()
    return entry.orig_filename if entry.create_system == 0 else os.fsdecode(written)


def _open(file: IO[bytes], member: Member) -> zipfile.ZipExtFile:
    """A member, without reading the list of them all again."""
    file.seek(member.place)
    mark, *lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    if mark != b"PK\3\4":
        raise zipfile.BadZipFile("it is not where its archive says")
    file.seek(sum(lengths), os.SEEK_CUR)
    entry = zipfile.ZipInfo("its bytes")
    entry.compress_type, entry.compress_size, entry.CRC = member.packing or (0, 0, 0)
    entry.file_size = member.size
    return zipfile.ZipExtFile(file, "r", entry)
