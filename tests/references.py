"""Each preset's independent reference: the model's own extractor where one is installed, else its formula in torch.

`REFERENCES[name]` serves the parity test and the generated table in the docs.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np


class Reference(NamedTuple):
    models: str
    package: str  # the distribution that does the work
    source: str  # what in it
    rows: Callable  # one clip -> (frames, width), with any padding that it adds
    batch: Callable | None = None  # clips -> the extractor's dict of arrays
    shortest: int = 0  # samples that it needs
    tolerance: float = 2e-3
    exact: Callable | None = None  # `rows` in float64, where float32's rounding alone can pass the tolerance


def own_error(reference, clip, rows):
    """For each cell of the reference's `rows`, the furthest that its band is from the reference's float64 result.

    Nothing of melmill's is read, so a wrong definition cannot widen its own limit.
    """
    errors = np.zeros(rows.shape)
    if reference.exact:
        exact = reference.exact(clip)
        cells = errors.reshape(-1, exact.shape[1])[: len(exact)]  # a batch pads, and may put two frames in a row
        cells[:] = np.abs(rows.reshape(-1, exact.shape[1])[: len(cells)] - exact[: len(cells)]).max(axis=0, initial=0)
    return errors


def allowed_error(reference, clip, rows):
    """For each cell, the tolerance or twice the reference's own error, since two roundings may fall on either side."""
    return np.maximum(reference.tolerance, 2 * own_error(reference, clip, rows))


@cache
def extractor(name, **settings):
    import transformers

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about empty filters
        return getattr(transformers, name)(**settings)


def _call(name, settings, clips, keyword=None, **options):
    made = extractor(name, **settings)
    options = {"sampling_rate": made.sampling_rate, "return_tensors": "np", **options}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        batch = made(**{keyword: list(clips)}, **options) if keyword else made(list(clips), **options)
    return {key: np.asarray(value) for key, value in batch.items()}


def _transformers(models, name, batch, unpack=lambda item: item, **more):
    return Reference(
        models, "transformers", name, lambda clip: unpack(next(iter(batch([clip]).values()))[0]), batch, **more
    )


def _extracted(models, name, unpack=lambda item: item, settings=None, options=None, **more):
    return _transformers(models, name, partial(_call, name, settings or {}, **options or {}), unpack, **more)


def _whisper(bands, clips):
    long = {"truncation": False, "padding": "longest", "return_attention_mask": True}
    options = long if max(map(len, clips)) > 480000 else {}
    return _call("WhisperFeatureExtractor", {"feature_size": bands}, clips, **options)


def _whisper_unpadded(clip):
    return _call("WhisperFeatureExtractor", {"feature_size": 128}, [clip], truncation=False, padding="longest")[
        "input_features"
    ][0].T


def _gemma4_mlex(clip):
    """The extractor with nothing added before the logarithm, and then the floor."""
    with np.errstate(all="ignore"):
        batch = _call("Gemma4AudioFeatureExtractor", {"mel_floor": 1e-30}, [clip])
    return np.maximum(batch["input_features"][batch["input_features_mask"]], np.log(np.float32(1e-3)))


@cache
def _filters(rate, n_fft, bands, fmax, htk):
    import librosa
    import torch

    norm = None if htk else "slaney"
    return torch.from_numpy(librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=bands, fmax=fmax, htk=htk, norm=norm))


def _magnitudes(clip, pad, eps, n_fft=1024, hop=256, length=1024, exact_window=False):
    import torch

    padded = torch.nn.functional.pad(torch.tensor(clip)[None], (pad, pad), mode="reflect")[0]
    window = torch.hann_window(length, dtype=torch.float64 if exact_window else None).float().to(padded)
    spectrum = torch.stft(padded, n_fft, hop, length, window, center=False, return_complex=True)
    return (spectrum.real**2 + spectrum.imag**2 + eps).sqrt()


def _vocoder(models, rate, bands, fmax, *, pad=512, eps=0.0, htk=False, floor=1e-5, exact_window=False):
    def rows(clip):
        magnitudes = _magnitudes(clip, pad, eps, exact_window=exact_window)
        return (_filters(rate, 1024, bands, fmax, htk).to(magnitudes) @ magnitudes).clamp(min=floor).log().T.numpy()

    exact = (lambda clip: rows(clip.astype(np.float64))) if htk else None  # unscaled filters show float32's noise
    return Reference(models, "torch", "torch.stft", rows, shortest=pad + 1, exact=exact)


