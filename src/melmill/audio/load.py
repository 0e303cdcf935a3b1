"""A file to mono samples."""

import math
import os
from numbers import Integral

import numpy as np

from melmill import remote
from melmill.audio import MIXES, USUAL_RESAMPLER, MixName
from melmill.audio.channels import downmix
from melmill.audio.checks import check_samples
from melmill.audio.data import Source
from melmill.audio.decode import Decoder
from melmill.audio.resample import Resampler, check_rate
from melmill.errors import ClipError, MelmillError, SettingError, unknown
from melmill.locations import known
from melmill.locations.names import as_file_path


class UnreadableFileError(MelmillError, OSError):
    """The system would not open or read a file."""

    def __str__(self) -> str:
        return f"cannot read {self.filename}: {self.strerror}"


class MissingFileError(UnreadableFileError, FileNotFoundError):
    """There is no such file."""


def load(
    source: Source,
    sample_rate: int | None = None,
    *,
    channel: int | None = None,
    track: int | None = None,
    resampler: str = USUAL_RESAMPLER,
    mix: MixName = "level",
) -> tuple[np.ndarray, int]:
    """Decode the sound of an audio or video file.

    Parameters
    ----------
    source : path, bytes or binary file
        A path may be a URL, or lead into an archive. The format is judged by content.
        A file object is read from where it stands, and left open.
    sample_rate : int, optional
        The rate to resample to, in Hz, from 1,000 to 768,000. By default the file's own is kept.
    channel : int, optional
        The channel to take, counted from 0. By default the channels are averaged, or mixed by their layout if they
        are surround sound.
    track : int, optional
        The audio track to take, counted from 0. By default, the one that the file marks so, or else the first.
    resampler : {"soxr-fast", "soxr", "sinc", "librosa", "ffmpeg"}
        soxr's high quality filter, which is librosa's default, in our own kernel where that is quicker; the same
        from the soxr library, equal but for rounding; torchaudio's default windowed sinc; soxr with librosa's length;
        or FFmpeg's default.
    mix : {"level", "ffmpeg", "mlex"}
        How channels become one: so that a voice keeps its level; as `ffmpeg -ac 1 -f f32le` does; or as the mlex
        crate does, which is the first for a plain 16-bit or float WAV at 16 kHz and the second for all else.

    Returns
    -------
    samples : np.ndarray, float32, shape (n,)
        Full scale is 1. Nothing is normalised or limited, and no silence is added if the sound starts late.
    rate : int
        In Hz.

    Raises
    ------
    MelmillError
        If the file is missing (then also a `FileNotFoundError`), empty, not audio, cut off, damaged, without an
        audio track or not finite, or if its channels cancel.

    Examples
    --------
    >>> samples, rate = melmill.load("talk.mp4", sample_rate=16000)
    """
    if sample_rate is not None:
        sample_rate = check_rate(sample_rate)
    for setting, number in ("channel", channel), ("track", track):
        if number is not None and (not isinstance(number, Integral) or number < 0):
            raise SettingError(f"{setting} must be a whole number, counted from 0, not {number!r}")
    if mix not in MIXES:
        raise SettingError(unknown("mix", mix, MIXES))
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    name = remote.shown(name) if isinstance(name, str | os.PathLike) else "the audio given"
    try:
        if isinstance(source, str | os.PathLike):
            known.look_again(as_file_path(source))
        with Decoder(source, track, name=name) as decoder:
            rate = sample_rate or decoder.rate
            return _gather(decoder, Resampler(decoder.rate, rate, resampler), channel, decoder.mix_for(mix)), rate
    except ClipError as error:
        raise ClipError(error.cause, f"{name}: {error.detail}") from None
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else UnreadableFileError
        raise kind(error.errno, error.strerror or str(error), name) from error


def _gather(decoder: Decoder, resampler: Resampler, channel: int | None, mix: MixName) -> np.ndarray:
    pieces, mono, frames, energy = [], np.empty(0, np.float32), 0, 0.0
    channel_energies = [0.0] * (decoder.channels if channel is None and decoder.channels > 1 else 0)
    layout = decoder.layout if channel is None else None
    for block in decoder.blocks():
        if frames:  # each waits for the next, so that a file of one block is resampled in one call
            pieces.append(resampler.push(mono))
        mono = downmix(block, channel, layout, mix)
        frames += len(mono)
        energy += _energy(mono)
        channel_energies = [before + _energy(block[:, n]) for n, before in enumerate(channel_energies)]
        if not math.isfinite(energy):
            break
    check_samples(frames, energy, channel_energies, layout)
    last = resampler.push(mono, last=True)
    return np.concatenate([*pieces, last]) if pieces else last


def _energy(samples: np.ndarray) -> float:
    return float(np.einsum("i,i", samples, samples))
