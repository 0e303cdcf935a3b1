"""All that Daft-Exprt's trainer reads: six files a clip, the lists of clips, and their statistics."""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from melmill.errors import ClipError, SettingError, StoreError
from melmill.export import Exported
from melmill.export.clips import each_clip, number_speakers, published_speakers, with_only
from melmill.export.folder import OutputFolder
from melmill.features.frontend.presets import PRESETS
from melmill.features.pitch.settings import REAPER_SETTINGS, Tracking
from melmill.features.prosody.averages import symbol_means
from melmill.features.settings import recorded
from melmill.files import below
from melmill.store.split import VALIDATION
from melmill.store.view import Store

_MEL_KEYS = {
    "sample_rate": "sampling_rate",
    "n_fft": "filter_length",
    "hop_length": "hop_length",
    "n_mels": "n_mel_channels",
    "fmin": "mel_fmin",
    "fmax": "mel_fmax",
    "center": "centered",
    "floor": "min_clipping",
}
_FREE = {*_MEL_KEYS, "resampler"}  # the mel's settings that may differ from the preset
_EXTENSIONS = (".markers", ".frames_nrg", ".frames_f0", ".symbols_nrg", ".npy", ".symbols_f0")
_REBUILD = "build it with --recipe daft-exprt or --recipe prosody"

_Entry = tuple[Path, str, int]  # a line of a list: the speaker's folder, the clip's name, the speaker's id


class _Columns(msgspec.Struct):
    mel: str
    alignment: str
    durations: str
    symbols: str
    energy: str
    pitch: str


def for_trainer(store: Store) -> Store:
    """Its lists have no place for test clips."""
    return store.take(store.for_training | np.array([split == VALIDATION for split in store.splits]))


def export(
    store: Store,
    folder: OutputFolder,
    split: str,
    *,
    validation: Annotated[float, msgspec.Meta(ge=1e-6, le=50)] = 0.1,
    language: Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,64}\Z")] = "english",
) -> Exported:
    """Write `features/<speaker>/`, the two lists, stats.json and speakers.json.

    `validation` is the percentage of each speaker's clips that is held out, unless the corpus has such clips itself.
    """
    columns = _find_columns(store)
    config = _json(_config(store, columns, language))
    if any(character in str(folder.root) for character in "|\n\r"):
        raise SettingError(
            f"Daft-Exprt's lists cannot name a folder with a bar or a line break: {folder.root}; choose another"
        )
    result, speakers = _write_clips(with_only(store, *msgspec.structs.astuple(columns)), columns, folder)
    if not folder.has_ledger:
        _take_over(folder, language, store, speakers)
    ids = number_speakers(folder, "speakers.json", speakers)
    own = [split == VALIDATION for split in store.splits]
    is_split = any(own) and not all(own)
    training: list[_Entry] = []
    held_out: list[_Entry] = []
    described: list[_Entry] = []
    for speaker, clips in speakers.items():
        texts = (" ".join((store[position]["text"] or "").replace("|", " ").split()) for position in clips.values())
        folder.write(f"features/{speaker}/metadata.csv", _lines(map("|".join, zip(clips, texts, strict=True))))
        folder.write(f"features/{speaker}/config.json", config)
        chosen = {name for name in clips if own[clips[name]]} if is_split else _for_validation(list(clips), validation)
        entries = [(folder.root / "features" / speaker, name, ids[speaker]) for name in clips]
        trained = [entry for entry in entries if entry[1] not in chosen]
        training += trained
        held_out += [entry for entry in entries if entry[1] in chosen]
        described += trained or entries  # the trainer looks up every speaker, even one that it only validates on
    folder.write("stats.json", _json(_statistics(described, folder)))
    for kind, entries in ("validation", held_out), ("train", training):
        folder.write(f"{kind}_{language}.txt", _lines("{}|{}|{}".format(*entry) for entry in entries), is_list=True)
    return result


