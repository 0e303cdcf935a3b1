import shutil
from collections import Counter

import pytest
from support import noise, write_audio

from melmill.errors import CorpusError, SettingError


def draws(record):
    """(frames, file name, start) of each slice of noise."""
    slices = [(turn, "leading") for turn in record["turns"]] + [(record, "tail")]
    return [
        (part[f"{key}_silence_frames"], part[f"{key}_noise_path"].rpartition("/")[2], part[f"{key}_noise_start_s"])
        for part, key in slices
    ]


def planned(project, **options):
    assert not project.build(steps="plan", **options).failed
    return [draws(record) for record in project.lines(1)]


def test_a_record_draws_the_same_whatever_the_others(project):
    records = [[project.turn(reply=f"reply {number}")] for number in range(8)]
    project.write(*records)
    before = planned(project)
    project.write([project.turn(reply="new")], *records[:0:-1])
    assert planned(project)[1:] == before[:0:-1]
    assert len(set(map(tuple, before))) == 8
    assert not set(map(tuple, planned(project, seed=1))) & set(map(tuple, before))


def test_the_noise_folders_place_and_listing_order_do_not_matter(project):
    project.write(*[[project.turn()]] * 20)
    before = planned(project)
    for name in ("street/CARS.FLAC", "hum.wav"):
        (project.root / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(project.noise / name, project.root / "copy" / name)
    assert planned(project, noise=project.root / "copy") == before


def test_lengths_and_files_are_drawn_evenly_and_a_new_file_moves_only_its_share(project):
    for number in range(7):
        write_audio(project.noise / f"{number}.wav", noise(48000))
    project.write(*[[project.turn()]] * 1000)
    before = [piece for record in planned(project) for piece in record]
    assert {frames for frames, _, _ in before} == set(range(20, 61))
    assert all(170 < count < 280 for count in Counter(name for _, name, _ in before).values())  # 222 ± 14
    write_audio(project.noise / "new.wav", noise(48000))
    after = [piece for record in planned(project) for piece in record]
    moved = [new for old, new in zip(before, after, strict=True) if old != new]
    assert {name for _, name, _ in moved} == {"new.wav"}
    assert 150 < len(moved) < 250


def test_the_one_file_that_fits_is_always_found_and_never_overrun(project):
    folder = project.root / "short"
    for number in range(120):
        write_audio(folder / f"{number}.wav", noise(640))
    write_audio(folder / "long.wav", noise(40 * 640 + 15))
    project.write(*[[project.turn()]] * 20)
    for lead, tail in planned(project, noise=folder, min_noise=30, max_noise=30):
        assert lead[1] == "long.wav" and lead[2] == round(lead[2], 3) <= 0.4
        assert tail == (30, "long.wav", 0)
    failed = project.build(noise=folder, min_noise=31, max_noise=31).failed
    assert [(failure.line, failure.cause) for failure in failed] == [(n, "no noise long enough") for n in range(1, 21)]


def test_unusable_noise_is_left_out_with_a_warning(project):
    project.write([project.turn()])
    before = planned(project)
    (project.noise / "broken.mp3").write_text("not audio")
    shutil.copy(project.noise / "hum.wav", project.noise / "caf\udce9.wav")
    other, broken = project.build(steps="plan").warnings
    assert "left out 1 of" in other and "broken.mp3" in broken
    assert [draws(record) for record in project.lines(1)] == before


def test_noise_may_be_in_any_format(project):
    project.write([project.turn()])
    write_audio(project.root / "other/hum.aiff", noise(64000))
    assert {name for _, name, _ in planned(project, noise=project.root / "other")[0]} == {"hum.aiff"}


def test_a_noise_folder_that_cannot_serve_is_refused(project):
    project.write([project.turn()])
    (project.root / "empty").mkdir()
    for name, message in {"empty": "no noise in", "absent": "does not exist"}.items():
        with pytest.raises(CorpusError, match=message):
            project.build(noise=project.root / name)
    with pytest.raises(SettingError, match="would become noise"):
        project.build(noise=project.root)
    (project.root / "empty" / "broken.wav").write_text("not audio")
    with pytest.raises(CorpusError, match=r"broken\.wav"):
        project.build(noise=project.root / "empty")
