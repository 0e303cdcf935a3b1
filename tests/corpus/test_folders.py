import os
import shutil
from contextlib import nullcontext

import msgspec
import pytest
from corpora import causes, column, forbid, paths, read, write

from melmill.corpus.source import read_corpus
from melmill.errors import CorpusError


def test_ids_speakers_and_transcripts(tmp_path):
    files = {
        "top.wav": None,
        "a/p225/007.WAV": None,
        "a/p225/007.TXT": "\ufeffOne\r\ntwo \r\n",
        "a/p225/007.lab": "not this",
        "a/p225/v1.2.Flac": None,
        "a/p225/v1.2.lab": "Müller",
        "b/x.mp4": None,
        "b/x.mp4.txt": "whole name",
        "b/y.wav": None,
        "b/y.normalized.txt": "long " * 10_000,
        "b/README.txt": "not a transcript",
    }
    corpus = read(tmp_path / "corpus", files)
    assert [(clip.id, clip.speaker, clip.text) for clip in corpus.clips] == [
        ("top", "corpus", None),
        ("a/p225/007", "p225", "One\ntwo"),
        ("a/p225/v1.2", "p225", "Müller"),
        ("b/x", "b", "whole name"),
        ("b/y", "b", " ".join(["long"] * 10_000)),
    ]
    assert (corpus.kind, corpus.failures) == ("folder", [])


def test_files_that_differ_only_in_extension_keep_it(tmp_path):
    corpus = read(tmp_path, {"a.wav": None, "a.flac": None, "a.txt": "both", "a.wav.mp3": None, "b.wav": None})
    assert list(column(corpus, "text")) == ["a.flac", "a.wav", "a.wav.mp3", "b"]
    assert column(corpus, "text")["a.flac"] == "both"


def test_hidden_files_stores_and_pipes_are_passed_over(tmp_path):
    os.mkfifo(tmp_path / "a.txt")
    files = ["a.wav", "._a.wav", ".git/b.wav", "store/melmill-format-1", "store/inner/c.wav"]
    corpus = read(tmp_path, dict.fromkeys(files))
    assert (column(corpus, "text"), corpus.failures) == ({"a": None}, [])


def test_a_single_file_leaves_its_neighbours(tmp_path):
    files = {"ann/a.odd": None, "ann/a.txt": "hello", "ann/b.wav": None, "ann/lost.srt": None}
    corpus = read(tmp_path, files, "ann/a.odd")
    assert [(clip.id, clip.speaker, clip.text) for clip in corpus.clips] == [("a", "ann", "hello")]
    assert (corpus.root, corpus.failures) == (tmp_path / "ann", [])


def test_names_that_are_not_utf8_give_valid_ids(tmp_path):
    folder, name = os.fsdecode(b"zo\xeb"), os.fsdecode(b"caf\xe9")
    files = {f"{folder}/{name}.wav": None, f"{folder}/{name}.txt": "x", f"{folder}/{name}2.srt": None}
    corpus = read(tmp_path, files)
    (clip,) = corpus.clips
    assert (clip.id, clip.speaker, clip.text) == (r"zo\xeb/caf\xe9", r"zo\xeb", "x")
    assert os.path.exists(clip.path)
    assert b"no audio" in msgspec.json.encode(corpus.failures)


def test_order_and_ids_ignore_listing_order_and_place(tmp_path, monkeypatch):
    files = dict.fromkeys(["b/2.wav", "b/10.wav", "a-b/1.wav", "a/z/1.wav", "a/1.wav", "lj/wavs/n.wav"])
    first = read(tmp_path / "one", files | {"lj/metadata.csv": "n|text"})
    shutil.copytree(tmp_path / "one", tmp_path / "deeper/two")
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: nullcontext(list(scandir(path))[::-1]))
    second = read_corpus(tmp_path / "deeper/two")
    assert list(paths(first)) == ["n", "a/1", "a/z/1", "a-b/1", "b/10", "b/2"]
    assert list(paths(first).items()) == list(paths(second).items())


def test_linked_folders_are_read_once_and_loops_end(tmp_path):
    write(tmp_path, {"corpus/real/a.wav": None, "elsewhere/b.wav": None, "sibling/c.wav": None})
    root = tmp_path / "corpus"
    (root / "alias").symlink_to("real")
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "real/loop").symlink_to("..")
    (root / "up").symlink_to("..")
    (tmp_path / "elsewhere/back").symlink_to(root)
    corpus = read_corpus(root)
    assert (list(paths(corpus)), corpus.failures) == (["linked/b", "real/a"], [])


def test_broken_links_are_listed_and_not_taken_for_deleted(tmp_path):
    (tmp_path / "disk").symlink_to(tmp_path / "unmounted")
    (tmp_path / "gone.wav").symlink_to(tmp_path / "unmounted/gone.wav")
    (tmp_path / "self").symlink_to("self")
    corpus = read(tmp_path, {"a.wav": None})
    assert list(paths(corpus)) == ["a", "gone"]
    assert causes(corpus) == {"disk": "broken link", "self": "broken link"}
    assert corpus.unreadable == [str(tmp_path / name) for name in ("disk", "gone.wav", "self")]


