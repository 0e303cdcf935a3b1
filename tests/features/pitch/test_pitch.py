"""Frames, options, streaming and the feature."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import noise, tone, write_audio

import melmill
from melmill.errors import ClipError, SettingError
from melmill.features.catalog import make_feature
from melmill.features.frontend.presets import PRESETS
from melmill.features.pitch import stream

RATE = 16000


def notes(seconds, rate=RATE):
    """0.3 s notes and 0.2 s rests in turn, and the pitch of each sample."""
    times = np.arange(int(seconds * rate)) / rate
    hz = 150 * 2 ** (times // 0.5 % 7 / 7) * (times % 0.5 < 0.3)
    return (0.3 * np.sin(2 * np.pi * np.cumsum(hz) / rate) * (hz > 0)).astype(np.float32), hz


def feature(grid=None, **settings):
    pitch = make_feature("pitch", settings | ({"grid": grid} if grid else {}))
    pitch.bind(lambda name: make_feature(name, {}))
    return pitch


@given(st.integers(0, 3000), st.integers(1, 2000), st.sampled_from([8000, 22050]))
def test_a_value_for_each_multiple_of_the_hop(length, hop, rate):
    hz = melmill.pitch(tone(length, rate=rate), rate, hop_length=hop)
    assert hz.shape == (len(range(0, length + 1, hop)) if length else 0,)
    assert hz.dtype == np.float32 and np.isfinite(hz).all()


def test_takes_any_float_array_and_leaves_it_alone():
    samples, _ = notes(1)
    expected = melmill.pitch(samples, RATE)
    frozen = np.repeat(samples, 2)
    frozen.flags.writeable = False
    for form in (samples, frozen[::2], samples.astype(np.float64), samples.tolist()):
        assert np.array_equal(melmill.pitch(form, np.int64(RATE)), expected)
    assert np.array_equal(samples, notes(1)[0])


def test_threads_give_the_same_values():
    clips = [notes(2)[0] + noise(2 * RATE, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda clip: melmill.pitch(clip, RATE), clips))
    assert np.array_equal(together, [melmill.pitch(clip, RATE) for clip in clips])


def test_log_keeps_zero_for_unvoiced():
    samples, _ = notes(1)
    assert melmill.pitch(samples, RATE, log=True)[[15, 40]] == pytest.approx([np.log(150), 0], abs=2e-3)


def test_interpolation_is_straight_in_log_frequency_and_flat_at_the_ends():
    samples = np.concatenate([np.zeros(4000), tone(4000, 200), np.zeros(8000), tone(4000, 800), np.zeros(4000)])
    plain, filled = melmill.pitch(samples, RATE), melmill.pitch(samples, RATE, interpolate=True)
    assert np.array_equal(filled[plain > 0], plain[plain > 0])
    assert filled[[0, 75, -1]] == pytest.approx([200, 400, 800], rel=0.03)
    assert np.ptp(np.diff(np.log(filled[55:95]))) < 1e-5
    assert not melmill.pitch(np.zeros(RATE), RATE, interpolate=True, log=True).any()


@pytest.mark.parametrize(
    ("samples", "settings", "message"),
    [
        (np.zeros((2, 99)), {}, "mono"),
        (np.zeros(99, np.int16), {}, "divide"),
        ((np.zeros(99), RATE), {}, "melmill.load returns"),
        (np.zeros(99), {"hop_length": 0}, "hop_length"),
        (np.zeros(99), {"fmin": 0}, "fmin"),
        (np.zeros(99), {"fmin": 1200}, "below fmax"),
        (np.zeros(99), {"rate": 8000, "fmax": 3000}, "fmax=2666"),
        (np.zeros(99), {"rate": 4000, "method": "reaper"}, "6000"),
        (np.zeros(99), {"method": "crepe"}, "autocorrelation, reaper"),
    ],
)
def test_bad_arguments_are_named(samples, settings, message):
    with pytest.raises(SettingError, match=message):
        melmill.pitch(samples, **{"rate": RATE} | settings)


def test_nan_is_refused():
    with pytest.raises(ClipError, match="NaN"):
        melmill.pitch([0.0, np.nan], RATE)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"grid": "whisper", "hop_length": 80}, "decides"), ({"grid": "pitch"}, "not a front end")],
)
def test_bad_grids_are_named(settings, message):
    with pytest.raises(SettingError, match=message):
        feature(**settings)


def test_spelling_out_the_default_range_is_the_same_feature():
    assert feature(fmin=45).identity() == feature().identity() != feature(fmin=60).identity()


@pytest.mark.parametrize("name", [name for name in PRESETS if not name.startswith("wav")])  # a row a sample
def test_has_each_front_ends_frames(name):
    frontend, pitch = melmill.frontend(name), pickle.loads(pickle.dumps(feature(name)))
    rate = frontend.sample_rate
    assert pitch.audio.sample_rate == rate and pitch.layout.grid == frontend.grid
    for length in (rate // 2 - 1, rate // 2 + 77):
        samples = tone(length, rate=rate)
        assert len(pitch.stream(rate).whole(samples)) == len(frontend(samples))

    # The pitch of a fast glide tells the time at which it was measured.
    glide = np.sin(2 * np.pi * np.cumsum(300 + 500 * np.arange(rate) / rate) / rate).astype(np.float32)
    hz = pitch.stream(rate).whole(glide)
    times = frontend.grid.times(len(hz))
    inside = (times > 0.05) & (times < 0.95)
    assert abs(np.median((hz[inside] - 300) / 500 - times[inside])) < 0.001


def test_follows_a_grid_that_starts_afresh_with_each_piece():
    frontend = melmill.frontend("gemma4-mlex")
    samples, truth = notes(95)
    hz = feature("gemma4-mlex").stream(RATE).whole(samples)
    assert len(hz) == len(frontend(samples)) < 9499
    times = frontend.grid.times(len(hz))
    clear = np.abs(times % 0.5 - 0.15) % 0.25 < 0.1
    np.testing.assert_allclose(hz[clear], truth[np.rint(times[clear] * RATE).astype(int)], rtol=0.03)


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(stream, "PIECE_SECONDS", 2)
    monkeypatch.setattr(stream, "CONTEXT_SECONDS", 1)


@pytest.mark.parametrize("settings", [{}, {"grid": "kaldi"}, {"interpolate": True, "log": True}, {"method": "reaper"}])
@pytest.mark.parametrize("size", [509, 3 * RATE, 99999])
def test_streaming_changes_no_value(short_pieces, settings, size):
    samples = notes(7)[0] + noise(7 * RATE, amplitude=0.01)
    pitch = feature(**settings)
    pushed, buffer, rows = pitch.stream(RATE), np.empty(size, np.float32), []
    for block in [samples[:0], *np.split(samples, range(size, len(samples), size))]:
        buffer[: len(block)] = block
        rows.append(pushed.push(buffer[: len(block)]))
    assert sum(map(len, rows)) > 400
    assert np.array_equal(np.concatenate([*rows, pushed.finish()]), pitch.stream(RATE).whole(samples))


def test_cuts_between_pieces_do_not_show(request):
    samples = np.concatenate([np.zeros(3 * RATE), notes(2.2)[0], np.zeros(5 * RATE), notes(3)[0], np.zeros(5 * RATE)])
    uncut = [melmill.pitch(samples, RATE, interpolate=fill) for fill in (False, True)]
    request.getfixturevalue("short_pieces")
    np.testing.assert_allclose([melmill.pitch(samples, RATE, interpolate=fill) for fill in (False, True)], uncut, 1e-3)


def test_memory_does_not_grow_with_the_recording():
    block, _ = notes(30)

    def peak(blocks):
        pushed = feature().stream(RATE)
        tracemalloc.start()
        try:
            for _ in range(blocks):
                pushed.push(block)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    melmill.pitch(block[:999], RATE)
    assert peak(30) < 1.1 * peak(6)


def test_a_build_stores_what_the_function_gives(tmp_path):
    clips = {"short": notes(1)[0], "long": notes(140)[0]}  # the second is streamed
    for name, samples in clips.items():
        write_audio(tmp_path / "corpus" / f"{name}.wav", samples, subtype="FLOAT")
    features = ["whisper", "pitch:grid=whisper,log=true", "pitch:as=f0"]
    assert not melmill.build(tmp_path / "corpus", tmp_path / "store", features=features).failed
    store = melmill.open(tmp_path / "store")
    assert [store.features[column].facts["log"] for column in ("pitch", "f0")] == [True, False]
    for name, samples in clips.items():
        assert np.array_equal(store[name]["f0"], melmill.pitch(samples, RATE))
        assert store[name]["pitch"].shape == store[name]["whisper"].shape[:1]
