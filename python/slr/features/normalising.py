"""Measures tracks in palm lengths, about their centre. It is written so that it exports to ONNX."""

import torch
from torch import Tensor

WRIST = 0
KNUCKLES = [5, 9, 13, 17]


def quantile(values: Tensor, share: float) -> Tensor:
    """Along the first dimension, leaving out NaN."""
    known = values.isfinite()
    ordered = values.where(known, torch.inf).sort(dim=0).values
    at = (known.sum(dim=0, keepdim=True) - 1).clamp(min=0).to(values) * share
    low, high = (ordered.gather(0, index.long()) for index in (at.floor(), at.ceil()))
    return (low + (high - low) * (at - at.floor()))[0]


def palms_of(hands: Tensor) -> Tensor:
    to_knuckles = hands[..., KNUCKLES, :] - hands[..., WRIST, None, :]
    # Runtimes differ on the largest of several NaN.
    return to_knuckles.square().sum(dim=-1).amax(dim=-1).sqrt() + 0 * hands[..., WRIST, 0]


def palm_length(hands: Tensor) -> Tensor:
    # An upper quantile, because a palm that is not flat to the camera looks shorter.
    return quantile(palms_of(hands).flatten(), 0.8)


def centre_of(tracks: Tensor) -> Tensor:
    """Halfway between the mean places of the two (T, 2, 21, 2) tracks, or that of a lone one."""
    return _known_mean(_known_mean(tracks.mean(dim=2)))


def _known_mean(values: Tensor) -> Tensor:
    known = values.isfinite()
    return values.where(known, 0).sum(dim=0) / known.sum(dim=0)
