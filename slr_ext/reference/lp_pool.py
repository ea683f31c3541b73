"""Lp-pooling by its formula. Large or tiny values overflow or vanish here; use float64."""

import math

import torch
from torch import Tensor


def lp_pool2d(
    x: Tensor,
    p: float,
    kernel_size: int | tuple[int, int],
    stride: int | tuple[int, int] | None = None,
    *,
    sigma: float | None = None,
    tanh: bool = False,
) -> Tensor:
    size = (kernel_size, kernel_size) if isinstance(kernel_size, int) else kernel_size
    step = (stride, stride) if isinstance(stride, int) else stride or size
    magnitudes = (x.tanh() if tanh else x).abs()
    windows = magnitudes.unfold(-2, size[0], step[0]).unfold(-2, size[1], step[1])
    if p == math.inf:
        return windows.amax((-2, -1))
    powers = windows**p
    if sigma is not None:
        rows, columns = (torch.arange(side).to(x) - (side - 1) / 2 for side in size)
        weights = torch.exp(-(rows[:, None] ** 2 + columns**2) / (2 * sigma**2))
        powers = powers * weights / weights.sum()
    return powers.sum((-2, -1)) ** (1 / p)
