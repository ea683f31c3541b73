"""The default letter system: one hand's shape, read by a small dense network."""

from functools import partial

import torch
from torch import Tensor, nn

from slr.bounds import Share, Size
from slr.clip import Clip
from slr.descent import Schedule
from slr.features.handshapes import HandshapeFeatures
from slr.models.losses import class_loss
from slr.models.system import Network, System, pooled

SCHEDULE = Schedule(
    epochs=20, steps_per_label=40, batch_size=128, learning_rate=4e-3, weight_decay=0.1, refits=True
)


class Handshape(Network):
    """Reads (B, T, streams, input_size) features, and averages its scores over a clip's frames.

    The streams, a hand and its mirror image, are summed, so either hand gets the same scores.
    """

    def __init__(
        self, input_size: int, tokens: int, *, channels: Size = 192, dropout: Share = 0.1
    ) -> None:
        super().__init__()
        self.settings = {"channels": channels, "dropout": dropout}
        self.each_stream = nn.Sequential(
            nn.Linear(input_size, channels), nn.ReLU(), nn.Linear(channels, channels), nn.ReLU()
        )
        self.joined = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, channels), nn.ReLU()
        )
        self.dropout = nn.Dropout(dropout)
        self.heads = nn.ModuleList([nn.Linear(channels, tokens)])

    def encode(self, inputs: Tensor) -> Tensor:
        shapes: Tensor = self.joined(self.each_stream(inputs).mean(dim=2))
        return shapes

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        return [pooled(self.heads[0](self.dropout(self.encode(inputs))), inputs[:, :, 0, -1])]

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return torch.ones_like(lengths)


def handshape_features(
    clips: list[Clip], *, mirror: bool = True, depth: bool = True
) -> HandshapeFeatures:
    return HandshapeFeatures(mirror, depth)


SYSTEM = System(
    name="handshape",
    level="letters",
    features=handshape_features,
    network=Handshape,
    loss=partial(class_loss, mixup=0.5),
    schedule=SCHEDULE,
)
