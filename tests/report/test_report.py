import base64
import io
import json
import os
import re
import shutil
from pathlib import Path

import av
import defects
import librosa
import numpy as np
import pytest
from msgspec.structs import replace
from support import EXAMPLES, files, run, tone, write_audio

import melmill
from melmill.report.overview import histogram
from melmill.report.wording import without_folders


def reported(store, *options):
    out = store.parent / "report.html"
    result = run("report", store, "-o", out, *options)
    assert result.exit_code == 0, result.stderr
    data = json.loads(re.search(r'id="data">(.*?)</script>', out.read_text(encoding="utf-8"))[1])
    return data | {"exhibits": dict(zip(data["clips"]["id"], data["exhibits"], strict=False))}


def unpacked(url):
    return io.BytesIO(base64.b64decode(url.partition(",")[2]))


def heard(exhibit):
    """The strongest frequency of the player's sound, and its seconds."""
    samples, rate = melmill.load(unpacked(exhibit["audio"]))
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples), len(samples) / rate


def brightness(exhibit):
    """The picture's pixels, with the lowest band first."""
    with av.open(unpacked(exhibit["picture"]["url"])) as container:
        return next(container.decode(video=0)).to_ndarray(format="gray")[::-1].astype(float)


def seen(exhibit):
    """The brightest frequency of the picture by its own axis, and the times at which that begins and ends."""
    picture, pixels = exhibit["picture"], brightness(exhibit)
    band = pixels.sum(1).argmax()
    hertz, heights = np.array(picture["ticks"]).T
    mel = np.interp((band + 0.5) / len(pixels), heights, librosa.hz_to_mel(hertz))
    lit = np.flatnonzero(pixels[band] > 0.85 * pixels[band].max())
    times = picture["start"] + (picture["end"] - picture["start"]) * (lit[[0, -1]] + 0.5) / pixels.shape[1]
    return librosa.mel_to_hz(mel), *times


@pytest.fixture
def corpus(tmp_path):
    return shutil.copytree(EXAMPLES / "speech", tmp_path / "corpus")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def test_the_overview_counts_the_corpus(corpus, store):
    (corpus / "john/empty.wav").touch()
    (corpus / "cori/empty.wav").touch()
    defects.copy(corpus / "john/001.flac", "copy.wav")
    seconds = {str(path): librosa.get_duration(path=path) for path in corpus.glob("*/[0c]*.[fw]*")}
    melmill.build(corpus, store, ["whisper", "pitch"])
    overview = reported(store)["overview"]
    assert (overview["clips"], overview["speakerCount"], overview["kinds"]) == (13, 3, {"duplicate": 1})
    assert overview["seconds"] == pytest.approx(sum(seconds.values()))
    john = sum(length for path, length in seconds.items() if "john" in path)
    assert overview["speakers"][0] == ["john", 5, round(john, 1), 1]
    assert [row[:4] for row in overview["formats"]] == [["flac", 22050, 1, 12], ["wav", 22050, 1, 1]]
    assert [sum(each["counts"]) for each in overview["histograms"]] == [13, 13, 13]
    assert [(group["cause"], group["count"]) for group in overview["failures"]] == [("empty", 2)]
    assert overview["features"][0]["settings"]["n_mels"] == "80"


def test_a_histogram_matches_numpy_and_one_long_clip_does_not_flatten_it():
    values = np.random.default_rng(0).uniform(1, 15, 1000)
    drawn = histogram("", "", np.r_[values, np.nan, 10_000])
    edges = (drawn["first"] + np.arange(len(drawn["counts"]))) * drawn["step"]
    assert drawn["beyond"] and drawn["counts"] == [*np.histogram(values, edges)[0], 1] and len(edges) > 12


def test_segments_channels_and_long_recordings_are_cut_rightly(tmp_path, store):
    quiet = np.zeros(16000, np.float32)
    left = np.r_[tone(16000 * 70, 300), quiet, tone(16000, 1000), quiet]
    write_audio(tmp_path / "corpus/talk.flac", np.stack([left, tone(len(left), 3000)], axis=1))
    rows = ["id,path,start,end,channel", "left,talk.flac,70,73,0", "right,talk.flac,70,72,1", "long,talk.flac,,,0"]
    (tmp_path / "corpus/clips.csv").write_text("\n".join(rows))
    melmill.build(tmp_path / "corpus/clips.csv", store, ["whisper"])
    exhibits = reported(store, "--clip", "left", "--clip", "right", "--clip", "long")["exhibits"]
    for id, (hertz, seconds, begins, ends) in {
        "left": (1000, 3, 1, 2),
        "right": (3000, 2, 0, 2),
        "long": (300, 30, 0, 30),
    }.items():
        assert heard(exhibits[id]) == (pytest.approx(hertz, abs=2), pytest.approx(seconds, abs=0.02))
        assert seen(exhibits[id]) == (
            pytest.approx(hertz, rel=0.06),
            *(pytest.approx(t, abs=0.03) for t in (begins, ends)),
        )


