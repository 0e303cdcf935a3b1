"""The log-mel kernel against its peers: one thread, a 10 s clip, through the public call.

It runs twice, in fresh processes: compiled for this CPU, and for AVX2 only. The peers use the whole CPU both times.
In each of several runs all take their turn, and a turn gives the median of its calls. Ranges are over those runs.
"""

import math
import os
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
from common import QUICK, print_table, speech

import melmill

RUNS, TURN_SECONDS = (2, 0.02) if QUICK else (7, 0.2)
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Otherwise glibc hands the peers' large temporary arrays back to the system, and they fault them in on every call.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def whisper_peers():
    import librosa
    import torch
    from transformers import WhisperFeatureExtractor

    extractor, window = WhisperFeatureExtractor(), torch.hann_window(400)
    bank = librosa.filters.mel(sr=16000, n_fft=400, n_mels=80)
    torch_bank = torch.from_numpy(bank)

    def with_torch(clip):
        spectrum = torch.stft(torch.from_numpy(clip), 400, 160, window=window, return_complex=True)[:, :-1]
        logs = (torch_bank @ (spectrum.real.square() + spectrum.imag.square())).clamp_(min=1e-10).log10_()
        return logs.clamp_(min=logs.max() - 8).add_(4).div_(4).numpy().T

    def with_librosa(clip):
        power = np.abs(librosa.stft(clip, n_fft=400, hop_length=160, pad_mode="reflect")[:, :-1]) ** 2
        logs = np.log10(np.maximum(bank @ power, 1e-10))
        return ((np.maximum(logs, logs.max() - 8) + 4) / 4).T

    def with_transformers(clip):  # not padded to 30 s, which would triple its work
        return extractor(clip, sampling_rate=16000, padding="longest")["input_features"][0].T

    return with_torch, with_librosa, with_transformers


def gemma4_peers():
    import librosa
    import torch
    from transformers import Gemma4AudioFeatureExtractor

    extractor, window = Gemma4AudioFeatureExtractor(), torch.hann_window(320)
    bank = librosa.filters.mel(sr=16000, n_fft=512, n_mels=128, htk=True, norm=None)
    torch_bank = torch.from_numpy(bank)

    def with_torch(clip):
        spectrum = torch.stft(torch.from_numpy(clip), 512, 160, 320, window, pad_mode="constant", return_complex=True)
        magnitudes = (spectrum.real.square() + spectrum.imag.square()).sqrt_()
        return (torch_bank @ magnitudes).add_(1e-3).log_().numpy().T

    def with_librosa(clip):
        return np.log(bank @ np.abs(librosa.stft(clip, n_fft=512, hop_length=160, win_length=320)) + 1e-3).T

    return with_torch, with_librosa, lambda clip: extractor([clip])["input_features"][0]


def hifigan_peers():
    import librosa
    import torch
    from transformers.audio_utils import spectrogram

    window, bank = torch.hann_window(1024), librosa.filters.mel(sr=22050, n_fft=1024, n_mels=80, fmax=8000)
    torch_bank = torch.from_numpy(bank)

    def with_torch(clip):
        padded = torch.nn.functional.pad(torch.from_numpy(clip)[None], (384, 384), mode="reflect")[0]
        spectrum = torch.stft(padded, 1024, 256, window=window, center=False, return_complex=True)
        magnitudes = (spectrum.real.square() + spectrum.imag.square()).add_(1e-9).sqrt_()
        return (torch_bank @ magnitudes).clamp_(min=1e-5).log_().numpy().T

    def with_librosa(clip):
        spectrum = librosa.stft(np.pad(clip, 384, mode="reflect"), n_fft=1024, hop_length=256, center=False)
        return np.log(np.maximum(bank @ np.sqrt(np.abs(spectrum) ** 2 + 1e-9), 1e-5)).T

    def with_transformers(clip):  # it has no 1e-9 under the root
        options = {"center": False, "mel_filters": bank.T, "mel_floor": 1e-5, "log_mel": "log"}
        return spectrogram(np.pad(clip, 384, mode="reflect"), window.numpy(), 1024, 256, **options).T

    return with_torch, with_librosa, with_transformers


def usual_time(call):
    call()
    times = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return np.median(times)


def span(values, form):
    return f"{min(values):{form}} to {max(values):{form}}"


def peak_loop():
    """A loop of nothing but independent fused multiply-adds, and its float32 operations, two for each."""
    import numba

    from melmill.dsp.simd import LANES, aligned, fma, load, store

    @numba.njit
    def spin(data, rounds):
        x = load(data, 0)
        a, b, c, d, e, f, g, h, i, j = x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8, x + 9
        for _ in range(rounds):
            a, b, c, d, e = fma(a, x, x), fma(b, x, x), fma(c, x, x), fma(d, x, x), fma(e, x, x)
            f, g, h, i, j = fma(f, x, x), fma(g, x, x), fma(h, x, x), fma(i, x, x), fma(j, x, x)
        store(data, LANES, a + b + c + d + e + f + g + h + i + j)

    data, rounds = aligned(2 * LANES), 100_000
    return partial(spin, data, rounds), 2 * 10 * LANES * rounds


def frame_operations(d):
    """By the usual count for the FFT, 2.5 n log2 n; then the window, power, two weights a bin, and 14 a logarithm."""
    bins = d.n_fft * d.top_frequency / d.sample_rate
    return 2.5 * d.n_fft * math.log2(d.n_fft) + d.window_length + (3 + 4) * bins + 14 * d.n_mels


def measure():
    from melmill.dsp.simd import LANES

    warnings.simplefilter("ignore")  # Gemma 4 has an empty filter
    (spin, operations), peaks, table = peak_loop(), [], []
    for name, peers in {"whisper": whisper_peers(), "gemma4": gemma4_peers(), "hifigan": hifigan_peers()}.items():
        frontend = melmill.frontend(name)
        clip = speech(10, frontend.sample_rate)
        rows = frontend(clip)
        for peer in peers:  # they must be doing the same job
            assert np.abs(peer(clip)[:800] - rows[:800]).mean() < 1e-2, name
        calls = [spin, *(partial(call, clip) for call in (frontend, *peers))]
        spun, ours, *theirs = np.transpose([[usual_time(call) for call in calls] for _ in range(RUNS)])
        peaks.extend(operations / spun / 1e9)
        shares = frame_operations(frontend.definition) * len(rows) / ours / (operations / spun)
        times = [span(1e3 * ours, ".3f"), *(span(1e3 * seconds, ".2f") for seconds in theirs)]
        table.append([name, *times, span(np.min(theirs, axis=0) / ours, ".1f"), span(shares, ".0%")])
    target = "AVX2 only" if "NUMBA_CPU_NAME" in os.environ else "this CPU"
    print(f"Compiled for {target}: {LANES} lanes, with a multiply-add peak of {span(peaks, '.0f')} GFLOPS.\n")
    header = ["Preset", "melmill, ms", "torch.stft", "librosa", "transformers", "Times the fastest", "Share of peak"]
    print_table(header, table, ["numba", "torch", "librosa", "transformers"])


def main():
    import llvmlite.binding

    # Left to themselves, the peers' libraries choose their best code for the CPU.
    unset = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", *AVX2}
    environment = {key: value for key, value in os.environ.items() if key not in unset} | ONE_THREAD | KEEP_MEMORY
    for target in [{}, AVX2] if llvmlite.binding.get_host_cpu_features().get("avx2") else [{}]:
        subprocess.run([sys.executable, *sys.argv, "--measure"], env=environment | target, check=True)


if __name__ == "__main__":
    measure() if "--measure" in sys.argv else main()
