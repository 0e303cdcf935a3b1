import os
from pathlib import Path

import pytest
from browsers import tab  # noqa: F401
from hypothesis import settings
from s3 import bucket, s3_service  # noqa: F401

# Test processes already fill the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds data/ (real recordings) and reference/ (other programs' outputs)."""
    if not os.environ.get("MELMILL_TEST_DATA"):
        pytest.skip("needs real recordings: set MELMILL_TEST_DATA")
    return Path(os.environ["MELMILL_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data"


@pytest.fixture(scope="session")
def reference(shared):
    return shared / "reference"
