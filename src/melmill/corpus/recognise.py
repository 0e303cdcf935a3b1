"""Finding the manifests in a folder, and handing each to its reader."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from melmill.corpus import lhotse
from melmill.corpus.clip import UNUSED, Failure
from melmill.corpus.columns import given_names
from melmill.corpus.combine import with_split
from melmill.corpus.commonvoice import NOTES, SPLITS, read_common_voice
from melmill.corpus.disk import Disk
from melmill.corpus.folder import MENTIONS_AUDIO, Folder, is_audio, list_folder
from melmill.corpus.folder_names import is_role, split_in, split_of
from melmill.corpus.kaldi import is_job, is_kaldi, read_kaldi
from melmill.corpus.keyed import is_about_something_else
from melmill.corpus.locate import count_found
from melmill.corpus.manifest import AMBIGUOUS, read_table
from melmill.corpus.namesakes import Namesakes
from melmill.corpus.part import DERIVED, OWN, SPLIT_ONLY, Part, Unread
from melmill.corpus.pool import Pool
from melmill.corpus.sniff import JSON_EXTENSIONS, Sniffer
from melmill.corpus.table import Table
from melmill.corpus.text import HEAD, printable, read_head, split_name
from melmill.errors import ClipError, SettingError
from melmill.locations import files

_TEXT_TABLES = (".csv", ".tsv", ".psv", *JSON_EXTENSIONS)
_TABLES = (*_TEXT_TABLES, ".parquet")
_LISTS = (".txt", ".list", ".lst", ".scp", ".cleaned", ".manifest")  # as are files with no extension
_USUAL_NAMES = frozenset({"metadata", "manifest", "dataset", "clips", "labels", *SPLITS})
_LHOTSE_KEY = re.compile(r'"(?:recording_id|sources|supervisions|tracks)"')
_OTHER_FILE = re.compile(r"\.[a-z]{2,4}$", re.IGNORECASE)
_ROWS = re.compile(r"[|\t\n]")  # which a transcript of one clip seldom has
_CROWD = 500  # files of one extension in a folder, above which they are for a clip each unless they name audio
_NOT_TEXT = re.compile("[\0\ufffd]")


def has_usual_name(path: str) -> bool:
    stem = split_name(os.path.basename(path))[0]
    return stem in _USUAL_NAMES or split_of(stem) is not None


def is_manifest(folder: Folder, name: str) -> bool:
    """Whether a file that is given as the source is a table or list, by its extension or else by its start."""
    if split_name(name)[1] in _TABLES + _LISTS:
        return True
    return not is_audio(name) and _glimpse(folder.path + name, read_head(folder.path + name), Sniffer()) is not None


def read_manifest(folder: Folder, name: str, columns: Sequence[str] | None, pool: Pool) -> Part:
    """Read a file that the user says is a manifest."""
    sniffer = _sniffer(columns)
    if is_kaldi(name):
        part = read_kaldi(folder, name, sniffer.disk, pool)
    elif (table := sniffer.load(folder.path + name)) is None:
        raise _not_understood(folder.path + name)
    else:
        others = []
        if table.lhotse == "supervisions":
            names = (n for n in folder.others if "recordings" in n.lower() and split_name(n)[1] in JSON_EXTENSIONS)
            others = [found for other in names if (found := sniffer.load(folder.path + other))]
        if sniffer.given and table.names and not table.given:
            problem = f"it has {len(table.names)} columns and --columns names {len(sniffer.given)}"
            raise table.ask_for_columns("wrong columns", problem)
        part = _read(table, others, folder.path, split_of(table.stem), sniffer, pool)
    _check_used(sniffer, [part], part.path)
    return part


def find_parts(
    folders: list[Folder], root: str, columns: Sequence[str] | None, pool: Pool, others: Sequence[Part] = ()
) -> list[Part | Unread]:
    """Read each manifest in the folders of a tree, and account for every other table that names audio.

    `columns` may have been meant for the `others` that were read from the tree.
    """
    sniffer = _sniffer(columns, folders)
    folders = [folder for folder in folders if folder.others and not is_job(folder)]
    found = [each for folder in folders for each in _parts_in(folder, root, sniffer, pool)]
    parts = [each for each in found if isinstance(each, Part)]
    if not any(isinstance(each, Unread) and each.is_manifest for each in found):
        _check_used(sniffer, [*parts, *others], root)
    # A list that a tool drew from a corpus's own manifest is not needed, so doubt about its columns stops nothing.
    homes = tuple(os.path.dirname(part.path) + "/" for part in parts if part.rank == OWN)
    for index, each in enumerate(found):
        derived = each.path.startswith(homes) and split_name(each.path)[1] in _LISTS
        if derived and isinstance(each, Unread) and each.error.cause == AMBIGUOUS:
            found[index] = _unused(each.path, each.error.detail)
    return found


def manifests_above(top: str) -> Iterator[Failure]:
    """Those just above a folder such as `wavs` that describe its audio. Using them would give the clips other ids."""
    home, name = os.path.split(top[:-1])
    if not is_role(name):
        return
    with suppress(OSError):
        names = [name for name in list_folder(home).others if split_name(name)[1] in _TEXT_TABLES + _LISTS]
        for name in names if len(names) <= _CROWD else ():
            with suppress(ClipError):
                table = _glimpse(path := os.path.join(home, name), read_head(path), Sniffer())
                if table and not table.lhotse and _describes(table) and _leads_into(table, top):
                    why = f"describes this audio, and is outside SOURCE; give {home} as SOURCE to use it"
                    yield Failure(printable("../" + name), UNUSED, printable(f"{path} {why}"))


def _leads_into(table: Table, folder: str) -> bool:
    paths = (path for block in table.sample for path in block.each(table.locate, block.audio_names()))
    return any(path and path.startswith(folder) and files.is_file(path) for path in paths)


def _sniffer(columns: Sequence[str] | None, folders: Sequence[Folder] = ()) -> Sniffer:
    return Sniffer(given_names(columns) if columns is not None else (), Disk(folders))


def _check_used(sniffer: Sniffer, parts: list[Part], source: str) -> None:
    if sniffer.given and not any(part.columns_given for part in parts):
        said = f"--columns names {len(sniffer.given)} columns"
        raise SettingError(f"{said}, and {printable(source)} has no list of audio with as many; name all, or none")


def _parts_in(folder: Folder, root: str, sniffer: Sniffer, pool: Pool) -> Iterator[Part | Unread]:
    readers: list[tuple[str, Callable[[], Part]]] = []
    tables: list[Table] = []
    kaldi, media = list(filter(is_kaldi, folder.others)), Namesakes([folder])
    kaldi = [name for name in kaldi if name.lower() == "wav.scp"] or kaldi
    alike = Counter(split_name(name)[1] for name in folder.others)
    for name in folder.others:
        extension = split_name(name)[1]
        if name in kaldi:
            readers.append((folder.path + name, partial(_read_kaldi, folder, name, sniffer, pool)))
        elif extension in _TABLES or (extension in (*_LISTS, "") and not kaldi and name not in folder.broken):
            match _examine(folder, name, media, alike[extension] > _CROWD, sniffer):
                case Table() as table:
                    tables.append(table)
                case Unread() as unread:
                    yield unread

    _share_columns([table for table in tables if table.headless and split_in(table.stem)])
    if splits := [table for table in tables if table.columns.common_voice and table.stem in SPLITS]:
        readers.append((folder.path, partial(read_common_voice, splits, root, pool)))
    supervisions = (table for table in tables if table.lhotse == "supervisions")
    taken = {recordings.path for each in supervisions if (recordings := _recordings_for(each, tables))}
    taken.update((table.path for table in splits), *(table.files for table in tables))
    for table in tables:
        if table.path not in taken:
            split = split_in(table.stem) or folder.split
            readers.append((table.path, partial(_read, table, tables, root, split, sniffer, pool)))
    for path, reader in readers:
        try:
            yield reader()
        except ClipError as error:
            yield Unread(path, error, is_manifest=True)


def _share_columns(lists: list[Table]) -> None:
    """A split's list that is in doubt, as a short one may be, has the columns of the others of its shape."""

    def shape(table: Table) -> tuple[str | None, int, int]:
        return table.delimiter, len(table.names), table.names.index("path")

    guessed = [table for table in lists if not table.given and "path" in table.names]
    settled = [table for table in guessed if not table.doubt and table.sentences]
    for table in (table for table in guessed if table.doubt):
        if len(names := {other.names for other in settled if shape(other) == shape(table)}) == 1:
            table.rename(dict(zip(table.names, names.pop(), strict=True))).doubt = ""


