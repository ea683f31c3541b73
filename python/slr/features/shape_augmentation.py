"""Random hands and viewpoints for (..., 21, 3) handshapes. z points away from the camera."""

import torch
from torch import Tensor

from slr.features.timing import symmetric_noise


def size_of(hands: Tensor) -> Tensor:
    """The points' spread in the image, as (..., 1, 1)."""
    flat = hands[..., :2] - hands[..., :2].mean(dim=-2, keepdim=True)
    return flat.square().sum(dim=(-2, -1), keepdim=True).div(21).sqrt()


def turned(hands: Tensor, pitch: Tensor, yaw: Tensor, roll: Tensor) -> Tensor:
    """Rotate about the origin: x towards z by `yaw`, y towards z, then x towards y."""
    x, y, z = hands.unbind(dim=-1)

    def turn(a: Tensor, b: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
        cos, sin = angle.cos()[..., None], angle.sin()[..., None]
        return a * cos - b * sin, a * sin + b * cos

    x, z = turn(x, z, yaw)
    y, z = turn(y, z, pitch)
    x, y = turn(x, y, roll)
    return torch.stack([x, y, z], dim=-1)


def bones_of(hands: Tensor) -> Tensor:
    """(..., 5 fingers, 4 bones, 3), each finger starting at the wrist."""
    fingers = (hands[..., 1:, :] - hands[..., :1, :]).unflatten(-2, (5, 4))
    return torch.diff(fingers, dim=-2, prepend=torch.zeros_like(fingers[..., :1, :]))


def from_bones(bones: Tensor) -> Tensor:
    """The hand with its wrist at the origin."""
    return torch.nn.functional.pad(bones.cumsum(dim=-2).flatten(-3, -2), (0, 0, 1, 0))


def in_palm_lengths(hands: Tensor) -> Tensor:
    """Measured from the wrist, with a missing depth as zero."""
    hands = (hands - hands[..., :1, :]).nan_to_num(0)
    palm: Tensor = hands[..., 5::4, :].norm(dim=-1).mean(dim=-1)
    return hands / palm[..., None, None].clamp(min=1e-30)


def vary_shapes(hands: Tensor) -> Tensor:
    """Other proportions and a looser pose for (N, 21, 3) hands, in palm lengths from the wrist."""
    count = len(hands)
    bones = bones_of(in_palm_lengths(hands))
    lengths = bones.norm(dim=-1, keepdim=True)
    is_finger = torch.tensor([0.3, 1, 1, 1])[:, None]
    looseness = torch.rand(count, 1, 1, 1) * is_finger
    # More than this blurs R into U, and A into S.
    bend = 0.04 * torch.randn(count, 5, 1, 3) + 0.045 * torch.randn(count, 5, 4, 3)
    stretch = symmetric_noise(0.07, count, 1, 1, 1) + symmetric_noise(0.04, count, 5, 1, 1)
    return from_bones((bones + looseness * lengths * bend) * (stretch * is_finger).exp())


def random_views(hands: Tensor) -> Tensor:
    """Film each of (B, T, 21, 3) clips from its own angle, some with no depth."""
    count = len(hands)
    deep = hands * torch.cat(
        [torch.ones(count, 1, 1, 2), symmetric_noise(0.4, count, 1, 1, 1).exp()], -1
    )
    angles = [spread * torch.randn(count, 1).clamp(-2.2, 2.2) for spread in (0.35, 0.45, 0.26)]
    angles = [angle * (1 + (torch.rand(count, 1) < 0.2)) for angle in angles]
    seen = turned(deep, *angles) * symmetric_noise(0.28, count, 1, 1, 3).exp()
    # Hands that came with no depth must not gain one from being turned.
    flat = (hands[..., 2].nan_to_num(0) == 0).flatten(1).all(dim=1) | (torch.rand(count) < 0.15)
    seen[flat, ..., 2] = torch.nan
    return seen
