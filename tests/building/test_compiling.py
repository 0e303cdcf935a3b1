"""Kernels that are compiled by children, tried with a tiny one."""

import os
import sys

import pytest
from support import python

KERNEL = "from melmill.dsp.jit import jit\n@jit\ndef tripled(x):\n    return 3 * x\n"
BUILD = """
import os, sys
from kernel import tripled
from melmill.building.compiling import Compilers

class Tripling:
    def warm_up(self):
        tripled(1)

class Dying:
    def warm_up(self):
        from melmill.dsp import jit
        leave = jit.before_compiling
        jit.before_compiling = lambda name: leave(name) or os._exit(1)
        tripled(1.0)

with Compilers() as compilers:
    compilers.start([Tripling(), Tripling(), Dying()])
    print(len(compilers.descriptors), len(tripled.signatures))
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
    assert python(BUILD, cwd=tmp_path, env=environment) == "2 0\n6 7.5\n['float64']\nno child is left\n"
    assert python(BUILD, cwd=tmp_path, env=environment) == "0 2\n6 7.5\n[]\nno child is left\n"
