"""Builds, checks and benchmarks every CUDA kernel on this machine's GPU, offline.

python bench/gpu_check.py [--logs FOLDER]
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
BUDGET_SECONDS = 465
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
CUDA_TESTS = [*PYTEST, str(ROOT / "tests/ops"), "-k"]
PROBE = "from slr_ext import build_info as b; assert b()['cuda_usable'], b()['cuda_status']"
# Small shapes that between them launch every kernel.
SMALL = (
    "cuda and (nan_padding or wide_layers or enumeration or the_cpus_results or likeliest_path"
    " or (equals_torch and mean) or every_norm or viterbi_equals"
    " or (temporal_conv and equals_the_twin))"
)
# Each family of cells, and each op beside the peers that need no compiling.
TIMED = "not compile and not plain and not lstm2 and not lstm4 and not lstm5 and not lstm10"


class Check:
    """Runs stages as child processes, all within one budget of time."""

    def __init__(self, logs, packages):
        self.logs, self.started, self.failed = logs, time.monotonic(), False
        major, minor = torch.cuda.get_device_capability()
        self.packages = packages
        self.environment = os.environ | {
            "PYTHONPATH": str(packages),
            "TORCH_CUDA_ARCH_LIST": f"{major}.{minor}",
        }

    def start(self, name, command, **environment):
        with (self.logs / f"{name}.log").open("w") as log:
            options = {"stdout": log, "stderr": log, "env": self.environment | environment}
            return name, subprocess.Popen(
                command, cwd=self.packages, start_new_session=True, **options
            )

    def finish(self, name, process, until=BUDGET_SECONDS):
        """Waits until so many seconds into the check, and returns the stage's output."""
        try:
            code = process.wait(max(0, self.started + until - time.monotonic()))
            verdict = "FAILED" if code else "ok"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            verdict = "TOO SLOW"
        self.failed |= verdict != "ok"
        lines = (self.logs / f"{name}.log").read_text(errors="replace").splitlines() or [""]
        print(f"{name:<11}{verdict:<9}{time.monotonic() - self.started:>4.0f} s  {lines[-1][:70]}")
        return lines


def run_stages(check):
    offline = ["--no-build-isolation", "--no-deps", "--no-index", "--target", str(check.packages)]
    offline.append("--ignore-requires-python")  # the ops themselves run on 3.12 and torch 2.11
    check.finish(
        *check.start("build", [sys.executable, "-m", "pip", "install", *offline, str(ROOT)])
    )
    if not check.failed:
        check.finish(*check.start("probe", [sys.executable, "-c", PROBE]))
    if check.failed:
        return

    stages = [check.start("tests", [*CUDA_TESTS, "cuda", "-n", "4"])]
    sanitizer = shutil.which("compute-sanitizer")
    for tool in ("memcheck", "racecheck", "synccheck") if sanitizer else ():
        options = ["--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=slr"]
        # torch's own pool of memory would hide an overrun.
        command = [sanitizer, *options, *CUDA_TESTS, SMALL]
        stages.append(check.start(tool, command, PYTORCH_NO_CUDA_MEMORY_CACHING="1"))
    if not sanitizer:
        check.failed = True
        print("compute-sanitizer is not on PATH")
    for stage in stages:
        check.finish(*stage, until=BUDGET_SECONDS - 120)

    options = ["--device", "cuda", "--seconds", "0.05", "-k", TIMED]
    # These import the recognizers, which need a newer Python than the ops.
    options += [f"--ignore={ROOT}/bench/test_{n}.py" for n in ("recognizers", "commands", "growth")]
    lines = check.finish(*check.start("bench", [*PYTEST, str(ROOT / "bench"), *options]))
    table = [at for at, line in enumerate(lines) if line.startswith("fastest peer")]
    print("", *(lines[table[0] : -1] if table else []), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, default=ROOT / "build/gpu-check")
    logs = parser.parse_args().logs.resolve()
    if not torch.cuda.is_available():
        sys.exit("error: torch finds no GPU")
    logs.mkdir(parents=True, exist_ok=True)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; logs in {logs}")
    with tempfile.TemporaryDirectory() as packages:
        check = Check(logs, Path(packages))
        run_stages(check)
    sys.exit(check.failed)


if __name__ == "__main__":
    main()
