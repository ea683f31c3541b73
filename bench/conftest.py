"""`pytest bench` times each op beside its peers and ends with a table of ratios."""

import pytest
import torch

import slr_ext
from memory import peak_bytes
from ratios import Timing, case_lines, row_lines

TIMINGS = []
ALL_THREADS = torch.get_num_threads()


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cpu or cuda")
    parser.addoption("--seconds", type=float, default=0.25, help="time spent on each measurement")


def pytest_configure(config):
    config.option.benchmark_max_time = str(config.option.seconds)
    config.option.benchmark_min_rounds = 5
    config.option.benchmark_quiet = not config.option.verbose > 0
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


def pytest_generate_tests(metafunc):
    if "threads" in metafunc.fixturenames:
        counts = {1, ALL_THREADS} if metafunc.config.option.device == "cpu" else {ALL_THREADS}
        metafunc.parametrize("threads", sorted(counts), ids="{}threads".format)


@pytest.fixture
def device(request):
    return request.config.option.device


@pytest.fixture
def measure(benchmark, device, threads):
    """measure(run, who, rows, case) times run() as `who`, for those rows of the table."""
    torch.set_num_threads(threads)
    torch.manual_seed(0)

    def time(run, who, rows, case):
        def finished():
            run()
            if device == "cuda":
                torch.cuda.synchronize()

        finished()
        finished()
        benchmark(finished)
        where = "GPU" if device == "cuda" else f"{threads} thr"
        # onnxruntime keeps its memory between calls, which hides its peak.
        peak = None if who == "onnxruntime" else peak_bytes(finished, device)
        for row in rows if benchmark.stats else ():
            TIMINGS.append(Timing(row, case, where, who, benchmark.stats.stats.median, peak))

    return time


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    info = slr_ext.build_info()
    terminalreporter.section(f"torch {torch.__version__}, {info['instruction_set']}")
    for line in (*case_lines(TIMINGS), "", *row_lines(TIMINGS)):
        terminalreporter.line(line)
