import math
import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support import EXAMPLES, noise, tone

import melmill
from melmill.audio.resample import RESAMPLERS, Resampler, resample

PAIRS = [(22050, 16000), (24000, 16000), (48000, 44100), (44100, 24000), (48000, 16000), (8000, 22050), (16001, 24000)]
DOWN = [(12000, 11025), (32000, 22050), (32000, 24000), (24000, 22050), (44100, 16000), (48000, 24000)]


def sinc_by_definition(x, rate, target):
    """torchaudio's default resampler, as one dense sum. For the usual rates, times within a period are float32."""
    o, r = rate // math.gcd(rate, target), target // math.gcd(rate, target)
    c, kind = 0.99 * min(o, r), np.float32 if o * r <= 2**20 else np.float64
    period, j = np.divmod(np.arange(-(-len(x) * r // o))[:, None], r)
    u = (c * ((np.arange(len(x)) - period * o).astype(kind) / o - j.astype(kind) / r)).astype(np.float64)
    return c / o * np.where(np.abs(u) < 6, np.sinc(u) * np.cos(np.pi * u / 12) ** 2, 0) @ x


@pytest.mark.parametrize(("rate", "target"), [*PAIRS, (768000, 1000), (1000, 48000), (44101, 24000)])
def test_sinc_follows_its_formula(rate, target):
    for length in (0, 1, 2, 17, min(1000, 1000 * rate // target)):
        x = noise(length)
        expected = sinc_by_definition(x, rate, target)
        np.testing.assert_allclose(resample(x, rate, target, "sinc"), expected, rtol=0, atol=2e-7)


@pytest.mark.parametrize("name", ["LJ001-0002", "LJ001-0008"])
def test_sinc_gives_the_mel_that_torchaudio_led_to(data, reference, name):
    samples, _ = melmill.load(data / f"ljspeech/wavs/{name}.wav", 24000, resampler="sinc")
    expected = np.load(reference / f"svc/{name}.mel.npy")
    np.testing.assert_allclose(melmill.frontend("svc")(samples), expected, rtol=0, atol=2e-3)


def test_sinc_gives_torchaudios_numbers():
    out = resample(tone(32000, rate=32000), 32000, 24000, "sinc")
    assert len(out) == 24000
    np.testing.assert_allclose(out[:3], [0.0031, 0.0569, 0.1146], atol=1e-4)
    assert len(resample(tone(1001), 32000, 24000, "sinc")) == 751


@pytest.mark.parametrize(
    ("rate", "target"), [*PAIRS, *DOWN, (96000, 16000), (44100, 8000), (22051, 16000), (9604, 8748)]
)
def test_both_soxrs_agree_with_the_library(rate, target):
    for length in (0, 1, 2, 3, 17, 80, 509, 30000):
        x = noise(length, amplitude=0.25)
        expected = soxr.resample(x, rate, target, "HQ")
        np.testing.assert_array_equal(resample(x, rate, target, "soxr"), expected)
        np.testing.assert_allclose(resample(x, rate, target, "soxr-fast"), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("rate", "target"), PAIRS)
def test_librosa_is_librosas(rate, target):
    librosa = pytest.importorskip("librosa")
    for length in (1, 17, 441, 509, 30000):
        x = noise(length)
        expected = librosa.resample(x, orig_sr=rate, target_sr=target)
        np.testing.assert_array_equal(resample(x, rate, target, "librosa"), expected)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(("rate", "target"), [(22050, 16000), (48000, 16000), (8000, 16000)])
def test_ffmpeg_is_the_commands(rate, target):
    x, command = noise(30011), f"ffmpeg -v error -f f32le -ar {rate} -i - -ar {target} -f f32le -"
    expected = np.frombuffer(subprocess.check_output(command.split(), input=x.tobytes()), "<f4")
    np.testing.assert_allclose(resample(x, rate, target, "ffmpeg"), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("rate", [22050, 32000, 44100, 48000, 64000])
def test_fast_soxr_starts_as_soxr_does_at_full_scale(rate):
    for x in np.random.default_rng(1).uniform(-1, 1, (4, 2000)).astype(np.float32):
        np.testing.assert_allclose(resample(x, rate, 8000), soxr.resample(x, rate, 8000), rtol=0, atol=1e-6)


@pytest.mark.parametrize(("rate", "target"), [(22050, 16000), (44100, 16000), (48000, 16000), (44100, 24000)])
def test_fast_soxr_is_as_clean_as_soxr(rate, target):
    def error_db(method, hz):
        """Against the true sine, at the filter's own gain; above half the target, against silence."""
        out = resample(tone(rate, hz, rate, amplitude=1), rate, target, method)[500:-500]
        true = np.sin(2 * np.pi * hz * np.arange(500, target - 500) / target)
        return 10 * np.log10(2 * np.mean((out - (2 * hz < target) * true * (out @ true) / (true @ true)) ** 2))

    ours, theirs = ([error_db(method, hz) for hz in range(150, rate // 2, 450)] for method in ("soxr-fast", "soxr"))
    assert max(ours) < -125
    assert np.mean(ours) < np.mean(theirs) + 0.5


@pytest.mark.parametrize("method", RESAMPLERS)
@given(st.sampled_from(PAIRS), st.integers(0, 40000), st.lists(st.integers(0, 40000) | st.integers(0, 600), max_size=8))
def test_chunking_changes_no_bit(method, pair, length, cuts):
    x, stream = noise(length), Resampler(*pair, method)
    *pieces, final = (x[start:stop] for start, stop in pairwise([0, *sorted(cuts), None]))
    out = [*(stream.push(piece) for piece in pieces), stream.push(final, last=True)]
    np.testing.assert_array_equal(np.concatenate(out), resample(x, *pair, method))


@pytest.mark.parametrize("method", RESAMPLERS)
def test_equal_rates_pass_through(method):
    x = noise(100)
    assert resample(x, 16000, 16000, method) is x


def test_the_public_names_give_a_builds_samples(tmp_path):
    source = EXAMPLES / "speech/linda"
    melmill.build(
        source, tmp_path / "store", ["audio:sample_rate=16000", "audio:sample_rate=24000,resampler=sinc,as=b"]
    )
    stored, (samples, rate) = melmill.open(tmp_path / "store")[0], melmill.load(source / "001.flac")
    np.testing.assert_array_equal(melmill.resample(samples.astype(float), rate, 16000), stored["audio"])
    stream = melmill.Resampler(rate, 24000, resampler="sinc")
    parts = [*map(stream.push, np.array_split(samples, 7)), stream.finish()]
    np.testing.assert_array_equal(np.concatenate(parts), stored["b"])
    with pytest.raises(melmill.MelmillError, match="has finished"):
        stream.push(samples)
    for wrong, message in (np.zeros((100, 2)), "mono"), (np.zeros(100, np.int16), "32768"):
        with pytest.raises(melmill.MelmillError, match=message):
            melmill.resample(wrong, rate, 16000)
