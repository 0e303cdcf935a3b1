"""Corpora in a bucket of a real S3 server."""

import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import write
from packing import built, pack, sound
from support import contents, run

import melmill
from melmill.building import cutting
from melmill.errors import MelmillError
from melmill.export import export
from melmill.locations import archive, objects, window

SPEECH = {f"{who}/{n}.wav": sound(10 * at + n) for at, who in enumerate(("ann", "bob")) for n in range(2)}
SPEECH |= {name[:-3] + "txt": f"Words of {name[:-4]}.".encode() for name in SPEECH}


def fill(bucket):
    for name, data in SPEECH.items():
        bucket.put(f"corpus/{name}", data)
    return f"{bucket.url}/corpus"


def downloads(bucket):
    keys = sorted(request.key for request in bucket.requests if request.method == "GET" and request.key)
    bucket.requests.clear()
    return keys


def test_objects_are_downloaded_once_and_known_by_their_version(bucket, tmp_path):
    url, store = fill(bucket), tmp_path / "store"
    assert run("build", url, store, "-f", "whisper").exit_code == 0
    assert contents(store) == built(write(tmp_path / "corpus", SPEECH), tmp_path / "loose", "whisper")
    assert [key for key in downloads(bucket) if "wav" in key] == sorted(f"corpus/{n}" for n in SPEECH if "wav" in n)
    assert melmill.build(url, store, "whisper").computed == {"whisper": 0} and downloads(bucket) == []
    bucket.put("corpus/ann/1.txt", b"Other words.")
    assert built(url, store, "whisper")["ann/1"]["text"] == "Other words." and downloads(bucket) == ["corpus/ann/1.txt"]
    assert json.loads(run("info", store, "--json").stdout)["source"] == url == melmill.open(store).source
    assert melmill.open(store).source_path("ann/1") == f"{url}/ann/1.wav"
    assert not export(melmill.open(store), tmp_path / "out", "ljspeech").failed


def test_archives_and_tables_in_a_bucket(bucket, tmp_path):
    for name, who in (("a-0.tar", "ann"), ("a-1.zip", "bob")):
        bucket.put(name, pack(tmp_path / name, {n: d for n, d in SPEECH.items() if who in n}).read_bytes())
    pq.write_table(pa.table({"id": ["row"], "audio": [sound(7)]}), tmp_path / "t.parquet")
    bucket.put("t.parquet", (tmp_path / "t.parquet").read_bytes())
    clips = built(bucket.url, tmp_path / "store", jobs=3)
    assert clips == built(tmp_path, tmp_path / "local") and len(clips) == 5
    downloads(bucket)
    assert built(bucket.url, tmp_path / "store") == clips and downloads(bucket) == []
    assert list(built(f"{bucket.url}/a-1.zip", tmp_path / "one")) == ["bob/0", "bob/1"]


def test_troubles_are_tried_again_and_a_changed_object_fails_alone(bucket, tmp_path):
    url, troubles = fill(bucket), {"": [503], "corpus/ann/0.wav": [503, "drop", "cut"], "corpus/ann/0.txt": ["drop"]}

    def meddle(request):
        if request.key == "corpus/bob/1.wav":
            bucket.put(request.key, sound(50))
        return troubles[request.key].pop() if troubles.get(request.key) else None

    bucket.before = meddle
    summary = melmill.build(url, store := tmp_path / "store", "audio")
    assert [(each.id, each.cause) for each in summary.failed] == [("bob/1", "file changed")]
    assert f"{url}/bob/1.wav" in summary.failed[0].detail and not any(troubles.values())
    assert melmill.build(url, store, "audio").computed == {"audio": 1}
    assert contents(store) == built(write(tmp_path / "corpus", SPEECH | {"bob/1.wav": sound(50)}), tmp_path / "loose")


def test_a_manifest_may_name_objects_and_keeps_no_credentials(bucket, tmp_path):
    url, typed = fill(bucket), bucket.url.replace("//", "//me:hunter/2@")
    rows = [f"{url}/ann/0.wav", f"{url}/gone.wav", f"{typed}/corpus/ann/1.wav", "https://h.invalid/a.wav?sig=hunter"]
    rows.append("curl https://me:hunter@h.invalid/a.wav |")
    write(tmp_path, {"m.csv": "path,text\n" + "".join(f"{row},Hi there.\n" for row in rows)})
    result = run("build", tmp_path / "m.csv", store := tmp_path / "store", "-f", "audio")
    assert {each.cause for each in melmill.open(store).failures} == {"missing file", "remote audio", "command"}
    row = json.loads(run("list", store, "--json").stdout)
    assert (row["id"], row["path"]) == (f"{bucket.name}/corpus/ann/0", rows[0])
    kept = b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())
    assert "hunter" not in result.output and b"hunter" not in kept


