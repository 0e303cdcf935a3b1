"""Augmented batches as a whole: exact front ends, seeding, limits, and the columns that must follow."""

import pickle

import numpy as np
import pytest
import soxr
import torch
from references import REFERENCES
from support import EXAMPLES, noise, write_audio

import melmill
from melmill.augment import Gain, Keep, Noise, Reverb, SpecAugment, Speed
from melmill.errors import MissingValueError, SettingError
from melmill.torch import loader

NOISE = EXAMPLES / "dialogue/noise"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("augmented")


@pytest.fixture(scope="module")
def store(folder):
    for n in range(10):
        write_audio(folder / f"in/{n}.wav", noise(8000 + 1777 * n, n) * np.geomspace(1e-2, 1, 8000 + 1777 * n))
    level = melmill.feature(lambda samples, rate: float(samples.std()), name="level")
    melmill.build(folder / "in", folder / "store", ["audio:dtype=int16", "whisper", level])
    return melmill.open(folder / "store")


@pytest.fixture(scope="module")
def everything(folder):
    write_audio(folder / "rooms/a.wav", noise(3000) * np.geomspace(5, 0.01, 3000))
    return [Speed(), Reverb(folder / "rooms", p=0.7), Noise(NOISE, p=0.7), Gain(), SpecAugment()]


@pytest.fixture(scope="module")
def prosody(folder):
    melmill.build(EXAMPLES / "speech/linda", folder / "prosody", ["audio"], recipe="prosody")
    return melmill.open(folder / "prosody")


def by_id(batches, column):
    found = {}
    for batch in batches:
        values = batch[column]["input_features"] if isinstance(batch[column], dict) else batch[column]
        for id, value, size in zip(batch["id"], values, batch[f"{column}_lengths"], strict=True):
            found[id] = (value if column == "whisper" else value[:size]).numpy()
    return found


def test_with_nothing_applied_the_batch_is_the_stored_one(store, folder):
    steps = [Speed(1), Gain(0), Noise(NOISE, p=0), SpecAugment(p=0)]
    melmill.build(folder / "in", folder / "compact", ["audio:dtype=int16"])
    (plain,) = loader(store, "whisper", max_clips=10)
    for source, augment in (
        (store, steps),
        (store, [lambda x, rate: x]),
        (folder / "compact", steps),
        (folder / "compact", None),
    ):
        (batch,) = loader(source, "whisper", max_clips=10, augment=augment)
        assert list(batch) == list(plain) and batch["id"] == plain["id"]
        torch.testing.assert_close(batch["whisper"], plain["whisper"], rtol=0, atol=0)


