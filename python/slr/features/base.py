"""What a system's input features must provide."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from slr.clip import Recording


class Features(ABC):
    """Subclasses are frozen dataclasses, whose fields are saved with the model."""

    kind: ClassVar[str]
    step: ClassVar[int]
    """Prepared frames for each frame that the network sees."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The last dimension of a batch."""

    @abstractmethod
    def prepare(self, recording: Recording) -> Tensor:
        """Do the work needed once for each clip, giving frames at `timing.FRAME_RATE`."""

    @abstractmethod
    def batch(self, clips: list[Tensor], *, augment: bool = False) -> tuple[Tensor, Tensor]:
        """Return finite (B, T, streams, size) network inputs and their lengths."""

    def fitted(self, clips: list[Tensor]) -> "Features":
        """Return these features with any statistics they take from the training clips."""
        return self
