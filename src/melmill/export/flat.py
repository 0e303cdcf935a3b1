"""A flat store: one blob of each clip's samples and band-major mel, and an index with a line about each."""

import json
import logging
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from melmill.errors import ClipError, SettingError
from melmill.export import Exported
from melmill.export.clips import StoredArray, all_or_nothing, each_clip, rate_of, with_only
from melmill.export.folder import OutputFolder
from melmill.features.catalog import is_front_end
from melmill.locations.names import MEMORY, is_table
from melmill.store.flat import CELL, RECIPE_SUFFIX, Entry, FlatStore, Recipe
from melmill.store.folder import file_checksum
from melmill.store.records import path_text
from melmill.store.view import Store

_USUAL = ("librosa", "flat-numpy")


def export(store: Store, folder: OutputFolder, split: str) -> Exported:
    """Write `SPLIT.bin` and `SPLIT.dat`, and the mel's settings in `SPLIT.recipe.json`."""
    audio, mel = _columns(store)
    info = store.features[mel]
    files = [Path(store.source_path(position) or "") for position in range(len(store))]
    # The format's id is the file's name. Where those clash, or are not text, the store's ids serve.
    ids = [file.stem or id for file, id in zip(files, store.ids, strict=True)]
    named = not any(is_table(file.parent.parent.name) or file.parent == Path(MEMORY) for file in files)
    ids = ids if named and len(set(ids)) == len(ids) and all(map(str.isprintable, ids)) else store.ids
    store = with_only(store, audio, mel)

    blob_path, index_path = folder.draft(), folder.draft()
    with blob_path.open("wb") as blob, index_path.open("wb") as index:

        def write_clip(position: int) -> None:
            samples, rows = StoredArray(store, position, audio), StoredArray(store, position, mel)
            rate, offset = rate_of(store, position, audio), blob.tell()
            if (rate, samples.rows) != (info.settings["sample_rate"], rows.samples):
                raise ClipError(
                    "other audio",
                    f"{audio} is not what {mel} was made from; build with -f audio:sample_rate="
                    f"{info.settings['sample_rate']}",
                )
            with all_or_nothing(blob):
                samples.write(blob)
                _write_band_major(blob, rows)
            entry = Entry(
                id=ids[position],
                audio=path_text(files[position].name),
                sample_rate=rate,
                duration=round(samples.rows / rate, 4),
                audio_offset=offset,
                audio_length=samples.rows,
                mel_offset=offset + samples.nbytes,
                mel_shape=(rows.shape[1], rows.rows),
            )
            index.write(json.dumps(msgspec.structs.asdict(entry)).encode() + b"\n")

        result = each_clip(store, folder, write_clip)
    recipe = Recipe(info.feature, info.settings, file_checksum(index_path).hexdigest())
    folder.add(f"{split}.bin", blob_path)
    folder.write(f"{split}{RECIPE_SUFFIX}", msgspec.json.format(msgspec.json.encode(recipe)) + b"\n")
    folder.add(f"{split}.dat", index_path, is_list=True)
    if info.settings["relative"] and not isinstance(store, FlatStore) and (silent := store.select(flags="silent").ids):
        logging.getLogger("melmill").warning(
            f"{len(silent)} of the clips, such as {silent[0]}, are silent, and {mel} scales each clip's loudest cell to"
            " 0 dB; leave them out with --exclude silent, or use flat-numpy, whose scale is absolute",
        )
    return result


def _columns(store: Store) -> tuple[str, str]:
    """The front end, and the waveform that it was made from."""
    features = store.features
    mels = [column for column, info in features.items() if info.given is not None and is_front_end(info.feature)]
    mels = [column for column in mels if features[column].feature in _USUAL] or mels
    if len(mels) > 1:
        raise SettingError(f"a flat store holds one mel, and this has {', '.join(mels)}; choose: -f audio -f {mels[0]}")
    if mels and (wanted := features[mels[0]].audio):
        # Native audio will do for clips that are at the mel's rate; that is checked for each.
        for fitting in (wanted, msgspec.structs.replace(wanted, sample_rate=None)):
            for column, info in features.items():
                if info.layout.kind == "waveform" and info.audio == fitting:
                    return column, mels[0]
    raise SettingError(
        f"a flat store holds a mel and the audio that it was made from, at the same rate, channel and trim, and"
        f" {store.path} has {', '.join(features)}; build it with --recipe flat"
    )


def _write_band_major(blob: BinaryIO, rows: StoredArray) -> None:
    start, done = blob.tell(), 0
    for piece in rows.pieces():
        bands = np.ascontiguousarray(piece.T, CELL)
        if len(piece) == rows.rows:
            blob.write(bands.data)
            return
        for number, band in enumerate(bands):
            blob.seek(start + (number * rows.rows + done) * CELL.itemsize)
            blob.write(band.data)
        done += len(piece)
