import json
import shutil
from itertools import chain, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from readings import RATE, chords, reading, sentence
from support import noise, python, run, tone, write_audio

import melmill
from melmill.corpus.clip import Clip
from melmill.errors import SettingError
from melmill.features.cuts.pauses import SpeechCuts, SpeechSettings
from melmill.features.cuts.voice import Voice

TALK = (0.5, 0, 0.4, 1, 0.2, 2, 3, 0.7, 4, 5, 0.3, 6, 0.5)


def cut(folder, how, **options):
    """The summary, and the (start, end, speaker) of each recording's clips."""
    store = folder.with_name(folder.name + "-store")
    summary, clips = melmill.build(folder, store, ["mel:n_mels=4"], cut=how, **options), {}
    for row in map(json.loads, run("list", store, "--json").stdout.splitlines() if summary.clips else ()):
        clips.setdefault(row["id"].rpartition("_")[0], []).append((row["start"], row["end"], row["speaker"]))
    return summary, clips


def broken(words, clips):
    return [word for word in chain(*words) if not any(a <= word[0] + 0.02 and word[1] - 0.02 <= b for a, b, _ in clips)]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder, (samples, _) = tmp_path_factory.mktemp("scenes"), reading(*TALK)
    write_audio(folder / "clean.wav", samples)
    write_audio(folder / "quiet.wav", samples / 300, subtype="FLOAT")
    write_audio(folder / "hum.wav", samples / 2 + tone(len(samples), 50, amplitude=0.1))
    write_audio(folder / "hiss.wav", samples + noise(len(samples), amplitude=0.005))
    write_audio(folder / "music.wav", samples + chords(len(samples) / RATE) / 3)
    write_audio(folder / "telephone.wav", soxr.resample(samples, RATE, 8000), 8000, subtype="ULAW")
    write_audio(folder / "stereo.wav", np.stack([samples, samples / 9], axis=1))
    return folder


@pytest.mark.parametrize("how", ["speech", "silence"])
@pytest.mark.parametrize("longest", [5, 12])
def test_words_stay_whole_within_the_limits(scenes, how, longest):
    samples, words = reading(*TALK)
    summary, found = cut(scenes, f"{how}:max_seconds={longest}", prune=True)
    assert len(found) == 7
    for name, clips in found.items():
        assert all(1 <= round(end - start, 6) <= longest for start, end, _ in clips), name
        assert all(before[1] <= after[0] for before, after in pairwise(clips))
        assert (how, name) == ("silence", "music") or not broken(words, clips), name
    kept, left_out = summary.cutting.kept_seconds, sum(summary.cutting.left_out.values())
    assert kept + left_out == pytest.approx(7 * len(samples) / RATE, abs=0.001)


def test_other_limits_detect_nothing(scenes):
    cut(scenes, "speech:max_seconds=9", prune=True)
    assert +cut(scenes, "speech:max_seconds=8", prune=True)[0].cutting.computed == {"cuts": 7}


def test_noise_music_and_long_pauses_are_in_no_clip(tmp_path):
    samples, words = reading(chords(4), 0.3, 0, 0.3, chords(3), 0.3, 1, 4.0, 2, 0.3, noise(3 * RATE))
    write_audio(tmp_path / "in/talk.wav", samples)
    for name, alone in {"music": chords(8), "noise": noise(5 * RATE), "zeros": np.zeros(RATE), "tick": [0.1]}.items():
        write_audio(tmp_path / f"in/{name}.wav", alone)
    summary, found = cut(tmp_path / "in", "speech")
    assert list(found) == ["talk"] and not broken(words, found["talk"])
    assert np.allclose([clip[:2] for clip in found["talk"]], [(own[0][0], own[-1][1]) for own in words], atol=0.6)
    assert list(summary.cutting.left_out) == ["no speech"]


def test_a_folder_names_the_speaker_of_speech_only_if_asked(tmp_path):
    write_audio(tmp_path / "in/Season 1/talk.wav", reading(0)[0])
    for how, speaker in ("speech", None), ("speech:folder_speakers=true", "Season 1"):
        assert [clip[2] for clip in cut(tmp_path / "in", how)[1]["Season 1/talk"]] == [speaker]


