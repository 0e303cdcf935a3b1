import numpy as np
import pytest
import torch
from support import EXAMPLES, noise, write_audio

import melmill
from melmill.errors import ClipError, SettingError
from melmill.torch import Collate


def built(folder, features, lengths=(16000, 5001, 23456), rates=None):
    clips = [noise(length, seed) for seed, length in enumerate(lengths)]
    for number, clip in enumerate(clips):
        write_audio(folder / f"corpus/{number}.wav", clip, rates[number] if rates else 16000, subtype="FLOAT")
    assert not melmill.build(folder / "corpus", folder / "store", features).failed
    return melmill.open(folder / "store"), clips


def test_each_front_end_is_batched_as_transformers_batches_it(tmp_path):
    from transformers import Gemma4AudioFeatureExtractor, WhisperFeatureExtractor

    store, clips = built(tmp_path, ["whisper", "gemma4:as=other"])
    batch = Collate(store)(list(store))
    for column, extractor in ("whisper", WhisperFeatureExtractor()), ("other", Gemma4AudioFeatureExtractor()):
        expected = dict(extractor(clips, sampling_rate=16000, return_tensors="pt", return_attention_mask=True))
        torch.testing.assert_close(batch[column], expected, atol=2e-3, rtol=0)
    assert batch["whisper_lengths"].tolist() == [102, 33, 148]


def test_other_arrays_are_padded_with_zeros_or_stacked(tmp_path):
    (tmp_path / "vectors").mkdir()
    for number in range(3):
        np.save(tmp_path / f"vectors/{number}.npy", np.full(4, number, np.float32))
    pairs = melmill.feature(lambda x, rate: x[: len(x) // 2 * 2].reshape(-1, 2), name="pairs")
    store, clips = built(tmp_path, ["audio", pairs, f"import:as=voice,kind=vector,dir={tmp_path / 'vectors'}"])
    batch = Collate(store)(list(store))
    pad = torch.nn.utils.rnn.pad_sequence
    assert torch.equal(batch["audio"], pad([torch.from_numpy(clip) for clip in clips], batch_first=True))
    assert batch["audio_lengths"].tolist() == [16000, 5001, 23456]
    assert batch["pairs"].shape == (3, 11728, 2)
    assert torch.equal(batch["pairs"][1].flatten(), torch.from_numpy(np.pad(clips[1][:5000], (0, 23456 - 5000))))
    assert batch["voice"].tolist() == [[0] * 4, [1] * 4, [2] * 4]
    assert "voice_lengths" not in batch


def test_a_prosody_batch_fits_an_embedding_and_a_length_regulator(tmp_path):
    melmill.build(EXAMPLES / "speech/cori", tmp_path, ["tacotron2", "phones", "symbols", "durations:grid=tacotron2"])
    store = melmill.open(tmp_path)
    batch = Collate(store)(list(store))
    table = store.features["symbols"].facts["symbols"]
    assert batch["symbols"].dtype == torch.int64
    assert torch.equal(batch["durations"].sum(1), batch["tacotron2_lengths"])
    for symbols, phones in zip(batch["symbols"], batch["phones"], strict=True):
        assert [table[id] for id in symbols] == phones + ["_"] * (len(symbols) - len(phones))


def test_further_columns_are_lists_and_never_hide_lengths(tmp_path):
    for name in "ab":
        write_audio(tmp_path / f"{name}.wav", noise(800))
    lines = '{"path": "a.wav", "mood": "glad", "audio_lengths": 7}', '{"path": "b.wav"}'
    (tmp_path / "list.jsonl").write_text("\n".join(lines))
    melmill.build(tmp_path / "list.jsonl", tmp_path / "store", ["audio"])
    store = melmill.open(tmp_path / "store")
    batch = Collate(store)(list(store))
    assert (batch["mood"], batch["extra.audio_lengths"]) == (["glad", None], [7, None])
    assert batch["audio_lengths"].tolist() == [800, 800]


def test_waveforms_of_different_rates_are_not_mixed(tmp_path):
    store, _ = built(tmp_path, ["audio"], rates=(16000, 8000, 16000))
    with pytest.raises(SettingError, match="audio:sample_rate="):
        Collate(store)
    assert Collate(store.take([0, 2]))([store[0]])["audio"].shape == (1, 16000)


def test_a_clip_too_long_for_the_model_is_named(tmp_path):
    store, _ = built(tmp_path, ["mel:batch_frames=120"])
    with pytest.raises(ClipError, match="mel in the batch of 2"):
        Collate(store)(list(store))
