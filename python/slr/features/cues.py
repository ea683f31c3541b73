"""Three cues for each hand: its shape, its movement, and the part of the body it is nearest."""

import logging
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from slr.clip import Clip
from slr.features.body import SHOULDERS, has_body, points_of
from slr.features.hands import centred, norms
from slr.features.normalising import KNUCKLES, WRIST
from slr.features.signs import SignFeatures
from slr.features.timing import frame_differences, pad_frames, sample_frames
from slr.media.landmarks import read_recording

log = logging.getLogger("slr")

# The widths of the parts of a hand's row: points, movement, location, side, seen.
CUE_SIZES = (42, 2, 3, 1, 1)
CHEST_DEPTH = 0.3  # shoulder widths below the shoulders


@dataclass(frozen=True)
class CueFeatures(SignFeatures):
    """Each hand has three more points: the eyes, the mouth and the chest.

    As in `HandFeatures`, the second hand is described as seen in a mirror.
    """

    location: bool = True
    frames: int | None = None
    """A word is read as so many frames. A sentence is read at every `step`-th."""
    step: int = 1

    kind = "cues"

    def __post_init__(self) -> None:
        if not (0 < self.step <= 100 and 0 < (self.frames or 1) <= 100):
            raise ValueError("frames and step must be from 1 to 100")

    @property
    def size(self) -> int:
        return sum(CUE_SIZES)

    def read(self, clip: Clip) -> Tensor:
        recording = read_recording(clip, self.parts)
        frames = self.prepare(recording)
        if self.location and not has_body(recording):
            _warn_of_no_body(clip.path.parent)
        return frames

    def _anchors(self, body: Tensor, found: Tensor, usual_nose: Tensor) -> Tensor:
        eyes = points_of(body, "LEFT_EYE", "RIGHT_EYE").mean(dim=1)
        mouth = points_of(body, "MOUTH_LEFT", "MOUTH_RIGHT").mean(dim=1)
        left, right = points_of(body, *SHOULDERS).unbind(dim=1)
        width = (left - right).square().sum(dim=-1, keepdim=True).sqrt()
        chest = (left + right) / 2 + width * torch.tensor([0, CHEST_DEPTH])
        return torch.stack([eyes, mouth, chest], dim=1)

    def _frames(self, clips: list[Tensor], augment: bool) -> tuple[Tensor, Tensor]:
        if self.frames is None:
            return pad_frames(clips, self.step, warp=augment)
        lengths = torch.full((len(clips),), self.frames)
        return sample_frames(clips, self.frames, warp=augment), lengths

    def _describe(self, hands: Tensor) -> list[Tensor]:
        radius = centred(hands)[2]
        palm = hands[:, [WRIST, *KNUCKLES]].mean(dim=1, keepdim=True)
        distances = norms(hands[:, 21:] - palm).nan_to_num(torch.inf)
        nearest = (distances == distances.amin(dim=0, keepdim=True)) & distances.isfinite()
        seen = radius.isfinite().float()
        return [
            ((hands[:, :21] - palm) / radius).transpose(0, 1).flatten(0, 1),
            frame_differences(palm[:, 0], dim=-1) * 3,
            nearest.float(),
            self._sides(seen),
            seen,
        ]


@lru_cache(maxsize=1)
def _warn_of_no_body(folder: Path) -> None:
    log.warning("%s: a clip has no body points, so it is read without the location cue", folder)
