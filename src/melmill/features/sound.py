"""A stored value back to sound."""

import numpy as np

from melmill.features.catalog import is_front_end
from melmill.features.columns import ColumnInfo


def is_audible(info: ColumnInfo) -> bool:
    is_built_in = info.given is not None and (info.feature == "codec" or is_front_end(info.feature))
    return is_built_in or info.layout.kind == "waveform"


def sound_of(value: np.ndarray, info: ColumnInfo, samples: int) -> np.ndarray:
    """`samples` is how many the value was made from."""
    if info.layout.kind == "waveform":
        return np.asarray(value, np.float32)
    if info.feature == "codec":
        from melmill.features.encoders.codec import stored_codec

        sound = stored_codec(info).sound(np.asarray(value))[:samples]
        return np.pad(sound, (0, samples - len(sound)))  # DAC's decoder may fall a few samples short
    from melmill.features.frontend import frontend, inverse

    return inverse.sound_of(value, frontend("mel", **info.settings).definition, samples)
