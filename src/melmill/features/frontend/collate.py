"""Clips' rows to a model's batch: its keys, layout, padding and masks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from melmill.errors import ClipError, SettingError
from melmill.features.frontend.geometry import Geometry
from melmill.features.frontend.steps import Batching
from melmill.tensors import from_tensor

Silence = Callable[[np.ndarray], float]  # from a clip's rows to the value that silence after it would have


class _Item(NamedTuple):
    """A clip, or one piece of it."""

    clip: int
    rows: np.ndarray
    samples: int  # 0 if unknown, in which case nothing depends on it
    levelled: np.ndarray  # the rows that share its floor


def collate(
    b: Batching, geometry: Geometry, silence: Silence, clips: Sequence[np.ndarray], lengths: Sequence[int] | None
) -> dict[str, np.ndarray]:
    """See `FrontEnd.collate`."""
    f = geometry.framing
    if not clips:
        raise SettingError("collate needs at least one clip")
    if lengths is not None and len(lengths) != len(clips):
        raise SettingError(f"collate got {len(clips)} clips but {len(lengths)} lengths")
    counts = [getattr(rows, "samples", None) for rows in clips] if lengths is None else lengths
    arrays = [_checked(b, geometry, i, rows, n) for i, (rows, n) in enumerate(zip(clips, counts, strict=True))]
    long = max(map(len, arrays)) > geometry.whole_frames(0) or any((n or 0) > f.min_samples for n in counts)
    masked = {"always": True, "never": False, "long": long, "several": len(clips) > 1}[b.mask]
    if None in counts and (b.batch_multiple or b.batch_limit or f.piece_samples or (masked and b.mask_unit == "hops")):
        raise SettingError(
            f"this model's batch depends on sample counts, and the rows of clip {counts.index(None)} do not carry one"
            " (slices and copies lose it); pass lengths=[samples in each clip]"
        )
    items = []
    for i, rows in enumerate(arrays):
        own = _items(geometry, i, rows, counts[i] or 0)
        extremes = getattr(clips[i], "extremes", None)
        items += own if extremes is None else [item._replace(levelled=extremes) for item in own]

    frames = _batch_frames(b, geometry, items)
    batch = {b.batch_key: _padded(b, items, frames, geometry.width, silence)}
    if geometry.window_length == b.stack == 1 and not b.bands_first:  # a waveform has no axis for bands
        batch[b.batch_key] = batch[b.batch_key][..., 0]
    tokens = np.array([item_tokens(b, len(item.rows)) for item in items] if b.token_rows else [], np.int64)
    if b.tokens_key:
        batch[b.tokens_key] = tokens
    if masked and b.mask_unit == "tokens":
        batch[b.mask_key] = (np.arange(tokens.max()) < tokens[:, None]).astype(b.mask_dtype)
    elif masked:
        valid = np.array([-(-n // f.hop_length) if b.mask_unit == "hops" else len(rows) for _, rows, n, _ in items])
        batch[b.mask_key] = (np.arange(frames // b.stack) < valid[:, None] // b.stack).astype(b.mask_dtype)
    if len(items) > len(clips) or (f.piece_samples and any((n or 0) > f.piece_samples for n in counts)):
        batch["clip_index"] = np.array([item.clip for item in items], np.int64)
    return batch


def item_tokens(b: Batching, frames: int) -> int:
    """The prompt's tokens for an item with this many rows."""
    return -(-(frames // b.stack) // b.token_rows) * b.block_tokens


def _checked(b: Batching, geometry: Geometry, index: int, rows: np.ndarray, samples: int | None) -> np.ndarray:
    rows, width, rate = np.asarray(from_tensor(rows)), geometry.width, geometry.sample_rate
    if rows.ndim != 2 or rows.shape[1] != width or rows.dtype.kind != "f":
        raise SettingError(
            f"collate takes a list of this front end's rows, each (frames, {width}) floats, but clip {index} is"
            f" {rows.shape} {rows.dtype}"
        )
    if samples is not None and len(rows) != (expected := geometry.frame_count(samples)):
        raise SettingError(
            f"clip {index} has {len(rows)} rows, but this front end makes {expected} from {samples} samples; rows must"
            f" be whole, and lengths count samples at {rate} Hz"
        )
    if 0 < b.batch_frames < len(rows):
        raise _too_long(index, f"{len(rows)} frames", f"{b.batch_frames}")
    if samples and 0 < b.batch_limit < samples:
        raise _too_long(index, f"{samples} samples", f"{b.batch_limit} ({b.batch_limit / rate:g} s)")
    return rows


def _too_long(index: int, size: str, limit: str) -> ClipError:
    return ClipError("too long", f"clip {index} has {size} and the model takes {limit}; cut it into shorter clips")


def _items(geometry: Geometry, index: int, rows: np.ndarray, samples: int) -> list[_Item]:
    f, size = geometry.framing, geometry.item_frames or len(rows)
    if f.min_multiple:
        starts = range(0, len(rows) or 1, size)
        return [_Item(index, rows[at:][:size], max(0, samples - at * f.hop_length), rows) for at in starts]
    pieces = [(rows[i * size :][:size], n) for i, n in enumerate(geometry.piece_lengths(samples))]
    return [_Item(index, piece, n, piece) for piece, n in pieces]


def _batch_frames(b: Batching, geometry: Geometry, items: list[_Item]) -> int:
    """The batch's length in frames, before stacking."""
    if b.batch_frames:
        frames = b.batch_frames
    elif b.batch_multiple and not geometry.framing.min_multiple:
        longest = max(item.samples for item in items)
        frames = geometry.whole_frames(longest + -longest % b.batch_multiple)
    else:
        frames = max(geometry.whole_frames(0), *(len(item.rows) for item in items))
    frames += b.batch_spare
    return frames + -frames % b.stack if b.stack_rest == "pad" else frames - frames % b.stack


def _padded(b: Batching, items: list[_Item], frames: int, width: int, silence: Silence) -> np.ndarray:
    # Writing through a transposed view saves a copy of the batch.
    flipped = b.bands_first and b.stack == 1
    batch = np.empty((len(items), width, frames) if flipped else (len(items), frames, width), np.float32)
    for target, (_, rows, _, levelled) in zip(batch.transpose(0, 2, 1) if flipped else batch, items, strict=True):
        target[: len(rows)] = rows[:frames]
        if len(rows) < frames:
            target[len(rows) :] = silence(levelled) if b.pad_value is None else b.pad_value
    if b.stack == 1:
        return batch
    batch = batch.reshape(len(items), frames // b.stack, width * b.stack)
    return np.ascontiguousarray(batch.transpose(0, 2, 1)) if b.bands_first else batch
