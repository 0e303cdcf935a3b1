"""A packed corpus gives what it gives unpacked."""

import gzip
import io
import json
import os
import random
import shutil
import tarfile
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pytest
import soundfile
from corpora import causes, column, write
from packing import built, count_passes, members_of, pack, sound
from support import EXAMPLES, contents, files, noise, run, write_audio

import melmill
from melmill.building import cutting, processes
from melmill.corpus.source import read_corpus
from melmill.errors import CorpusError
from melmill.export import export
from melmill.locations import archive, known, window

SPEECH = {f"{who}/{n}.wav": sound(10 * at + n) for at, who in enumerate(("ann", "bob")) for n in range(6)}
SPEECH |= {name[:-3] + "txt": f"Words of {name[:-4]}." for name in SPEECH}
IDS = sorted(name[:-4] for name in SPEECH if name.endswith(".wav"))
CUES = "1\n00:00:01,000 --> 00:00:02,000\nHello there.\n"
LAYOUTS = {
    "LJSpeech": {"metadata.csv": "a|One.|One.\nb|2|Two.\n", "wavs/a.wav": None, "wavs/b.wav": None},
    "LibriSpeech": {"dev-clean/84/12/84-12.trans.txt": "84-12-0000 GO\n", "dev-clean/84/12/84-12-0000.flac": None},
    "Common Voice": {"en/train.tsv": "client_id\tpath\tsentence\nx\ta.mp3\tHi.\n", "en/clips/a.mp3": None},
    "Kaldi": {"data/wav.scp": "u wav/a.wav\n", "data/text": "u hi\n", "data/utt2spk": "u ann\n", "wav/a.wav": None},
    "VCTK": {"wav48/p225/p225_001.wav": None, "txt/p225/p225_001.txt": "Please."},
    "gzipped": {"m.jsonl.gz": gzip.compress(b'{"audio_filepath": "a.wav", "text": "Hi."}'), "x/a.wav": None},
    "subtitles": {"talk.mp4": None, "talk.srt": CUES, "lost.txt": "Stray."},
    "speakers": {"train/ann/1.wav": None, "test/Joy/1.wav": None, "test/bob/1.wav": None, "a.wav": None},
}


@pytest.fixture
def passes(monkeypatch, tmp_path):
    return count_passes(monkeypatch, tmp_path / "passes")


def shuffled(members):
    return random.Random(0).sample(sorted(members.items()), len(members))


def said(corpus):
    return [(clip.id, clip.speaker, clip.text, clip.start, clip.extra) for clip in corpus.clips], causes(corpus)


@pytest.mark.parametrize("name", ["corpus.tar", "corpus.tar.gz", "corpus.zip"])
@pytest.mark.parametrize("lead", ["", "./", "corpus/"])
def test_every_layout_is_read_as_if_unpacked(tmp_path, name, lead):
    for layout, members in LAYOUTS.items():
        expected = said(read_corpus(write(tmp_path / layout / "loose/corpus", members)))
        packed = pack(tmp_path / layout / "packed" / name, {lead + member: data for member, data in members.items()})
        assert said(read_corpus(packed)) == expected and expected[0]


@pytest.mark.parametrize("name", ["c.tar", "c.tgz", "c.tar.bz2", "c.tar.xz", "c.tar.zst", "c.zip"])
def test_values_equal_those_of_the_unpacked_corpus(tmp_path, name):
    if name.endswith("zst"):
        (tmp_path / name).write_bytes(pa.compress(pack(tmp_path / "x.tar", SPEECH).read_bytes(), "zstd"))
    else:
        pack(tmp_path / name, shuffled(SPEECH))
    clips = built(tmp_path / name, tmp_path / "store", jobs=3)
    assert list(clips) == IDS
    for id, clip in clips.items():
        assert clip["audio"][1] == soundfile.read(io.BytesIO(SPEECH[id + ".wav"]), dtype="float32")[0].tobytes()
        assert (clip["speaker"], clip["text"]) == (id[:3], SPEECH[id + ".txt"])


def test_a_member_is_loaded_as_it_is_now(tmp_path):
    for seed in (1, 2):
        assert len(melmill.load(pack(tmp_path / "c.zip", {"a.wav": sound(seed)}) / "a.wav")[0]) == 1600 + seed


