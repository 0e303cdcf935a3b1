"""Faults that show only in the samples."""

import math

from melmill.audio.channels import surround_gains
from melmill.audio.layouts import Layout
from melmill.errors import ClipError

_CANCELLING = 0.1  # the mix's power, as a share of what it would be if the channels were unrelated: 10 dB down
_ONE_STEP = 2**-30  # the power of one step of 16-bit audio


def check_samples(frames: int, energy: float, channel_energies: list[float], layout: Layout | None) -> None:
    """Refuse audio that is empty, not finite, or lost in the downmix.

    `energy` is the mono signal's sum of squares, and `channel_energies` those of the channels mixed into it.
    """
    if not frames:
        raise ClipError("empty", "the file holds no samples; replace or remove it")
    if not math.isfinite(energy + sum(channel_energies)):
        raise ClipError("not finite", "some samples are NaN, infinite or too large to square; make the file again")
    if not channel_energies:
        return
    gains = surround_gains(layout) or [1 / len(channel_energies) for _ in channel_energies]
    unrelated = sum(gain**2 * part for gain, part in zip(gains, channel_energies, strict=False))
    if energy < _CANCELLING * unrelated and unrelated > _ONE_STEP * frames:
        raise ClipError(
            "channels cancel",
            "they are out of phase, so their mix is nearly silent; pick one with the `channel` setting"
            " (channel=0 in Python or on a feature, --channel 0 on the command line)",
        )