def granite_mel(clip):
    """torchaudio's MelSpectrogram at its defaults, which is what the extractor calls."""
    return _filters(16000, 512, 80, 8000, True) @ _magnitudes(clip, 256, 0.0, 512, 160, 400) ** 2


def _granite_rows(clip):
    logs = granite_mel(clip).clamp(1e-10).log10()
    return (logs.maximum(logs.max() - 8) / 4 + 1).T.numpy()


def _librosa(clip):
    import librosa

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about clips shorter than a frame
        power = librosa.feature.melspectrogram(y=clip, sr=16000, n_fft=400, hop_length=160, n_mels=80)
    return librosa.power_to_db(power, ref=np.max).T


def _flat_numpy(clip):
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(clip, (0, max(0, 400 - len(clip)))), 400)[::160]
    power = np.abs(np.fft.rfft(frames * np.hanning(400))) ** 2
    return 10 * np.log10(np.maximum(power @ _filters(16000, 400, 80, 8000, True).numpy().T, 1e-10))


def kaldi(clip, mfcc=False, snip_edges=True):
    import kaldi_native_fbank as knf

    options = knf.MfccOptions() if mfcc else knf.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.snip_edges = snip_edges
    options.mel_opts.num_bins = 23 if mfcc else 80
    online = (knf.OnlineMfcc if mfcc else knf.OnlineFbank)(options)
    online.accept_waveform(16000, (clip * 32768).tolist())
    online.input_finished()
    rows = [online.get_frame(i) for i in range(online.num_frames_ready)]
    return np.array(rows, np.float32).reshape(-1, 13 if mfcc else 80)


@cache
def _lhotse_fbank():
    import lhotse

    with warnings.catch_warnings(action="ignore"):  # about NumPy's functions on tensors
        return lhotse.Fbank()


def exact_kaldi(clip, mfcc=False, snip_edges=True, gain=32768, fmax=8000):
    """Kaldi's recipe in float64, which none of its implementations offers."""
    from scipy.fft import dct

    count = max(0, (len(clip) - 240) // 160) if snip_edges else (len(clip) + 80) // 160
    if not count:
        return np.zeros((0, 13 if mfcc else 80))
    samples = np.pad(gain * clip.astype(np.float64), 0 if snip_edges else (120, 400), "symmetric")
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160][:count]
    frames = frames - frames.mean(axis=1, keepdims=True)
    emphasised = frames - 0.97 * np.pad(frames, ((0, 0), (1, 0)), "edge")[:, :-1]
    power = np.abs(np.fft.rfft(emphasised * np.hanning(400) ** 0.85, 512)) ** 2
    corners = np.linspace(np.log1p(20 / 700), np.log1p(fmax / 700), 25 if mfcc else 82)
    bank = 1 - np.abs(np.log1p(np.arange(257) * 31.25 / 700)[:, None] - corners[1:-1]) / (corners[1] - corners[0])
    rows = np.log(np.maximum(power @ bank.clip(0), 2.0**-23))
    if mfcc:
        rows = dct(rows, norm="ortho")[:, :13] * (1 + 11 * np.sin(np.pi * np.arange(13) / 22))
        rows[:, 0] = np.log(np.maximum((frames**2).sum(axis=1), 2.0**-23))
    return rows


def _exact_w2v_bert(clip):
    rows = exact_kaldi(clip)
    return (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0, ddof=1) + 1e-7)


