"""Features of one isolated sign: the hands, where they are on the body, and a fixed length."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slr.clip import Parts, Recording
from slr.features.body import SHOULDERS, body_points, has_body
from slr.features.hands import HandFeatures, checked_hands
from slr.features.handshapes import TIPS, tip_distances
from slr.features.shape_augmentation import size_of
from slr.features.timing import frame_differences, resample, sample_frames
from slr.features.tracking import Array, track_in_place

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

    kind = "signs"
    parts = Parts.BODY
    blur = 0.45  # with no sentence around it, a sign is told from others by finer detail

    @property
    def size(self) -> int:
        return super().size + 11 * len(TIPS) + 12 + 5

    def prepare(self, recording: Recording) -> Tensor:
        tracks, palm, origin = track_in_place(checked_hands(recording), recording.fps)
        if has_body(recording):
            shoulders = np.nanmedian(body_points(recording, *SHOULDERS), axis=0) / palm - origin
            resting = _resting(tracks, shoulders, recording.fps)
            if np.isfinite(tracks[~resting]).any():
                tracks[resting] = np.nan
        anchors = self._anchors(recording, palm, origin)[:, None] + 0 * tracks[:, :, :1]
        tracks = np.concatenate([tracks, anchors], axis=2)  # NaN wherever the hand is
        tracks = np.stack([resample(track, recording.fps) for track in tracks.swapaxes(0, 1)], 1)
        return torch.from_numpy(tracks).float()

    def _anchors(self, recording: Recording, palm: float, origin: Array) -> Array:
        """The (T, points, 2) places on the body that hands are measured from, as the tracks are."""
        if has_body(recording):
            return body_points(recording, "NOSE") / palm - origin
        nose = np.full((len(recording.frames), 1, 2), np.nan)
        if recording.height:
            nose[:] = 0, USUAL_NOSE_LEVEL * recording.height / palm - origin[1]
        return nose

    def _frames(self, clips: list[Tensor], augment: bool) -> tuple[Tensor, Tensor]:
        return sample_frames(clips, FRAMES, warp=augment), torch.full((len(clips),), FRAMES)

    def _describe(self, tracks: Tensor) -> Tensor:
        hands, nose = tracks[..., :NOSE, :], tracks[..., NOSE, :]
        mirrored = torch.tensor([[1.0, 1.0], [-1.0, 1.0]])
        places = [hands.mean(dim=-2), hands[..., INDEX_TIP, :]]
        cues = [torch.tanh((place - nose) * mirrored / 4) * 4 for place in places]
        shape = (
            (hands - hands.mean(dim=-2, keepdim=True)) * mirrored[:, None] / (size_of(hands) + 0.05)
        )
        fingers = [
            tip_distances(shape, every=2),
            frame_differences(shape[..., ::4, :].flatten(-2)) * 2,
        ]
        return torch.cat(
            [super()._describe(hands), *fingers, *cues, nose[..., :1].isfinite()], dim=-1
        )


def _resting(tracks: Array, shoulders: Array, fps: float) -> NDArray[np.bool_]:
    centres = tracks.mean(axis=2)
    width = np.linalg.norm(shoulders[0] - shoulders[1])
    low = centres[..., 1] > shoulders[:, 1].mean() + REST_DEPTH * width
    lag = max(1, round(0.2 * fps))
    earlier = centres[np.maximum(np.arange(len(centres)) - lag, 0)]
    moving = np.linalg.norm(centres - earlier, axis=-1) * fps / lag > REST_SPEED
    return np.asarray(low & ~moving)
