import numpy as np
import pytest
import soundfile
from corpora import causes, column, paths, read, spans
from support import noise, write_audio

from melmill.corpus.source import read_corpus
from melmill.errors import CorpusError


def recording(id="r", sources=(("file", [0], "r.wav"),), **more):
    sources = [{"type": kind, "channels": channels, "source": source} for kind, channels, source in sources]
    return {"id": id, "sources": sources, "sampling_rate": 16000, "num_samples": 32000, "duration": 2.0, **more}


def supervision(id, recording_id="r", start=0.0, duration=2.0, **more):
    return {"id": id, "recording_id": recording_id, "start": start, "duration": duration, **more}


def cut(id, source, channel=0, kind="MonoCut", **more):
    return {"id": id, "start": 0.5, "duration": 1.0, "channel": channel, "recording": source, "type": kind, **more}


def test_clips_hold_the_samples_that_lhotse_loads(tmp_path):
    lhotse = pytest.importorskip("lhotse")
    path = write_audio(tmp_path / "r.wav", np.stack([noise(32000, 1), noise(32000, 2)], axis=1))
    recordings = lhotse.RecordingSet.from_recordings([lhotse.Recording.from_file(path)])
    segments = lhotse.SupervisionSet.from_segments(
        lhotse.SupervisionSegment(id, "r", start, duration, channel, text=id, speaker="ann", custom={"age": 3})
        for id, start, duration, channel in [("left", 0.1, 0.2, 0), ("right", 0.7, 1.3, 1), ("both", 0, 2, [0, 1])]
    )
    recordings.to_file(tmp_path / "x_recordings_dev.jsonl.gz")
    segments.to_file(tmp_path / "x_supervisions_dev.jsonl.gz")
    cuts = lhotse.CutSet.from_manifests(recordings, segments).trim_to_supervisions(keep_overlapping=False).to_eager()
    cuts.to_file(tmp_path / "cuts.json")
    expected = {cut.supervisions[0].text: cut.load_audio() for cut in cuts}
    samples = soundfile.read(path, dtype="float32")[0].T
    for source in (".", "x_supervisions_dev.jsonl.gz", "cuts.json"):
        corpus = read_corpus(tmp_path / source)
        assert (sorted(column(corpus, "text").values()), causes(corpus)) == (
            sorted(expected),
            {"cuts.json": "not used"} if source == "." else {},
        )
        split = {"split": "dev"} if source == "." else {}
        for clip in corpus.clips:
            channels = samples if clip.channel is None else samples[[clip.channel]]
            ours = channels[:, round((clip.start or 0) * 16000) : clip.end and round(clip.end * 16000)]
            np.testing.assert_array_equal(ours, expected[clip.text])
            assert (clip.path, clip.speaker, clip.extra) == (str(path), "ann", {"age": 3} | split)


def test_supervisions_choose_the_file_and_channel(tmp_path):
    sources = [("file", [0], "near.wav"), ("file", [1, 2], "far.wav")]
    supervisions = [
        supervision("007", language="en"),
        supervision("far", start=0.5, duration=1.0, channel=2),
        supervision("across", channel=[0, 1]),
        supervision("absent", channel=3),
        supervision("lost", "q"),
        supervision(""),
        {"id": "bare", "recording_id": "r"},
    ]
    files = {"recordings.jsonl": [recording(sources=sources), recording("idle")], "supervisions.jsonl": supervisions}
    corpus = read(tmp_path, files)
    assert paths(corpus) == {"007": "near.wav", "far": "far.wav"}
    assert spans(corpus) == {"007": (None, None), "far": (0.5, 1.5)}
    assert (column(corpus, "channel"), corpus.clips[0].extra) == ({"007": None, "far": 1}, {"language": "en"})
    assert causes(corpus) == {
        "across": "bad channel",
        "absent": "bad channel",
        "lost": "no audio",
        "bare": "malformed row",
        "supervisions.jsonl:6": "malformed row",
        "idle": "not in the manifest",
    }


def test_cuts_that_cannot_be_honoured_are_refused_by_name(tmp_path):
    said = [supervision("2", start=0.5, text="two", speaker="bob"), supervision("1", text="one", speaker="ann")]
    cuts = [
        cut("good", recording(), supervisions=said),
        cut("piped", recording(sources=[("command", [0], "sox p.wav -t wav -")])),
        cut("remote", recording(sources=[("url", [0], "ftp://host/r.wav")])),
        cut("faster", recording(transforms=[{"name": "Speed", "kwargs": {"factor": 1.1}}])),
        cut("features", None),
        {"id": "mixed", "tracks": [], "type": "MixedCut"},
    ]
    corpus = read(tmp_path, {"cuts.jsonl": cuts, "r.wav": None, "p.wav": None})
    assert [(clip.id, clip.text, clip.speaker) for clip in corpus.clips] == [("good", "one two", None)]
    assert [each["speaker"] for each in corpus.clips[0].extra["supervisions"]] == ["bob", "ann"]
    assert causes(corpus) == {
        "piped": "command",
        "remote": "remote audio",
        "faster": "unsupported transform",
        "features": "no audio",
        "mixed": "unsupported cut",
    }
    details = " ".join(failure.detail for failure in corpus.failures)
    assert "Speed" in details and "MixedCut" in details


def test_splits_pair_by_name_and_recordings_may_stand_alone(tmp_path):
    files = {f"recordings_{split}.jsonl": [recording(split, [("file", [0], f"{split}.wav")])] for split in "abc"}
    files |= {f"supervisions_{split}.jsonl": [supervision(f"said-{split}", split)] for split in "ab"}
    assert paths(read(tmp_path, files)) == {"said-a": "a.wav", "said-b": "b.wav", "c": "c.wav"}
    assert paths(read(tmp_path, {}, "recordings_a.jsonl")) == {"a": "a.wav"}


def test_supervisions_need_their_recordings(tmp_path):
    with pytest.raises(CorpusError, match="put their recordings manifest beside it"):
        read(tmp_path, {"supervisions.jsonl": [supervision("a")]})
