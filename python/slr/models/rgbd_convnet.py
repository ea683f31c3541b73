"""`rgbd-convnet`: colour and depth through Lp-pooled convolutions (Ameen and Vadera, 2017)."""

import logging

import torch
from torch import Tensor, nn

from slr.bounds import Positive, Size
from slr.clip import Clip
from slr.descent import Schedule
from slr.errors import SlrError
from slr.features.photos import PhotoFeatures
from slr.models.losses import class_loss
from slr.models.picture_network import PictureNetwork, channels_last, standardised
from slr.models.system import System
from slr_ext import LpPool2d

log = logging.getLogger("slr")

SIDE, LAST_SIDE = 32, 5
YUV = [[0.299, 0.587, 0.114], [-0.147, -0.289, 0.436], [0.615, -0.515, -0.1]]


class RgbdConvNet(PictureNetwork):
    """Reads 32×32 pictures with 4 channels, RGB and depth, or with 3.

    YUV and depth each have their own first stage, and the second joins them. Each channel of each
    picture is standardised. The paper chooses `p` on validation data and does not give it.
    """

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        first_channels: Size = 64,
        second_channels: Size = 128,
        dense_size: Size = 128,
        p: Positive = 2.0,
    ) -> None:
        super().__init__()
        self.settings = {
            "first_channels": first_channels,
            "second_channels": second_channels,
            "dense_size": dense_size,
            "p": p,
        }
        self.pool = LpPool2d(p, 2, sigma=1.0, tanh=True)
        self.first = nn.ModuleList(
            nn.Conv2d(n, first_channels, 5) for n in (3, 1)[: input_size - 2]
        )
        self.second = nn.Conv2d(len(self.first) * first_channels, second_channels, 5)
        self.dense = nn.Linear(second_channels * LAST_SIDE**2, dense_size)
        self.heads = nn.ModuleList([nn.Linear(dense_size, tokens)])

    def encode(self, pictures: Tensor) -> Tensor:
        colour = torch.einsum("yc,nchw->nyhw", pictures.new_tensor(YUV), pictures[:, :3])
        stages = [
            self.pool(conv(channels_last(standardised(part))))
            for conv, part in zip(self.first, (colour, pictures[:, 3:]), strict=False)
        ]
        # Pooled magnitudes are all positive, and uncentred they drive tanh flat.
        joined = self.pool(self.second(_centred(torch.cat(stages, dim=1))))
        return torch.tanh(self.dense(_centred(joined).flatten(1)))


def _centred(maps: Tensor) -> Tensor:
    return maps - maps.mean(dim=(2, 3), keepdim=True)


def features(
    clips: list[Clip], *, depth: bool = True, mirror: bool = True, crop: bool = True
) -> PhotoFeatures:
    lacking = [clip for clip in clips if clip.depth is None]
    if depth and 0 < len(lacking) < len(clips):
        raise SlrError(
            f"{lacking[0]}: has no depth, as other rows do; add it, or --set depth=false"
        )
    if depth and lacking:
        log.warning("the data has no depth column, so rgbd-convnet reads colour alone")
    return PhotoFeatures(SIDE, mirror, crop, depth=depth and not lacking)


SYSTEM = System(
    name="rgbd-convnet",
    level="letters",
    features=features,
    network=RgbdConvNet,
    loss=class_loss,
    schedule=Schedule(
        epochs=15,
        least_steps=900,
        batch_size=32,
        learning_rate=1e-3,
        weight_decay=0.05,
        refits=True,
    ),
)
