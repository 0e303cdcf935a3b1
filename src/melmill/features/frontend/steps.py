"""The one general front end, step by step: samples go through these from top to bottom.

The defaults are the preset `mel`. Users see one flat list of names (`Definition`), so no two steps may share one.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from melmill.audio import USUAL_RESAMPLER, MixName, ResamplerName
from melmill.errors import SettingError
from melmill.features.settings import ADDED

FrameLength = Annotated[int, Meta(ge=2, le=16384)]
Samples = Annotated[int, Meta(ge=0, le=100_000_000)]
Frames = Annotated[int, Meta(ge=0, le=1_000_000)]
Bands = Annotated[int, Meta(ge=0, le=1024)]
Factor = Annotated[int, Meta(ge=1, le=1024)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Gain = Annotated[float, Meta(ge=1e-9, le=1e9)]
Level = Annotated[float, Meta(ge=-1e9, le=1e9)]
Key = Annotated[str, Meta(min_length=1, max_length=100)]

LOWEST_FLOOR = 1e-37  # about the least that float32 holds with all its digits


class Loading(Struct, frozen=True, kw_only=True):
    """A recording becomes mono samples at one rate."""

    sample_rate: Annotated[int, Meta(ge=1000, le=768_000)] = 16000  # Hz; lengths are in samples, and do not follow it
    resampler: ResamplerName = USUAL_RESAMPLER  # whose filter changes the rate
    mix: Annotated[MixName, ADDED] = "level"  # how several channels become one


class Framing(Struct, frozen=True, kw_only=True):
    """The samples are padded and cut into frames."""

    n_fft: FrameLength = 400  # the FFT's size; even ones with no prime factor above 5 are quick
    win_length: FrameLength | None = None  # the window's samples; None is n_fft
    hop_length: Annotated[int, Meta(ge=1, le=65536)] = 160  # samples from one frame to the next
    # center puts the window in the middle of n_fft samples, as torch does; left cuts win_length, as Kaldi does
    win_align: Literal["center", "left"] = "center"
    center: bool = True  # whether the clip is padded
    # sample pads half a frame at each end; hop, (frame - hop) / 2, as HiFi-GAN does; left, only the start
    centering: Literal["sample", "hop", "left"] = "sample"
    snip_edges: bool = True  # false is Kaldi's own centring, with round(samples / hop) frames
    pad_mode: Literal["reflect", "symmetric", "constant"] = "reflect"  # as in numpy.pad
    lookahead: Annotated[int, Meta(ge=0, le=16384)] = 0  # unused samples that must follow a frame
    drop_last: bool = False  # leave out the last frame
    min_samples: Samples = 0  # a shorter clip is followed by zeros, before padding
    # zeros follow any clip up to a multiple of min_samples, and a batch has an item for each
    min_multiple: Annotated[bool, ADDED] = False
    overlapping: bool = False  # keep just the frames that overlap the clip, even those that run past its end
    piece_samples: Samples = 0  # if not 0, each piece this long is framed as a clip of its own

    def __post_init__(self) -> None:
        if self.center and not self.snip_edges:
            raise SettingError("snip_edges=false does its own centring; set center=false")
        least = self.n_fft + self.lookahead + 2 * self.hop_length
        if 0 < self.piece_samples < least:
            raise SettingError(
                f"piece_samples={self.piece_samples} is too short for these frames; the least is {least}"
            )
        if self.min_multiple and (self.piece_samples or self.min_samples < least):
            raise SettingError(f"min_multiple=true needs min_samples of at least {least}, and piece_samples=0")


class Windowing(Struct, frozen=True, kw_only=True):
    """Each frame is scaled, loses its mean, is pre-emphasised and is tapered."""

    input_scale: Gain = 1.0  # a gain; 32768 is int16's scale
    remove_dc: bool = False  # subtract each frame's mean
    preemphasis: Annotated[float, Meta(ge=0, le=1)] = 0.0  # c in x[n] - c * x[n - 1]
    preemphasis_scope: Literal["frame", "clip"] = "frame"  # within each frame, or before padding
    window: Literal["hann", "hamming", "blackman", "povey", "rectangular"] = "hann"  # the taper
    periodic: bool = True  # false is the symmetric window
    # exact, or as that library works the window out in float32
    window_rounding: Literal["exact", "torch", "numpy"] = "exact"


class Transform(Struct, frozen=True, kw_only=True):
    """Each frame becomes its spectrum: (re² + im² + power_eps) ** (power / 2)."""

    spectrum: bool = True  # false leaves the samples as they are, hop_length to a row
    precision: Literal["float32", "float64"] = "float64"  # of the FFT and filters; rows are always float32
    float32_through: Literal["input", "preemphasis", "window"] = "input"  # the last float32 step before a float64 FFT
    power: float = 2.0  # 1 is magnitude, and 2 power
    power_eps: Amount = 0.0  # added to re² + im²

    def __post_init__(self) -> None:
        if self.power not in (1, 2):
            raise SettingError(f"power={self.power:g} must be 1 (magnitude) or 2")


class Filtering(Struct, frozen=True, kw_only=True):
    """Triangular filters sum the spectrum's bins into bands."""

    n_mels: Bands = 80  # bands; 0 keeps the FFT's bins
    fmin: Amount = 0.0  # the bottom of the filters, in Hz
    fmax: Amount | None = None  # their top; None is half the sample rate
    mel_scale: Literal["slaney", "htk", "kaldi"] = "slaney"  # kaldi is HTK's, with triangles straight in mel
    norm: Literal["slaney"] | None = "slaney"  # filters of unit area; None gives each a peak of 1