def test_front_ends_are_the_models_own_of_the_augmented_audio(store, everything):
    (batch,) = loader(store, ["audio", "whisper", "lhotse", "hifigan"], max_clips=10, augment=everything[:-1])
    audio, lhotse = by_id([batch], "audio"), by_id([batch], "lhotse")
    expected = REFERENCES["whisper"].batch(list(audio.values()))["input_features"]
    np.testing.assert_allclose(batch["whisper"]["input_features"], expected, atol=2e-3)
    assert batch["whisper"]["attention_mask"].sum(1).tolist() == [-(-len(each) // 160) for each in audio.values()]
    assert batch["hifigan_lengths"].tolist() == [len(soxr.resample(x, 16000, 22050)) // 256 for x in audio.values()]
    for id, samples in audio.items():
        assert not np.array_equal(samples, store[id]["audio"])
        np.testing.assert_allclose(lhotse[id], REFERENCES["lhotse"].rows(samples), atol=1e-2)


def test_draws_depend_on_seed_epoch_and_id_alone(store, everything):
    def epoch(number=1, source=store, **options):
        made = loader(source, "kaldi", augment=everything, **{"max_clips": 3} | options)
        made.set_epoch(number)
        return by_id(made, "kaldi")

    first = epoch()
    ranks = epoch(rank=0, world_size=2) | epoch(rank=1, world_size=2)
    for same in epoch(max_clips=7, shuffle=False), epoch(num_workers=2), ranks, epoch(source=store[::-1]):
        np.testing.assert_equal(same, first)
    everything = pickle.loads(pickle.dumps(everything))  # as for a spawned worker
    np.testing.assert_equal(epoch(), first)
    for other in epoch(2), epoch(seed=1):
        assert not any(np.array_equal(other[id], first[id]) for id in first)


def test_a_mix_resumes_and_a_spawned_worker_agrees(store, everything):
    def made(augment=everything):
        return loader([store[:3], store[3:]], "kaldi", weights=[3, 1], batch_seconds=3, augment=augment)

    running = made()
    next(batches := iter(running))
    resumed, state = made(), running.state_dict()
    resumed.load_state_dict(state)
    np.testing.assert_equal(by_id(resumed, "kaldi"), by_id(batches, "kaldi"))
    draws = next(iter(made().batch_sampler))
    copied = pickle.loads(pickle.dumps(running.collate_fn))
    np.testing.assert_equal(by_id([copied(draws)], "kaldi"), by_id([running.collate_fn(draws)], "kaldi"))
    with pytest.raises(SettingError, match="cannot resume"):
        made([Speed(0.5)]).load_state_dict(state)


def test_limits_hold_after_slowing(store, tmp_path):
    for batch in loader(store, "audio", batch_seconds=2.5, augment=[Speed(0.5)]):
        assert batch["audio"].numel() <= 2.5 * 16000
    for id, seconds in ("fits", 26), ("edge", 28):
        write_audio(tmp_path / f"in/{id}.wav", noise(seconds * 16000))
    write_audio(tmp_path / "in/tiny.wav", noise(410))
    melmill.build(tmp_path / "in", tmp_path / "store", ["audio:dtype=int16"])
    (batch,) = loader(tmp_path / "store", ["audio", "whisper"], max_clips=3, augment=[Speed(0.9)], shuffle=False)
    assert batch["whisper"]["input_features"].shape == (3, 80, 3000)
    assert batch["audio_lengths"].tolist() == [28 * 16000, 26 * 160_000 // 9, 4100 // 9]
    assert len(by_id(loader(tmp_path / "store", "kaldi", max_clips=3, augment=[Speed(1.1)]), "kaldi")["tiny"]) == 1


@pytest.mark.parametrize("name", ["whisper", "kaldi", "kaldi-mfcc", "parakeet", "granite"])
def test_masks_cover_only_real_frames_with_the_clips_mean(store, name):
    (plain,) = loader(store, name, max_clips=10)
    (batch,) = loader(store, name, max_clips=10, augment=[SpecAugment(time_masks=9, band_masks=3)])
    before, after = plain[name].pop("input_features"), batch[name].pop("input_features")
    torch.testing.assert_close(batch[name], plain[name])
    before, after = (x.mT if name == "whisper" else x.reshape(10, -1, min(80, x.shape[2])) for x in (before, after))
    real = plain[name]["attention_mask"].sum(1) if name == "whisper" else plain[f"{name}_lengths"]
    for old, new, frames in zip(before.numpy(), after.numpy(), real.tolist(), strict=True):
        np.testing.assert_array_equal(new[frames:], old[frames:])
        changed = (new != old)[:frames]
        assert changed.all(axis=1).any() and not changed.all()
        assert (changed == changed.all(axis=0) | changed.all(axis=1)[:, None]).all()  # whole bands and whole frames
        mean = np.broadcast_to(old[:frames].mean(axis=0 if "mfcc" in name else None), changed.shape)
        np.testing.assert_allclose(new[:frames][changed], mean[changed], atol=0.01)


def test_crops_are_of_the_augmented_clip(store):
    (batch,) = loader(store, ["audio", "kaldi"], max_clips=10, crop_seconds=0.3, augment=[Speed(1.1), Gain(6)])
    whole = by_id(loader(store, "audio", max_clips=10, augment=[Speed(1.1), Gain(6)]), "audio")
    for id, start, samples, rows in zip(
        batch["id"], batch["crop_start"], batch["audio"].numpy(), batch["kaldi"]["input_features"], strict=True
    ):
        np.testing.assert_array_equal(samples, whole[id][round(start * 16000) :][:4800])
        np.testing.assert_allclose(rows[:28], REFERENCES["kaldi"].rows(samples), atol=2e-2)


@pytest.mark.parametrize("factor", [0.8, 1.25])
def test_durations_pitch_and_energy_follow_the_speed(prosody, factor):
    import parselmouth

    for batch in loader(prosody, max_clips=1, augment=[Speed(factor), Gain(-6)]):
        stored, mel = prosody[batch["id"][0]], batch["mel"]["input_features"][0].numpy()
        durations, pitch, audio = (batch[name][0].numpy() for name in ("durations", "pitch", "audio"))
        assert durations.sum() == len(pitch) == mel.shape[1] == 1 + len(audio) // 256
        assert np.abs(durations.cumsum() - stored["durations"].cumsum() / factor).max() < 2
        assert batch["alignment"][0]["ends"] == pytest.approx([end / factor for end in stored["alignment"]["ends"]])
        assert batch["symbols"][0].tolist() == stored["symbols"].tolist()
        np.testing.assert_allclose(batch["energy"][0], np.linalg.norm(np.exp(mel), axis=0), rtol=1e-4)

        track = parselmouth.Sound(audio, 22050).to_pitch()
        praat = np.array([track.get_value_at_time(row * 256 / 22050) for row in range(len(pitch))])
        assert np.nanmedian(np.abs(pitch / praat - 1)[pitch > 0]) < 0.015
        for name in "pitch", "energy":
            spans = np.split(batch[name][0].numpy(), durations.cumsum()[:-1])
            means = [span.sum() / max(1, np.count_nonzero(span)) for span in spans]
            np.testing.assert_allclose(batch[f"symbol-{name}"][0], means, rtol=1e-4)


def test_noise_leaves_the_voices_pitch_and_a_function_may_not(prosody):
    np.testing.assert_equal(
        by_id(loader(prosody, max_clips=4, augment=[Noise(NOISE)]), "pitch"),
        {clip["id"]: clip["pitch"] for clip in prosody},
    )
    with pytest.raises(SettingError, match="pitch would not be true"):
        loader(prosody, max_clips=4, augment=[lambda samples, rate: samples])


def test_a_column_that_cannot_follow_is_refused_or_kept(store):
    with pytest.raises(
        SettingError, match=r"level would not be true.*features=\['audio', 'whisper'\].*Keep\('level'\)"
    ):
        loader(store, max_clips=10, augment=[Gain(6)])
    (plain,), (batch,) = (
        loader(store, max_clips=10),
        loader(store, max_clips=10, augment=[Gain(20), Keep("level", "audio")]),
    )
    assert torch.equal(batch["level"], plain["level"]) and torch.equal(batch["audio"], plain["audio"])
    torch.testing.assert_close(
        batch["whisper"]["input_features"], plain["whisper"]["input_features"] + 0.5, atol=2e-3, rtol=0
    )
    with pytest.raises(SettingError, match="would not line up"):
        loader(store, max_clips=10, augment=[Speed(), Keep("level", "audio")])
    with pytest.raises(SettingError, match="Keep: levle"):
        loader(store, max_clips=10, augment=[Gain(), Keep("levle")])


def test_a_store_without_the_right_audio_says_what_to_build(folder, store, tmp_path):
    for features, message in [
        (["kaldi"], "no audio to augment.* -f audio:sample_rate=16000,dtype=int16"),
        (["kaldi", "audio:sample_rate=8000"], "only 8000 Hz.* -f audio:sample_rate=16000,dtype=int16"),
        (["kaldi:peak=0.5", "audio:peak=0.9"], "peak=0.9, not 0.5.* -f audio:sample_rate=16000,peak=0.5,dtype=int16"),
    ]:
        melmill.build(folder / "in", tmp_path / "store", features)
        assert len(list(loader(tmp_path / "store", "kaldi", max_clips=10, augment=[SpecAugment()]))) == 1
        with pytest.raises(SettingError, match=message):
            loader(tmp_path / "store", "kaldi", max_clips=10, augment=[Gain()])
    with pytest.raises(MissingValueError, match="did you mean 'whisper'"):
        loader(store, "wisper", max_clips=10)
