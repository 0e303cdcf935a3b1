import signal
import sys

import pytest
from support import contents, python, write_corpus

import melmill

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
FEATURES = ["whisper", "pitch:grid=whisper", "energy:grid=whisper"]
# A fresh interpreter, since a test runner has threads of its own.
BUILD = f"""
import os, resource, signal, sys
import melmill
from melmill.building import processes
from melmill.features.frontend.feature import FrontEndFeature

processes.FEWEST_FILES, parent, compute = 1, os.getpid(), FrontEndFeature.compute
signal.signal(signal.SIGCHLD, signal.SIG_DFL if sys.argv[3] == 'pass' else signal.SIG_IGN)
logs = [open(os.devnull, 'w', buffering=1) for _ in range(20)]

def in_a_worker(self, item):
    assert os.getpid() != parent
    if item.clip.id == "s0/09":
        exec(sys.argv[3])
    return compute(self, item)

FrontEndFeature.compute = in_a_worker
try:
    print([failure.id for failure in melmill.build(*sys.argv[1:3], {FEATURES}, jobs=3).failed])
except melmill.MelmillError as error:
    print(error)
"""

# The lock stands for any that a library takes, such as Numba's while it compiles. It is held until a worker needs it.
BESIDE_A_THREAD = """
import _thread, sys, threading
import melmill
from melmill.building import processes
from melmill.features.frontend.feature import FrontEndFeature

processes.FEWEST_FILES, compute = 1, FrontEndFeature.compute
lock, held, needed = threading.Lock(), threading.Event(), threading.Event()

def hold():
    with lock:
        held.set()
        needed.wait()

def progress(done, total):
    if not held.is_set():
        exec(sys.argv[3])
        held.wait()

def with_the_lock(self, item):
    needed.set()
    with lock:
        return compute(self, item)

FrontEndFeature.compute = with_the_lock
print(melmill.build(*sys.argv[1:3], "whisper", jobs=2, progress=progress).computed["whisper"])
"""


@pytest.mark.parametrize("start", ["threading.Thread(target=hold, daemon=True).start()", "_thread.start_new(hold, ())"])
def test_a_build_does_not_hang_on_a_lock_that_another_thread_holds(tmp_path, start):
    write_corpus(tmp_path / "corpus", 4)
    assert python(BESIDE_A_THREAD, tmp_path / "corpus", tmp_path / "store", start, timeout=120) == "4\n"


@pytest.mark.parametrize(
    ("trouble", "printed"),
    [
        ("pass", "['bad']"),
        ("[print('must not land in a shard', file=log) for log in logs]", "['bad']"),
        (f"os.kill(os.getpid(), {signal.SIGKILL:d})", "a worker process was killed"),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", "File too large"),
    ],
)
def test_processes_give_the_values_of_one_thread_or_say_why_not(tmp_path, trouble, printed):
    write_corpus(tmp_path / "corpus", 30)
    (tmp_path / "corpus/bad.wav").write_text("no")
    melmill.build(tmp_path / "corpus", tmp_path / "thread", FEATURES, jobs=1)
    assert printed in python(BUILD, tmp_path / "corpus", tmp_path / "forked", trouble)
    summary = melmill.build(tmp_path / "corpus", tmp_path / "forked", FEATURES)
    assert (summary.computed["whisper"] == 0) == (printed == "['bad']")
    assert list(contents(tmp_path / "forked").items()) == list(contents(tmp_path / "thread").items())


def test_a_few_long_recordings_are_worth_forking_for(tmp_path):
    write_corpus(tmp_path / "corpus", 2, samples=2_200_000)
    unforced = BUILD.replace("processes.FEWEST_FILES, parent", "_, parent")
    assert python(unforced, tmp_path / "corpus", tmp_path / "forked", "pass").strip() == "[]"
    melmill.build(tmp_path / "corpus", tmp_path / "alone", FEATURES, jobs=1)
    assert contents(tmp_path / "forked") == contents(tmp_path / "alone")
