import json

import pytest

from melmill.errors import CorpusError


def test_all_record_forms_give_the_same_plan(project):
    turn = project.turn(emotion="Sad")
    project.write([turn])
    project.build(steps="plan")
    [first] = project.lines(1)
    project.write({"conversation": [], "merge_path": turn["audio_path"], "assistant": "yes", "emotion": "Sad"})
    project.build(steps="plan")
    assert project.lines(1) == [first]
    project.write(turn)
    project.build(steps="plan")
    assert project.lines(1) == [first]
    assert first["turns"][0]["audio_path"] == str(project.root / "speech/8000.wav")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.rstrip(),
        lambda text: text + "\n \n",
        lambda text: text.replace('"assistant"', '"Assistant "').replace('"emotion"', '"EMOTION"'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(project, save):
    turns = [project.turn(reply="a\u2028b é", emotion="sad"), project.turn(reply="no")]
    text = "".join(json.dumps({"conversation": [turn]}, ensure_ascii=False) + "\n" for turn in turns)
    project.input.write_bytes(save(text).encode())
    assert not project.build(steps="plan").failed
    found = [(line["idx"], turn["assistant"], turn["emotion"]) for line in project.lines(1) for turn in line["turns"]]
    assert found == [(0, "a\u2028b é", "sad"), (1, "no", "normal")]
    assert "é" in (project.out / "steps/step1.jsonl").read_text()


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_list_is_refused_in_one_message(project, indent):
    project.input.write_text(json.dumps([project.turn()] * 2, indent=indent))
    with pytest.raises(CorpusError, match="not JSON Lines"):
        project.build()


def test_each_bad_line_fails_alone_with_its_number(project):
    good = project.turn()
    (project.root / "text.wav").write_text("not audio")
    bad = [
        ('{"conversation": [', "bad JSON"),
        ("[1, 2]", "bad JSON"),
        ("[" * 100_000, "bad JSON"),
        ('{"merge_path": "a", "assistant": "\\ud800"}', "bad text"),
        ('{"merge_path": "a", "assistant": "b", "Assistant": "c"}', "repeated key"),
        ({"conversation": []}, "missing key"),
        ({"conversation": "hello"}, "bad value"),
        ([good, {"audio_path": good["audio_path"]}], "missing key"),
        ([good | {"assistant": 42}], "bad value"),
        ([good | {"audio_path": "nowhere.wav"}], "missing file"),
        ([good | {"audio_path": "a\0b"}], "missing file"),
        ([good, project.turn(320)], "zero-frame turn"),
    ]
    project.write([good], "", *(record for record, _ in bad), [good | {"audio_path": "text.wav"}], [good])
    with project.input.open("ab") as file:
        file.write(b'{"merge_path": "caf\xe9.wav", "assistant": "yes"}\n')
    summary = project.build()
    causes = {failure.line: failure.cause for failure in summary.failed}
    assert causes.pop(len(bad) + 3) and causes.pop(len(bad) + 5) == "bad text"
    assert causes == {line: cause for line, (_, cause) in enumerate(bad, 3)}
    assert [record["idx"] for record in project.lines(2)] == [0, len(bad) + 3]
    assert "text.wav" in summary.failed[-2].reason
    assert "turn 2 has no `assistant`" in summary.failed[7].reason


def test_a_path_may_also_start_at_the_working_directory(project, monkeypatch):
    monkeypatch.chdir(project.root.parent)
    project.write([project.turn() | {"audio_path": f"{project.root.name}/speech/8000.wav"}])
    assert project.build().clips == 1


def test_unknown_emotions_are_counted(project):
    project.write([project.turn(emotion=emotion) for emotion in ("Bored", "bored", "HAPPY", None, "", 3)])
    assert project.build().unknown_emotions == {"bored": 2, "3": 1}


def test_an_absent_or_empty_input_is_refused(project):
    with pytest.raises(CorpusError, match="cannot read"):
        project.build()
    project.write("")
    with pytest.raises(CorpusError, match="is empty"):
        project.build()
    assert not project.out.exists()
