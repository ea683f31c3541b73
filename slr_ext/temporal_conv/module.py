"""``MultiScaleTemporalConv``: parameters, and the order of the ops."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from slr_ext._tensors import HALF_TYPES, Indices, as_indices, autocast_dtype, widened
from slr_ext.temporal_conv.conv import MAX_TAPS, temporal_conv
from slr_ext.temporal_conv.norm import norm_relu

GROUP_FRAMES = 1500  # enough to repay transforming the weights


class MultiScaleTemporalConv(nn.Module):
    """Halves a sequence's frame rate through convolutions of several widths.

    Parallel length-preserving convolutions, each with batch norm and ReLU, are merged by a
    convolution over (all branches, 2 frames) with stride 2, then batch norm and ReLU. This is the
    unit of MNM-SLR and MSTNet. The convolutions have no bias, which batch norm would cancel.

    Attributes:
        branches: a weight (C, kernel size, C) for each branch: outputs first, inputs last.
        branch_norm: the branches' batch norms, side by side in one.
        merge: the weight (C, 2 frames, branches, C).
    """

    def __init__(
        self,
        channels: int,
        kernel_sizes: Sequence[int] = (3, 5, 7, 9),
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if channels < 1:
            raise ValueError(f"channels must be at least 1, not {channels}")
        if not kernel_sizes or any(size not in range(1, MAX_TAPS + 1, 2) for size in kernel_sizes):
            raise ValueError(f"kernel_sizes must be odd, from 1 to {MAX_TAPS}, not {kernel_sizes}")
        self.channels, self.kernel_sizes = channels, tuple(kernel_sizes)

        def weight(*middle: int) -> nn.Parameter:
            return nn.Parameter(
                torch.empty(channels, *middle, channels, device=device, dtype=dtype)
            )

        self.branches = nn.ParameterList(weight(size) for size in kernel_sizes)
        self.branch_norm = nn.BatchNorm1d(len(kernel_sizes) * channels, device=device, dtype=dtype)
        self.merge = weight(2, len(kernel_sizes))
        self.merge_norm = nn.BatchNorm1d(channels, device=device, dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weight in (*self.branches, self.merge):
            bound = weight[0].numel() ** -0.5  # as nn.Conv1d
            nn.init.uniform_(weight, -bound, bound)
        self.branch_norm.reset_parameters()
        self.merge_norm.reset_parameters()

    def forward(self, x: Tensor, lengths: Indices | None = None) -> tuple[Tensor, Tensor]:
        """(B, T, C) to (B, ⌈T/2⌉, C), and the new lengths.

        Padding reaches neither the convolutions nor the batch statistics, and comes out as zeros.
        """
        if x.dim() != 3 or x.size(2) != self.channels:
            raise ValueError(
                f"the input must be (batch, time, {self.channels}), not {tuple(x.shape)}"
            )
        dtype = autocast_dtype(x)
        if dtype not in HALF_TYPES and dtype != self.merge.dtype:
            raise ValueError(f"the input is {x.dtype} but the weights are {self.merge.dtype}")
        lengths = None if lengths is None else as_indices("lengths", lengths)
        if (groups := self._groups(x, lengths)) > 1:
            own = [None] * groups if lengths is None else lengths.tensor_split(groups)
            parts = zip(x.tensor_split(groups), own, strict=True)
            y = torch.cat([self._run(*part, dtype) for part in parts])
        else:
            y = self._run(x, lengths, dtype)
        return y, torch.full((len(x),), y.size(1)) if lengths is None else (lengths + 1) // 2

    def _groups(self, x: Tensor, lengths: Tensor | None) -> int:
        """CPU inference takes a few items at a time, so that the wide layer stays in cache."""
        if torch.compiler.is_compiling() or torch.is_grad_enabled() or not x.is_cpu:
            return 1
        norms = self.branch_norm, self.merge_norm
        if any(norm.training or norm.running_mean is None for norm in norms):
            return 1
        if lengths is not None and lengths.shape != x.shape[:1]:
            return 1  # the op names the mistake
        return min(len(x), len(x) * x.size(1) // GROUP_FRAMES)

    def _run(self, x: Tensor, lengths: Tensor | None, dtype: torch.dtype) -> Tensor:
        batch, steps, _ = x.shape
        halved = None if lengths is None else (lengths + 1) // 2
        y = temporal_conv(widened(x), lengths, dtype, [widened(weight) for weight in self.branches])
        y = norm_relu(self.branch_norm, y, lengths, multiple=2)
        pairs = y.view(batch, (steps + 1) // 2, 2 * y.size(2))
        y = temporal_conv(pairs, halved, dtype, [widened(self.merge).reshape(self.channels, 1, -1)])
        return norm_relu(self.merge_norm, y, halved).to(dtype)

    def extra_repr(self) -> str:
        return f"{self.channels}, kernel_sizes={self.kernel_sizes}"
