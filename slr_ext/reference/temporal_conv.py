"""The multi-scale temporal unit from torch's own convolutions and batch norm."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from slr_ext.temporal_conv import MultiScaleTemporalConv


def _norm_relu(norm: nn.BatchNorm1d, x: Tensor, live: Tensor) -> Tensor:
    """Normalises the live frames of (B, C, T) as a batch of their own. Returns (B, T, C)."""
    if not norm.training and norm.running_mean is not None:  # no frame affects another
        return F.relu(norm(x)).transpose(1, 2).where(live[..., None], 0)
    x = x.transpose(1, 2)
    return torch.zeros_like(x).index_put((live,), norm(x[live]).relu())


def temporal_conv(
    unit: MultiScaleTemporalConv, x: Tensor, lengths: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """What ``unit(x, lengths)`` computes, from ``unit``'s parameters and with the same updates."""
    batch, steps, channels = x.shape
    lengths = torch.full((batch,), steps) if lengths is None else lengths
    live = torch.arange(steps, device=x.device) < lengths.to(x.device)[:, None]
    x = x.where(live[..., None], 0).transpose(1, 2)
    branches = [F.conv1d(x, weight.transpose(1, 2), padding="same") for weight in unit.branches]
    y = _norm_relu(unit.branch_norm, torch.cat(branches, 1), live)
    stacked = F.pad(y.unflatten(2, (-1, channels)).permute(0, 3, 2, 1), (0, 1))
    merged = F.conv2d(stacked, unit.merge.permute(0, 3, 2, 1), stride=2).squeeze(2)
    return _norm_relu(unit.merge_norm, merged, live[:, ::2]), (lengths + 1) // 2
