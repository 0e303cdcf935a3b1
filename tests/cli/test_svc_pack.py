import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
from support import COMMAND, files, run, tone, write_audio

PACK = ["svc-pack", "-w", "data_svc/waves-32k", "-o", "packed", "--json"]
PLACES = {"ppg": "whisper/{}.ppg", "hubert": "hubert/{}.vec", "f0": "pitch/{}.pit", "spk": "speaker/{}.spk"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data_svc"


def array_path(folder, id, key):
    return folder / f"{PLACES[key].format(id)}.npy"


def add_clip(folder, id, seconds=1.0, **changes):
    write_audio(folder / f"waves-32k/{id}.wav", tone(round(32000 * seconds), rate=32000), 32000, subtype="FLOAT")
    random, rows = np.random.default_rng(list(id.encode())), int(50 * seconds)
    arrays = {
        "ppg": random.standard_normal((rows, 1280)).astype(np.float16),
        "hubert": random.standard_normal((rows, 256)),
        "f0": np.full(2 * rows + 1, 220.0),
        "spk": random.standard_normal(256).astype(np.float32),
    } | changes
    for key, array in arrays.items():
        array_path(folder, id, key).parent.mkdir(parents=True, exist_ok=True)
        np.save(array_path(folder, id, key), array)
    return arrays


def pack(*options):
    result = run(*PACK, *options)
    counts = json.loads(result.stdout)
    return result.exit_code, counts["written"], counts["reused"], [failure["id"] for failure in counts["failed"]]


def load(id):
    return torch.load(f"packed/{id}.pt", weights_only=True)


def test_a_bundle_holds_the_five_streams(folder):
    arrays = add_clip(folder, "ann/song.1", f0=np.resize([0, 0.5, 1, 220, 440, -1, np.nan], 101))
    other = add_clip(folder, "ann/two", f0=np.full(50, 100.0))  # pitch at 50 Hz
    assert pack() == (0, 2, 0, [])

    bundle = load("ann/song.1")
    assert type(bundle) is dict
    assert list(bundle) == ["mel", "ppg", "hubert", "f0", "spk"]
    assert all(tensor.dtype == torch.float32 and tensor.is_contiguous() for tensor in bundle.values())
    assert bundle["mel"].shape == (94, 100)
    np.testing.assert_allclose(bundle["mel"][40, 13:16], [1.0843, 1.5211, 0.0530], atol=1e-3)
    np.testing.assert_allclose(bundle["f0"], np.resize([0, 0, 0, 5.3936, 6.0868, 0, 0], 101), atol=1e-4)
    for key in ("ppg", "hubert", "spk"):
        np.testing.assert_array_equal(bundle[key].numpy(), arrays[key].astype(np.float32), strict=True)
    assert load("ann/two")["f0"].shape == (50,)
    np.testing.assert_allclose(np.load("packed/singer/ann.spk.npy"), (arrays["spk"] + other["spk"]) / 2, atol=1e-6)


def test_the_mel_matches_the_original_packer(folder, data, reference):
    for name in ("LJ001-0002", "LJ001-0008"):
        expected = np.load(reference / f"svc/{name}.mel.npy")
        add_clip(folder, f"lj/{name}", seconds=len(expected) / 93.75)
        shutil.copyfile(data / f"ljspeech/wavs/{name}.wav", folder / f"waves-32k/lj/{name}.wav")
        assert pack()[:2] == (0, 1)
        np.testing.assert_allclose(load(f"lj/{name}")["mel"], expected, atol=5e-3, rtol=0)


def test_only_changed_and_damaged_bundles_are_redone(folder, tmp_path):
    for name in "abcdef":
        add_clip(folder, f"ann/{name}")
    assert pack() == (0, 6, 0, [])
    bundles = {path.stem: path for path in (tmp_path / "packed/ann").iterdir()}
    whole = {name: path.read_bytes() for name, path in bundles.items()}
    assert json.loads(subprocess.check_output([*COMMAND, *PACK])) == {"written": 0, "reused": 6, "failed": []}

    bundles["a"].write_bytes(whole["a"][:100])
    bundles["b"].write_bytes(whole["b"][:50_000] + b"XXXX" + whole["b"][50_004:])
    bundles["c"].unlink()
    np.save(array_path(folder, "ann/d", "spk"), np.ones(256))
    write_audio(folder / "waves-32k/ann/e.wav", tone(32000, 880, 32000), 32000)
    assert pack() == (0, 5, 1, [])
    assert [name for name in "abcdef" if bundles[name].read_bytes() != whole[name]] == ["d", "e"]
    assert load("ann/d")["spk"].sum() == 256
    assert set((tmp_path / "packed/ann").iterdir()) == set(bundles.values())


def test_the_hidden_store_can_be_damaged_or_deleted(folder, tmp_path):
    add_clip(folder, "ann/a")
    pack()
    shard = max((tmp_path / "packed/.melmill").rglob("*.arrow"), key=lambda path: path.stat().st_size)
    whole = shard.read_bytes()
    shard.chmod(0o644)
    shard.write_bytes(whole[:50_000] + b"XXXX" + whole[50_004:])
    assert pack() == (0, 0, 1, [])
    shutil.rmtree(tmp_path / "packed/.melmill")
    assert pack() == (0, 0, 1, [])


def test_bad_inputs_fail_their_clips(folder, tmp_path):
    add_clip(folder, "ann/good")
    add_clip(folder, "ann/narrow", ppg=np.zeros((3, 7)))
    add_clip(folder, "ann/nan", hubert=np.full((50, 256), np.nan))
    add_clip(folder, "ann/short", f0=np.zeros(7))
    add_clip(folder, "ann/third-rate", f0=np.zeros(75))
    add_clip(folder, "bob/cut", seconds=32, ppg=np.zeros((1500, 1280), np.float16))
    add_clip(folder, "bob/junk")
    (folder / "waves-32k/bob/junk.wav").write_text("not audio")
    add_clip(folder, "bob/missing")
    array_path(folder, "bob/missing", "spk").unlink()
    failed = ["ann/nan", "ann/narrow", "ann/short", "ann/third-rate", "bob/cut", "bob/junk", "bob/missing"]
    assert pack() == (1, 1, 0, failed)
    assert pack() == (1, 0, 1, failed)
    assert [path.name for path in (tmp_path / "packed").rglob("*.pt")] == ["good.pt"]


def test_a_clip_that_goes_bad_loses_its_bundle_until_it_is_mended(folder, tmp_path):
    kept = add_clip(folder, "ann/a")
    add_clip(folder, "ann/b")
    pack()
    add_clip(folder, "ann/b", f0=np.zeros(7))
    assert pack() == (1, 0, 1, ["ann/b"])
    assert sorted(path.name for path in (tmp_path / "packed/ann").iterdir()) == ["a.pt"]
    np.testing.assert_array_equal(np.load("packed/singer/ann.spk.npy"), kept["spk"])

    (folder / "waves-32k/ann/a.wav").write_bytes(b"")
    before = files(tmp_path / "packed")
    assert pack("--prune") == (2, 0, 0, ["ann/a", "ann/b"])
    assert files(tmp_path / "packed") == before

    add_clip(folder, "ann/a")
    add_clip(folder, "ann/b")
    assert pack() == (0, 1, 1, [])
    assert sorted(path.name for path in (tmp_path / "packed/ann").iterdir()) == ["a.pt", "b.pt"]


def test_whatever_is_passed_over_is_mentioned(folder):
    for id in ("ann/gone", "ann/quiet"):
        add_clip(folder, id)
    pack()
    (folder / "waves-32k/ann/gone.wav").rename(folder / "waves-32k/ann/gone.WAV")
    write_audio(folder / "waves-32k/ann/quiet.wav", np.zeros(32000), 32000)
    (folder.parent / "packed/ann/mine.pt").write_text("mine")
    result = run(*PACK, "-t", 0)
    assert result.exit_code == 0
    assert "not <speaker>/<id>.wav: 1, such as ann/gone.WAV" in result.stderr
    assert "left alone: 1, such as ann/mine.pt" in result.stderr
    assert "Withdrew 1 of" in result.stderr and not (folder.parent / "packed/ann/gone.pt").exists()
    assert "Silent clips were packed like the rest: ann/quiet" in result.stderr


def test_a_missing_folder_stops_it_before_any_work(folder, tmp_path):
    add_clip(folder, "ann/a")
    result = run(*PACK, "--f0", "elsewhere")
    assert (result.exit_code, (tmp_path / "packed").exists()) == (2, False)
    assert "elsewhere is not a folder; give the right one with --f0" in result.stderr


def test_a_wrong_folder_leaves_the_bundles_alone(folder, tmp_path):
    add_clip(folder, "ann/a")
    pack()
    result = run(*PACK, "--ppg", "data_svc/hubert")
    assert result.exit_code == 2
    assert "data_svc/hubert has no <speaker>/<id>.ppg.npy; give the right folder with --ppg" in result.stderr
    assert [path.name for path in (tmp_path / "packed/ann").iterdir()] == ["a.pt"]


def test_a_negative_thread_count_is_refused_by_its_own_name(folder):
    result = run(*PACK, "-t", -1)
    assert result.exit_code == 2 and "--thread_count" in result.stderr


def test_any_width_will_do(folder):
    add_clip(folder, "ann/a", ppg=np.ones((50, 768)), hubert=np.ones((50, 768)), spk=np.ones(192))
    assert pack() == (0, 1, 0, [])
    assert [load("ann/a")[key].shape for key in ("ppg", "hubert", "spk")] == [(50, 768), (50, 768), (192,)]


def test_a_folder_with_few_of_the_arrays_changes_nothing_without_prune(folder, tmp_path):
    for name in "abcd":
        add_clip(folder, f"ann/{name}")
    pack()
    before = files(tmp_path / "packed")
    (tmp_path / "few/ann").mkdir(parents=True)
    np.save("few/ann/a.spk.npy", np.ones(256))
    result = run(*PACK, "--spk", "few")
    assert result.exit_code == 2 and "withdraw 3 of the 4 clips" in result.stderr and "b.spk.npy" in result.stderr
    assert files(tmp_path / "packed") == before
    assert pack("--spk", "few", "--prune") == (1, 1, 0, ["ann/b", "ann/c", "ann/d"])
    assert [path.name for path in (tmp_path / "packed").rglob("*.pt")] == ["a.pt"]


@pytest.mark.parametrize("name", ["ann/a.pt", "singer/ann.spk.npy"])
def test_the_users_own_files_are_kept(folder, tmp_path, name):
    add_clip(folder, "ann/a")
    (tmp_path / "packed" / name).parent.mkdir(parents=True)
    (tmp_path / "packed" / name).write_text("mine")
    before = files(tmp_path / "packed")
    result = run(*PACK, "--prune")
    assert result.exit_code == 2 and f"{name} is in the way" in result.stderr
    assert files(tmp_path / "packed") == before


def test_an_edited_bundle_is_kept(folder):
    add_clip(folder, "ann/a")
    pack()
    torch.save(load("ann/a") | {"note": torch.ones(1)}, "packed/ann/a.pt")
    result = run(*PACK)
    assert result.exit_code == 2 and "a.pt has been edited" in result.stderr and "note" in load("ann/a")


def test_a_folder_from_before_ledgers_is_taken_over(folder, tmp_path):
    for name in "abc":
        add_clip(folder, f"ann/{name}")
    pack()
    (tmp_path / "packed/.melmill-svc.json").unlink()
    (tmp_path / "packed/ann/mine.pt").write_text("mine")
    (folder / "waves-32k/ann/c.wav").unlink()
    add_clip(folder, "ann/b", spk=np.ones(256))
    assert run(*PACK).exit_code == 2  # a killed run leaves such a store too, beside files that are not its own
    next(tmp_path.glob("packed/.melmill/melmill-format-*")).rename("packed/.melmill/melmill-format-1")
    assert pack() == (0, 1, 1, [])
    assert sorted(path.stem for path in tmp_path.glob("packed/ann/*")) == ["a", "b", "mine"]
    assert load("ann/b")["spk"].tolist() == [1] * 256
