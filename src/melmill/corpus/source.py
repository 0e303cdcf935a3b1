"""Reading a source into one corpus, in which every input is a clip or a failure and has an id of its own."""

import dataclasses
import gc
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from melmill.corpus.cells import CellTypes
from melmill.corpus.clip import UNUSED, Corpus, Failure
from melmill.corpus.combine import Owners, merged, not_used, reach, with_splits, without_rivals
from melmill.corpus.companions import Companions
from melmill.corpus.embedded import Embedded, Tables, split_of_table
from melmill.corpus.folder import Folder, Names, Tree, is_audio, list_folder, split_extension
from melmill.corpus.hashes import Index, chained, firsts, hashes
from melmill.corpus.leftovers import Leftovers, why_not_opened
from melmill.corpus.librispeech import is_chapter, read_chapter
from melmill.corpus.loose import Loose
from melmill.corpus.part import Part, Unread
from melmill.corpus.pool import Draft, Pool
from melmill.corpus.recognise import find_parts, is_manifest, manifests_above, read_manifest
from melmill.corpus.records import Records
from melmill.corpus.several import joined, lead_of
from melmill.corpus.sidecars import OTHER_SUBTITLES, is_stray_json
from melmill.corpus.subtitles import SUBTITLE_EXTENSIONS
from melmill.corpus.text import printable, split_name, unreadable
from melmill.corpus.unpacked import Copies, list_together, problems_of, unpacked, with_shards_split
from melmill.errors import ClipError, CorpusError
from melmill.locations import files, known
from melmill.locations.container import Container
from melmill.locations.memory import Held
from melmill.locations.names import archive_stem, as_path, is_archive, is_shard, is_table

Source = str | os.PathLike[str]

_SERIES = re.compile(r"(.*)\{(\d{1,9})\.\.(\d{1,9})\}([^/]*)")  # of shards, as WebDataset names them
_MOST_SHARDS = 1_000_000
_SAMPLED = 100  # clips that tell whether a corpus has any text


def read_corpus(source: Source | Iterable[Any], columns: Sequence[str] | None = None) -> Corpus:
    """Recognise a corpus and list its clips. No audio is decoded.

    Parameters
    ----------
    source
        The path or URL of a folder or archive, holding media and manifests at any depth; of one manifest, table of
        audio, or audio or video file; a list of these; a Hugging Face dataset; or records with audio.
    columns
        What each column of a list holds, where that cannot be told from the list.

    Returns
    -------
    Corpus
        Its clips, in a `Backlog`, and a failure for every other input. Ids and order depend only on names and
        contents inside the corpus. A clip's file is not checked to exist.

    Raises
    ------
    CorpusError
        If the source cannot be read, holds nothing, or holds manifests that compete for the same clips.
    """
    known.forget()
    read, name, held = _reader(source, columns)
    with _no_collection():
        draft = read(pool := Pool(types := CellTypes()))
        if types.revised:
            draft = read(pool := Pool(types))
        draft = _with_distinct_ids(draft, pool)
        if not len(draft.clips) and all(failure.cause == UNUSED for failure in draft.failures):
            packed = (each.detail for each in draft.failures if is_archive(each.id) or why_not_opened(each.id))
            remedy = next(packed, "give audio or video files, or a manifest of them")
            raise CorpusError(f"found no clips in {name}; {remedy}")
        clips, unreadable = pool.backlog(draft.clips), sorted(set(draft.unreadable))
        return Corpus(draft.root, draft.kind, clips, draft.failures, unreadable, held=held)


