"""A person's decisions, through the life of a store."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from praatio import textgrid
from support import EXAMPLES, ROOT, contents, noise, run, write_audio, write_corpus

import melmill
from melmill.errors import DamageError, MissingValueError, SettingError
from melmill.features.contract import Feature, Layout
from melmill.review import apply_again, undo
from melmill.store.locks import hold_for_writing
from melmill.store.pack import pack

FEATURES = ["audio", "characters"]


@pytest.fixture
def corpus(tmp_path):
    for id in write_corpus(tmp_path / "corpus", samples=2000):
        (tmp_path / f"corpus/{id}.txt").write_text(f"clip {id[-2:]}")
    return tmp_path / "corpus"


@pytest.fixture
def store(corpus):
    melmill.build(corpus, corpus.parent / "store", FEATURES)
    return corpus.parent / "store"


def rebuild(store, features=FEATURES):
    return melmill.build(store.parent / "corpus", store, features, prune=True)


def move(corpus, old, new):
    for path in list(corpus.glob(f"{old}.*")):
        (corpus / new).parent.mkdir(exist_ok=True)
        path.rename(corpus / f"{new}{path.suffix}")


def spelled(store, id):
    opened = melmill.open(store)
    return "".join(opened.features["characters"].facts["symbols"][n] for n in opened[id]["characters"])


def states(store):
    return {decision.id: decision.state for decision in melmill.decisions(store)}


def test_dropped_clips_leave_and_can_be_seen(store):
    before, ids = melmill.open(store), melmill.open(store).ids
    change = melmill.decide(store, ["s0/00", "s1/01"], "drop")
    after = melmill.open(store)
    assert after.ids == [id for id in ids if id not in ("s0/00", "s1/01")] and after.dropped.ids == ["s0/00", "s1/01"]
    assert after.select(speakers="s1").dropped.ids == ["s1/01"] and after.with_dropped().ids == ids
    assert after.statistics("audio").count == sum(len(clip["audio"]) for clip in before) - 2000 - 2037
    with pytest.raises(MissingValueError, match="dropped in review"):
        after["s0/00"]
    assert run("list", store, "--dropped", "-c", "id,verdict").stdout.split()[2:] == ["s0/00", "drop", "s1/01", "drop"]
    assert "s0/00" not in run("list", store).stdout and "Reviewed: 2 dropped" in run("info", store).stdout
    assert [json.loads(line)["verdict"] for line in run("review", store, "--list").stdout.splitlines()] == ["drop"] * 2
    undo(store, change)
    assert melmill.open(store).ids == ids and not melmill.decisions(store)
    # A store that is open stays as it was, in a loader's workers too.
    assert pickle.loads(pickle.dumps(after)).dropped.ids == ["s0/00", "s1/01"] and before.ids == ids


@pytest.mark.parametrize("by", ["clip", "speaker"])
def test_dropping_moves_no_other_clip_across_the_split(store, by):
    train, held = (side.ids for side in melmill.open(store, min_seconds=0.126).split(0.01, by=by))
    melmill.decide(store, [*held, train[0]], "drop")
    assert [side.ids for side in melmill.open(store, min_seconds=0.126).split(0.01, by=by)] == [train[1:], []]


def test_an_earlier_export_gives_up_dropped_clips_and_takes_corrections(store, tmp_path):
    export = ["export", store, tmp_path / "out", "--format", "ljspeech", "-f", "audio"]
    assert run(*export).exit_code == 0
    melmill.decide(store, melmill.open(store).ids[2:], "drop")
    melmill.decide(store, "s0/00", text="mended")
    assert run(*export).exit_code == 0
    lines = (tmp_path / "out/metadata.csv").read_text().splitlines()
    assert [line.split("|")[1] for line in lines] == ["mended", "clip 03"]
    assert len(list((tmp_path / "out").rglob("*.wav"))) == 2


def test_a_correction_is_the_text_at_once_and_only_its_values_are_made_again(store):
    original = contents(store)
    change = melmill.decide(store, "s0/03", text=" żółw \n two ")
    opened = melmill.open(store)
    assert opened["s0/03"]["text"] == "żółw two" and opened.select(where="text LIKE 'ż%'").ids == ["s0/03"]
    assert "characters" not in opened["s0/03"] and "s0/03" not in melmill.open(store, features="characters")
    assert "characters" not in pickle.loads(pickle.dumps(opened))["s0/03"]
    undo(store, change)
    assert contents(store) == original and not any(rebuild(store).computed.values())

    change = melmill.decide(store, "s0/03", text="żółw two")
    assert rebuild(store).computed == {"audio": 0, "characters": 1} and spelled(store, "s0/03") == "żółw two"
    assert set(melmill.open(store)["s0/03"]) == set(original["s0/03"]) and not any(rebuild(store).computed.values())
    undo(store, change)
    clip = melmill.open(store)["s0/03"]
    assert clip["text"] == "clip 03" and "characters" not in clip
    assert rebuild(store).computed == {"audio": 0, "characters": 1} and contents(store) == original


def test_a_corrected_speaker_withholds_what_read_it_and_what_read_that(corpus, store):
    @melmill.feature
    def name_length(speaker):
        return len(speaker)

    @melmill.feature
    def doubled(name_length):
        return 2 * name_length

    rebuild(store, features := [*FEATURES, name_length, doubled])
    melmill.decide(store, "s0/03", speaker="maria")
    clip = melmill.open(store, speakers="maria")[0]
    assert clip["id"] == "s0/03" and {"characters", "name_length", "doubled"} & set(clip) == {"characters"}
    assert rebuild(store, features).computed == {"audio": 0, "characters": 0, "name_length": 1, "doubled": 1}
    assert melmill.open(store)["s0/03"]["doubled"] == 10
    melmill.decide(store, "s0/03", speaker=None)
    assert melmill.open(store)["s0/03"]["speaker"] == "s0" and "doubled" not in melmill.open(store)["s0/03"]


def test_a_corrected_speaker_withholds_an_alignment_only_if_the_speaker_chose_its_tiers(tmp_path):
    corpus, store = shutil.copytree(EXAMPLES / "speech/john", tmp_path / "corpus/john"), tmp_path / "store"
    alone, shared = textgrid.openTextgrid(corpus / "001.TextGrid", True), textgrid.Textgrid()
    for who in ("john", "maria"):
        for tier in alone.tiers:
            shared.addTier(tier.new(name=f"{who} - {tier.name}"))
    shared.save(corpus / "001.TextGrid", "long_textgrid", True)
    features = ["alignment", "phones"]
    rebuild(store, features)
    for speaker in ("maria", None):
        melmill.decide(store, ["john/001", "john/002"], speaker=speaker)
        assert melmill.open(store, features="phones").ids == ["john/002", "john/003", "john/004"]
        assert rebuild(store, features).computed["alignment"] == 1


def test_verdicts_are_not_a_column_to_remove(store):
    melmill.decide(store, "s0/00", "drop")
    result = run("remove", store, "verdict")
    assert result.exit_code == 2 and "melmill review" in result.stderr and len(melmill.decisions(store)) == 1


@pytest.fixture
def cut(tmp_path, caplog):
    """Cuts a talk of four bursts, each of 2 s in 2.5 s, into clips of at most so many seconds."""
    write_audio(tmp_path / "corpus/talk.wav", np.concatenate([np.pad(noise(32000, seed=n), 4000) for n in range(4)]))

    def cut(seconds):
        caplog.clear()
        melmill.build(
            tmp_path / "corpus", tmp_path / "store", ["audio"], cut=f"silence:max_seconds={seconds}", prune=True
        )
        return melmill.open(tmp_path / "store")

    return cut


def test_a_cut_clips_correction_can_be_undone_after_a_build(cut, tmp_path):
    store = tmp_path / "store"
    change = melmill.decide(store, cut(3).ids[1], text="said", speaker="maria")
    assert (cut(3)[1]["text"], cut(3)[1]["speaker"]) == ("said", "maria")
    undo(store, change)
    assert (melmill.open(store)[1]["text"], melmill.open(store)[1]["speaker"]) == (None, None)


def test_cutting_again_tells_of_the_decisions_that_it_leaves_behind(cut, tmp_path, caplog):
    store = tmp_path / "store"
    melmill.decide(store, dropped := cut(3).ids[1], "drop")
    assert not len(cut(30).dropped) and "The clips of 1 of the decisions have left" in caplog.text
    assert not len(cut(30).dropped) and "decisions" not in caplog.text
    assert cut(3).dropped.ids == [dropped] and "decisions" not in caplog.text


def test_dropped_sound_that_comes_back_in_another_clip_is_a_suspect(cut, tmp_path):
    store, bursts = tmp_path / "store", cut(3).ids
    melmill.decide(store, bursts[3], "drop")
    melmill.decide(store, bursts[0], "keep")
    (tmp_path / "corpus/talk.wav").rename(tmp_path / "corpus/renamed.wav")
    first, second = cut(6).ids
    (suspect,) = json.loads(run("info", store, "--json").stdout)["suspects"]
    assert (suspect["id"], suspect["kind"]) == (second, "recut") and bursts[3] in suspect["reason"]
    assert suspect["at"] == pytest.approx(2.5, abs=0.3)
    assert melmill.open(store, exclude="suspect").ids == [first]


def test_a_correction_comes_before_a_transcript(tmp_path):
    class Ear(Feature):
        gives_text, layout = True, Layout("text")

        def compute(self, item):
            return "heard"

    write_corpus(tmp_path / "corpus", count=2, samples=2000)
    store, ear = tmp_path / "store", melmill.feature(lambda seconds: "", name="ear")
    features = [type(ear)("ear", {}, Ear(ear.feature.settings)), "characters"]
    rebuild(store, features[:1])
    rebuild(store, features)
    change = melmill.decide(store, ["s0/00", "s1/01"], text="said")
    assert melmill.open(store)[0]["text"] == "said"
    assert rebuild(store, features).computed == {"ear": 0, "characters": 2} and spelled(store, "s0/00") == "said"
    undo(store, change)
    assert melmill.open(store)[0]["text"] == "heard" and "characters" not in melmill.open(store)[0]
    assert not melmill.build(tmp_path / "corpus", store, features).failed and spelled(store, "s0/00") == "heard"


def test_decisions_follow_their_audio(corpus, store, tmp_path):
    melmill.decide(store, "s0/00", "drop")
    melmill.decide(store, "s0/03", text="mended", speaker="maria")
    rebuild(store)
    move(corpus, "s0/00", "x/gone")
    move(corpus, "s0/03", "x/moved")
    assert not any(rebuild(store).computed.values())
    pack(store)
    assert melmill.open(store).dropped.ids == ["x/gone"] and spelled(store, "x/moved") == "mended"

    (corpus / "x").rename(tmp_path / "away")
    rebuild(store)
    assert set(states(store).values()) == {"clip gone"} and len(melmill.open(store)) == 10
    (tmp_path / "away").rename(corpus / "y")
    samples, rate = soundfile.read(corpus / "y/moved.wav")
    write_audio(corpus / "y/moved.wav", samples, rate, subtype="DOUBLE")  # other bytes, and the same samples
    assert not rebuild(store).failed
    assert melmill.open(store).dropped.ids == ["y/gone"] and spelled(store, "y/moved") == "mended"
    assert melmill.open(store)["y/moved"]["speaker"] == "maria"


def test_a_decision_about_other_audio_is_set_aside(corpus, store, caplog):
    melmill.decide(store, "s0/03", "drop", text="mended")
    rebuild(store)
    write_audio(corpus / "s0/03.wav", noise(3000, seed=99))
    rebuild(store)
    assert spelled(store, "s0/03") == "clip 03" and states(store) == {"s0/03": "audio changed"}
    assert "set aside" in caplog.text and "1 set aside" in run("info", store).stdout
    change = apply_again(store, "s0/03")
    assert melmill.open(store).dropped["s0/03"]["text"] == "mended" and states(store) == {"s0/03": "applied"}
    undo(store, change)
    assert "s0/03" in melmill.open(store) and states(store) == {"s0/03": "audio changed"}


def test_a_correction_notices_that_the_corpus_has_another_text(corpus, store):
    melmill.decide(store, ["s0/00", "s0/03"], text="mended")
    rebuild(store)
    (corpus / "s0/00.txt").write_text("mended")
    (corpus / "s0/03.txt").write_text("rewritten")
    rebuild(store)
    assert states(store) == {"s0/00": "applied", "s0/03": "text changed"} and spelled(store, "s0/03") == "rewritten"
    apply_again(store, "s0/03")
    assert melmill.open(store)["s0/03"]["text"] == "mended"


@pytest.mark.parametrize("dropped, other", [("s0/00", "s0/copy"), ("s0/copy", "s0/00")])
def test_copies_are_decided_apart(corpus, store, dropped, other):
    for suffix in ("wav", "txt"):
        shutil.copy(corpus / f"s0/00.{suffix}", corpus / f"s0/copy.{suffix}")
    rebuild(store)
    assert melmill.open(store, flags="duplicate").ids == ["s0/copy"]
    melmill.decide(store, dropped, "drop")
    assert melmill.open(store).dropped.ids == [dropped] and other in melmill.open(store, exclude="duplicate")
    move(corpus, dropped, "s0/renamed")
    rebuild(store)
    assert melmill.open(store).dropped.ids == ["s0/renamed"]
    for path in list(corpus.glob("s0/renamed.*")):
        path.unlink()
    rebuild(store)
    assert other in melmill.open(store)


def test_a_kept_clip_is_no_suspect(corpus, store):
    write_audio(corpus / "s0/00.wav", np.zeros(2000))
    rebuild(store)
    assert melmill.open(store, flags="silent").ids == ["s0/00"]
    melmill.decide(store, "s0/00", "keep")
    assert "s0/00" in melmill.open(store, exclude="suspect")
    assert melmill.open(store, where="verdict = 'keep'").ids == ["s0/00"]
    assert json.loads(run("info", store, "--json").stdout)["flags"]["silent"] == []


def test_nothing_is_learnt_from_a_dropped_clip(corpus, store):
    class Learner(Feature):
        fits, layout = True, Layout("text")

        def sample(self, corpus):
            return corpus.clips

        def fit(self, items):
            return " ".join(item.clip.id for item in items).encode()

        def use(self, state):
            self.state = state.decode()

        def compute(self, item):
            return self.state

    melmill.decide(store, "s0/00", "drop")
    request = melmill.feature(lambda seconds: "", name="learnt")
    rebuild(store, [type(request)("learnt", {}, Learner(request.feature.settings))])
    assert melmill.open(store)[0]["learnt"].split() == melmill.open(store).ids


def test_a_clip_that_failed_can_be_mended_or_dropped(corpus, store):
    for id in ("s0/00", "s0/03"):
        (corpus / f"{id}.txt").unlink()
    assert len(rebuild(store).failed) == 2
    melmill.decide(store, "s0/00", "drop")
    melmill.decide(store, "s0/03", text="found")
    assert not rebuild(store).failed and not melmill.open(store).failures and spelled(store, "s0/03") == "found"


def test_many_decide_at_once_while_a_build_holds_the_store(store):
    ids = melmill.open(store).ids
    changes = [(id, part) for id in ids for part in ({"verdict": "keep"}, {"text": "x"}, {"speaker": "y"})]
    with hold_for_writing(store), ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda change: melmill.decide(store, change[0], **change[1]), changes))
    found = [(each.id, each.verdict, each.text, each.speaker) for each in melmill.decisions(store)]
    assert found == [(id, "keep", "x", "y") for id in ids]


def test_undo_takes_back_only_its_own_change(store):
    dropping, first = melmill.decide(store, "s0/00", "drop"), melmill.decide(store, "s0/00", text="one")
    melmill.decide(store, "s0/00", text="two")
    undo(store, dropping)
    with pytest.raises(SettingError, match="decided again"):
        undo(store, first)
    assert melmill.open(store)["s0/00"]["text"] == "two"


def test_the_file_after_a_kill_or_an_editor(store):
    melmill.decide(store, "s0/00", "drop")
    file = store / "decisions.jsonl"
    line = file.read_bytes()
    assert json.loads(line).items() >= {"id": "s0/00", "verdict": "drop"}.items()
    melmill.decide(store, "s0/00", "keep", text='"é\\ \x01')
    second = file.read_bytes().removeprefix(line)
    for length in range(len(second) - 1):
        file.write_bytes(line + second[:length])
        assert [decision.verdict for decision in melmill.decisions(store)] == ["drop"]
    for saved in (
        line + line[:25],
        line + bytes(9),
        line.strip(),
        2 * line.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf\r\n" + line.replace(b"\n", b"\r\n\r\n"),
    ):
        file.write_bytes(saved)
        assert melmill.open(store).dropped.ids == ["s0/00"]
        melmill.decide(store, "s0/03", "drop")
        assert melmill.open(store).dropped.ids == ["s0/00", "s0/03"]
    file.write_bytes(line + line.replace(b"drop", b"dorp").strip())
    with pytest.raises(DamageError, match=r"decisions.jsonl, line 2"):
        melmill.open(store)
    assert (checked := run("verify", store)).exit_code == 1 and "line 2" in checked.output


@pytest.mark.parametrize(
    "parts", [{}, {"verdict": "delete"}, {"text": " "}, {"text": 3}, {"text": "\ud800"}, {"speaker": "x" * 999}]
)
def test_what_is_no_decision_is_refused(store, parts):
    with pytest.raises(SettingError):
        melmill.decide(store, "s0/00", **parts)
    with pytest.raises(MissingValueError, match="no clip 'nobody'"):
        melmill.decide(store, ["s0/00", "nobody"], "drop")
    assert not (store / "decisions.jsonl").exists()


def test_an_alignment_takes_a_correction_before_its_lab_file(tmp_path):
    corpus, store = shutil.copytree(EXAMPLES / "speech/john", tmp_path / "corpus"), tmp_path / "store"
    (corpus / "001.txt").rename(corpus / "001.lab")
    rebuild(store, features := ["whisper", "durations:grid=whisper"])
    before = melmill.open(store)["001"]
    melmill.decide(store, "001", text=before["text"].rstrip(".") + "?")
    assert set(before) - set(melmill.open(store)["001"]) == {"alignment", "durations"}
    assert rebuild(store, features).computed == {"whisper": 0, "alignment": 1, "durations": 1}
    assert "?" in melmill.open(store)["001"]["alignment"]["symbols"] and "?" not in before["alignment"]["symbols"]


def test_a_cut_clip_is_corrected_where_it_lies(tmp_path):
    spoken = [part for n in range(3) for part in (noise(32000, seed=n), np.zeros(32000))]
    write_audio(tmp_path / "corpus/talk.wav", np.concatenate(spoken))
    store = tmp_path / "store"
    melmill.build(tmp_path / "corpus", store, ["audio"], cut="silence:max_seconds=3")
    first, second, third = melmill.open(store).ids
    melmill.decide(store, first, "drop")
    melmill.decide(store, [second, third], text="said")
    move(tmp_path / "corpus", "talk", "renamed")
    summary = rebuild(store)
    assert not summary.failed and summary.computed == {"audio": 0, "characters": 2}
    assert [spelled(store, id) for id in melmill.open(store).ids] == ["said", "said"]


def test_a_store_of_format_1_can_be_reviewed(tmp_path):
    store = shutil.copytree(ROOT / "tests/store/format-1", tmp_path / "store")
    first, *rest = melmill.open(store).ids
    melmill.decide(store, first, "drop")
    assert melmill.open(store).ids == rest
