import json
import shutil

import defects
import numpy as np
import pytest
import soundfile
import soxr
from msgspec.structs import replace
from support import EXAMPLES, noise, python, run, tone, write_audio

import melmill


def found(store):
    return json.loads(run("info", store, "--json").stdout)["suspects"]


def kinds(store):
    return {(suspect["id"], suspect["kind"]) for suspect in found(store)}


def build(corpus, *features):
    melmill.build(corpus, corpus.parent / "store", features or ["whisper"])
    return corpus.parent / "store"


@pytest.fixture
def corpus(tmp_path):
    return shutil.copytree(EXAMPLES / "speech", tmp_path / "corpus")


def test_every_fault_planted_in_real_speech_is_found(data, tmp_path):
    corpus = tmp_path / "corpus"
    lj = shutil.copytree(data / "ljspeech/wavs", corpus / "lj", copy_function=shutil.copyfile)
    lj.chmod(0o755)
    for line in (data / "ljspeech/metadata.csv").read_text().splitlines():
        id, _, text = line.split("|")
        (lj / f"{id}.txt").write_text(text)
    for transcripts in (data / "librispeech").rglob("*.trans.txt"):
        for id, text in (line.split(" ", 1) for line in transcripts.read_text().splitlines()):
            (folder := corpus / id.split("-")[0]).mkdir(exist_ok=True)
            shutil.copyfile(transcripts.parent / f"{id}.flac", folder / f"{id}.flac")
            (folder / f"{id}.txt").write_text(text)
    plan = [
        ("silent", defects.silence, "1688-142285-0002", "LJ001-0011"),
        ("clipped", defects.overdrive, "2414-128291-0001", "LJ001-0013"),
        ("quiet", defects.turn_down, "1998-15444-0001", "LJ001-0016"),
        ("band-limited", defects.telephone, "2609-156975-0002", "LJ001-0019"),
        ("text-length", lambda path: defects.reword(path, lambda words: words * 2), "3080-5032-0002", "LJ001-0020"),
        ("text-length", lambda path: defects.reword(path, lambda words: words[:6]), "367-130732-0002", "LJ001-0022"),
        ("pitch", lambda path: defects.transpose(path, 8), "3005-163389-0003"),
        ("pitch", lambda path: defects.transpose(path, -8), "LJ001-0023"),
    ]
    planted = set()
    for kind, plant, *names in plan:
        for path in (next(corpus.glob(f"*/{name}.[fw]*")) for name in names):
            plant(path)
            planted.add((f"{path.parent.name}/{path.stem}", kind))
    defects.copy(lj / "LJ001-0001.wav", "same.flac")
    defects.copy(corpus / "1998/1998-15444-0003.flac", "coded.mp3", gain=0.6)
    planted |= {("lj/same", "duplicate"), ("1998/coded", "duplicate")}
    suspects = kinds(build(corpus, "pitch"))
    assert planted <= suspects
    assert len({id for id, _ in suspects} - {id for id, _ in planted}) <= 2  # of 58 untouched clips


def test_misaligned_real_speech_is_found(data, tmp_path):
    corpus = shutil.copytree(data / "ljspeech", tmp_path / "corpus", copy_function=shutil.copyfile)
    defects.misalign(corpus / "TextGrid/LJ001-0004.wav", 9)
    defects.misalign(corpus / "TextGrid/LJ001-0017.wav", 20)
    assert kinds(build(corpus, "alignment")) == {("LJ001-0004", "durations"), ("LJ001-0017", "durations")}


def test_clean_speech_has_no_suspects(corpus):
    assert found(build(corpus, "pitch", "alignment")) == []


def test_info_and_the_filters_agree_whatever_is_selected(corpus):
    defects.silence(corpus / "john/001.flac")
    defects.overdrive(corpus / "linda/001.flac")
    defects.turn_down(corpus / "john/002.flac")
    defects.telephone(corpus / "john/003.flac")
    defects.copy(corpus / "cori/003.flac", "../linda/copy.wav")
    defects.transpose(corpus / "cori/001.flac", -10)
    defects.misalign(corpus / "linda/003.flac", 6)
    defects.reword(corpus / "linda/002.flac", lambda words: words * 3)
    store = build(corpus, "whisper", "pitch:log=true", "alignment:text=false")
    expected = {"silent": "john/001", "clipped": "linda/001", "quiet": "john/002", "band-limited": "john/003"}
    expected |= {"pitch": "cori/001", "durations": "linda/003", "text-length": "linda/002", "duplicate": "linda/copy"}
    suspects = found(store)
    assert {suspect["kind"]: suspect["id"] for suspect in suspects} == expected and len(suspects) == 8
    assert suspects[0]["kind"] == "silent" and suspects == sorted(suspects, key=lambda s: -s["severity"])
    listing = run("info", store).stdout
    assert all(suspect["reason"] in listing for suspect in suspects)
    assert "the same samples as cori/003, with another speaker" in listing and "upsampled from 8 kHz" in listing
    whole = melmill.open(store)
    assert set(melmill.open(store, exclude="suspect").ids) == set(whole.ids) - set(expected.values())
    for kind, id in expected.items():
        assert melmill.open(store, flags=kind).ids == [id]
        alone = melmill.open(store, features="whisper").take([whole.ids.index(id)])
        assert alone.select(flags=kind).ids == [id]
    code = "import melmill, sys; melmill.open(sys.argv[1], exclude='suspect'); print('numba' in sys.modules)"
    assert python(code, store).strip() == "False"


