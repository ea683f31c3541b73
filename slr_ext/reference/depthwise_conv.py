"""The depthwise 3D convolution, as torch computes it."""

from torch import Tensor
from torch.nn import functional


def depthwise_conv3d(x: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    return functional.conv3d(x, weight, None, (1, stride, stride), padding=1, groups=x.size(1))
