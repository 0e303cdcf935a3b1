"""A store of each released format must always open whole. Never make the `format-2` folders again: migrate them."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import soundfile
import soxr
import xxhash
from support import EXAMPLES, files, noise, write_audio, write_corpus

import melmill
from melmill.store.pack import pack
from melmill.store.verify import verify

FORMAT_2 = Path(__file__).parent / "format-2"  # ROWS and FEATURES, packed, then annotated and reviewed
BUCKET = FORMAT_2.with_name("format-2-bucket")  # the objects that it became
CUT = FORMAT_2.with_name("format-2-cut")  # READ, cut at silence and transcribed; then one shard of two added `low`
ROWS = [
    {"id": "007", "path": "speech/cori/001.flac", "start": 0.5, "end": 0.75, "text": "one", "snr": 12, "tags": ["a"]},
    {"id": "008", "path": "speech/john/001.flac", "start": 1, "end": 1.25, "text": "too", "snr": 7.5},
    {"id": "009", "path": "speech/linda/001.flac", "start": 1, "end": 1.25, "text": "three", "mood": "calm"},
    {"id": "010", "path": "speech/linda/absent.flac", "text": "four"},
]
FEATURES = ["audio:sample_rate=16000,resampler=soxr,dtype=int16", "whisper:n_mels=20,dtype=float16", "characters"]
READ = {"first": ["linda/001", "linda/003"], "other": ["linda/001"]}
LOW = "audio:as=low,sample_rate=1000,resampler=soxr"
PAUSE = 3


def write_list(folder):
    (folder / "speech").symlink_to(EXAMPLES / "speech")
    (folder / "clips.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    return folder / "clips.jsonl"


def write_readings(folder):
    for name, ids in READ.items():
        said = [soundfile.read(EXAMPLES / f"speech/{id}.flac", dtype="int16") for id in ids]
        joined = np.concatenate([np.pad(samples, (0, PAUSE * rate)) for samples, rate in said])
        write_audio(folder / f"{name}.wav", joined, said[0][1])
    return folder


def resampled(path, start, rate):
    return soxr.resample(*soundfile.read(path, dtype="float32"), rate)[round(rate * start) :]


def check(store):
    from transformers import WhisperFeatureExtractor

    assert store.complete and store.ids == ["007", "008"] and store.dropped.ids == ["009"]
    assert [failure.id for failure in store.failures] == ["010"]
    assert [(clip["text"], clip["rating"]) for clip in store] == [("one", 4), ("two", None)]
    letters = store.features["characters"].facts["symbols"]
    assert ["".join(letters[id] for id in clip["characters"]) for clip in store] == ["one", "two"]
    for row, clip in zip(ROWS[:3], [*store, *store.dropped], strict=True):
        assert all(clip[name] == row.get(name) for name in ("snr", "tags", "mood"))
        samples = resampled(EXAMPLES / row["path"], row["start"], 16000)[:4000]
        np.testing.assert_allclose(clip["audio"], samples, atol=1 / 32768)
        expected = WhisperFeatureExtractor(feature_size=20)(samples, sampling_rate=16000)
        batch = store.frontend("whisper").collate([clip["whisper"]])
        np.testing.assert_allclose(batch["input_features"], expected["input_features"], atol=2e-3)


def test_format_2_opens_whole():
    check(melmill.open(FORMAT_2))
    assert not verify(FORMAT_2).damage


def test_format_2_opens_whole_in_a_bucket(bucket):
    for name in files(BUCKET):
        bucket.put(f"store/{name}", (BUCKET / name).read_bytes())
    check(melmill.open(f"{bucket.url}/store"))


def test_format_2_is_built_on_and_packed_with_nothing_recomputed(tmp_path):
    store = shutil.copytree(FORMAT_2, tmp_path / "store")
    assert not any(melmill.build(write_list(tmp_path), store, FEATURES).computed.values())
    pack(store)
    check(melmill.open(store))


def test_an_unfinished_cut_store_of_format_2_opens_whole_and_is_finished_by_its_next_build(tmp_path):
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    with pytest.warns(UserWarning, match="unfinished"):
        opened = melmill.open(CUT)
    said = [(EXAMPLES / f"speech/{id}.txt").read_text() for ids in READ.values() for id in ids]
    words = EnglishTextNormalizer({})
    assert [words(clip["text"]).split() for clip in opened] == [words(text).split() for text in said]
    before = opened.select(features="low").ids
    assert 0 < len(before) < 3

    store, readings = shutil.copytree(CUT, tmp_path / "store"), write_readings(tmp_path / "readings")
    summary = melmill.build(readings, store, LOW)
    assert summary.complete and summary.reused["low"] == len(before) == 3 - summary.computed["low"]
    assert melmill.open(store).ids == opened.ids
    for row, clip in zip(melmill.open(store).table.to_pylist(), melmill.open(store), strict=True):
        expected = resampled(readings / Path(row["path"]).name, row["start"], 1000)
        assert len(clip["low"]) == pytest.approx(1000 * (row["end"] - row["start"]), abs=1)
        np.testing.assert_allclose(clip["low"], expected[: len(clip["low"])], atol=1e-6)


def test_a_store_is_read_as_documented_without_melmill(tmp_path, monkeypatch):
    monkeypatch.setattr("melmill.store.journal.PART_ROWS", 3)
    melmill.build(EXAMPLES / "speech", tmp_path, "audio")
    for path in tmp_path.rglob("*.arrow"):
        assert path.name.endswith(f"{xxhash.xxh3_64_hexdigest(path.read_bytes())}-{path.stat().st_size}.arrow")
    parts = pa.ipc.open_file(max(tmp_path.glob("index/[0-9]*.arrow"))).read_all()["a"].to_pylist()
    clips = [clip for part in parts for clip in pa.ipc.open_file(tmp_path / part).read_all().to_pylist()]
    assert len(parts) > 2 and [clip["id"] for clip in clips] == melmill.open(tmp_path).ids and len(clips) == 12
    for clip in clips:
        value, expected = clip["feature:audio"], soundfile.read(EXAMPLES / "speech" / clip["path"], dtype="float32")[0]
        row = pa.ipc.open_file(tmp_path / value["shard"]).read_all().slice(value["row"], 1).to_pylist()[0]
        assert row == {"id": clip["id"], "audio": expected.tolist()}
        raw = (tmp_path / value["shard"]).read_bytes()[value["offset"] :][: 4 * value["rows"]]
        sums = [xxhash.xxh3_64_intdigest(raw[start : start + 32768]) for start in range(0, len(raw), 32768)]
        assert raw == expected.tobytes() and np.frombuffer(value["checksums"], "<u8").tolist() == sums


def test_an_edit_rewrites_only_its_own_part_of_the_index(tmp_path, monkeypatch):
    monkeypatch.setattr("melmill.store.journal.PART_ROWS", 4)
    write_corpus(tmp_path / "corpus", 40, samples=1000)
    time.sleep(0.06)  # so that the stamps are trusted
    melmill.build(tmp_path / "corpus", tmp_path / "store", "audio")
    before = files(tmp_path / "store/index")
    write_audio(tmp_path / "corpus/s1/19.wav", noise(1000, seed=99))
    melmill.build(tmp_path / "corpus", tmp_path / "store", "audio")
    after = files(tmp_path / "store/index")
    assert len(after) == len(before) > 12 and len(after.items() - before.items()) == 4  # a part and its list, twice
