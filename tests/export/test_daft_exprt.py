import json
import os
import shutil

import numpy as np
import pytest
from alignments import voice, write_clip
from support import files, run

import melmill
from melmill.errors import MelmillError, StoreError
from melmill.export import export

EXTENSIONS = ["npy", "markers", "frames_nrg", "frames_f0", "symbols_nrg", "symbols_f0"]
SETTINGS = {
    "sampling_rate": 22050,
    "filter_length": 1024,
    "hop_length": 256,
    "n_mel_channels": 80,
    "mel_fmin": 0,
    "mel_fmax": 8000,
    "centered": True,
    "min_clipping": 1e-5,
    "f0_interval": 0.005,
    "min_f0": 40,
    "max_f0": 500,
    "uv_interval": 0.01,
    "uv_cost": 0.9,
    "order": 1,
    "cutoff": 25,
    "language": "english",
}


def listed(path):
    return [tuple(line.split("|")) for line in path.read_text().splitlines()]


def markers(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def test_ljspeech_as_daft_exprt_writes_it(data, reference, tmp_path):
    built = run("build", data / "ljspeech", tmp_path / "store", "--recipe", "daft-exprt", "--json")
    assert [failure["id"] for failure in json.loads(built.stdout)["failed"]] == ["LJ001-0026", "LJ001-0031"]
    assert run("export", tmp_path / "store", tmp_path / "out", "--format", "daft-exprt").exit_code == 0
    folder, expected = tmp_path / "out/features/ljspeech", sorted((reference / "daft-exprt").iterdir())
    assert len(expected) == 21 * 5 + 3
    for theirs in expected:
        ours = folder / theirs.name
        if theirs.suffix == ".markers":
            assert ours.read_bytes() == theirs.read_bytes()
        elif theirs.suffix == ".npy":
            np.testing.assert_allclose(np.load(ours), np.load(theirs), rtol=0, atol=2e-3, strict=True)
        else:
            np.testing.assert_allclose(np.loadtxt(ours), np.loadtxt(theirs), rtol=0, atol=1.001e-3, err_msg=ours.name)
    names = sorted({path.stem for path in expected})
    assert listed(tmp_path / "out/train_english.txt") == [(str(folder), name, "0") for name in names[:-1]]
    assert listed(tmp_path / "out/validation_english.txt") == [(str(folder), names[-1], "0")]

    stats = json.loads((tmp_path / "out/stats.json").read_text())
    for key, extension in [("energy", "symbols_nrg"), ("pitch", "symbols_f0")]:
        values = np.concatenate([np.loadtxt(reference / f"daft-exprt/{name}.{extension}") for name in names[:-1]])
        wanted = {name: getattr(values[values != 0], name)() for name in ("min", "max", "mean", "std")}
        assert stats["spk 0"][key] == pytest.approx(wanted, abs=1e-3)
    rows = [row for name in names[:-1] for row in markers(reference / f"daft-exprt/{name}.markers")]
    assert stats["symbols"].keys() == {row[3] for row in rows}
    for symbol, found in stats["symbols"].items():
        lengths = np.array([float(row[1]) - float(row[0]) for row in rows if row[3] == symbol])
        assert found == pytest.approx({f"dur_{name}": getattr(lengths, name)() for name in wanted})


def test_a_known_voice_and_a_silent_one(tmp_path):
    write_clip(tmp_path / "corpus/al/a")
    write_clip(tmp_path / "corpus/bo/a", samples=np.zeros(33075, np.float32))
    melmill.build(tmp_path / "corpus", tmp_path / "store", recipe="daft-exprt", jobs=1)
    export(melmill.open(tmp_path / "store"), tmp_path, "daft-exprt")
    folder = tmp_path / "features/al"
    assert markers(folder / "a.markers")[4] == ["0.500", "0.650", "12", ",", ",", "1"]
    assert (folder / "a.symbols_f0").read_text() == "5.011\n" * 9 + "0.000\n" * 2
    assert (folder / "metadata.csv").read_text() == "a|hello, world!\n"
    config = json.loads((folder / "config.json").read_text())
    assert SETTINGS.items() <= config.items()
    assert len(config["symbols"]) == 76
    # Each speaker's only clip is trained on, and nothing that the trainer divides by is zero.
    assert [entry[1:] for entry in listed(tmp_path / "train_english.txt")] == [("a", "0"), ("a", "1")]
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert stats["spk 0"]["pitch"] == {"min": 5.011, "max": 5.011, "mean": 5.011, "std": 1}
    assert stats["spk 1"]["pitch"] == {"min": 0, "max": 0, "mean": 0, "std": 1}


@pytest.fixture
def send(tmp_path):
    """Build a corpus of two speakers and export it."""
    for number, name in enumerate(["zoe/1", "zoe/2", "zoe/3", "zoe/4", "al/1", "al/2"]):
        write_clip(tmp_path / "corpus" / name, samples=voice(period=147 - 10 * number))

    def send(*features, **options):
        melmill.build(tmp_path / "corpus", tmp_path / "store", features, recipe="prosody", jobs=1, prune=True)
        return export(melmill.open(tmp_path / "store"), tmp_path / "out", "daft-exprt", **options)

    return send


def test_lists_and_log_pitch_from_the_prosody_recipe(send, tmp_path):
    assert send(validation=50, language="welsh").written == 6
    out = tmp_path / "out"
    assert json.loads((out / "speakers.json").read_text()) == {"al": 0, "zoe": 1}
    assert [entry[1:] for entry in listed(out / "validation_welsh.txt")] == [("2", "0"), ("2", "1"), ("4", "1")]
    assert [entry[1:] for entry in listed(out / "train_welsh.txt")] == [("1", "0"), ("1", "1"), ("3", "1")]
    np.testing.assert_allclose(np.loadtxt(out / "features/zoe/1.symbols_f0")[:9], np.log(150), atol=0.01)


def test_a_rerun_mirrors_the_store(send, tmp_path):
    send()
    assert (send().written, send().reused) == (0, 6)
    features = tmp_path / "out/features"
    os.truncate(features / "zoe/1.frames_f0", 8)
    (features / "zoe/notes.txt").write_text("mine")
    (tmp_path / "corpus/zoe/2.txt").write_text("hello. world")
    (tmp_path / "corpus/zoe/4.txt").write_text("goodbye")
    shutil.rmtree(tmp_path / "corpus/al")
    result = send()
    assert (result.written, result.reused) == (2, 1)
    clips = {f"{number}.{extension}" for number in (1, 2, 3) for extension in EXTENSIONS}
    assert os.listdir(features) == ["zoe"]
    assert set(os.listdir(features / "zoe")) == clips | {"metadata.csv", "config.json", "notes.txt"}


@pytest.mark.parametrize("name", ["stats.json", "train_english.txt", "features/al/metadata.csv"])
def test_the_users_own_files_are_kept(send, tmp_path, name):
    (tmp_path / "out" / name).parent.mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    before = files(tmp_path / "out")
    with pytest.raises(MelmillError, match=f"{name} is in the way"):
        send()
    assert files(tmp_path / "out") == before


def test_names_that_the_lists_cannot_hold_fail_alone(send, tmp_path):
    write_clip(tmp_path / "corpus/al/a|b")
    result = send()
    assert (result.written, [failure.id for failure in result.failed]) == (6, ["al/a|b"])


def test_another_mel_is_refused(send):
    with pytest.raises(StoreError, match="not Daft-Exprt's mel"):
        send("hifigan:as=mel,trim=alignment")


def test_a_speakers_id_is_never_changed_or_given_to_another(send, tmp_path):
    send()
    shutil.rmtree(tmp_path / "corpus/al")
    write_clip(tmp_path / "corpus/bo/9")
    send()
    out = tmp_path / "out"
    assert list(json.loads((out / "speakers.json").read_text()).items()) == [("al", 0), ("zoe", 1), ("bo", 2)]
    ids = {(os.path.basename(folder), id) for folder, _, id in listed(out / "train_english.txt")}
    assert ids == {("zoe", "1"), ("bo", "2")}
    assert json.loads((out / "stats.json").read_text()).keys() == {"spk 1", "spk 2", "symbols"}


def test_an_export_without_a_ledger_is_taken_over_and_daft_exprts_own_is_not(send, tmp_path):
    send()
    (tmp_path / "out/.melmill-daft-exprt.json").unlink()
    (tmp_path / "out/features/zoe/mine.npy").write_text("mine")
    (tmp_path / "corpus/zoe/4.wav").unlink()
    (tmp_path / "corpus/zoe/2.txt").write_text("hello. world")
    config = tmp_path / "out/features/al/config.json"
    ours = config.read_bytes()
    config.write_text(json.dumps(SETTINGS))
    with pytest.raises(MelmillError, match="no record of writing"):
        send()
    config.write_bytes(ours)
    with pytest.raises(MelmillError, match="withdraw 5 of the 6"):
        export(melmill.open(tmp_path / "store")[:1], tmp_path / "out", "daft-exprt")
    assert send().written == 1
    assert sorted(path.stem for path in (tmp_path / "out/features/zoe").glob("*.npy")) == ["1", "2", "3", "mine"]
