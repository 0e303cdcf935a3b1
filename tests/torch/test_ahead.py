"""The loader on a store in a bucket gives the batches that it gives on the folder."""

import shutil
import tempfile

import pytest
from support import run, write_corpus

import melmill

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("ahead")
    write_corpus(root / "corpus", count=24, samples=40_000)
    melmill.build(root / "corpus", root / "plain", features=["whisper", "audio", "energy:grid=whisper"], jobs=1)
    assert run("pack", shutil.copytree(root / "plain", root / "packed")).exit_code == 0
    return root


def assert_same(folder, url, **options):
    options |= {"batch_seconds": 100, "max_clips": 3, "seed": 5}
    here = {name: value for name, value in options.items() if name != "multiprocessing_context"} | {"num_workers": 0}
    loaders = melmill.torch.loader(url, **options), melmill.torch.loader(folder, **here)
    for got, wanted in zip(*loaders, strict=True):
        assert got["id"] == wanted["id"]
        for name in ("whisper", "audio", "energy"):
            torch.testing.assert_close(got[name], wanted[name], rtol=0, atol=0)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_share_one_download(folders, bucket, start):
    assert run("pack", folders / "plain", bucket.url).exit_code == 0
    bucket.requests.clear()
    assert_same(folders / "plain", bucket.url, num_workers=2 if start == "fork" else 1, multiprocessing_context=start)
    ranged = [request for request in bucket.requests if request.range]
    assert len(ranged) == len(set(ranged)) < 24


@pytest.mark.parametrize("layout", ["plain", "packed"])
@pytest.mark.parametrize("crop", [None, 0.25])
def test_without_a_cache_all_is_fetched_ahead(folders, bucket, monkeypatch, layout, crop):
    monkeypatch.setenv("MELMILL_CACHE_GB", "0")
    monkeypatch.setattr("melmill.store.bucket._BucketShards._download", lambda *_: pytest.fail("a read waited"))
    assert run("pack", folders / layout, bucket.url).exit_code == 0
    bucket.requests.clear()
    assert_same(folders / layout, bucket.url, crop_seconds=crop)
    if layout == "packed" and not crop:
        assert len(bucket.requests) < 24 + 10


def test_a_bucket_mixes_with_a_folder(folders, bucket):
    assert run("pack", folders / "plain", bucket.url).exit_code == 0
    stores = [melmill.open(bucket.url)[:2], melmill.open(folders / "plain")[2:4]]
    (batch,) = melmill.torch.loader(stores, "audio", weights=[3, 1], max_clips=4)
    assert sorted(batch["store_index"].tolist()) == [0, 0, 0, 1] and batch["speaker_ids"].min() >= 0
    for id, audio, n in zip(batch["id"], batch["audio"], batch["audio_lengths"], strict=True):
        assert audio[:n].tolist() == melmill.open(folders / "plain")[id]["audio"].tolist()
