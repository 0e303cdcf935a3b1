"""Cutting is a stage of the engine: cached, shared out and accounted for like any other work."""

import json
import sys

import numpy as np
import pytest
from support import contents, files, noise, run, tone, write_audio

import melmill
from melmill.errors import CorpusError, MissingExtraError, SettingError, StoreError

RATE, CUT = 16000, "silence:max_seconds=4"


def takes(count, hz=300):
    """Three seconds of tone in every five, from the first second."""
    take = np.concatenate([np.zeros(RATE), tone(3 * RATE, hz), np.zeros(RATE)])
    return np.tile(take, count) + noise(count * len(take), hz, 1e-4)


@pytest.fixture
def corpus(tmp_path):
    for number, name in enumerate(["one", "two", "three", "four"]):
        write_audio(tmp_path / f"raw/{name}.wav", takes(2 + number % 2, 300 + 50 * number))
    return tmp_path / "raw"


def build(corpus, features="audio", store="store", cut=CUT, **options):
    return melmill.build(corpus, corpus.parent / store, features, cut=cut, **options)


def work(summary):
    return summary.cutting.computed["cuts"], sum(summary.computed.values())


def test_clips_are_the_stretches_that_their_ids_name(corpus):
    summary = build(corpus)
    store = melmill.open(corpus.parent / "store")
    assert summary.clips == len(store) == 10 and set(store.speakers) == {None}
    for clip in store:
        start, end = clip["start"], clip["end"]
        assert clip["id"] == f"{clip['path'][:-4]}_{round(1000 * start):08d}-{round(1000 * end):08d}"
        assert 0.5 <= start % 5 <= 1 and 4 <= (end - 1e-9) % 5 <= 4.5
        whole, _ = melmill.load(corpus / clip["path"])
        assert np.array_equal(clip["audio"], whole[round(start * RATE) : round(end * RATE)])
    cutting = summary.cutting
    assert (cutting.recordings, cutting.seconds) == (4, 50) and cutting.kept_seconds == pytest.approx(summary.seconds)
    assert cutting.kept_seconds + cutting.left_out.total() == pytest.approx(50, abs=0.05)


def test_a_column_of_the_table_can_be_read_whole(corpus):
    build(corpus, [melmill.feature(lambda audio: float(audio.max()), name="loudest")])
    store = melmill.open(corpus.parent / "store")[2:5]
    assert store.column("loudest").to_pylist() == pytest.approx([0.5] * 3, abs=0.01)
    with pytest.raises(SettingError, match="did you mean 'loudest'"):
        store.column("loudes")


def test_a_folder_below_the_source_names_its_clips_speaker(corpus):
    write_audio(corpus / "ann/song.wav", takes(1, 900))
    build(corpus)
    store = melmill.open(corpus.parent / "store")
    assert {clip["path"]: clip["speaker"] for clip in store if clip["speaker"]} == {"ann/song.wav": "ann"}


def test_info_and_the_summary_agree_on_what_was_kept(corpus):
    (corpus / "two.srt").write_text(
        "1\n00:00:01,000 --> 00:00:04,000\nOne.\n\n2\n00:00:06,000 --> 00:00:09,000\nTwo.\n"
    )
    said = run("build", corpus, corpus.parent / "store", "-f", "audio", "--cut", CUT).stderr
    assert "4 recordings to cut" in said and "speaker" not in said
    [line] = [line for line in said.splitlines() if line.startswith("Cut 4 recordings, 0.01 hours (41 s): kept")]
    assert line in run("info", corpus.parent / "store").stdout
    store, cut = melmill.open(corpus.parent / "store"), run("info", corpus.parent / "store", "--json").stdout
    assert json.loads(cut)["cut"]["account"]["kept_seconds"] == pytest.approx(store.seconds.sum())
    assert set(store.speakers) == {None}


def test_clips_are_as_few_as_the_limit_allows_where_pauses_are_alike(tmp_path):
    write_audio(tmp_path / "raw/long.wav", takes(12))
    assert build(tmp_path / "raw", cut="silence:max_seconds=20,max_pause=3").clips == 3


