"""Bundles for voice conversion: one .pt file per clip, holding its five streams, each at its own rate."""

import io
import logging
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from melmill.errors import ClipError, SettingError
from melmill.export import Exported
from melmill.export.clips import each_clip, with_only
from melmill.export.folder import OutputFolder
from melmill.extras import require
from melmill.files import below
from melmill.store.view import Store

_KINDS = {"mel": "frames", "ppg": "frames", "hubert": "frames", "f0": "pitch", "spk": "vector"}
_NOBODY = "unknown"  # the folder of cut clips that have no speaker, and no folder in their ids
_ENCODERS = ("hubert", "spk")  # features whose networks are not the ones that whisper-vits-svc runs

_log = logging.getLogger("melmill")


def for_trainer(store: Store) -> Store:
    """A trainer takes every bundle that it finds."""
    return store.take(store.for_training)


def export(
    store: Store,
    folder: OutputFolder,
    split: str,
    *,
    mel: str = "mel",
    ppg: str = "ppg",
    hubert: str = "hubert",
    f0: str = "f0",
    spk: str | None = "spk",
) -> Exported:
    """Write `<speaker>/<id>.pt` for each clip, and each speaker's mean embedding as `singer/<speaker>.spk.npy`.

    The settings name the column that fills each entry. Without `spk` there is no such entry, and no means.
    """
    require("torch", "writing .pt bundles")
    if spk == "spk" and spk not in store.features:
        _log.warning("There is no column spk, so the bundles have none; name another with --set spk=COLUMN.")
        spk = None
    columns = {"mel": mel, "ppg": ppg, "hubert": hubert, "f0": f0} | ({"spk": spk} if spk else {})
    _check_columns(store, columns)
    is_log, names = bool(store.features[f0].facts.get("log")), _names(store)
    owners: dict[str, int] = {}

    def write_clip(position: int) -> bool:
        path = below(folder.root, name := names[position])
        if name in owners:
            raise ClipError("same file name", f"{path} is the bundle of {store.ids[owners[name]]}; change one id")
        changed = folder.write(name, _bundle(store[position], columns, is_log))
        owners[name] = position
        return changed

    result = each_clip(with_only(store, *columns.values()), folder, write_clip)
    bundled = store.take(list(owners.values()))
    if spk:
        _write_means(bundled, spk, folder)
    if made := [key for key, column in columns.items() if store.features[column].feature in _ENCODERS]:
        _log.warning(
            "These bundles are for training a new model. whisper-vits-svc's pretrained ones expect its own extractors'"
            " %s, even where the width is the same; for those, run its extractors and melmill svc-pack.",
            " and ".join(made),
        )
    if silent := bundled.select(flags="silent").ids:
        _log.warning("Silent clips were packed like the rest: %s", ", ".join(silent))
    if strangers := folder.strangers("**/*.pt"):
        _log.warning(
            "Bundles that are not from these clips were left alone: %d, such as %s.", len(strangers), strangers[0]
        )
    return result


def _names(store: Store) -> list[str]:
    """Each clip's file, directly in its speaker's folder, since trainers look for `*/*.pt`."""

    def name(id: str, speaker: str | None, short: bool) -> str:
        if speaker is None and not store.index.head.cut:
            return f"{id}.pt"
        if speaker is None:
            speaker = id.partition("/")[0] if "/" in id else _NOBODY
        rest = f"/{id}".partition(f"/{speaker}/")[2] if short else ""
        return f"{speaker.replace('/', '_')}/{(rest or id.removeprefix(f'{speaker}/')).replace('/', '_')}.pt"

    clips = list(zip(store.ids, store.speakers, strict=True))
    uses = Counter(name(*clip, short=True) for clip in clips)
    return [name(*clip, short=uses[name(*clip, short=True)] == 1) for clip in clips]


def _check_columns(store: Store, columns: Mapping[str, str]) -> None:
    for key, column in columns.items():
        if column not in store.features:
            raise SettingError(
                f"a bundle needs {key}, but {store.path} has no column {column!r} (it has {', '.join(store.features)});"
                f" build with --recipe svc, or name another with --set {key}=COLUMN"
            )
        if (kind := store.features[column].layout.kind) != _KINDS[key]:
            raise SettingError(
                f"a bundle's {key} must be of kind {_KINDS[key]}, but {column} is of kind {kind};"
                f" import it with kind={_KINDS[key]}, or name another with --set {key}=COLUMN"
            )


def _bundle(clip: Mapping[str, Any], columns: Mapping[str, str], is_log: bool) -> bytes:
    import torch

    # Copies, because torch.save writes a tensor's whole storage.
    arrays = {key: np.array(clip[column], np.float32, order="C") for key, column in columns.items()}
    if not is_log:
        arrays["f0"] = np.log(np.maximum(arrays["f0"], 1), dtype=np.float64).astype(np.float32)
    # Saved to a buffer, equal tensors give equal bytes, and so a bundle can be checked against its file.
    buffer = io.BytesIO()
    torch.save({key: torch.from_numpy(array) for key, array in arrays.items()}, buffer)
    return buffer.getvalue()


def _write_means(store: Store, column: str, folder: OutputFolder) -> None:
    if nameless := store.speakers.count(None):
        _log.warning(
            "Clips with no speaker are in no singer's mean: %d. Keep each singer's recordings in a folder of"
            " their name, below the one that you build from; --cut speech also needs folder_speakers=true.",
            nameless,
        )
    for speaker, moments in store.statistics(column).speakers.items():
        if speaker is not None:
            np.save(buffer := io.BytesIO(), moments.mean.astype(np.float32))
            try:
                below(folder.root, name := f"singer/{speaker.replace('/', '_')}.spk.npy")
                folder.write(name, buffer.getvalue())
            except ClipError as error:
                _log.warning("No mean was written for a speaker: %s", error.detail)
