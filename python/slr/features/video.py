"""Raw frames of the signer, read from disk a batch at a time."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slr.bounds import MAX_RATE, MAX_SIDE
from slr.clip import Clip
from slr.errors import SlrError
from slr.features.base import Features
from slr.features.timing import pad_frames, padded, sample_frames
from slr.features.video_augmentation import Augmentation, augmenter
from slr.media.crops import Cutting, Video
from slr.media.framing import Crop
from slr.media.jobs import Tracker, run_for_cache

BATCH_BYTES = 128 << 20
MAX_FRAMES = 100
STILL_SHARE = 0.06  # of a clip's movement, which is left out at each end of a sign
MOVEMENT = 16  # the change of a pixel, of 255, that noise does not explain


class WithHeads(NamedTuple):
    pictures: Tensor
    heads: Tensor
    """(B, T, 1, side, side) grey bytes, black where no head shows."""

    def to(self, device: torch.device) -> WithHeads:
        return WithHeads(self.pictures.to(device), self.heads.to(device))


@dataclass(frozen=True)
class VideoFeatures(Features):
    """Batches are (B, T, 3, side, side) bytes of every frame at `rate`, for sentences."""

    side: int
    rate: int
    crop: Crop
    mirror: bool
    augmentation: Augmentation
    heads: bool = False

    kind = "video"

    def __post_init__(self) -> None:
        known = self.crop in get_args(Crop.__value__)
        known &= self.augmentation in get_args(Augmentation.__value__)
        if not (known and 0 < self.side <= MAX_SIDE and 0 < self.rate <= MAX_RATE):
            raise ValueError("video cannot have that side, rate, crop or augmentation")

    @property
    def size(self) -> int:
        return 3

    @property
    def frame_rate(self) -> float:
        return self.rate

    @property
    def frames_at_once(self) -> int:
        return BATCH_BYTES // self.cutting.row.itemsize

    @property
    def cutting(self) -> Cutting:
        return Cutting(self.side, self.rate, self.crop, self.heads)

    def prefetch(self, clips: list[Clip], track: Tracker | None = None) -> None:
        jobs = []
        for clip in clips:
            with suppress(SlrError, OSError):
                jobs.append(self.cutting.job(clip))
        run_for_cache(jobs, track)

    def prefetch_briefly(self, clips: list[Clip]) -> None:
        """Pictures of a video that is only being recognized are not kept."""

    def read(self, clip: Clip) -> Video:
        return self.cutting.open(clip)

    def active_seconds(self, frames: Video) -> tuple[float, float]:
        first, end = self.span(frames.rows)
        return first / self.rate, end / self.rate

    def span(self, rows: NDArray[Any]) -> tuple[int, int]:
        """The frames of a single sign."""
        return moving_span(rows["picture"])

    def choose(self, rows: NDArray[Any], augment: bool) -> Tensor:
        """Which of a clip's frames the network sees."""
        return pad_frames([torch.arange(len(rows)).float()], 1, warp=augment)[0][0]

    def batch(self, clips: list[Video], *, augment: bool = False) -> tuple[Any, Tensor]:
        pictures, heads = zip(*(self._taken(clip, augment) for clip in clips), strict=True)
        lengths = torch.tensor(list(map(len, pictures)))
        video = padded(pictures).movedim(-1, 2)  # channels stay last in memory
        return WithHeads(video, padded(heads)[:, :, None]) if self.heads else video, lengths

    def _taken(self, clip: Video, augment: bool) -> tuple[Tensor, Tensor]:
        rows = clip.rows
        at = self.choose(rows, augment).long().numpy()
        pictures, heads = (torch.from_numpy(rows[name][at]) for name in ("picture", "head"))
        if augment:
            pictures = augmenter(self.augmentation)(pictures.movedim(-1, 1)).movedim(1, -1)
            if self.mirror and torch.rand(()) < 0.5:
                return pictures.flip(2), heads.flip(2)
        return pictures, heads


@dataclass(frozen=True, kw_only=True)
class SignVideoFeatures(VideoFeatures):
    """So many frames, spread over the time in which the signer moves."""

    frames: int

    kind = "sign-video"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.frames <= MAX_FRAMES:
            raise ValueError("a sign cannot have that many frames")

    def choose(self, rows: NDArray[Any], augment: bool) -> Tensor:
        return sample_frames([torch.arange(*self.span(rows)).float()], self.frames, warp=augment)[0]


@dataclass(frozen=True, kw_only=True)
class WindowFeatures(VideoFeatures):
    """Training sees one window of each clip. With `trim`, only the signer's movement is read."""

    window: int
    trim: bool

    kind = "windows"

    def span(self, rows: NDArray[Any]) -> tuple[int, int]:
        return (moving_span if self.trim else shown_span)(rows["picture"])

    def choose(self, rows: NDArray[Any], augment: bool) -> Tensor:
        if not (self.trim or augment):
            return torch.arange(len(rows))
        frames = torch.arange(*self.span(rows)).float()
        if not augment:
            return frames
        size = min(len(frames), round(self.window * (0.9 + 0.5 * float(torch.rand(())))))
        first = int(torch.randint(len(frames) - size + 1, ()))
        return sample_frames([frames[first : first + size]], self.window, warp=True)[0]


def _coarse(pictures: NDArray[np.uint8]) -> NDArray[np.int16]:
    step = max(1, pictures.shape[1] // 32)
    return pictures[:, ::step, ::step].astype(np.int16).reshape(len(pictures), -1)


def shown_span(pictures: NDArray[np.uint8]) -> tuple[int, int]:
    """The first of (T, H, W, 3) pictures that is not black, and the one after the last."""
    shown = _coarse(pictures).any(axis=1)
    return int(shown.argmax()), len(shown) - int(shown[::-1].argmax())


def moved_share(pictures: NDArray[np.uint8]) -> NDArray[np.float64]:
    """How much of each picture but the first has changed, unless it or the last is black."""
    coarse = _coarse(pictures)
    shown = coarse.any(axis=1)
    changed = np.abs(np.diff(coarse, axis=0)) > MOVEMENT
    return np.asarray(changed.mean(axis=1) * shown[:-1] * shown[1:])


def moving_span(pictures: NDArray[np.uint8]) -> tuple[int, int]:
    """As `shown_span`, for those in which something moves, if anything does."""
    moved = moved_share(pictures)
    if not moved.any():
        return shown_span(pictures)
    first, last = np.searchsorted(moved.cumsum() / moved.sum(), [STILL_SHARE, 1 - STILL_SHARE])
    return int(first), int(last) + 2