def _take_over(folder: OutputFolder, language: str, store: Store, written: dict[str, dict[str, int]]) -> None:
    """An export that kept no ledger has lists of its files. Daft-Exprt's own lack speakers.json and `pitch_method`."""
    speakers = {str(id): speaker for speaker, id in published_speakers(folder.root / "speakers.json").items()}
    lists, clips = [f"{kind}_{language}.txt" for kind in ("train", "validation")], []
    names = {"stats.json", "speakers.json", *lists}
    with suppress(OSError, ValueError, KeyError, ClipError):
        for line in b"".join((folder.root / name).read_bytes() for name in lists).splitlines():
            _, name, id = line.decode(errors="surrogateescape").split("|")
            below(folder.root, stem := f"features/{(speaker := speakers[id])}/{name}")
            names |= {stem + extension for extension in _EXTENSIONS}
            position = written.get(speaker, {}).get(name)
            clips.append(f"{speaker}/{name}" if position is None else store.ids[position])
        homes = [f"features/{speaker}" for speaker in speakers.values()]
        names |= {f"{home}/{name}" for home in homes for name in ("metadata.csv", "config.json")}
        if clips and all(b"pitch_method" in below(folder.root, f"{home}/config.json").read_bytes() for home in homes):
            folder.take_over(names, {"clips": clips})


def _find_columns(store: Store) -> _Columns:
    """The columns of one feature set, whatever they are called. Where there are several, the usual names win."""

    def find(feature: str, **settings: str) -> str:
        found = [
            name
            for name, info in store.features.items()
            if info.feature == feature and settings.items() <= info.settings.items()
        ]
        if feature in found or len(found) == 1:
            return feature if feature in found else found[0]
        wanted = ":".join([feature, *map("=".join, settings.items())])
        problem = f"several columns of {wanted} ({', '.join(found)})" if found else f"no {wanted}"
        raise StoreError(f"{store.path} has {problem}; {_REBUILD}")

    durations = find("durations")
    mel, alignment = (store.features[durations].settings[key] for key in ("grid", "alignment"))
    if missing := {mel, alignment} - store.features.keys():
        raise StoreError(f"{min(missing)} is not among the chosen features, and the export needs it")
    symbols = find("symbols", alignment=alignment)
    return _Columns(mel, alignment, durations, symbols, find("energy", grid=mel), find("pitch", grid=mel))


def _config(store: Store, columns: _Columns, language: str) -> dict[str, Any]:
    """The settings under Daft-Exprt's names. A mel that they cannot describe is refused."""
    mel, pitch = store.features[columns.mel], store.features[columns.pitch]
    fixed = recorded(PRESETS["daft-exprt"].definition)
    other = [key for key, value in fixed.items() if key not in _FREE and mel.settings.get(key) != value]
    if other or mel.audio is None or mel.audio.trim not in (None, columns.alignment):
        raise StoreError(f"{columns.mel} is not Daft-Exprt's mel (see {', '.join(other[:3]) or 'trim'}); {_REBUILD}")
    config = {theirs: mel.settings[ours] for ours, theirs in _MEL_KEYS.items()}
    if config["filter_length"] % config["hop_length"]:
        raise StoreError(f"Daft-Exprt needs {columns.mel}'s n_fft to be a multiple of its hop_length; {_REBUILD}")
    config |= {
        "mel_fmax": config["mel_fmax"] or config["sampling_rate"] / 2,
        "min_f0": pitch.facts["fmin"],
        "max_f0": pitch.facts["fmax"],
        **{name: pitch.settings.get(name, getattr(Tracking(), name)) for name in REAPER_SETTINGS},
        "order": 1,  # Daft-Exprt compares these two, and does not use them
        "cutoff": 25,
        "language": language,
        "symbols": store.features[columns.symbols].facts["symbols"],
        "minimum_wav_duration": round(1000 * store.features[columns.alignment].settings["min_seconds"]),
        "pitch_method": pitch.settings["method"],
    }
    return {key: int(value) if isinstance(value, float) and value % 1 == 0 else value for key, value in config.items()}


