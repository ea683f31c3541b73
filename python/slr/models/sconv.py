"""`sconv`: a small CNN on 28×28 grey photos or skeleton images (Akandeh, 2021, chapter 5)."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from slr.bounds import Share, Size, ThreeSizes
from slr.clip import Clip
from slr.descent import Schedule
from slr.features.base import Features
from slr.features.photos import PhotoFeatures
from slr.features.skeletons import SIDE, SkeletonFeatures
from slr.files.kinds import MEDIA, kind_of
from slr.files.text import blame
from slr.models.losses import class_loss
from slr.models.picture_network import PictureNetwork, channels_last, standardised
from slr.models.system import System

CHANNELS = (128, 64, 32)
CACHED_VALUES = 3_500_000  # of the first layer's output, which a CPU is given at a time


class ShapeTrunk(nn.Module):
    """Size-preserving 5×5, 2×2 and 2×2 convolutions, each with ReLU and a 2×2 max-pool.

    It standardises (N, 1, 28, 28) images and takes them to (N, size). Pooling comes before the
    ReLU and any batch norm, which leaves them a quarter of the work.
    """

    def __init__(self, channels: ThreeSizes = CHANNELS, *, norm: bool = False) -> None:
        super().__init__()
        first, second, third = channels
        self.size = third * (SIDE // 8) ** 2
        self.convs = nn.ModuleList(
            [
                nn.Conv2d(1, first, 5, padding=2),
                nn.Conv2d(first, second, 2),
                nn.Conv2d(second, third, 2),
            ]
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(n) if norm else nn.Identity() for n in channels)

    def forward(self, images: Tensor) -> Tensor:
        x = channels_last(standardised(images))
        at_once = CACHED_VALUES // (SIDE * SIDE * len(self.convs[0].get_parameter("bias")))
        in_parts = x.is_cpu and not torch.compiler.is_exporting()
        for layer, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            pooled = [
                functional.max_pool2d(
                    conv(functional.pad(part, (0, 1, 0, 1)) if layer else part), 2
                )
                for part in (x.split(at_once) if in_parts else [x])
            ]
            x = functional.relu(norm(torch.cat(pooled) if len(pooled) > 1 else pooled[0]))
        return x.flatten(1)


class SConv(PictureNetwork):
    """`ShapeTrunk` and one hidden layer. The paper leaves the dropout open."""

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        channels: ThreeSizes = CHANNELS,
        dense_size: Size = 512,
        dropout: Share = 0.25,
    ) -> None:
        super().__init__()
        self.settings = {"channels": list(channels), "dense_size": dense_size, "dropout": dropout}
        self.trunk = ShapeTrunk(channels)
        self.dense = nn.Sequential(
            nn.Linear(self.trunk.size, dense_size), nn.ReLU(), nn.Dropout(dropout)
        )
        self.heads = nn.ModuleList([nn.Linear(dense_size, tokens)])

    def encode(self, pictures: Tensor) -> Tensor:
        hidden: Tensor = self.dense(self.trunk(pictures))
        return hidden


def features(
    clips: list[Clip],
    *,
    input: Literal["auto", "photos", "skeletons"] = "auto",
    mirror: bool = True,
    crop: bool = True,
) -> Features:
    with blame(clips[0]):
        if input == "photos" or (input == "auto" and kind_of(clips[0]) in MEDIA):
            return PhotoFeatures(SIDE, mirror, crop, colour=False)
    return SkeletonFeatures(mirror)


SYSTEM = System(
    name="sconv",
    level="letters",
    features=features,
    network=SConv,
    loss=class_loss,
    schedule=Schedule(
        epochs=9,
        least_steps=3000,
        batch_size=32,
        learning_rate=2e-3,
        weight_decay=0.05,
        refits=True,
    ),
)