def test_the_channel_of_the_build_is_played(tmp_path, store):
    write_audio(tmp_path / "corpus/two.wav", np.stack([tone(16000, 500), tone(16000, 2000, amplitude=0.1)], axis=1))
    melmill.build(tmp_path / "corpus", store, ["whisper"], channel=1)
    assert heard(reported(store)["exhibits"]["two"])[0] == pytest.approx(2000, abs=2)


@pytest.mark.parametrize("stored", ["daft-exprt", "audio"])
def test_trimmed_features_are_drawn_on_the_clock_of_the_clip(tmp_path, store, stored):
    from alignments import tier, write_textgrid

    quiet = np.zeros(22050, np.float32)
    write_audio(tmp_path / "corpus/a.wav", np.r_[quiet, tone(22050, 700, 22050), quiet], 22050)
    tiers = {"words": tier("", 0.8, "ah", 2.2, "", 3), "phones": tier("", 0.8, "AA1", 2.2, "", 3)}
    write_textgrid(tmp_path / "corpus/a.TextGrid", tiers)
    melmill.build(
        tmp_path / "corpus", store, ["alignment", f"{stored}:trim=alignment", "pitch:log=true,trim=alignment"]
    )
    for gone in (False, True):
        exhibit = reported(store, "--clip", "a")["exhibits"]["a"]
        assert seen(exhibit) == (pytest.approx(700, rel=0.06), pytest.approx(1, abs=0.03), pytest.approx(2, abs=0.03))
        times, hertz = (np.array(exhibit["pitch"][name]) for name in ("ms", "hz"))
        assert times[hertz > 0][[0, -1]] == pytest.approx([1000, 2000], abs=40)
        assert np.median(hertz[hertz > 0]) == pytest.approx(700, abs=3)
        assert (exhibit["phones"], exhibit["words"]) == ([["AA1", 0.8, 2.2]], [["ah", 0.8, 2.2]])
        assert ("has gone" in " ".join(exhibit["notes"])) == gone
        assert ("audio" in exhibit) == (not gone or stored == "audio")
        shutil.rmtree(tmp_path / "corpus", ignore_errors=True)


def test_a_changed_recording_is_not_passed_off_as_the_one_built(corpus, store):
    melmill.build(corpus, store, ["whisper"])
    shutil.copyfile(corpus / "cori/001.flac", corpus / "john/001.flac")
    os.utime(corpus / "john/002.flac")
    exhibits = reported(store, "--clip", "john/001", "--clip", "john/002")["exhibits"]
    changed, touched = exhibits["john/001"], exhibits["john/002"]
    assert "has changed" in changed["notes"][0] and "audio" not in changed and changed["picture"]
    assert touched["notes"] == [] and touched["audio"]


def test_damage_and_missing_pictures_are_noted(corpus, store):
    melmill.build(corpus, store, ["pitch"])
    shutil.rmtree(corpus)
    shutil.rmtree(store / "features")
    data = reported(store)
    assert [exhibit["lost"] for exhibit in data["exhibits"].values()] == [True] * 12
    assert all(
        re.search("gone.*No spectrogram.*damaged", " ".join(each["notes"])) for each in data["exhibits"].values()
    )


def test_the_page_names_no_folder_of_this_machine(tmp_path, corpus, store):
    aligned = shutil.copytree(corpus, tmp_path / "private place/aligned")
    (aligned / "john/001.TextGrid").write_text("not a TextGrid")
    (aligned / "john/002.TextGrid").unlink()
    (tmp_path / "lists").mkdir()
    rows = [f"{path.parent.name}/{path.stem},{path}" for path in [*corpus.rglob("*.flac"), corpus / "cori/lost.wav"]]
    (tmp_path / "lists/clips.csv").write_text("\n".join(["id,path", *rows]))
    melmill.build(tmp_path / "lists/clips.csv", store, ["alignment"], alignments=aligned)
    text = json.dumps(data := reported(store))
    assert sum(group["count"] for group in data["overview"]["failures"]) == 3
    assert tmp_path.name not in text and "private place" not in text and "001.TextGrid" in text
    message = "/data/set/a/1.wav against '/home/some one/x y.lab': 3/4 of it; see https://example.org/a/b"
    assert (
        without_folders(message, Path("/data/set"))
        == "a/1.wav against '…/x y.lab': 3/4 of it; see https://example.org/a/b"
    )


def test_where_the_page_goes(tmp_path, corpus, store, monkeypatch):
    melmill.build(corpus / "john/002.flac", store, ["whisper"])
    before = files(store)
    for folder, expected in ((corpus, corpus), (store / "features", tmp_path)):
        monkeypatch.chdir(folder)
        assert "store-report.html" in run("report", store).stdout and (expected / "store-report.html").is_file()
    assert run("report", store, "-o", corpus / "john").exit_code == 0 and (corpus / "john/store-report.html").is_file()
    for options, message in ((["-o", store / "a.html"], "inside the store"), (["--clip", "2"], "ids look like '002'")):
        result = run("report", store, *options)
        assert result.exit_code == 2 and message in result.stderr
    assert files(store) == before


