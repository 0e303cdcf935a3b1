"""A store of each released format must always open whole. Never make the `format-1` folders again: migrate them."""

import itertools
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from praatio import textgrid
from support import EXAMPLES, contents, files, run

import melmill
from melmill.store.pack import pack
from melmill.store.verify import verify

FORMAT_1 = Path(__file__).parent / "format-1"  # packed audio and Whisper mels, then alignments in shards of their own
UNFINISHED = FORMAT_1.with_name("format-1-unfinished")  # built from ROWS, and stopped two clips into adding `low`
ROWS = [
    {"id": "007", "path": "speech/cori/001.flac", "start": 0.5, "end": 0.75, "snr": 12, "tags": ["a"]},
    {"id": "008", "path": "speech/john/001.flac", "start": 1, "end": 1.25, "snr": 7.5},
    {"id": "009", "path": "speech/linda/001.flac", "start": 1, "end": 1.25, "mood": "calm"},
]


def test_format_1_opens_whole():
    from transformers import WhisperFeatureExtractor

    store = melmill.open(FORMAT_1)
    assert store.complete and store.ids == ["cori/001", "john/001"] and not verify(FORMAT_1).damage
    assert list(store.features) == ["audio", "whisper", "alignment", "phones"]
    assert [(failure.id, failure.cause) for failure in store.failures] == [("john/bad", "not audio")]
    for clip in store:
        source = EXAMPLES / "speech" / clip["id"]
        samples, rate = soundfile.read(f"{source}.flac", dtype="float32")
        assert (clip["speaker"], clip["text"]) == (source.parent.name, Path(f"{source}.txt").read_text().strip())
        np.testing.assert_allclose(clip["audio"], soxr.resample(samples, rate, 4000), atol=1e-6)
        expected = WhisperFeatureExtractor(feature_size=20)(soxr.resample(samples, rate, 16000), sampling_rate=16000)
        batch = store.frontend("whisper").collate([clip["whisper"]])
        np.testing.assert_allclose(batch["input_features"], expected["input_features"], atol=2e-3)
        spoken = textgrid.openTextgrid(f"{source}.TextGrid", False).getTier("phones").entries
        assert [phone for phone in clip["phones"] if phone[0].isalpha()] == [entry.label for entry in spoken]
        assert clip["alignment"]["start"] == pytest.approx(spoken[0].start, abs=1e-3)


def test_format_1_can_be_built_on_and_packed(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "store")
    summary = melmill.build(EXAMPLES / "speech", store, "audio:sample_rate=4000,resampler=soxr")
    assert (summary.computed, summary.reused) == ({"audio": 10}, {"audio": 2})
    pack(store)
    assert contents(store).items() >= contents(FORMAT_1).items()


@pytest.mark.parametrize("stop", ["fsync", "replace"])
def test_a_migration_that_is_stopped_at_any_step_loses_nothing(tmp_path, monkeypatch, stop):
    source = tmp_path / "speech"
    for id in melmill.open(FORMAT_1).ids:
        (source / id).parent.mkdir(parents=True)
        for path in (EXAMPLES / "speech").glob(f"{id}.*"):
            shutil.copy(path, (source / id).parent)
    shards = {name for name in files(FORMAT_1) if name.startswith(("features", "packed"))}
    real = getattr(os, stop)
    for step in itertools.count():
        store, calls = shutil.copytree(FORMAT_1, tmp_path / str(step)), itertools.count()

        def kill(*arguments, calls=calls, step=step):
            if next(calls) >= step:
                raise KeyboardInterrupt
            real(*arguments)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(os, stop, kill)
            melmill.build(source, store, "phones")
        assert contents(store) == contents(FORMAT_1)
        assert not any(melmill.build(source, store, "phones").computed.values())
        assert contents(store) == contents(FORMAT_1) and not verify(store).damage
        assert shards == {name for name in files(store) if name.startswith(("features", "packed"))}
        assert [path.name for path in store.glob("melmill-*")] == ["melmill-format-2"]
        if next(calls) <= step:
            break
    assert step > 4


def test_an_unfinished_format_1_store_opens_whole_and_is_finished_by_its_next_build(tmp_path):
    def check(store, low):
        assert store.ids == ["007", "008", "009"] and store.select(features="low").ids == low
        for row, clip in zip(ROWS, store, strict=True):
            assert all(clip[name] == row.get(name) for name in ("snr", "tags", "mood"))
            whole = soxr.resample(*soundfile.read(EXAMPLES / row["path"], dtype="float32"), 2000)
            np.testing.assert_allclose(clip["audio"], whole[round(2000 * row["start"]) :][:500], atol=1e-6)

    with pytest.warns(UserWarning, match="unfinished"):
        check(melmill.open(UNFINISHED), ["007", "008"])
    store = shutil.copytree(UNFINISHED, tmp_path / "store")
    (tmp_path / "speech").symlink_to(EXAMPLES / "speech")
    (tmp_path / "clips.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    summary = melmill.build(tmp_path / "clips.jsonl", store, "audio:as=low,sample_rate=1000,resampler=soxr")
    assert summary.complete and (summary.computed, summary.reused) == ({"low": 1}, {"low": 2})
    check(melmill.open(store), ["007", "008", "009"])


def test_opening_format_1_changes_nothing(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "store")
    before = files(store)
    assert "(format 1)" in run("info", store).stdout and run("verify", store).exit_code == 0
    assert run("build", EXAMPLES / "speech", store, "-f", "audio:channel=1").exit_code == 2
    assert {name: state for name, state in files(store).items() if not name.endswith(".lock")}.items() <= before.items()
