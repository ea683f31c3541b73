"""What the recognizers read: a clip of a file, and the frames it holds."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from slr.defaults import DEFAULT_FPS
from slr.errors import SlrError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

FPS_RANGE = (1, 1000)
ASPECT_RANGE = (0.1, 10)


class Parts(Enum):
    """What to look for in an image. Each includes those before it."""

    HANDS = auto()
    TORSO = auto()
    """The head and shoulders, a few times a second."""
    BODY = auto()
    FACE = auto()

    @classmethod
    def named(cls, name: str) -> Parts:
        known = {parts.name.lower(): parts for parts in cls}
        if name not in known:
            raise SlrError(f"unknown parts {name!r}; choose from: {', '.join(known)}")
        return known[name]


class BodyPoint(NamedTuple):
    mediapipe_name: str
    mediapipe_index: int
    openpose_name: str
    openpose_index: int


BODY_POINTS = (
    BodyPoint("NOSE", 0, "Nose", 0),
    BodyPoint("LEFT_SHOULDER", 11, "LShoulder", 5),
    BodyPoint("RIGHT_SHOULDER", 12, "RShoulder", 2),
    BodyPoint("LEFT_ELBOW", 13, "LElbow", 6),
    BodyPoint("RIGHT_ELBOW", 14, "RElbow", 3),
    BodyPoint("LEFT_WRIST", 15, "LWrist", 7),
    BodyPoint("RIGHT_WRIST", 16, "RWrist", 4),
    # OpenPose's body has no hands and no mouth, so the nearest points stand in.
    BodyPoint("LEFT_INDEX", 19, "LWrist", 7),
    BodyPoint("RIGHT_INDEX", 20, "RWrist", 4),
    BodyPoint("MOUTH_LEFT", 9, "Nose", 0),
    BodyPoint("MOUTH_RIGHT", 10, "Nose", 0),
    BodyPoint("LEFT_EYE", 2, "LEye", 16),
    BodyPoint("RIGHT_EYE", 5, "REye", 15),
)


@dataclass(frozen=True)
class Clip:
    """A file, or the part of it from `start` to `end` seconds, and what is known about it."""

    path: Path
    glosses: tuple[str, ...] = ()
    signer: str | None = None
    split: str | None = None
    start: float = 0.0
    end: float | None = None
    fps: float = DEFAULT_FPS
    aspect: float = 1.0
    image: bytes = field(default=b"", repr=False)
    """An encoded photo, for tables that hold their pixels themselves."""
    depth: Path | None = None
    """The same frames from a depth camera."""

    def __post_init__(self) -> None:
        for name, value, (low, high) in (
            ("fps", self.fps, FPS_RANGE),
            ("aspect", self.aspect, ASPECT_RANGE),
        ):
            if not low <= value <= high:
                raise SlrError(f"{name} is {value:g}; it must be from {low} to {high}")
        if not 0 <= self.start < math.inf:
            raise SlrError(f"start is {self.start:g}; it must be 0 or more seconds")
        if self.end is not None and not self.start < self.end < math.inf:
            raise SlrError(f"end is {self.end:g}; it must be a time after start ({self.start:g})")

    def __str__(self) -> str:
        if self.end is None:
            return f"{self.path} (from {self.start:g} s)" if self.start else str(self.path)
        return f"{self.path} ({self.start:g}-{self.end:g} s)"


class Landmarks(NamedTuple):
    """A whole file as it is stored, with NaN where a point is missing."""

    frames: NDArray[Any]  # (T, 2, 21, 2 or 3) hands, or (T, D) features
    body: NDArray[Any] | None  # (T, BODY_POINTS, 2)
    fps: float
    height: float | None = None  # of the image, where the file records it


@dataclass(frozen=True)
class Recording:
    """A clip's frames: (T, 2, 21, 2) hands with x and y in one unit, or (T, D) features."""

    frames: NDArray[np.float64]
    fps: float
    depth: NDArray[np.float64] | None = None
    """The hands' z, (T, 2, 21), in the same unit."""
    body: NDArray[np.float64] | None = None
    height: float | None = None
    """The image's, in the same unit, if y is known to count from its top."""

    def __getitem__(self, frames: slice) -> Recording:
        depth, body = (None if each is None else each[frames] for each in (self.depth, self.body))
        return Recording(self.frames[frames], self.fps, depth, body, self.height)

    @property
    def has_hands(self) -> bool:
        return self.frames.ndim == 4

    @property
    def description(self) -> str:
        return "hand landmarks" if self.has_hands else f"{self.frames.shape[1]} features a frame"