def test_the_best_copy_is_kept(corpus):
    samples, rate = soundfile.read(corpus / "john/001.flac")
    defects.copy(corpus / "john/001.flac", "000-wrong-text.flac")
    defects.reword(corpus / "john/000-wrong-text.flac", lambda words: words * 4)
    write_audio(corpus / "john/000-no-text.flac", samples, rate)
    defects.copy(corpus / "john/001.flac", "000-faint.wav", gain=0.03)
    defects.copy(corpus / "john/001.flac", "later.wav")
    store = build(corpus)
    copies = {s["id"]: s["original"] for s in found(store) if s["kind"] == "duplicate"}
    assert copies == {f"john/{name}": "john/001" for name in ("000-wrong-text", "000-no-text", "000-faint", "later")}
    assert len(melmill.open(store, exclude="duplicate")) == len(melmill.open(store, exclude="suspect")) == 12


@pytest.mark.parametrize("feature", ["whisper", "audio", "pitch"])
def test_a_clip_with_only_the_rhythm_of_another_is_no_copy(corpus, feature):
    samples, rate = soundfile.read(corpus / "john/001.flac")
    loudness = np.sqrt(np.convolve(samples**2, np.ones(rate // 100) / (rate // 100), "same"))
    others = {
        "backwards": samples[::-1],
        "hiss": loudness * noise(len(samples), amplitude=0.5),
        "low-note": loudness * tone(len(samples), 150, rate),
        "inverted-spectrum": samples * (-1) ** np.arange(len(samples)),
    }
    for name, other in others.items():
        write_audio(corpus / f"john/{name}.wav", other, rate)
    write_audio(corpus / "john/late.wav", np.r_[np.zeros(rate // 19), -0.5 * samples], rate)
    write_audio(corpus / "john/lossy.ogg", soxr.resample(samples, rate, 44100), 44100)
    store = melmill.open(build(corpus, feature))
    shutil.rmtree(corpus)
    copies = {"john/001", "john/late", "john/lossy"}
    assert len(duplicates := set(store.select(flags="duplicate").ids)) == 2 and duplicates < copies


def test_steady_sounds_and_silences_are_not_copies_of_each_other(tmp_path):
    for n in range(4):
        for name, samples in {"tone": tone(48000, 200 + 50 * n), "noise": noise(48000, n), "zero": np.zeros(9)}.items():
            write_audio(tmp_path / f"corpus/{name}{n}.wav", np.resize(samples, 48000))
    assert melmill.open(build(tmp_path / "corpus"), flags="duplicate").ids == []


def test_near_copies_are_found_among_many_clips_of_one_length(corpus):
    store, count = build(corpus), 30_000
    generator = np.random.default_rng(0)
    prints = (np.diff(generator.random((count, 63))) > 0).dot(1 << np.arange(62)).tolist()  # rises and falls
    for number in range(1, count, 100):
        prints[number] = prints[number - 1] ^ sum(1 << bit for bit in generator.choice(62, 3, replace=False).tolist())
    levels = lambda record, n: replace(record.levels, sample_hash=n, fingerprint=prints[n])  # noqa: E731
    defects.multiply(store, count, lambda record, n: replace(record, id=str(n), levels=levels(record, n)))
    duplicates = set(map(int, melmill.open(store, flags="duplicate").ids))
    assert duplicates <= set(range(1, count, 100)) and len(duplicates) >= 290


def test_a_narrow_band_that_all_clips_share_counts_only_if_a_feature_reads_past_it(corpus):
    for path in corpus.rglob("*.flac"):
        samples, rate = soundfile.read(path)
        write_audio(path, soxr.resample(soxr.resample(samples, rate, 16000), 16000, 48000), 48000)
    assert kinds(build(corpus, "whisper")) == set()
    assert len(melmill.open(build(corpus, "hifigan"), flags="band-limited")) == 12


def test_a_stray_low_rate_is_band_limited(corpus):
    samples, rate = soundfile.read(corpus / "cori/001.flac")
    write_audio(corpus / "cori/001.flac", soxr.resample(samples, rate, 8000), 8000)
    assert kinds(build(corpus)) == {("cori/001", "band-limited")}


def test_other_scripts_are_not_too_long_or_too_short(corpus):
    (corpus / "john/001.txt").write_text("每个轮子都慢慢转动，却从不停下。", encoding="utf-8")
    (corpus / "john/004.txt").write_text("Каждое колесо вертится медленно.", encoding="utf-8")
    (corpus / "cori/003.txt").write_text("…", encoding="utf-8")
    (corpus / "linda/001.txt").unlink()
    assert kinds(build(corpus)) == {("cori/003", "text-length")}


def test_mixed_voices_in_one_folder_are_not_taken_for_one_speaker(corpus):
    for path in list(corpus.glob("*/*.flac")):
        path.rename(corpus / f"{path.parent.name}{path.name}")
    assert found(build(corpus, "pitch")) == []


def test_info_counts_a_clip_with_two_faults_once(corpus):
    defects.overdrive(corpus / "linda/001.flac")
    defects.reword(corpus / "linda/001.flac", lambda words: words * 3)
    assert "Suspects: 1 (1 clipped, 1 text-length)" in run("info", build(corpus)).stdout


def test_damaged_pitch_is_read_only_when_asked_for_and_stops_nothing(corpus):
    defects.overdrive(corpus / "linda/001.flac")
    store = build(corpus, "pitch")
    for shard in store.glob("features/*/*.arrow"):
        shard.unlink()
    result = run("info", store, "--json")
    assert [suspect["id"] for suspect in json.loads(result.stdout)["suspects"]] == ["linda/001"]
    assert "pitch is damaged in 12" in result.stderr
    code = "import melmill, sys; sys.stderr = sys.stdout; print(len(melmill.open(sys.argv[1], exclude='clipped')))"
    assert python(code, store).strip() == "11"
