"""Runs the op tests again on a build in which the CUDA sources run on the host.

All of that build, CPU kernels included, is under AddressSanitizer and UndefinedBehaviorSanitizer.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pybind11
import pytest

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build" / f"sanitized-{sys.implementation.cache_tag}"


def run(*command, **environment):
    tools = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": tools, **environment}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's sanitizer runtime")
def test_ops_pass_with_cuda_on_the_host_under_sanitizers():
    options = {
        "SLR_HOST_CHECK": "ON",
        "CMAKE_CXX_COMPILER": "g++",
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
    }
    run(
        "cmake", "-G", "Ninja", "-B", BUILD, *(f"-D{key}={value}" for key, value in options.items())
    )
    run("cmake", "--build", BUILD)
    # libstdc++ too, or the runtime cannot intercept C++ exceptions in a C program such as Python.
    preloads = [run("g++", f"-print-file-name={name}") for name in ("libasan.so", "libstdc++.so")]
    workers = str(min(4, len(os.sched_getaffinity(0))))
    report = run(
        *(sys.executable, "-m", "pytest", "tests/ops", "-x", "-v", "--capture=sys", "-n", workers),
        SLR_SANITIZED_MODULE=str(next(BUILD.glob("_C*.so"))),
        LD_PRELOAD=" ".join(preloads),
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1",
        CUDA_VISIBLE_DEVICES="",
        OMP_NUM_THREADS="1",
        OMP_WAIT_POLICY="passive",
    )
    assert re.search(r"PASSED .*\[cuda-on-host\]", report)
