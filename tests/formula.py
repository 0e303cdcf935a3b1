"""The general front end in plain float64 NumPy and SciPy, written for clarity. It shares no code with melmill's."""

import numpy as np
import scipy.fft
import scipy.signal


def formula(d, clip):
    """The rows that definition `d` describes, (frames, width) float64."""
    clip = np.asarray(clip, np.float64)
    if d.preemphasis_scope == "clip":
        clip = clip - d.preemphasis * np.append(0, clip)[:-1]
    size = d.piece_samples or len(clip) + 1
    frames = np.concatenate([_frames(d, clip[start : start + size]) for start in range(0, len(clip) or 1, size)])
    if not (d.spectrum or d.normalize) or not len(frames):
        return frames.reshape(len(frames), d.width)
    rows = _rows(d, frames) if d.spectrum else frames
    if d.scope == "running":
        return np.array([_levelled(d, rows[: t + 1])[-1] for t in range(len(rows))])
    step = d.chunk_frames if d.scope == "chunk" else len(rows)
    return np.concatenate([_levelled(d, rows[start : start + step]) for start in range(0, len(rows), step)])


def _frames(d, clip):
    length, hop, samples = d.window_length, d.hop_length, len(clip)
    span = d.n_fft if d.spectrum and d.win_align == "center" else length
    clip = np.pad(clip, (0, max(0, d.min_samples - samples)))
    if d.min_multiple:
        clip = np.pad(clip, (0, -len(clip) % d.min_samples))
    if not d.snip_edges:
        left, count = span // 2 - hop // 2, (len(clip) + hop // 2 - d.lookahead) // hop
    else:
        left = {"sample": span // 2, "left": span // 2, "hop": (span - hop) // 2}[d.centering] * d.center
        padded = len(clip) + left * (1 if d.centering == "left" else 2)
        count = (padded - span - d.lookahead) // hop + 1
    first = (span - length) // 2 - left
    starts = first + hop * np.arange(count - d.drop_last)
    if d.overlapping:
        starts = (starts[starts < samples] if d.min_samples else np.arange(first, samples, hop))[: samples and None]
    if not len(clip) and d.pad_mode != "constant":
        return np.zeros((0, length))
    margin = 2 * (span + hop)
    return np.pad(clip, margin, d.pad_mode)[margin + starts[:, None] + np.arange(length)]


def _rows(d, frames):
    frames = frames * d.input_scale
    if d.remove_dc:
        frames = frames - frames.mean(axis=1, keepdims=True)
    energy = (frames**2).sum(axis=1)
    if d.preemphasis_scope == "frame":
        frames = frames - d.preemphasis * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    name = {"povey": "hann", "rectangular": "boxcar"}.get(d.window, d.window)
    window = scipy.signal.get_window(name, d.window_length, fftbins=d.periodic)
    spectrum = np.fft.rfft(frames * (window**0.85 if d.window == "povey" else window), d.n_fft)
    values = (np.abs(spectrum) ** 2 + d.power_eps) ** (d.power / 2)
    values = _log(d, values @ _bank(d).T if d.n_mels else values)
    if d.n_mfcc:
        values = scipy.fft.dct(values, norm="ortho")[:, : d.n_mfcc]
        if d.lifter:
            values *= 1 + d.lifter / 2 * np.sin(np.pi * np.arange(d.n_mfcc) / d.lifter)
        if d.use_energy:
            values[:, 0] = _log(d, energy)
    return values


def _mel(hz, scale):
    if scale == "slaney":
        return np.where(hz < 1000, 3 * hz / 200, 15 + 27 * np.log(np.maximum(hz, 1) / 1000) / np.log(6.4))
    return 2595 * np.log10(1 + hz / 700)


def _bank(d):
    mels = np.linspace(*_mel(np.array([d.fmin, d.top_frequency]), d.mel_scale), d.n_mels + 2)
    low, high = np.zeros_like(mels), np.full_like(mels, d.sample_rate)
    for _ in range(60):  # back to Hz by bisection
        middle = (low + high) / 2
        below = _mel(middle, d.mel_scale) <= mels
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    hz = np.concatenate([[d.fmin], low[1:-1], [d.top_frequency]])
    bins = np.arange(d.n_fft // 2 + 1) * d.sample_rate / d.n_fft
    at, corners = (_mel(bins, "htk"), mels) if d.mel_scale == "kaldi" else (bins, hz)
    bank = np.array([np.interp(at, corners[b : b + 3], [0, 1, 0]) for b in range(d.n_mels)])
    return bank * 2 / (hz[2:] - hz[:-2])[:, None] if d.norm else bank


def _log(d, values):
    values = np.maximum(values + d.log_offset, d.floor)
    return {"ln": np.log, "log10": np.log10, "db": lambda v: 20 / d.power * np.log10(v), None: np.array}[d.log](values)


def _levelled(d, rows):
    if d.dynamic_range is not None:
        rows = np.maximum(rows, rows.max() - d.dynamic_range)
    rows = (rows - rows.max() * d.relative) * d.scale + d.offset
    if not d.normalize:
        return rows
    variance = rows.var(axis=0, ddof=min(d.normalize_ddof, len(rows) - 1))
    spread = np.sqrt(variance + d.normalize_eps) if d.normalize == "variance" else np.sqrt(variance) + d.normalize_eps
    return (rows - rows.mean(axis=0)) / spread
