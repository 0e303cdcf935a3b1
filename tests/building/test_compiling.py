"""Kernels that are compiled by children, tried with a tiny one."""

import os
import sys

import pytest
from support import noise, python, write_audio

import melmill
from melmill.building import compiling

KERNEL = "from melmill.dsp.jit import jit\n@jit\ndef tripled(x):\n    return 3 * x\n"
BUILD = """
import os, signal, time
from pathlib import Path
from kernel import tripled
from melmill.building import compiling

class Tripling:
    def __init__(self, number):
        self.warm_up = lambda: tripled(number)

def compile_slowly(kinds, result, compile=tripled._compiler.compile, parent=os.getpid()):
    if os.getpid() != parent:
        Path(str(kinds[0])).touch()
        time.sleep(0.3)
        if str(kinds[0]) == "float64":
            os.kill(os.getpid(), signal.SIGKILL)
    return compile(kinds, result)

compiling._measure, tripled._compiler.compile = lambda: None, compile_slowly
with compiling.Compilers([Tripling(1.0)], workers=3) as compilers:
    compilers.start([Tripling(1)])
    print(len(tripled.signatures))
    while not (Path("int64").exists() and Path("float64").exists()):
        time.sleep(0.01)
    print(tripled(2), tripled(2.5))
    print([str(kind) for kind, in tripled.stats.cache_misses])
try:
    os.wait()
except ChildProcessError:
    print("no child is left")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_child_compiles_what_the_cache_lacks_and_the_build_does_if_it_dies(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert python(BUILD, cwd=tmp_path, env=environment) == "0\n6 7.5\n['float64']\nno child is left\n"
    assert python(BUILD, cwd=tmp_path, env=environment) == "2\n6 7.5\n[]\nno child is left\n"


def test_the_first_stage_offers_the_kernels_of_the_last(tmp_path, monkeypatch):
    offered = []
    monkeypatch.setattr(compiling, "is_safe_to_fork", lambda: not offered)
    monkeypatch.setattr(compiling, "_is_cached", lambda warm_up: offered.append(warm_up.__qualname__) or not warm_up())
    write_audio(tmp_path / "talks/a.wav", noise(48000))
    melmill.build(tmp_path / "talks", tmp_path / "store", ["whisper", "pitch:grid=whisper"], cut="silence", jobs=2)
    assert offered[-2:] == ["FrontEndFeature.warm_up", "Pitch.warm_up"]