def _examine(folder: Folder, name: str, media: Namesakes, crowded: bool, sniffer: Sniffer) -> Table | Unread | None:
    """Parse a file that was found in a folder if it names audio, and has a usual name or describes the clips.

    So a list of scores or durations, which names audio too, does not take over the folder.
    """
    path, (stem, extension) = folder.path + name, split_name(name)
    usual = has_usual_name(name)

    def one_recording() -> bool:
        return any(media.exactly(name[: dot.start()]) for dot in re.finditer(r"\.", name))

    if (extension in (".json", *_LISTS) and not usual and one_recording()) or stem.endswith(".info"):
        return None  # a transcript, or notes such as yt-dlp's
    if name in NOTES or (extension == ".parquet" and not usual):
        return None
    head, start, mentions = "", None, False
    try:
        if extension != ".parquet":
            head = read_head(path)
            mentions = MENTIONS_AUDIO.search(head.replace("\0", "")) is not None
            if usual and extension in _TABLES:
                promising = True
            elif extension in JSON_EXTENSIONS:
                promising = mentions or _LHOTSE_KEY.search(head) is not None
            else:
                tabular = extension in _TABLES or (_ROWS.search(head.strip()) is not None and "\0\0" not in head)
                likely = mentions or (tabular and (usual or not crowded) and not one_recording())
                promising = likely and (start := _glimpse(path, head, sniffer)) is not None
            if not promising and not (usual and "|" in head):
                return _if_it_names_audio(path, head, sniffer) if mentions else None
        table = sniffer.load(path)
    except ClipError as error:
        if extension in JSON_EXTENSIONS and head:
            start = _glimpse(path, head, sniffer)
        # A .json of a usual name may be anything.
        if (usual and (mentions or extension != ".json")) or (start and (start.lhotse or _describes(start))):
            return Unread(path, error, is_manifest=True)
        return _unused(path, str(error)) if head else Unread(path, error, is_manifest=False)

    has_wavs = "wavs" in folder.folders + folder.links + folder.broken
    if table is None:
        if stem in ("metadata", "manifest") and extension != ".json" and (mentions or has_wavs):
            return Unread(path, _not_understood(path), is_manifest=True)
        return _if_it_names_audio(path, head, sniffer)
    if table.lhotse or (not table.has_rows and not table.headless and (usual or mentions)):
        return table  # even a header alone, or no row that can be read
    if not table.names_audio and not (usual and table.is_bar_list and (has_wavs or extension in _TABLES)):
        return _without_audio(table, stem == "metadata" and has_wavs)
    return _judge(table, usual)


