"""soxr's high quality filter, measured from the library, in the forms that our own kernels take."""

from functools import lru_cache

import numpy as np
import soxr

from melmill import dsp

_REACH = 100  # samples at the lower rate on each side, beyond which soxr's response is only its rounding noise
_MOST_PHASES = 441  # the most of any usual step; with thousands, soxr's timing drifts from the exact ratio
_NOISE = 1e-6  # above that noise at full scale
_MARGIN = 16  # output samples in which an onset that has fallen to that dies away


def _response(inputs: int, outputs: int) -> np.ndarray:
    """To an impulse at every phase. soxr's stages add up to this one filter.

    The weight of input i in output j is at |i * outputs - j * inputs|.
    """
    side = -(-_REACH * max(inputs, outputs) // inputs)  # in output samples
    reach = side * inputs
    spacing = inputs * (2 * reach // (inputs * outputs) + 1) + 1  # one more than whole periods, and clear of the last
    positions = spacing * np.arange(1, 1 + inputs * -(-256 // inputs))
    impulses = np.zeros(positions[-1] + spacing, np.float32)
    impulses[positions] = 1
    heard = soxr.resample(impulses, inputs, outputs, quality="HQ")
    near = (positions * outputs // inputs)[:, None] + np.arange(1 - side, 1 + side)
    distances = np.abs(positions[:, None] * outputs - near * inputs).ravel()
    # Both sides, and repeats of a phase, measure the same weight; their mean has less of soxr's rounding noise.
    return np.bincount(distances, heard[near].ravel()) / np.bincount(distances)


@lru_cache(maxsize=64)
def soxr_filter(inputs: int, outputs: int) -> "dsp.resample.Filter":
    response = _response(inputs, outputs)
    return dsp.resample.make_filter(
        inputs, outputs, len(response), lambda i, j: response[abs(i * outputs - j * inputs)]
    )


@lru_cache(maxsize=16)
def soxr_plan(inputs: int, outputs: int) -> "tuple[dsp.decimate.Plan, np.ndarray] | None":
    """With its onset, if the kernel suits the ratio."""
    if outputs > _MOST_PHASES or not dsp.decimate.suits(inputs, outputs):
        return None
    return dsp.decimate.make_plan(inputs, outputs, _response(inputs, outputs)), _onset(inputs, outputs)


def _onset(inputs: int, outputs: int) -> np.ndarray:
    """Weights (outputs, inputs) for the very start, which differs: each of soxr's stages drops what precedes it."""
    periods = -(-_REACH // outputs)
    noises = np.random.default_rng(0).uniform(-1, 1, (3 * periods * inputs, 16)).astype(np.float32)
    noises[: periods * inputs] = 0
    early, late = (soxr.resample(each, inputs, outputs, "HQ") for each in (noises[periods * inputs :], noises))
    differing = np.flatnonzero(np.abs(early - late[periods * outputs :]).max(axis=1) > _NOISE)
    if not len(differing):
        return np.empty((0, 0), np.float32)
    rows = min(differing[-1] + _MARGIN, _REACH)
    columns = (rows + _REACH) * inputs // outputs
    return np.ascontiguousarray(soxr.resample(np.eye(columns, dtype=np.float32), inputs, outputs, "HQ")[:rows])
