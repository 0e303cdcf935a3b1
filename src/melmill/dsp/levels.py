"""What can be learnt of a signal in a few microseconds a second: level, plateaus, bandwidth and rhythm.

Everything is measured at fixed places in time, so the size of the blocks changes little more than rounding.
"""

import numpy as np

from melmill.dsp.jit import inline, jit_in_place
from melmill.dsp.simd import LANES, fma, load, maximum, minimum, select, splat, store, transpose, uninitialised

_CELLS = 50  # a second, in the envelope
_BEATS = 80  # frequencies of the envelope that are followed, from 0.5 Hz up; whole vectors, of which 65 are used
_TURNS = np.exp(2j * np.pi * (0.5 + 0.185 * np.arange(_BEATS)) / _CELLS)
_STEADY = 0.25  # the envelope's deviation over its mean; speech has about 1

_SNIPPETS = 10  # a second, for the spectrum
_SIZE = 256  # samples in a snippet
_BINS = _SIZE // 2
_BATCH = 2 * LANES  # snippets in one complex FFT: half as real parts, half as imaginary
_WINDOW = np.sin(np.pi * (np.arange(_SIZE) + 0.5) / _SIZE) ** 4  # leaks little to distant bins
_ROOTS = np.exp(-2j * np.pi * np.arange(_BINS) / _SIZE)
_PLACES = np.array([int(f"{k:08b}"[::-1], 2) for k in range(_SIZE)])  # where the FFT leaves each bin
_CLIFF = np.float32(10**2.8)  # 28 dB in a third of an octave; voices and rooms fall less, resamplers and codecs more
_EDGE = np.float32(10**1.5)  # the band ends 15 dB down the cliff

_NEAR = 0.999  # of an extreme; a sample this close is at it, which allows for dither
_STEEP = 0.99  # of an extreme; a plateau is three samples reached in one step from below this, as no sine's crest is
_DITHER = 2**-14  # two steps of 16-bit audio

# The kernel's constants, and its state, lie end to end in one array each.
_TABLES = np.concatenate([_WINDOW, _ROOTS.real, _ROOTS.imag, _TURNS.real, _TURNS.imag, range(_BATCH)])
_TABLES = _TABLES.astype(np.float32)
_ROOT, _TURN, _NUMBER = _SIZE, 2 * _SIZE, 2 * _SIZE + 2 * _BEATS
_HIGHS, _LOWS, _CELL, _RHYTHM, _POWER, _CEILING, _WAITING, _WORK, _END = np.cumsum(
    [0, LANES, LANES, LANES, 2 * _BEATS, _BINS, _BINS, _BATCH * _SIZE, _BATCH * _SIZE]
).tolist()
_LEVELS = _CELL + 1  # after the unfinished cell's energy, the sum of the finished cells' levels


