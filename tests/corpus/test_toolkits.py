"""The tables of known corpora and toolkits, as their publishers describe them."""

import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from corpora import causes, column, paths, read, spans, write

from melmill.errors import CorpusError


@pytest.mark.parametrize(("lists", "audio"), [("en_us", "en_us/audio"), ("metadata/en_us", "en_us")])
def test_fleurs(tmp_path, lists, audio):
    files = {}
    for split, name in [("dev", "10010138729160973689"), ("train", "9")]:
        cells = ["1", f"{name}.wav", '"Say ""no"" 2 times."', "say no 2 times", "s a y | n o |", "104640", "MALE"]
        files |= {f"{lists}/{split}.tsv": "\t".join(cells) + "\n", f"{audio}/{split}/{name}.wav": None}
    corpus = read(tmp_path, files)
    assert list(paths(corpus).values()) == [f"{audio}/dev/10010138729160973689.wav", f"{audio}/train/9.wav"]
    assert [(c.speaker, c.text, c.extra["split"]) for c in corpus.clips] == [
        (None, "say no 2 times", split) for split in ("dev", "train")
    ]
    assert (corpus.kind, corpus.clips[0].extra["raw_text"], corpus.failures) == ("FLEURS", 'Say "no" 2 times.', [])


@pytest.mark.parametrize("indent", [None, 2])
def test_gigaspeech(tmp_path, indent):
    segments = [
        {
            "sid": "POD1_S0",
            "speaker": "N/A",
            "begin_time": 0.5,
            "end_time": 2,
            "text_tn": "HI <COMMA>",
            "subsets": ["{XL}"],
        },
        {"sid": "POD1_S1", "speaker": "N/A", "begin_time": 2, "end_time": 3.5, "text_tn": "BYE", "subsets": ["{DEV}"]},
    ]
    audio = {
        "title": "Mills",
        "aid": "POD1",
        "path": "audio/podcast/P0001/POD1.opus",
        "duration": 9,
        "segments": segments,
    }
    whole = {"dataset": "GigaSpeech", "language": "EN", "version": "v1.0.0", "audios": [audio]}
    corpus = read(tmp_path, {"GigaSpeech.json": json.dumps(whole, indent=indent), audio["path"]: None})
    assert (spans(corpus), corpus.failures) == ({"POD1_S0": (0.5, 2), "POD1_S1": (2, 3.5)}, [])
    assert [(c.speaker, c.text, c.extra["split"]) for c in corpus.clips] == [
        (None, "HI <COMMA>", "train"),
        (None, "BYE", "dev"),
    ]


def test_common_voice_spontaneous_speech(tmp_path):
    shared = "client_id\taudio_id\taudio_file\tduration_ms\tprompt_id\tprompt\t"
    files = {
        "ss-corpus-en.tsv": f"{shared}transcription\tsplit\nann\t1\ts-1.mp3\t900\t4\tWhy?\tWell [noise] so.\tdev\n",
        "ss-reported-audios-en.tsv": f"{shared}reason\tcomment\nreporter\t2\ts-2.mp3\t900\t4\tWhy?\tother\t\n",
    }
    corpus = read(tmp_path, files | {"audios/s-1.mp3": None, "audios/s-2.mp3": None})
    assert [(c.id, c.speaker, c.text, c.extra["split"]) for c in corpus.clips] == [
        ("s-1", "ann", "Well [noise] so.", "dev")
    ]
    assert causes(corpus) == {"audios/s-2.mp3": "not in the manifest", "ss-reported-audios-en.tsv": "not used"}


@pytest.mark.parametrize("name", ["file_name", "speech_file_name"])
def test_audiofolder_in_parquet(tmp_path, name):
    write(tmp_path, {"test/a.wav": None})
    columns = {"image_file_name": ["a.png"], name: ["a.wav"], "transcription": ["hello"], "snr": [1.5]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "test/metadata.parquet")
    assert [(clip.id, clip.text, clip.extra) for clip in read(tmp_path, {}).clips] == [
        ("test/a", "hello", {"image_file_name": "a.png", "snr": 1.5, "split": "test"})
    ]


def test_parquet_that_cannot_be_used_says_why(tmp_path):
    inside = pyarrow.table({"image": [{"bytes": b"GIF8", "path": "a.gif"}]})
    pyarrow.parquet.write_table(inside, tmp_path / "inside.parquet")
    for name, message in [("inside.parquet", "not audio"), ("cut.parquet", "cut off")]:
        with pytest.raises(CorpusError, match=message):
            read(tmp_path, {"cut.parquet": "PAR1"}, name)


