import tracemalloc

import numpy as np
import pytest
from support import noise

import melmill
from melmill.errors import ClipError, MelmillError, SettingError
from melmill.features.frontend.feature import FrontEndFeature
from melmill.features.frontend.presets import PRESETS

WHOLE_CLIP = ["whisper", "whisper-v3", "qwen-omni", "dialogue", "parakeet", "w2v-bert", "granite", "librosa"]
WAVEFORMS = ["wav2vec2", "wav2vec2-base"]  # so do these, which have no causal variant


def swelling(samples):
    """Its peak comes late, and its start lies below the floor that the peak sets."""
    return noise(samples) * np.geomspace(1e-5, 3, samples, dtype=np.float32)


def streamed(stream, clip, size):
    return [*(stream.push(clip[start : start + size]) for start in range(0, len(clip), size)), stream.finish()]


@pytest.mark.parametrize("name", [name for name in PRESETS if name not in WHOLE_CLIP + WAVEFORMS])
def test_chunks_of_any_size_give_the_offline_rows(name):
    frontend = melmill.frontend(name)
    for samples, size in (0, 1), (600, 1), (3000, 17), (15_001, 509), (15_001, 9000):
        clip = swelling(samples)
        np.testing.assert_array_equal(np.concatenate(streamed(frontend.stream(), clip, size)), frontend(clip))


@pytest.mark.parametrize("name", WHOLE_CLIP)
def test_a_preset_that_needs_the_whole_clip_names_its_causal_variant(name):
    with pytest.raises(SettingError, match=f"needs the whole clip.*use {name}-causal"):
        melmill.frontend(name).stream()
    with pytest.raises(SettingError, match="scope=running"):
        melmill.frontend(name, n_mels=64).stream()


@pytest.mark.parametrize("name", [*WHOLE_CLIP, "wav2vec2", "gemma4", "kaldi"])
def test_long_recordings_give_the_whole_clips_rows(name):
    feature = FrontEndFeature(PRESETS[name].definition)
    for samples, size in (479_999, 100_003), (960_000, 480_000), (960_161, 333_333):
        clip, stream = swelling(samples), feature.stream(16000)
        rows = np.concatenate(streamed(stream, clip, size))
        rows.flags.writeable = False
        revised = [stream.revise(block) for block in np.array_split(rows, 7)]
        np.testing.assert_array_equal(np.concatenate(revised), feature.frontend(clip))


def test_a_row_comes_as_soon_as_its_samples_have():
    stream = melmill.frontend("kaldi").stream()
    assert [len(stream.push(noise(samples))) for samples in (399, 1, 159, 1, 0, 320)] == [0, 1, 0, 1, 0, 2]
    assert stream.samples == 880 and len(stream.finish()) == 0
    with pytest.raises(MelmillError, match="has finished"):
        stream.push(noise(1))


def test_a_stream_does_not_grow():
    stream, chunk = melmill.frontend("whisper-causal").stream(), noise(16000)
    stream.push(chunk)
    tracemalloc.start()
    for _ in range(200):
        stream.push(chunk)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < chunk.nbytes


@pytest.mark.parametrize(("name", "shortest"), [("gemma4", 161), ("kaldi", 400), ("parakeet", 320), ("granite", 160)])
def test_a_clip_with_no_usable_frame_fails(name, shortest):
    feature = FrontEndFeature(PRESETS[name].definition)
    assert sum(map(len, streamed(feature.stream(16000), noise(shortest), 100))) >= 1
    with pytest.raises(ClipError, match="too short"):
        streamed(feature.stream(16000), noise(shortest - 1), 100)