def _write_clips(store: Store, columns: _Columns, folder: OutputFolder) -> tuple[Exported, dict[str, dict[str, int]]]:
    """Also returns the speakers in order, each with the positions of the clips that were written, by name."""
    speakers = [speaker or store.source.name for speaker in store.speakers]
    uses = Counter(zip(speakers, (id.rpartition("/")[2] for id in store.ids), strict=True))
    written: dict[str, dict[str, int]] = {speaker: {} for speaker in sorted(set(speakers))}

    def write_clip(position: int) -> bool:
        id, speaker = store.ids[position], speakers[position]
        name = id.rpartition("/")[2]
        name = name if uses[speaker, name] == 1 else id.removeprefix(f"{speaker}/").replace("/", "_")
        if name in written[speaker] or any(character in speaker + name for character in "|\n\r"):
            raise ClipError(
                "unusable name", f"{speaker + '/' + name!r} is taken, or has a bar or a line break; rename the clip"
            )
        below(folder.root / "features", f"{speaker}/{name}.symbols_nrg")
        files = _clip_files(store, columns, store[position]).items()
        changed = [folder.write(f"features/{speaker}/{name}{extension}", data) for extension, data in files]
        written[speaker][name] = position
        return any(changed)

    result = each_clip(store, folder, write_clip)
    return result, {speaker: clips for speaker, clips in written.items() if clips}


def _clip_files(store: Store, columns: _Columns, clip: Mapping[str, Any]) -> dict[str, bytes]:
    alignment, durations, energy, pitch = (
        clip[name] for name in (columns.alignment, columns.durations, columns.energy, columns.pitch)
    )
    if not store.features[columns.pitch].facts["log"]:
        pitch = np.log(pitch, out=np.zeros_like(pitch), where=pitch > 0)
    times = np.array([alignment["starts"], alignment["ends"]])
    if (audio := store.features[columns.mel].audio) and audio.trim:
        times = np.clip(times, alignment["start"], alignment["end"]) - alignment["start"]
    rows = zip(
        *times.tolist(), durations, *(alignment[key] for key in ("symbols", "words", "word_indices")), strict=True
    )
    np.save(mel := io.BytesIO(), np.ascontiguousarray(clip[columns.mel].T))
    # Daft-Exprt lists a clip that has a .npy, and takes .symbols_f0 to mean that it is finished, so those come last.
    return {
        ".markers": _lines("{:.3f}\t{:.3f}\t{}\t{}\t{}\t{}".format(*row) for row in rows),
        ".frames_nrg": _reals(energy),
        ".frames_f0": _reals(pitch),
        ".symbols_nrg": _reals(symbol_means(energy, durations, skip_zeros=False)),
        ".npy": mel.getvalue(),
        ".symbols_f0": _reals(symbol_means(pitch, durations, skip_zeros=True)),
    }


def _for_validation(names: list[str], percentage: float) -> set[str]:
    """Every so many clips, or else the last. A speaker's only clip is for training, which needs its statistics."""
    every = int(100 / percentage)
    return set(names[every - 1 :: every] or names[1:][-1:])


def _statistics(entries: list[_Entry], output: OutputFolder) -> dict[str, Any]:
    """Taken from the rounded text, which is what the trainer standardises. Counting equal values bounds the memory."""
    values: dict[tuple[str, str], Counter[float]] = defaultdict(Counter)
    lengths: dict[str, Counter[float]] = defaultdict(Counter)
    for folder, name, id in entries:
        for key, extension in (("energy", "nrg"), ("pitch", "f0")):
            numbers = map(float, output.current(folder / f"{name}.symbols_{extension}").read_bytes().split())
            values[f"spk {id}", key].update(filter(None, numbers))
        for line in output.current(folder / f"{name}.markers").read_bytes().splitlines():
            begin, end, _, symbol, *_ = line.decode().split("\t")
            lengths[symbol][float(end) - float(begin)] += 1
    stats: dict[str, Any] = defaultdict(dict)
    for (speaker, key), counts in values.items():
        moments = _moments(counts)
        stats[speaker][key] = moments | {"std": moments["std"] or 1.0}  # the trainer divides by it
    stats["symbols"] = {
        symbol: {f"dur_{key}": value for key, value in _moments(counts).items()} for symbol, counts in lengths.items()
    }
    return stats


def _moments(counts: Counter[float]) -> dict[str, float]:
    if len(counts) < 2:
        return dict.fromkeys(("min", "max", "mean"), min(counts, default=0.0)) | {"std": 0.0}
    values, weights = np.array(list(counts.items())).T
    mean = np.average(values, weights=weights)
    deviation = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    return {"min": values.min(), "max": values.max(), "mean": mean, "std": deviation}


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def _reals(values: np.ndarray) -> bytes:
    return (b"%.3f\n" * len(values)) % tuple(values.tolist())


def _json(value: Any) -> bytes:
    return json.dumps(value, indent=4, sort_keys=True).encode() + b"\n"