def test_audiofolder_with_two_recordings_to_a_row_asks_which(tmp_path):
    with pytest.raises(CorpusError, match=r"any of noisy_file_name, clean_file_name could be the audio.*--columns"):
        read(tmp_path, {"metadata.csv": "noisy_file_name,clean_file_name\na.wav,b.wav\n", "a.wav": None})


@pytest.mark.parametrize("words", [{}, {"train.wrd": "A B\nCD\n"}, {"train.ltr": "A | B |\nC D |\n"}])
def test_fairseq(tmp_path, words):
    files = {"train.tsv": f"{tmp_path}/sound\nann/1.flac\t900\nbob/1.flac\t800\n", "sound/ann/1.flac": None}
    corpus = read(tmp_path, files | words, "train.tsv")
    assert paths(corpus) == {"sound/ann/1": "sound/ann/1.flac", "sound/bob/1": "sound/bob/1.flac"}
    assert [(c.speaker, c.text) for c in corpus.clips] == [
        ("ann", "A B" if words else None),
        ("bob", "CD" if words else None),
    ]
    with pytest.raises(CorpusError, match=r"train\.wrd has 1 lines"):
        read(tmp_path, {"train.wrd": "A B\n"}, "train.tsv")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s2t.tsv", "id\taudio\tn_frames\ttgt_text\tsrc_text\tspeaker\nu\twavs/a.wav\t9\tHallo\tHI THERE\tann\n"),
        ("deepspeech.csv", "wav_filename,wav_filesize,transcript\nwavs/a.wav,9,HI THERE\n"),
        ("data.list", '{"key": "u", "wav": "wavs/a.wav", "txt": "HI THERE"}\n'),
        ("speechbrain.json", '{"u": {"wav": "{data_root}/wavs/a.wav", "length": 2, "words": "HI THERE"}}'),
        ("speechbrain.csv", "ID,duration,wav,spk_id,wrd\nu,2,$data_root/wavs/a.wav,ann,HI THERE\n"),
        ("texts.json", '{"wavs/a.wav": "HI THERE"}'),
        ("named.csv", "name,Text (clean)\na,HI THERE\n"),
        ("own.csv", ",clip,utterance\n0,a.wav,HI THERE\n"),
    ],
)
def test_other_toolkits(tmp_path, name, content):
    corpus = read(tmp_path, {name: content, "wavs/a.wav": None})
    assert ([*paths(corpus).values()], corpus.clips[0].text, corpus.failures) == (["wavs/a.wav"], "HI THERE", [])


@pytest.mark.parametrize(
    "content",
    [
        "ID,duration,wav,start,stop\nu,2.0,a.wav,22050,66150\n",
        "ID,duration,wav,start,stop\nu,9.0,a.wav,22050,66150\n",
        "ID,duration,wav,start,stop\nu,2.0,a.wav,1000,3000\n",
        "ID,duration,wav,start,stop\nu,2.0,a.wav,1,3\n",
        "ID,duration_ms,wav,start,stop\nu,2000,a.wav,1,3\n",
        "id,wav,start_sample,end_sample\nu,a.wav,22050,66150\n",
        '{"u": {"wav": {"file": "a.wav", "start": 22050, "stop": 66150}}}',
    ],
)
def test_the_unit_of_a_start_and_an_end(tmp_path, content):
    soundfile.write(tmp_path / "a.wav", np.zeros(10), 22050)
    assert spans(read(tmp_path, {"m.csv": content}, "m.csv")) == {"u": (1, 3)}


def test_nemo_loads_no_more_than_the_duration_and_refuses_what_is_not_a_time(tmp_path):
    rows = [{"duration": 2}, {"duration": 0}, {"offset": float("nan")}, {"offset": 1, "duration": float("inf")}]
    corpus = read(
        tmp_path, {"m.jsonl": [{"audio_filepath": f"{n}.wav"} | row for n, row in enumerate(rows)]}, "m.jsonl"
    )
    assert column(corpus, "longest") == {"0": 2, "1": None}
    assert causes(corpus) == {"m.jsonl:3": "bad time", "m.jsonl:4": "bad time"}


def test_yt_dlps_notes_are_not_a_manifest(tmp_path):
    notes = '{"id": "x", "duration": 2, "channel": "Mill talk", "_filename": "Ep. 2 [x].webm", "start_time": 1.0}'
    assert spans(read(tmp_path, {"Ep. 2 [x].info.json": notes, "Ep. 2 [x].webm": None})) == {"Ep. 2 [x]": (None, None)}
