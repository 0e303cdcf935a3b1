import os
import shutil

import huggingface_hub
import pytest
from support import python

from melmill.errors import SettingError
from melmill.features.encoders import checkpoint
from melmill.features.encoders.checkpoint import file_digest, find_checkpoint


def test_a_hub_name_and_a_copy_elsewhere_are_the_same_model(hub_folder, tmp_path, monkeypatch):
    shutil.copytree(hub_folder("openai/whisper-tiny"), tmp_path / "copy")
    monkeypatch.setattr(huggingface_hub, "list_repo_files", None)  # a cached model needs no network
    assert find_checkpoint(str(tmp_path / "copy")).digest == find_checkpoint("openai/whisper-tiny").digest


def test_weights_and_configuration_both_count(small_model):
    variants = [{}, {"seed": 1}, {"hidden_act": "relu"}, {}]
    digests = [find_checkpoint(str(small_model("HubertModel", **changes)[1])).digest for changes in variants]
    assert len(set(digests[:3])) == 3
    assert digests[3] == digests[0]


def test_a_file_is_hashed_again_only_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_SETTLED_SECONDS", -1)
    path = tmp_path / "weights"
    path.write_bytes(b"first")
    first, before = file_digest(path), path.stat()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.xxhash, "xxh3_128", None)
        assert file_digest(path) == first
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(b"other")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file_digest(path) != first


def test_planning_does_not_import_torch(small_model):
    code = """
import sys
from melmill.features.catalog import make_feature
make_feature("hubert", {"model": sys.argv[1]}).prepare(None, "cpu")
print("torch" in sys.modules, "transformers" in sys.modules)
"""
    assert python(code, small_model("HubertModel")[1]).split() == ["False", "False"]


def test_settings_saved_by_a_processor_are_found(small_model):
    folder = small_model("HubertModel")[1]
    (folder / "processor_config.json").write_text('\ufeff{"feature_extractor": {"do_normalize": false}}\r\n')
    assert find_checkpoint(str(folder)).preprocessor == {"do_normalize": False}


def test_what_is_not_a_model_is_named(tmp_path, monkeypatch):
    def refused(model, message):
        with pytest.raises(SettingError, match=message):
            find_checkpoint(str(model))

    def offline(name):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "list_repo_files", offline)
    refused("nobody/nothing", r"nobody/nothing is not a folder and cannot be fetched .*no route.*local folder")
    refused(tmp_path / "absent", "absent does not exist")
    refused(tmp_path, "cannot read .*config.json")
    (tmp_path / "config.json").write_text("[" * 100_000)
    refused(tmp_path, "must be JSON")
    (tmp_path / "config.json").write_text("{}")
    refused(tmp_path / "config.json", "is a file")
    refused(tmp_path, "lacks model.safetensors or pytorch_model.bin")
