"""A recording as it goes by: decoded, mixed and resampled a block at a time, on further cores if some are idle."""

from collections import Counter, deque
from collections.abc import Collection, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import numpy as np

from melmill.audio import MixName
from melmill.audio.channels import downmix
from melmill.audio.decode import Decoder
from melmill.audio.layouts import Layout
from melmill.audio.resample import Resampler
from melmill.building.clipwork import Context, Signal
from melmill.building.task import ROUNDING
from melmill.errors import ClipError


class Stretch(msgspec.Struct, gc=False):
    block: np.ndarray  # (frames, channels)
    position: int  # of its first frame
    ahead: int | None  # frames that are known to follow: over `ROUNDING`'s worth if there are, None at the end
    repairs: str | None  # what the decoder had mended by then
    outputs: dict[Signal, tuple[np.ndarray, int]] = {}  # the next samples of each signal, and their position


Stretches = Generator[Stretch, None, None]
Monos = dict[tuple[int | None, MixName], np.ndarray]  # by channel and mix


class Mixer:
    """Makes signals of a recording's blocks."""

    def __init__(self, decoder: Decoder, layout: Layout | None, signals: Collection[Signal]) -> None:
        self._decoder, self._layout = decoder, layout
        self._resamplers = {
            signal: None if signal.rate == decoder.rate else Resampler(decoder.rate, signal.rate, signal.resampler)
            for signal in signals
        }

    def push(self, block: np.ndarray, last: bool, monos: Monos) -> dict[Signal, np.ndarray]:
        """Each signal's next samples. `monos` are those that have been made of this block already."""
        outputs = {}
        for signal, resampler in self._resamplers.items():
            if (mix := (signal.channel, signal.mix)) not in monos:
                monos[mix] = downmix(block, signal.channel, self._layout, self._decoder.mix_for(signal.mix))
            outputs[signal] = resampler.push(monos[mix], last) if resampler else monos[mix]
        return outputs


def stretches(decoder: Decoder, mixer: Mixer, context: Context) -> Stretches:
    """The decoder is not to be read from until they are closed. Those before a fault come before it is raised."""
    if not context.has_idle_cores:
        return _mixed(_decoded(decoder), mixer)
    return _one_ahead(_mixed(_one_ahead(_decoded(decoder)), mixer))


def _one_ahead(source: Stretches) -> Stretches:
    """A thread makes each stretch while the one before is in use. A recording of one stretch starts none."""
    with closing(source), ThreadPoolExecutor(1, "melmill helper") as helper:
        stretch = next(source)
        while stretch.ahead is not None:
            coming = helper.submit(next, source)
            yield stretch
            stretch = coming.result()
        yield stretch


def _decoded(decoder: Decoder) -> Stretches:
    held: deque[np.ndarray] = deque()
    decoded, position, fault = 0, 0, None

    def first_held(is_last: bool) -> Stretch:
        nonlocal position
        block, start = held.popleft(), position
        position += len(block)
        return Stretch(block, start, None if is_last else decoded - position, "; ".join(decoder.repairs) or None)

    try:
        for block in decoder.blocks():
            held.append(block)
            decoded += len(block)
            while decoded - position - len(held[0]) > ROUNDING * decoder.rate:
                yield first_held(False)
    except ClipError as error:
        fault = error
    if not held:
        held.append(np.empty((0, decoder.channels), np.float32))
    while held:
        yield first_held(len(held) == 1 and not fault)
    if fault:
        raise fault


def _mixed(source: Stretches, mixer: Mixer) -> Stretches:
    positions = Counter[Signal]()
    with closing(source):
        for stretch in source:
            for signal, samples in mixer.push(stretch.block, stretch.ahead is None, {}).items():
                stretch.outputs[signal] = samples, positions[signal]
                positions[signal] += len(samples)
            yield stretch
