"""Commands, each in a fresh process. The videos are from the folder that SLR_DATA names."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import pytest
from synthetic import write_corpus

import slr
from ratios import OURS, Row

SLR = sys.executable, "-m", "slr"


def seconds_of(*command, **environment):
    started = time.perf_counter()
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - started


def test_starting(say):
    say(f"slr --help: {median(seconds_of(*SLR, '--help') for _ in range(9)):.3f} s")
    program = "import time, torch; t = time.time(); import slr_ext; print(time.time() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(3)]
    say(f"import slr_ext, after torch: {median(times):.3f} s")


@pytest.mark.parametrize("count", [1, 50])
def test_from_video_to_words(record, tmp_path, count):
    if "SLR_DATA" not in os.environ:
        pytest.skip("needs the Arabic signs")
    videos = sorted(Path(os.environ["SLR_DATA"], "arsl10-videos").glob("*/*/R02.mp4"))[:count]
    slr.train("words", write_corpus(tmp_path, 12), tmp_path / "model", epochs=1)
    plain = seconds_of(sys.executable, Path(__file__).with_name("plain_holistic.py"), *videos)
    command = *SLR, "recognize", "--model", tmp_path / "model", *videos
    for row in (
        Row("video to words, first time", 2, None),
        Row("video to words, cached", 20, None),
    ):
        record(row, f"{count} clips", "Holistic", plain)
        record(row, f"{count} clips", OURS, seconds_of(*command, XDG_CACHE_HOME=str(tmp_path)))
