"""Finding a model's files by hub name or folder, and naming them by their content. Nothing here imports torch."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from melmill.errors import SettingError
from melmill.extras import package_file, require
from melmill.files import atomic_file, user_path

RESEMBLYZER = "resemblyzer"  # the name of the model in that package
_SETTINGS = ["config.json", "preprocessor_config.json", "processor_config.json"]
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # in order of preference; either may be split into shards
_PROVENANCE = {"_name_or_path", "transformers_version"}  # entries of config.json that say nothing about the network
_SETTLED_SECONDS = 2  # a file this fresh could change again within the same timestamp


Choices = Sequence[Sequence[str]]  # of each of these lists of files, one will do


class Checkpoint(msgspec.Struct, frozen=True):
    """A model on this machine's disk."""

    name: str  # the hub name, or the folder as an absolute path
    config: dict[str, Any]
    preprocessor: dict[str, Any]  # its feature extractor's settings; empty if it has none
    weights: tuple[Path, ...]
    digest: str  # of the weights and the config, wherever they lie


def find_checkpoint(model: str, formats: Sequence[str] = WEIGHTS, also: Choices = (), advice: str = "") -> Checkpoint:
    """The model in the folder `model` or, failing that, of that name on the Hugging Face hub.

    A hub model is downloaded once. After that the copy in the hub's cache is used, without the network.
    `also` are further files to fetch, where the model has them, and `advice` goes with the notice of a download.
    """
    if model == RESEMBLYZER:
        require("speaker", "the speaker embedding resemblyzer")
        file = package_file(model, "pretrained.pt")
        return Checkpoint(model, {"model_type": model}, {}, (file,), file_digest(file))
    folder = user_path(model)
    if folder.is_dir():
        folder = folder.absolute()
        model = str(folder)
    elif folder.exists():
        raise SettingError(f"the model {model} is a file; name the folder that holds config.json and the weights")
    else:
        folder = _hub_folder(model, formats, also, advice)
    config = read_json(folder / "config.json")
    if not (weights := _weight_files(folder, formats)):
        raise SettingError(f"{folder} lacks {' or '.join(formats)}, or one of its shards; copy the whole model there")
    network = {key: value for key, value in config.items() if key not in _PROVENANCE}
    content = json.dumps([network, [file_digest(path) for path in weights]], sort_keys=True)
    return Checkpoint(model, config, _preprocessor(folder), weights, xxhash.xxh3_128_hexdigest(content.encode()))


def read_json(path: Path) -> dict[str, Any]:
    """One of a model's settings files."""
    try:
        settings = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        problem = error.strerror if isinstance(error, OSError) else error
        raise SettingError(f"cannot read {path} ({problem}); it must be JSON, as save_pretrained writes it") from None
    if not isinstance(settings, dict):
        raise SettingError(f"{path} is not a JSON object; use a model as save_pretrained writes it")
    return settings


def hub_error(kind: str, name: str, error: Exception) -> SettingError:
    """Why the model or tokenizer `name`, which is not a folder, could not be had from the hub either."""
    from huggingface_hub.errors import HFValidationError

    if isinstance(error, HFValidationError):
        return SettingError(f"the {kind} folder {name} does not exist")
    problem = str(error).strip().partition("\n")[0]
    return SettingError(
        f"the {kind} {name} is not a folder and cannot be fetched from the Hugging Face hub ({problem});"
        " check the name and the connection, or give a local folder"
    )


def other_copy_error(name: str) -> SettingError:
    return SettingError(
        f"{name} is not the model that the build started with; give every machine the same copy and build again"
    )


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "melmill"


def file_digest(path: Path) -> str:
    """A hash of a large file's bytes, remembered in the user's cache while its size and times stay the same."""
    try:
        status = path.stat()
        state = f"{path.resolve()} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        note = user_cache() / "digests" / xxhash.xxh3_128_hexdigest(os.fsencode(state))
        with suppress(OSError):
            return note.read_text()
        settled = time.time() - status.st_ctime > _SETTLED_SECONDS
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    except OSError as error:
        raise SettingError(f"cannot read the weights {path}: {error.strerror}") from None
    if settled:
        with suppress(OSError), atomic_file(note) as output:  # a read-only home only costs time
            output.write(digest.encode())
    return digest


def _weight_files(folder: Path, formats: Sequence[str]) -> tuple[Path, ...]:
    """All the files of the preferred format that is whole, or none."""
    for name in formats:
        if (folder / name).is_file():
            return (folder / name,)
        if (index := folder / f"{name}.index.json").is_file():
            shards = [folder / Path(shard).name for shard in set(read_json(index).get("weight_map", {}).values())]
            if shards and all(shard.is_file() for shard in shards):
                return tuple(sorted(shards))
    return ()


def _preprocessor(folder: Path) -> dict[str, Any]:
    # A processor saves its feature extractor's settings inside its own, and those come first.
    if (path := folder / "processor_config.json").is_file() and (nested := read_json(path).get("feature_extractor")):
        return nested
    return read_json(path) if (path := folder / "preprocessor_config.json").is_file() else {}


def _hub_folder(name: str, formats: Sequence[str], also: Choices, advice: str) -> Path:
    import huggingface_hub as hub

    cached = None
    try:
        # Other programs fetch only the files that they need, so a cached model may be partial.
        if isinstance(config := hub.try_to_load_from_cache(name, "config.json"), str):
            cached = Path(config).parent if _weight_files(Path(config).parent, formats) else None
        if cached and (_fetched_note(cached, also).exists() or _has_all(cached, also)):
            return cached
        files = hub.list_repo_files(name)
        weights = next((file for file in formats if file in files or f"{file}.index.json" in files), formats[0])
        shards = [] if weights in files else [f"{weights}.index.json", weights.replace(".", "-*-of-*.")]
        if not cached:
            logging.getLogger("melmill").info(f"Downloading {name} from the Hugging Face hub, once{advice}")
        folder = Path(hub.snapshot_download(name, allow_patterns=[*_SETTINGS, *chain(*also), weights, *shards]))
    except Exception as error:  # the hub's client lets through the errors of whichever HTTP library it uses
        if cached:
            return cached
        raise hub_error("model", name, error) from None
    with suppress(OSError), atomic_file(_fetched_note(folder, also)):
        pass
    return folder


def _has_all(folder: Path, also: Choices) -> bool:
    return bool(_preprocessor(folder)) and all(any((folder / file).exists() for file in files) for files in also)


def _fetched_note(folder: Path, also: Choices) -> Path:
    """It exists if a download left the folder with the files that it has now, so the hub has none that it lacks."""
    state = json.dumps([str(folder), also, sorted(os.listdir(folder))])
    return user_cache() / "fetched" / xxhash.xxh3_128_hexdigest(state.encode())