def test_200000_clips_with_long_transcripts_and_many_suspects_fit_in_20_mb(tmp_path, store):
    samples = np.concatenate([melmill.load(path)[0] for path in sorted(EXAMPLES.glob("speech/john/*.flac"))])
    write_audio(tmp_path / "corpus/a.wav", samples, 22050)
    melmill.build(tmp_path / "corpus", store, ["whisper"])

    def vary(record, n):
        levels = replace(record.levels, sample_hash=n, fingerprint=0, clipped=n % 20 == 0, clipped_share=n / 1e6)
        id, text = f"{n // 80}-{n * 7919 % 999983}-{n % 80:04}", f"{n} <" + "word " * 24
        return replace(record, id=id, speaker=str(n // 80), text=text, levels=levels)

    defects.multiply(store, 200_000, vary)
    data = reported(store)
    assert (tmp_path / "report.html").stat().st_size < 20e6
    assert len(set(data["clips"]["id"])) == 200_000 and max(data["clips"]["rank"]) == 10_000
    assert len(data["exhibits"]) > 50 and len(data["clips"]["text"]) >= 10_000


@pytest.mark.filterwarnings("error")
def test_odd_recordings_are_drawn(tmp_path, store):
    clips = {"one": ([0.5], 16000), "slow": (tone(900, 100, 1000), 1000), "fast": (tone(96000, 5000, 192000), 192000)}
    clips |= {"zero": (np.zeros(8000), 8000), "huge": (tone(8000, amplitude=1e12), 16000)}
    for id, (samples, rate) in clips.items():
        write_audio(tmp_path / f"corpus/{id}.wav", np.array(samples, np.float32), rate, subtype="FLOAT")
    melmill.build(tmp_path / "corpus", store, ["audio"])
    exhibits = reported(store)["exhibits"]
    assert all(exhibits[id]["picture"] and exhibits[id]["audio"] for id in clips)
    assert seen(exhibits["fast"])[0] == pytest.approx(5000, rel=0.06)
    assert heard(exhibits["huge"])[0] == pytest.approx(440, abs=3)


def test_a_subtitle_is_cut_on_the_clock_of_its_video(data, tmp_path, store):
    video = next((data / "formats").glob("video_audio_starts_late.*"))
    (tmp_path / "corpus").mkdir()
    shutil.copyfile(video, tmp_path / f"corpus/talk{video.suffix}")
    (tmp_path / "corpus/talk.srt").write_text("1\n00:00:01,000 --> 00:00:02,200\nsome words\n")
    melmill.build(tmp_path / "corpus", store, ["audio:sample_rate=8000"])
    (exhibit,) = reported(store)["exhibits"].values()
    played, built = melmill.load(unpacked(exhibit["audio"]), 8000)[0], melmill.open(store)[0]["audio"]
    assert len(built) == 9600 and np.corrcoef(played[:9000], built[:9000])[0, 1] > 0.9


def test_one_clip_by_call_or_by_command_gives_the_same_page(tmp_path):
    melmill.build(EXAMPLES / "speech/john", tmp_path / "store", ["whisper"])
    melmill.report.report(tmp_path / "store", tmp_path / "a.html", clips="002")
    assert run("report", tmp_path / "store", "--output", tmp_path / "b.html", "--clip", "002").exit_code == 0
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


def test_every_clip_is_drawn_when_all_fit(corpus, store):
    melmill.build(corpus / "john/001.flac", store, ["whisper"])
    defects.multiply(
        store, 75, lambda r, n: replace(r, id=str(n), levels=replace(r.levels, sample_hash=n, fingerprint=0))
    )
    data = reported(store)
    assert data["overview"]["suspectCount"] == 0
    assert len([each for each in data["exhibits"].values() if each["audio"] and each["picture"]]) == 75


def test_digital_silence_is_drawn_dark(tmp_path, store):
    write_audio(tmp_path / "corpus/zero.wav", np.zeros(16000, np.float32))
    write_audio(tmp_path / "corpus/gap.wav", np.r_[np.zeros(16000, np.float32), tone(16000, amplitude=0.001)])
    melmill.build(tmp_path / "corpus", store, ["whisper"])
    for exhibit in reported(store)["exhibits"].values():
        assert brightness(exhibit)[:, :150].max() < 15


@pytest.mark.parametrize(
    ("texts", "ending"),
    [((None, None), "001"), (("a b", None), "with no transcript"), (("a b", "a c"), "with another transcript")],
)
def test_a_copy_is_said_to_have_another_transcript_only_if_it_has_one(tmp_path, store, texts, ending):
    for name, text in zip(("001", "002"), texts, strict=True):
        write_audio(tmp_path / f"corpus/{name}.wav", tone(4000))
        if text:
            (tmp_path / f"corpus/{name}.txt").write_text(text)
    melmill.build(tmp_path / "corpus", store, ["whisper"])
    (reason,) = [reason for kind, reason, _ in reported(store)["clips"]["reasons"] if kind == "duplicate"]
    assert reason.endswith(ending)
