import pytest
import torch
from torch import nn

from ceilings import Work
from ratios import OURS, Row
from slr_ext import MultiScaleTemporalConv
from workloads import MODES, compiled_if, workload

SHAPES = [(2, 200, 1024), (32, 141, 256), (1, 141, 256), (3, 37, 45), (1, 2000, 130)]


class TorchUnit(nn.Module):
    """The unit as the papers' code has it, on its own layout (B, C, T) and with no masking."""

    def __init__(self, channels, sizes=(3, 5, 7, 9)):
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(channels, channels, size, padding=size // 2, bias=False),
                nn.BatchNorm1d(channels),
                nn.ReLU(inplace=True),
            )
            for size in sizes
        )
        self.merge = nn.Sequential(
            nn.Conv2d(channels, channels, (len(sizes), 2), stride=2, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
        )

    def forward(self, x):
        return self.merge(torch.stack([branch(x) for branch in self.branches], 2))


@pytest.mark.parametrize("who", ["eager", "torch.compile", OURS])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_unit(threads, measure, device, shape, mode, who):
    x = torch.randn(shape, device=device)
    unit = (MultiScaleTemporalConv if who == OURS else TorchUnit)(shape[2])
    unit.to(device).train(mode == "training")
    if who == OURS:
        run = workload(mode, lambda x: unit(x)[0], x, unit.parameters())
    else:
        run = workload(mode, compiled_if(who, unit), x.mT.contiguous(), unit.parameters())
    # Each frame meets 24 taps of the branches and 4 of the merge.
    work = Work(28 * x.numel() * shape[2] * (3 if mode == "training" else 1))
    measure(run, who, [Row(f"temporal unit {mode}", 2, 1.5)], str(shape), work)