def test_a_cut_that_cannot_be_made_is_refused_before_any_work(corpus, monkeypatch):
    with pytest.raises(CorpusError, match=r"has text.*four\.txt"):
        build(corpus, cut="text")
    (corpus / "one.txt").write_text("Some words.")
    monkeypatch.setitem(sys.modules, "silero_vad", None)
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    for cut, message in ("speech", r"\[speech\]"), ("text", r"--cut text needs.*\[transcript\]"):
        with pytest.raises(MissingExtraError, match=message):
            build(corpus, cut=cut)
    assert not (corpus.parent / "store").exists()


def test_damage_to_a_stage_is_found_and_repaired(corpus):
    build(corpus)
    before = contents(store := corpus.parent / "store")
    for shard in store.glob("stages/recordings/features/cuts/*.arrow"):
        shard.write_bytes(shard.read_bytes().replace(b"spans", b"spins"))
    assert run("info", store).exit_code == 0
    assert "Damaged: stages/recordings/features/cuts/" in run("verify", store).stdout
    assert work(build(corpus)) == (4, 0) and contents(store) == before
    assert "no damage" in run("verify", store).stdout


def test_only_what_has_changed_is_done_again(corpus):
    build(corpus)
    build(corpus)
    before = files(corpus.parent / "store")
    assert work(build(corpus)) == (0, 0) and files(corpus.parent / "store") == before
    assert work(build(corpus, "whisper", cut=None)) == (0, 10)  # the store remembers its cut
    write_audio(corpus / "five.wav", takes(2, 700))
    assert work(build(corpus)) == (1, 2)
    (corpus / "two.wav").rename(corpus / "second.wav")
    assert work(build(corpus)) == (0, 0)
    write_audio(corpus / "one.wav", takes(1, 800))
    assert work(build(corpus)) == (1, 1)
    summary = build(corpus, cut="silence:max_seconds=2")
    assert +summary.cutting.computed == {"cuts": 5} and summary.dropped == 11
    build(corpus, store="fresh", cut="silence:max_seconds=2")
    assert contents(corpus.parent / "store") == contents(corpus.parent / "fresh")


def test_a_store_of_whole_recordings_says_so_and_can_then_be_cut(tmp_path):
    write_audio(tmp_path / "raw/long.wav", takes(13))
    command = "build", tmp_path / "raw", tmp_path / "store", "-f", "audio"
    assert all("--cut speech" in run(*command).stderr for _ in range(2))
    result = run(*command, "--cut", CUT, "--json")
    assert result.exit_code == 0 and "--cut speech" not in result.stderr
    assert "Cut 1 recording, 0.02 hours (65 s): kept" in result.stderr and "left out" in result.stderr
    assert json.loads(result.stdout)["cut"]["seconds"] == 65 and len(melmill.open(tmp_path / "store")) == 13
    assert "--prune" in run(*command, "--cut", "none").stderr
    assert run(*command, "--cut", "none", "--prune").exit_code == 0 and melmill.open(tmp_path / "store").ids == ["long"]


def test_recordings_that_go_are_not_dropped_unasked(corpus):
    build(corpus)
    before = contents(corpus.parent / "store")
    (corpus / "two.wav").unlink()
    with pytest.raises(StoreError, match="--prune"):
        build(corpus)
    assert contents(corpus.parent / "store") == before
    assert build(corpus, prune=True).dropped == 3


def test_bad_and_empty_recordings_are_listed_and_the_rest_are_cut(corpus):
    (corpus / "bad.wav").write_bytes(b"RIFF nothing")
    write_audio(corpus / "quiet.wav", np.zeros(5 * RATE))
    for _ in range(2):
        summary = build(corpus)
        assert ([f.id for f in summary.failed], [f.id for f in summary.skipped], summary.clips) == (
            ["bad"],
            ["quiet"],
            10,
        )
    assert [failure.id for failure in melmill.open(corpus.parent / "store").failures] == ["bad"]
    result = run("build", corpus / "quiet.wav", corpus.parent / "other", "-f", "audio", "--cut", "silence")
    assert result.exit_code == 2 and "was left out" in result.stderr