def test_unreadable_folders_and_transcripts(tmp_path, monkeypatch):
    write(
        tmp_path, {"a.wav": None, "b.wav": None, "b.txt": "x", "c.wav": None, "c.txt": b"ok\n\xe9", "shut/d.wav": None}
    )
    forbid(monkeypatch, "scandir", tmp_path / "shut")
    forbid(monkeypatch, "open", tmp_path / "b.txt")
    corpus = read_corpus(tmp_path)
    assert list(paths(corpus)) == ["a"]
    assert causes(corpus) == {"b": "unreadable", "c": "not UTF-8", "shut/": "unreadable"}
    assert "c.txt, line 2" in corpus.failures[1].detail
    assert corpus.unreadable == [str(tmp_path / name) for name in ("b.wav", "c.wav", "shut")]
    with pytest.raises(CorpusError, match=r"cannot read .*shut: Permission denied"):
        read_corpus(tmp_path / "shut")


@pytest.mark.parametrize(
    ("source", "message"),
    [("nowhere", "does not exist"), (".", "found no clips"), ("notes.txt", "no column"), ("x/a.srt", "give the video")],
)
def test_sources_with_nothing_to_build(tmp_path, source, message):
    files = {"notes.txt": "hello"} | ({"x/a.srt": None} if "srt" in source else {})
    with pytest.raises(CorpusError, match=message):
        read(tmp_path, files, source)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("prices.csv", "item,price\ntea,2\n"),
        ("scores.csv", "file,mos\na.wav,4.1\n"),
        ("latin.csv", b"file,note\na.wav,caf\xe9\n"),
        ("metadata.csv", "speaker,age\nann,31\n"),
        ("metadata.json", '{\n  "format": ".wav",\n  "name": "mine"\n}'),
        ("train.csv", "file_name,text\ncat.png,a cat\n"),
        ("prompts.tsv", "id\ttext\n1\tSay this\n"),
        ("a.tsv", "start\tend\ttext\n0\t900\thello\n"),
        ("a.json", '{"path": "a.wav", "text": "notes on one file"}'),
        ("empty.jsonl", ""),
    ],
)
def test_a_table_that_is_not_a_manifest_changes_nothing(tmp_path, name, content):
    corpus = read(tmp_path, {"a.wav": None, "a.txt": "hello", "b.wav": None, name: content})
    assert (corpus.kind, column(corpus, "text")) == ("folder", {"a": "hello", "b": None})
    assert causes(corpus) == ({name: "not used"} if name in ("scores.csv", "latin.csv", "prompts.tsv") else {})


def test_a_folder_named_for_a_role_is_no_speaker(tmp_path):
    names = ["ann/wavs/1", "train/bob/audio_16k/1", "cat/Test/1", "dev/1", "dev_patel/1"]
    corpus = read(tmp_path / "ours", {f"{name}.wav": None for name in names})
    assert {clip.id: (clip.speaker, clip.extra) for clip in corpus.clips} == {
        "ann/wavs/1": ("ann", None),
        "train/bob/audio_16k/1": ("bob", {"split": "train"}),
        "cat/Test/1": ("cat", {"split": "test"}),
        "dev/1": ("ours", {"split": "dev"}),
        "dev_patel/1": ("dev_patel", None),
    }
    (clip,) = read_corpus(tmp_path / "ours/train/bob/audio_16k").clips
    assert (clip.speaker, clip.extra) == ("bob", None)


@pytest.mark.parametrize(
    "kinds",
    [
        ["Angry", "Happy/train", "Joy", "Sad"],
        ["emotion/neutral", "angry_high"],
        ["mic_A", "ch1", "sr16000", "22_05kHz"],
        ["22050", "wav48k", "processed"],
        ["16000"],
        ["Session1/wav_arrayMic", "Session1/wav_headMic", "take_2/mic1"],
        ["clean", "noisy", "mono"],
    ],
)
def test_an_emotion_a_microphone_or_a_rate_is_no_speaker(tmp_path, kinds):
    speakers = {f"{who}/{kind}/1": who for who in ("ann", "bob") for kind in kinds}
    assert column(read(tmp_path, {f"{id}.wav": None for id in speakers}), "speaker") == speakers
    assert column(read_corpus([tmp_path / "ann" / kinds[0]]), "speaker") == {f"ann/{kinds[0]}/1": "ann"}


