"""Clips that are not in their speaker's voice."""

import json

import numpy as np
import pytest
from support import noise, run, write_audio

import melmill


def reasons(folder, rows, feature):
    (folder / "clips.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert not melmill.build(folder / "clips.jsonl", folder / "store", [feature]).failed
    suspects = json.loads(run("info", folder / "store", "--json").stdout)["suspects"]
    return {suspect["id"]: suspect["reason"] for suspect in suspects if suspect["kind"] == "voice"}


def test_swapped_labels_and_a_stranger_are_found_among_real_speakers(data, tmp_path):
    paths = sorted((data / "librispeech").rglob("*.flac"))
    rows = [{"id": path.stem, "audio": str(path), "speaker": path.parts[-3]} for path in paths]
    assert reasons(tmp_path, rows, "spk") == {}
    truth = {row["id"]: row["speaker"] for row in rows[3::14]}
    for place in range(3, len(rows), 14):
        rows[place]["speaker"] = rows[place - 7]["speaker"]
    rows.append({"id": "stranger", "audio": str(data / "ljspeech/wavs/LJ001-0001.wav"), "speaker": "1998"})
    found = reasons(tmp_path, rows, "spk")
    assert "from the voice of 1998" in (reason := found.pop("stranger")) and "sounds like" not in reason
    assert {id: reason.partition(":")[0] for id, reason in found.items()} == {
        id: f"sounds like {speaker}" for id, speaker in truth.items()
    }
    assert set(melmill.open(tmp_path / "store", flags="voice").ids) == {"stranger", *truth}


@pytest.mark.parametrize("shared", [0, 3])  # some models' vectors all point much the same way
def test_only_speakers_with_enough_clips_of_one_voice_are_judged(tmp_path, shared):
    generator = np.random.default_rng(0)
    voices = generator.normal(size=(30, 64)) + shared * generator.normal(size=64)
    labelled = {
        "a": [1] * 40 + [0] * 160,  # a fifth are wrong, and come first
        "b": [1] * 9 + [2],
        "few": [3, 3, 3, 0],
        "crowd": list(range(10, 30)),
        None: [4] * 9 + [0],
    }
    write_audio(tmp_path / "a.wav", noise(48000))
    (tmp_path / "spk").mkdir()
    rows = []
    for speaker, numbers in labelled.items():
        for place, number in enumerate(numbers):
            rows.append({"id": f"{speaker}{place}", "audio": "a.wav", "speaker": speaker})
            np.save(tmp_path / f"spk/{speaker}{place}.npy", voices[number] + 0.4 * generator.normal(size=64))
    found = reasons(tmp_path, rows, f"import:as=spk,dir={tmp_path}/spk,kind=vector")
    named = {id: reason.startswith("sounds like b:") for id, reason in found.items()}
    assert named == {f"a{place}": True for place in range(40)} | {"b9": False}
