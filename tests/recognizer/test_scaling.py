import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from synthetic_video import signing, write_video

import slr
from slr import descent
from slr.training import spool

SMALL = {"blocks": 1, "channels": 16, "stream_channels": 8, "hidden_size": 4}


def test_two_processes_learn_what_one_does(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"
    for name, launcher in (("one", ()), ("two", (*torchrun, "--master-addr=127.0.0.1"))):
        script = Path(__file__).with_name("two_processes.py")
        command = [sys.executable, *launcher, script, corpus, tmp_path / name]
        done = subprocess.run(command, capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("Saved the model") == done.stderr.count("epoch 12/12") == 1
        assert slr.Recognizer.load(tmp_path / name / "model").evaluate(corpus)["wer"] < 0.05

    alone, first, second = (
        load_file(f"{tmp_path}/{n}.safetensors") for n in ("one/0", "two/0", "two/1")
    )
    assert all(torch.equal(first[name], second[name]) for name in alone)
    assert all(torch.allclose(alone[name], first[name], atol=1e-5) for name in ("losses", "line"))


@pytest.mark.parametrize("model", ["conv-lstm", "mcsign-c"])
def test_mixed_precision_follows_float32(small_corpus, monkeypatch, model):
    sizes = SMALL if model == "conv-lstm" else {"channels": (4, 4, 4), "learning_rate": 1e-3}

    def losses():
        trained = slr.train("sentences", small_corpus, model=model, epochs=6, settings=sizes)
        assert trained.history["loss"][-1] < trained.history["loss"][1]
        assert all(weight.dtype == torch.float32 for weight in trained.network.parameters())
        return trained.history["loss"]

    exact = losses()
    monkeypatch.setattr(descent, "mixed_precision", lambda _: torch.autocast("cpu", torch.bfloat16))
    assert exact != losses() == pytest.approx(exact, rel=0.1)


def test_clips_that_outgrow_memory_give_the_same_model(small_corpus, monkeypatch):
    def weights():
        return slr.train("sentences", small_corpus, epochs=2, settings=SMALL).network.state_dict()

    in_memory, arrays, from_numpy = weights(), [], torch.from_numpy
    monkeypatch.setattr(spool, "BYTES_IN_MEMORY", 50_000)
    monkeypatch.setattr(
        torch, "from_numpy", lambda array: arrays.append(array) or from_numpy(array)
    )
    assert all(map(torch.equal, in_memory.values(), weights().values(), strict=True))
    assert any(isinstance(array, np.memmap) and array.nbytes > 200_000 for array in arrays)


def test_shards_extract_each_file_once(tmp_path, run_slr):
    (tmp_path / "in").mkdir()
    for name in "ab":
        write_video(tmp_path / f"in/{name}.mp4", signing(["RED"])[:2])
    for shard in (1, 2, 3):
        options = "-o", tmp_path / str(shard), "--parts", "hands", "--shard", f"{shard}/3"
        assert run_slr("extract", tmp_path / "in", *options).code == 0
    assert sorted(str(p.relative_to(tmp_path)) for p in tmp_path.glob("*/*.pose")) == [
        "1/a.pose",
        "2/b.pose",
    ]
    assert "write it as 2/8" in run_slr("extract", tmp_path, "-o", tmp_path, "--shard", "0/2").err