def test_textgrids_are_read_from_a_compressed_tar_and_not_on_a_rerun(tmp_path, passes):
    packed = pack(tmp_path / "speech.tar.gz", shuffled(members_of(EXAMPLES / "speech")), compresslevel=1)
    expected = built(EXAMPLES / "speech", tmp_path / "loose", "alignment")
    assert built(packed, tmp_path / "store", "alignment") == expected
    assert passes() == ["list speech.tar.gz", "read speech.tar.gz"]
    before = files(tmp_path / "store")
    assert built(packed, tmp_path / "store", "alignment") == expected
    assert passes() == [] and files(tmp_path / "store") == before


def shards(folder, suffix=".tar.gz"):
    for number, who in enumerate(("ann", "bob")):
        pack(folder / f"shard-{number}{suffix}", shuffled({n: d for n, d in SPEECH.items() if n.startswith(who)}))
    return folder


@pytest.mark.parametrize("way", ["threads", "processes", "dask", "shards"])
def test_a_compressed_tar_is_read_in_one_pass_by_any_workers(tmp_path, passes, monkeypatch, way):
    source, store = shards(tmp_path / "in"), tmp_path / "store"
    if way == "dask":
        from distributed import Client

        with Client(processes=False, n_workers=2, threads_per_worker=2, dashboard_address=None) as client:
            melmill.build(source, store, "audio", scheduler=client)
    elif way == "shards":
        for number in range(3):
            melmill.build(source, store, "audio", shard=(number, 3), jobs=2)
    else:
        monkeypatch.setattr(processes, "FEWEST_FILES", 1 if way == "processes" else 500)
        melmill.build(source, store, "audio", jobs=2 if way == "processes" else 5)
    assert passes() == [f"{what} shard-{number}.tar.gz" for what in ("list", "read") for number in (0, 1)]
    assert contents(store) == built(write(tmp_path / "loose", SPEECH), tmp_path / "other")


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".zip"])
def test_a_changed_shard_costs_only_its_changed_members(tmp_path, passes, suffix):
    source, store = shards(tmp_path / "in", suffix), tmp_path / "store"
    built(source, store)
    passes()
    assert melmill.build(source, store, "audio").computed == {"audio": 0} and passes() == []
    changed = {name: data for name, data in SPEECH.items() if name.startswith("bob")} | {"bob/2.wav": sound(99)}
    pack(source / f"shard-1{suffix}", changed)
    assert melmill.build(source, store, "audio").computed == {"audio": 1}
    assert {line.split()[1] for line in passes()} == {f"shard-1{suffix}"}
    assert contents(store) == built(write(tmp_path / "loose", SPEECH | changed), tmp_path / "other")
    shutil.rmtree(source)
    pack(source / f"all-0{suffix}", SPEECH | changed)
    assert melmill.build(source, store, "audio").computed == {"audio": 0}
    assert len(list((store / "listings").iterdir())) == 1


def test_a_damaged_listing_is_made_again(tmp_path):
    source, store = shards(tmp_path / "in"), tmp_path / "store"
    before = built(source, store)
    for path, size in zip((store / "listings").iterdir(), (0, None), strict=True):
        path.write_bytes(path.read_bytes().replace(b"Words", b"Worms")[:size])
    assert built(source, store) == before


def test_webdataset_samples(tmp_path):
    notes = json.dumps({"id": "x", "wav": "far/away/k1.mp3", "text": "One.", "speaker": "S1", "dnsmos": 3.1})
    pack(tmp_path / "train-000000.tar", {"k1.mp3": None, "k1.json": notes, "k2.mic.flac": None, "k2.txt": "Two."})
    more = {"k3.wav": None, "k3.cls": "7", "k3.json": '{"age": 30}', "k4.a.wav": None, "k4.b.wav": None, "k4.txt": "4"}
    pack(tmp_path / "test-000000.tar", more)
    corpus = read_corpus(tmp_path)
    assert column(corpus, "text") == {"k1": "One.", "k2": "Two.", "k3": None, "k4.a": "4", "k4.b": "4"}
    extra = column(corpus, "extra")
    assert (extra["k1"], extra["k3"]) == ({"split": "train", "dnsmos": 3.1}, {"split": "test", "cls": 7, "age": 30})
    assert column(corpus, "speaker")["k1"] == "S1" and not corpus.failures
    assert column(corpus, "path")["k1"] == f"{tmp_path}/train-000000.tar/k1.mp3"
    assert said(read_corpus(sorted(tmp_path.glob("*.tar"), reverse=True))) == said(corpus)


