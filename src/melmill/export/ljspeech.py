"""LJ Speech's layout, as Piper, Coqui and VITS read it: `wavs/` and `metadata.csv`."""

import logging
import re
import wave
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from melmill.building.recut import Samples, cut_again
from melmill.errors import ClipError, SettingError
from melmill.export import Exported
from melmill.export.clips import StoredArray, each_clip, number_speakers, one_column, rate_of, with_only
from melmill.export.folder import OutputFolder
from melmill.features.catalog import is_front_end
from melmill.features.contract import AudioInput
from melmill.locations import known, runs
from melmill.store.view import Store

_OWN_NAMES = ("wavs", "filelists", "metadata.csv")  # Piper looks for a clip's name beside the list first
_LONGEST_NAME = 200  # bytes
_MOST_SAMPLES = 2**31 - 64  # in a WAV file
_FULL_SCALE = 32768

_Wav = tuple[Path, int]  # a draft, and its sample rate


class _Row(NamedTuple):
    name: str
    speaker: str
    text: str


def for_trainer(store: Store) -> Store:
    return store.take(store.for_training)


def export(store: Store, folder: OutputFolder, split: str, *, audio: str | None = None) -> Exported:
    """Write 16-bit WAV files, `metadata.csv`, and the lists in `filelists/`.

    `audio` names a waveform column or, in a store without one, the front end whose samples are to be cut again.
    """
    column = _column(store, audio)
    if any(character in str(folder.root) for character in "|\n\r"):
        raise SettingError(f"VITS's list cannot name a folder with a bar or a line break: {folder.root}")
    clips = with_only(store, *filter(None, [column]))
    wav_of = _wav_maker(clips, column, folder)
    names, rows, rates = _names(clips.ids), [], set()

    def write_clip(position: int) -> None:
        clip = clips[position]
        if not (text := _cell(clip["text"] or "")):
            raise ClipError("no text", "it has no transcript")
        draft, rate = wav_of(position)
        folder.add(f"wavs/{names[position]}.wav", draft)
        rows.append(_Row(names[position], _cell(clip["speaker"] or "") or "unknown", text))
        rates.add(rate)

    result = each_clip(clips, folder, write_clip)
    speakers = {row.speaker for row in rows}
    ids, several = number_speakers(folder, "filelists/speakers.json", speakers), len(speakers) > 1
    # Coqui reads the third column; Piper the last, and the second as the speaker.
    _write_list(folder, "metadata.csv", ((name, who if several else text, text) for name, who, text in rows))
    vits = ((f"{folder.root}/wavs/{name}.wav", *[str(ids[who])] * several, text) for name, who, text in rows)
    _write_list(folder, "filelists/vits.txt", vits)
    if several:
        coqui = [(f"wavs/{name}.wav", text, who) for name, who, text in rows]
        _write_list(folder, "filelists/coqui.csv", [("audio_file", "text", "speaker_name"), *coqui])
    if len(rates) > 1:
        logging.getLogger("melmill").warning(
            f"The clips have {len(rates)} sample rates, which only Piper takes; build with -f audio:sample_rate=RATE"
        )
    return result


def _column(store: Store, chosen: str | None) -> str | None:
    """None if the store has neither a waveform nor a front end."""
    infos = store.features
    fit = {name: info for name, info in infos.items() if info.feature == "audio"}
    if not fit:
        fit = {name: info for name, info in infos.items() if info.given is not None and is_front_end(info.feature)}
        if chosen is None and len({info.audio for info in fit.values()}) < 2:
            return next(iter(fit), None)
    features = tuple(info.feature for info in fit.values())
    return one_column(store, "audio", chosen, features, "-f audio:sample_rate=22050, or your trainer's rate")


def _wav_maker(clips: Store, column: str | None, folder: OutputFolder) -> Callable[[int], _Wav]:
    if column is None or clips.features[column].feature != "audio":
        return _from_recordings(clips, (column and clips.features[column].audio) or AudioInput(), folder)

    def from_store(position: int) -> _Wav:
        stored = StoredArray(clips, position, column)
        return _draft_wav(folder, Samples(stored.pieces, stored.rows, rate_of(clips, position, column)))

    return from_store


def _from_recordings(clips: Store, audio: AudioInput, folder: OutputFolder) -> Callable[[int], _Wav]:
    """A recording is decoded once, for all its clips, when the first of them is asked for.

    So are all those of a compressed archive, in one pass.
    """
    paths, waiting = clips.column("path").to_pylist(), defaultdict(list)
    for path, row in zip(paths, clips.index_rows.tolist(), strict=True):
        waiting[path].append(row)
    wavs: dict[str, _Wav] = {}
    errors: dict[str, ClipError] = {}

    known.use_listings(clips.index.root)
    places = {path: clips.located(path) for path in waiting}
    turns = {path: runs.turn(str(place)) for path, place in places.items()}
    together = defaultdict(list)
    for path in sorted(turns, key=turns.__getitem__):
        together[turns[path][0] or path].append(path)

    def draft_all(path: str) -> None:
        rows = np.array(waiting.pop(path))
        records = [each for each in clips.index.records(rows) if {audio.trim} <= {None, *each.values}]
        try:
            for id, samples in cut_again(places[path], records, audio, clips.index):
                wavs[id] = _draft_wav(folder, samples)
        except ClipError as error:
            errors[path] = ClipError(f"source audio {error.cause}", f"{error.detail}; restore it, or build again")

    def wav_of(position: int) -> _Wav:
        path = paths[position]
        for other in together.pop(turns[path][0] or path, ()):
            draft_all(other)
        if (id := clips.ids[position]) not in wavs:
            raise errors[path]
        return wavs.pop(id)

    return wav_of


def _names(ids: list[str]) -> list[str]:
    """File names for one folder, which differ in more than case. An id that will do is kept."""
    plain = [
        re.sub(r'^\.|[\s/\\|":*?<>\0-\x1f]', "_", id).encode()[:_LONGEST_NAME].decode(errors="ignore") for id in ids
    ]
    taken = set(_OWN_NAMES)
    for position in sorted(range(len(ids)), key=lambda position: plain[position] != ids[position]):
        while plain[position].lower() in taken:
            plain[position] += f"_{xxhash.xxh32_hexdigest(ids[position].encode())}"
        taken.add(plain[position].lower())
    return plain


def _cell(text: str) -> str:
    """Some loaders split a line at its bars and others parse it as CSV, so no quoting suits both."""
    text = " ".join(re.sub("[|\0]", " ", text).split())
    return re.sub(r'(?<![^\s(\[])"', "“", text).replace('"', "”") if text.startswith('"') else text


def _write_list(folder: OutputFolder, name: str, rows: Iterable[tuple[str, ...]]) -> None:
    folder.write(name, "".join("|".join(row) + "\n" for row in rows).encode(), is_list=True)


def _draft_wav(folder: OutputFolder, samples: Samples) -> _Wav:
    if samples.length > _MOST_SAMPLES:
        raise ClipError("too long", "its audio is over the 4 GiB that a WAV file holds")
    peak = max((float(np.abs(piece).max(initial=0)) for piece in samples.pieces()), default=0)
    scale, draft = _FULL_SCALE / max(1.0, peak), folder.draft()  # turned down, where it would be clipped
    with draft.open("wb") as file, wave.open(file, "wb") as wav:
        wav.setparams((1, 2, samples.rate, samples.length, "NONE", ""))
        for piece in samples.pieces():
            wav.writeframesraw(np.minimum(np.rint(piece * scale), _FULL_SCALE - 1).astype(np.int16).tobytes())
    return draft, samples.rate
