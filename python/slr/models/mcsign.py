"""`mcsign` and `mcsign-c`: three cues of each hand through LSTMs (Akandeh, 2021, chapters 6, 7)."""

import logging
from dataclasses import replace

import torch
from torch import Tensor, nn

from slr.bounds import Count, Share, Size, ThreeSizes
from slr.clip import Clip
from slr.descent import Schedule
from slr.features.body import any_has_body
from slr.features.cues import CUE_SIZES, CueFeatures
from slr.features.skeletons import draw_skeletons
from slr.masking import where_shown
from slr.models.layers import ChannelDropout
from slr.models.losses import class_loss, sentence_loss
from slr.models.sconv import CHANNELS, ShapeTrunk
from slr.models.system import Network, System, pooled
from slr_ext import SlimLSTM

log = logging.getLogger("slr")


class McSignC(Network):
    """Reads (B, T, 2 hands, cues) from `CueFeatures`, and scores tokens in every frame.

    Shape, movement and location each have an LSTM; a BiLSTM joins a hand's cues, and another the
    two hands. The paper leaves their sizes open. Both hands share their weights and are joined by
    sum and difference, so their order does not matter. Only hands in view are drawn and convolved.
    """

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        cell: str = "lstm",
        channels: ThreeSizes = CHANNELS,
        shape_size: Size = 96,
        cue_size: Size = 32,
        hidden_size: Size = 96,
        location: bool = True,
        dropout: Share = 0.2,
    ) -> None:
        super().__init__()
        self.settings = {
            "cell": cell,
            "channels": list(channels),
            "shape_size": shape_size,
            "cue_size": cue_size,
            "hidden_size": hidden_size,
            "location": location,
            "dropout": dropout,
        }

        def lstm(inputs: int, units: int, both_ways: bool = False) -> SlimLSTM:
            return SlimLSTM(inputs, units, batch_first=True, bidirectional=both_ways, variant=cell)

        self.trunk = ShapeTrunk(channels, norm=True)
        self.dropout = ChannelDropout(dropout)
        _, movement, places, side, seen = CUE_SIZES
        self.cues = nn.ModuleList(
            [lstm(self.trunk.size, shape_size), lstm(movement + side + seen, cue_size)]
        )
        if location:
            self.cues.append(lstm(places, cue_size))
        self.hand = lstm(shape_size + (1 + location) * cue_size, hidden_size, both_ways=True)
        self.hands = lstm(4 * hidden_size, hidden_size, both_ways=True)
        self.heads = nn.ModuleList([nn.Linear(2 * hidden_size, tokens)])

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        each_hand, twice = inputs.transpose(1, 2).flatten(0, 1), lengths.repeat_interleave(2)
        points, movement, places, side, seen = each_hand.split(CUE_SIZES, dim=-1)
        hands = points.unflatten(-1, (21, 2))
        shapes = where_shown(lambda x: self.trunk(draw_skeletons(x)), hands, seen[..., 0] > 0)

        cues = self.dropout(shapes), torch.cat([movement, side, seen], dim=-1), places
        read = [_normed(rnn, cue, twice) for rnn, cue in zip(self.cues, cues, strict=False)]
        hands = _normed(self.hand, torch.cat(read, dim=-1), twice)
        first, second = hands.unflatten(0, (-1, 2)).unbind(dim=1)
        joined = self.dropout(torch.cat([first + second, (first - second).abs()], dim=-1))
        return [self.heads[0](self.dropout(_normed(self.hands, joined, lengths)))]


def _normed(rnn: nn.Module, x: Tensor, lengths: Tensor) -> Tensor:
    """Three LSTMs deep, a signal would start too faint to learn from."""
    y: Tensor = rnn(x, lengths=lengths)[0]
    return nn.functional.layer_norm(y, y.shape[-1:], eps=1e-3)


class McSign(McSignC):
    """The word model: the same network, with its scores averaged over the sign."""

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        (logits,) = super().forward(inputs, lengths)
        return [pooled(logits, (torch.arange(logits.shape[1]) < lengths[:, None]).to(logits))]

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return torch.ones_like(lengths)


def _located(features: CueFeatures, clips: list[Clip]) -> CueFeatures:
    if features.location and not any_has_body(clips, features.parts):
        log.warning("the data has no body points, so the model goes without its location cue")
        return replace(features, location=False)
    return features


def word_features(
    clips: list[Clip],
    *,
    frames: Count = 12,
    location: bool = True,
    mirror: bool = True,
    holistic: bool = True,
) -> CueFeatures:
    return _located(CueFeatures(mirror, location, frames=frames, holistic=holistic), clips)


def sentence_features(
    clips: list[Clip],
    *,
    step: Count = 4,
    location: bool = True,
    mirror: bool = True,
    holistic: bool = True,
) -> CueFeatures:
    return _located(CueFeatures(mirror, location, step=step, holistic=holistic), clips)


WORDS = System(
    name="mcsign",
    level="words",
    features=word_features,
    network=McSign,
    loss=class_loss,
    schedule=Schedule(
        epochs=30,
        least_steps=2000,
        batch_size=16,
        learning_rate=3e-3,
        weight_decay=0.2,
        refits=True,
    ),
    starts_from=("sconv", "mcsign-c"),
)
SENTENCES = System(
    name="mcsign-c",
    level="sentences",
    features=sentence_features,
    network=McSignC,
    loss=sentence_loss,
    schedule=replace(WORDS.schedule, refits=False),
    starts_from=("sconv", "mcsign"),
)
