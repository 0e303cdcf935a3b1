"""What every export promises about the folder that it writes to."""

import errno
import gzip
import itertools
import json
import os
import shutil
import tarfile
import tracemalloc
from pathlib import Path

import pyarrow.parquet
import pytest
from kills import was_killed
from support import noise, run, write_audio

import melmill
from melmill.errors import DamageError, MelmillError, SettingError
from melmill.export import export
from melmill.store.view import Store

every_format = pytest.mark.parametrize("format", ["flat", "parquet", "webdataset", "lhotse"])


def built(folder, lengths=(3000, 4000, 5000)):
    for number, length in enumerate(lengths):
        write_audio(folder / f"corpus/{number}.wav", noise(length, number), subtype="FLOAT")
    melmill.build(folder / "corpus", folder / "store", recipe="flat")
    return melmill.open(folder / "store")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return built(tmp_path_factory.mktemp("staging"))


def files(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def visible(folder):
    return {path: data for path, data in files(folder).items() if not str(path).startswith(".")}


def clip_count(out, format):
    if format == "flat":
        clips = melmill.open(out)
        assert (out / "train.bin").stat().st_size == clips.byte_counts("audio").sum() + clips.byte_counts("mel").sum()
        return len(clips)
    if format == "parquet":
        return sum(len(pyarrow.parquet.read_table(path)) for path in out.glob("*.parquet"))
    if format == "lhotse":
        count = len(gzip.decompress((out / "train_cuts.jsonl.gz").read_bytes()).splitlines())
        assert len(list(out.rglob("*-?.*"))) == 2 * count
        return count
    with tarfile.open(next(out.glob("*.tar"))) as archive:
        return len(archive.getnames()) / 3


@every_format
def test_a_rerun_reuses_and_a_change_replaces_only_that_export(store, tmp_path, format):
    (tmp_path / "train-notes.txt").write_text("mine")
    assert export(store, tmp_path, format).written == 3
    before, inodes = files(tmp_path), {path: path.stat().st_ino for path in tmp_path.iterdir()}
    again = export(store, tmp_path, format)
    assert (again.written, again.reused) == (0, 3)
    assert {path: path.stat().st_ino for path in tmp_path.iterdir()} == inodes

    assert export(store.take([1]), tmp_path, format, prune=True).written == 1
    assert clip_count(tmp_path, format) == 1
    export(store, tmp_path, format)
    assert files(tmp_path) == before
    export(store.take([0]), tmp_path, format, split="all")
    assert before.items() < files(tmp_path).items()


def test_shards_of_the_earlier_export_do_not_linger(store, tmp_path):
    export(store, tmp_path, "parquet", shard_mb=0.001)
    assert len(visible(tmp_path)) == 3
    export(store, tmp_path, "parquet")
    assert list(visible(tmp_path)) == [Path("train-00000-of-00001.parquet")]


@every_format
def test_another_stores_export_is_kept(store, tmp_path, format):
    export(store, tmp_path / "out", format)
    before = files(tmp_path / "out")
    with pytest.raises(MelmillError, match="another store"):
        export(other := built(tmp_path, [2000]), tmp_path / "out", format)
    assert files(tmp_path / "out") == before
    export(other, tmp_path / "out", format, prune=True)
    assert clip_count(tmp_path / "out", format) == 1


@pytest.mark.parametrize(
    ("format", "name"),
    [("flat", "train.bin"), ("lhotse", "train_arrays/0/1-0.npy"), ("parquet", "train-00003-of-00007.parquet")],
)
def test_a_file_of_the_users_is_never_replaced(store, tmp_path, format, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = files(tmp_path)
    with pytest.raises(MelmillError, match=f"{name} is in the way"):
        export(store, tmp_path, format, prune=True)
    assert files(tmp_path) == before


def test_an_edit_is_kept_and_a_cut_file_is_mended(store, tmp_path):
    export(store, tmp_path, "flat")
    whole, index = files(tmp_path), (tmp_path / "train.dat").read_bytes()
    for edited in index.replace(b'"id": "1"', b'"id": "7"'), index.splitlines(keepends=True)[0]:
        (tmp_path / "train.dat").write_bytes(edited)
        with pytest.raises(MelmillError, match=r"train\.dat has been edited"):
            export(store, tmp_path, "flat", prune=True)
        assert files(tmp_path) == whole | {Path("train.dat"): edited}
    (tmp_path / "train.dat").unlink()
    os.truncate(tmp_path / "train.bin", 100)
    assert export(store, tmp_path, "flat").written == 3
    assert files(tmp_path) == whole


def test_a_large_loss_needs_prune_unless_the_store_accounts_for_it(tmp_path):
    store, out = built(tmp_path, range(2000, 2012)), tmp_path / "out"
    command = ["export", store.path, out, "--format", "parquet"]
    export(store, out, "parquet")
    before = files(out)
    with pytest.raises(MelmillError, match=r"withdraw 2 of the 12 clips.*--prune"):
        export(store.take(range(10)), out, "parquet")
    assert files(out) == before
    for left, status in (8, 0), (3, 2):
        for number in range(left, 12):
            (tmp_path / f"corpus/{number}.wav").unlink(missing_ok=True)
        melmill.build(tmp_path / "corpus", store.path, recipe="flat", prune=True)
        assert (run(*command).exit_code, clip_count(out, "parquet")) == (status, 8)
    assert (run(*command, "--prune").exit_code, clip_count(out, "parquet")) == (0, 3)


def test_an_export_follows_its_store_when_they_move_together(tmp_path):
    export(built(tmp_path / "here"), tmp_path / "here/out", "flat")
    there = (tmp_path / "here").rename(tmp_path / "there")
    assert export(built(there, [2000]), there / "out", "flat").written == 3


def test_an_export_follows_a_store_that_moves_alone(tmp_path):
    export(built(tmp_path / "here"), tmp_path / "out", "flat")
    there = (tmp_path / "here").rename(tmp_path / "there")
    assert export(built(there, [2000]), tmp_path / "out", "flat").written == 3


def test_an_export_says_how_far_it_is(store, tmp_path):
    calls = []
    export(store, tmp_path, "flat", progress=lambda *call: calls.append(call))
    assert calls == [(0, 3), (1, 3), (2, 3)]


@every_format
def test_a_folder_whose_ledger_has_only_sizes_or_is_gone_is_taken_over(store, tmp_path, format):
    import xxhash

    export(store.take([0]), tmp_path, format)
    (ledger := tmp_path / f".melmill-train.{format}.json").unlink()
    assert export(store.take([0]), tmp_path, format).reused == 1
    sizes = {
        top.name: [sum(path.stat().st_size for path in (top, *top.rglob("*")) if path.is_file())]
        for top in tmp_path.glob("train*")
    }
    ledger.write_text(json.dumps({"store": xxhash.xxh3_64_hexdigest(bytes(store.path.resolve())), "sizes": sizes}))
    assert export(store, tmp_path, format).written == clip_count(tmp_path, format) == 3


@every_format
def test_a_damaged_clip_is_left_out_whole_but_never_costs_a_finished_export(tmp_path, format):
    store = built(tmp_path)
    export(store, tmp_path / "old", format)
    before = files(tmp_path / "old")
    victim = store[1]["librosa"].tobytes()[:64]
    for shard in (tmp_path / "store/features/librosa").iterdir():
        shard.write_bytes(shard.read_bytes().replace(victim, bytes(64)))
    store = melmill.open(tmp_path / "store")

    result = export(store, tmp_path / "new", format)
    assert [(failure.id, failure.cause) for failure in result.failed] == [("1", "damaged")]
    assert result.written == clip_count(tmp_path / "new", format) == 2
    with pytest.raises(DamageError, match="has been kept"):
        export(store, tmp_path / "old", format)
    assert files(tmp_path / "old") == before


@every_format
def test_a_full_disk_changes_nothing(store, tmp_path, format, monkeypatch):
    export(store.take([0]), tmp_path / "old", format)
    before, read = files(tmp_path), Store.read

    def failing(self, key, *arguments):
        if key == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return read(self, key, *arguments)

    monkeypatch.setattr(Store, "read", failing)
    for out in "old", "new":
        with pytest.raises(MelmillError, match="No space left"):
            export(store, tmp_path / out, format)
    assert files(tmp_path) == before


def test_an_error_while_files_change_places_puts_the_old_ones_back(store, tmp_path, monkeypatch):
    export(store.take([0]), tmp_path, "lhotse")
    before, move = files(tmp_path), shutil.move
    for step in itertools.count():
        calls = itertools.count()

        def failing(source, target, calls=calls, step=step):
            if next(calls) == step:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return move(source, target)

        monkeypatch.setattr(shutil, "move", failing)
        if run("export", store.path, tmp_path, "--format", "lhotse").exit_code != 2:
            break
        assert files(tmp_path) == before
    assert step > 5 and clip_count(tmp_path, "lhotse") == 3


@pytest.mark.parametrize("format", ["flat", "lhotse"])
def test_after_a_kill_at_any_point_the_list_is_right_or_absent_and_any_export_puts_it_right(store, tmp_path, format):
    out, first = tmp_path / "out", store.take([2])
    export(first, out, format)
    before = files(out)
    for point in itertools.count():
        if not was_killed(lambda: export(store, out, format), point):
            break
        if any(out.glob("*.dat")) or any(out.glob("*.gz")):
            assert clip_count(out, format) in (1, 3)
        export(first, out, format, prune=True)
        assert files(out) == before
    assert point > 5 and clip_count(out, format) == 3


def test_a_second_writer_of_the_same_export_is_turned_away(store, tmp_path, monkeypatch):
    read = Store.read

    def meanwhile(*arguments):
        with pytest.raises(MelmillError, match="wait for it"):
            export(store, tmp_path / "out", "flat")
        return read(*arguments)

    monkeypatch.setattr(Store, "read", meanwhile)
    assert export(store, tmp_path / "out", "flat").written == clip_count(tmp_path / "out", "flat") == 3


def test_a_long_recording_is_streamed(tmp_path):
    store = built(tmp_path, [500 * 16000])
    for format in "flat", "webdataset", "lhotse":
        tracemalloc.start()
        assert export(store, tmp_path / "out", format).written == 1
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20e6 < store.byte_counts("audio")[0]


def test_unusable_places_are_refused(store, tmp_path):
    with pytest.raises(SettingError, match="cannot name files"):
        export(store, tmp_path, "flat", split="../train")
    with pytest.raises(MelmillError, match="inside the store"):
        export(store, store.path / "out", "flat")
    (tmp_path / "file").write_text("mine")
    with pytest.raises(MelmillError, match="is a file"):
        export(store, tmp_path / "file", "flat")
    assert files(tmp_path) == {Path("file"): b"mine"}
