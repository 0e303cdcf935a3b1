"""Stores in a bucket. What one serves is held against the folder that it came from."""

import gc
import json
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from s3 import KEY, SECRET
from support import contents, noise, run, write_audio, write_corpus

import melmill
from melmill.errors import DamageError, MelmillError
from melmill.store import mirror, transfer
from melmill.store.decide import decide

HEAD = "store/melmill-store.json"


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def store():
    write_corpus(Path("corpus"))
    melmill.build("corpus", "store", features=["whisper", "audio"], jobs=1)
    return Path("store")


@pytest.fixture
def url(store, bucket):
    pack(store, url := f"{bucket.url}/store")
    bucket.requests.clear()
    return url


def pack(*arguments):
    result = run("pack", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    result = run(*arguments)
    assert result.exit_code == 2, result.stderr
    return result.stderr


def change_a_clip(store, seed=99):
    write_audio(Path("corpus/s0/00.wav"), noise(8000, seed), subtype="FLOAT")
    melmill.build("corpus", store, features=["whisper", "audio"], jobs=1)


def largest(bucket):
    return max(bucket.keys(), key=lambda key: len(bucket.get(key)))


def test_every_reader_gives_what_the_folder_gives(store, bucket):
    melmill.annotate(store, {"s0/00": {"mood": "calm"}})
    melmill.build("corpus", store, features=["energy:grid=whisper"], jobs=1)
    pack(store, url := f"{bucket.url}/store")
    opened = melmill.open(url)
    assert contents(opened) == contents(store) == contents(pickle.loads(pickle.dumps(opened)))
    assert opened.path == url and melmill.open(url, where="mood = 'calm'").ids == ["s0/00"]
    assert run("list", url, "--json").stdout == run("list", store, "--json").stdout
    there, here = (json.loads(run("info", place, "--json").stdout) for place in (url, store))
    assert there == here | {"bytes": there["bytes"]} and there["bytes"] >= here["bytes"]
    assert "no damage" in run("verify", url).stdout and run("report", url).exit_code == 0
    written = [*map(bucket.get, bucket.keys()), Path("store-report.html").read_bytes()]
    assert not any(secret.encode() in data for data in written for secret in (KEY, SECRET))


def test_a_store_of_format_1_goes_too(bucket):
    old = Path(shutil.copytree(Path(__file__).parent / "format-1", "old"))
    pack(old, bucket.url)
    assert contents(melmill.open(bucket.url)) == contents(old)


def test_a_slice_is_one_small_request_and_a_pass_takes_few(bucket):
    write_corpus(Path("corpus"), count=40)
    write_audio(Path("corpus/long.wav"), long := noise(2_000_000), subtype="FLOAT")
    melmill.build("corpus", "store", features=["audio"], jobs=1)
    pack("store", bucket.url)
    opened = melmill.open(bucket.url)
    bucket.requests.clear()
    assert np.array_equal(opened.read("long", "audio", 900_000, 901_000), long[900_000:901_000])
    first, last = map(int, bucket.requests[0].range.removeprefix("bytes=").split("-"))
    assert len(bucket.requests) == 1 and last - first < 66_000
    bucket.fail(503, "drop", "cut")
    assert np.array_equal(opened["long"]["audio"], long)
    bucket.requests.clear()
    assert contents(opened.select(max_seconds=1)) == contents(melmill.open("store", max_seconds=1))
    assert len(bucket.requests) < 20


def test_an_update_sends_what_changed_and_keeps_earlier_readers_whole(store, url, bucket):
    assert pack(store, url)["moved"] == 0 and {request.method for request in bucket.requests} == {"GET"}
    early, before = melmill.open(url), contents(store)
    melmill.remove(store, "audio")
    write_audio(Path("corpus/s0/00.wav"), noise(8000, 99), subtype="FLOAT")
    melmill.build("corpus", store, features=["whisper"], jobs=1)
    assert "would take audio from 12 of the 12 clips" in refusal("pack", store, url)
    bucket.put("store/objects/notes.txt", b"mine")
    result = pack(store, url, "--prune")
    assert result["moved"] < 11 * 50 * 80 * 4 and result["retired"] and not result["deleted"]
    assert [request.key for request in bucket.requests if request.method == "PUT"][-1] == HEAD
    assert contents(pickle.loads(pickle.dumps(early))) == before
    assert pack(store, url, "--keep-days", 0)["deleted"] == result["retired"]
    assert contents(melmill.open(url)) == contents(store) and bucket.get("store/objects/notes.txt") == b"mine"
    with pytest.raises(DamageError, match="open it again"):
        early[0]["audio"]


def test_a_stopped_upload_shows_nothing_and_resumes(store, url, bucket, monkeypatch):
    monkeypatch.setattr(transfer, "OBJECT_BYTES", 1000)
    before = contents(store)
    change_a_clip(store)
    bucket.before = lambda request: 503 if request.method == "PUT" and request.key == HEAD else None
    assert "answered 503" in refusal("pack", store, url)
    assert contents(melmill.open(url)) == before
    bucket.before = None
    assert pack(store, url)["moved"] == 0
    assert contents(melmill.open(url)) == contents(store) != before


def test_of_two_uploads_at_once_one_stands_whole(store, url, bucket):
    pack(url, "twin")
    change_a_clip(store)
    change_a_clip("twin", seed=98)

    def overtake(request):
        if request.method == "PUT" and request.key == HEAD:
            bucket.before = None
            transfer.transfer("twin", url, lambda done, total: None, prune=False, keep_days=0)

    bucket.before = overtake
    assert "another pack has updated" in refusal("pack", store, url)
    assert contents(melmill.open(url)) == contents(Path("twin")) and run("verify", url).exit_code == 0
    pack(store, url, "--keep-days", 0)
    assert contents(melmill.open(url)) == contents(store)


def test_what_is_in_the_bucket_is_not_lost_unasked(store, url, bucket):
    bucket.put("photos/cat.jpg", b"cat")
    assert "holds other objects, such as cat.jpg" in refusal("pack", store, f"{bucket.url}/photos", "--prune")
    melmill.build("corpus", "other", features=["whisper", "audio", "energy:grid=whisper"], jobs=1)
    assert "would replace another store" in refusal("pack", "other", url)
    pack(url, "twin")
    melmill.annotate("twin", {"s0/00": {"mood": "calm"}})
    pack("twin", url)
    assert "would undo annotations" in refusal("pack", store, url)
    shutil.rmtree("corpus/s1")
    melmill.build("corpus", "twin", features=["whisper", "audio"], jobs=1, prune=True)
    assert "from 4 of the 12 clips" in refusal("pack", "twin", url)
    assert len(melmill.open(url)) == 12


def test_decisions_go_along_and_are_not_undone(store, url):
    pack(url, "twin")
    decide("twin", "s0/00", verdict="drop")
    pack("twin", url)
    assert melmill.open(url).dropped.ids == ["s0/00"]
    assert "would undo decisions" in refusal("pack", store, url)


def test_a_store_comes_back_and_is_built_on(store, url, bucket):
    audio = largest(bucket)
    bucket.before = lambda request: 503 if request.key == audio else None
    refusal("pack", url, "back")
    assert "UNFINISHED" in run("info", "back").stdout
    bucket.before = None
    result = pack(url, "back")
    assert result["moved"] < result["size"] and contents(Path("back")) == contents(store)
    summary = melmill.build("corpus", "back", features=["whisper", "energy:grid=whisper"], jobs=1)
    assert (summary.computed["whisper"], summary.computed["energy"]) == (0, 12)
    assert "differs from" in refusal("pack", url, "back") and "not a melmill store" in refusal("pack", url, "corpus")
    pack("back", url)
    assert contents(melmill.open(url)) == contents(Path("back"))


def test_damage_is_found_on_both_sides_and_mended(store, url, bucket):
    data = bytearray(bucket.get(key := largest(bucket)))
    data[data.index(noise(8000, seed=0).tobytes()[:64])] ^= 1
    bucket.put(key, bytes(data))
    with pytest.raises(DamageError, match=f"audio of s0/00 is damaged: {bucket.url}/{key} does not match"):
        melmill.open(url)["s0/00"]["audio"]
    result = run("verify", url, "--json")
    assert result.exit_code == 1 and [one["clips"] for one in json.loads(result.stdout)["damage"]] == [["s0/00"]]
    assert pack(store, url)["moved"] == len(data) and contents(melmill.open(url)) == contents(store)
    shard = next(store.glob("features/audio/*.arrow"))
    shard.write_bytes(shard.read_bytes()[::-1])
    assert f"{shard} is damaged" in refusal("pack", store, f"{bucket.url}/second")


def test_the_cache_is_bounded_and_leaves_with_its_last_reader(url, monkeypatch):
    monkeypatch.setattr(mirror, "BLOCK", 10_000)
    monkeypatch.setenv("MELMILL_CACHE_GB", "0.0001")
    opened, other = melmill.open(url), melmill.open(url)
    clips = opened.__getitems__(range(12))
    assert contents(clips) == contents(Path("store"))
    del opened, clips
    gc.collect()
    assert 50_000 < sum(path.stat().st_size for path in Path("tmp").glob("*/*/blocks/*")) <= 100_000
    del other
    gc.collect()
    assert not list(Path("tmp").glob("*/*"))


def test_a_url_never_makes_a_folder(store, bucket):
    url = f"{bucket.url}/a/speech"
    said = refusal("build", "corpus", url, "-f", "mel:n_mels=40", "-j", 1)
    assert f"melmill build corpus speech -f mel:n_mels=40 -j 1\n  melmill pack speech {url}" in said
    assert f"there is no store at {url}" in refusal("info", url)
    assert "no such bucket" in refusal("pack", store, "s3://not-there/store")
    assert "hush" not in refusal("pack", store, f"s3://me:hush@{bucket.name}/a")
    assert "ftp:// is not supported" in refusal("export", store, "ftp://127.0.0.1/a", "--format", "parquet")
    for arguments in (["pack", url], ["remove", url, "audio"], ["report", store, "-o", url], ["dialogue", "a", url]):
        assert "Error" in refusal(*arguments)
    for call in (
        lambda: melmill.build("corpus", Path(url), features=["whisper"]),
        lambda: melmill.annotate(url, {"s0/00": {"mood": "calm"}}),
        lambda: melmill.report.report(store, url),
    ):
        with pytest.raises(MelmillError, match="is not on a local disk"):
            call()
    assert sorted(path.name for path in Path().iterdir()) == ["corpus", "store", "tmp"]
