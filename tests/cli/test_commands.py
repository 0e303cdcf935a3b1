import json

import pytest
from support import EXAMPLES, noise, python, run, write_audio, write_corpus

from melmill import extras
from melmill.errors import ClipError, MissingExtraError
from melmill.features.catalog import feature_names
from melmill.files import below


def test_help_imports_nothing_heavy():
    code = """
import sys
from melmill.cli import main
main(["--help"], standalone_mode=False)
print({"numba", "numpy", "pyarrow", "torch"} & set(sys.modules))
"""
    printed = python(code)
    assert "svc-pack" in printed and printed.endswith("set()\n")


def test_build_prints_one_json_object_and_a_summary(tmp_path):
    result = run("build", EXAMPLES / "speech", tmp_path, "-f", "whisper", "-f", "gemma4:as=g", "--json")
    assert result.exit_code == 0
    computed, reused = {"whisper": 12, "g": 12}, {"whisper": 0, "g": 0}
    assert json.loads(result.stdout) == {"clips": 12, "computed": computed, "reused": reused, "failed": []}
    assert all(part in result.stderr for part in ("12 clips", "hours", "times real time", "MB"))
    info = json.loads(run("info", tmp_path, "--json").stdout)
    assert (info["clips"], info["speakers"], info["complete"]) == (12, 3, True)
    assert info["features"]["g"]["settings"]["n_mels"] == 128 and info["features"]["g"]["clips"] == 12


def test_exit_status(tmp_path):
    corpus, store = tmp_path / "corpus", tmp_path / "store"
    corpus.mkdir()
    assert run("build", corpus, store, "-f", "audio").exit_code == 2 and not store.exists()
    (corpus / "bad\x1b[31m.wav").write_text("no")
    assert run("build", corpus, store, "-f", "audio").exit_code == 2
    write_audio(corpus / "good.wav", noise(1000))
    result = run("build", corpus, store, "-f", "audio")
    assert result.exit_code == 1 and "Failed bad" in result.stderr and "\x1b" not in result.stderr


def test_audio_that_a_manifest_leaves_out_is_listed_but_is_no_failure(tmp_path):
    write_corpus(tmp_path / "corpus", 2)
    (tmp_path / "corpus/metadata.csv").write_text("file_name,text\ns0/00.wav,hello\n")
    result = run("build", tmp_path / "corpus", tmp_path / "store", "-f", "audio", "--json")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["clips"], printed["failed"]) == (0, 1, [])
    assert [skip["id"] for skip in printed["skipped"]] == ["s1/01.wav"] and "1 skipped" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build corpus store", "no features were asked for"),
        ("build nowhere store -f audio", "nowhere"),
        ("build corpus corpus -f audio", "not a melmill store"),
        ("build corpus corpus/s0/00.wav -f audio", "cannot use"),
        ("build corpus store -f audio --shard 2/2", "not a shard"),
        ("build corpus store -f audio --jobs -1", "out of range"),
        ("build corpus store -f audio --device tpu", "tpu"),
        ("build corpus store -f audio --alignments corpus", "no effect"),
        ("build corpus store -f audio -f audio:sample_rate=8000", "rename one with as="),
        ("info store", "there is no store"),
        ("verify corpus", "not a melmill store"),
        ("export store out --format flat", "there is no store"),
        ("bild", "did you mean 'build'"),
    ],
)
def test_mistakes_get_a_message_and_status_2(tmp_path, monkeypatch, arguments, message):
    write_corpus(tmp_path / "corpus", 1)
    monkeypatch.chdir(tmp_path)
    result = run(*arguments.split())
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "store").exists()


def test_features_gives_a_line_to_each_with_recipes_first():
    printed = run("features").stdout
    named = [line.split(":")[0].strip() for line in printed.splitlines() if line.startswith("  ")]
    assert named[0].startswith("--recipe ") and {"--recipe tts", "--cut text", "whisper", "transcript"} <= set(named)
    assert "transcript-text" not in named and len(printed.splitlines()) < len(feature_names()) + 25
    listed = json.loads(run("features", "--json").stdout)
    assert list(listed["features"]) == feature_names() and listed["features"]["whisper-v3"]["settings"]["n_mels"] == 128
    assert (
        listed["cuts"]["silence"]["settings"]["max_seconds"] == 30
        and "pitch:as=f0" in listed["recipes"]["svc"]["features"]
    )


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("whisper-v3", "n_mels=128 bands; 0 keeps the FFT's bins"),
        ("hifigan", "centering=hop sample pads half a frame"),
        ("silence", "max_seconds=30 the longest clip"),
        ("audio", "peak=none scale each clip"),
        ("tts", "-f mismatch"),
    ],
)
def test_features_describes_the_settings_of_one(name, said):
    assert said in " ".join(run("features", name).stdout.split())


def test_features_suggests_a_recipe_or_cut_for_a_mistyped_name():
    result = run("features", "silense")
    assert result.exit_code == 2 and "did you mean 'silence'" in result.stderr


def test_info_shows_only_what_differs_from_a_preset(tmp_path):
    asked = ["whisper", "hifigan:as=mel,n_mels=64,peak=0.5", "pitch:log=true"]
    run("build", EXAMPLES / "speech/john/002.flac", tmp_path, *(word for each in asked for word in ("-f", each)))
    printed = run("info", tmp_path).stdout
    lines = {"  whisper: whisper", "  mel: hifigan:n_mels=64,peak=0.5", "  pitch: pitch:log=true"}
    assert lines <= set(printed.splitlines()) and "n_fft" not in printed


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[dask\]'.*git\+"):
        extras.require("dask", "this")


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/../../x", "a//b", "", "a\0", "x" * 300])
def test_an_id_never_leads_outside_its_folder(tmp_path, name):
    with pytest.raises(ClipError):
        below(tmp_path, name)
