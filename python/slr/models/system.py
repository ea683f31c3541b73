"""What a system declares so that the shared pipeline can train, save and run it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from slr.clip import Clip
from slr.descent import Schedule
from slr.features.base import Features, Prepared
from slr.windows import Windows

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

    windows: Windows | None = None
    """Set if outputs are the scores of windows, which are added up and not searched."""

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        """Return (B, T', tokens) logits for each head: all are trained, the last is decoded."""
        raise NotImplementedError

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return (lengths + self.stride - 1) // self.stride

    def head_lengths(self, lengths: Tensor) -> list[Tensor]:
        """The output lengths of each head, for a network whose heads have several frame rates."""
        return [self.output_lengths(lengths)] * len(self.heads)

    def load_pretrained(self) -> None:
        """Download the published weights of any part that has them."""

    def read(self, features: Features, clip: Clip) -> Prepared:
        """Prepare a clip. A network with a frozen part runs that here, once."""
        return features.read(clip)

    def estimate(self, features: Features, everything: Step, schedule: Schedule) -> float:
        """Fit what the gradient loop does not, before it runs, and return the loss.

        If no parameter needs a gradient this is all of training, and runs again for the refit.
        """
        return 0.0

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device


def pooled(logits: Tensor, weights: Tensor) -> Tensor:
    """A classifier's (B, 1, tokens) output: a weighted mean of (B, T, tokens), with no blank."""
    mean = (logits * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True).clamp(min=1)
    return nn.functional.pad(mean[:, None, BLANK + 1 :], (1, 0), value=-torch.inf)


@dataclass(frozen=True)
class Step:
    """A training batch: prepared clips, and the tokens of each."""

    clips: list[Prepared]
    targets: list[list[int]]
    labels: list[str]
    early: bool
    """Whether the network is still new."""


@dataclass(frozen=True)
class System:
    """The keyword-only parameters of `features` and `network` are the system's settings."""

    name: str
    level: str
    features: Callable[..., Features]
    """Chooses the features, given the training clips."""
    network: Callable[..., Network]
    loss: Callable[[Network, Features, Step], Tensor]
    schedule: Schedule
    can_continue: bool = True
    """Whether training can start from a saved model of this system."""
    starts_from: tuple[str, ...] = ()
    """Other systems that it can start from, by taking the weights of the same name."""