def test_the_fields_of_samples_may_have_longer_names(tmp_path):
    members = {"a.audio.wav": None, "a.transcript.txt": "One.", "a.meta.json": '{"speaker": "S1"}'}
    members |= {"b.flac": None, "b.text": "Two.", "c.one.wav": None, "c.two.txt": "Of another take."}
    corpus = read_corpus(pack(tmp_path / "x-0.tar", members))
    assert column(corpus, "text") == {"a": "One.", "b": "Two.", "c.one": None} and corpus.clips[0].speaker == "S1"


def test_a_series_of_shards_is_named_as_webdataset_does(tmp_path):
    for number in range(8, 12):
        pack(tmp_path / f"x-{number:03}.tar", {f"k{number}.wav": None})
    assert list(column(read_corpus(tmp_path / "x-{009..010}.tar"), "id")) == ["k9", "k10"]
    for name, words in {"x-{011..012}.tar": "x-012.tar does not exist", "*.tar": "give the folder"}.items():
        with pytest.raises(CorpusError, match=words):
            read_corpus(tmp_path / name)


def test_common_voice_as_the_hub_has_it(tmp_path):
    rows = {split: f"x\tcommon_voice_{split}.mp3\tOf {split}.\n" for split in ("train", "dev")}
    for split, lines in (rows | {"validated": "".join(rows.values())}).items():
        write(tmp_path, {f"transcript/en/{split}.tsv": "client_id\tpath\tsentence\n" + lines})
    for split in rows:
        pack(tmp_path / f"audio/en/{split}/en_{split}_0.tar", {f"en_{split}_0/common_voice_{split}.mp3": None})
    corpus = read_corpus(tmp_path)
    assert [(clip.text, clip.extra["split"]) for clip in corpus.clips] == [(f"Of {split}.", split) for split in rows]
    assert all("_0.tar/" in clip.path for clip in corpus.clips) and not corpus.failures


def test_archives_complete_the_files_beside_them(tmp_path):
    pack(tmp_path / "wavs.zip", {"a.wav": None, "b.wav": None})
    corpus = read_corpus(write(tmp_path, {"metadata.csv": "a|One.\nb|Two.\n"}))
    assert column(corpus, "path") == {name: f"{tmp_path}/wavs.zip/{name}.wav" for name in "ab"}


def test_a_manifest_may_name_members(tmp_path):
    pack(tmp_path / "far/c.tar.gz", SPEECH)
    write(tmp_path, {"m/list.csv": "id,path,text\nx,../far/c.tar.gz/bob/1.wav,Hi.\ny,../far/c.tar.gz/no.wav,No.\n"})
    summary = melmill.build(tmp_path / "m/list.csv", tmp_path / "store", "audio")
    assert (summary.clips, [(each.id, each.cause) for each in summary.failed]) == (1, [("y", "missing file")])


def test_archives_whose_names_clash_are_folders(tmp_path):
    for number, who in enumerate(("ann", "bob")):
        pack(tmp_path / f"{who}.tar", {"1.wav": sound(number), "1.txt": who})
    pack(tmp_path / "ann.zip", {"1.wav": sound(0)})
    corpus = read_corpus(tmp_path)
    assert said(corpus)[0] == [("ann/1", "ann", "ann", None, None), ("bob/1", "bob", "bob", None, None)]
    assert causes(corpus) == {"ann.zip": "not used"}


@pytest.mark.parametrize("place", ["", "renamed/"])
@pytest.mark.parametrize("name", ["c.tar", "c.tar.gz", "c.zip"])
def test_an_unpacked_copy_is_read_in_place_of_its_archive(tmp_path, name, place):
    pack(tmp_path / name, SPEECH)
    corpus = read_corpus(write(tmp_path, {place + name: data for name, data in SPEECH.items() if "bob/5" not in name}))
    assert [clip.path for clip in corpus.clips] == [f"{tmp_path}/{place}{id}.wav" for id in IDS[:-1]]
    assert causes(corpus) == {name: "not used"}


def test_a_long_archive_is_not_read_through_to_find_that_it_has_been_unpacked(tmp_path):
    members = {f"{n}.wav": sound(n) for n in range(40)}
    corpus = read_corpus(write(pack(tmp_path / "c.tar.gz", members).parent, members))
    assert causes(corpus) == {"c.tar.gz": "not used"} and known.container(f"{tmp_path}/c.tar.gz").listed is None


