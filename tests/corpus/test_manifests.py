import csv
import gzip
import io
import json

import pytest
from corpora import causes, column, paths, read, spans

from melmill.corpus import text
from melmill.errors import CorpusError

ROWS = [
    ["id", "path", "text", "speaker", "start", "end", "channel", "mood"],
    ["007", "wavs/a.wav", 'Héllo, "you";\nagain\tand again', "01", "0.5", "1.25", "1", "calm"],
    ["008", "wavs/b.wav", "plain", "02", "", "", "", ""],
]


def table(rows=ROWS, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(delimiter="\t"),
        table(quoting=csv.QUOTE_ALL, lineterminator="\r"),
        "sep=;\n" + table(delimiter=";").replace("0.5", "0,5").replace("1.25", "1,250"),
        "\ufeffAudio\n,,\n" + table() + "\n,,,,,,,\n" + table(ROWS[:1]),
        table([["ID", "File Path", "Transcript", "speaker_id", "Start (s)", "end_time", "Channel", "mood"], *ROWS[1:]]),
        table([[*row, ""] for row in ROWS]).replace("wavs/", ".\\wavs\\").replace("0.5", "00:00:00.500"),
        table().replace("start,end", "start_ms,end_ms").replace("0.5,1.25", "500,1250"),
        "".join(json.dumps(dict(zip(ROWS[0], [*row[:-1], row[-1] or None], strict=True))) + "\n" for row in ROWS[1:]),
    ],
)
@pytest.mark.parametrize("source", [".", "any.csv"])
def test_one_table_however_it_is_saved(tmp_path, content, source):
    name = "any.jsonl" if content.startswith("{") else "any.csv"
    corpus = read(tmp_path, {name: content, "wavs/a.wav": None, "wavs/b.wav": None}, source.replace("any.csv", name))
    assert [(c.id, c.text, c.speaker, c.start, c.end, c.channel, c.extra) for c in corpus.clips] == [
        ("007", ROWS[1][2], "01", 0.5, 1.25, 1, {"mood": "calm"}),
        ("008", "plain", "02", None, None, None, {"mood": None}),
    ]
    assert (paths(corpus), corpus.failures) == ({"007": "wavs/a.wav", "008": "wavs/b.wav"}, [])


def test_bad_rows_name_their_line_and_spare_the_rest(tmp_path):
    lines = [
        "path,text,start,channel",
        'a.wav,"never closed,,',
        "b.wav,fine,,",
        'c.wav,closed",,',
        "d.wav,one, too many,,1",
        "e.wav,short",
        "f.wav,x,soon,",
        'g.wav,x,"1,234",',
        "h.wav,x,,loud",
        ",no audio,,",
        "ftp://host/i.wav,x,,",
        "b.wav,again,,",
    ]
    corpus = read(tmp_path, {"m.csv": "\n".join(lines)}, "m.csv")
    assert column(corpus, "text") == {"b": "fine", "c": 'closed"'}
    assert causes(corpus) == {
        **{f"m.csv:{line}": "malformed row" for line in (2, 5, 6, 10)},
        "m.csv:7": "bad time",
        "m.csv:8": "bad time",
        "m.csv:9": "bad channel",
        "m.csv:11": "remote audio",
        "m.csv:12": "duplicate id",
    }
    assert all(f"m.csv, line {failure.id[6:]}:" in failure.detail for failure in corpus.failures)


def test_a_tsv_written_without_quoting_keeps_its_quotes(tmp_path):
    corpus = read(tmp_path, {"m.tsv": 'path\ttext\na.wav\t"Yes," he said\nb.wav\t"No."\n'}, "m.tsv")
    assert column(corpus, "text") == {"a": '"Yes," he said', "b": '"No."'}


def test_nemo_durations_cut_only_with_an_offset(tmp_path):
    rows = [
        {"audio_filepath": f"{tmp_path}/audio/a.wav", "duration": 1.9, "text": "whole"},
        {"audio_filepath": "../audio/b.wav", "offset": 0.1, "duration": 0.2, "text": "part"},
        {"audio_filepath": "../audio/b.wav", "offset": 0, "duration": 0.1},
        {"audio_filepath": "../audio/b.wav", "offset": 3, "duration": None},
    ]
    corpus = read(tmp_path, {"lists/asr.json": rows, "audio/a.wav": None, "audio/b.wav": None})
    assert spans(corpus) == {
        "audio/a": (None, None),
        "audio/b_00000100-00000300": (0.1, 0.3),
        "audio/b_00000000-00000100": (0, 0.1),
        "audio/b_00003000-end": (3, None),
    }
    assert (corpus.clips[0].extra, corpus.failures) == ({"duration": 1.9}, [])
    assert spans(read(tmp_path, {}, "lists/asr.json")) == spans(corpus)


