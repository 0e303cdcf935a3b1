"""Resampling downwards through the spectrum, which costs a fraction of a long filter's sums.

Overlapping blocks are transformed, weighted, cut to the bins that the lower rate has, and transformed back. Each block
has a lane to itself and a fixed place in time, so no sample depends on how the audio arrives. As in `fft.py`, two
neighbouring samples are one complex point.
"""

from typing import Any, NamedTuple

import numpy as np

from melmill.dsp.butterflies import RADICES, unrolled
from melmill.dsp.jit import inline, jit_in_place
from melmill.dsp.simd import BYTES, LANES, fma, load, store, transpose, uninitialised

_RADICES = tuple(sorted({*RADICES, 7}, reverse=True))  # 44,100 has two sevens
_FEWEST = 1000  # outputs of a block, so that little of it is overlap
_MOST = 8192  # its inputs, so that a block in every lane fits the second-level cache
_NEAR = 2**15 // (2 * BYTES)  # points that fit the first-level cache
_POINT = 2 * LANES  # elements
_one_pass = unrolled(_RADICES)


class Plan(NamedTuple):
    inputs: int  # samples from one block to the next
    outputs: int
    lead: int  # samples that a block reads before its first output
    span: int  # samples that it reads in all
    turn: int  # the first pass of the way back
    passes: np.ndarray  # (passes, 5): radix, first element, first twiddle, groups, count
    twiddles: np.ndarray
    routes: np.ndarray  # (pairs of bins, 6): the four points that a pair is made from, and the two that it goes to
    weights: np.ndarray  # (pairs of bins, 16)
    places: np.ndarray  # where each point of the output ends up


def suits(inputs: int, outputs: int) -> bool:
    """Whether there is a plan for rates in this ratio, which has no common factor."""
    periods = _periods(outputs)
    return outputs < inputs <= _MOST // periods and _factors(inputs * outputs) is not None


