import itertools
import shutil

import pytest
from kills import was_killed
from support import files, noise, run, write_audio

from melmill.errors import MelmillError, SettingError, StoreError

NOTHING = {"noise": 0, "speech": 0, "splice": 0, "encode": 0}


@pytest.fixture
def records(project):
    records = [[project.turn(4000 + 700 * number), project.turn(3000, "no")] for number in range(4)]
    project.write(*records)
    return records


def test_the_output_is_the_same_for_any_jobs_and_step_by_step(project, checkpoint, records):
    project.build(checkpoint=checkpoint)
    together = project.files()
    assert set(together) == {
        "train.jsonl",
        "tokens.json",
        *(f"steps/step{number}.jsonl" for number in (1, 2, 3, 4)),
        *(name for idx in range(4) for name in (f"wavs/{idx}.wav", f"features/{idx}/AudioFeat.pt")),
    }
    shutil.rmtree(project.out)
    for step in ("plan", "splice", "encode", "tokens"):
        project.build(checkpoint=checkpoint, steps=step, jobs=3)
    assert project.files() == together


def test_a_rerun_touches_only_what_changed(project, checkpoint, records):
    def touched(**options):
        before = project.files(lambda path: path.stat().st_mtime_ns)
        computed = project.build(checkpoint=checkpoint, **options).computed
        after = project.files(lambda path: path.stat().st_mtime_ns)
        return computed, sorted(name for name in after if after[name] != before[name] and "steps" not in name)

    project.build(checkpoint=checkpoint)
    assert touched() == (NOTHING, [])
    assert touched(system_prompt="one two") == (NOTHING, ["train.jsonl"])
    write_audio(project.root / records[2][0]["audio_path"], noise(5400, seed=99))
    changed = ["features/2/AudioFeat.pt", "train.jsonl", "wavs/2.wav"]
    assert touched() == ({"noise": 0, "speech": 1, "splice": 1, "encode": 1}, changed)
    write_audio(project.noise / "hum.wav", noise(64000, seed=98))
    users = sum("hum.wav" in str(record) for record in project.lines(2))
    assert users and touched()[0] == {"noise": 1, "speech": 0, "splice": users, "encode": users}


def test_records_that_move_are_not_encoded_again_and_leave_nothing_behind(project, checkpoint, records):
    project.build(checkpoint=checkpoint)
    before = project.files()
    project.write("not JSON", records[3], records[0])
    assert project.build(checkpoint=checkpoint, prune=True).computed["encode"] == 0
    after = project.files()
    moved = {
        form.format(new): form.format(old)
        for form in ("wavs/{}.wav", "features/{}/AudioFeat.pt")
        for new, old in [(1, 3), (2, 0)]
    }
    assert {name: data for name, data in after.items() if ".json" not in name} == {
        new: before[old] for new, old in moved.items()
    }
    assert [sample["idx"] for sample in project.lines()] == [1, 2]


def test_damaged_and_deleted_outputs_come_back(project, checkpoint, records):
    project.build(checkpoint=checkpoint)
    before = project.files()
    shutil.rmtree(project.out / "features/1")
    for name in ("wavs/0.wav", "features/2/AudioFeat.pt", "train.jsonl", "steps/step3.jsonl"):
        (project.out / name).write_bytes(before[name][:-9])
    assert project.build(checkpoint=checkpoint).computed == NOTHING | {"splice": 1}
    assert project.files() == before
    shutil.rmtree(project.out / ".melmill")
    project.build(checkpoint=checkpoint)
    assert project.files() == before


def test_a_stopped_run_leaves_the_samples_as_they_were_and_keeps_what_it_encoded(project, checkpoint, records):
    def stop(label, done, total):
        if (label, done) == ("features", 2):
            raise KeyboardInterrupt

    project.build(checkpoint=checkpoint)
    before = project.files()
    with pytest.raises(KeyboardInterrupt):
        project.build(checkpoint=checkpoint, mel_floor="chunk", seed=2, progress=stop)
    assert project.files() == before
    assert project.build(checkpoint=checkpoint, mel_floor="chunk", seed=2).computed == NOTHING | {"splice": 4}


def test_a_step_that_changes_something_withdraws_the_later_lists(project, checkpoint, records):
    project.build(checkpoint=checkpoint)
    project.build()
    assert "train.jsonl" in project.files()
    project.build(seed=2)
    assert [name for name in sorted(project.files()) if ".json" in name] == ["steps/step1.jsonl", "steps/step2.jsonl"]
    with pytest.raises(MelmillError, match="run the splice step first"):
        project.build(checkpoint=checkpoint, steps=["plan", "encode"], seed=3)


