"""A model's front end, read from the settings that transformers saved beside it. Neither that nor torch is imported."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from melmill.errors import SettingError
from melmill.extras import require
from melmill.features.encoders.checkpoint import read_json
from melmill.features.frontend.definition import Definition
from melmill.features.frontend.extractor import FrontEnd
from melmill.features.frontend.hub_extractors import EXTRACTORS, WAVEFORM_MODELS, Extractor
from melmill.features.frontend.hub_processors import BY_MODEL_TYPE, Unlike, as_called
from melmill.features.frontend.presets import PRESETS
from melmill.features.request import spell
from melmill.files import user_path

_PROCESSOR, _PREPROCESSOR = "processor_config.json", "preprocessor_config.json"
_CONFIG = "config.json"
_FILES = _PROCESSOR, _PREPROCESSOR, _CONFIG
_LABELS = {"feature_extractor_type", "processor_class", "auto_map", "transformers_version"}
# A model that also sees keeps its image processor's settings in the same file.
_IMAGE_KEYS = {
    *("crop_size", "data_format", "default_to_square", "device", "disable_grouping", "do_center_crop"),
    *("do_convert_rgb", "do_normalize", "do_pad", "do_rescale", "do_resize", "dynamic_hd", "image_mean"),
    *("image_processor_type", "image_seq_length", "image_std", "input_data_format", "max_pixels", "merge_size"),
    *("min_pixels", "pad_size", "patch_size", "resample", "rescale_factor", "return_tensors", "size"),
    "temporal_patch_size",
}


def read_model(name: str) -> FrontEnd:
    """The front end of a model: its folder, or "hf:" and its folder or its name on the Hugging Face hub.

    Raises
    ------
    SettingError
        If the model cannot be found, or has an extractor or a setting that melmill cannot reproduce.
    """
    model = name.removeprefix("hf:").strip()
    if not model:
        raise SettingError("hf: needs a model's name or folder, as in hf:openai/whisper-small")
    folder = user_path(model)
    if folder.is_file():
        raise SettingError(f"{model} is a file; name the model's folder, which holds {_PREPROCESSOR}")
    if folder.is_dir():
        files = {file: folder / file for file in _FILES if (folder / file).exists()}
    elif name.startswith("hf:"):
        files = _fetch(model)
    else:
        raise SettingError(f"the model folder {model} does not exist")
    try:
        settings, processor = _read_settings(files)
        return FrontEnd(translate(settings, processor), settings)
    except SettingError as error:
        raise SettingError(f"{name}: {error}") from None


@cache
def _fetch(model: str) -> dict[str, Path]:
    """The model's current settings files in the hub's cache or, offline, the last ones fetched."""
    require("hub", f"Reading hf:{model}, which is not a folder,")
    from huggingface_hub import errors, hf_hub_download

    files = {}
    try:
        for file in _FILES:
            try:
                files[file] = Path(hf_hub_download(model, file))
            except errors.RemoteEntryNotFoundError:
                pass
            except errors.LocalEntryNotFoundError:  # offline, a file that the model lacks looks the same
                if file == _PREPROCESSOR and not files:
                    raise
    except errors.HFValidationError:
        raise SettingError(f"{model} is neither a folder nor a name on the hub, such as openai/whisper-small") from None
    except Exception as error:  # the hub's client lets through the errors of whichever HTTP library it uses
        problem = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SettingError(
            f"{model} is not a folder, and its {file} cannot be fetched from the Hugging Face hub ({problem}); check"
            " the name and the connection, and log in with `hf auth login` if the model is gated"
        ) from None
    return files


def _read_settings(files: dict[str, Path]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The extractor's settings and the processor's. As in transformers, those nested in the processor's come first."""
    processor = read_json(files[_PROCESSOR]) if _PROCESSOR in files else {}
    settings = processor.get("feature_extractor", processor.get("audio_processor"))
    if settings is None and _PREPROCESSOR in files:
        settings = read_json(files[_PREPROCESSOR])
    if not isinstance(settings, dict):
        raise SettingError(
            f"there is no {_PREPROCESSOR}, and no feature extractor in a {_PROCESSOR}; name a speech model whose"
            " processor was saved with it, or use a preset"
        )
    name = processor.get("processor_class") or settings.get("processor_class")
    if not (name and "feature_extractor_type" in settings) and _CONFIG in files:
        config = read_json(files[_CONFIG])
        name = name or config.get("processor_class") or BY_MODEL_TYPE.get(str(config.get("model_type")))
        if str(config.get("model_type")) in WAVEFORM_MODELS:
            settings = {"feature_extractor_type": "Wav2Vec2FeatureExtractor"} | settings
    return settings, processor | {"processor_class": name}


def translate(settings: dict[str, Any], processor: dict[str, Any]) -> Definition:
    """The definition of an extractor with these saved settings, as a processor with those calls it."""
    kind = _extractor_kind(settings)
    name, fields = settings["feature_extractor_type"], kind.__struct_fields__
    harmless = _LABELS | kind.unused | (_IMAGE_KEYS if "image_processor_type" in settings else set())
    if strange := [key for key in settings if key not in fields and key not in harmless]:
        raise SettingError(
            f"melmill does not know what {name} does with {', '.join(strange)}; if nothing, remove"
            f" {'them' if strange[1:] else 'it'} from a copy of the model's settings"
        )
    try:
        extractor = msgspec.convert(settings, kind, strict=False)
        if refused := list(extractor.refusals()):
            raise SettingError("; ".join(refused))
        definition = extractor.definition()
        if caller := processor.get("processor_class"):
            definition = as_called(definition, str(caller), processor)
        definition = FrontEnd(definition).definition
    except Unlike as unlike:
        why, nearest, what = unlike.args
        raise SettingError(f"{caller} {why}; {what} is -f {_spelled(nearest)}") from None
    except (msgspec.ValidationError, SettingError) as error:
        raise SettingError(f"melmill cannot reproduce this {name}: {error}") from None
    if dither := getattr(extractor, "dither", 0):
        same = _spelled(definition)
        raise SettingError(
            f"dither={dither:g} adds random noise, which cannot be reproduced; without it, this front end is {same}"
        )
    return definition


def _spelled(definition: Definition) -> str:
    """The definition as the preset that needs the fewest settings."""
    ways = {name: definition.changes_from(preset.definition) for name, preset in PRESETS.items()}
    return spell(*min(ways.items(), key=lambda way: len(way[1])))


def _extractor_kind(settings: dict[str, Any]) -> type[Extractor]:
    name, code = settings.get("feature_extractor_type"), settings.get("auto_map")
    if not isinstance(name, str):
        raise SettingError("its settings name no feature_extractor_type; add that or use a preset")
    if isinstance(code, dict) and "AutoFeatureExtractor" in code:
        raise SettingError(
            f"auto_map takes {name} from the model's own code, which melmill never runs; `melmill identify` can find"
            " the front end from an array that it made"
        )
    if name not in EXTRACTORS:
        raise SettingError(f"melmill cannot reproduce {name}; it reads {', '.join(EXTRACTORS)}")
    return EXTRACTORS[name]
