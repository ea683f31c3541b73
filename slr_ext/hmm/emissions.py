"""Diagonal Gaussians as matrix products: a log-density is linear in a frame's x, x² and 1."""

import math

import torch
from torch import Tensor


def powers(frames: Tensor) -> Tensor:
    """From (..., D) to (..., 2D + 1)."""
    return torch.cat([frames, frames * frames, torch.ones_like(frames[..., :1])], dim=-1)


def coefficients(weights: Tensor, means: Tensor, variances: Tensor) -> Tensor:
    """The (..., 2D + 1) factors of ``powers`` that give log(weight · density)."""
    slopes = means / variances
    constant = (slopes * means + (2 * math.pi * variances).log()).sum(dim=-1) / -2 + weights.log()
    return torch.cat([slopes, -0.5 / variances, constant[..., None]], dim=-1)


def mixed(components: Tensor, dim: int) -> Tensor:
    """Adds up the components of a mixture, given and returned as logarithms."""
    if components.size(dim) == 1:
        return components.squeeze(dim)
    top = components.amax(dim, keepdim=True)
    # Far below the top a term adds nothing, and exp is slow where it underflows.
    return (components - top).clamp_(min=-60).exp_().sum(dim).log_().add_(top.squeeze(dim))
