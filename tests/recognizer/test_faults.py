"""Being killed, a full disk, and input past the limits."""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from synthetic_video import signing, write_video

import slr
from slr.training import checkpoints

SMALL = {"blocks": 1, "channels": 16, "stream_channels": 8, "hidden_size": 4}


class Killed(BaseException):
    pass


def train(corpus, output, kill_at=None, **options):
    """Returns the model, and how many epochs this call ran."""
    ran = []

    def progress(epoch):
        if len(ran) == kill_at:
            raise Killed
        ran.append(epoch)

    options = {"epochs": 6, "settings": SMALL | {"learning_rate": [1e-2, 1e-3]}} | options
    return slr.train("sentences", corpus, output, progress=progress, **options), len(ran)


def assert_same(one, other):
    assert one.history == other.history
    torch.testing.assert_close(one.network.state_dict(), other.network.state_dict(), rtol=0, atol=0)


@pytest.fixture
def every_epoch(monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)


def test_training_resumes_from_any_epoch_to_the_same_model(small_corpus, tmp_path, every_epoch):
    whole, epochs = train(small_corpus, None, lm=True)
    for done in (1, 2, 3, 4, 7):
        with pytest.raises(Killed):
            train(small_corpus, tmp_path / str(done), kill_at=done, lm=True)
        with pytest.raises(slr.SlrError, match="not a saved model"):
            slr.Recognizer.load(tmp_path / str(done))
        resumed, left = train(small_corpus, tmp_path / str(done), lm=True)
        assert (
            left == epochs - done and resumed.language_model.weight == whole.language_model.weight
        )
        assert_same(resumed, whole)
        assert not list(tmp_path.glob("*/checkpoint*"))


@pytest.mark.parametrize("change", ["seed", "clip", "damage"])
def test_another_run_or_a_damaged_one_is_not_taken_up(small_corpus, tmp_path, every_epoch, change):
    with pytest.raises(Killed):
        train(small_corpus, tmp_path / "m", kill_at=1)
    (saved,) = (tmp_path / "m").iterdir()
    if change == "clip":
        np.save(path := small_corpus.with_name("0.npy"), np.load(path)[1:])
    if change == "damage":
        saved.write_bytes(saved.read_bytes()[:-9])
    assert train(small_corpus, tmp_path / "m", seed=int(change == "seed"))[1] == 8


def test_a_full_disk_loses_only_what_could_not_be_written(
    small_corpus, tmp_path, every_epoch, monkeypatch
):
    synced = []

    def fill_up(_):
        if len(synced) == 6:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        synced.append(None)

    with monkeypatch.context() as patch, pytest.raises(slr.SlrError, match="No space left"):
        patch.setattr(os, "fsync", fill_up)
        train(small_corpus, tmp_path / "m")
    assert all(path.name.startswith("checkpoint") for path in (tmp_path / "m").iterdir())
    resumed, left = train(small_corpus, tmp_path / "m")
    assert left == 2
    assert_same(resumed, train(small_corpus, None)[0])


def kill_once(condition, *command):
    """SIGKILL a command and its workers, as soon as the condition holds."""
    process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL)
    while not condition():
        assert process.poll() is None
        time.sleep(0.002)
    os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL


def test_a_training_process_that_is_killed_resumes(small_corpus, tmp_path):
    program = "import slr.cli, slr.training.checkpoints as c; c.SECONDS_BETWEEN = 0; slr.cli.main()"
    command = [sys.executable, "-c", program, "train", "sentences", small_corpus, "--epochs", "30"]
    command += [f"--set={name}={value}" for name, value in SMALL.items()]
    kill_once(lambda: any(tmp_path.glob("a/checkpoint*-1-0.*")), *command, "-o", tmp_path / "a")
    logs = [
        subprocess.run([*command, "-o", tmp_path / n], capture_output=True).stderr for n in "ab"
    ]
    assert b"Resuming after epoch" in logs[0] and b"Resuming" not in logs[1]
    assert sorted(os.listdir(tmp_path / "a")) == sorted(os.listdir(tmp_path / "b"))  # by checksum


def test_an_extraction_that_is_killed_resumes(slr_data, tmp_path):
    photos = sorted((slr_data / "asl-7users/Dataset/user_3").glob("*0.jpg"))[:12]
    command = sys.executable, "-m", "slr", "extract", "--parts=hands", *photos, "-o", tmp_path / "a"
    kill_once(lambda: len(list(tmp_path.glob("a/*.pose"))) > 2, *command)
    resumed = slr.extract(photos, tmp_path / "a", parts="hands")
    assert resumed.kept > 2 and resumed.written > 0
    slr.extract(photos, tmp_path / "b", parts="hands")
    for whole in (tmp_path / "b").iterdir():
        assert whole.read_bytes() == (tmp_path / "a" / whole.name).read_bytes()


# Each is refused within 256 MiB more than the process has after one small job.
CAPPED = """
import re, resource, sys
import slr
from slr import cli
folder = sys.argv[1]
slr.Recognizer.load().recognize(f"{folder}/small.npy")
import av, PIL.Image, pose_format, pydantic
used = 1024 * int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**28,) * 2)
for line in sys.stdin:
    sys.argv = ["slr", *line.split()]
    try:
        cli.main()
    except SystemExit as stop:
        print(stop.code)
"""


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="reads Linux's /proc")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, small_corpus, save):
    def sparse(name, size, start=b""):
        (tmp_path / name).write_bytes(start)
        os.truncate(tmp_path / name, size)

    save(np.load(small_corpus.with_name("0.npy")), "small.npy")
    sparse("wide.ppm", 3 * 20_000**2, b"P6 20000 20000 255\n")
    sparse("huge.pose", 3 << 30)
    sparse("huge.csv", 1 << 30)
    np.lib.format.open_memmap(tmp_path / "long.npy", "w+", np.float32, (10**7, 2, 21, 2))
    np.lib.format.open_memmap(tmp_path / "many.npy", "w+", np.float32, (100, 10**6))
    write_video(tmp_path / "day.mp4", signing(["RED"] * 1900), fps=1)
    slr.Recognizer.load().save(tmp_path / "model")
    os.truncate(next(Path(tmp_path, "model").glob("weights*")), 3 << 30)
    refusals = {
        "recognize wide.ppm": "pixels",
        "recognize huge.pose": "2 GiB for a .pose",
        "recognize long.npy --no-split": "600 s a clip",
        "recognize many.npy": "the limit is 8192",
        "recognize day.mp4": "4 hours",
        "recognize small.npy --beam-size 1000000": "1000",
        "recognize small.npy --model model": "2 GiB for weights",
        "train words huge.csv -o m": "128 MiB",
        "train sentences small/manifest.csv -o m --set channels=4096 --set blocks=99": "2 GiB",
    }
    command = sys.executable, "-c", CAPPED, tmp_path
    options = {"capture_output": True, "text": True, "cwd": tmp_path}
    done = subprocess.run(command, input="\n".join(refusals), **options)
    assert len(done.stdout.split()) == len(refusals) and "0" not in done.stdout, done.stderr
    errors = [line for line in done.stderr.splitlines() if line.lower().startswith("error")]
    assert [cause in line for cause, line in zip(refusals.values(), errors, strict=True)] == [
        True
    ] * 9, errors
