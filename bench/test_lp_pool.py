from itertools import product

import pytest
import torch
from torch.nn import functional as F

from ceilings import Work
from ratios import OURS, Row
from slr_ext import lp_pool2d
from workloads import MODES, compiled_if, workload

SHAPES = [(128, 64, 28, 28), (128, 128, 10, 10)]
# p, window, stride, tanh, channels last
SETTINGS = {
    "p 2, 2x2": (2, 2, 2, False, False),
    "p 2, 2x2, tanh, channels last": (2, 2, 2, True, True),
    "p 3, 2x2": (3, 2, 2, False, False),
    "p 2.5, 3x3 by 2": (2.5, 3, 2, False, False),
}
CASES = [*product(SHAPES, SETTINGS), ((1, 3, 37, 41), "p 2, 2x2"), ((5, 19, 301, 299), "p 2, 2x2")]


@pytest.mark.parametrize("who", ["eager", "torch.compile", OURS])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("shape", "setting"), CASES, ids=str)
def test_pool(threads, measure, device, shape, setting, mode, who):
    p, window, stride, tanh, channels_last = SETTINGS[setting]
    layout = torch.channels_last if channels_last else torch.contiguous_format
    x = torch.randn(shape, device=device).contiguous(memory_format=layout)

    def ours(x):
        return lp_pool2d(x, p, window, stride, tanh=tanh)

    def theirs(x):
        # Leaner than F.lp_pool2d, and like it without any guard against overflow.
        x = x.tanh() if tanh else x
        powers = (x if p == 2 else x.abs()) ** p
        return F.avg_pool2d(powers, window, stride, divisor_override=1) ** (1 / p)

    if device == "cuda" and who == "torch.compile":
        pytest.skip("the GPU's target is set against eager")
    pool = ours if who == OURS else compiled_if(who, theirs)
    work = Work(bytes=x.nbytes * (1 + stride**-2) * (3 if mode == "training" else 1))
    measure(
        workload(mode, pool, x), who, [Row(f"Lp-pool {mode}", 3, 3)], f"{shape} {setting}", work
    )