def test_doubtful_sound_beside_speech_is_no_clip_of_its_own():
    chances = np.repeat([0.0, 0.99, 0.0, 0.75, 0.0], [10, 180, 15, 22, 30])  # 5.8 s of speech, and a murmur
    frames = np.repeat(chances, 32)[::10, None] * np.ones(5) + 1e-6
    item = SimpleNamespace(seconds=len(frames) / 100, clip=Clip("a", "/nowhere/a.wav"))
    item.value, item.blocks = lambda name: chances, lambda name: [frames]
    (cutter := SpeechCuts(SpeechSettings(max_seconds=6.5))).prepare(None, "cpu")
    [span] = cutter.compute(item).spans
    assert span.start <= 0.32 and 6.08 <= span.end < 6.56


def test_a_short_utterance_joins_a_neighbour_or_is_accounted_for(tmp_path):
    samples, _, times = sentence(7)
    listen = samples[: round(times[0][1] * RATE)]
    write_audio(tmp_path / "in/near.wav", reading(0, 1.0, listen, 3.0)[0])
    write_audio(tmp_path / "in/far.wav", reading(0, 5.0, listen, 3.0)[0])
    summary, found = cut(tmp_path / "in", "speech:min_seconds=2.2")
    first = len(sentence(0)[0]) / RATE
    assert len(found["near"]) == 1 and found["near"][0][1] >= first + 1 + times[0][1] - 0.02
    assert found["far"][-1][1] < first + 1 and 0.2 < summary.cutting.left_out["too short"] < 1


def test_sound_with_no_pause_is_cut_where_it_is_quietest(tmp_path):
    song = tone(25 * RATE)
    for dip in (8.3, 17.1):
        song *= 1 - 0.9 * np.exp(-(((np.arange(len(song)) / RATE - dip) / 0.05) ** 2))
    write_audio(tmp_path / "in/song.wav", song)
    write_audio(tmp_path / "in/drone.wav", tone(25 * RATE))
    write_audio(tmp_path / "in/hiss.wav", noise(5 * RATE, amplitude=0.001))
    found = cut(tmp_path / "in", "silence:max_seconds=10")[1]
    assert np.allclose([clip[:2] for clip in found["song"]], [(0, 8.3), (8.3, 17.1), (17.1, 25)], atol=0.03)
    lengths = [end - start for start, end, _ in found["drone"]]
    assert sum(lengths) == pytest.approx(25) and max(lengths) <= 10 + 1e-9 and "hiss" not in found


def test_a_soft_passage_is_no_silence(tmp_path):
    write_audio(tmp_path / "in/song.wav", np.r_[chords(10) / 15, chords(50)])
    assert cut(tmp_path / "in", "silence")[0].cutting.kept_seconds > 59.5


TURNS = [("ann", 0.5, 3.6), ("ann", 3.7, 7.0), ("Bob Lee", 8.0, 13.0), ("ann", 11.5, 16.0)]


def rttm(recording="talk"):
    return "".join(f"SPEAKER {recording} 1 {a} {b - a:.2f} <NA> <NA> {who} <NA> <NA>\n" for who, a, b in TURNS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("talk.rttm", rttm()),
        ("TALK.RTTM", "\ufeff;; by hand\r\n\r\n" + rttm("waveform").replace(" ", "\t").replace("\n", "\r\n")),
        ("talk.wav.rttm", rttm().replace("SPEAKER", "speaker").replace(".", ",")),
        ("all.rttm", rttm("other").replace("ann", "eve") + rttm()),
        ("rttm/talk.rttm", "SPKR-INFO talk 1 <NA> <NA> <NA> unknown ann <NA>\n" + rttm().replace(" <NA>\n", "\n")),
    ],
)
def test_clips_follow_turns(tmp_path, name, text):
    write_audio(tmp_path / "in/talk.wav", np.resize(reading(0.5, 0, 1, 2, 3, 4, 5)[0], 16 * RATE))
    (path := tmp_path / "in" / name).parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    summary, found = cut(tmp_path / "in", "speech")
    assert [speaker for *_, speaker in found["talk"]] == ["ann", "Bob Lee", "ann"]
    assert np.allclose([clip[:2] for clip in found["talk"]], [(0.5, 7), (8, 11.5), (13, 16)], atol=0.5)
    assert found["talk"][1][1] <= 11.5 and found["talk"][2][0] >= 13
    assert 1.5 <= summary.cutting.left_out["speakers overlap"] <= 2.3 and not summary.skipped + summary.failed


