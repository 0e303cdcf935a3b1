import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from support import EXAMPLES, noise, write_audio

import melmill
from melmill.errors import SettingError
from melmill.torch import loader
from melmill.torch.mixing import Mix


def build(folder, speakers, features="audio", rate=16000, texts=None):
    """A clip for each of `speakers`, called by the folder's name and its number."""
    rows = []
    for n, speaker in enumerate(speakers):
        id = f"{folder.name}{n}"
        if not (folder / f"{id}.wav").exists():
            write_audio(folder / f"{id}.wav", noise(800 + 97 * (n * 7 % 40), n), rate)
        rows.append({"id": id, "path": f"{id}.wav", "speaker": speaker, "text": texts})
    (folder / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    melmill.build(folder / "list.jsonl", folder.with_suffix(".store"), features)
    return melmill.open(folder.with_suffix(".store"))


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    root = tmp_path_factory.mktemp("mixing")
    return [build(root / "a", ["ann", "bob"] * 2), build(root / "b", ["ann", "cy", "di", None] * 9)]


def ids(batches):
    return [id for batch in batches for id in batch["id"]]


def test_without_weights_an_epoch_has_every_clip_once_and_names_its_store(stores):
    batches = list(loader([store.path for store in stores], batch_seconds=1))
    assert sorted(ids(batches)) == sorted(stores[0].ids + stores[1].ids)
    for batch in batches:
        for id, index, audio, n in zip(*map(batch.get, ["id", "store_index", "audio", "audio_lengths"]), strict=True):
            np.testing.assert_array_equal(audio[:n], stores[index][id]["audio"])


def test_small_stores_repeat_and_large_ones_carry_on(stores):
    mixed, large = loader(stores, weights=[3, 1], batch_seconds=1), Counter()
    for epoch in range(1, 19):
        batches = list(mixed)
        assert len(batches) == len(mixed) and all(batch["audio"].numel() <= 16000 for batch in batches)
        seen = Counter(ids(batches))
        assert sorted(seen[id] for id in stores[0].ids) == [7, 7, 8, 8]
        large.update({id: seen[id] for id in stores[1].ids})
        assert large.total() == 10 * epoch and max(large.values()) - min(large.values()) <= 1


def test_ranks_share_a_mix_and_it_resumes(stores):
    def make(weights=(3, 1), **place):
        made = loader(stores, weights=weights, batch_seconds=1, seed=3, **place)
        made.set_epoch(5)
        return made

    ranks = [list(make(rank=rank, world_size=3)) for rank in range(3)]
    assert len(set(map(len, ranks))) == 1
    assert sorted(id for rank in ranks for id in ids(rank)) == sorted(ids(make()))

    whole, stopped, resumed = make(), make(), make()
    first = ids(islice(stopped, 2))
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    assert first + ids(resumed) + ids(resumed) == ids(whole) + ids(whole)
    with pytest.raises(SettingError, match="saved with weights="):
        make([1, 1]).load_state_dict(stopped.state_dict())


@pytest.mark.parametrize("weights", [[1, 1], [1, 30], [1, 0]])
def test_every_clip_fits_its_place_closely_and_each_lap_is_dealt_afresh(weights):
    lengths = [np.random.default_rng(n).lognormal(1.5, 0.6, n) for n in (20_000, 700)]
    mix = Mix(lengths, weights, 0)
    for epoch in (0, 1, 2, 1000):
        draws = mix.draws(epoch)
        seconds = np.array([lengths[store][position] for store, position, _ in draws])
        assert (seconds <= mix.seconds).all() and mix.seconds.sum() < 1.25 * seconds.sum()
        assert len(np.unique(draws, axis=0)) == len(draws)
    half = Mix([lengths[0], lengths[0]], [1, 3], 0)
    first, again = (set(half.draws(epoch)[:10_000, 1].tolist()) for epoch in (0, 2))
    assert 0.45 < len(first & again) / len(first) < 0.55


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ("mel", "mel:n_mels=40", "mel has n_mels=80 in one and 40"),
        ("mel", "mel:pad_value=-3", "pad_value="),
        ("audio", "audio:peak=0.5", "peak="),
        ("audio", ["audio", "mel"], r"only one has mel; give features=\['audio'\]"),
        ("characters", "characters", "symbol tables of characters differ"),
        (
            [melmill.feature(lambda x, rate: x[:2], name="own")],
            [melmill.feature(lambda x, rate: -x[:2], name="own")],
            "own",
        ),
    ],
)
def test_stores_that_differ_are_refused_with_the_setting(tmp_path, one, other, message):
    pair = build(tmp_path / "a", ["x"], one, texts="да"), build(tmp_path / "b", ["x"], other, texts="όχι")
    with pytest.raises(SettingError, match=message):
        loader(pair, batch_seconds=1)