class Scan:
    """Measurements of a mono signal so far.

    Attributes
    ----------
    energy
        The sum of squares.
    bandwidth
        Hz at which the spectrum has its steepest lasting fall, or half the rate if there is no cliff.
    rhythm
        64 bits: whether each frequency of the envelope is stronger than the next, which no gain or delay changes.
    """

    count = rhythm = 0
    energy = low = high = bandwidth = 0.0

    def __init__(self, rate: int) -> None:
        self._rate, self._state = rate, uninitialised(_END)
        self._above, self._below = _Extreme(), _Extreme()

    def push(self, samples: np.ndarray) -> None:
        """Take contiguous float32 samples."""
        if not len(samples):
            return
        samples = samples.view()
        samples.setflags(write=False)  # one compiled type serves both kinds of array
        energy, self.high, highs, low, lows, bins, self.rhythm = _scan(
            samples, self.count, self._rate, _TABLES, self._state
        )
        self.count, self.energy, self.low = self.count + len(samples), self.energy + energy, -low
        self.bandwidth = bins * self._rate / _SIZE
        self._above.push(samples, 1, self.high, highs)
        self._below.push(samples, -1, low, lows)

    @property
    def clipped_share(self) -> float:
        """The share of samples at the extremes or beyond full scale, if they form at least three plateaus."""
        above, below = self._above, self._below
        return (above.samples + below.samples) / self.count if above.plateaus + below.plateaus >= 3 else 0.0

    @property
    def steady(self) -> bool:
        """Whether the envelope hardly moves, as in a tone or noise. Its rhythm then tells only its length."""
        squares = (self.energy - self._state.item(_CELL)) * (self.count * _CELLS // self._rate)
        return squares <= (1 + _STEADY**2) * self._state.item(_LEVELS) ** 2


class _Extreme:
    """Counts of what lies at the highest, or the lowest, value so far."""

    level, samples, plateaus = 0.0, 0, 0

    def push(self, samples: np.ndarray, sign: int, extreme: float, lanes: int) -> None:
        """`lanes` have come near the extreme. Fewer than three cannot hold a plateau."""
        level = extreme * _NEAR if extreme * _NEAR < 1 else 1.0
        if level * _NEAR > self.level:
            self.level, self.samples, self.plateaus = level, 0, 0
        if lanes >= 3 and level > 0:
            at, plateaus = _count(samples, np.float32(sign), np.float32(level), np.float32(level * _STEEP - _DITHER))
            self.samples, self.plateaus = self.samples + at, self.plateaus + plateaus


@jit_in_place
def _count(x: np.ndarray, sign: float, level: float, below: float) -> tuple[int, int]:
    """The samples at a level, and the runs of three of them that come straight from `below`."""
    at = plateaus = 0
    for i in range(len(x)):
        at += sign * x[np.uintp(i)] >= level
    for i in range(len(x) - 3 if at >= 3 else 0):
        a, b, c, d = x[np.uintp(i)], x[np.uintp(i + 1)], x[np.uintp(i + 2)], x[np.uintp(i + 3)]
        plateaus += (sign * a < below) & (sign * b >= level) & (sign * c >= level) & (sign * d >= level)
    return at, plateaus


@jit_in_place
def _scan(x: np.ndarray, before: int, rate: int, tables: np.ndarray, state: np.ndarray) -> tuple:
    """Update the state with samples that follow `before` others. Returns their sum of squares, and how things stand.

    It is one function with its own small FFT because that compiles in a fraction of the general transform's time.
    """
    count, total = len(x), 0.0
    for i in range(0 if before else _WAITING):
        state[i] = x[0] if i < _CELL else 0

    # Extremes, energy and envelope, a cell at a time.
    highs, lows = load(state, _HIGHS), load(state, _LOWS)
    start, cell = 0, ((before + 1) * _CELLS - 1) // rate
    while start < count:
        cell += 1
        edge = cell * rate // _CELLS - before
        stop = edge if edge < count else count
        sums, energy = splat(state, 0), 0.0
        while start + LANES <= stop:
            v = load(x, start)
            sums, highs, lows = fma(v, v, sums), maximum(v, highs), minimum(v, lows)
            start += LANES
        while start < stop:
            value = x[np.uintp(start)]
            energy, highs, lows = energy + value * value, maximum(highs, value), minimum(lows, value)
            start += 1
        store(state, _WORK, sums)
        for i in range(_WORK, _WORK + LANES):
            energy += state[i]
        total += energy
        state[_CELL] += energy
        if stop == edge:
            level, state[_CELL] = np.sqrt(state[_CELL]), 0
            state[_LEVELS] += level
            for k in range(0, _BEATS, LANES):
                re, im = load(state, _RHYTHM + k), load(state, _RHYTHM + _BEATS + k)
                cos, sin = load(tables, _TURN + k), load(tables, _TURN + _BEATS + k)
                store(state, _RHYTHM + k, re * cos - im * sin + level)
                store(state, _RHYTHM + _BEATS + k, re * sin + im * cos)
    store(state, _HIGHS, highs)
    store(state, _LOWS, lows)

    # The spectrum of snippets. The last batch is not full, so it counts only until the next block completes it.
    hop = rate // _SNIPPETS if rate >= _SNIPPETS * _SIZE else _SIZE
    complete = (before + count - _SIZE) // hop + 1
    for snippet in range((before - _SIZE) // hop + 1, complete + 1):
        lane, offset = snippet % _BATCH, snippet * hop - before
        for n in range(-offset if offset < 0 else 0, _SIZE if offset + _SIZE < count else count - offset):
            state[np.uintp(_WAITING + lane * _SIZE + n)] = x[np.uintp(offset + n)] * tables[np.uintp(n)]
        if snippet < complete and lane < _BATCH - 1:
            continue
        for square in range(2 * _SIZE // LANES):
            part, n = (square & 1) * LANES, (square >> 1) * LANES
            transpose(state, _WAITING + part * _SIZE + n, _SIZE, state, _WORK + n * _BATCH + part, _BATCH)
        for at in range(0, _BATCH * _SIZE, LANES):  # lanes with no whole snippet hold leftovers
            in_use = load(tables, _NUMBER + at % _BATCH) < lane + (snippet < complete)
            store(state, _WORK + at, select(in_use, load(state, _WORK + at), 0))
        for butterfly in range(8 * _BINS):
            stage, pair = butterfly >> 7, butterfly & 127
            step = pair & (127 >> stage)
            p, root = _WORK + (2 * pair - step) * _BATCH, np.uintp(_ROOT + (step << stage))
            q, c, s = p + (_BINS * _BATCH >> stage), tables[root], tables[root + np.uintp(_BINS)]
            p_re, p_im, q_re, q_im = load(state, p), load(state, p + LANES), load(state, q), load(state, q + LANES)
            store(state, p, p_re + q_re)
            store(state, p + LANES, p_im + q_im)
            store(state, q, (p_re - q_re) * c - (p_im - q_im) * s)
            store(state, q + LANES, (p_re - q_re) * s + (p_im - q_im) * c)
        ceiling = np.float32(1e-20)
        for k in range(_BINS - 1, -1, -1):  # bins k and -k together hold the power of both parts
            p, q = _WORK + _PLACES[k] * _BATCH, _WORK + _PLACES[-k & 255] * _BATCH
            p_re, p_im, q_re, q_im = load(state, p), load(state, p + LANES), load(state, q), load(state, q + LANES)
            store(state, p, p_re * p_re + p_im * p_im + q_re * q_re + q_im * q_im)
            power = state[_POWER + k]
            for i in range(LANES):
                power += state[np.uintp(p + i)]
            if snippet < complete:
                state[_POWER + k] = power
            state[_CEILING + k] = ceiling = power if power > ceiling else ceiling  # the most at or above this bin
    (high, highs), (low, lows) = _extreme(state, _HIGHS, 1.0), _extreme(state, _LOWS, -1.0)
    return total, high, highs, low, lows, _bins(state), _rhythm(state)


@inline
def _extreme(state: np.ndarray, first: int, sign: float) -> tuple[float, int]:
    """The greatest of the lanes' own extremes, and how many of them are near it or beyond full scale."""
    extreme, near = -np.inf, 0
    for i in range(first, first + LANES):
        extreme = sign * state[i] if sign * state[i] > extreme else extreme
    for i in range(first, first + LANES):
        near += sign * state[i] >= extreme * _NEAR or sign * state[i] >= 1
    return extreme, near


@inline
def _bins(state: np.ndarray) -> int:
    """How many lie below the edge of the spectrum's steepest cliff."""
    steepest, edge, count = _CLIFF, np.float32(0), 0
    for foot in range(12, _BINS - 6):
        top = state[_CEILING + foot * 4 // 5 - 4]  # which allows for the window's own spread
        if top / state[_CEILING + foot] > steepest:
            steepest, edge = top / state[_CEILING + foot], top / _EDGE
    for k in range(_BINS):
        count += state[_CEILING + k] > edge
    return count if edge else _BINS


@inline
def _rhythm(state: np.ndarray) -> int:
    bits, last = 0, 0.0
    for k in range(_RHYTHM, _RHYTHM + 65):
        re, im = np.float64(state[k]), np.float64(state[k + _BEATS])
        bits, last = bits << 1 | int(last > re * re + im * im), re * re + im * im
    return bits
