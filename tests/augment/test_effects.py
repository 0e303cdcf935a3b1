"""Each augmentation through the loader, against SciPy, soxr and what can be measured."""

import tracemalloc

import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr
from support import noise, tone, write_audio

import melmill
from melmill.augment import Apply, Gain, Noise, Reverb, SpecAugment, Speed
from melmill.errors import SettingError

CLIPS = {"long": noise(50_000), "short": noise(900, 1), "tone": tone(16_000, 200), "silent": np.zeros(4000, np.float32)}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("effects")
    for id, samples in CLIPS.items():
        write_audio(folder / f"in/{id}.wav", samples, subtype="FLOAT")
    melmill.build(folder / "in", folder / "store", ["audio"])
    return melmill.open(folder / "store")


def heard(store, *augment, seed=0):
    batches = melmill.torch.loader(store, "audio", max_clips=1, augment=list(augment), seed=seed)
    return {batch["id"][0]: batch["audio"][0].numpy() for batch in batches}


def decibels(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)))


def peak_hz(samples):
    return np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 160_000)).argmax() / 10


def room(seconds=0.7, rate=16000, delay=123):
    size = round(seconds * rate)
    return np.concatenate([np.zeros(delay), [0.8], noise(size, 5, 0.05) * np.geomspace(1, 1e-3, size)])


@pytest.mark.parametrize("factor", [0.5, 0.9, 0.973, 1.1, 2])
def test_speed_is_soxrs_and_moves_the_pitch(store, factor):
    got, expected = heard(store, Speed(factor)), soxr.resample(CLIPS["long"], round(1000 * factor), 1000, "HQ")
    assert 0 <= len(expected) - len(got["long"]) <= 1
    np.testing.assert_allclose(got["long"][40:], expected[40 : len(got["long"])], atol=1e-5)
    assert peak_hz(got["tone"]) == pytest.approx(200 * factor, abs=0.1)


def test_gain_its_range_and_its_probability(store):
    np.testing.assert_allclose(heard(store, Gain(20))["tone"], CLIPS["tone"] * 10, rtol=1e-6)  # and nothing clips
    one, plain = store.take(["short"]), decibels(CLIPS["short"])
    gains = np.array([decibels(heard(one, Gain((2, 8), p=0.3), seed=seed)["short"]) - plain for seed in range(200)])
    assert 40 < len(drawn := gains[gains != 0]) < 80 and 2 < drawn.min() < 3 and 7 < drawn.max() < 8


@pytest.mark.parametrize(
    ("name", "seconds", "rate"),
    [("a.wav", 0.25, 8000), ("a.flac", 5, 44100), ("a.wav", 40, 16000), ("a.flac", 40, 22050), ("store", 40, 8000)],
)
def test_noise_of_any_rate_and_length_meets_its_snr(store, tmp_path, name, seconds, rate):
    write_audio(tmp_path / "in/deep" / name.replace("store", "a.wav"), tone(round(seconds * rate), 1000, rate), rate)
    if name == "store":
        melmill.build(tmp_path / "in", tmp_path / "store", ["audio:dtype=int16"])
    got = heard(store, Noise(tmp_path / ("store" if name == "store" else "in"), snr=7))
    assert not got.pop("silent").any()
    for id, samples in got.items():
        added = samples - CLIPS[id]
        assert decibels(CLIPS[id]) - decibels(added) == pytest.approx(7, abs=0.01)
        assert peak_hz(added) == pytest.approx(1000, abs=1)
        assert decibels(added[-400:]) == pytest.approx(decibels(added), abs=0.3)  # it lasts to the end


