"""Any front end as a batched, differentiable module."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from melmill.errors import SettingError
from melmill.features.frontend import frontend, steps, tables
from melmill.features.frontend.geometry import Geometry
from melmill.torch.levels import level, masked, root

Lengths = Tensor | np.ndarray | Sequence[int]


class FrontEnd(torch.nn.Module):
    """A front end for mel losses and features made on the fly, with the rows of `melmill.frontend`.

    It has no parameters and adds nothing to a state dict. Autocast, TF32 and `.half()` leave its precision alone.

    Parameters
    ----------
    name, **settings
        As for `melmill.frontend`.

    Attributes
    ----------
    definition, sample_rate, hop_length, width
        As for `melmill.frontend`.

    Examples
    --------
    >>> mel = melmill.torch.FrontEnd("hifigan").to(device)
    >>> loss = torch.nn.functional.l1_loss(mel(generated), mel(real))
    """

    def __init__(self, name: str | os.PathLike[str], **settings: Any) -> None:
        super().__init__()
        self._frontend = frontend(name, **settings)
        d = self.definition = self._frontend.definition
        self.sample_rate, self.hop_length, self.width = d.sample_rate, d.hop_length, d.width
        constants = {"window": tables.window(d.step(steps.Windowing), d.window_length)}
        if d.n_mels:
            constants["bank"] = tables.filter_bank(d.step(steps.Filtering), d.sample_rate, d.n_fft).T
        if d.n_mfcc:
            constants["cepstrum"] = tables.cosines(d.step(steps.Cepstrum), d.n_mels).T
        for key, values in constants.items():
            # Kept as the bits of float64, as casting a model changes only its floating-point buffers.
            bits = torch.tensor(np.ascontiguousarray(values, np.float64).view(np.int64))
            self.register_buffer(key, bits, persistent=False)

    def extra_repr(self) -> str:
        return repr(self._frontend)

    def forward(self, samples: Tensor, lengths: Lengths | None = None) -> Tensor:
        """Each clip's rows, as if it were alone.

        Parameters
        ----------
        samples : (..., n) floats
            Mono clips at `sample_rate`, nominally within [-1, 1].
        lengths : (...) ints, optional
            Each clip's sample count. What follows a clip is never read.

        Returns
        -------
        Tensor : (..., frames, width)
            Time first, with zeros after each clip's `frame_counts(lengths)` rows. It is float32, or float64 for
            float64 samples.
        """
        counts = _sample_counts(samples, lengths)
        with torch.autocast(samples.device.type, enabled=False):
            clips = samples.reshape(len(counts), samples.shape[-1])
            rows = self._rows(clips if clips.dtype == torch.float64 else clips.float(), counts)
        return rows.reshape(*samples.shape[:-1], *rows.shape[1:])

    def frame_counts(self, lengths: Lengths) -> Tensor:
        """How many rows clips of these sample counts give: int64, with the shape and device of `lengths`."""
        lengths = torch.as_tensor(lengths)
        counts = [self._frontend.frame_count(n) for n in lengths.flatten().tolist()]
        return torch.tensor(counts, dtype=torch.int64, device=lengths.device).reshape(lengths.shape)

    def inputs(self, samples: Tensor, lengths: Lengths | None = None) -> dict[str, Tensor]:
        """The batch that `collate` gives for these clips, with the model's own keys, layout, padding and masks.

        The arguments are those of `forward`. The values stay differentiable, padding included.
        """
        d, counts = self.definition, _sample_counts(samples, lengths)
        frames = [self._frontend.frame_count(n) for n in counts]
        # Collating rows of -inf gives the masks, the shape, and whatever part of the padding is constant.
        blanks = [np.broadcast_to(np.float32(-np.inf), (n, d.width)) for n in frames]
        batch = self._frontend.collate(blanks, counts)
        blank = batch[d.batch_key].swapaxes(1, 2) if d.bands_first else np.atleast_3d(batch[d.batch_key])
        size = blank.shape[1] * d.stack

        rows = self(samples.reshape(len(counts), samples.shape[-1]), counts)
        items: list[tuple[Tensor, Tensor]] = []  # the rows of each, and those that share its floor
        for clip, n in zip(rows, frames, strict=True):
            parts = clip[:n].split(self._frontend.geometry.item_frames or n or 1)
            items += [(part, clip[:n] if d.min_multiple else part) for part in parts]
        floors = blank[:, -1:, -1].max(axis=1, initial=-np.inf).tolist()
        values = torch.stack([self._padded(*item, size, floor) for item, floor in zip(items, floors, strict=True)])
        values = values.reshape(blank.shape if d.bands_first else batch[d.batch_key].shape)
        others = {key: torch.from_numpy(array).to(rows.device) for key, array in batch.items() if key != d.batch_key}
        return {d.batch_key: values.transpose(1, 2).contiguous() if d.bands_first else values} | others

    def _padded(self, rows: Tensor, levelled: Tensor, size: int, constant: float) -> Tensor:
        d, floor = self.definition, rows.new_full((), constant)
        if d.pad_value is None and len(rows):
            if d.dynamic_range is not None:
                floor = floor.maximum(levelled.max() - d.dynamic_range * d.scale)
            elif d.relative:
                floor = levelled.min()
        return torch.cat([rows[:size], floor.expand(max(0, size - len(rows)), d.width)])

    def _table(self, key: str, like: Tensor) -> Tensor:
        return self.get_buffer(key).view(torch.float64).to(like)

    def _rows(self, clips: Tensor, lengths: list[int]) -> Tensor:
        d, geometry = self.definition, self._frontend.geometry
        counts = [geometry.frame_count(n) for n in lengths]
        if not any(counts):
            return clips[:, :0, None].expand(-1, -1, d.width)
        clips = clips[:, : max(lengths)]
        if d.preemphasis and d.preemphasis_scope == "clip":
            clips = clips - d.preemphasis * pad(clips, (1, 0))[:, :-1]
        clips = masked(clips, lengths)
        if 0 < (size := d.piece_samples) < clips.shape[1]:
            clips = pad(clips, (0, -clips.shape[1] % size))
            lengths = [min(size, max(0, n - start)) for n in lengths for start in range(0, clips.shape[1], size)]
            clips = clips.reshape(-1, size)
        rows = _frames(geometry, clips, lengths)
        if d.spectrum:
            rows = self._values(rows)
        rows = rows.reshape(len(counts), -1, d.width)[:, : max(counts)]
        return masked(level(d.step(steps.Levelling), rows, counts), counts).to(clips.dtype).contiguous()

    def _values(self, frames: Tensor) -> Tensor:
        """Every step that needs just one frame. All after the spectrum is float64, which TF32 never touches."""
        d = self.definition
        wide = torch.float64 if d.precision == "float64" else frames.dtype
        frames = frames.to(wide if d.float32_through == "input" else torch.float32)
        if d.remove_dc:
            frames = frames - frames.mean(-1, keepdim=True)
        energy = frames.double().square().sum(-1, keepdim=True) * d.input_scale**2 if d.use_energy else None
        if d.preemphasis and d.preemphasis_scope == "frame":
            frames = frames - d.preemphasis * torch.cat([frames[..., :1], frames[..., :-1]], -1)
        if d.float32_through != "window":
            frames = frames.to(wide)
        values = _spectrum(d.step(steps.Transform), (frames * self._table("window", frames)).to(wide), d.n_fft)
        if d.n_mels:
            values = values @ self._table("bank", values)
        compression = d.step(steps.Compression)
        values = _compressed(compression, values, d.power)
        if d.n_mfcc:
            values = values @ self._table("cepstrum", values)
        if energy is not None:
            values = torch.cat([_compressed(compression, energy, d.power), values[..., 1:]], -1)
        return values


def _frames(geometry: Geometry, pieces: Tensor, lengths: list[int]) -> Tensor:
    """(pieces, frames, window_length), each piece padded at its own ends. Zeros follow each piece's samples."""
    f, first, length = geometry.framing, geometry.first, geometry.window_length
    margin = f.n_fft + length + f.hop_length
    stop = first + (max(map(geometry.piece_count, lengths)) - 1) * f.hop_length + length
    # No frame sees an end that is further off than this, so a short clip is never padded to Whisper's 30 s.
    ends = [max(1, min(geometry.filled(n), max(stop, 0) + margin)) for n in lengths]
    signal = pad(pieces, (0, max(0, max(*ends, stop) + margin - pieces.shape[1])))
    head = signal.new_zeros(len(signal), max(0, -first))
    if f.pad_mode != "constant":
        end = torch.tensor(ends, device=signal.device)[:, None]
        offsets = torch.arange(margin, device=signal.device)
        head = signal.gather(1, _mirrored(offsets[: head.shape[1]] + first, end, f.pad_mode))
        signal = signal.scatter(1, end + offsets, signal.gather(1, _mirrored(end + offsets, end, f.pad_mode)))
    signal = torch.cat([head, signal[:, max(0, first) :]], 1)
    return signal[:, : stop - first].unfold(1, length, f.hop_length)