@pytest.mark.parametrize(
    "names", [["Joy"], ["Joy", "Ann"], ["Happy", "Joy", "Ann", "Bob"], ["16000", "16001"], ["CH1", "AB1"]]
)
def test_a_speaker_keeps_a_name_that_is_also_an_emotion_or_a_rate(tmp_path, names):
    corpus = read(tmp_path, {f"{name}/wavs/1.wav": None for name in names} | {"txt/README": None})
    assert column(corpus, "speaker") == {f"{name}/wavs/1": name for name in names}
    assert column(read_corpus(tmp_path / names[0]), "speaker") == {"wavs/1": names[0]}


@pytest.mark.parametrize("names", [["Dev", "Amit"], ["val", "eva", "tess", "ann"], ["Sleepy", "Happy", "Grumpy"]])
def test_dev_among_speakers_is_a_speaker(tmp_path, names):
    files = {f"{name}/wavs/{name}.wav": None for name in names}
    expected = [(name, None) for name in sorted(names)]
    assert [(clip.speaker, clip.extra) for clip in read(tmp_path, files).clips] == expected
    lists = {f"{name}/metadata.csv": f"{name}|Hello there.\n" for name in names}
    assert [(clip.speaker, clip.extra) for clip in read(tmp_path, lists).clips] == expected


@pytest.mark.parametrize("other", ["Train/1.wav", "train_si284/1.wav", "Docs/README"])
def test_dev_among_other_folders_is_a_split(tmp_path, other):
    clip = read(tmp_path / "ours", {"Dev/1.wav": None, other: None}).clips[0]
    assert (clip.speaker, clip.extra) == ("ours", {"split": "dev"})


def test_an_extension_that_settles_the_format_is_audio(tmp_path):
    corpus = read(tmp_path, {"a.g722": None})
    assert ([clip.id for clip in corpus.clips], corpus.failures) == (["a"], [])


def test_files_that_look_as_if_they_matter_are_listed(tmp_path):
    quiet = ["a.wav", "README.md", "ReadMe.txt", "LICENSE.txt", "md5sums.txt", "cover.jpg", "run.py", "raw.txt"]
    unused = ["all.tar.gz", "lost.txt", "a.ass", "a.docx", "a.en.txt", "lost.sbv", "list.xlsx", "a.raw"]
    corpus = read(tmp_path, dict.fromkeys([*quiet, *unused, "raw.PCM"], "x") | {"transcripts.txt": b"\xe9t\xe9"})
    assert causes(corpus) == dict.fromkeys(unused, "not used") | {
        "raw.PCM": "no header",
        "transcripts.txt": "not UTF-8",
    }
    assert all(failure.id in failure.detail for failure in corpus.failures)


def test_a_transcript_that_a_manifest_overrides_is_listed_only_if_it_is_needed(tmp_path):
    files = {
        "metadata.csv": "a|one\nb|\n",
        "wavs/a.wav": None,
        "wavs/b.wav": None,
        "wavs/a.txt": "1",
        "wavs/b.txt": "2",
    }
    assert causes(read(tmp_path, files)) == {"wavs/b.txt": "not used"}


@pytest.mark.parametrize("source", [".", "corpus.7z"])
def test_an_archive_of_another_kind_must_be_unpacked(tmp_path, source):
    with pytest.raises(CorpusError, match=r"corpus\.7z is an archive.*unpack it"):
        read(tmp_path, {"corpus.7z": b"7z"}, source)


def test_a_list_of_paths_keeps_its_order_and_ids_as_it_grows(tmp_path):
    files = dict.fromkeys(["ann/1.wav", "ann/2.wav", "ann/3.wav", "far/bob/wavs/1.wav", "lj/wavs/n.wav"])
    write(tmp_path, files | {"ann/1.txt": "one", "lj/metadata.csv": "n|text"})
    listed = [tmp_path / "ann/2.wav", str(tmp_path / "ann/1.wav")]
    assert list(column(read_corpus(listed), "text").items()) == [("ann/2", None), ("ann/1", "one")]
    more = [
        tmp_path / name for name in ("far/bob/wavs", "lj/metadata.csv", "ann/1.wav", "far/bob/wavs/1.wav", "x/0.wav")
    ]
    corpus = read_corpus(iter(listed + more))
    speakers = [("ann/2", "ann"), ("ann/1", "ann"), ("bob/wavs/1", "bob"), ("n", "lj"), ("x/0", "x")]
    assert (list(column(corpus, "speaker").items()), corpus.root, corpus.failures) == (speakers, tmp_path, [])


def test_listed_paths_that_share_an_id_put_their_place_first(tmp_path):
    write(tmp_path, {"x/ann/1.wav": None, "y/ann/1.wav": None})
    assert list(paths(read_corpus([tmp_path / "x/ann/1.wav", tmp_path / "y/ann"]))) == ["x/ann/1", "y/ann/1"]


@pytest.mark.parametrize(("source", "message"), [([], "empty"), ([0.5], "list of paths"), (["nowhere"], "not exist")])
def test_lists_that_are_not_of_paths(source, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(source)
