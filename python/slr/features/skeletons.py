"""Skeleton images: a hand's bones, white on black, drawn for a whole batch at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from slr.features.hands import PARENTS
from slr.features.handshapes import HandshapeFeatures
from slr.masking import where_shown

SIDE = 28
CENTRE_POINT = 9
# MediaPipe's drawing: each finger from the wrist or its knuckle, and the line of the knuckles.
_FROM = [{9: 5, 13: 9}.get(point, parent) for point, parent in enumerate(PARENTS, 1)] + [13]
_TO = [*range(1, 21), 17]
DOTS = 14  # to a bone: about one for each pixel of the longest


def draw_skeletons(hands: Tensor) -> Tensor:
    """From (N, 21, 2) points to (N, 1, 28, 28) images, with point 9 central and the hand to scale.

    Each bone is a row of dots, and each dot is shared among its four pixels, so lines are smooth.
    """
    hands = hands - hands[:, CENTRE_POINT, None]
    reach = hands.abs().amax(dim=(1, 2), keepdim=True).clamp(min=1e-30)
    hands = (hands / reach * (SIDE / 2 - 1) + (SIDE - 1) / 2).mT
    starts, bones = hands[..., _FROM, None], (hands[..., _TO] - hands[..., _FROM])[..., None]
    dots = starts + bones * ((torch.arange(DOTS).to(hands) + 0.5) / DOTS)
    ink = (bones.square().sum(dim=1).sqrt() / DOTS).expand(-1, -1, DOTS).flatten(1)

    corners = dots.floor().flatten(2)
    right, down = (dots.flatten(2) - corners).unbind(dim=1)
    pixels = (corners[:, 1] * SIDE + corners[:, 0]).long()
    images = hands.new_zeros(hands.shape[0], SIDE * SIDE)
    for row, share in ((0, ink - ink * down), (SIDE, ink * down)):
        images[:, row:].scatter_add_(1, pixels, share - share * right)
        images[:, row + 1 :].scatter_add_(1, pixels, share * right)
    return images.clamp_(max=1).view(-1, 1, SIDE, SIDE)


@dataclass(frozen=True)
class SkeletonFeatures(HandshapeFeatures):
    """The spelling hand as an image, which is black where there is no hand."""

    kind = "skeletons"

    @property
    def size(self) -> int:
        return 1

    def describe(self, hands: Tensor) -> Tensor:
        seen = hands[..., 0, 0].isfinite()
        images = where_shown(draw_skeletons, hands[..., :2].nan_to_num(0), seen)
        return torch.stack([images, images.flip(-1)][: 1 + self.mirror], dim=2)