def _spectrum(step: steps.Transform, frames: Tensor, n_fft: int) -> Tensor:
    real, imaginary = torch.view_as_real(torch.fft.rfft(frames, n_fft)).unbind(-1)
    values = real.square() + imaginary.square() + step.power_eps
    return (root(values) if step.power == 1 else values).double()


def _compressed(step: steps.Compression, values: Tensor, power: float) -> Tensor:
    values = (values + step.log_offset).clamp(min=step.floor)
    return values.log() * tables.log_factor(step.log, power) if step.log else values


def _mirrored(positions: Tensor, end: Tensor, mode: str) -> Tensor:
    """Where `numpy.pad` takes each position from, in clips that stop before `end`."""
    repeats_edge = int(mode == "symmetric")
    period = (2 * (end - 1 + repeats_edge)).clamp(min=1)
    positions = positions % period
    return torch.where(positions < end, positions, period - repeats_edge - positions)


def _sample_counts(samples: Tensor, lengths: Lengths | None) -> list[int]:
    if not isinstance(samples, Tensor) or not samples.ndim:
        raise SettingError("samples must be a tensor of shape (..., samples); for arrays, use melmill.frontend")
    if not samples.is_floating_point():
        raise SettingError(f"samples must be floats within [-1, 1], not {samples.dtype}; divide 16-bit PCM by 32768")
    clips, size = samples.shape[:-1].numel(), samples.shape[-1]
    if lengths is None:
        return [size] * clips
    counts = torch.as_tensor(lengths).flatten().tolist()
    if len(counts) != clips:
        raise SettingError(f"samples of shape {tuple(samples.shape)} hold {clips} clips, but lengths has {len(counts)}")
    for n in counts:
        if type(n) is not int or not 0 <= n <= size:
            raise SettingError(f"lengths must be whole numbers of samples from 0 to {size}, not {n!r}")
    return counts
