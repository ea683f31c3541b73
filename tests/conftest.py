import importlib.util
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Workers share the cores, and idle OpenMP threads would spin on them.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# test_sanitized.py reruns the op tests with its own build in place of the installed one.
if "SLR_SANITIZED_MODULE" in os.environ:
    spec = importlib.util.spec_from_file_location("slr_ext._C", os.environ["SLR_SANITIZED_MODULE"])
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


@pytest.fixture(scope="session")
def slr_data():
    if not os.environ.get("SLR_DATA"):
        pytest.skip("set SLR_DATA to the folder of public data sets")
    return Path(os.environ["SLR_DATA"])
