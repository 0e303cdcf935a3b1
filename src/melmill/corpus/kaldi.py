"""Kaldi data directories: `wav.scp`, and optionally `segments`, `text`, `utt2spk` and other tables."""

import re
from collections.abc import Iterator
from typing import Any

from melmill.backlog import batches
from melmill.corpus.clip import UNLISTED, Clip
from melmill.corpus.disk import Disk
from melmill.corpus.folder import Folder
from melmill.corpus.hashes import Lookup
from melmill.corpus.locate import Locator
from melmill.corpus.part import Part, Rows
from melmill.corpus.pool import Pool
from melmill.corpus.seconds import check_span, seconds
from melmill.corpus.text import keyed_lines, spread
from melmill.corpus.times import parse_channel
from melmill.errors import ClipError
from melmill.locations import files

_ARCHIVE = re.compile(r"\.ark:\d+$")
_JOB = re.compile(r"/split\d+(utt)?/\d+/$")
_PROPERTY = re.compile(r"(utt|spk)2(?!utt$|spk$)(\w+)")  # utt2lang, spk2gender
_KALDI_FILE = re.compile(r"text|segments|(utt|spk|reco)2\w+|.*\.scp|data\.list")  # the last is WeNet's copy

Line = tuple[int, str, str]  # its number, key and value


def is_kaldi(name: str) -> bool:
    """Whether a file is a `wav.scp`, or one of several such as FunASR's `train_wav.scp`."""
    return name[-8:].lower() in ("wav.scp", "_wav.scp")


def is_job(folder: Folder) -> bool:
    """Whether a folder is one of the pieces that Kaldi cuts a data directory into, to run jobs on."""
    return _JOB.search("/" + folder.prefix) is not None and files.is_file(folder.path + "../../wav.scp")


def read_kaldi(folder: Folder, scp: str, disk: Disk, pool: Pool) -> Part:
    lead = scp[: -len("wav.scp")]
    own = sorted((name for name in folder.others if name.startswith(lead)), key=len, reverse=True)
    paths = {name[len(lead) :].lower().removesuffix(".txt"): folder.path + name for name in [*own, scp]}
    listing = "segments" if "segments" in paths else "wav.scp"
    rows = Rows(pool, paths[listing])
    names = [name for name in paths if name in ("wav.scp", "segments", "text", "utt2spk") or _PROPERTY.fullmatch(name)]
    tables = {name: _table(rows, paths[name]) for name in names}
    recordings = tables["wav.scp"]
    locate = Locator(paths["wav.scp"], [name for *_, name in spread(recordings.items)], disk)
    for lines in batches(tables[listing].distinct()):
        rows.add_each(_clips(lines, tables, locate, rows, pool))

    absent: set[str] = set()
    for name in filter(tables.__contains__, ("text", "utt2spk")):
        for number, id, _ in tables[name].distinct(unasked=True):
            if id not in absent:
                absent.add(id)
                rows.fail(ClipError("no audio", f"{id!r} is not in {listing}"), number, paths[name], id=id)
    for number, id, _ in recordings.distinct(unasked=True) if listing == "segments" else ():
        rows.fail(ClipError(UNLISTED, f"no line of segments uses {id!r}"), number, paths["wav.scp"], id=id)
    for *_, source in recordings.distinct() if rows.failed else ():
        rows.mention(locate, source)
    part = rows.part(paths["wav.scp"], "Kaldi")
    part.files = {path for name, path in paths.items() if _KALDI_FILE.fullmatch(name)}
    return part


def _table(rows: Rows, path: str) -> Lookup[Line]:
    table = Lookup(tuple[int, str, str])
    for lines in batches(keyed_lines(path)):
        table.extend([key for _, key, _ in lines], lines)
    for (first, key, _), (number, *_) in table.repeats():
        rows.fail(ClipError("duplicate id", f"line {first} is also {key!r}; rename or remove one"), number, path)
    return table


def _clips(
    lines: list[Line], tables: dict[str, Lookup[Line]], locate: Locator, rows: Rows, pool: Pool
) -> Iterator[tuple[int, Clip]]:
    def values(table: str, keys: list[str]) -> list[str]:
        return [line[2] if line else "" for line in tables[table].find(keys)] if table in tables else [""] * len(keys)

    ids, segments = [id for _, id, _ in lines], "segments" in tables
    recordings = ["".join(value.split()[:1]) for *_, value in lines] if segments else ids
    sources = values("wav.scp", recordings) if segments else [value for *_, value in lines]
    speakers, texts = values("utt2spk", ids), values("text", ids)
    extras: list[dict[str, Any]] = [{} for _ in lines]
    for table in filter(None, map(_PROPERTY.fullmatch, tables)):
        cells = pool.types.typed(table[2], values(table[0], ids if table[1] == "utt" else speakers))
        for extra, cell in zip(extras, cells, strict=True):
            if cell is not None:
                extra[table[2]] = cell
    for (number, id, value), recording, source, speaker, text, extra in zip(
        lines, recordings, sources, speakers, texts, extras, strict=True
    ):
        try:
            start, end, channel = _segment(value) if segments else (None, None, None)
            path = _audio(recording, source, locate)
        except ClipError as error:
            rows.fail(error, number, id=id)
        else:
            yield number, Clip(id, path, speaker or None, text or None, start, end, False, channel, extra or None)


def _segment(value: str) -> tuple[float, float | None, int | None]:
    words = value.split()
    if len(words) not in (3, 4):
        raise ClipError("malformed row", "expected an utterance, a recording, a start and an end")
    start = seconds(words[1])
    end = None if re.fullmatch(r"-1(\.0*)?", words[2]) else seconds(words[2])
    check_span(start, end)
    return start, end, parse_channel(words[3]) if len(words) == 4 else None


def _audio(recording: str, name: str, locate: Locator) -> str:
    if not name:
        raise ClipError("no audio", f"wav.scp gives no file for {recording!r}")
    if _ARCHIVE.search(name):
        raise ClipError("unsupported source", f"{name!r} is inside a Kaldi archive; write it out as an audio file")
    return locate(name)
