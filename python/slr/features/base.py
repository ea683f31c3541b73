"""What a system's input features must provide."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor

from slr.batching import MAX_BATCH_FRAMES
from slr.clip import Clip, Parts, Recording
from slr.features.timing import FRAME_RATE, seen_span
from slr.media.jobs import Tracker
from slr.media.landmarks import fill_cache, read_recording

# A clip as `Features.read` gives it: a tensor of frames, or anything else that has their `len`.
type Prepared = Any


class Features(ABC):
    """Subclasses are frozen dataclasses, whose fields are saved with the model."""

    kind: ClassVar[str]
    step: int = 1
    """Prepared frames for each frame that the network sees."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The last dimension of a batch, or the channels of its pictures."""

    @property
    def frame_rate(self) -> float:
        """Of the prepared frames of a sequence of signs."""
        return FRAME_RATE

    @property
    def frames_at_once(self) -> int:
        """The most prepared frames to score in one batch of several clips."""
        return MAX_BATCH_FRAMES

    @abstractmethod
    def prefetch(self, clips: list[Clip], track: Tracker | None = None) -> None:
        """Cache what reading these clips will need, on every core."""

    def prefetch_briefly(self, clips: list[Clip]) -> None:
        """The same, for clips that will be read only once."""
        self.prefetch(clips)

    @abstractmethod
    def read(self, clip: Clip) -> Prepared:
        """Do the work needed once for each clip, giving its prepared frames."""

    @abstractmethod
    def batch(self, clips: list[Prepared], *, augment: bool = False) -> tuple[Tensor, Tensor]:
        """Return finite (B, T, ...) network inputs and their lengths."""

    def fitted(self, clips: list[Prepared]) -> Features:
        """Return these features with any statistics they take from the training clips."""
        return self

    def active_seconds(self, frames: Prepared) -> tuple[float, float]:
        """When the signing in prepared frames starts and ends."""
        first, end = seen_span(frames)
        return first / FRAME_RATE, end / FRAME_RATE


class LandmarkFeatures(Features):
    @property
    def parts(self) -> Parts:
        """What to extract from photos and video."""
        return Parts.HANDS

    @abstractmethod
    def prepare(self, recording: Recording) -> Tensor:
        """Return frames at `timing.FRAME_RATE`."""

    def prefetch(self, clips: list[Clip], track: Tracker | None = None) -> None:
        fill_cache(clips, self.parts, track)

    def read(self, clip: Clip) -> Tensor:
        return self.prepare(read_recording(clip, self.parts))
