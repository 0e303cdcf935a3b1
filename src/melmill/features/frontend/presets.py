"""The named front ends. A preset's numbers change only if they were not its model's: a test pins every setting."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from melmill.features.frontend.definition import Definition


class Preset(NamedTuple):
    summary: str
    definition: Definition


_WHISPER = Definition(
    fmax=8000.0,
    drop_last=True,
    min_samples=30 * 16000,
    overlapping=True,
    precision="float32",
    log="log10",
    dynamic_range=8.0,
    scale=0.25,
    offset=1.0,
    bands_first=True,
    mask="long",
    mask_dtype="int32",
    mask_unit="hops",
)
_QWEN_OMNI = replace(_WHISPER, n_mels=128, min_samples=300 * 16000, batch_limit=300 * 16000, mask="always")
_DIALOGUE = replace(_WHISPER, n_mels=128, min_samples=0, overlapping=False, mask="always", mask_unit="rows")

_GEMMA4 = Definition(
    n_fft=512,
    win_length=320,
    win_align="left",
    centering="left",
    pad_mode="constant",
    lookahead=1,
    piece_samples=30 * 16000,
    precision="float32",
    power=1.0,
    n_mels=128,
    fmax=8000.0,
    mel_scale="htk",
    norm=None,
    log_offset=1e-3,
    floor=0.0,
    batch_multiple=128,
    pad_value=0.0,
    mask_key="input_features_mask",
    token_rows=4,
)
_GEMMA4_RAW = Definition(
    hop_length=640,
    center=False,
    pad_mode="constant",
    overlapping=True,
    window="rectangular",
    spectrum=False,
    n_mels=0,
    log=None,
    pad_value=0.0,
    mask_key="input_features_mask",
    token_rows=1,
)
_WAV2VEC2 = replace(
    _GEMMA4_RAW,
    hop_length=1,
    normalize="variance",
    normalize_eps=1e-7,
    normalize_ddof=0,
    batch_key="input_values",
    mask_key="attention_mask",
    mask_dtype="int32",
    token_rows=0,
)
_GEMMA3N = Definition(
    n_fft=1024,
    win_length=512,
    win_align="left",
    center=False,
    pad_mode="constant",
    lookahead=1,
    overlapping=True,
    preemphasis=0.97,
    window_rounding="numpy",
    float32_through="window",
    power=1.0,
    n_mels=128,
    fmin=125.0,
    fmax=7600.0,
    mel_scale="htk",
    norm=None,
    floor=1e-5,
    batch_multiple=128,
    batch_limit=30 * 16000,
    mask_key="input_features_mask",
)

_LIBROSA = Definition(pad_mode="constant", precision="float32", log="db", dynamic_range=80.0, relative=True)
_FLAT_NUMPY = Definition(center=False, min_samples=400, periodic=False, mel_scale="htk", norm=None, log="db")

_TACOTRON2 = Definition(
    sample_rate=22050, n_fft=1024, hop_length=256, power=1.0, fmax=8000.0, floor=1e-5, bands_first=True, pad_value=0.0
)
_DAFT_EXPRT = replace(_TACOTRON2, window_rounding="torch", power_eps=1e-9)
_HIFIGAN = replace(_DAFT_EXPRT, centering="hop", precision="float32", pad_value=None)
_VITS = replace(_HIFIGAN, power_eps=1e-6, n_mels=0, fmax=None, log=None, floor=0.0, pad_value=0.0)
_SVC = Definition(
    sample_rate=24000,
    resampler="sinc",
    n_fft=1024,
    hop_length=256,
    window_rounding="torch",
    power=1.0,
    n_mels=100,
    fmax=8000.0,
    floor=1e-5,
)
_F5_TTS = replace(_SVC, fmax=None, mel_scale="htk", norm=None, pad_value=0.0)
_VOCOS = replace(_F5_TTS, floor=1e-7, bands_first=True, pad_value=None)
_F5_BIGVGAN = replace(_SVC, centering="hop", power_eps=1e-9, fmax=None, bands_first=True)
_SPEECHT5 = Definition(
    n_fft=1024,
    hop_length=256,
    power=1.0,
    fmin=80.0,
    fmax=7600.0,
    log="log10",
    batch_key="input_values",
    pad_value=0.0,
    mask_dtype="int32",
)

_KALDI = Definition(
    n_fft=512,
    win_length=400,
    win_align="left",
    center=False,
    pad_mode="symmetric",
    input_scale=32768.0,
    remove_dc=True,
    preemphasis=0.97,
    window="povey",
    periodic=False,
    fmin=20.0,
    mel_scale="kaldi",
    norm=None,
    floor=2.0**-23,
)
_KALDI_MFCC = replace(_KALDI, n_mels=23, n_mfcc=13, lifter=22.0, use_energy=True, pad_value=0.0)
_LHOTSE = replace(_KALDI, resampler="sinc", snip_edges=False, input_scale=1.0, fmax=7600.0, pad_value=math.log(1e-10))
_W2V_BERT = replace(_KALDI, normalize="variance", normalize_eps=1e-7, pad_value=0.0, stack=2, mask_dtype="int32")
_AST_MEAN, _AST_DEVIATION = -4.2677393, 4.5689974  # of AudioSet
_AST = replace(
    _KALDI,
    input_scale=1.0,
    window="hann",
    n_mels=128,
    scale=1 / (2 * _AST_DEVIATION),
    offset=-_AST_MEAN / (2 * _AST_DEVIATION),
    batch_key="input_values",
    batch_frames=1024,
    pad_value=-_AST_MEAN / (2 * _AST_DEVIATION),
    mask="never",
)
_PHI4 = replace(
    _KALDI,
    remove_dc=False,
    window="hamming",
    float32_through="preemphasis",
    fmin=0.0,
    fmax=7690.0,
    floor=1.0,
    batch_key="audio_input_features",
    mask="several",
    mask_key="audio_attention_mask",
    token_rows=8,
    tokens_key="audio_embed_sizes",
)
_PARAKEET = Definition(
    n_fft=512,
    win_length=400,
    pad_mode="constant",
    drop_last=True,
    preemphasis=0.97,
    preemphasis_scope="clip",
    periodic=False,
    window_rounding="torch",
    precision="float32",
    log_offset=2.0**-24,
    floor=0.0,
    normalize="deviation",
    batch_spare=1,
    pad_value=0.0,
)
_GRANITE = Definition(
    n_fft=512,
    win_length=400,
    precision="float32",
    mel_scale="htk",
    norm=None,
    log="log10",
    dynamic_range=8.0,
    scale=0.25,
    offset=1.0,
    stack=2,
    stack_rest="drop",
    mask_key="input_features_mask",
    mask_unit="tokens",
    token_rows=15,
    block_tokens=3,
    tokens_key="audio_embed_sizes",
)

PRESETS = {
    "mel": Preset("A plain log-mel, for settings of your own.", Definition()),
    "whisper": Preset("Whisper's log-mel, 80 bands (tiny to large-v2).", _WHISPER),
    "whisper-v3": Preset("Whisper's log-mel, 128 bands (large-v3 and turbo).", replace(_WHISPER, n_mels=128)),
    "qwen-omni": Preset("Qwen2.5-Omni's log-mel: Whisper's with 128 bands, up to 300 s.", _QWEN_OMNI),
    "dialogue": Preset("Whisper's log-mel, 128 bands, of a whole recording that is not padded to 30 s.", _DIALOGUE),
    "gemma4": Preset("Gemma 4's log-mel, in pieces of 30 s.", _GEMMA4),
    "gemma4-mlex": Preset(
        "Gemma 4's log-mel with the mlex crate's decoding and logarithm, which is not the model's.",
        replace(_GEMMA4, resampler="ffmpeg", mix="mlex", log_offset=0.0, floor=1e-3),
    ),
    "gemma4-raw": Preset("Rows of 640 samples, for the encoder-free Gemma 4 models.", _GEMMA4_RAW),
    "gemma3n": Preset("Gemma 3n's log-mel.", _GEMMA3N),
    "parakeet": Preset("NeMo's log-mel for Parakeet, normalised per clip.", _PARAKEET),
    "w2v-bert": Preset("The filter bank of w2v-BERT 2.0 and SeamlessM4T, normalised per clip.", _W2V_BERT),
    "wav2vec2": Preset("Normalised samples with a mask, for XLS-R, MMS, and large HuBERT and WavLM.", _WAV2VEC2),
    "wav2vec2-base": Preset("Normalised samples with no mask, for base wav2vec 2.0.", replace(_WAV2VEC2, mask="never")),
    "wavlm-base": Preset("Plain samples with a mask, for base WavLM.", replace(_WAV2VEC2, normalize=None)),
    "ast": Preset("The Audio Spectrogram Transformer's filter bank, scaled for AudioSet.", _AST),
    "phi4": Preset("Phi-4-multimodal's filter bank.", _PHI4),
    "granite": Preset("Granite Speech's log-mel.", _GRANITE),
    "kaldi": Preset("Kaldi's filter bank, 80 bands, at int16 scale and without dither.", _KALDI),
    "kaldi-mfcc": Preset("Kaldi's 13 MFCCs, at int16 scale and without dither.", _KALDI_MFCC),
    "lhotse": Preset("Lhotse's default Fbank, which the k2 and icefall recipes train on.", _LHOTSE),
    "librosa": Preset("librosa's mel in decibels below the clip's loudest cell.", _LIBROSA),
    "flat-numpy": Preset("The mel in decibels that flat stores hold when made without librosa.", _FLAT_NUMPY),
    "speecht5": Preset("SpeechT5's target log-mel.", _SPEECHT5),
    "tacotron2": Preset("The log-mel of NVIDIA's Tacotron 2 and WaveGlow.", _TACOTRON2),
    "daft-exprt": Preset("Daft-Exprt's log-mel.", _DAFT_EXPRT),
    "hifigan": Preset("HiFi-GAN's log-mel.", _HIFIGAN),
    "vits": Preset("VITS's linear magnitude spectrogram.", _VITS),
    "bigvgan": Preset("BigVGAN's log-mel at 24 kHz.", replace(_F5_BIGVGAN, resampler="librosa")),
    "f5-bigvgan": Preset("BigVGAN's log-mel as F5-TTS makes it, with torchaudio's resampler.", _F5_BIGVGAN),
    "vocos": Preset("Vocos's log-mel at 24 kHz.", _VOCOS),
    "f5-tts": Preset("F5-TTS's default log-mel.", _F5_TTS),
    "svc": Preset("The voice conversion packer's log-mel; not what pretrained F5-TTS or Vocos expects.", _SVC),
}
PRESETS |= {
    f"{name}-causal": Preset(
        f"{name} for live audio: its {'normalisation' if definition.normalize else 'floor'} uses only the past.",
        replace(definition, scope="running"),
    )
    for name, (_, definition) in PRESETS.items()
    if definition.spectrum and not definition.causal
}
PRESETS["dialogue-causal"] = Preset(
    "dialogue for live audio: its floor is taken in each chunk of 40 frames.", replace(_DIALOGUE, scope="chunk")
)
