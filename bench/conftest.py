"""`pytest bench` times each op beside its peers and ends with a table of ratios."""

import pytest
import torch

import slr_ext
from ceilings import ceiling, share_of_ceiling
from memory import peak_bytes
from ratios import Timing, case_lines, row_lines

TIMINGS, FIGURES = [], []
ALL_THREADS = torch.get_num_threads()


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cpu or cuda")
    parser.addoption("--seconds", type=float, default=0.25, help="time spent on each measurement")
    parser.addoption("--chart", help="a picture in which to draw the ratios")


def pytest_configure(config):
    config.option.benchmark_max_time = str(config.option.seconds)
    config.option.benchmark_min_rounds = 3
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

    def time(run, who, rows, case, work=None):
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
            seconds = benchmark.stats.stats.median
            share = share_of_ceiling(work, seconds, threads) if work and device == "cpu" else None
            TIMINGS.append(Timing(row, case, where, who, seconds, peak, share))

    return time


@pytest.fixture
def record():
    """For a time that the test took itself, on all cores."""
    return lambda row, case, who, seconds: TIMINGS.append(
        Timing(row, case, f"{ALL_THREADS} thr", who, seconds, None, None)
    )


@pytest.fixture
def say():
    """For a figure that has no peer."""
    torch.set_num_threads(ALL_THREADS)
    return FIGURES.append


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    title = f"torch {torch.__version__}, {slr_ext.build_info()['instruction_set']}"
    terminalreporter.section(title)
    for threads in sorted({1, ALL_THREADS}) if any(timing.share for timing in TIMINGS) else ():
        operations, moved = (each / 1e9 for each in ceiling(threads))
        terminalreporter.line(f"{threads} thr: {2 * operations:.0f} GFLOP/s, {moved:.1f} GB/s")
    if config.option.chart:
        from chart import save_chart

        save_chart(TIMINGS, config.option.chart, title)
    for line in (*FIGURES, "", *case_lines(TIMINGS), "", *row_lines(TIMINGS)):
        terminalreporter.line(line)
