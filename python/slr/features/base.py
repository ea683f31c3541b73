"""What a system's input features must provide."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from slr.clip import Clip, Parts, Recording
from slr.features.timing import FRAME_RATE, seen_span
from slr.files.landmarks import Tracker, fill_cache, read_recording


class Features(ABC):
    """Subclasses are frozen dataclasses, whose fields are saved with the model."""

    kind: ClassVar[str]
    step: int = 1
    """Prepared frames for each frame that the network sees."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The last dimension of a batch, or the channels of its pictures."""

    @abstractmethod
    def prefetch(self, clips: list[Clip], track: Tracker | None = None) -> None:
        """Find the landmarks that reading these clips will need, on every core."""

    @abstractmethod
    def read(self, clip: Clip) -> Tensor:
        """Do the work needed once for each clip, giving its prepared frames."""

    @abstractmethod
    def batch(self, clips: list[Tensor], *, augment: bool = False) -> tuple[Tensor, Tensor]:
        """Return finite (B, T, streams, ...) network inputs and their lengths."""

    def fitted(self, clips: list[Tensor]) -> Features:
        """Return these features with any statistics they take from the training clips."""
        return self

    def active_seconds(self, frames: Tensor) -> tuple[float, float]:
        """When the signing in prepared frames starts and ends."""
        first, end = seen_span(frames)
        return first / FRAME_RATE, end / FRAME_RATE


class LandmarkFeatures(Features):
    parts: ClassVar[Parts] = Parts.HANDS
    """What to extract from photos and video."""

    @abstractmethod
    def prepare(self, recording: Recording) -> Tensor:
        """Return frames at `timing.FRAME_RATE`."""

    def prefetch(self, clips: list[Clip], track: Tracker | None = None) -> None:
        fill_cache(clips, self.parts, track)

    def read(self, clip: Clip) -> Tensor:
        return self.prepare(read_recording(clip, self.parts))