def test_stores_that_only_name_or_keep_their_values_differently_mix(tmp_path):
    pair = build(tmp_path / "a", ["x"], "whisper:as=m"), build(tmp_path / "b", ["x"], "whisper:as=m,dtype=float16")
    assert next(iter(loader(pair, max_clips=2)))["m"]["input_features"].shape == (2, 80, 3000)
    with pytest.raises(SettingError, match="cannot mix 16000 and 8000 Hz"):
        loader([build(tmp_path / "c", ["x"]), build(tmp_path / "d", ["x"], rate=8000)], max_clips=2)


def test_aligners_must_share_their_model(tmp_path):
    def aligned(name, speaker, settings=""):
        features = [f"align:as=alignment{settings}", "hifigan", "symbols", "durations:grid=hifigan"]
        melmill.build(EXAMPLES / "speech" / speaker, tmp_path / name, features)
        return tmp_path / name

    first = aligned("a", "cori")
    with pytest.raises(SettingError, match=f"different trained models.*align:model={first}"):
        loader([first, aligned("b", "john")], "durations", max_clips=2)
    assert len(ids(loader([first, aligned("c", "john", f",model={first}")], max_clips=2))) == 8


def numbers(batches):
    found = {
        (id[0], name, n)
        for b in batches
        for id, name, n in zip(b["id"], b["speaker"], b["speaker_ids"].tolist(), strict=True)
    }
    return {(store, name): n for store, name, n in found}


def test_speakers_keep_their_ids_in_selections_and_as_the_corpus_changes(tmp_path):
    store = build(tmp_path / "a", ["mo", "zed", "kim"])
    assert numbers(loader(store, max_clips=2)) == {("a", "kim"): 0, ("a", "mo"): 1, ("a", "zed"): 2}
    assert numbers(loader(store.select(speakers="zed"), max_clips=2)) == {("a", "zed"): 2}
    grown = build(tmp_path / "a", ["mo", "zed", "mo", "abe", None])
    assert numbers(loader(grown, max_clips=2)) == {("a", "mo"): 1, ("a", "zed"): 2, ("a", "abe"): 3, ("a", None): -1}
    assert build(tmp_path / "a", ["mo", "zed", "mo", "abe", "al"]).speaker_table == ["kim", "mo", "zed", "abe", "al"]
    melmill.decide(grown.path, "a0", speaker="bo")
    assert numbers(loader(melmill.open(grown.path).take(["a0"]), max_clips=1)) == {("a", "bo"): 5}
    assert build(tmp_path / "a", ["mo", "zed", "mo", "abe", "aa"]).speaker_table[5:] == ["bo", "aa"]


def test_a_store_without_a_table_keeps_the_ids_that_its_readers_gave(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("melmill.store.journal.speaker_table", lambda *_: [])
        assert build(tmp_path / "a", ["zed", "mo"]).speaker_table == ["mo", "zed"]
    assert build(tmp_path / "a", ["zed", "mo", "abe"]).speaker_table == ["mo", "zed", "abe"]


def test_equal_names_are_one_speaker_only_within_a_store(stores):
    mixed = loader(stores, max_clips=8)
    expected = {("a", "ann"): 0, ("a", "bob"): 2, ("b", "ann"): 1, ("b", "cy"): 3, ("b", "di"): 5, ("b", None): -1}
    assert numbers(mixed) == expected and mixed.speaker_table == ["ann", "ann", "bob", "cy", None, "di"]
    assert numbers(loader(stores, weights=[1, 0], max_clips=8)) == {("a", "ann"): 0, ("a", "bob"): 2}
    assert numbers(loader([stores[0][:2], stores[0][2:]], max_clips=8)) == {("a", "ann"): 0, ("a", "bob"): 1}