def make_plan(inputs: int, outputs: int, response: np.ndarray) -> Plan:
    """The plan for a filter that passes nothing that would alias.

    Input i adds `response[|i * outputs - j * inputs|]` times itself to output j.
    """
    periods, lead = _periods(outputs), -(-len(response) // outputs)
    span, hop = periods * inputs, periods - -(-2 * lead // inputs)
    hop -= hop % 16 if outputs < 16 else 0  # so that outputs are written in whole cache lines
    wide, narrow = span // 2, periods * outputs // 2  # points
    twiddles: list[np.ndarray] = []
    forth, bins = _passes(wide, 0, twiddles)
    back, places = _passes(narrow, wide * _POINT, twiddles)

    # Bin k comes from points k and -k, and the points of the way back likewise. They go there in reverse order, which
    # turns the forward transform into the inverse. The delay brings the first good output to the front.
    k = np.arange(narrow + 1)
    gain = (2 * np.fft.rfft(response, span * outputs)[k].real - response[0]) / inputs
    gain = gain * np.exp(2j * np.pi * k * lead / span) * (k < narrow) / narrow
    part, join = -1j * np.exp(-1j * np.pi * k / wide), 1j * np.exp(1j * np.pi * k / narrow)
    parting, joining = np.stack([1 + part, 1 - part], 1) * gain[:, None] / 2, np.stack([1 + join, 1 - join], 1) / 2
    low, high = k[: narrow // 2 + 1], narrow - k[: narrow // 2 + 1]
    weights = np.hstack([parting[low], parting[high], joining[high], joining[low]]).astype(np.complex64)
    sources = [bins[points % wide] for points in (low, -low, high, -high)]
    routes = np.stack([*sources, *((wide + points % narrow) * _POINT for points in (low, high))], 1)
    roots = np.exp(-2j * np.pi * np.concatenate(twiddles)).astype(np.complex64).view(np.float32)
    tables = np.array(forth + back), roots, routes, weights.view(np.float32), places
    return Plan(hop * inputs, hop * outputs, lead, span, len(forth), *tables)


def _periods(outputs: int) -> int:
    """In a block: a power of two."""
    return max(2, 1 << (_FEWEST // outputs).bit_length())


def _factors(number: int) -> list[int] | None:
    factors = []
    for radix in _RADICES:
        while number % radix == 0:
            factors.append(radix)
            number //= radix
    return factors if number == 1 else None


def _passes(points: int, first: int, twiddles: list[np.ndarray]) -> tuple[list[list[int]], np.ndarray]:
    """The passes over a block at element `first`, and where they leave each bin. Their twiddles are appended."""
    passes, places, digits = [], np.full(points, first), np.arange(points)
    count, stretch = points, points
    for radix in _factors(points) or ():
        stretch = count if stretch > _NEAR else stretch  # one that fits the cache has all its passes in a row
        offset, groups, count = 2 * sum(map(len, twiddles)), stretch // count, count // radix
        passes += [[radix, first + at * _POINT, offset, groups, count] for at in range(0, points, stretch)]
        twiddles.append(np.outer(np.arange(count), np.arange(1, radix)).ravel() / (count * radix))
        digits, digit = np.divmod(digits, radix)
        places += digit * count * _POINT
    return sorted(passes, key=lambda each: each[1]), places


def apply_plan(held: np.ndarray, samples: np.ndarray, blocks: int, plan: Plan) -> np.ndarray:
    """The outputs of whole blocks, from `held`, which starts with a lead, then `samples`, then silence."""
    out = uninitialised(-(-blocks // LANES) * LANES * plan.outputs + LANES)
    samples = samples.view()
    samples.flags.writeable = False  # one compiled type serves both kinds of array
    _run(held, samples, blocks, *plan, uninitialised((2 * plan.span + LANES) * LANES + len(plan.places) * _POINT), out)
    return out[: blocks * plan.outputs]


@jit_in_place
def _run(
    held: np.ndarray,
    samples: np.ndarray,
    blocks: int,
    inputs: int,
    outputs: int,
    lead: int,
    span: int,
    turn: int,
    passes: np.ndarray,
    twiddles: np.ndarray,
    routes: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    square = span * LANES + len(places) * _POINT
    edge, length = square + LANES * LANES, (LANES - 1) * inputs + span
    for block in range(0, blocks, LANES):
        start = block * inputs - len(held)
        inside = start >= 0 and start + length <= len(samples)
        if not inside:
            begin = -start if start < 0 else 0
            end = length if start + length < len(samples) else len(samples) - start
            for n in range(begin if begin < length else length):
                work[np.uintp(edge + n)] = held[np.uintp(block * inputs + n)]
            for n in range(begin, end):
                work[np.uintp(edge + n)] = samples[np.uintp(start + n)]
            for n in range(end if end > 0 else 0, length):
                work[np.uintp(edge + n)] = 0
        for step in range(0, span, LANES):
            n = step if step + LANES < span else span - LANES
            if inside:
                transpose(samples, start + n, inputs, work, n * LANES, LANES)
            else:
                transpose(work, edge + n, inputs, work, n * LANES, LANES)

        for i in range(len(passes)):
            if i == turn:
                _weigh(work, routes, weights)
            _one_pass(passes[i, 0], work[passes[i, 1] :], twiddles, passes[i, 2], passes[i, 3], passes[i, 4])

        # A block's last outputs may spill into the next block's place, so they go before those that belong there.
        for n in range((outputs - 1) // LANES * LANES, -1, -LANES):
            for j in range(LANES):
                store(work, square + j * LANES, load(work, places[np.uintp(n + j >> 1)] + (j & 1) * LANES))
            transpose(work, square, LANES, out, block * outputs + n, outputs)


@inline
def _weigh(work: np.ndarray, routes: np.ndarray, weights: np.ndarray) -> None:
    for k in range(len(routes)):
        route, row = routes[k], weights[k]
        low = _mixed(row, 0, _point(work, route[0]), _point(work, route[1]))
        high = _mixed(row, 4, _point(work, route[2]), _point(work, route[3]))
        for at, (re, im) in ((route[4], _mixed(row, 8, high, low)), (route[5], _mixed(row, 12, low, high))):
            store(work, at, re)
            store(work, at + LANES, im)


@inline
def _point(work: np.ndarray, at: int) -> Any:
    return load(work, at), load(work, at + LANES)


@inline
def _mixed(row: np.ndarray, at: int, first: Any, second: Any) -> Any:
    """One complex weight times the first point, plus another times the second's conjugate."""
    (a, b), (c, d), p, q, r, s = first, second, row[at], row[at + 1], row[at + 2], row[at + 3]
    return fma(a, p, fma(b, -q, fma(c, r, d * s))), fma(a, q, fma(b, p, fma(c, s, d * -r)))