def _without_audio(table: Table, is_manifest: bool) -> Unread | None:
    """What to say of a table of texts whose names lead to no audio, unless they are of other files or of prompts."""
    names = [name for block in table.sample for name in block.audio_names() if name]
    if not (names and _describes(table)) or _OTHER_FILE.search(names[0]) or "prompt" in table.stem:
        return None
    remedy = "write each name as its file has it, with any zeros that a spreadsheet took off"
    detail = printable(f"{table.path} describes {names[0]!r}, and no audio here is called so; {remedy}")
    return Unread(table.path, ClipError("no audio" if is_manifest else UNUSED, detail), is_manifest)


def _judge(table: Table, usual: bool) -> Table | Unread:
    path, columns = printable(table.path), table.columns
    if columns.common_voice and "reason" in table.names:
        return _unused(table.path, f"{path} lists the clips that listeners reported, and is not the corpus's own table")
    if table.headless and not usual and not table.locate.found and split_name(path)[1] not in _TABLES:
        return _unused(table.path, f"{path} names audio that is not here; correct its paths to use it")
    meant = not table.headless or table.given or split_in(table.stem) or (table.is_bar_list and len(table.names) > 2)
    if not meant and is_about_something_else(table.stem):
        return _unused(table.path, f"{path} names audio, and is not named as its manifest; give it as SOURCE to use it")
    if _describes(table) or table.given or (usual and (not table.headless or table.doubt)):
        return table
    if table.doubt:
        return _unused(table.path, table.ask_for_columns(UNUSED, table.doubt).detail)
    if usual and (columns.text or columns.speaker or split_name(path)[1] == ".csv"):
        return table
    if split_in(table.stem) and table.locate.found:
        table.split_only = True
        return table
    return _unused(table.path, f"{path} names audio, and gives no text, speaker or times; give it as SOURCE to use it")


