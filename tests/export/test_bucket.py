"""Exports to a bucket hold the bytes of those to a folder, under the same ledger."""

import json
from pathlib import Path

import pytest
from support import EXAMPLES, run, write_corpus

import melmill
from melmill.export import FORMATS


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    root = tmp_path_factory.mktemp("exported")
    write_corpus(root / "corpus")
    melmill.build(root / "corpus", root / "noise", recipe="flat", jobs=1)
    melmill.build(EXAMPLES / "speech", root / "speech", recipe="prosody", jobs=1)
    return root


def export(store, out, format, *options):
    result = run("export", store, out, "--format", format, "--json", *options)
    return json.loads(result.stdout) if result.exit_code == 0 else result.stderr


def writes(bucket):
    found = [request.key for request in bucket.requests if request.method in ("PUT", "DELETE")]
    bucket.requests.clear()
    return found


@pytest.mark.parametrize("format", FORMATS)
def test_from_a_bucket_to_a_bucket(stores, bucket, tmp_path, format):
    store = stores / ("speech" if format in ("daft-exprt", "textgrid", "ljspeech") else "noise")
    few = "--where", f"id in {tuple(melmill.open(store).ids[:3])}"
    if format == "svc":  # the mel stands in for the networks' states
        pytest.importorskip("torch")
        store, few = stores / "song", (*few, "--set", "ppg=mel", "--set", "hubert=mel")
        melmill.build(stores / "corpus", store, features=["svc:as=mel", "pitch:as=f0"], jobs=1)
    assert run("pack", store, url := f"{bucket.url}/store").exit_code == 0
    assert export(url, out := f"{bucket.url}/out", format, *few) == export(store, tmp_path, format, *few)
    files = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    assert [key for key in bucket.keys() if key.startswith("out/")] == sorted(f"out/{path}" for path in files)  # noqa: SIM118
    for path in (path for path in files if path.name[0] != "." and path.suffix != ".gz"):
        assert bucket.get(f"out/{path}") == (tmp_path / path).read_bytes().replace(bytes(tmp_path), out.encode())
    writes(bucket)
    assert export(url, out, format, *few) == {"written": 0, "reused": 3, "failed": []}
    assert {request.key for request in bucket.requests if request.key.startswith("out/") and request.range} == set()
    assert writes(bucket) == []


def test_the_ledger_guards_a_bucket(stores, bucket):
    store, ledger = stores / "noise", ".melmill-train.lhotse.json"
    bucket.put("notes.txt", b"mine")
    bucket.put("train_cuts.jsonl.gz", b"theirs")
    assert "melmill has no record of writing it" in export(store, bucket.url, "lhotse") and not writes(bucket)
    bucket.delete("train_cuts.jsonl.gz")
    bucket.before = lambda request: 503 if request.method == "PUT" and request.key.endswith(".gz") else None
    assert run("export", store, bucket.url, "--format", "lhotse").exit_code == 3
    bucket.before = None
    writes(bucket)
    assert export(store, bucket.url, "lhotse")["failed"] == []
    assert set(writes(bucket)) == {ledger, "train_cuts.jsonl.gz"}
    assert "would withdraw" in export(store, bucket.url, "lhotse", "--where", "speaker = 's0'")
    assert "in two splits" in export(store, bucket.url, "lhotse", "--split", "other")
    edited = bucket.get(key := "train_arrays/0/0-0.npy")[::-1]
    bucket.put(key, edited)
    assert "has been edited" in export(store, bucket.url, "lhotse") and not writes(bucket)
    bucket.delete(key)
    export(store, bucket.url, "lhotse", "--where", "speaker = 's0'", "--prune")
    assert len(bucket.keys()) == 3 + 4 * 2 and bucket.get("notes.txt") == b"mine" and not Path("s3:").exists()
