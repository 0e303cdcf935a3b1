"""Running ONNX models."""

import os
from pathlib import Path
from typing import Any

from melmill.errors import SettingError


def session(model: Path | bytes) -> Any:
    """A model that runs on the thread that calls it, since the build's workers already fill the cores."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it reports to its makers unless told before its import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        name = model if isinstance(model, Path) else "the model"
        raise SettingError(f"{name} is damaged or no ONNX model ({type(error).__name__}); fetch it again") from None
