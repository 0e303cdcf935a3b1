"""Optional dependencies, checked before any work starts."""

from importlib.util import find_spec
from pathlib import Path

from melmill.errors import MissingExtraError

_MODULES = {
    "torch": ["torch"],
    "encoders": ["torch", "transformers"],
    "speech": ["safetensors", "silero_vad"],
    "trainer": ["torch", "transformers", "accelerate"],
    "hub": ["huggingface_hub"],
    "s3": ["s3fs"],
    "gcs": ["gcsfs"],
    "review": ["bottle", "waitress"],
    "transcript": ["ctranslate2", "huggingface_hub", "ml_dtypes", "rapidfuzz", "safetensors"],
    "dask": ["distributed"],
    "reaper": ["pyreaper", "pkg_resources"],
    "espeak": ["espeakng_loader"],
    "quality": ["speechmos", "onnx", "onnxruntime"],
    "speaker": ["torch", "transformers", "resemblyzer", "_webrtcvad"],
}


def require(extra: str, purpose: str) -> None:
    """Raise, with the install command, unless `extra` is installed. Imports nothing."""
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        raise MissingExtraError(
            f"{purpose} needs {' and '.join(missing)}. In a clone of melmill run: pip install '.[{extra}]'"
            f" (or, from its git URL: pip install 'melmill[{extra}] @ git+URL')"
        )


def package_file(package: str, name: str) -> Path:
    """A data file of an installed package, which is not imported."""
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / name
