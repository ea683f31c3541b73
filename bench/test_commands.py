"""Commands, each in a fresh process. The videos are from the folder that SLR_DATA names."""

import os
import shutil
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


def test_each_command(say, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path, 96)
    Path("lines.txt").write_text("I SEE HOUSE YOU WANT BOOK\n" * 10_000)
    commands = [
        "info",
        "demo",
        "settings hmm",
        "score lines.txt lines.txt",
        "train sentences manifest.csv -o model --epochs 1",
        "crossval sentences manifest.csv --epochs 1",
        "eval model manifest.csv",
        "recognize 0.npy --model model",
        "align 0.npy SEE --model model",
        "export model -o model.onnx",
    ]
    if "SLR_DATA" in os.environ:
        shutil.copy(Path(os.environ["SLR_DATA"], "asl-7users/Dataset/user_3/L0.jpg"), "hand.jpg")
        shutil.copy(Path(os.environ["SLR_DATA"], "arsl10-videos/user01/G01/R02.mp4"), "clip.mp4")
        commands += ["recognize hand.jpg", "extract clip.mp4 -o poses", "head-pose clip.mp4"]
    for command in commands:
        seconds = seconds_of(*SLR, *command.split(), XDG_CACHE_HOME=str(tmp_path))
        say(f"slr {command}: {seconds:.1f} s")
