"""A front end's last steps for a batch, where a clip's peak and statistics come from its own rows only."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from melmill.features.frontend.steps import Levelling

_LOWEST = -1e30  # below any row; infinity would put NaN in the gradients


def masked(batch: Tensor, counts: list[int], value: float = 0.0) -> Tensor:
    """`batch` with `value` after each item's count, along axis 1."""
    if min(counts) == batch.shape[1]:
        return batch
    kept = torch.arange(batch.shape[1], device=batch.device) < torch.tensor(counts, device=batch.device)[:, None]
    return torch.where(kept if batch.ndim == 2 else kept[..., None], batch, value)


def root(values: Tensor) -> Tensor:
    """The square root, with a gradient of 0 at 0 where torch's is infinite."""
    zero = values <= 0
    return values.masked_fill(zero, 1.0).sqrt().masked_fill(zero, 0.0)


def level(step: Levelling, rows: Tensor, counts: list[int]) -> Tensor:
    """The floor, scaling and normalisation of (clips, frames, width). Rows past a clip's count are left as scraps."""
    if step.scope != "chunk" or rows.shape[1] <= step.chunk_frames:
        return _level(step, rows, counts)
    (clips, frames, width), size = rows.shape, step.chunk_frames
    chunks = pad(rows, (0, 0, 0, -frames % size)).reshape(-1, size, width)
    counts = [min(size, max(0, n - start)) for n in counts for start in range(0, frames, size)]
    return _level(step, chunks, counts).reshape(clips, -1, width)[:, :frames]


def _level(step: Levelling, rows: Tensor, counts: list[int]) -> Tensor:
    if step.dynamic_range is not None or step.relative:
        peaks = masked(rows.amax(2, keepdim=True), counts, _LOWEST)
        peak = peaks.cummax(1).values if step.scope == "running" else peaks.amax(1, keepdim=True)
        if step.dynamic_range is not None:
            rows = rows.maximum(peak - step.dynamic_range)
        if step.relative:
            rows = rows - peak
    rows = rows * step.scale + step.offset
    if not step.normalize:
        return rows
    rows = masked(rows - rows[:, :1], counts)  # so a band that never changes comes out as exactly 0
    if step.scope == "running":
        n = torch.arange(1, rows.shape[1] + 1, device=rows.device)[:, None]
        total, squares = rows.cumsum(1), rows.square().cumsum(1)
    else:
        n = torch.tensor(counts, device=rows.device).clamp(min=1)[:, None, None]
        total, squares = rows.sum(1, keepdim=True), rows.square().sum(1, keepdim=True)
    variance = (squares - total.square() / n).clamp(min=0) / (n - step.normalize_ddof).clamp(min=1)
    spread = (
        (variance + step.normalize_eps).sqrt() if step.normalize == "variance" else root(variance) + step.normalize_eps
    )
    return (rows - total / n) / spread
