"""What a system declares so that the shared pipeline can train, save and run it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from slr.clip import Parts, Recording
from slr.features.base import Features

BLANK = 0


class Network(nn.Module):
    """A network with CTC heads. Token 0 is the blank and token i + 1 is label i.

    A classifier is the case of one output frame in which the blank is impossible; see `pooled`.
    """

    settings: dict[str, Any]
    """The keyword arguments that rebuild it, after `input_size` and `tokens`."""

    heads: nn.ModuleList
    """The linear layers that have a row for each token."""

    stride = 1
    """Input frames for each output frame."""

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        """Return (B, T', tokens) logits for each head: all are trained, the last is decoded."""
        raise NotImplementedError

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return (lengths + self.stride - 1) // self.stride

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def pooled(logits: Tensor, weights: Tensor) -> Tensor:
    """A classifier's (B, 1, tokens) output: a weighted mean of (B, T, tokens), with no blank."""
    mean = (logits * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True).clamp(min=1)
    return nn.functional.pad(mean[:, None, BLANK + 1 :], (1, 0), value=-torch.inf)


@dataclass(frozen=True)
class Step:
    """A training batch: prepared clips, and the tokens of each."""

    clips: list[Tensor]
    targets: list[list[int]]
    labels: list[str]
    early: bool
    """Whether the network is still new."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    least_steps: int = 1000
    steps_per_label: int = 0
    """A small data set gets more epochs, until it has so many steps in all and for each label."""
    refits: bool = False
    """Whether the last part of training also learns from rows marked val."""


@dataclass(frozen=True)
class System:
    name: str
    level: str
    features: Callable[[Recording, bool], Features]
    """Chooses the features, given a training recording and whether mirror images are alike."""
    network: Callable[..., Network]
    loss: Callable[[Network, Features, Step], Tensor]
    schedule: Schedule
    parts: Parts = Parts.HANDS
    """What to extract from photos and video."""