def _reader(source: Any, columns: Sequence[str] | None) -> tuple[Callable[[Pool], Draft], str, Held | None]:
    """What reads a source, its name in messages, and what holds its audio if that has no files."""
    if isinstance(source, str | os.PathLike):
        shards = _series(path := Path(as_path(source)))
        read = partial(_read_list, shards, columns) if shards else partial(_read_path, path, columns)
        return read, printable(str(path)), None
    if hasattr(source, "iloc") and hasattr(source, "columns"):  # a DataFrame, whose items are its columns' names
        source = source.to_dict("records")
    if isinstance(source, Iterable) and not isinstance(source, Mapping) and not hasattr(source, "with_format"):
        if not (first := list(islice(rest := iter(source), 1))):
            raise CorpusError("the list of paths is empty; give audio or video files, folders or manifests")
        source = chain(first, rest)
        if isinstance(first[0], str | os.PathLike):
            return partial(_read_list, _paths(source), columns), "the list of paths", None
        if not isinstance(first[0], Mapping | tuple | bytes):
            form = '{"audio": samples, "sampling_rate": 16000}'
            raise CorpusError(f"the source must be a path, a list of paths, a dataset, or records such as {form}")
    elif not isinstance(source, Iterable):
        raise CorpusError(f"the source must be a path, a list of paths, a dataset or records, not {source!r}")
    return (records := Records(source, columns)).read, "the records", records.held


def _series(path: Path) -> list[Path]:
    """The files that `train-{000..146}.tar` stands for."""
    if not (found := _SERIES.fullmatch(str(path))) or os.path.lexists(path):
        return []
    start, first, last, end = found.groups()
    if len(numbers := range(int(first), int(last) + 1)) > _MOST_SHARDS:
        raise CorpusError(f"{printable(str(path))} names over {_MOST_SHARDS:,} files; give their folder")
    return [Path(f"{start}{number:0{len(first)}}{end}") for number in numbers]