def test_a_long_recording_is_drawn_from_throughout_and_never_held(store, tmp_path):
    ramp = np.linspace(0.1, 0.9, 600 * 16000, dtype=np.float32)
    write_audio(tmp_path / "ramp.wav", ramp, subtype="FLOAT")
    step, one = Noise(tmp_path, snr=0), store.take(["long"])
    tracemalloc.start()
    added = [heard(one, step, seed=seed)["long"] - CLIPS["long"] for seed in range(12)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    levels = [(ramp[50_000] - ramp[0]) / (each[-1] / each[0] - 1) for each in added]  # where each stretch began
    assert min(levels) < 0.3 and max(levels) > 0.7 and peak < ramp.nbytes / 4


def test_silent_and_unreadable_recordings_are_named_and_left_out(store, tmp_path, caplog):
    write_audio(tmp_path / "quiet.wav", np.zeros(8000))
    (tmp_path / "broken.flac").write_text("not audio")
    for kind in Noise, Reverb:
        with pytest.raises(SettingError, match="no usable recording"):
            kind(tmp_path)
    caplog.clear()
    write_audio(tmp_path / "z.wav", np.pad(tone(16_000, 1000), (35 * 16000, 0)))  # mostly silence too
    step = Noise(tmp_path, snr=3)
    for seed in range(3):
        added = heard(store, step, seed=seed)["tone"] - CLIPS["tone"]
        assert decibels(CLIPS["tone"]) - decibels(added) == pytest.approx(3, abs=0.01)
    assert [caplog.text.count(name) for name in ("quiet.wav", "broken.flac")] == [1, 1]
    with pytest.raises(SettingError, match="does not exist"):
        Noise(tmp_path / "nowhere")


@pytest.mark.parametrize(("seconds", "delay"), [(0.001, 0), (0.7, 123), (2.5, 3000)])
def test_reverberation_is_scipys_at_the_same_time_and_level(store, tmp_path, seconds, delay):
    response = room(seconds, delay=delay)
    response[-1] = 0.95 * (seconds == 0.7)  # an echo that is louder than the direct sound
    write_audio(tmp_path / "room.wav", np.stack([response, -response], 1), subtype="FLOAT")
    got = heard(store, Reverb(tmp_path / "room.wav"))
    assert not got.pop("silent").any()
    for id, samples in got.items():
        expected = scipy.signal.fftconvolve(CLIPS[id].astype(float), response)[delay:][: len(CLIPS[id])]
        expected *= 10 ** ((decibels(CLIPS[id]) - decibels(expected)) / 20)
        np.testing.assert_allclose(samples, expected, atol=2e-5)


def test_a_room_at_another_rate_keeps_its_echoes_times(store, tmp_path):
    response = np.zeros(9000)
    response[[0, 4800]] = 0.9, 0.3
    soundfile.write(tmp_path / "room.wav", response, 48000)
    lags = scipy.signal.correlate(heard(store, Reverb(tmp_path))["long"], CLIPS["long"])[49_999:]
    assert lags.argmax() == 0 and lags[100:].argmax() == 1500 and lags[1600] / lags[0] == pytest.approx(1 / 3, abs=0.03)


def test_noises_among_the_rooms_are_named_and_left_out(store, tmp_path, caplog):
    write_audio(tmp_path / "hall.wav", noise(48_000, 1) * np.geomspace(1, 0.03, 48_000))  # it rings for 6 s
    alone = heard(store, Reverb(tmp_path))
    for n in range(4):
        write_audio(tmp_path / f"{n}_noise_largeroom.wav", noise(48_000, n))
    np.testing.assert_equal(heard(store, Reverb(tmp_path)), alone)
    assert "0_noise_largeroom.wav: it does not die away" in caplog.text


def test_a_list_of_folders_and_files_is_as_one_folder(store, tmp_path):
    for n, name in enumerate(["a/1.wav", "a/2.wav", "b/3.wav"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_audio(tmp_path / name, noise(9000, n))
    listed = Noise([tmp_path / "b/3.wav", str(tmp_path / "a")])
    np.testing.assert_equal(heard(store, listed), heard(store, Noise(tmp_path)))
    with pytest.raises(SettingError, match="is a store"):
        Noise([tmp_path, store.path])


def test_a_function_is_an_augmentation(store):
    def flipped(samples, rate):
        samples *= -rate / 16000
        return samples

    def offset(samples, sample_rate, rng):
        return samples + rng.random()

    np.testing.assert_array_equal(heard(store, flipped, Apply(offset, p=0))["tone"], -CLIPS["tone"])
    first, again, other = (heard(store, offset, seed=seed)["silent"][0] for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [Speed(0)], "factors=0"),
        (lambda: [Speed([])], "factors"),
        (lambda: [Gain(p=50)], "p=50"),
        (lambda: [Gain((1, 2, 3))], "db="),
        (lambda: [Speed(), Speed()], "twice"),
        (lambda: ["speed"], "melmill.augment"),
        (lambda: [Speed], "not an augmentation"),
        (lambda: [SpecAugment()], "needs a spectrogram"),
        (lambda: [lambda samples: samples], "must take"),
        (lambda: [lambda samples, rate: samples[1:]], "use Speed"),
        (lambda: [lambda samples, rate: samples * np.nan], "finite"),
        (lambda: [lambda samples, rate: None], "returned"),
    ],
)
def test_mistakes_are_named(store, make, message):
    with pytest.raises(SettingError, match=message):
        heard(store, *make())
