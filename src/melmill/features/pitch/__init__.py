"""Fundamental frequency."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from melmill.audio.samples import as_samples
from melmill.features.contract import Grid
from melmill.features.pitch.settings import Tracking
from melmill.features.pitch.stream import PitchStream, check, hop_frames
from melmill.features.settings import with_settings


def pitch(
    samples: ArrayLike,
    rate: int,
    hop_length: int = 160,
    *,
    fmin: float | None = None,
    fmax: float | None = None,
    log: bool = False,
    interpolate: bool = False,
    method: str = "autocorrelation",
    f0_interval: float = 0.005,
    uv_interval: float = 0.01,
    uv_cost: float = 0.9,
) -> np.ndarray:
    """Track the pitch of speech or singing.

    Parameters
    ----------
    samples : np.ndarray [shape=(n,)]
        Mono audio as floats, with full scale at 1.
    rate : int
        Its sample rate in Hz.
    hop_length : int > 0
        Samples from one value to the next. Value ``t`` is centred on sample ``t * hop_length``.
    fmin, fmax : float in [20, 4000]
        The lowest and highest pitch looked for, in Hz. By default 45 and 1100; for REAPER, 40 and 500.
    log : bool
        Give ln(Hz). Unvoiced frames stay 0.
    interpolate : bool
        Fill unvoiced frames along straight lines in log frequency, and hold the first and last voiced value out to the
        ends. A clip with no voiced frame stays all 0.
    method : "autocorrelation" or "reaper"
        melmill's own tracker, or REAPER in whole Hz as Daft-Exprt reads it (needs the ``reaper`` extra).
    f0_interval, uv_interval : float in [0.001, 0.1]
        For REAPER, the seconds between its frames, and between the pulses that it supposes in unvoiced sound.
    uv_cost : float in [0, 100]
        For REAPER, the cost of calling sound unvoiced.

    Returns
    -------
    np.ndarray [shape=(1 + n // hop_length,), dtype=float32]
        Hz, and 0 where unvoiced. Empty if there are no samples.

    Examples
    --------
    >>> samples, rate = melmill.load("talk.wav", sample_rate=16000)
    >>> hz = melmill.pitch(samples, rate, hop_length=160)
    >>> np.median(hz[hz > 0])
    """
    given = {"method": method, "fmin": fmin, "fmax": fmax, "log": log, "interpolate": interpolate}
    given |= {"f0_interval": f0_interval, "uv_interval": uv_interval, "uv_cost": uv_cost}
    settings = with_settings(Tracking(), given | {"sample_rate": rate, "hop_length": hop_length}, "pitch")
    rate, hop_length = settings.sample_rate, settings.hop_length
    check(settings, rate)
    stream = PitchStream(settings, rate, Grid(rate / hop_length), partial(hop_frames, hop_length))
    return stream.whole(as_samples(samples))
