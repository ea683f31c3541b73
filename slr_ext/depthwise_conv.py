"""The depthwise 3×3×3 convolution of 3D MobileNets."""

from typing import Any

import torch
from torch import Tensor

from slr_ext._library import define_op
from slr_ext._native import backend_for, native
from slr_ext._tensors import autocast_dtype, widened

TAPS = 27
# The pixels whose weight gradients one task sums. A GPU needs many tasks.
PIXELS_IN_A_PART = {"cpu": 512, "cuda": 64}


def _channels_last(video: Tensor) -> Tensor:
    return video.movedim(1, -1).contiguous()


def _new_video(x: Tensor, stride: int) -> Tensor:
    clips, channels, frames, height, width = x.shape
    shape = clips, channels, frames, (height + stride - 1) // stride, (width + stride - 1) // stride
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=torch.channels_last_3d)


def _taps(weight: Tensor) -> Tensor:
    return weight.flatten(1).T.contiguous()[None]


def _launch(x: Tensor, y: Tensor, taps: Tensor, stride: int, name: str) -> None:
    tensors = _channels_last(x), _channels_last(y), taps, stride
    native.depthwise_conv(tensors, getattr(native.DepthwisePass, name), backend_for(x))


def _new_output(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    if x.dim() != 5 or weight.shape != (x.size(1), 1, 3, 3, 3):
        raise ValueError(
            f"the input must be (N, C, T, H, W) and the weight (C, 1, 3, 3, 3), "
            f"not {tuple(x.shape)} and {tuple(weight.shape)}"
        )
    if stride not in (1, 2):
        raise ValueError(f"the stride must be 1 or 2, not {stride}")
    return _new_video(x, stride)


def _forward(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    y = _new_output(x, weight, stride)
    _launch(x, y, _taps(weight), stride, "forward")
    return y


def _new_gradients(x: Tensor, weight: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return _new_video(x, 1), weight.new_empty(weight.shape)


def _backward(x: Tensor, weight: Tensor, dy: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    dx, dy = _new_video(x, 1), _channels_last(dy).movedim(-1, 1)
    _launch(dx, dy, _taps(weight), stride, "input_gradient")
    parts = -(-dy[:, :1].numel() // PIXELS_IN_A_PART[x.device.type])
    sums = weight.new_empty(parts, TAPS, x.size(1))
    _launch(x, dy, sums, stride, "weight_gradient")
    return dx, sums.sum(dim=0).T.contiguous().view(weight.shape)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.stride = inputs[2]


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
    return *_backward_op(*ctx.saved_tensors, dy, ctx.stride), None


_backward_op = define_op(
    "depthwise_conv3d_backward",
    "(Tensor x, Tensor weight, Tensor dy, int stride) -> (Tensor, Tensor)",
    _backward,
    _new_gradients,
)
_forward_op = define_op(
    "depthwise_conv3d",
    "(Tensor x, Tensor weight, int stride) -> Tensor",
    _forward,
    _new_output,
    _differentiate,
    _remember,
)


def depthwise_conv3d(x: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    """``F.conv3d(x, weight, None, (1, stride, stride), padding=1, groups=C)``, channels last.

    Args:
        x: (N, C, T, H, W). Any layout but ``torch.channels_last_3d`` is copied first.
        weight: (C, 1, 3, 3, 3).
        stride: 1 or 2, along the height and the width.
    """
    y: Tensor = _forward_op(widened(x), widened(weight), stride)
    return y.to(autocast_dtype(x))
