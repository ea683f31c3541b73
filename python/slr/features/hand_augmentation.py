"""Random changes of signer, camera and detector, applied to a whole batch of hand tracks.

Points are complex numbers, x + iy, so that a linear map is two multiplications.
"""

import torch
from torch import Tensor

from slr.features.timing import random_spans, symmetric_noise

UNSEEN = complex(torch.nan, torch.nan)


def augment_hands(points: Tensor, blur: float) -> Tensor:
    """Augment (21, 2 hands, B, T) points in palm lengths, and any points of the body after them.

    `blur` scales the changes to each hand's shape and place.
    """
    clips, frames = points.shape[2:]
    centre = points[:21].sum(dim=0) / 21
    rest_hidden = _resting(centre.imag) & (torch.rand(2, clips, 1) < 0.4)
    scene = _random_linear_map((clips, 1), scale=0.3, angle=0.3, skew=0.18)
    own = _random_linear_map((2, clips, 1), scale=0.15, angle=0.45 * blur, skew=0.23 * blur)
    shape = _mapped(points[:21] - centre, *_composed(own, scene))
    _vary_fingers(shape, 0.3 * blur)
    shape += _complex_noise(0.08 * blur, 21, 2, clips, 1)

    centre = _mapped(centre, *scene)
    hand_lost = random_spans(2 * clips, frames, share=0.12, length=4).view(2, clips, frames)
    frame_lost = random_spans(clips, frames, share=0.05, length=2)
    lost = rest_hidden | hand_lost | frame_lost | _occluded(centre)
    reach, shift = symmetric_noise(0.35, clips, 1).exp(), _complex_noise(1.8, clips, 1)
    centre = centre * reach + shift + _complex_noise(0.4 * blur, 2, clips, 1)
    hands = shape.add_(centre.masked_fill_(lost, UNSEEN))
    if len(points) > 21:
        body = _mapped(points[21:], *scene) * reach + shift + _complex_noise(0.5 * blur, clips, 1)
        hands = torch.cat([hands, body.masked_fill_(lost | (torch.rand(clips, 1) < 0.2), UNSEEN)])
    # A tracker that loses one of two close hands may carry on with the wrong one.
    return hands.where(~random_spans(clips, frames, share=0.1, length=6), hands.flip(1))


def _occluded(centres: Tensor) -> Tensor:
    """Long losses of one hand while it is close to the other, as when they touch or overlap."""
    close = (centres[0] - centres[1]).abs() < 3
    victim = random_spans(*close.shape, share=0.7, length=8)
    return close & random_spans(*close.shape, share=0.4, length=8) & torch.stack([~victim, victim])


def _resting(y: Tensor) -> Tensor:
    """Where a hand is near the lowest place in its clip, which many cameras do not show."""
    lowest = y.nan_to_num(-torch.inf).amax(dim=(0, 2), keepdim=True)
    highest = y.nan_to_num(torch.inf).amin(dim=(0, 2), keepdim=True)
    # Hands that never rise more than a palm or two are signing, not resting.
    return (y > lowest - 0.2 * (lowest - highest)) & (y > highest + 2)


def _complex_noise(limit: float, *shape: int) -> Tensor:
    return torch.view_as_complex(symmetric_noise(limit, *shape, 2))


def _random_linear_map(
    shape: tuple[int, ...], *, scale: float, angle: float, skew: float
) -> tuple[Tensor, Tensor]:
    similarity = torch.polar(symmetric_noise(scale, *shape).exp(), symmetric_noise(angle, *shape))
    return similarity, _complex_noise(skew, *shape)


def _mapped(points: Tensor, similarity: Tensor, skew: Tensor) -> Tensor:
    return (points * similarity).addcmul_(points.conj_physical(), skew)


def _composed(second: tuple[Tensor, Tensor], first: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    (a, b), (c, d) = second, first
    return a * c + b * d.conj(), a * d + b * c.conj()


def _vary_fingers(shape: Tensor, limit: float) -> None:
    """Lengthen, shorten and turn each finger about its base, in place."""
    fingers = shape[1:].unflatten(0, (5, 4))
    change = _complex_noise(limit, 5, 1, *shape.shape[1:3], 1)
    fingers[:, 1:].addcmul_(fingers[:, 1:] - fingers[:, :1], change)
