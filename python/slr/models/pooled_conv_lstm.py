"""The default word system: the sentence network, with its scores averaged over the sign."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from slr.clip import Clip
from slr.descent import Schedule
from slr.features import SignFeatures, landmark_features
from slr.features.base import Features
from slr.models.conv_lstm import ConvLSTM
from slr.models.losses import class_loss
from slr.models.system import System, pooled

SIZES: dict[str, Any] = {
    "stream_channels": 160,
    "stream_kernel_sizes": (1, 3),
    "blocks": 1,
    "hidden_size": 48,
    "dropout": 0.1,
}


class PooledConvLSTM(ConvLSTM):
    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        heads = super().forward(inputs, lengths)
        inside = torch.arange(heads[0].shape[1]) * self.stride < lengths[:, None]
        return [pooled(logits, inside.to(logits)) for logits in heads]

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return torch.ones_like(lengths)


def sign_features(clips: list[Clip], *, mirror: bool = True, holistic: bool = False) -> Features:
    return landmark_features(partial(SignFeatures, holistic=holistic), clips, mirror=mirror)


SYSTEM = System(
    name="pooled-conv-lstm",
    level="words",
    features=sign_features,
    network=partial(PooledConvLSTM, **SIZES),
    loss=partial(class_loss, mixup=0.25),
    schedule=Schedule(
        epochs=20,
        least_steps=3600,
        steps_per_label=100,
        batch_size=32,
        learning_rate=5e-3,
        weight_decay=0.2,
        refits=True,
    ),
)
