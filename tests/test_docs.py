"""Every bash and python block of the manual is run, unless `<!-- not run -->` stands above it.

The pages run in this process, so that torch, the kernels and the libraries load once for all of them.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache

import pytest
from support import EXAMPLES, ROOT, run

from melmill.features.catalog import default_settings, feature_names
from melmill.features.columns import AudioSettings
from melmill.features.cuts import CUTS
from melmill.features.descriptions import describe_settings

PAGES = sorted(
    path.relative_to(ROOT) for pattern in ("*.md", "docs/*.md", "examples/**/*.md") for path in ROOT.glob(pattern)
)
BLOCK = re.compile(r"(<!-- not run -->\n)?^```(bash|python)\n(.*?)^```", re.M | re.S)
HUB_MODEL = re.compile(r"\b(openai|facebook|openai-community)/[\w.-]+")


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    return [(language, code) for skipped, language, code in BLOCK.findall(text(page)) if not skipped]


@cache
def hub_answers():
    from huggingface_hub import hf_hub_download

    with suppress(OSError):
        return hf_hub_download("openai/whisper-tiny", "config.json")


def run_commands(code, monkeypatch):
    for line in code.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "melmill":
            result = run(*arguments)
            assert result.exit_code == 0, f"{line}\n{result.stderr}"
        elif program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            subprocess.run(["bash", "-c", line], check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=str)
def test_a_pages_blocks_run(page, tmp_path, monkeypatch):
    if any(HUB_MODEL.search(code) for _, code in blocks(page)) and not hub_answers():
        pytest.skip("the model hub cannot be reached")
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, (language, code) in enumerate(blocks(page)):
        if language == "bash":
            run_commands(code, monkeypatch)
        else:
            (script := tmp_path / f"block_{number}.py").write_text(code, encoding="utf-8")
            names = runpy.run_path(str(script), names, "__main__")


def test_the_demo_is_the_readmes_first_job():
    recipe = re.search(r"^demo:.*\n((?:\t.*\n)+)", text("Makefile"), re.M)[1].replace("$(BIN)/", "")
    assert shlex.split(recipe) == shlex.split(blocks("README.md")[0][1], comments=True)


def test_the_reference_is_current():
    made = runpy.run_path(str(ROOT / "scripts/reference.py"))["page"]()
    assert text("docs/reference.md") == made, "run python scripts/reference.py"


def test_every_setting_is_described():
    kinds = {type(each): each for each in (*map(default_settings, feature_names()), *CUTS.values(), AudioSettings())}
    assert [each.name for settings in kinds.values() for each in describe_settings(settings) if not each.meaning] == []


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", text(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(path), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
