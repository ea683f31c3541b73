import pytest
import torch
from torch.nn import functional as F

from ceilings import Work
from ratios import OURS, Row
from slr_ext import ctc_loss
from workloads import workload

# (B, T, V, labels)
SHAPES = [
    (2, 141, 1296, 11),
    (32, 141, 1296, 11),
    (32, 400, 60, 70),
    (16, 35, 20, 5),
    (1, 17, 7, 3),
    (3, 1500, 333, 120),
    (160, 35, 20, 5),
]


@pytest.mark.parametrize("who", ["F.ctc_loss", OURS])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_loss_and_gradient(threads, measure, device, shape, who):
    batch, steps, tokens, labels = shape
    logits = torch.randn(batch, steps, tokens, device=device)
    targets = torch.randint(1, tokens, (batch, labels), device=device)
    sizes = [torch.linspace(most, 0.6 * most, batch).long() for most in (steps, labels)]

    def ours(logits):
        return ctc_loss(logits, targets, *sizes)

    def theirs(logits):
        return F.ctc_loss(logits.log_softmax(-1), targets, *sizes)

    if who != OURS:
        logits = logits.transpose(0, 1).contiguous()
    run = workload("training", ours if who == OURS else theirs, logits)
    measure(run, who, [Row("CTC loss", 5, 2)], str(shape), Work(bytes=3 * logits.nbytes))
