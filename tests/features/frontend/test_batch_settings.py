"""Settings that decide how clips are joined decide nothing that is stored."""

import shutil

import pytest
from support import EXAMPLES, ROOT, contents, noise, write_audio, write_corpus

import melmill
from melmill.features.frontend.feature import FrontEndFeature

# Each far from the base's. The limits are below the longer clips' lengths.
CHANGES = {
    "batch_key": "values",
    "bands_first": True,
    "batch_multiple": 4096,
    "batch_frames": 2,
    "batch_spare": 3,
    "batch_limit": 1000,
    "pad_value": 7,
    "stack_rest": "drop",
    "mask": "never",
    "mask_key": "valid",
    "mask_dtype": "int32",
    "mask_unit": "tokens",
    "token_rows": 50,
    "block_tokens": 3,
    "tokens_key": "sizes",
}
BASE = "mel:center=false,dynamic_range=8,stack=2,token_rows=1"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Clips of 0, 1, 2, 3 and 51 frames."""
    folder = tmp_path_factory.mktemp("corpus")
    for samples in 300, 400, 560, 720, 8400:
        write_audio(folder / f"{samples}.wav", noise(samples), subtype="FLOAT")
    return folder


def built(corpus, store, spec):
    summary = melmill.build(corpus, store, [spec, "energy:grid=mel", "pitch:grid=mel"], jobs=1)
    return sorted(failure.id for failure in summary.failed), contents(store)


@pytest.fixture(scope="module")
def base(corpus, tmp_path_factory):
    return built(corpus, tmp_path_factory.mktemp("base") / "store", BASE)


@pytest.mark.parametrize("name", FrontEndFeature.batch_settings)
def test_a_batch_setting_changes_no_value_and_fails_no_clip(name, corpus, base, tmp_path):
    kept = [part for part in BASE.split(",") if not part.startswith(f"{name}=")]
    failed, values = built(corpus, tmp_path / "store", ",".join([*kept, f"{name}={CHANGES[name]}"]))
    assert failed == ["300", "400"] and sorted(values) == ["560", "720", "8400"]
    assert (failed, values) == base


def test_stack_is_not_one_as_it_decides_which_clips_are_too_short(corpus, tmp_path):
    assert set(FrontEndFeature.batch_settings) == set(CHANGES)
    assert built(corpus, tmp_path / "store", BASE.replace("stack=2", "stack=3"))[0] == ["300", "400", "560"]


def loaded(store):
    """Whisper's part of a batch of all the clips, and their ids."""
    [batch] = melmill.torch.loader(melmill.open(store, features="whisper"), batch_seconds=1000, shuffle=False)
    return batch["whisper"], batch["id"]


def test_changing_one_recomputes_nothing_and_the_loader_follows(tmp_path):
    clips, store = write_corpus(tmp_path / "corpus", 3), tmp_path / "store"
    followers = ["pitch:grid=whisper", "energy:grid=whisper"]
    melmill.build(tmp_path / "corpus", store, ["whisper", *followers])
    before = contents(store)
    for spec, named, keys in [
        ("whisper:mask=always", followers, ["input_features", "attention_mask"]),
        ("whisper:mask=always,mask_key=valid,batch_key=mel", [], ["mel", "valid"]),
        ("whisper:mask=never", followers, ["input_features"]),
        ("whisper", followers, ["input_features", "attention_mask"]),
    ]:
        for _ in range(2):
            summary = melmill.build(tmp_path / "corpus", store, [spec, *named])
            assert not any(summary.computed.values()) and summary.reused["whisper"] == 3 and not summary.withheld
        assert contents(store) == before
        batch, ids = loaded(store)
        assert list(batch) == keys
        for key in keys[1:]:
            assert batch[key].sum(1).tolist() == [-(-len(clips[id]) // 160) for id in ids]


def test_a_column_that_was_not_named_keeps_its_new_batch_setting(tmp_path):
    write_corpus(tmp_path / "corpus", 3)
    for spec in "whisper", "whisper:mask=always":
        melmill.build(tmp_path / "corpus", tmp_path / "store", spec)
    summary = melmill.build(tmp_path / "corpus", tmp_path / "store", "energy:grid=whisper")
    assert (summary.computed["energy"], summary.computed.get("whisper", 0)) == (3, 0)
    assert "attention_mask" in loaded(tmp_path / "store")[0]


@pytest.mark.parametrize("change", ["n_mels=40", "stack=2"])
def test_any_other_setting_beside_one_still_recomputes(change, tmp_path):
    write_corpus(tmp_path / "corpus", 3)
    for spec in "whisper", "whisper:mask=always", f"whisper:mask=always,{change}":
        summary = melmill.build(tmp_path / "corpus", tmp_path / "store", [spec, "energy:grid=whisper"])
    assert summary.computed == {"whisper": 3, "energy": 3}


def test_a_store_of_format_1_recomputes_nothing_either(tmp_path):
    released = ROOT / "tests/store/format-1"
    store, old = shutil.copytree(released, tmp_path / "store"), contents(released)
    given = ",".join(f"{key}={value}" for key, value in melmill.open(store).features["whisper"].given.items())
    summary = melmill.build(EXAMPLES / "speech", store, f"whisper:{given},mask=always")
    assert (summary.computed["whisper"], summary.reused["whisper"]) == (10, 2)  # it had two of the twelve
    assert {id: contents(store)[id]["whisper"] for id in old} == {id: old[id]["whisper"] for id in old}
    assert "attention_mask" in loaded(store)[0]
