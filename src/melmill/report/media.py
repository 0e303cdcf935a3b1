"""Sound and pictures as compact data: URLs."""

import base64
import io
from fractions import Fraction

import av
import numpy as np

from melmill.audio.resample import resample
from melmill.report.recordings import Sound

_OPUS_RATE = 48000
_QUANTISER = "5"  # of JPEG, from 2 (finest) to 31
# From the quietest colour to the loudest. Lightness rises all the way, so it reads in grey as well.
_COLOURS = np.array([(8, 8, 20), (44, 20, 92), (122, 34, 124), (202, 66, 102), (248, 142, 84), (254, 244, 188)])
_PALETTE = np.stack(
    [np.interp(np.arange(256), np.linspace(0, 255, len(_COLOURS)), part) for part in _COLOURS.T], axis=1
).astype(np.uint8)


def audio_url(sound: Sound, bit_rate: int) -> str:
    """Opus in WebM, which every current browser plays."""
    samples = np.ascontiguousarray(resample(sound.samples, sound.rate, _OPUS_RATE), np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = _OPUS_RATE, 0
    file = io.BytesIO()
    with av.open(file, "w", format="webm", options={"fflags": "+bitexact"}) as container:
        # Level 1 is several times quicker than the default, and keeps to the transform coder.
        options = {"compression_level": "1", "application": "lowdelay", "vbr": "constrained"}
        stream = container.add_stream("libopus", _OPUS_RATE, options, layout="mono", format="flt", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return _url("audio/webm", file.getvalue())


def picture_url(shades: np.ndarray) -> str:
    """A JPEG of (columns, bands) values from 0 to 1, with the first band at the bottom."""
    pixels = _PALETTE[np.round(255 * np.clip(shades.T[::-1], 0, 1)).astype(np.uint8)]
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, "yuvj420p"
    encoder.time_base, encoder.thread_count = Fraction(1), 1
    encoder.options = {"qmin": _QUANTISER, "qmax": _QUANTISER, "flags": "+bitexact"}
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    return _url("image/jpeg", b"".join(map(bytes, packets)))


def _url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
