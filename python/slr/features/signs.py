"""Features of one isolated sign: the hands, where they are on the body, and a fixed length."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from slr.clip import Parts, Recording
from slr.features.body import POINT_NAMES, SHOULDERS, body_points, points_of, shows_body
from slr.features.hands import HandFeatures, checked_hands, norms, resample_tracks
from slr.features.handshapes import TIPS, scaled_distances
from slr.features.normalising import centre_of, quantile
from slr.features.timing import frame_differences, sample_frames
from slr.features.tracking import track_hands

FRAMES = 16
INDEX_TIP, NOSE = 8, 21
# With no body, the usual framing still tells a sign at the forehead from one at the chest.
USUAL_NOSE_LEVEL = 0.3  # of the image, from its top
# A hand is resting if it is this many shoulder widths below the shoulders, and nearly still.
REST_DEPTH = 0.75
REST_SPEED = 3.0  # palm lengths a second


@dataclass(frozen=True)
class SignFeatures(HandFeatures):
    """Each hand has a 22nd point, the nose, which is NaN if nothing tells where it is."""

    holistic: bool = field(default=True, kw_only=True)
    """Whether video goes through MediaPipe Holistic, as for saved models that do not say."""

    kind = "signs"
    blur = 0.45  # with no sentence around it, a sign is told from others by finer detail

    @property
    def parts(self) -> Parts:
        return Parts.BODY if self.holistic else Parts.TORSO

    @property
    def size(self) -> int:
        return super().size + 11 * len(TIPS) + 12 + 5

    def prepare(self, recording: Recording) -> Tensor:
        tracks, palm = track_hands(checked_hands(recording), recording.fps)
        body = torch.from_numpy(body_points(recording, *POINT_NAMES))
        height = torch.tensor(recording.height or torch.nan, dtype=torch.float64)
        return self.placed(tracks, palm, recording.fps, body, height)

    def placed(
        self, tracks: Tensor, palm: Tensor, fps: float, body: Tensor, height: Tensor
    ) -> Tensor:
        """The rest of `prepare`, once the hands are tracked. What is not known is NaN."""
        centre = centre_of(tracks)
        tracks, body = (tracks - centre) / palm, (body - centre) / palm
        found = shows_body(body)
        shoulders = quantile(points_of(body, *SHOULDERS), 0.5)
        resting = (_resting(tracks, shoulders, fps) & found)[..., None, None]
        signing = tracks.where(~resting, torch.nan)
        tracks = signing.where(signing.isfinite().any(), tracks)
        level = (USUAL_NOSE_LEVEL * height - centre[1]) / palm
        anchors = self._anchors(body, found, torch.stack([0 * level, level]))
        anchors = anchors[:, None] + 0 * tracks[:, :, :1]  # NaN wherever the hand is
        return resample_tracks(torch.cat([tracks, anchors], dim=2), fps)

    def _anchors(self, body: Tensor, found: Tensor, usual_nose: Tensor) -> Tensor:
        """The (T, points, 2) places on the body that hands are measured from."""
        return points_of(body, "NOSE").where(found, usual_nose)

    def _frames(self, clips: list[Tensor], augment: bool) -> tuple[Tensor, Tensor]:
        return sample_frames(clips, FRAMES, warp=augment), torch.full((len(clips),), FRAMES)

    def _more(self, hands: Tensor, centre: Tensor, shape: Tensor) -> list[Tensor]:
        nose, tips = hands[:, NOSE], shape[:, TIPS[0] :: 4]
        distances = norms(tips[:, :, None] - shape[:, None, ::2]).flatten(0, 1)
        return [
            scaled_distances(distances),
            frame_differences(shape[:, ::4].transpose(0, 1).flatten(0, 1), dim=-1) * 2,
            *(torch.tanh((place - nose) / 4) * 4 for place in (centre, hands[:, INDEX_TIP])),
            nose[:1].isfinite().float(),
        ]


def _resting(tracks: Tensor, shoulders: Tensor, fps: float) -> Tensor:
    centres = tracks.mean(dim=2)
    width = (shoulders[0] - shoulders[1]).square().sum().sqrt()
    low = centres[..., 1] > shoulders[:, 1].mean() + REST_DEPTH * width
    lag = max(1, round(0.2 * fps))
    earlier = centres[(torch.arange(centres.shape[0]) - lag).clamp(min=0)]
    moving = (centres - earlier).square().sum(dim=-1).sqrt() * fps / lag > REST_SPEED
    return low & ~moving
