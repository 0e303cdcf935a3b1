import shutil
import threading

import numpy as np
import pytest
from support import noise, write_audio

import melmill
from melmill.building import clipwork, cutting, unit
from melmill.store.index import load_index


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Over two minutes, so several blocks, and loudest near the end."""
    samples = noise(140 * 22050, amplitude=0.001)
    samples[-30_000:-20_000] *= 200
    return write_audio(tmp_path_factory.mktemp("long") / "talk.flac", samples, 22050)


def test_streamed_values_equal_those_of_the_whole_file(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "IN_MEMORY", 1000)
    names = ["whisper", "gemma4", "librosa", "hifigan"]
    features = [*names, "audio", "energy:grid=hifigan", melmill.feature(lambda x, rate: x.sum(), name="total")]
    assert melmill.build(recording, tmp_path, features).failed == []
    clip = melmill.open(tmp_path)[0]
    whole = melmill.load(recording)[0]
    assert len(whole) > clipwork.LONG
    assert np.array_equal(clip["audio"], whole) and clip["total"] == whole.sum()
    for name in names:
        frontend = melmill.frontend(name)
        samples, _ = melmill.load(recording, sample_rate=frontend.sample_rate)
        assert np.array_equal(clip[name], frontend(samples)) and clip[name].samples == len(samples)
    assert np.allclose(clip["energy"], np.linalg.norm(np.exp(clip["hifigan"]), axis=1), rtol=1e-5)


def test_segments_are_slices_of_the_full_decode(recording, tmp_path):
    spans = {
        "a": (0, 1.5),
        "edge": (47.1234, 48.2),
        "inside": (47.5, 47.6),
        "long": (1.0, 139.0),
        "over": (139.5, 140.2),
    }
    bad = {"past": (139.5, 143.0), "after": (140.1, 140.3)}
    rows = (f"{id},{recording},{start},{end}\n" for id, (start, end) in (spans | bad).items())
    (tmp_path / "list.csv").write_text("id,path,start,end\n" + "".join(rows))
    summary = melmill.build(tmp_path / "list.csv", tmp_path / "store", ["audio", "audio:as=low,sample_rate=16000"])
    assert {failure.id: failure.cause for failure in summary.failed} == dict.fromkeys(bad, "segment outside the audio")
    store = melmill.open(tmp_path / "store")
    assert store.ids == list(spans)
    for column, rate in (("audio", 22050), ("low", 16000)):
        whole, _ = melmill.load(recording, sample_rate=rate)
        for id, (start, end) in spans.items():
            assert np.array_equal(store[id][column], whole[round(start * rate) : round(end * rate)])


def test_a_recording_that_is_taken_whole_gives_what_its_stretches_do(recording, tmp_path, monkeypatch):
    """The long one stands for a file that understates its length."""
    shutil.copytree(recording.parent, corpus := tmp_path / "corpus")
    write_audio(corpus / "stereo.wav", noise(88200).reshape(-1, 2), 22050)
    write_audio(corpus / "empty.wav", noise(0), 22050)
    features = ["audio:sample_rate=16000", "audio:as=left,channel=0"]
    records = []
    for frames in (0, 2**30):
        monkeypatch.setattr(cutting, "SHORT", frames)
        summary = melmill.build(corpus, root := tmp_path / str(frames), features, jobs=1)
        assert [(failure.id, failure.cause) for failure in summary.failed] == [("empty", "empty")]
        with load_index(root) as index:
            records.append([(r.seconds, r.format, r.levels) for r in index.records(np.arange(len(index)))])
    assert records[0] == records[1]
    for id, path in (("talk", recording), ("stereo", corpus / "stereo.wav")):
        assert np.array_equal(melmill.open(root)[id]["audio"], melmill.load(path, sample_rate=16000)[0])
        assert np.array_equal(melmill.open(root)[id]["left"], melmill.load(path, channel=0)[0])


def helpers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("melmill helper")]


def test_idle_cores_help_with_one_recording_and_change_nothing(recording, tmp_path):
    """The file is cut off in its third block, so the clips before that are kept and the last one fails."""
    (tmp_path / "cut.flac").write_bytes(recording.read_bytes()[:-100_000])
    rows = "".join(f"{start},cut.flac,{start},{start + 15}\n" for start in (0, 40, 70, 125))
    (tmp_path / "list.csv").write_text("id,path,start,end\n" + rows)
    seen = set()
    count = melmill.feature(lambda x, rate: seen.add(len(helpers())) or len(x), name="count")
    whole, _ = melmill.load(recording, sample_rate=16000)
    for jobs, threads in ((1, 0), (2, 2)):
        summary = melmill.build(
            tmp_path / "list.csv", tmp_path / str(jobs), ["audio:sample_rate=16000", count], jobs=jobs
        )
        assert [(failure.id, failure.cause) for failure in summary.failed] == [("125", "cut off")]
        assert max(seen) == threads and not helpers()
        store = melmill.open(tmp_path / str(jobs))
        for start in (0, 40, 70):
            assert np.array_equal(store[str(start)]["audio"], whole[16000 * start : 16000 * (start + 15)])


def test_helpers_end_with_a_build_that_is_stopped(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(unit, "COMMIT_SECONDS", 0)
    rows = "".join(f"{start},{recording},{start},{start + 1}\n" for start in range(139))
    (tmp_path / "list.csv").write_text("id,path,start,end\n" + rows)

    def stop(done, total):
        if done:
            assert helpers()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        melmill.build(tmp_path / "list.csv", tmp_path / "store", "audio", jobs=2, progress=stop)
    assert not helpers()
    assert melmill.build(tmp_path / "list.csv", tmp_path / "store", "audio").clips == 139
