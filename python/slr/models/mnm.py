"""`mnm`: MNM-SLR, which fuses a manual stream with the head's pose, under five CTC losses.

From "Deep learning-based sign language recognition system using both manual and non-manual
components fusion".
"""

import torch
from torch import Tensor, nn

from slr.bounds import Count, Counts, Rate, Share, Side, Size
from slr.clip import Clip
from slr.descent import Schedule
from slr.features.video import VideoFeatures, WithHeads
from slr.media.framing import Crop
from slr.models.backbone import Backbone
from slr.models.head_pose import PITCHES, YAWS, HeadPoseNet
from slr.models.layers import Dense, Packing
from slr.models.losses import sentence_loss
from slr.models.system import System
from slr.models.video_network import Pictures, VideoNetwork
from slr_ext import MultiScaleTemporalConv

SIDE = 224
POSE_CHANNELS = 64


class Mnm(VideoNetwork):
    """Has a head on the dense layers, each temporal unit, the transformer, and the fusion.

    With `head_pose` it reads `WithHeads`: the frozen pose network's distributions go through two
    small temporal units of their own. Without, there is no fusion. A share `stopped` of the frames
    train the backbone no further, so their maps are not kept. The paper leaves open that share,
    the side, the ResNet's depth and the transformer's sizes.
    """

    stride = 4

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        backbone: str = "resnet34.a1_in1k",
        pretrained: bool = True,
        side: Side = SIDE,
        stopped: Share = 0.5,
        channels: Size = 1024,
        kernel_sizes: Counts = (3, 5, 7, 9),
        blocks: Count = 2,
        attention_heads: Count = 8,
        head_pose: bool = True,
        dropout: Share = 0.1,
        centre: bool = True,
        mirror: bool = True,
    ) -> None:
        super().__init__()
        self.settings = {
            "backbone": backbone,
            "pretrained": pretrained,
            "side": side,
            "stopped": stopped,
            "channels": channels,
            "kernel_sizes": list(kernel_sizes),
            "blocks": blocks,
            "attention_heads": attention_heads,
            "head_pose": head_pose,
            "dropout": dropout,
            "centre": centre,
            "mirror": mirror,
        }
        if channels % attention_heads:
            raise ValueError(f"{attention_heads} attention_heads do not divide {channels} channels")
        self.backbone = Backbone(backbone)
        self.dense = nn.Sequential(Dense(self.backbone.size, channels), Dense(channels, channels))
        self.units = nn.ModuleList(MultiScaleTemporalConv(channels, kernel_sizes) for _ in range(2))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                channels, attention_heads, 2 * channels, dropout, batch_first=True, norm_first=True
            )
            for _ in range(blocks)
        )
        self.norm = nn.LayerNorm(channels)
        self.dropout = nn.Dropout(dropout)
        self.heads = nn.ModuleList(nn.Linear(channels, tokens) for _ in range(4))
        if head_pose:
            self.pose = HeadPoseNet().requires_grad_(False)
            self.pose_dense = Dense(len(PITCHES) + len(YAWS), POSE_CHANNELS)
            self.pose_units = nn.ModuleList(
                MultiScaleTemporalConv(POSE_CHANNELS, kernel_sizes) for _ in range(2)
            )
            self.heads.append(nn.Linear(channels + POSE_CHANNELS, tokens))

    def load_pretrained(self) -> None:
        self.backbone.start(self.settings["side"], pretrained=self.settings["pretrained"])
        if self.settings["head_pose"]:
            self.pose.load_saved()

    def head_lengths(self, lengths: Tensor) -> list[Tensor]:
        return [lengths, (lengths + 1) // 2, *super().head_lengths(lengths)[2:]]

    def score(self, inputs: Tensor | WithHeads, lengths: Tensor, flip: bool) -> list[Tensor]:
        video = inputs.pictures if isinstance(inputs, WithHeads) else inputs
        packing = Packing(lengths, video.shape[1], video.device)
        pictures = Pictures(video, lengths, flip=flip, centre=self.settings["centre"])
        stages, sizes = [packing.pad(self.dense(self._looks(pictures, packing.index)))], lengths
        for unit in self.units:
            x, sizes = unit(stages[-1], sizes)
            stages.append(x)

        padding = (torch.arange(x.shape[1]) >= sizes[:, None]).to(x.device)
        x = x + _positions(*x.shape[1:]).to(x)
        for block in self.blocks:
            x = block(x, src_key_padding_mask=padding)
        stages.append(self.norm(x))
        if self.settings["head_pose"]:
            if not isinstance(inputs, WithHeads):
                raise ValueError("with head_pose, the input must be a WithHeads")
            heads = Pictures(inputs.heads, lengths, flip=flip, centre=False)
            stages.append(torch.cat([stages[-1], self._turns(heads, packing, lengths)], dim=-1))
        return [head(self.dropout(x)) for head, x in zip(self.heads, stages, strict=True)]

    def _looks(self, pictures: Pictures, places: Tensor) -> Tensor:
        """The backbone's features, with stochastic gradient stopping."""

        def encode(some: Tensor) -> Tensor:
            self.backbone.train(self.training and len(some) > 1)  # batch norm needs two
            maps: Tensor = self.backbone(some)
            return maps.mean(dim=(2, 3))

        count = int(self.settings["stopped"] * len(places)) * self.training
        if not count:
            return pictures.encoded(encode, places, self.training)
        order = torch.randperm(len(places)).to(places.device)
        with torch.no_grad():
            stopped = encode(pictures[places[order[:count]]])
        return torch.cat([stopped, encode(pictures[places[order[count:]]])])[order.argsort()]

    def _turns(self, heads: Pictures, packing: Packing, lengths: Tensor) -> Tensor:
        def encode(some: Tensor) -> Tensor:
            poses = self.pose.eval()(some).exp() * some.any(dim=(1, 2, 3))[:, None, None]
            return torch.cat([poses.sum(dim=2), poses.sum(dim=1)], dim=1)

        x: Tensor = packing.pad(self.pose_dense(heads.encoded(encode, packing.index, False)))
        for unit in self.pose_units:
            x, lengths = unit(x, lengths)
        return x


def _positions(frames: int, channels: int) -> Tensor:
    """Sines and cosines of time, with periods from 2π to 10,000 times that."""
    channel = torch.arange(channels)
    angles = torch.arange(frames)[:, None] / 10_000 ** (channel // 2 * 2 / channels)
    return torch.sin(angles + channel % 2 * torch.pi / 2)


def features(
    clips: list[Clip],
    *,
    side: Side = SIDE,
    rate: Rate = 25,
    crop: Crop = "signer",
    head_pose: bool = True,
    mirror: bool = True,
) -> VideoFeatures:
    return VideoFeatures(side, rate, crop, mirror, "mnm", head_pose)


SYSTEM = System(
    name="mnm",
    level="sentences",
    features=features,
    network=Mnm,
    loss=sentence_loss,
    schedule=Schedule(epochs=45, batch_size=2, learning_rate=2e-4, weight_decay=0.05),
)
