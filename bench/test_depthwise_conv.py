import pytest
import torch

from ceilings import Work
from ratios import OURS, Row
from slr_ext import depthwise_conv3d, reference
from workloads import MODES, workload

# (N, C, T, H, W) and the stride: layers of a 3D MobileNetV2 on windows of 112 pixels.
CASES = [
    ((4, 32, 8, 56, 56), 1),
    ((4, 96, 8, 56, 56), 2),
    ((4, 192, 8, 14, 14), 1),
    ((4, 960, 8, 4, 4), 1),
    ((1, 144, 5, 28, 28), 1),
    ((1, 576, 5, 7, 7), 2),
]


@pytest.mark.parametrize("who", ["channels first", "channels last", OURS])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("shape", "stride"), CASES, ids=str)
def test_depthwise(threads, measure, device, shape, stride, mode, who):
    layout = torch.contiguous_format if who == "channels first" else torch.channels_last_3d
    x = torch.randn(shape, device=device).contiguous(memory_format=layout)
    weight = torch.randn(shape[1], 1, 3, 3, 3, device=device, requires_grad=True)
    convolve = depthwise_conv3d if who == OURS else reference.depthwise_conv3d
    run = workload(mode, lambda x: convolve(x, weight, stride), x, [weight])
    passes = 3 if mode == "training" else 1
    work = Work(passes * 27 * x.numel() / stride**2, passes * x.nbytes * (1 + stride**-2))
    measure(run, who, [Row(f"depthwise 3D {mode}", 2, 2)], f"{shape} by {stride}", work)
