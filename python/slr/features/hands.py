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
# Mirrors the second hand of (x and y, points, 2 hands, B, T).
SIDES = torch.tensor([[1.0, -1.0], [1.0, 1.0]]).view(2, 1, 2, 1, 1)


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
        # With points first and time last, every operation runs along long rows.
        if augment:
            points = torch.view_as_complex(tracks).permute(3, 2, 0, 1).contiguous()
            planes = torch.view_as_real(augment_hands(points, self.blur)).movedim(-1, 0)
        else:
            planes = tracks.permute(4, 3, 2, 0, 1)
        cues = torch.cat(self._describe(planes.contiguous() * SIDES))
        cues = cues.nan_to_num_(0).clamp_(-FEATURE_LIMIT, FEATURE_LIMIT)
        return cues.permute(1, 2, 3, 0).contiguous().permute(1, 2, 0, 3), lengths

    def _frames(self, clips: list[Tensor], augment: bool) -> tuple[Tensor, Tensor]:
        return pad_frames(clips, self.step, warp=augment)

    def _describe(self, hands: Tensor) -> list[Tensor]:
        """From (x and y, points, 2 hands, B, T), the second mirrored, to (cues, 2 hands, B, T)."""
        centre, shape, radius = centred(hands)
        bones = shape[:, 1:] - shape.index_select(1, torch.tensor(PARENTS))
        offset = centre.flip(1) * torch.tensor([-1.0, 1.0]).view(2, 1, 1, 1) - centre
        seen = radius.isfinite().float()
        return [
            shape.flatten(0, 1),
            (bones / (norms(bones) + 0.05 / radius)).flatten(0, 1),
            centre * 0.7,
            frame_differences(centre, dim=-1) * 4,
            torch.tanh(offset / 2) * 2,
            frame_differences(offset, dim=-1) * 3,
            radius.log() * 2 + 1,
            seen,
            seen.flip(1),
            self._sides(seen),
            *self._more(hands, centre, shape),
        ]

    def _sides(self, seen: Tensor) -> Tensor:
        return seen * (0 if self.mirror else SIDES[0])

    def _more(self, hands: Tensor, centre: Tensor, shape: Tensor) -> list[Tensor]:
        return []


def norms(vectors: Tensor) -> Tensor:
    """Of vectors whose x and y lie along the first dimension."""
    return (vectors[0] * vectors[0]).addcmul(vectors[1], vectors[1]).sqrt()


def centred(hands: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each hand's centre, its 21 points about that over their spread, and the spread."""
    centre = hands[:, :21].mean(dim=1)
    shape = hands[:, :21] - centre[:, None]
    radius = ((shape * shape).flatten(0, 1).sum(dim=0, keepdim=True) / 21).sqrt() + 0.05
    return centre, shape / radius, radius
