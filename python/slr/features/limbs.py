"""The arms and the leading hand of one sign, as features with no gaps."""

import numpy as np
import torch
from torch import Tensor

from slr.clip import Recording
from slr.errors import NoSignerError
from slr.features.body import SHOULDERS, body_points, has_body
from slr.features.handshapes import TIPS, tip_distances
from slr.features.shape_augmentation import size_of
from slr.features.signs import SignFeatures
from slr.features.timing import FRAME_RATE
from slr.features.tracking import Array

ARM = ("INDEX", "WRIST", "ELBOW")
ARMS_WIDTH = 2 * 2 * len(ARM)
HAND_WIDTH = 2 * 21 + 11 * len(TIPS) + 5


def limbs_of(recording: Recording, *, needs_hands: bool) -> tuple[Tensor, Tensor]:
    """The hands as `SignFeatures` prepares them, and the arms in the same frames."""
    try:
        hands = SignFeatures().prepare(recording)
    except NoSignerError:
        if needs_hands or not has_body(recording):  # arms are often found where hands are not
            raise
        count = max(1, round(len(recording.frames) * FRAME_RATE / recording.fps))
        hands = torch.full((count, 2, 22, 2), torch.nan)
    return hands, _arms(recording, len(hands))


def shoulders_of(recording: Recording) -> tuple[Array, float]:
    """Their centre and width. The hips, and so the paper's torso length, are seldom in view."""
    left, right = np.nanmedian(body_points(recording, *SHOULDERS), axis=0)
    return (left + right) / 2, max(float(np.linalg.norm(left - right)), 1e-9)


def _arms(recording: Recording, count: int) -> Tensor:
    """(count, 2, ARM, 2) at FRAME_RATE, with the arm of the image's left first."""
    if not has_body(recording):
        return torch.full((count, 2, len(ARM), 2), torch.nan)
    centre, width = shoulders_of(recording)
    sides = ["LEFT", "RIGHT"]
    x = np.nanmedian(body_points(recording, *SHOULDERS), axis=0)[:, 0]
    names = [f"{sides[side]}_{part}" for side in np.argsort(x) for part in ARM]
    at = np.minimum(np.arange(count) * recording.fps / FRAME_RATE, len(recording.frames) - 1)
    points = (body_points(recording, *names)[at.astype(int)] - centre) / width
    return torch.from_numpy(points.reshape(count, 2, -1, 2)).float()


def leads_on_the_right(hands: Tensor, arms: Tensor) -> bool:
    """The leading arm is the one held higher. With no arms, it is the hand that shows more."""
    heights = -arms[:, :, 0, 1].nan_to_num(2).mean(dim=0)
    seen = hands[:, :, 0, 0].isfinite().float()
    level = hands[:, :, :21, 1].nanmean(dim=(0, 2)).nan_to_num(0)
    lead = heights if heights[0] != heights[1] else seen.mean(dim=0) - 0.1 * level
    return bool(lead[1] > lead[0])


def filled(values: Tensor) -> Tensor:
    """Interpolate each column of (T, D) across its gaps. One that is never known is 0."""
    filled, times = np.zeros(values.shape, np.float32), np.arange(len(values))
    for column, given in zip(filled.T, values.numpy().T, strict=True):
        if (known := np.isfinite(given)).any():
            column[:] = np.interp(times, times[known], given[known])
    return torch.from_numpy(filled)


def leading_hand(tracks: Tensor) -> Tensor:
    """Its shape, its offset from the nose, its movement, and whether the other hand signs."""
    seen = tracks[:, :, 0, 0].isfinite()
    track = tracks[:, int(seen[:, 1].sum() > 2 * seen[:, 0].sum())]
    hand, nose = track[:, :21], track[:, 21]
    centre = hand.mean(dim=1)
    shape = (hand - centre[:, None]) / (size_of(hand) + 0.05)
    place = torch.tanh((centre - nose.nan_to_num(0)) / 4) * 4
    rows = filled(torch.cat([shape.flatten(1), tip_distances(shape, every=2), place, centre], 1))
    movement = rows[:, -2:].diff(dim=0, prepend=rows[:1, -2:]) * 8
    return torch.cat([rows[:, :-2], movement, seen.all(dim=1, keepdim=True)], dim=1)