def test_a_run_killed_at_any_point_is_put_right_by_the_next(project, records):
    project.write(*records[:2])
    project.build()
    before = project.files()
    outside_the_stores = lambda target: "/.melmill/" not in target  # noqa: E731
    for point in itertools.count():
        if not was_killed(lambda: project.build(seed=2), point, outside_the_stores):
            break
        left = project.files()
        if "steps/step2.jsonl" in left:  # then the recordings are the ones that it describes
            assert len({left[name] == before[name] for name in ("steps/step2.jsonl", "wavs/0.wav", "wavs/1.wav")}) == 1
        assert project.build().computed["speech"] == 0
        assert project.files() == before
    assert point > 8


def test_missing_audio_or_a_shorter_input_changes_nothing_without_prune(project, checkpoint, records):
    project.build(checkpoint=checkpoint)
    before = files(project.out)
    (project.root / "speech").rename(project.root / "away")
    assert project.build(checkpoint=checkpoint, prune=True).clips == 0
    (project.root / "away").rename(project.root / "speech")
    assert files(project.out) == before

    spoken = {path: path.read_bytes() for record in records[1:] for path in [project.root / record[0]["audio_path"]]}
    for path in spoken:
        path.write_text("not audio")
    with pytest.raises(MelmillError, match=r"withdraw 3 of the 4 records.*line 2.*--prune"):
        project.build(checkpoint=checkpoint)
    assert files(project.out) == before

    project.write(records[0])
    command = ["dialogue", project.input, project.out, "--noise", project.noise, "--checkpoint", checkpoint]
    assert run(*command).exit_code == 2
    assert files(project.out) == before
    assert run(*command, "--prune").exit_code == 0
    assert [name for name in sorted(project.files()) if ".json" not in name] == [
        "features/0/AudioFeat.pt",
        "wavs/0.wav",
    ]


def test_an_edited_plan_is_built_on_or_refused_and_never_discarded(project, records):
    project.build()
    project.edit(1, lambda records: records[0]["turns"][0].update(assistant="mine"))
    for _ in range(2):
        before = files(project.out)
        with pytest.raises(MelmillError, match=r"step1\.jsonl has been edited.*--step"):
            project.build(prune=True)
        assert files(project.out) == before
        project.build(steps="splice")
        assert project.lines(2)[0]["turns"][0]["assistant"] == "mine"


def test_a_folder_without_a_ledger_is_taken_over(project, records):
    project.build()
    (project.out / ".melmill-dialogue.json").unlink()
    (project.out / "wavs/mine.wav").write_text("mine")
    first, *rest = project.input.read_text().splitlines()
    project.input.write_text(first)
    with pytest.raises(MelmillError, match="withdraw 3 of the 4"):
        project.build()
    project.input.write_text("\n".join([first, *rest[:2]]))
    assert project.build(seed=2).computed["splice"] == 3
    assert sorted(path.stem for path in project.out.glob("wavs/*")) == ["0", "1", "2", "mine"]


def test_a_step_alone_needs_the_one_before_and_keeps_to_the_plan(project, checkpoint, records):
    with pytest.raises(MelmillError, match="run the plan step first"):
        project.build(steps="splice")
    project.build(chunk_size=7)
    with pytest.raises(SettingError, match="made with chunk_size=7"):
        project.build(checkpoint=checkpoint, steps="encode", chunk_size=10)
    project.build(checkpoint=checkpoint, steps=["encode", "tokens"])
    assert {end - start for start, end in project.lines()[0]["audio_pos"]} == {7}
    project.edit(1, lambda records: records[1].pop("turns"))
    with pytest.raises(MelmillError, match=r"line 2 of .*step1\.jsonl.*`turns`"):
        project.build(steps="splice")


@pytest.mark.parametrize("name", ["wavs/0.wav", "train.jsonl", "other.jsonl"])
def test_a_folder_with_the_users_own_files_is_refused(project, records, name):
    (project.out / name).parent.mkdir(parents=True)
    (project.out / name).write_text("mine")
    with pytest.raises(MelmillError, match="choose another output folder"):
        project.build()
    assert project.files() == {name: b"mine"}


def test_a_second_run_on_the_same_folder_is_turned_away(project, records):
    with pytest.raises(StoreError, match="another build"):
        project.build(progress=lambda label, done, total: label == "plan" and project.build())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunk_size": 0}, "chunk_size=0"),
        ({"min_noise": 61}, "more than max_noise"),
        ({"sead": 1}, "did you mean 'seed'"),
        ({"tokens": {"PADD": 1}}, "did you mean 'pad'"),
        ({"tokens": {"keep_silence": 151644}}, "must differ"),
        ({"steps": "splise"}, "did you mean 'splice'"),
        ({"noise": None}, "give --noise"),
        ({"offline": True}, "have no noise"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(project, records, options, message):
    with pytest.raises(SettingError, match=message):
        project.build(**options)
    assert not project.out.exists()
