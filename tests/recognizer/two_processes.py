"""Run by test_scaling.py, alone and under torchrun: CORPUS FOLDER."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

import slr
from slr import cli, distributed
from slr.descent import Schedule, descend, random_batches
from slr.ranks import processes, rank

corpus, folder = map(Path, sys.argv[1:])
distributed.join(torch.device("cpu"))

# Each epoch is one step over all rows, which two processes must share.
torch.manual_seed(0)
line, x, y = torch.nn.Linear(3, 1), torch.randn(16, 3), torch.randn(16, 1)
losses = descend(
    line,
    Schedule(20, 16, 0.1, 0),
    lambda: random_batches(16, 16 // processes()),
    lambda rows, _: (line(x[rows]) - y[rows]).square().mean(),
)
results = {"losses": torch.tensor(list(losses)), "line": line.weight.data}

train = slr.train
slr.train = lambda *a, **k: results.update(train(*a, **k).network.state_dict())
sizes = ["--set", "channels=64", "--set", "blocks=1", "--set", f"batch_size={16 // processes()}"]
sys.argv = ["slr", "train", "sentences", str(corpus), "-o", str(folder / "model"), "--epochs", "12"]
sys.argv += sizes
try:
    cli.main()
finally:
    save_file(results, folder / f"{rank()}.safetensors")