def test_a_short_clip_keeps_its_text_and_a_long_one_names_the_way_to(corpus):
    write_audio(corpus / "short.wav", takes(1)[: 4 * RATE])
    for name in ("short", "one"):
        (corpus / f"{name}.txt").write_text("Some words.")
    notes = build(corpus).cutting.notes
    texts = {clip["id"]: clip["text"] for clip in melmill.open(corpus.parent / "store") if clip["text"]}
    assert texts == {"short": "Some words."} and "--cut text" in notes["one"][-1]


def test_a_stretch_that_a_manifest_gives_is_cut_in_its_recordings_time(corpus):
    (corpus / "list.csv").write_text("path,start,end,speaker,mood\ntwo.wav,5,15,ann,calm\n")
    melmill.build(corpus / "list.csv", corpus.parent / "store", "audio", cut=CUT)
    store = melmill.open(corpus.parent / "store")
    assert [(clip["start"] // 5, clip["speaker"], clip["mood"]) for clip in store] == [
        (1, "ann", "calm"),
        (2, "ann", "calm"),
    ]


def test_shards_fill_the_store_that_one_build_would(corpus):
    def by_shards(**options):
        summaries = [build(corpus, shard=(number, 5), **options) for number in (3, 1, 4, 0, 2)]
        assert summaries[-1].complete
        build(corpus, store="whole", **options)
        assert contents(corpus.parent / "store") == contents(corpus.parent / "whole")
        return tuple(np.sum([work(summary) for summary in summaries], axis=0))

    (corpus / "bad.wav").write_bytes(b"RIFF nothing")
    assert by_shards() == (4, 10)
    assert by_shards() == (0, 0)
    assert [failure.id for failure in melmill.open(corpus.parent / "store").failures] == ["bad"]
    (corpus / "two.wav").rename(corpus / "second.wav")
    write_audio(corpus / "one.wav", takes(1, 800))
    assert by_shards() == (1, 1)
    assert by_shards(cut="silence:max_seconds=2")[0] == 4


def test_what_learns_from_the_corpus_waits_for_every_shards_cuts(corpus):
    peak = melmill.feature(lambda audio: float(audio.max()), name="loudest")
    summaries = [build(corpus, [peak], shard=(number, 3)) for number in range(3)]
    assert [(summary.complete, summary.clips) for summary in summaries] == [(False, 0), (False, 0), (True, 10)]


def test_a_dry_run_changes_nothing(corpus):
    assert work(build(corpus, dry_run=True)) == (4, 0) and not (corpus.parent / "store").exists()
    said = run("build", corpus, corpus.parent / "store", "-f", "audio", "--cut", CUT, "--dry-run").stderr
    assert "cannot be told" in said and "0 clips" not in said
    build(corpus)
    before = files(corpus.parent / "store")
    assert work(build(corpus, "whisper", dry_run=True)) == (0, 10) and files(corpus.parent / "store") == before


def test_progress_is_in_hours_of_each_stage(corpus):
    seen = []
    summary = build(corpus, watcher=seen.append)
    last = {status.stage: status for status in seen}
    assert last["Cutting"][1:] == (4, 4, 50, 50, 0)
    assert last["Building"][1:] == pytest.approx((10, 10, summary.seconds, summary.seconds, 0), abs=1e-3)


@pytest.mark.parametrize(
    ("cut", "message"), [("speach", "speech"), ("speech:longest=3", "max_seconds"), (True, "write it")]
)
def test_a_wrong_cut_is_refused_before_anything_is_made(corpus, cut, message):
    with pytest.raises(SettingError, match=message):
        build(corpus, cut=cut)
    assert not (corpus.parent / "store").exists()


def test_a_recording_that_changes_after_it_was_cut_gives_no_clips(corpus):
    def change(status):
        if status.stage == "Cutting" and status.done == status.total:
            write_audio(corpus / "one.wav", takes(1, 800))

    assert [(failure.id, failure.cause) for failure in build(corpus, watcher=change).failed] == [
        ("one", "file changed")
    ]
    assert build(corpus).clips == 9