def _exact_parakeet(clip):
    """The extractor's steps on float64 samples, which it would cast."""
    import torch

    samples = torch.tensor(clip, dtype=torch.float64)
    samples[1:] -= 0.97 * samples[:-1].clone()
    window = torch.hann_window(400, periodic=False).double()
    power = torch.stft(samples, 512, 160, 400, window, pad_mode="constant", return_complex=True).abs() ** 2
    rows = (_filters(16000, 512, 80, 8000, False).double() @ power + 2.0**-24).log().T[: len(clip) // 160]
    return ((rows - rows.mean(0)) / (rows.std(0) + 1e-5)).numpy()


def _waveform(models, **settings):
    """Each clip alone and then `pad`, as data collators do: with no mask, one call would normalise the padding too."""

    def batch(clips):
        alone = [_call("Wav2Vec2FeatureExtractor", settings, [clip])["input_values"][0] for clip in clips]
        return dict(extractor("Wav2Vec2FeatureExtractor", **settings).pad({"input_values": alone}))

    return _transformers(
        models, "Wav2Vec2FeatureExtractor", batch, lambda item: item[:, None], shortest=1, tolerance=1e-5
    )


REFERENCES = {
    "whisper": _transformers(
        "Whisper tiny to large-v2", "WhisperFeatureExtractor", partial(_whisper, 80), np.transpose
    ),
    "whisper-v3": _transformers(
        "Whisper large-v3 and turbo", "WhisperFeatureExtractor", partial(_whisper, 128), np.transpose
    ),
    "qwen-omni": _extracted(
        "Qwen2.5-Omni",
        "WhisperFeatureExtractor",
        np.transpose,
        {"feature_size": 128, "chunk_length": 300},
        {"return_attention_mask": True},
    ),
    "dialogue": Reference(
        "Audio-Interaction", "transformers", "WhisperFeatureExtractor", _whisper_unpadded, shortest=201
    ),
    "gemma4": _extracted("Gemma 4", "Gemma4AudioFeatureExtractor", shortest=1),
    "gemma4-mlex": Reference(
        "Gemma 4 as mlex runs it", "transformers", "Gemma4AudioFeatureExtractor, clamped", _gemma4_mlex, shortest=1
    ),
    "gemma4-raw": _extracted("Gemma 4 unified", "Gemma4UnifiedAudioFeatureExtractor", shortest=1, tolerance=0.0),
    "gemma3n": _extracted("Gemma 3n", "Gemma3nAudioFeatureExtractor", shortest=1),
    "parakeet": _extracted(
        "Parakeet", "ParakeetFeatureExtractor", options={"return_tensors": "pt"}, shortest=320, exact=_exact_parakeet
    ),
    "w2v-bert": _extracted(
        "w2v-BERT 2.0, SeamlessM4T",
        "SeamlessM4TFeatureExtractor",
        lambda item: item.reshape(-1, 80),
        shortest=560,
        exact=_exact_w2v_bert,
    ),
    "wav2vec2": _waveform("XLS-R, MMS, large HuBERT and WavLM", return_attention_mask=True),
    "wav2vec2-base": _waveform("base wav2vec 2.0"),
    "wavlm-base": _waveform("base WavLM", return_attention_mask=True, do_normalize=False),
    "ast": _extracted("Audio Spectrogram Transformer", "ASTFeatureExtractor", shortest=400),
    "phi4": _extracted(
        "Phi-4-multimodal", "Phi4MultimodalFeatureExtractor", options={"return_tensors": "pt"}, shortest=400
    ),
    "granite": Reference("Granite Speech", "torch", "torch.stft", _granite_rows, shortest=257),
    "kaldi": Reference("Kaldi, WeNet", "kaldi-native-fbank", "OnlineFbank", kaldi, exact=exact_kaldi),
    "kaldi-mfcc": Reference(
        "Kaldi", "kaldi-native-fbank", "OnlineMfcc", partial(kaldi, mfcc=True), exact=partial(exact_kaldi, mfcc=True)
    ),
    "lhotse": Reference(
        "k2, icefall",
        "lhotse",
        "Fbank",
        lambda clip: _lhotse_fbank().extract(clip, 16000),
        shortest=200,
        exact=partial(exact_kaldi, snip_edges=False, gain=1, fmax=7600),
    ),
    "librosa": Reference("flat stores", "librosa", "melspectrogram, power_to_db", _librosa, tolerance=0.01),
    "flat-numpy": Reference("flat stores made without librosa", "numpy", "numpy.fft", _flat_numpy),
    "speecht5": _extracted(
        "SpeechT5", "SpeechT5FeatureExtractor", options={"keyword": "audio_target", "padding": True}, shortest=1
    ),
    "tacotron2": _vocoder("Tacotron 2, WaveGlow", 22050, 80, 8000, exact_window=True),
    "daft-exprt": _vocoder("Daft-Exprt", 22050, 80, 8000, eps=1e-9),
    "hifigan": _vocoder("HiFi-GAN", 22050, 80, 8000, pad=384, eps=1e-9),
    "vits": Reference("VITS", "torch", "torch.stft", lambda clip: _magnitudes(clip, 384, 1e-6).T.numpy(), shortest=385),
    "bigvgan": _vocoder("BigVGAN at 24 kHz", 24000, 100, 12000, pad=384, eps=1e-9),
    "f5-bigvgan": _vocoder("F5-TTS with BigVGAN", 24000, 100, 12000, pad=384, eps=1e-9),
    "vocos": _vocoder("Vocos", 24000, 100, 12000, htk=True, floor=1e-7),
    "f5-tts": _vocoder("F5-TTS", 24000, 100, 12000, htk=True),
    "svc": _vocoder("models trained on voice conversion bundles", 24000, 100, 8000),
}
