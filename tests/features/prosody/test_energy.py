import librosa
import numpy as np
import pytest
from support import noise, tone, write_audio

import melmill
from melmill.building.clipwork import LONG


def test_known_values(corpus, build):
    write_audio(corpus / "a.wav", tone(22050, rate=22050), 22050, subtype="FLOAT")
    energy = build("energy:grid=daft-exprt")[1]["a"]["energy"]
    np.testing.assert_allclose(energy[[0, 40]], [5.375, 4.774], atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        "log=ln",
        "log=none",
        "log=log10,scale=0.25,offset=1",
        "log=db",
        "log_offset=0.001",
        "relative=true,dynamic_range=3",
        "normalize=variance",
        "n_mfcc=13,lifter=22,use_energy=true",
    ],
)
def test_compression_does_not_change_it(corpus, build, settings):
    samples = noise(8000) * np.linspace(0.1, 1, 8000, dtype=np.float32)
    write_audio(corpus / "a.wav", samples, subtype="FLOAT")
    bands = librosa.filters.mel(sr=16000, n_fft=400, n_mels=80) @ np.abs(stft(samples)) ** 2
    energy = build(f"mel:{settings}", "energy:grid=mel")[1]["a"]["energy"]
    np.testing.assert_allclose(energy, np.linalg.norm(bands, axis=0), rtol=1e-4)


def test_decibels_of_magnitude_are_undone(corpus, build):
    write_audio(corpus / "a.wav", samples := noise(8000), subtype="FLOAT")
    bands = librosa.filters.mel(sr=16000, n_fft=400, n_mels=80) @ np.abs(stft(samples))
    energy = build("mel:log=db,power=1", "energy:grid=mel")[1]["a"]["energy"]
    np.testing.assert_allclose(energy, np.linalg.norm(bands, axis=0), rtol=1e-4)


def stft(samples):
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 200, "reflect"), 400)[::160]
    return np.fft.rfft(frames * np.hanning(401)[:-1]).T


@pytest.mark.parametrize("settings", ["log=ln", "normalize=variance"])
def test_a_recording_long_enough_to_be_streamed(corpus, build, settings):
    samples = noise(LONG + 50_000)
    write_audio(corpus / "a.wav", samples, subtype="FLOAT")
    energy = build(f"mel:{settings}", "energy:grid=mel")[1]["a"]["energy"]
    np.testing.assert_allclose(energy, np.linalg.norm(melmill.frontend("mel", log=None)(samples), axis=1), rtol=1e-5)
