"""Telling from its contents whether a file lists audio, and what each of its columns is."""

import os
import re
from dataclasses import dataclass, field
from functools import partial

from melmill.corpus.block import Block
from melmill.corpus.columns import find_columns
from melmill.corpus.delimited import LONGEST_LINE, TOP_LINES, Delimited, Header, headers_in
from melmill.corpus.disk import Disk
from melmill.corpus.folder import MENTIONS_AUDIO, is_audio
from melmill.corpus.lhotse import lhotse_kind
from melmill.corpus.lists import NAME_AND_BAR, add_fairseq_text, parse_list
from melmill.corpus.locate import Locator, count_found
from melmill.corpus.objects import Objects, blocks_of, json_objects, parquet_blocks
from melmill.corpus.roles import kind_of
from melmill.corpus.table import Table
from melmill.corpus.text import Chunks, printable, read_lines, read_text, sample_lines, split_name
from melmill.corpus.times import find_times
from melmill.corpus.wording import SENTENCE_END
from melmill.errors import ClipError

JSON_EXTENSIONS = (".jsonl", ".json", ".ndjson")
_HEADER_WORD = re.compile(r"path|file|name|audio|wav|video|id|utt", re.IGNORECASE)
_LIKE_TEXT = re.compile(r"(?i).*((?<!con)text|transcri|sentence|normali).*|words|utterance|content|script|target")
_UNLIKE_TEXT = re.compile(
    r"(?i)descr|comment|note|remark|title|name|reason|prompt|question|answer|transl|phon|licen|categor|genre|class|tag"
)
_PHRASE = 6  # words, up to which a value with no full stop may be a class or a remark