def test_a_manifest_in_a_bucket_leads_to_no_other_bucket(bucket, tmp_path):
    fill(bucket)
    url = bucket.put("lists/m.csv", b"path,text\ncorpus/ann/0.wav,Hi.\n../../other/a.wav,No.\n")
    assert melmill.build(url, tmp_path / "store", "audio").clips == 1


def test_sources_that_are_refused(bucket, tmp_path):
    for source, message in [
        ("ftp://me:hunter2@host/corpus", "ftp:// is not supported"),
        (bucket.url.replace("//", "//me:hunter2@"), "credentials in the URL"),
        (f"{bucket.url}/nothing", f"{bucket.url}/nothing does not exist"),
    ]:
        result = run("build", source, tmp_path / "store", "-f", "audio")
        assert result.exit_code == 2 and message in result.output and "hunter2" not in result.output
    bucket.before = lambda request: 403
    with pytest.raises(MelmillError, match="access was refused"):
        melmill.build(f"{bucket.url}/corpus", tmp_path / "store", "audio")
    assert not (tmp_path / "store").exists()


def test_long_recordings_are_read_by_ranges_and_never_in_part(bucket, tmp_path, monkeypatch):
    for module in (archive, objects, window):
        monkeypatch.setattr(module, "MOST_HELD", 1000)
    monkeypatch.setattr(cutting, "IN_MEMORY", 1000)
    monkeypatch.setattr(window, "_LARGEST_READ", 1000)
    monkeypatch.setattr(window, "SharedFile", None)
    recordings = {"a.mp3": sound(1, 800_000, "MP3"), "b.wav": sound(2), "c.flac": sound(3, format="FLAC")}
    bucket.put("a.mp3", recordings["a.mp3"])
    for name, member, options in (("x-0.tar", "b.wav", {}), ("x-1.zip", "c.flac", {"method": zipfile.ZIP_STORED})):
        bucket.put(name, pack(tmp_path / name, {member: recordings[member]}, **options).read_bytes())
    clips, expected = built(bucket.url, tmp_path / "store"), built(write(tmp_path / "in", recordings), tmp_path / "a")
    assert [clip["audio"] for clip in clips.values()] == [clip["audio"] for clip in expected.values()]
    last = downloads(bucket).count("a.mp3")
    bucket.before = lambda request: 403 if len(bucket.requests) > last else None
    (failure,) = melmill.build(f"{bucket.url}/a.mp3", tmp_path / "other", "audio").failed
    assert "access was refused" in failure.detail


def test_a_build_from_a_bucket_forks_and_ends_quietly(bucket, tmp_path):
    program = """
import os, sys, melmill
from melmill.building import processes
processes.FEWEST_FILES = 1
os.register_at_fork(after_in_parent=lambda: print("forked"))
print(melmill.build(sys.argv[1], sys.argv[2], "audio", jobs=2).clips)
melmill.load(sys.argv[1] + "/ann/0.wav")
"""
    done = subprocess.run([sys.executable, "-c", program, fill(bucket), tmp_path], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["forked"] * 2 * (sys.platform == "linux") + ["4"], "")


def test_many_folders_cost_few_requests_and_a_doubled_slash_loses_nothing(bucket, tmp_path):
    for number in range(12):
        bucket.put(f"a/b/{number}//x.wav", sound(number))
        bucket.put(f"a/b/{number}/x.txt", b"Some words.")
    bucket.put("a/b/LICENSE.txt", b"Licensed under the terms at\n<http://host.invalid/licenses/by/4.0/>\n")
    clips = built(f"{bucket.url}/a/b", store := tmp_path / "store")
    assert {id: clip["text"] for id, clip in clips.items()} == {f"{n}/x": "Some words." for n in range(12)}
    assert len(downloads(bucket)) <= 12 + 13 + 1  # each once, and a look at the start of one text
    assert built(f"{bucket.url}/a/b", store) == clips and len(bucket.requests) < 25
    assert len(list((store / "listings").iterdir())) == 1
