"""Random changes of signer, camera and detector, applied to a whole batch of hand tracks.

Points are complex numbers, x + iy, so that a linear map is two multiplications.
"""

import torch
from torch import Tensor

from slr.features.timing import random_spans, symmetric_noise


def augment_hands(points: Tensor) -> Tensor:
    """Augment (B, T, 2, 21) points given in palm lengths."""
    clips, frames = points.shape[:2]
    rest_hidden = _resting(points.imag.mean(dim=-1)) & (torch.rand(clips, 1, 2) < 0.4)
    points = _random_linear_map(points, (clips, 1, 1, 1), scale=0.3, angle=0.3, skew=0.18)
    centre = points.mean(dim=-1, keepdim=True)

    shape = _random_linear_map(points - centre, (clips, 1, 2, 1), scale=0.15, angle=0.45, skew=0.23)
    shape = _vary_fingers(shape) + _complex_noise(0.08, clips, 1, 2, 21)

    centre = centre * symmetric_noise(0.35, clips, 1, 1, 1).exp()
    centre = centre + _complex_noise(1.8, clips, 1, 1, 1) + _complex_noise(0.4, clips, 1, 2, 1)

    hand_lost = random_spans(clips * 2, frames, share=0.12, length=4).view(clips, 2, frames).mT
    frame_lost = random_spans(clips, frames, share=0.05, length=2)[..., None]
    lost = rest_hidden | hand_lost | frame_lost
    centre = centre.masked_fill(lost[..., None], complex(torch.nan, torch.nan))
    return centre + shape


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


def _vary_fingers(shape: Tensor) -> Tensor:
    """Lengthen, shorten and turn each finger about its base."""
    fingers = shape[..., 1:].unflatten(-1, (5, 4))
    base = fingers[..., :1]
    change = 1 + _complex_noise(0.3, len(shape), 1, 2, 5, 1)
    return torch.cat([shape[..., :1], (base + (fingers - base) * change).flatten(-2)], dim=-1)
