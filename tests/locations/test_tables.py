"""Audio in the rows of Parquet files, of saved datasets, and of what Python hands over."""

import io
import json

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from corpora import causes, column, write
from packing import built, count_passes, pack, sound
from support import contents, noise, run

import melmill
from melmill.building import processes
from melmill.corpus.source import read_corpus
from melmill.errors import CorpusError, MelmillError
from melmill.export import export

SOUNDS = [sound(n, format="FLAC") for n in range(8)]
SAMPLES = [soundfile.read(io.BytesIO(data), dtype="float32")[0] for data in SOUNDS]
STRUCTS = [{"bytes": data, "path": f"u{n}.flac"} for n, data in enumerate(SOUNDS)]
NAMES = [f"u{n}" for n in range(8)]


def parquet(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=3, **options)
    return path


def dataset(rows=slice(None)):
    """Made from Arrow, since encoding its audio would need torchcodec."""
    label = datasets.ClassLabel(names=["calm", "glad"])
    features = datasets.Features(audio=datasets.Audio(), text=datasets.Value("string"), mood=label)
    cells = {"audio": STRUCTS[rows], "text": NAMES[rows], "mood": ([0, 1] * 4)[rows]}
    return datasets.Dataset(pa.table(cells, features.arrow_schema), datasets.DatasetInfo(features=features))


def audio(clips):
    return [clip["audio"][1] for clip in clips.values()]


