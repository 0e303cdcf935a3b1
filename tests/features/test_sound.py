import numpy as np
import pytest
from support import EXAMPLES, write_audio

import melmill
from melmill.errors import SettingError
from melmill.features.frontend import inverse
from melmill.features.frontend.presets import PRESETS

LOST = ["parakeet", "w2v-bert", "kaldi-mfcc", "parakeet-causal", "w2v-bert-causal", "librosa-causal"]
LOST += ["wav2vec2", "wav2vec2-base"]
CLIP = EXAMPLES / "speech/john/002.flac"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("sound")
    samples, rate = melmill.load(CLIP)
    source = write_audio(root / "clip.wav", samples[: 5 * rate // 4], rate)
    others = ["gemma4:piece_samples=7000,as=pieces", "audio:dtype=int16", "pitch"]
    assert not melmill.build(source, root / "store", [*PRESETS, *others]).failed
    return melmill.open(root / "store")


def loudness(samples, rate):
    """The level in each 50 ms."""
    return samples[: len(samples) - len(samples) % (rate // 20)].reshape(-1, rate // 20).std(axis=1)


@pytest.mark.parametrize("column", [*(name for name in PRESETS if name not in LOST), "pieces"])
def test_a_front_ends_sound_has_its_rows_and_the_clips_loudness(store, column, monkeypatch):
    monkeypatch.setattr(inverse, "_BLOCK", 70)
    samples, rate = store.sound(0, column)
    rows, front_end = store[0][column], store.frontend(column)
    assert (samples.dtype, len(samples), rate) == (np.float32, rows.samples, front_end.sample_rate)
    loud = rows > np.median(rows)
    assert np.abs(front_end(samples) - rows)[loud].mean() < 0.1 * rows.std()
    heard, true = loudness(samples, rate), loudness(melmill.load(CLIP, rate)[0][: len(samples)], rate)
    assert np.corrcoef(heard, true)[0, 1] > 0.98
    assert front_end.definition.relative or heard.mean() == pytest.approx(true.mean(), rel=0.12)


def test_audio_is_itself(store):
    samples, rate = store.sound(0, "audio")
    original, own_rate = melmill.load(CLIP)
    assert rate == own_rate and np.abs(samples - original[: len(samples)]).max() < 1e-4


@pytest.mark.parametrize("column", [*LOST, "pitch"])
def test_what_cannot_be_undone_is_refused(store, column):
    with pytest.raises(SettingError, match=f"{column}.* cannot be (turned back into sound|heard)"):
        store.sound(0, column)
