"""What a system declares so that the shared pipeline can train, save and run it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from slr.clip import Recording
from slr.features.base import Features

BLANK = 0


class Network(nn.Module):
    """A network with CTC heads. Token 0 is the blank and token i + 1 is label i."""

    settings: dict[str, Any]
    """The keyword arguments that rebuild it, after `input_size` and `tokens`."""

    heads: nn.ModuleList
    """The linear layers that have a row for each token."""

    stride: int
    """Input frames for each output frame."""

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        """Return (B, T', tokens) logits for each head: all are trained, the last is decoded."""
        raise NotImplementedError

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return (lengths + self.stride - 1) // self.stride


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float


@dataclass(frozen=True)
class System:
    name: str
    level: str
    features: Callable[[Recording, bool], Features]
    """Chooses the features, given a training recording and whether mirror images are alike."""
    network: Callable[..., Network]
    schedule: Schedule