EXPECTED = [samples.tobytes() for samples in SAMPLES]
FORMS = {
    "struct": {"audio": STRUCTS},
    "binary": {"audio_bytes": pa.array(SOUNDS, pa.large_binary())},
    "decoded": {"audio": [{"array": each.tolist(), "sampling_rate": 16000} for each in SAMPLES]},
    "array": {"speech": [(each * 32768).astype(np.int16) for each in SAMPLES], "sr": [16000] * 8},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_embedded_audio(tmp_path, form):
    others = {"sentence": NAMES, "speaker_id": [1, 2] * 4, "snr": [0.5] * 8, "mel": [[[0.5]]] * 8}
    clips = built(parquet(tmp_path / "t.parquet", FORMS[form] | others), tmp_path / "store", jobs=3)
    assert audio(clips) == EXPECTED and list(clips) == (NAMES if form == "struct" else [f"t/{n}" for n in range(8)])
    last = clips.popitem()[1]
    assert (last["text"], last["speaker"], last["snr"], "mel" in last) == ("u7", "2", 0.5, False)


def test_a_repository_of_the_hub(tmp_path):
    for name, rows in {"train-00000-of-00002": slice(3), "train-00001-of-00002": slice(3, 6)}.items():
        dataset(rows).to_parquet(tmp_path / f"data/{name}.parquet")
    dataset(slice(6, 8)).to_parquet(tmp_path / "data/other-00000-of-00001.parquet")
    corpus = read_corpus(write(tmp_path, {"README.md": "# A dataset"}))
    extra = column(corpus, "extra")
    assert sorted(extra) == NAMES and not corpus.failures
    assert (extra["u5"], extra["u6"]) == ({"mood": "glad", "split": "train"}, {"mood": "calm", "split": "other"})


def test_saved_datasets(tmp_path):
    datasets.DatasetDict(train=dataset(slice(6)), test=dataset(slice(6, 8))).save_to_disk(tmp_path / "d", num_proc=None)
    datasets.load_from_disk(tmp_path / "d")["train"].with_format("arrow").map(lambda rows: rows, batched=True)
    assert list((tmp_path / "d/train").glob("cache-*.arrow"))
    summary = melmill.build(tmp_path / "d", tmp_path / "store", "audio")
    clips = dict(sorted(contents(tmp_path / "store").items()))
    assert audio(clips) == EXPECTED and not summary.failed and not summary.skipped
    assert [(clip["split"], clip["mood"]) for clip in clips.values()][5:7] == [("train", "glad"), ("test", "calm")]
    assert audio(built(tmp_path / "d/train", tmp_path / "train")) == EXPECTED[:6]


@pytest.mark.parametrize("files", [1, 500])
def test_a_row_group_is_read_once_and_not_on_a_rerun(tmp_path, monkeypatch, files):
    monkeypatch.setattr(processes, "FEWEST_FILES", files)
    passes, path = count_passes(monkeypatch, tmp_path / "log"), parquet(tmp_path / "t.parquet", FORMS["struct"])
    assert audio(built(path, tmp_path / "store", jobs=3)) == EXPECTED
    assert passes() == ["list t.parquet"] + ["read t.parquet"] * 3
    assert melmill.build(path, tmp_path / "store", "audio").computed == {"audio": 0} and passes() == []
    parquet(path, {"audio": [*STRUCTS[:0:-1], {"bytes": sound(50), "path": "u0.wav"}]})
    assert melmill.build(path, tmp_path / "store", "audio").computed == {"audio": 1}


def test_listing_reads_no_audio(tmp_path):
    data = bytearray(parquet(path := tmp_path / "t.parquet", FORMS["struct"]).read_bytes())
    for group in range(3):
        chunk = pq.read_metadata(path).row_group(group).column(0)
        data[chunk.dictionary_page_offset : chunk.dictionary_page_offset + 30] = b"\xff" * 30
    path.write_bytes(data)
    assert list(column(read_corpus(path), "id")) == NAMES


def test_rows_may_name_files_and_bad_ones_fail_alone(tmp_path):
    cells = [STRUCTS[0], {"bytes": None, "path": "w/a.flac"}, None, {"bytes": b"junk", "path": "b.wav"}, STRUCTS[2]]
    parquet(write(tmp_path / "in", {"w/a.flac": SOUNDS[1]}) / "t.parquet", {"audio": cells, "text": list("abcde")})
    failed = melmill.build(tmp_path / "in", tmp_path / "store", "audio").failed
    assert {each.id: each.cause for each in failed} == {"t/2": "malformed row", "b": "not audio"}
    clips = contents(tmp_path / "store")
    assert audio(clips) == EXPECTED[:3] and list(clips) == ["u0", "w/a", "u2"]


def test_columns_that_only_look_like_ids_or_times(tmp_path):
    lengths = np.array([len(each) / 16000 for each in SAMPLES])
    more = {"id": [1, 2] * 4, "path": ["/far/x.wav"] * 8, "begin_time": [60.0] * 8, "end_time": 60 + lengths}
    clips = built(parquet(tmp_path / "t.parquet", FORMS["struct"] | more | {"channel": ["B"] * 8}), tmp_path / "store")
    assert list(clips) == NAMES and audio(clips) == EXPECTED
    assert (clips["u1"]["source_id"], clips["u1"]["source_begin_time"]) == (2, 60)


def test_two_columns_of_audio_must_be_chosen_between(tmp_path):
    path = parquet(tmp_path / "t.parquet", {"noisy": STRUCTS[::-1], "clean": STRUCTS})
    with pytest.raises(CorpusError, match="any of noisy, clean"):
        read_corpus(path)
    assert audio(built(path, tmp_path / "store", columns="-,path")) == EXPECTED


def test_a_table_beside_its_recordings_in_an_archive_or_cut(tmp_path):
    whole = parquet(tmp_path / "a/t.parquet", FORMS["struct"]).read_bytes()
    corpus = read_corpus(write(tmp_path / "a", {f"ann/{each['path']}": each["bytes"] for each in STRUCTS}))
    assert len(corpus.clips) == 8 and causes(corpus) == {"t.parquet": "not used"}
    assert audio(built(pack(tmp_path / "b.zip", {"t.parquet": whole}), tmp_path / "zipped")) == EXPECTED
    before = built(write(tmp_path / "c", {"t.parquet": whole}), store := tmp_path / "store")
    failed = melmill.build(write(tmp_path / "c", {"t.parquet": whole[:-99]}), store, "audio").failed
    assert [(each.id, each.cause) for each in failed] == [("t.parquet", "cut off")] and contents(store) == before


def test_datasets_from_python(tmp_path):
    clips = built(dataset(), store := tmp_path / "store", jobs=2)
    assert audio(clips) == EXPECTED and list(clips) == NAMES and clips["u1"]["mood"] == "glad"
    for other in (dataset().shuffle(seed=0), dataset().to_iterable_dataset(), dataset().with_format("numpy")):
        assert melmill.build(other, store, "audio").computed == {"audio": 0} and contents(store) == clips
    some = dataset().filter(lambda mood: mood == 1, input_columns="mood")
    clips = built(datasets.DatasetDict(test=some, train=dataset().select([2])), tmp_path / "some")
    assert audio(clips) == [*EXPECTED[1::2], EXPECTED[2]] and clips["u7"]["split"] == "test"


def records():
    yield {"id": "bytes", "audio": SOUNDS[0], "text": "Hi.", "score": np.float32(0.5), "mel": np.ones((2, 2))}
    yield {"id": "array", "audio": SAMPLES[1].astype(float), "sampling_rate": 16000, "speaker": "ann"}
    yield {"audio": {"array": np.stack([SAMPLES[2]] * 2), "sampling_rate": 16000, "path": "/far/named.wav"}}
    yield {"id": "whole", "samples": (SAMPLES[3] * 32768).astype(np.int16), "sample_rate": 16000}
    yield SAMPLES[4], 16000
    yield {"id": "no rate", "audio": SAMPLES[5]}
    yield {"id": "no scale", "audio": [1, 2, 3], "sampling_rate": 16000}
    yield {"id": "nothing", "text": "Hi."}


def test_records_from_python(tmp_path):
    failed = melmill.build(records(), store := tmp_path / "store", "audio").failed
    for failure, words in zip(failed, ("`sampling_rate`", "int64", "no audio"), strict=True):
        assert words in failure.detail
    clips = contents(store)
    assert audio(clips) == EXPECTED[:5] and list(clips)[:4] == ["bytes", "array", "named", "whole"]
    assert (clips["bytes"]["score"], clips["bytes"]["text"], clips["array"]["speaker"]) == (0.5, "Hi.", "ann")
    assert melmill.build(list(records())[::-1], store, "audio").computed == {"audio": 0}
    export(melmill.open(store), tmp_path / "out", "webdataset")
    assert json.loads(run("info", store, "--json").stdout)["clips"] == 5


def test_clips_without_files_can_be_cut_but_not_cut_again(tmp_path):
    samples = np.concatenate([noise(32000), np.zeros(16000, np.float32), noise(32000, 1)])
    source = [{"id": "a", "audio": samples, "sampling_rate": 16000, "text": "Hi."}]
    assert len(built(source, tmp_path / "store", "whisper", cut="silence:max_seconds=3")) == 2
    assert run("report", tmp_path / "store", "-o", tmp_path / "r.html").exit_code == 0
    assert "has no file" in (tmp_path / "r.html").read_text()
    with pytest.raises(MelmillError, match="cluster cannot read"):
        melmill.build(source, tmp_path / "other", "audio", scheduler=object())


def test_samples_from_webdataset_and_rows_of_a_data_frame(tmp_path):
    import pandas as pd

    notes = {"id": "other", "speaker": "ann", "wav": "far/k.flac", "snr": 3.5}
    sample = {
        "__key__": "k",
        "__url__": "x-0.tar",
        "flac": SOUNDS[0],
        "txt": b"Hi.",
        "json": json.dumps(notes).encode(),
    }
    rows = datasets.Dataset.from_list([sample | {"txt": "Hi.", "json": notes}])
    frame = pd.DataFrame([{"id": "k", "audio": SOUNDS[0], "text": "Hi.", "speaker": "ann", "snr": 3.5}])
    for source in ([sample], rows, frame):
        (clip,) = read_corpus(source).clips
        assert (clip.id, clip.text, clip.speaker, clip.extra["snr"]) == ("k", "Hi.", "ann", 3.5)


def test_a_dictionary_of_columns():
    assert column(read_corpus({"audio": STRUCTS[:2], "text": ["One.", "Two."]}), "text") == {"u0": "One.", "u1": "Two."}
    with pytest.raises(CorpusError, match="single record in a list"):
        read_corpus({"audio": SAMPLES[0], "sampling_rate": 16000})


def test_absent_shards_are_named(tmp_path):
    parquet(tmp_path / "hub/data/train-00001-of-00003-3a5f.parquet", FORMS["struct"])
    (absent,) = read_corpus(tmp_path / "hub").failures
    assert absent.skipped and "train-*-of-00003 lacks 2 of" in absent.detail
    dataset().save_to_disk(tmp_path / "saved", num_shards=2)
    (tmp_path / "saved/data-00001-of-00002.arrow").unlink()
    assert causes(read_corpus(tmp_path / "saved")) == {"data-*-of-00002": "missing file"}
