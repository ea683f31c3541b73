"""Features of the one hand that spells. Each frame's depend on no later frame."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from slr.clip import Recording
from slr.features.base import LandmarkFeatures
from slr.features.hands import PARENTS, checked_hands
from slr.features.shape_augmentation import random_views, size_of, vary_shapes
from slr.features.timing import FRAME_RATE, frame_differences, pad_frames
from slr.features.tracking import Array, require_signer, whole_hands

TIPS = [4, 8, 12, 16, 20]
MOVING_POINTS = [0, 8, 20]  # the wrist, and the fingertips that draw Z and J
# The other hand takes over once it is this many hand sizes higher.
TAKEOVER = 2.0
REST_LEVEL = 0.75  # of the image, from its top


@dataclass(frozen=True)
class HandshapeFeatures(LandmarkFeatures):
    """Prepared frames are (T, 21, 3). With `mirror`, a second stream shows the mirror image."""

    mirror: bool = True
    depth: bool = True
    """z helps with the camera that a model was trained on, and misleads with others."""
    skips_rest: bool = False
    """In video, a hand low in the image with its fingers hanging is taken to be out of view."""

    kind = "handshapes"

    @property
    def size(self) -> int:
        return (2 + self.depth) * (21 + 20) + 21 * len(TIPS) + 2 * len(MOVING_POINTS) + 3

    def followed(self, recording: Recording, last: Array | None, *, moving: bool) -> Array:
        """The spelling hand's (T, 21, 3) points, given where it was `last` seen."""
        hands = whole_hands(checked_hands(recording))
        if self.skips_rest and moving and (recording.height or 0) > 1:
            y = hands[..., 1].mean(axis=-1)
            hands[(y > REST_LEVEL * (recording.height or 0)) & (y >= hands[:, :, 0, 1])] = np.nan
        depth = np.full(hands.shape[:-1], np.nan) if recording.depth is None else recording.depth
        points = np.concatenate([hands, depth[..., None] + 0 * hands[..., :1]], axis=-1)
        return spelling_hand(points, None if last is None else last[:, :2].mean(axis=0))

    def prepare(self, recording: Recording) -> Tensor:
        hand = self.followed(recording, None, moving=len(recording.frames) > 1)
        require_signer(np.isfinite(hand[:, 0, 0]), recording.fps)
        count = 1 if len(hand) == 1 else max(2, round(len(hand) * FRAME_RATE / recording.fps))
        latest = (np.arange(count) * recording.fps / FRAME_RATE + 1e-6).astype(int)
        return torch.from_numpy(hand[np.minimum(latest, len(hand) - 1)]).float()

    def batch(self, clips: list[Tensor], *, augment: bool = False) -> tuple[Tensor, Tensor]:
        """With `augment`, each clip gives one of its frames, from a random hand and viewpoint."""
        if not augment:
            hands, lengths = pad_frames(clips, self.step, warp=False)
            return self.describe(hands), lengths
        hands = random_views(vary_shapes(random_frames(clips))[:, None])
        return self.describe(hands), torch.ones(len(clips), dtype=torch.long)

    def describe(self, hands: Tensor) -> Tensor:
        """From (B, T, 21, 3) points to (B, T, streams, size) inputs; the last is 1 if seen."""
        size = size_of(hands)
        has_depth = hands[..., 2].isfinite().all(dim=-1, keepdim=True) & self.depth
        flat, depth = hands[..., :2], hands[..., 2].where(has_depth, 0)
        points = torch.cat([flat, depth[..., None]], dim=-1) if self.depth else flat
        points = (points - points.mean(dim=-2, keepdim=True)) / size
        bones = points[..., 1:, :] - points[..., PARENTS, :]
        bones = bones / (bones.square().sum(dim=-1, keepdim=True).sqrt() + 0.05)
        motion = torch.tanh(frame_differences(flat[..., MOVING_POINTS, :]) / size * 3) * 2
        growth = torch.tanh(frame_differences(size.log()) * 5)

        vectors = [points, bones * 1.5, motion]
        rest = [
            tip_distances(points),
            growth[..., 0],
            has_depth,
            size[..., 0].isfinite(),
        ]
        streams = []
        for side in (1, -1)[: 1 + self.mirror]:
            flip = torch.tensor([side, 1.0, 1.0])
            streams.append(
                torch.cat([*((v * flip[: v.shape[-1]]).flatten(-2) for v in vectors), *rest], -1)
            )
        return torch.stack(streams, dim=2).nan_to_num_(0).clamp_(-6, 6)


def tip_distances(points: Tensor, every: int = 1) -> Tensor:
    """From each fingertip to every so many points of hands of size 1, about centred on zero."""
    axes = points.movedim(-1, 0).contiguous()
    distances = (axes[..., TIPS, None] - axes[..., None, ::every]).square().sum(dim=0).sqrt()
    return scaled_distances(distances.flatten(-2))


def scaled_distances(distances: Tensor) -> Tensor:
    return (distances - 1.2) * 1.5


def random_frames(clips: list[Tensor]) -> Tensor:
    """One frame that shows a hand from each clip, as (B, 21, 3)."""

    def pick(clip: Tensor) -> Tensor:
        return clip[torch.rand(len(clip)).where(clip[:, 0, 0].isfinite(), -1).argmax()]

    return torch.stack([clip[0] if len(clip) == 1 else pick(clip) for clip in clips])


def spelling_hand(hands: Array, last: Array | None = None) -> Array:
    """Follow the higher hand through (T, 2, 21, 3) detections in any slots."""
    centres = hands[..., :2].mean(axis=2)
    sizes = np.linalg.norm(hands[..., :2] - centres[:, :, None], axis=-1).mean(axis=-1)
    slots = np.zeros(len(hands), int)
    for frame, (pair, size) in enumerate(zip(centres, sizes, strict=True)):
        seen = np.flatnonzero(np.isfinite(size))
        if len(seen) == 0:
            continue
        slot = seen[pair[seen, 1].argmin()]
        if len(seen) == 2 and last is not None:
            nearest = np.linalg.norm(pair - last, axis=-1).argmin()
            if pair[nearest, 1] - pair[slot, 1] < TAKEOVER * size[nearest]:
                slot = nearest
        slots[frame], last = slot, pair[slot]
    return np.asarray(hands[np.arange(len(hands)), slots])