def _describes(table: Table) -> bool:
    columns = table.columns
    if table.sentences:
        return True
    if table.headless:  # where single words and numbers might be anything
        return table.is_bar_list and bool(columns.text or columns.speaker or table.doubt)
    return bool(columns.text or columns.speaker or columns.start or columns.audio == "audio_filepath")


def _glimpse(path: str, head: str, sniffer: Sniffer) -> Table | None:
    """The start of a file as a table, if it names audio. This only tells what a file is, so any encoding will do."""
    whole_lines = head[: head.rfind("\n")] if len(head) == HEAD else head
    with suppress(ClipError):
        table = sniffer.load(path, _NOT_TEXT.sub("", whole_lines))
        return table if table and (table.lhotse or table.names_audio) else None
    return None


def _if_it_names_audio(path: str, head: str, sniffer: Sniffer) -> Unread | None:
    """List a file that is no table, but names audio that is there on most of its lines or in its JSON."""
    names = list(filter(is_audio, re.split(r"""[\s,;|"']+""", _NOT_TEXT.sub("", head))))
    throughout = 2 * len(names) > head.count("\n") or path.endswith(".json")
    if throughout and count_found(path, names, sniffer.disk, by_name=True):
        return _unused(path, f"{printable(path)} names audio, in a form that is not known; save it as a CSV file")
    return None


def _unused(path: str, why: str) -> Unread:
    return Unread(path, ClipError(UNUSED, why), is_manifest=False)


def _not_understood(path: str) -> ClipError:
    remedy = "give it a header with `path`, name its columns with --columns, or move it away if it is something else"
    return ClipError("not a manifest", f"{printable(path)} has no column that names the audio; {remedy}")


def _read(table: Table, beside: list[Table], root: str, split: str | None, sniffer: Sniffer, pool: Pool) -> Part:
    path = table.path
    if table.lhotse:
        return _in_split(_read_lhotse(table, beside, sniffer.disk, pool), split, pool)
    if any(name.lower() == "split" for name in table.names):
        split = None
    if split:
        table.edit(lambda block: block.cells.setdefault("split", [split] * len(block.lines)))
    part = read_table(table, root, pool)
    part.split = split
    if table.split_only:
        part.rank = SPLIT_ONLY
    elif (table.stem == "metadata" and split_name(path)[1] in _TEXT_TABLES) or table.columns.common_voice:
        part.rank = OWN
    elif path.endswith(".cleaned"):  # as VITS and its heirs call a list with phonemes for text
        part.rank = DERIVED
    return part


def _read_lhotse(table: Table, beside: list[Table], disk: Disk, pool: Pool) -> Part:
    if table.lhotse != "supervisions":
        return (lhotse.read_cuts if table.lhotse == "cuts" else lhotse.read_recordings)(table.objects, disk, pool)
    if (recordings := _recordings_for(table, beside)) is None:
        remedy = "put their recordings manifest beside it, with `recordings` for `supervisions` in its name"
        raise ClipError("no audio", f"{printable(table.path)} holds Lhotse supervisions; {remedy}")
    return lhotse.read_supervisions(table.objects, recordings.objects, disk, pool)


def _read_kaldi(folder: Folder, name: str, sniffer: Sniffer, pool: Pool) -> Part:
    """Its split may open the name of its folder, as in `train_si284`."""
    opening = re.split("[^a-z]", os.path.basename(folder.prefix[:-1]).lower())[0]
    split = split_in(name.lower()) or split_of(opening) or split_of(folder.prefix)
    return _in_split(read_kaldi(folder, name, sniffer.disk, pool), split, pool)


def _in_split(part: Part, split: str | None, pool: Pool) -> Part:
    if split:
        part.clips, part.split = pool.add(with_split(clip, split) for clip in pool.read(part.clips)), split
    return part


def _recordings_for(supervisions: Table, beside: list[Table]) -> Table | None:
    """The recordings of the same name or, failing that, the only ones."""
    stem = supervisions.stem.replace("supervisions", "recordings")
    recordings = [table for table in beside if table.lhotse == "recordings"]
    return next((each for each in recordings if each.stem == stem), recordings[0] if len(recordings) == 1 else None)
