"""The papers' image augmentations. One call makes one choice for all frames of a clip."""

from collections.abc import Callable
from functools import cache
from typing import Literal

import torch
from torch import Tensor

from slr import extras

NOISE = 8.0  # the largest deviation, of 255

type Augmentation = Literal["rsign", "mobilenet3d", "mnm"]


@cache
def augmenter(name: Augmentation) -> Callable[[Tensor], Tensor]:
    """For (T, 3, H, W) bytes. Mirroring is left to the caller, which may have a head to turn."""
    v2 = extras.load("torchvision.transforms.v2")
    smooth = {"interpolation": v2.InterpolationMode.BILINEAR}
    shift = (0.07, 0.07)
    light = [v2.ColorJitter(0.4, 0.4), v2.RandomGrayscale(0.1)]
    match name:
        case "rsign":
            steps = [v2.RandomAffine(8, shift, (0.85, 1.2), shear=5, **smooth), *light]
        case "mnm":
            steps = [v2.RandomAffine(15, shift, (0.7, 1.4), **smooth), *light]
        case "mobilenet3d":
            steps = [
                v2.RandomAffine(10, shift, (0.85, 1.25), shear=5, **smooth),  # crops and shifts
                v2.RandomPerspective(0.15, p=0.25),
                *light,
                v2.RandomApply([v2.GaussianBlur(5, (0.3, 1.2))], p=0.15),
                v2.RandomApply([_with_noise], p=0.25),
            ]
    composed: Callable[[Tensor], Tensor] = v2.Compose(steps)
    return composed


def _with_noise(video: Tensor) -> Tensor:
    """torchvision's would differ from frame to frame."""
    noise = torch.randn(video.shape[1:]) * NOISE * torch.rand(())
    return (video + noise).clamp_(0, 255).round_().byte()
