import ast
import json

import numpy as np
import pytest
from support import EXAMPLES, ROOT, python, run

SOURCE = ROOT / "src/melmill"
LAYERS = ["errors", "extras", "files", "remote", "backlog", "tensors", "locations", "dsp", "audio", "corpus"]
LAYERS += ["features", "store", "suspects", "describe", "augment"]
LAYERS += ["building", "export", "dialogue", "report", "review", "identify", "torch", "cli", "__main__"]

# `select(flags=)` asks for suspects when it is called.
DOWNWARDS = {("store/view.py", "melmill.suspects.flagged")}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_up_the_layers():
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        own = LAYERS.index(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
        for name in imported(path):
            package, layer, *_ = [*name.split("."), ""]
            if package == "melmill" and layer in LAYERS[own + 1 :]:
                assert (str(path.relative_to(SOURCE)), name) in DOWNWARDS


def test_public_modules_need_no_import_of_their_own():
    code = """
import sys, melmill
assert issubclass(melmill.errors.ClipError, melmill.MelmillError) and not hasattr(melmill, "nothing")
print(melmill.export.export.__name__, "torch" in sys.modules, melmill.torch.FrontEnd("whisper").width)
"""
    assert python(code).split() == ["export", "False", "80"]


SLOW = ["av", "inflect", "llvmlite", "numba", "praatio", "soundfile", "soxr"]
SETTING_UP = """
import sys
from melmill.corpus.source import read_corpus
from melmill.features.catalog import feature_names, is_front_end
from melmill.features.columns import ColumnSet
from melmill.features.recipes import gather_requests

corpus = read_corpus(sys.argv[1])
others = ["audio:loudness=-23", "energy:grid=parakeet", "pitch:grid=mel", f"import:dir={sys.argv[2]},kind=vector"]
for requests in (
    gather_requests([*filter(is_front_end, feature_names())], None),
    gather_requests(others, None),
    gather_requests([], "prosody"),
):
    ColumnSet(requests, {}, {}).prepare(corpus, "cpu")
print(*sys.modules)
"""


def test_setting_features_up_imports_nothing_slow(tmp_path):
    (tmp_path / "linda").mkdir()
    np.save(tmp_path / "linda/001.npy", np.ones(4, np.float32))
    modules = python(SETTING_UP, EXAMPLES / "speech", tmp_path).split()
    assert "melmill.features.pitch.feature" in modules and [name for name in SLOW if name in modules] == []


RERUN = """
import sys
from melmill.cli import main
main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.parametrize("asked", ["-f whisper -f pitch -f audio:loudness=-23", "--recipe prosody", "--recipe tts"])
def test_a_build_with_nothing_to_do_imports_nothing_slow(asked, tmp_path):
    arguments = ["build", EXAMPLES / "speech", tmp_path / "store", *asked.split(), "--json"]
    assert run(*arguments).exit_code == 0
    *summary, modules = python(RERUN, *arguments).splitlines()
    assert set(json.loads("".join(summary))["reused"].values()) == {12}
    assert [name for name in SLOW if name in modules.split()] == []
