"""`rsign` and `rsign-c`: a CNN on each frame, then a slim LSTM (Akandeh, 2021, chapters 6, 7)."""

from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor, nn

from slr.bounds import Count, Rate, Share, Side, Size, Sizes
from slr.clip import Clip
from slr.descent import Schedule
from slr.features.video import SignVideoFeatures, VideoFeatures
from slr.media.framing import Crop
from slr.models.layers import Packing, conv_block
from slr.models.losses import class_loss, sentence_loss
from slr.models.system import System, pooled
from slr.models.video_network import Pictures, VideoNetwork
from slr_ext import SlimLSTM

SIDE = 200


class RSignC(VideoNetwork):
    """Scores tokens in every frame.

    `channels` are the first block's, with its 7×7 and 3×3 convolutions, then those of each block
    of two 3×3. The paper leaves strides open: the first convolution and each block's max-pool halve
    the side. Batch norm is ours, and so is `centre`: see `Pictures`.
    """

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        cell: str = "lstm3",
        side: Side = SIDE,
        channels: Sizes = (32, 128, 64, 128, 64),
        hidden_size: Size = 256,
        dropout: Share = 0.6,
        centre: bool = True,
        mirror: bool = True,
    ) -> None:
        super().__init__()
        self.settings = {
            "cell": cell,
            "side": side,
            "channels": list(channels),
            "hidden_size": hidden_size,
            "dropout": dropout,
            "centre": centre,
            "mirror": mirror,
        }
        if side < 2 ** len(channels):
            raise ValueError(f"{len(channels)} blocks need a side of at least {2 ** len(channels)}")
        self.cnn = nn.Sequential()
        for block, (inputs, outputs) in enumerate(pairwise((input_size, *channels))):
            self.cnn += conv_block(inputs, outputs) if block else conv_block(inputs, outputs, 7, 2)
            self.cnn += conv_block(outputs, outputs, pool=True)
        self.cnn.append(nn.Flatten())
        last_side = -(-side // 2 ** (len(channels) + 1))
        self.rnn = SlimLSTM(
            channels[-1] * last_side**2, hidden_size, batch_first=True, variant=cell
        )
        self.dropout = nn.Dropout(dropout)
        self.heads = nn.ModuleList([nn.Linear(hidden_size, tokens)])

    def score(self, inputs: Tensor, lengths: Tensor, flip: bool) -> list[Tensor]:
        packing = Packing(lengths, inputs.shape[1], inputs.device)
        pictures = Pictures(inputs, lengths, flip=flip, centre=self.settings["centre"])
        frames = packing.pad(pictures.encoded(self.cnn, packing.index, self.training))
        states, _ = self.rnn(frames, lengths=lengths)
        states = nn.functional.layer_norm(states, states.shape[-1:], eps=1e-3)
        return [self.heads[0](self.dropout(states))]


class RSign(RSignC):
    """The word model: the same network, with its scores averaged over the sign."""

    def score(self, inputs: Tensor, lengths: Tensor, flip: bool) -> list[Tensor]:
        (logits,) = super().score(inputs, lengths, flip)
        return [pooled(logits, (torch.arange(logits.shape[1]) < lengths[:, None]).to(logits))]

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return torch.ones_like(lengths)


def word_features(
    clips: list[Clip],
    *,
    side: Side = SIDE,
    rate: Rate = 15,
    frames: Count = 16,
    crop: Crop = "signer",
    mirror: bool = True,
) -> VideoFeatures:
    return SignVideoFeatures(side, rate, crop, mirror, "rsign", frames=frames)


def sentence_features(
    clips: list[Clip],
    *,
    side: Side = SIDE,
    rate: Rate = 25,
    crop: Crop = "signer",
    mirror: bool = True,
) -> VideoFeatures:
    return VideoFeatures(side, rate, crop, mirror, "rsign")


WORDS = System(
    name="rsign",
    level="words",
    features=word_features,
    network=RSign,
    loss=class_loss,
    schedule=Schedule(
        epochs=45,
        least_steps=2000,
        batch_size=8,
        learning_rate=2e-3,
        weight_decay=0.1,
        refits=True,
    ),
    starts_from=("rsign-c",),
)
SENTENCES = System(
    name="rsign-c",
    level="sentences",
    features=sentence_features,
    network=RSignC,
    loss=sentence_loss,
    schedule=replace(WORDS.schedule, batch_size=2, learning_rate=1e-3, refits=False),
    starts_from=("rsign",),
)