class Compression(Struct, frozen=True, kw_only=True):
    """Each band becomes log(max(band + log_offset, floor))."""

    log: Literal["ln", "log10", "db"] | None = "ln"  # db is 10 log10 of power, or 20 log10 of magnitude
    log_offset: Amount = 0.0  # added before the logarithm
    floor: Amount = 1e-10  # the least value whose logarithm is taken

    def __post_init__(self) -> None:
        if self.log and max(self.floor, self.log_offset) < LOWEST_FLOOR:
            raise SettingError(f"a logarithm needs floor or log_offset of at least {LOWEST_FLOOR}")


class Cepstrum(Struct, frozen=True, kw_only=True):
    """The logarithms may give way to the first coefficients of their cosine transform."""

    n_mfcc: Bands = 0  # coefficients of the orthonormal DCT to keep; 0 keeps the bands
    lifter: Amount = 0.0  # Kaldi's cepstral lifter
    use_energy: bool = False  # the frame's log energy replaces coefficient 0

    def __post_init__(self) -> None:
        if (self.use_energy or self.lifter) and not self.n_mfcc:
            raise SettingError("use_energy and lifter need n_mfcc")
        if 0 < self.lifter < 1:
            raise SettingError(f"lifter={self.lifter:g} must be 0 or at least 1")


class Levelling(Struct, frozen=True, kw_only=True):
    """Values become scale * value + offset. The rest of this step is all that looks beyond one frame."""

    scale: Gain = 1.0  # multiplies each value
    offset: Level = 0.0  # is added after that
    dynamic_range: Amount | None = None  # how far below the largest logarithm the others may lie
    relative: bool = False  # subtract the largest logarithm
    # bring each band to mean 0 and deviation 1; it names what normalize_eps is added to
    normalize: Literal["deviation", "variance"] | None = None
    normalize_eps: Annotated[float, Meta(ge=1e-30, le=1e9)] = 1e-5  # keeps that from dividing by 0
    normalize_ddof: Annotated[Literal[0, 1], ADDED] = 1  # the variance is over this many fewer than all the frames
    # whose peak and statistics count: the clip's, those so far, or each chunk's
    scope: Literal["clip", "running", "chunk"] = "clip"
    chunk_frames: Annotated[int, Meta(ge=1, le=1_000_000)] = 40  # the frames in such a chunk


ROW_STEPS = Loading, Framing, Windowing, Transform, Filtering, Compression, Cepstrum, Levelling


class Batching(Struct, frozen=True, kw_only=True):
    """Apart from all those: how clips' finished rows are joined into a model's batch."""

    batch_key: Key = "input_features"  # the key of the values
    bands_first: bool = False  # (clips, bands, frames) instead of (clips, frames, bands)
    batch_multiple: Samples = 0  # if not 0, the longest clip is rounded up to a multiple of this many samples
    batch_frames: Frames = 0  # if not 0, a fixed width
    batch_spare: Frames = 0  # masked frames after the longest clip
    batch_limit: Samples = 0  # if not 0, the most samples that the model takes
    pad_value: Level | None = None  # None is the clip's floor, or 0 for MFCCs and normalised bands
    stack: Factor = 1  # frames side by side in each of the batch's rows
    stack_rest: Literal["pad", "drop"] = "pad"  # what becomes of an incomplete last row
    # when there is a mask: long is for a clip past min_samples, and several for more than one clip
    mask: Literal["always", "never", "long", "several"] = "always"
    mask_key: Key = "attention_mask"  # the key of the mask
    mask_dtype: Literal["bool", "int32"] = "bool"  # its type
    mask_unit: Literal["rows", "hops", "tokens"] = "rows"  # what it counts; hops are those that start in the clip
    token_rows: Frames = 0  # if not 0, the batch's rows in a block, whole or not, of the prompt's tokens
    block_tokens: Factor = 1  # the tokens that each such block takes
    tokens_key: Key | None = None  # a key for each clip's count of tokens

    def __post_init__(self) -> None:
        if (self.mask_unit == "tokens" or self.tokens_key) and not self.token_rows:
            raise SettingError("mask_unit=tokens and tokens_key need token_rows")
        if len({self.batch_key, self.mask_key, self.tokens_key, "clip_index"}) < 4:
            raise SettingError("batch_key, mask_key and tokens_key must differ, and not be clip_index")