@pytest.mark.parametrize("name", ["c.tar.gz", "c.zip"])
def test_an_unpacking_that_was_stopped_is_a_failure(tmp_path, name):
    members = [(f"{n}.wav", sound(n)) for n in range(60)]
    corpus = read_corpus(write(pack(tmp_path / name, members).parent, dict(members[:40]) | {"d.tar.gz.part": "x"}))
    assert causes(corpus) == {name: "partly unpacked", "d.tar.gz.part": "not used"} and len(corpus.clips) == 40


def test_loose_recordings_lose_nothing_to_what_lies_beside_them(tmp_path):
    pack(tmp_path / "lj.tar", {"metadata.csv": "n|New.\n", "wavs/n.wav": None})
    pack(tmp_path / "more.tar", SPEECH)
    pack(tmp_path / "notes.zip", {"word/document.xml": "<a/>", "own.srt": CUES})
    corpus = read_corpus(write(tmp_path, {"own.wav": None, "ann/0.flac": None, "model.pth.tar": b"\x80\2" * 999}))
    assert sorted(column(corpus, "id")) == sorted([*IDS, "n", "own"])
    assert column(corpus, "path")["ann/0"] == f"{tmp_path}/ann/0.flac"
    assert causes(corpus) == dict.fromkeys(["notes.zip", "model.pth.tar", "more.tar:copies"], "not used")


def test_messages_name_members_where_they_are(tmp_path):
    pack(tmp_path / "c.tar", {"a b.wav": None, "a b.txt": b"\xff", "c.wav": None})
    assert f"{tmp_path}/c.tar/a b.txt, line 1" in read_corpus(tmp_path).failures[0].detail


def link(name, target, kind):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    return member, b""


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_odd_members_of_a_tar(tmp_path, form):
    secret, long = write_audio(tmp_path / "secret.wav", noise(800)), "ü" * 120
    members = [("a.wav", sound(1)), ("a.wav", sound(2)), ("/abs/b.wav", sound(3)), ("../up.wav", sound(4))]
    members += [("__MACOSX/c.wav", "x"), ("._a.wav", "x"), ("caf\udce9.wav", sound(5)), (f"{long}/d.wav", sound(6))]
    members += [link("hard.wav", "a.wav", tarfile.LNKTYPE), link("abs/soft.wav", "../a.wav", tarfile.SYMTYPE)]
    members += [link("out.wav", str(secret), tarfile.SYMTYPE), link("pipe.wav", "", tarfile.FIFOTYPE), ("bad.wav", "x")]
    members += [("store/melmill-format-2", ""), ("store/e.wav", "x")]
    summary = melmill.build(pack(tmp_path / "in/c.tgz", members, format=form), tmp_path / "store", "audio")
    lengths = {clip["id"]: len(clip["audio"]) - 1600 for clip in melmill.open(tmp_path / "store")}
    assert lengths == {"a": 2, "hard": 2, "abs/soft": 2, "abs/b": 3, "caf\\xe9": 5, f"{long}/d": 6}
    failed = {each.id: each.cause for each in summary.failed}
    assert failed == {"bad": "not audio", "out": "unreadable", "c.tgz:../up.wav": "unusable name"}
    assert [each.id for each in summary.skipped] == ["c.tgz:a.wav"] and os.listdir(tmp_path / "in") == ["c.tgz"]


