"""Ways to look at what the decoder makes of a file."""

import io

import av
import numpy as np
import scipy.signal

import melmill
from melmill.audio.decode import Decoder
from melmill.errors import ClipError


def decoded(source, **settings):
    """All the channels, (frames, channels), and the decoder that gave them."""
    with Decoder(source, **settings) as decoder:
        return np.concatenate(list(decoder.blocks())), decoder


def cause(source):
    try:
        melmill.load(source)
    except ClipError as error:
        return error.cause
    return None


def find(part, whole):
    """Where mono `part` lies in `whole`, and how many dB the difference there is below it."""
    at = int(scipy.signal.correlate(whole, part).argmax()) - len(part) + 1
    found = np.pad(whole, len(part))[at + len(part) :][: len(part)]
    return at, 10 * np.log10(np.sum(part**2) / (np.sum((found - part) ** 2) + 1e-20))


def packet_starts(content):
    with av.open(io.BytesIO(content)) as file:
        return [packet.pos for packet in file.demux() if packet.size]