@dataclass
class Sniffer:
    """Parses files into tables, with the names that the user has `given` to the columns of any that has as many."""

    given: tuple[str, ...] = ()
    disk: Disk = field(default_factory=Disk)

    def load(self, path: str, start: str | None = None) -> Table | None:
        """Parse a file, or only the text at its `start`. None means that nothing in it says where the audio is."""
        extension = split_name(path)[1]
        if extension == ".parquet":
            table = self._keyed(Table(path, list(parquet_blocks(path, sample=True)), partial(parquet_blocks, path)))
        else:
            chunks: Chunks = partial(read_lines, path) if start is None else lambda: [start.split("\n")]
            lines = sample_lines(chunks())
            if extension in JSON_EXTENSIONS or re.match(r'\s*\{\s*"', "".join(lines)):
                table = self._json(
                    json_objects(path, chunks, lines, lambda: read_text(path) if start is None else start)
                )
            else:
                parsed = self._find_header(path, lines) or parse_list(path, chunks, lines, self.given, self.disk)
                table = self._headed(path, chunks, lines, parsed) if isinstance(parsed, Header) else parsed
        if table and table.corpus == "fairseq" and start is None:
            add_fairseq_text(table)
        if table and not table.lhotse:
            self._locate(table)
            find_times(table)
        return table

    def _json(self, objects: Objects) -> Table | None:
        for _, row in objects.sample:
            if isinstance(row, dict) and not find_columns(tuple(row)).audio and (kind := lhotse_kind(row)):
                table = Table(objects.path, lhotse=kind)
                table.objects = objects
                return table
        return self._keyed(Table(objects.path, list(blocks_of(objects.sample)), objects._replace(sample=[]).blocks))

    def _keyed(self, table: Table) -> Table | None:
        """A table whose columns are the keys of its first row."""
        if not (top := next((block for block in table.sample if block.cells), None)):
            return table if table.sample and split_name(table.path)[1] != ".json" else None  # which may be anything
        first = {name: cells[0] for name, cells in top.cells.items()}
        table.names, table.example = tuple(first), str(first)
        if len(self.given) == len(first):
            table.given = True
            return table.rename(dict(zip(first, self.given, strict=True)))
        return self._settle(table)

    def _find_header(self, path: str, lines: list[str]) -> Header | None:
        """The first line that names an audio column or, failing that, an id and a text column."""
        top = [line[:LONGEST_LINE] for line in lines[:TOP_LINES]]
        headers = [
            header
            for number, line in enumerate(top, 1)
            if _HEADER_WORD.search(line) and not MENTIONS_AUDIO.search(line)
            for header in headers_in(number, line)
        ]
        # The widest reading wins, so that a title such as "Audio" is not taken for a header of one column.
        headers.sort(key=lambda header: -sum(map(bool, header.names)))
        found = [(header, find_columns(header.names)) for header in headers]
        header = next((header for header, columns in found if columns.audio), None) or next(
            (header for header, columns in found if columns.id and columns.text), None
        )
        if header is None:
            return None
        # A row whose transcript is "Well, audio, you say" or "video" looks like a header too.
        filled = [line for line in top if line.strip()]
        barred = 2 * sum(NAME_AND_BAR.match(line) is not None for line in filled) > len(filled)
        if barred and header.delimiter != "|" and (header.line > 1 or len(header.names) == 1 or "|" in top[0]):
            return None
        if any(header.delimiter in line and MENTIONS_AUDIO.search(line) for line in top[: header.line]):
            return None
        unknown = header.names[0] in find_columns(header.names).extra
        return None if unknown and count_found(path, header.names[:1], self.disk) else header

    def _headed(self, path: str, chunks: Chunks, lines: list[str], header: Header) -> Table | None:
        written, delimiter = header.names, header.delimiter
        while self.given and len(written) > len(self.given) and not written[-1]:
            written = written[:-1]  # a spreadsheet's empty columns
        unique: dict[str, None] = {}
        for index, name in enumerate(written, 1):
            if name in unique and len(self.given) != len(written):
                where = f"{printable(path)}, line {header.line}"
                raise ClipError("malformed header", f"{where}: two columns are called {name!r}; rename one")
            unique[name if name and name not in unique else f"column {index}"] = None
        columns = find_columns(names := tuple(unique))
        bare = columns.common_voice and delimiter == "\t" and '"' not in lines[header.line - 1]
        file = Delimited(chunks, delimiter, len(header.names), header.line, header.names, unquoted=bare)
        table = Table(path)
        if delimiter == "|" and columns.id and not columns.audio and not columns.speaker and len(names) <= 3:
            table.headless, table.sentences, table.corpus = True, True, "LJSpeech"
            names = tuple("path" if name == columns.id else name for name in names)
            if len(names) == 3 and names[0] == "path" and "norm" in names[2].lower():
                names = ("path", "raw_text", "text")
        table.fill(file, lines, names, self.given)
        return table if table.given else self._settle(table)

    def _settle(self, table: Table) -> Table | None:
        """Decide by their contents what the names of columns leave open: which holds the audio, and which the text."""
        names, columns, values = table.names, table.columns, table.values
        # Hugging Face's audiofolder calls it `file_name` or `*_file_name`.
        audio = [] if "file_name" in names else [name for name in names if name.endswith("_file_name")]
        audio = [name for name in audio if kind_of(values(name)) == "audio"]
        if not audio and not any(block.columns.audio for block in table.sample):
            audio = [name for name in names if kind_of(values(name)) == "audio"]
            audio = [name for name in audio if count_found(table.path, values(name), self.disk, by_name=True)]
            if not audio and not (columns.id and columns.text):
                return None
        if len(audio) > 1:
            table.doubt = f"any of {', '.join(audio)} could be the audio"
        if audio and audio[0] not in (columns.audio, columns.id):
            table.rename({audio[0]: "path"})
        if not columns.text:
            find_text(table, {name: values(name) for name in table.columns.extra})
        return table

    def _locate(self, table: Table) -> None:
        columns, names = table.columns, [name for block in table.sample for name in block.audio_names() if name]
        first = "wavs" if table.is_bar_list else ""
        if columns.common_voice:
            first = "audios" if "audio_id" in table.names else "clips"
        also = table.known.audio_folder if table.known else ""
        also = also.format(folder=os.path.basename(os.path.dirname(table.path)), stem=table.stem)
        table.locate = Locator(table.path, names, self.disk, first, also, anywhere=len(table.names) == 1)
        if not table.locate.found and (speaker := columns.speaker) and (audio := columns.audio or columns.id):

            def below_speakers(block: Block) -> list[str]:
                pairs = zip(block.cells.get(speaker, ()), block.cells.get(audio, ()), strict=False)
                return [f"{who}/{name}" if isinstance(name, str) else name for who, name in pairs]

            below = [name for block in table.sample for name in below_speakers(block) if isinstance(name, str)]
            if (locate := Locator(table.path, below, self.disk, first, also).or_by_name()).found:
                table.locate = locate
                table.edit(lambda block: (names := below_speakers(block)) and block.cells.update({audio: names}))
        table.names_audio = table.locate.or_by_name().found > 0 or any(map(is_audio, names))


def find_text(table: Table, extras: dict[str, list[str]]) -> None:
    """Take sentences for the text if their column's name suggests it. Under a name that says nothing, ask."""
    worded = [name for name, values in extras.items() if kind_of(values) == "sentence"]
    texts = [name for name in worded if _LIKE_TEXT.fullmatch(name)]
    texts = texts or [name for name in worded if name.lower() == "label" and _are_speech(extras[name])]
    if not texts and kind_of(extras.get("words", [])) == "word":  # SpeechBrain's, of spoken commands
        texts = ["words"]
    if len(texts) == 1:
        table.sentences = True
        table.edit(lambda block: texts[0] in block.cells and block.cells.setdefault("text", block.cells[texts[0]]))
    elif texts := texts or [name for name in worded if not _UNLIKE_TEXT.search(name) and _are_speech(extras[name])]:
        table.sentences = True
        table.doubt = table.doubt or f"{' or '.join(map(repr, texts))} could be the text"


def _are_speech(values: list[str]) -> bool:
    """Whether most values are sentences of their own, and not phrases such as `dog barking loudly`."""
    whole = {v for v in values if v.count(" ") >= (2 if v.endswith(SENTENCE_END) else _PHRASE)}
    return 2 * len(whole) > len(values)
