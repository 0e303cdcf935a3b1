"""Pitch: the best path through each frame's candidates, one of which is that the frame is unvoiced (Boersma 1993)."""

import numpy as np

from melmill.dsp.jit import jit_in_place
from melmill.dsp.pitch_candidates import NEUTRAL_HZ, OCTAVE_COST, Candidates, find_candidates

# A path collects the strength of its candidates, roughly their correlation, once for each STEP, and pays these.
STEP = 0.01  # seconds
JUMP_COST = 0.8  # for each octave between neighbouring frames
SWITCH_COST = 0.35  # between voiced and unvoiced
LOW_COST = 0.12  # the most that a candidate loses for lying far below the rest of the recording
LOW_OCTAVES = (0.4, 0.9)  # below the lower quartile of its pitch: where that cost starts, and where it is whole

# The strength of "unvoiced" rises as a frame gets quieter than the voice around it.
VOICING_THRESHOLD = 0.31
QUIET_DB = 11  # below the loudest voice nearby; from here on it rises
QUIET_COST = 0.035  # for each dB, so that nothing 31 dB below is voiced
FADE = 2  # dB a second by which a loud voice is forgotten, so that a softer one may follow,
FADE_LIMIT = 10  # but by no more dB than this, so that hum in a long pause stays unvoiced
EDGE_COST = 0.06  # for each dB by which the middle of a frame is quieter than all of it, as beside a sound
EDGE_LIMIT = 5  # dB; the middle is also quiet between the pulses of a very low voice
SILENCE_DB = -110  # relative to the largest sample: no more than rounding errors


def track(samples: np.ndarray, rate: float, centres: np.ndarray, fmin: float, fmax: float) -> np.ndarray:
    """Hz at the rising sample positions `centres`, 0 where unvoiced. Memory grows with the samples."""
    found = find_candidates(samples, rate, centres, fmin, fmax)
    times = centres / rate
    steps = (times[-1] - times[0]) / (len(times) - 1) / STEP if len(times) > 1 else 1.0
    octaves = np.log2(found.hz)
    unvoiced = _unvoiced_strength(found, times)
    hz = _best_path(found.hz, octaves, found.strength, unvoiced, steps)
    # Creak and rumble can favour a multiple of the period for a while, so look again, knowing the voice. High
    # candidates cost nothing: a high note has multiples of its period in the usual range, which would then win.
    if len(voiced := np.sort(hz[hz > 0])):
        near, far = LOW_OCTAVES
        lowness = np.clip((np.log2(voiced[len(voiced) // 4]) - near - octaves) / (far - near), 0, 1)
        hz = _best_path(found.hz, octaves, found.strength - LOW_COST * lowness, unvoiced, steps)
    return hz


def _unvoiced_strength(found: Candidates, times: np.ndarray) -> np.ndarray:
    level = 10 * np.log10(found.power + 1e-20)
    bonus = OCTAVE_COST * np.log2(found.hz[0] / NEUTRAL_HZ)
    # A knock or a cough is not periodic, and must not make the voice beside it seem quiet.
    voice = level + 30 * np.log10(np.maximum(found.strength[0] - bonus, 0.01))
    quiet = np.maximum(_loudest_nearby(voice, times) - level - QUIET_DB, 0)
    edge = np.clip(-10 * np.log10(found.core + 1e-20), 0, EDGE_LIMIT)
    # A high candidate's bonus is for choosing the octave. It must not make a whistled s or a ringing formant voiced.
    strength = VOICING_THRESHOLD + QUIET_COST * quiet + np.maximum(EDGE_COST * edge, bonus)
    return np.where(level > SILENCE_DB, strength, 10)


def _loudest_nearby(level: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each frame the highest level of any frame, once it has faded over the time between them."""
    ramp = FADE * times
    earlier = np.maximum.accumulate(level + ramp) - ramp
    later = np.maximum.accumulate((level - ramp)[::-1])[::-1] + ramp
    return np.maximum(np.maximum(earlier, later), level.max() - FADE_LIMIT)


def _best_path(
    hz: np.ndarray, octaves: np.ndarray, strength: np.ndarray, unvoiced: np.ndarray, steps: float
) -> np.ndarray:
    count, frames = hz.shape
    came_from, scores = np.empty((frames, count + 1), np.uint8), np.zeros((2, count + 1))
    out = np.empty(frames, np.float32)
    _search(hz, octaves, strength, unvoiced, JUMP_COST / steps, SWITCH_COST / steps, came_from, scores, out)
    return out


@jit_in_place
def _search(
    hz: np.ndarray,
    octaves: np.ndarray,
    strength: np.ndarray,
    unvoiced: np.ndarray,
    jump_cost: float,
    switch_cost: float,
    came_from: np.ndarray,
    scores: np.ndarray,
    out: np.ndarray,
) -> None:
    """Viterbi's search for the greatest sum of strengths less costs. The state after the candidates is unvoiced."""
    count, frames = hz.shape
    for t in range(frames):
        now, before, earlier = t & 1, ~t & 1, t - 1 if t else 0
        for state in range(count + 1):
            best, source = scores[before, count] - (switch_cost if state < count and t else 0.0), count
            for other in range(count):
                cost = jump_cost * abs(octaves[state, t] - octaves[other, earlier]) if state < count else switch_cost
                score = scores[before, other] - cost
                if score > best:
                    best, source = score, other
            scores[now, state] = best + (strength[state, t] if state < count else unvoiced[t])
            came_from[t, state] = source
    state = count
    for other in range(count):
        if scores[~frames & 1, other] > scores[~frames & 1, state]:
            state = other
    for t in range(frames - 1, -1, -1):
        out[t] = hz[state, t] if state < count else 0
        state = came_from[t, state]