def test_turns_are_followed_by_content_and_in_a_stretch_of_a_file(tmp_path):
    samples, words = reading(5.0, 0, 1.0, 4, 1.0)
    write_audio(tmp_path / "in/talk.wav", samples)
    (tmp_path / "in/list.csv").write_text(f"id,path,start,end\npart,talk.wav,4,{len(samples) // RATE}\n")

    def speakers(*names):
        lines = (
            f"SPEAKER talk 1 {own[0][0]} {own[-1][1] - own[0][0]} <NA> <NA> {name} <NA> <NA>\n"
            for own, name in zip(words, names, strict=True)
        )
        (tmp_path / "in/talk.rttm").write_text("".join(lines))
        clips = cut(tmp_path / "in", "speech", prune=True)[1]["part"]
        assert not broken(words, clips)
        return [speaker for *_, speaker in clips]

    assert speakers("ann", "bob") == ["ann", "bob"]
    assert speakers("SPEAKER_00", "eve") == ["talk/SPEAKER_00", "eve"]


def test_a_bad_line_of_turns_is_named(tmp_path):
    write_audio(tmp_path / "in/talk.wav", reading(0)[0])
    (tmp_path / "in/talk.rttm").write_text(rttm() + "SPEAKER talk 1 soon 2 <NA> <NA> ann <NA> <NA>\n")
    [failure] = cut(tmp_path / "in", "silence")[0].failed
    assert failure.cause == "bad turns" and "talk.rttm, line 5" in failure.detail


@pytest.mark.parametrize(
    ("how", "message"),
    [("speach", "did you mean 'speech'"), ("silence:model=x", "max_seconds"), ("speech:min_seconds=40", "not below")],
)
def test_wrong_settings_are_refused(scenes, tmp_path, how, message):
    with pytest.raises(SettingError, match=message):
        melmill.build(scenes, tmp_path / "store", ["audio"], cut=how)


def test_voice_is_that_of_sileros_own_loop_however_the_audio_arrives():
    torch, silero = pytest.importorskip("torch"), pytest.importorskip("silero_vad")
    samples = reading(0, 0.5, 1, 2, 3)[0]
    expected = silero.load_silero_vad().audio_forward(torch.from_numpy(samples), RATE).numpy().ravel()
    (voice := Voice(Voice.defaults)).load()
    rows = []
    for size in (509, len(samples)):
        stream = voice.stream(RATE)
        blocks = [stream.push(samples[at : at + size]) for at in range(0, len(samples), size)]
        rows.append(np.concatenate([*blocks, stream.finish()]))
    assert np.array_equal(*rows) and np.abs(rows[0] - expected).max() < 1e-3


def test_cutting_imports_no_torch(tmp_path):
    write_audio(tmp_path / "in/talk.wav", reading(0)[0])
    code = "import sys, melmill; print(melmill.build(*sys.argv[1:], ['audio'], cut='speech').clips)"
    code += "; print('torch' in sys.modules)"
    assert python(code, tmp_path / "in", tmp_path / "store").split() == ["1", "False"]


def test_real_noise_and_music_give_no_clips(data, tmp_path):
    shutil.copytree(data / "noise", tmp_path / "in", copy_function=shutil.copyfile)
    (tmp_path / "in").chmod(0o755)
    shutil.copyfile(data / "long/shared-culture.mp3", tmp_path / "in/music.mp3")  # a film's score, without its voices
    summary, found = cut(tmp_path / "in", "speech")
    assert not found and summary.cutting.recordings == 5
