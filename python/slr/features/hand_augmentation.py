"""Random changes of signer, camera and detector, applied to a whole batch of hand tracks.

Points are complex numbers, x + iy, so that a linear map is two multiplications.
"""

import torch
from torch import Tensor

from slr.features.timing import random_spans, symmetric_noise


def augment_hands(points: Tensor, blur: float) -> Tensor:
    """Augment (B, T, 2, 21) points given in palm lengths, and any points of the body after them.

    `blur` scales the changes to each hand's shape and place.
    """
    clips, frames = points.shape[:2]
    rest_hidden = _resting(points[..., :21].imag.mean(dim=-1)) & (torch.rand(clips, 1, 2) < 0.4)
    points = _random_linear_map(points, (clips, 1, 1, 1), scale=0.3, angle=0.3, skew=0.18)
    points, body = points[..., :21], points[..., 21:]
    centre = points.mean(dim=-1, keepdim=True)

    shape = _random_linear_map(
        points - centre, (clips, 1, 2, 1), scale=0.15, angle=0.45 * blur, skew=0.23 * blur
    )
    shape = _vary_fingers(shape, 0.3 * blur) + _complex_noise(0.08 * blur, clips, 1, 2, 21)

    reach, shift = symmetric_noise(0.35, clips, 1, 1, 1).exp(), _complex_noise(1.8, clips, 1, 1, 1)
    centre = centre * reach + shift + _complex_noise(0.4 * blur, clips, 1, 2, 1)
    if body.numel():
        body = body * reach + shift + _complex_noise(0.5 * blur, clips, 1, 1, 1)
        body = body.masked_fill(torch.rand(clips, 1, 1, 1) < 0.2, complex(torch.nan, torch.nan))

    hand_lost = random_spans(clips * 2, frames, share=0.12, length=4).view(clips, 2, frames).mT
    frame_lost = random_spans(clips, frames, share=0.05, length=2)[..., None]
    lost = rest_hidden | hand_lost | frame_lost | _occluded(points.mean(dim=-1))
    centre = centre.masked_fill(lost[..., None], complex(torch.nan, torch.nan))
    # A tracker that loses one of two close hands may carry on with the wrong one.
    swapped = random_spans(clips, frames, share=0.1, length=6)[..., None, None]
    hands = torch.cat([centre + shape, body + 0 * centre], dim=-1)
    return hands.where(~swapped, hands.flip(2))


def _occluded(centres: Tensor) -> Tensor:
    """Long losses of one hand while it is close to the other, as when they touch or overlap."""
    clips, frames = centres.shape[:2]
    close = (centres[..., :1] - centres[..., 1:]).abs() < 3
    spans = random_spans(clips, frames, share=0.4, length=8)[..., None]
    victim = (random_spans(clips, frames, share=0.7, length=8)[..., None]) ^ torch.tensor(
        [True, False]
    )
    return close & spans & victim


def _resting(y: Tensor) -> Tensor:
    """Where a hand is near the lowest place in its clip, which many cameras do not show."""
    lowest = y.nan_to_num(-torch.inf).amax(dim=(1, 2), keepdim=True)
    highest = y.nan_to_num(torch.inf).amin(dim=(1, 2), keepdim=True)
    # Hands that never rise more than a palm or two are signing, not resting.
    return (y > lowest - 0.2 * (lowest - highest)) & (y > highest + 2)


def _complex_noise(limit: float, *shape: int) -> Tensor:
    return torch.view_as_complex(symmetric_noise(limit, *shape, 2))


def _random_linear_map(
    points: Tensor, shape: tuple[int, ...], *, scale: float, angle: float, skew: float
) -> Tensor:
    similarity = torch.polar(symmetric_noise(scale, *shape).exp(), symmetric_noise(angle, *shape))
    return points * similarity + points.conj() * _complex_noise(skew, *shape)


def _vary_fingers(shape: Tensor, limit: float) -> Tensor:
    """Lengthen, shorten and turn each finger about its base."""
    fingers = shape[..., 1:].unflatten(-1, (5, 4))
    base = fingers[..., :1]
    change = 1 + _complex_noise(limit, len(shape), 1, 2, 5, 1)
    return torch.cat([shape[..., :1], (base + (fingers - base) * change).flatten(-2)], dim=-1)