@contextmanager
def _reading(source: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        remedy = "; give the folder, and not a pattern" if "*" in str(source) else ""
        raise CorpusError(f"{printable(str(source))} does not exist{remedy}") from None
    except OSError as error:
        raise CorpusError(f"cannot read {unreadable(str(source), error).detail}") from None
    except ClipError as error:
        raise CorpusError(str(error)) from None


@contextmanager
def _no_collection() -> Iterator[None]:
    """Rows hold no cycles, and searching a million of them for some doubles the time to read a manifest."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _paths(sources: Iterable[Source]) -> list[Path]:
    try:
        return [Path(as_path(source)) for source in sources]
    except TypeError:
        raise CorpusError("the list holds both paths and other things; give each as {'audio': ...}") from None


def _resolved(path: Path) -> Path:
    return Path(files.resolved(str(path)))


def _read_path(path: Path, columns: Sequence[str] | None, pool: Pool, *, listed: bool = False) -> Draft:
    with _reading(path):
        whole = str(_resolved(path.parent) / path.name)  # a link keeps its own name and neighbours
        if archive := known.container(whole) if is_archive(path.name) else None:
            return _read_archive(archive, columns, pool)
        if not files.is_folder(whole) or files.is_file(whole):
            return _read_file(Path(whole), str(path), columns, pool)
        draft = _read_folder(root := _resolved(path), columns, pool, lead_of(root) if listed else "")
        if (around := known.holder_of(str(root))) and around.contents.fault:
            draft.failures += problems_of(around, printable(os.path.basename(around.origin.path)))
            draft.unreadable.append(around.origin.path)
        return draft


def _read_archive(archive: Container, columns: Sequence[str] | None, pool: Pool) -> Draft:
    """As the folder that it was packed from."""
    root = Path(path := archive.origin.path)
    problems = list(problems_of(archive, printable(root.name)))
    if archive.contents.fault and all(member.problem for member in archive.contents.members.values()):
        raise CorpusError(problems[0].detail)
    top = {name: is_folder for name, is_folder in (archive.names("") or {}).items() if name[0] != "."}
    draft = _read_folder(root / stem if top == {(stem := archive_stem(root.name)): True} else root, columns, pool, "")
    draft.failures += problems
    draft.unreadable += [path] if archive.contents.fault else []
    if is_shard(path):
        draft.clips = pool.add(with_shards_split(clip, path) for clip in pool.read(draft.clips))
    return draft


def _read_list(paths: list[Path], columns: Sequence[str] | None, pool: Pool) -> Draft:
    drafts: list[tuple[str, Draft]] = []
    media: dict[Path, set[str]] = {}  # by folder, so that each is listed once
    homes = {parent: _resolved(parent) for parent in {path.parent for path in paths}}
    given: list[np.ndarray] = []  # the audio that each path gives
    list_together({str(homes[p.parent] / p.name): None for p in paths if is_archive(p.name) or is_table(p.name)})
    for path in paths:
        with _reading(path):
            is_folder = files.is_folder(str(homes[path.parent] / path.name))
        if is_audio(path.name) and not is_folder:  # one that is missing fails alone, as in a manifest
            media.setdefault(homes[path.parent], set()).add(path.name)
            given.append(hashes([os.path.join(homes[path.parent], path.name)]))
        else:
            draft = _with_distinct_ids(_read_path(path, columns, pool, listed=True), pool)
            drafts.append(("" if is_folder else split_name(path.name)[0], draft))
            given.append(pool.paths(draft.clips))
    picked = []
    for home, names in media.items():
        with _reading(home):
            is_there = files.is_folder(str(home))
            picked.append((list_folder(str(home)) if is_there else Folder(os.path.join(home, ""), ""), names))
    drafts += (("", _with_distinct_ids(draft, pool)) for draft in _read_media(picked, pool, listed=True))
    whole = joined(drafts, pool)
    given_by = np.repeat(np.arange(len(given)), list(map(len, given)))
    whole.clips = whole.clips[np.argsort(given_by[Index(chained(given)).find(pool.paths(whole.clips))], kind="stable")]
    return whole


def _read_file(file: Path, written: str, columns: Sequence[str] | None, pool: Pool) -> Draft:
    root, name = file.parent, file.name
    if not files.is_file(str(file)):
        if not file.exists():
            files.status(str(file))  # which says why
        raise CorpusError(f"{printable(written)} is a pipe or a device; save it as a file")
    if why := why_not_opened(name):
        raise CorpusError(f"{printable(name)} {why}, and give what comes out")
    if table := known.container(str(file)) if is_table(name) else None:
        part = Embedded(columns, pool).read_file(str(file), split_of_table(str(file), Folder(f"{root}/", "")))
        problems = list(problems_of(table, printable(name)))
        if part:
            failures = part.failures + part.bad_lines + problems
            return Draft(root, part.kind, part.clips, failures, [str(file)] if problems else [])
        if problems or name.lower().endswith(".arrow"):
            raise CorpusError(problems[0].detail if problems else f"{printable(written)} has no column of audio")
    if (extension := split_extension(name)[1]) in SUBTITLE_EXTENSIONS:
        raise CorpusError(f"{printable(name)} holds subtitles; give the video beside it, and they will be used")
    if extension in OTHER_SUBTITLES:
        raise CorpusError(f"{printable(name)} holds subtitles; convert them to .srt, and give the video beside it")
    folder = list_folder(str(root))
    if is_chapter(name) or is_manifest(folder, name):
        part = read_chapter(folder, name, pool) if is_chapter(name) else read_manifest(folder, name, columns, pool)
        return Draft(root, part.kind, part.clips, part.failures + part.bad_lines)
    return next(_read_media([(folder, {name})], pool, listed=False))


def _read_media(picked: list[tuple[Folder, set[str]]], pool: Pool, *, listed: bool) -> Iterator[Draft]:
    """Some files of each folder, whatever their extensions, with what other files say about them."""
    for folder, names in picked:
        folder.audio = Names(sorted({*folder.audio, *names}))
        folder.others = Names(name for name in folder.others if name not in names)
    companions = Companions([folder for folder, _ in picked], picked=True)
    for folder, names in picked:
        loose = Loose(companions, folder.path, lead_of(Path(folder.path)) if listed else "")
        clips = loose.read([folder], pool, names)
        failures = [*loose.failures, *loose.passed_over(pool.read(clips), lists=False)]
        kind = " + ".join(loose.kinds("files" if listed else "file"))
        yield Draft(Path(folder.path), kind, clips, failures, loose.unreadable)


def _read_folder(root: Path, columns: Sequence[str] | None, pool: Pool, lead: str) -> Draft:
    """`lead` goes before the ids that are made from paths."""
    with unpacked(str(root)) as seen:
        return seen.located(_read_tree(root, seen.tree, seen.copies, columns, pool, lead), pool)


def _read_tree(root: Path, tree: Tree, copies: Copies, columns: Sequence[str] | None, pool: Pool, lead: str) -> Draft:
    top, tables = os.path.join(root, ""), Tables(tree.folders, copies, columns, pool)
    found = list(_chapters(tree.folders, pool))
    companions = Companions(tree.folders, lists=columns is None)  # with columns, a list is meant as a manifest
    found += find_parts(list(map(_without_strays, tree.folders)), top, columns, pool, tables.parts)
    parts, left_out = without_rivals([each for each in found if isinstance(each, Part)], pool)
    unread = [each for each in found if isinstance(each, Unread)]
    # Without its manifest, audio would be stored under the wrong ids and with no text, so it waits.
    waiting = reach([each.path for each in unread if each.is_manifest], tree.folders)
    folders = [folder for folder in tree.folders if not folder.path.startswith(waiting)]

    clips, failures = merged(parts, top, pool)
    owners, loose = Owners(parts), Loose(companions, top, lead)
    manifests = {folder.path: manifest for folder in folders if (manifest := owners.of(folder))}
    clips = chained([clips, loose.read([folder for folder in folders if folder.path not in manifests], pool)])
    held, lost = merged(tables.parts, top, pool)
    clips, failures = chained([clips, held]), [*failures, *loose.failures, *lost, *tables.failures]
    for folder in folders:
        if folder.path in manifests:
            failures += owners.unnamed(folder, manifests[folder.path])
    if waiting and not len(clips) and not failures:
        raise next(each.error for each in unread if each.is_manifest)
    clips = with_splits(clips, left_out, pool)
    failures += (failure for part in left_out for failure in not_used(part, top, pool))

    unused = {failure.id: failure for failure in tree.failures}
    for path, error, _ in unread:
        id = printable(path.removeprefix(top))
        unused.setdefault(id, Failure(id, error.cause, error.detail))
    failures += [*unused.values(), *loose.passed_over(pool.read(clips))]
    used = {path for each in found for path in (each.path, *(each.files if isinstance(each, Part) else ()))}
    for folder in folders:
        folder.leave_out(used)
    leftovers = Leftovers(companions.recordings, partial(pool.read, clips))
    failures += (failure for folder in folders for failure in leftovers.of(folder, manifests.get(folder.path)))
    if not parts and not any(clip.text for clip in pool.read(clips[:: len(clips) // _SAMPLED + 1])):
        failures += manifests_above(top)

    kind = (
        " + ".join(dict.fromkeys([*(part.kind for part in parts + tables.parts), *loose.kinds("folder")])) or "folder"
    )
    blocked = [each.path for each in unread if each.error.cause != UNUSED] + list(map(os.path.dirname, waiting))
    return Draft(root, kind, clips, failures, tree.unreadable + loose.unreadable + tables.unreadable + blocked)


def _without_strays(folder: Folder) -> Folder:
    """A lost recording's own JSON would pass for a manifest, and leave out all the others."""
    return dataclasses.replace(folder, others=Names(name for name in folder.others if not is_stray_json(folder, name)))


def _chapters(folders: Sequence[Folder], pool: Pool) -> Iterator[Part | Unread]:
    for folder in folders:
        for name in filter(is_chapter, folder.others):
            try:
                yield read_chapter(folder, name, pool)
            except ClipError as error:
                yield Unread(folder.path + name, error, is_manifest=True)


def _with_distinct_ids(draft: Draft, pool: Pool) -> Draft:
    """A clip whose id an earlier one has fails, and a failure whose id is taken gets a number."""
    first = draft.clips[firsts(pool.ids(draft.clips))]
    late, failures = first != draft.clips, list(draft.failures)
    for clip, holder in zip(pool.read(draft.clips[late]), pool.read(first[late]), strict=True):
        detail = printable(f"{clip.path} and {holder.path} both give the id {clip.id!r}; rename one")
        failures.append(Failure(clip.id, "duplicate id", detail))
    clips = draft.clips[~late]
    of_clips, taken, repeats = Index(pool.ids(clips if failures else clips[:0])), set(), Counter[str]()
    for index, failure in enumerate(failures):
        while (id := failures[index].id) in taken or of_clips.positions(id):
            repeats[failure.id] += 1
            failures[index] = replace(failure, id=f"{failure.id} ({repeats[failure.id] + 1})")
        taken.add(id)
    return dataclasses.replace(draft, clips=clips, failures=failures)