def test_json_values_and_bad_lines(tmp_path):
    lines = [
        '{"id": 7, "audio": {"path": "a.wav", "bytes": null}, "speaker": 0, "tags": [1, {"x": true}], "snr": NaN}',
        '{"id": "cut", "audio": "b.w',
        "[1]",
        '{"id": "both", "audio": "c.wav", "text": ["x", "y"]}',
        '{"audio": "d.wav", "text": "\\ud800"}',
        "[" * 100_000,
    ]
    corpus = read(tmp_path, {"m.jsonl.gz": gzip.compress("\n".join(lines).encode())}, "m.jsonl.gz")
    assert [(c.id, c.speaker, c.extra) for c in corpus.clips] == [("7", "0", {"tags": [1, {"x": True}], "snr": None})]
    assert causes(corpus) == dict.fromkeys(["both", *(f"m.jsonl.gz:{n}" for n in (2, 3, 5, 6))], "malformed row")


def test_a_json_array_and_a_list_of_paths(tmp_path):
    files = {"m.json": json.dumps([{"wav": "x/a.wav"}], indent=2), "m.txt": "x/a.wav\n"}
    assert paths(read(tmp_path, files, "m.json")) == paths(read(tmp_path, files, "m.txt")) == {"x/a": "x/a.wav"}


def test_json_column_by_column_as_pandas_writes_it(tmp_path):
    whole = {"path": {"0": "a.wav", "1": "b.wav"}, "text": {"0": "one", "1": "two"}}
    assert column(read(tmp_path, {"m.json": [whole]}, "m.json"), "text") == {"a": "one", "b": "two"}


def test_ids_from_paths_tell_extensions_and_channels_apart(tmp_path):
    corpus = read(tmp_path, {"m.csv": "path,channel\na.wav,\na.flac,\nb.wav,A\nb.wav,1.0\nc.wav,1\n"}, "m.csv")
    assert column(corpus, "channel") == {"a.wav": None, "a.flac": None, "b_ch0": 0, "b_ch1": 1, "c": 1}


def test_names_without_folder_or_extension(tmp_path):
    corpus = read(tmp_path, {"transcripts.csv": "id,text\n007,hello\n", "audio/007.flac": None})
    assert (paths(corpus), column(corpus, "text")) == ({"007": "audio/007.flac"}, {"007": "hello"})


def test_audiofolder_splits(tmp_path):
    files = {
        "train/metadata.csv": "path,file_name,transcription\n/old/0.wav,0.wav,one\n",
        "test/metadata.jsonl": [{"file_name": "0.wav", "transcription": "two"}],
    }
    corpus = read(tmp_path, files | {"train/0.wav": None, "test/0.wav": None})
    assert [(clip.id, clip.text, clip.extra) for clip in corpus.clips] == [
        ("test/0", "two", {"split": "test"}),
        ("train/0", "one", {"path": "/old/0.wav", "split": "train"}),
    ]


def test_manifests_side_by_side_are_joined_unless_they_overlap(tmp_path):
    files = {"train.csv": "id,path\n0,a.wav\n", "test.csv": "id,path\n0,b.wav\n", "a.wav": None, "b.wav": None}
    assert paths(read(tmp_path, files)) == {"test/0": "b.wav", "train/0": "a.wav"}
    with pytest.raises(CorpusError, match=r"all\.csv and .*test\.csv both list .*b\.wav; give the manifest you want"):
        read(tmp_path, {"all.csv": "path,text\na.wav,x\nb.wav,y\n"})


def test_audio_left_out_is_listed_unless_the_manifest_is_the_source(tmp_path):
    (tmp_path / "alias").symlink_to("audio")
    files = dict.fromkeys(["audio/a.wav", "audio/b.wav", "noise/n.wav"]) | {"lists/train.csv": "path\n../alias/a.wav\n"}
    corpus = read(tmp_path, files)
    assert (list(paths(corpus)), causes(corpus)) == (["alias/a", "noise/n"], {"audio/b.wav": "not in the manifest"})
    assert read(tmp_path, {}, "lists/train.csv").failures == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", "path,text,text\na.wav,x,y\n", "line 1: two columns are called 'text'"),
        ("m.csv", "cat,hello\n", "no column that names the audio"),
        ("m.csv", "path\na.wav\n".encode("utf-16-le"), "save the file as UTF-8"),
        ("m.json", '[{"path": "a.wav"},,]', "not valid JSON"),
        ("m.jsonl.gz", gzip.compress(b'{"path": "a.wav"}\n', mtime=0)[:-9], "unreadable"),
    ],
)
def test_manifests_that_cannot_be_read(tmp_path, name, content, message):
    with pytest.raises(CorpusError, match=message):
        read(tmp_path, {name: content}, name)


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_only_what_is_held_at_once_has_a_limit(tmp_path, monkeypatch, suffix, pack):
    monkeypatch.setattr(text, "LARGEST", 20_000)
    names = [f"{n}.wav" for n in range(4000)]
    files = {"m.txt": "\n".join(names), "m.json": json.dumps(names, indent=1), "m.csv": "path\n" + "a" * 300_000}
    files = {name + suffix: pack(content.encode()) for name, content in files.items()}
    assert len(read(tmp_path, files, "m.txt" + suffix).clips) == 4000
    for name in ("m.json", "m.csv"):
        with pytest.raises(CorpusError, match="too large"):
            read(tmp_path, {}, name + suffix)