def test_odd_members_of_a_zip(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    members = {"good.wav": sound(1), "cafXX.wav": sound(2), "flipped.wav": sound(3), "locked.wav": sound(4)}
    data = bytearray(pack(path := tmp_path / "c.zip", members, method=zipfile.ZIP_STORED).read_bytes())
    data[data.index(sound(3)) + 500] ^= 1
    data[data.rindex(b"PK\1\2") + 8] |= 1
    path.write_bytes(data.replace(b"cafXX", "café".encode()))
    failed = melmill.build(path, tmp_path / "store", "audio").failed
    assert melmill.open(tmp_path / "store").ids == ["café", "good"]
    assert [each.id for each in failed] == ["flipped", "locked"]
    assert "CRC" in failed[0].detail and "encrypted" in failed[1].detail


def test_names_in_a_zip_from_windows(tmp_path):
    chinese, stand_ins = "张三.wav", [zipfile.ZipInfo("JosX.wav"), zipfile.ZipInfo("YYYY.wav")]
    field = b"\1" + zlib.crc32(chinese.encode("gbk")).to_bytes(4, "little") + chinese.encode()
    stand_ins[1].extra = b"up" + len(field).to_bytes(2, "little") + field
    for entry in stand_ins:
        entry.create_system = 0
    data = pack(path := tmp_path / "c.zip", [(entry, b"") for entry in stand_ins]).read_bytes()
    path.write_bytes(data.replace(b"JosX", "José".encode("cp437")).replace(b"YYYY.wav", chinese.encode("gbk")))
    assert list(column(read_corpus(path), "id")) == ["José", "张三"]


def test_zeros_that_a_download_has_yet_to_fill_are_not_taken_for_silence(tmp_path):
    members = {f"{n}.wav": sound(n, 16000) for n in range(4)}
    whole = pack(path := tmp_path / "c.tar", members).read_bytes()
    start = whole.index(b"1.wav") + 9000
    for stop, kept in ((len(whole), ["0"]), (whole.index(b"3.wav") - 2000, ["0", "3"])):
        path.write_bytes(whole[:start] + bytes(stop - start) + whole[stop:])
        failed = melmill.build(path, store := tmp_path / f"store-{stop}", "audio").failed
        assert melmill.open(store).ids == kept and [each.id for each in failed] == ["1", "c.tar"]
    silent = pack(path, {"a.wav": bytes(2000)}).read_bytes()
    path.write_bytes(silent.ljust(1 << 16, b"\0"))  # as `tar -b 128` pads it
    assert not read_corpus(path).failures


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".zip"])
@pytest.mark.parametrize("kept", [0, 0.3])
def test_a_cut_archive_names_what_it_lost_and_keeps_its_values(tmp_path, suffix, kept):
    source, store = shards(tmp_path / "in", suffix), tmp_path / "store"
    before, whole = built(source, store), (shard := source / f"shard-1{suffix}").read_bytes()
    shard.write_bytes(whole[: int(kept * len(whole))])
    failed = {each.id: each for each in melmill.build(source, store, "audio").failed}
    assert failed.pop(shard.name).cause == ("cut off" if kept else "not an archive")
    assert failed and all(id.startswith("bob/") for id in failed) and contents(store) == before
    shard.write_bytes(whole)
    assert melmill.build(source, store, "audio").computed == {"audio": 0} and contents(store) == before


def test_the_whole_members_of_a_faulty_tar_are_built(tmp_path):
    whole = pack(path := tmp_path / "c.tar", {f"{n}.wav": sound(n) for n in range(3)}).read_bytes()
    second = whole.index(b"1.wav")
    for data, ids, message in [
        (whole[: second + 1000], ["0", "1"], "cut off within 1.wav"),
        (whole[:second], ["0"], "cut off after 0.wav"),
        (whole.replace(b"1.wav", b"1.wax"), ["0", "2"], "damaged after 0.wav"),
    ]:
        path.write_bytes(data)
        corpus = read_corpus(path)
        assert list(column(corpus, "id")) == ids and message in corpus.failures[0].detail
    path.write_bytes(whole + pack(tmp_path / "more.tar", {"3.wav": None}).read_bytes())
    assert list(column(read_corpus(path), "id")) == ["0", "1", "2", "3"]


def test_a_compressed_tar_whose_checksum_is_wrong_gives_nothing(tmp_path):
    data = bytearray(pack(path := tmp_path / "c.tar.gz", SPEECH, compresslevel=0).read_bytes())
    data[2000] ^= 1
    path.write_bytes(data)
    with pytest.raises(CorpusError, match=r"c\.tar\.gz is damaged"):
        read_corpus(path)


def test_an_archive_that_changes_during_a_build_is_not_mixed(tmp_path):
    source = shards(tmp_path / "in", ".tar")

    def repack(done, total):
        if not done:
            pack(source / "shard-1.tar", {name: sound(77) for name in SPEECH if name.startswith("bob")})

    summary = melmill.build(source, tmp_path / "store", "audio", progress=repack, jobs=1)
    assert {each.id: each.cause for each in summary.failed} == dict.fromkeys(IDS[6:], "file changed")


def test_archives_in_archives_are_read_two_deep(tmp_path, passes):
    inner = members_of(shards(tmp_path / "inner"), "wav/")
    deep = pack(tmp_path / "deep.zip", {"deeper.tar": pack(tmp_path / "x.tar", {"x.wav": sound(1)}).read_bytes()})
    outer = pack(tmp_path / "c.tar.gz", inner | {"deep.zip": deep.read_bytes()})
    (failure,) = melmill.build(outer, tmp_path / "store", "audio", jobs=3).failed
    assert failure.id == "deeper.tar" and "2 deep" in failure.detail
    assert melmill.open(tmp_path / "store").ids == [f"wav/{id}" for id in IDS]
    assert passes().count("read c.tar.gz") == 2  # to list those in it, and for the audio


