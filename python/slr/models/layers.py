"""Layers over packed frames: (frames, channels) with the padding left out.

Padding then costs no matrix products and never reaches a batch norm's statistics.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Packing:
    """Moves between (B, T, ...) padded batches and the packed frames of the same clips."""

    def __init__(self, lengths: Tensor, frames: int, device: torch.device) -> None:
        self.shape = (len(lengths), frames)
        # An exported graph reads one clip.
        self.is_full = torch.compiler.is_exporting() or int(lengths.min()) == frames
        if self.is_full:
            self.index = torch.arange(len(lengths) * frames, device=device)
        else:
            inside = torch.arange(frames) < lengths.cpu()[:, None]
            self.index = inside.flatten().nonzero()[:, 0].to(device)

    def pack(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1)
        return rows if self.is_full else rows.index_select(0, self.index)

    def pad(self, packed: Tensor) -> Tensor:
        if not self.is_full:
            zeros = packed.new_zeros(self.shape[0] * self.shape[1], *packed.shape[1:])
            packed = zeros.index_copy_(0, self.index, packed)
        return packed.reshape(*self.shape, *packed.shape[1:])


class FrameNorm(nn.BatchNorm1d):
    """Batch norm that also trains on a lone frame, which has no batch statistics."""

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training or len(rows) > 1:
            return super().forward(rows)
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(rows, *statistics, self.weight, self.bias, eps=self.eps)


class Dense(nn.Module):
    """A linear map, batch norm and ReLU over the last dimension."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = FrameNorm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        rows: Tensor = self.norm(self.linear(x.flatten(0, -2)))
        return rows.relu_().view(*x.shape[:-1], -1)


class ChannelDropout(nn.Module):
    """Drops the same channels in every frame of a (B, T, ...) clip."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return x * ((torch.rand_like(x[:, :1]) >= self.rate) / (1 - self.rate)).to(x.dtype)


class TemporalBlock(nn.Module):
    """A residual depthwise-separable convolution over time, on (frames, streams, channels)."""

    def __init__(self, channels: int, kernel_size: int, dropout: float) -> None:
        super().__init__()
        # Conv2d, because on the CPU only it has a channels-last kernel.
        self.conv = nn.Conv2d(channels, channels, (kernel_size, 1), padding="same", groups=channels)
        self.dropout = ChannelDropout(dropout)
        self.mix = Dense(channels, channels)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        filtered = self.conv(packing.pad(x).movedim(-1, 1)).movedim(1, -1)
        update: Tensor = self.mix(packing.pack(self.dropout(filtered)))
        return x + update


def conv_block(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, *, pool: bool = False
) -> nn.Sequential:
    """A 2D convolution, batch norm and ReLU. A max-pool before the last two spares them work."""
    layers = nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False))
    if pool:
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    return layers.extend([nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
