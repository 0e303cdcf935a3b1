import io
import multiprocessing
import traceback
from pathlib import Path

import pytest
from s3 import KEY, SECRET

from melmill import remote
from melmill.errors import ChangedObjectError, MissingObjectError, RemoteError, SettingError

DATA = bytes(range(256)) * 40


def test_urls_are_told_from_paths():
    assert all(map(remote.is_url, ["s3://b/k", Path("gs://b/k"), "https://host/k", "S3://b"]))
    assert not any(map(remote.is_url, ["s3", "a/s3://b", "C:/clips", "take:1.wav", Path("/b"), None]))
    assert remote.checked(Path("S3://b/k/")) == "s3://b/k"
    for url in ("s3://b/me@home/why?.wav", "hf://datasets/a/b@main/c", "hf://gpt2@main/c"):
        assert remote.checked(url) == url


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("s3://AKIA:hush/hush@b/k", "s3://b/k was given with credentials"),
        ("gs://b/k?X-Goog-Signature=hush", "gs://b/k was given with credentials"),
        ("hf://hf_hush@datasets/a/b", "hf://datasets/a/b was given with credentials"),
        ("https://me:hush@host/k?s=hush", "https://host/k: https:// is not supported"),
        ("s3://", "names no bucket"),
    ],
)
def test_other_schemes_and_typed_credentials_are_refused(url, said):
    with pytest.raises(SettingError, match=said) as caught:
        remote.checked(url)
    assert "hush" not in str(caught.value)


def test_a_listing_goes_past_one_page(bucket):
    names = [f"a/{number % 3}/{number:04}" for number in range(1003)]
    for name in [*names, "a/empty/", "ab"]:
        bucket.put(name, name.encode())
    bucket.fail(None, 503)
    found = remote.listing(f"{bucket.url}/a/")
    assert [(one.url, one.size) for one in found] == [(f"{bucket.url}/{name}", 8) for name in sorted(names)]
    assert remote.stat(found[0].url) == found[0] and remote.listing(found[0].url) == found[:1]
    assert remote.stat(f"{bucket.url}/a/0") is None and remote.listing(f"{bucket.url}/b") == []


def test_reads_are_of_one_version(bucket):
    found = remote.stat(bucket.put("é [1]*.zip", DATA))
    assert remote.read(found.url, 5, 9, version=found.version) == DATA[5:9]
    remote.put(found.url, DATA[1:])
    with pytest.raises(ChangedObjectError):
        remote.read(found.url, 0, 1, version=found.version)
    remote.delete(found.url)
    with pytest.raises(MissingObjectError):
        remote.read(found.url)


def test_only_one_of_two_writers_replaces_an_object(bucket):
    url = f"{bucket.url}/head"
    bucket.fail("mute")
    remote.replace(url, b"1", remote.ABSENT)
    first = remote.stat(url).version
    remote.replace(url, b"2", first)
    for version in (first, remote.ABSENT):
        with pytest.raises(ChangedObjectError):
            remote.replace(url, b"3", version)
    assert bucket.get("head") == b"2"


def test_passing_trouble_is_outlasted(bucket):
    bucket.fail(503, "drop", 500)
    remote.put(f"{bucket.url}/k", DATA)
    bucket.fail("cut", 503, "drop")
    assert remote.read(f"{bucket.url}/k", 1) == DATA[1:] and len(bucket.requests) == 8
    bucket.before = lambda request: 503
    with pytest.raises(RemoteError, match=f"cannot read {bucket.url}/k: the service answered 503"):
        remote.read(f"{bucket.url}/k")


def test_wrong_keys_and_a_missing_bucket_are_named(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIAWRONG")
    with pytest.raises(RemoteError, match=r"access was refused \(InvalidAccessKeyId\); set AWS_") as caught:
        remote.listing(bucket.url)
    assert "AKIAWRONG" not in "".join(traceback.format_exception(caught.value)) and len(bucket.requests) == 1
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    for ask in (remote.listing, remote.stat, remote.read):
        with pytest.raises(RemoteError, match="no such bucket"):
            ask("s3://not-there/k")


def test_a_profile_is_used_and_no_keys_are_needed(bucket, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    url = bucket.put("k", DATA)
    assert len(remote.listing(bucket.url)) == 1 and not bucket.requests[-1].signed
    (tmp_path / "keys").write_text(f"[lab]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    remote.disconnect()
    assert remote.read(url) == DATA and bucket.requests[-1].signed


def test_many_ranges_outlast_trouble_too(bucket):
    url = bucket.put("k", DATA)
    bucket.fail(503, "cut", "drop")
    ranges = [remote.Range(url, start, start + 9) for start in range(0, 600, 100)]
    assert remote.read_ranges(ranges) == (expected := [DATA[start:end] for _, start, end in ranges])
    bucket.fail(503, "cut", "drop")
    remote.copy_ranges(ranges, files := [io.BytesIO() for _ in ranges])
    assert [file.getvalue() for file in files] == expected
    assert all(request.signed for request in bucket.requests)


def test_a_forked_process_reads_too(bucket):
    url = bucket.put("k", DATA)
    assert remote.read(url) == DATA
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(remote.read, (url, 3, 7)).get(60) == DATA[3:7]