def test_a_member_past_a_limit_is_refused_unread(tmp_path):
    def claiming(size):
        (member := tarfile.TarInfo("b.wav")).size = size
        return pack(tmp_path / "a.tar", {"a.wav": sound(1)}).read_bytes()[:4096] + member.tobuf()

    data = bytearray(pack(tmp_path / "a.zip", {"a.wav": sound(1), "b.wav": sound(2)}).read_bytes())
    data[data.rindex(b"PK\1\2") + 27] = 0x80  # 2 GiB
    for name, content, words in [
        ("c.tar", claiming(17 << 30), "over 16 GiB"),
        ("c.tar.gz", gzip.compress(claiming(2 << 30)), "100 times its packed size"),
        ("c.zip", bytes(data), "100 times its packed size"),
    ]:
        summary = melmill.build(write(tmp_path, {name: content}) / name, tmp_path / f"{name}-store", "audio")
        assert summary.clips == 1 and any(words in each.detail for each in summary.failed), name


@pytest.mark.parametrize(("name", "method"), [("c.tar", 0), ("c.tar.gz", 0), ("c.zip", 0), ("c.zip", 8)])
def test_long_members_are_not_held_whole_and_can_be_cut(tmp_path, monkeypatch, name, method):
    for module in (archive, cutting):
        monkeypatch.setattr(module, "IN_MEMORY", 1000)
    monkeypatch.setattr(window, "MOST_HELD", 1000)
    samples = np.concatenate([noise(32000), np.zeros(16000), noise(32000, 1)])
    write_audio(tmp_path / "c/a.flac", samples), write_audio(tmp_path / "c/b.ogg", samples)
    packed = pack(tmp_path / "in" / name, members_of(tmp_path / "c"), **({"method": method} if "zip" in name else {}))
    expected = built(tmp_path / "c", tmp_path / "loose", cut="silence:max_seconds=3")
    assert built(packed, tmp_path / "store", cut="silence:max_seconds=3") == expected and len(expected) == 4


def test_exports_and_reports_read_members_in_one_pass(tmp_path, passes):
    built(pack(tmp_path / "c.tar.gz", shuffled(SPEECH)), tmp_path / "store", "whisper")
    passes()
    export(melmill.open(tmp_path / "store"), tmp_path / "out", "ljspeech")
    assert passes() == ["read c.tar.gz"]
    expected = soundfile.read(io.BytesIO(SPEECH["bob/3.wav"]), dtype="int16")[0]
    assert np.array_equal(soundfile.read(tmp_path / "out/wavs/bob_3.wav", dtype="int16")[0], expected)
    assert run("report", tmp_path / "store", "-o", tmp_path / "r.html").exit_code == 0
    assert passes() == ["read c.tar.gz"] and '"lost":true' not in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("format", ["webdataset", "parquet"])
@pytest.mark.parametrize("feature", ["audio", "audio:dtype=int16"])
def test_exports_are_read_back(tmp_path, format, feature):
    source = write(tmp_path / "in", SPEECH | {"ann/v1.5_x.wav": sound(50)})
    first = built(source, tmp_path / "store", [feature, "whisper"])
    export(melmill.open(tmp_path / "store"), source / "out", format)
    again = built(source / "out", tmp_path / "again", [feature, "whisper"])
    assert {id: {name: again[id][name] for name in clip} for id, clip in first.items()} == first
    assert list(again) == list(first) == list(column(read_corpus(source), "id"))


def test_a_tar_under_another_name_is_no_clip(tmp_path):
    path = pack(tmp_path / "a.tar", {"a.mp3": sound(1, 16000, "MP3")}).rename(tmp_path / "a.bin")
    assert "it is an archive" in melmill.build(path, tmp_path / "store", "audio").failed[0].detail


@pytest.mark.parametrize(
    "more",
    [
        {".env": "KEY=hunter2"},
        {"links.txt": "https://me:hunter2@host.invalid/a.wav"},
        {"links.txt": "https://host.invalid/a.wav?X-Amz-Signature=hunter2"},
        {"links.txt.gz": gzip.compress(b"s3://me:hunter2@bucket/a.wav", compresslevel=0)},
    ],
)
def test_credentials_in_an_archive_do_not_reach_the_store(tmp_path, more):
    assert list(built(pack(tmp_path / "c.tgz", {"a.wav": sound(1)} | more), store := tmp_path / "store")) == ["a"]
    assert b"hunter2" not in b"".join(members_of(store).values())
