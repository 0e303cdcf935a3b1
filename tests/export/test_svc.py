import json

import numpy as np
import pytest
import torch
from support import tone, write_audio

import melmill
from melmill.errors import SettingError
from melmill.export import export


def build(folder, clips, pitch="pitch:as=f0"):
    """A store whose mel stands in for the networks' states."""
    (folder / "vectors").mkdir(exist_ok=True)
    write_audio(folder / "tone.wav", tone(16000, 220))
    for id in clips:
        (folder / f"vectors/{id}").parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"vectors/{id}.npy", np.full(4, len(id)))
    lines = [json.dumps({"id": id, "audio": "tone.wav", "speaker": speaker}) for id, speaker in clips.items()]
    (folder / "clips.jsonl").write_text("\n".join(lines))
    return rebuild(folder, pitch)


def rebuild(folder, pitch="pitch:as=f0"):
    features = ["svc:as=mel", pitch, f"import:as=spk,dir={folder}/vectors,kind=vector,dtype=float16"]
    melmill.build(folder / "clips.jsonl", folder / "store", features, prune=True)
    return melmill.open(folder / "store")


def files(out):
    return sorted(path.relative_to(out).as_posix() for path in out.rglob("[!.]*") if path.is_file())


def test_bundles_go_below_their_speakers_and_never_outside(tmp_path):
    store = build(tmp_path, {"ann/1": "ann", "1": "ann", "22": "bob", "3": None, "4": ".."})
    result = export(store, tmp_path / "out", "svc", ppg="mel", hubert="mel")
    assert [(failure.id, failure.cause) for failure in result.failed] == [
        ("1", "same file name"),
        ("4", "unusable name"),
    ]
    assert files(tmp_path / "out") == ["3.pt", "ann/1.pt", "bob/22.pt", "singer/ann.spk.npy", "singer/bob.spk.npy"]
    assert np.load(tmp_path / "out/singer/ann.spk.npy").tolist() == [5] * 4


def test_the_bundle_of_a_clip_that_later_fails_its_build_is_withdrawn(tmp_path):
    export(build(tmp_path, {"1": "ann", "2": "ann"}), tmp_path / "out", "svc", ppg="mel", hubert="mel")
    (tmp_path / "vectors/2.npy").unlink()
    result = export(rebuild(tmp_path), tmp_path / "out", "svc", ppg="mel", hubert="mel")
    assert (result.written, result.reused) == (0, 1)
    assert files(tmp_path / "out/ann") == ["1.pt"]


def test_deleted_clips_take_their_bundles_and_means_with_them_and_no_others(tmp_path):
    out, clips = tmp_path / "out", {"1": "ann", "2": "ann", "3": "ann", "4": "bob"}
    export(build(tmp_path, clips), out, "svc", ppg="mel", hubert="mel")
    (out / "ann/mine.pt").write_text("mine")
    (tmp_path / "more").mkdir()
    export(build(tmp_path / "more", {"5": "cy"}), out, "svc", ppg="mel", hubert="mel")
    del clips["4"]
    export(build(tmp_path, clips), out, "svc", ppg="mel", hubert="mel")
    bundles = ["ann/1.pt", "ann/2.pt", "ann/3.pt", "ann/mine.pt", "cy/5.pt"]
    assert files(out) == [*bundles, "singer/ann.spk.npy", "singer/cy.spk.npy"]
    assert not (out / "bob").exists()


def test_every_bundle_lies_directly_in_its_speakers_folder(tmp_path):
    ids = ["songs/alto/aria_000", "live/take/2", "a/alto/1", "b/alto/1"]
    export(build(tmp_path, dict.fromkeys(ids, "alto")), tmp_path / "out", "svc", ppg="mel", hubert="mel")
    assert files(tmp_path / "out/alto") == ["a_alto_1.pt", "aria_000.pt", "b_alto_1.pt", "live_take_2.pt"]


def test_cut_clips_with_no_speaker_are_where_trainers_look(tmp_path, caplog):
    write_audio(tmp_path / "songs/aria.wav", tone(32000, 220))
    spk = melmill.feature(lambda audio: np.ones(4, np.float32), name="spk", kind="vector")
    melmill.build(tmp_path / "songs", tmp_path / "store", ["svc:as=mel", "pitch:as=f0", spk], cut="silence")
    export(melmill.open(tmp_path / "store"), tmp_path / "out", "svc", ppg="mel", hubert="mel")
    assert files(tmp_path / "out") == ["unknown/aria_00000000-00002000.pt"]
    assert "no speaker" in caplog.text


def test_spk_can_be_left_out(tmp_path):
    store = build(tmp_path, {"1": "ann"})
    for clips, options in (store, {"spk": "none"}), (store.select(features=["mel", "f0"]), {}):
        export(clips, tmp_path / "out", "svc", ppg="mel", hubert="mel", **options)
        assert files(tmp_path / "out") == ["ann/1.pt"]
        assert list(torch.load(tmp_path / "out/ann/1.pt", weights_only=True)) == ["mel", "ppg", "hubert", "f0"]


@pytest.mark.parametrize("pitch", ["pitch:as=f0", "pitch:as=f0,log=true"])
def test_pitch_is_logged_exactly_once(tmp_path, pitch):
    export(build(tmp_path, {"1": None}, pitch), tmp_path / "out", "svc", ppg="mel", hubert="mel")
    bundle = torch.load(tmp_path / "out/1.pt", weights_only=True)
    assert bundle["f0"][50] == pytest.approx(np.log(220), abs=0.01)
    assert bundle["spk"].dtype == torch.float32


def test_missing_and_unsuitable_columns_are_named(tmp_path):
    store = build(tmp_path, {"1": None})
    with pytest.raises(SettingError, match=r"no column 'ppg'.*--recipe svc.*--set ppg=COLUMN"):
        export(store, tmp_path / "out", "svc")
    with pytest.raises(SettingError, match="f0 must be of kind pitch, but mel is of kind frames"):
        export(store, tmp_path / "out", "svc", ppg="mel", hubert="mel", f0="mel")


def test_silent_clips_are_named(tmp_path, caplog):
    build(tmp_path, {"1": "ann"})
    write_audio(tmp_path / "tone.wav", np.zeros(16000))
    assert export(rebuild(tmp_path), tmp_path / "out", "svc", ppg="mel", hubert="mel").written == 1
    assert "Silent clips were packed like the rest: 1" in caplog.text
