"""Features of two tracked hands."""

from dataclasses import dataclass

import torch
from torch import Tensor

from slr.clip import Recording
from slr.errors import SlrError
from slr.features.base import LandmarkFeatures
from slr.features.hand_augmentation import augment_hands
from slr.features.normalising import centre_of
from slr.features.timing import frame_differences, pad_frames, resample
from slr.features.tracking import Array, track_hands

# The point that each of points 1-20 hangs from, in MediaPipe's order.
PARENTS = [0, 1, 2, 3, 0, 5, 6, 7, 0, 9, 10, 11, 0, 13, 14, 15, 0, 17, 18, 19]
# A false detection far from the signer must not swamp the other features.
FEATURE_LIMIT = 6.0


def checked_hands(recording: Recording) -> Array:
    if not recording.has_hands:
        raise SlrError(f"holds {recording.description}, but the model reads hand landmarks")
    return recording.frames


def resample_tracks(tracks: Tensor, fps: float) -> Tensor:
    return torch.stack([resample(track, fps) for track in tracks.unbind(dim=1)], dim=1).float()


@dataclass(frozen=True)
class HandFeatures(LandmarkFeatures):
    """One stream for each hand: its shape, place and motion, and where the other hand is.

    The second hand is described as seen in a mirror, so mirroring a clip only exchanges the two
    streams. Without `mirror`, each stream also says which side it is on.
    """

    mirror: bool = True

    kind = "hands"
    step = 2
    blur = 1.0

    @property
    def size(self) -> int:
        return 2 * (21 + 20 + 4) + 4

    def prepare(self, recording: Recording) -> Tensor:
        return self.normalised(*track_hands(checked_hands(recording), recording.fps), recording.fps)

    def normalised(self, tracks: Tensor, palm: Tensor, fps: float) -> Tensor:
        """The rest of `prepare`, once the hands are tracked."""
        return resample_tracks((tracks - centre_of(tracks)) / palm, fps)

    def batch(self, clips: list[Tensor], *, augment: bool = False) -> tuple[Tensor, Tensor]:
        tracks, lengths = self._frames(clips, augment)
        if augment:
            tracks = torch.view_as_real(augment_hands(torch.view_as_complex(tracks), self.blur))
        return self._describe(tracks).nan_to_num_(0).clamp_(-FEATURE_LIMIT, FEATURE_LIMIT), lengths

    def _frames(self, clips: list[Tensor], augment: bool) -> tuple[Tensor, Tensor]:
        return pad_frames(clips, self.step, warp=augment)

    def _describe(self, tracks: Tensor) -> Tensor:
        side = torch.tensor([[1.0], [-1.0]])
        x, y = tracks[..., 0] * side, tracks[..., 1].contiguous()
        centre = torch.stack([x.mean(dim=-1), y.mean(dim=-1)], dim=-1)
        x, y = x - centre[..., :1], y - centre[..., 1:]
        radius = (x * x + y * y).mean(dim=-1, keepdim=True).sqrt() + 0.05
        bone_x, bone_y = x[..., 1:] - x[..., PARENTS], y[..., 1:] - y[..., PARENTS]
        bone_length = (bone_x * bone_x + bone_y * bone_y).sqrt() + 0.05
        other = centre.flip(2) * torch.tensor([-1.0, 1.0])
        seen = radius.isfinite().float()
        cues = [
            x / radius,
            y / radius,
            bone_x / bone_length,
            bone_y / bone_length,
            centre * 0.7,
            frame_differences(centre) * 4,
            torch.tanh((other - centre) / 2) * 2,
            frame_differences(other - centre) * 3,
            radius.log() * 2 + 1,
            seen,
            seen.flip(2),
            seen * (0 if self.mirror else side),
        ]
        return torch.cat(cues, dim=-1)
