"""LibriSpeech's list of a chapter is its manifest too: it gives the ids, and says which files there should be."""

from melmill.corpus.clip import Clip
from melmill.corpus.folder import Folder, split_extension
from melmill.corpus.folder_names import speaker_of
from melmill.corpus.layouts import columns_of, groups_of, layout_of
from melmill.corpus.part import OWN, Part, Rows
from melmill.corpus.pool import Pool
from melmill.corpus.text import keyed_lines


def is_chapter(name: str) -> bool:
    return name[-10:].lower() == ".trans.txt"


def read_chapter(folder: Folder, name: str, pool: Pool) -> Part:
    files = {split_extension(audio)[0]: audio for audio in folder.audio}
    layout = layout_of(folder)
    columns = columns_of((layout and groups_of(layout, folder, folder.audio[0])) or {}) or None

    def clip(id: str, text: str) -> Clip:
        reader, dash, _ = id.partition("-")
        path = folder.path + files.get(id, id + ".flac")
        return Clip(id, path, reader if dash else speaker_of(folder.path), text or None, extra=columns)

    rows = Rows(pool, path := folder.path + name)
    rows.add_each((number, clip(id, text)) for number, id, text in keyed_lines(path))
    part = rows.part(path, "LibriSpeech")
    part.rank = OWN
    return part
