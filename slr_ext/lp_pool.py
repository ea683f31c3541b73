"""Lp-pooling: ``(Σ w·|x|^p)^(1/p)`` over each window of an image."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from slr_ext._library import define_op
from slr_ext._native import backend_for, native
from slr_ext._tensors import widened

Pair = int | Sequence[int]


@functools.lru_cache(maxsize=64)
def _gaussian(
    height: int, width: int, sigma: float, dtype: torch.dtype, device: torch.device
) -> Tensor:
    rows, columns = (
        torch.arange(size, dtype=torch.float64, device=device) - (size - 1) / 2
        for size in (height, width)
    )
    squares = (rows[:, None] ** 2 + columns**2).flatten()
    exponents = (squares.min() - squares) / (2 * sigma) / sigma
    return exponents.softmax(0).view(height, width).to(dtype)


def _is_channels_last(x: Tensor) -> bool:
    return not x.is_contiguous() and x.size(1) > 1 and x.stride(1) == 1


def _new_like(x: Tensor, height: int, width: int) -> Tensor:
    images, channels, _, _ = x.shape
    if not _is_channels_last(x):
        return x.new_empty(images, channels, height, width)
    shape = images, channels, height, width
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)


def _launch(tensors: tuple[Tensor | None, ...], *settings: Any) -> None:
    """For x, y, dy and dx, of which the last two may be None."""
    p, window, stride, sigma, tanh = settings
    x: Any = tensors[0]
    last = _is_channels_last(x)
    layout = torch.channels_last if last else torch.contiguous_format
    dense = [t if t is None else t.contiguous(memory_format=layout) for t in tensors]
    weights = None if sigma is None else _gaussian(*window, sigma, x.dtype, x.device)
    native.lp_pool((*dense, weights, p, window, stride, tanh, last), backend_for(x))


def _fitted_shape(x: Tensor, window: list[int]) -> torch.Size:
    shape = x.shape
    if len(shape) != 4 or not (0 < window[0] <= shape[2] and 0 < window[1] <= shape[3]):
        raise ValueError(
            f"the input must be (N, C, H, W) or (C, H, W) and no smaller than the window "
            f"{tuple(window)}, but its shape is {tuple(shape)}"
        )
    return shape


def _new_output(x: Tensor, p: float, window: list[int], stride: list[int], *_: Any) -> Tensor:
    shape = _fitted_shape(x, window)
    height, width = shape[2] - window[0], shape[3] - window[1]
    return _new_like(x, height // stride[0] + 1, width // stride[1] + 1)


def _forward(x: Tensor, *settings: Any) -> Tensor:
    y = _new_output(x, *settings)
    _launch((x, y, None, None), *settings)
    return y


def _new_gradient(x: Tensor, y: Tensor, dy: Tensor, p: float, window: list[int], *_: Any) -> Tensor:
    return _new_like(x, *_fitted_shape(x, window)[2:])


def _backward(x: Tensor, y: Tensor, dy: Tensor, *settings: Any) -> Tensor:
    dx = _new_gradient(x, y, dy, *settings)
    _launch((x, y, dy, dx), *settings)
    return dx


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)
    ctx.settings = inputs[1:]


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
    return _backward_op(*ctx.saved_tensors, dy, *ctx.settings), *[None] * 5


_SETTINGS = "float p, int[2] window, int[2] stride, float? sigma, bool tanh"
_backward_op = define_op(
    "lp_pool2d_backward",
    f"(Tensor x, Tensor y, Tensor dy, {_SETTINGS}) -> Tensor",
    _backward,
    _new_gradient,
)
_forward_op = define_op(
    "lp_pool2d",
    f"(Tensor x, {_SETTINGS}) -> Tensor",
    _forward,
    _new_output,
    _differentiate,
    _remember,
)


def _pair(name: str, size: Pair) -> list[int]:
    if isinstance(size, int) and size > 0:
        return [size, size]
    pair = [size] if isinstance(size, int) else list(size)
    if len(pair) != 2 or not all(isinstance(side, int) and side > 0 for side in pair):
        raise ValueError(f"{name} must be one or two positive integers, not {size}")
    return pair


def _checked(
    p: float, kernel_size: Pair, stride: Pair | None, sigma: float | None
) -> tuple[float, list[int], list[int], float | None]:
    if not p > 0:
        raise ValueError(f"p must be positive or infinity, not {p}")
    if sigma is not None and not sigma > 0:
        raise ValueError(f"sigma must be positive, not {sigma}")
    window = _pair("kernel_size", kernel_size)
    return float(p), window, window if stride is None else _pair("stride", stride), sigma


def lp_pool2d(
    x: Tensor,
    p: float,
    kernel_size: Pair,
    stride: Pair | None = None,
    *,
    sigma: float | None = None,
    tanh: bool = False,
) -> Tensor:
    """``(Σ w·|x|^p)^(1/p)`` over windows of ``x``, which is (N, C, H, W) or (C, H, W).

    Args:
        p: any positive number, or infinity for the largest magnitude.
        stride: defaults to ``kernel_size``. Windows that would cross an edge are left out.
        sigma: if given, ``w`` is a centred Gaussian of that width in pixels that sums to 1.
            Otherwise ``w`` is 1.
        tanh: pool ``tanh(x)`` without storing it.
    """
    if x.dim() == 3:
        return lp_pool2d(x[None], p, kernel_size, stride, sigma=sigma, tanh=tanh)[0]
    images = widened(x)
    y: Tensor = _forward_op(images, *_checked(p, kernel_size, stride, sigma), tanh)
    return y if images is x else y.to(x.dtype)


class LpPool2d(nn.Module):
    """``lp_pool2d`` as a layer."""

    def __init__(
        self,
        p: float,
        kernel_size: Pair,
        stride: Pair | None = None,
        *,
        sigma: float | None = None,
        tanh: bool = False,
    ) -> None:
        super().__init__()
        self.p, self.kernel_size, self.stride, self.sigma = _checked(p, kernel_size, stride, sigma)
        self.tanh = tanh

    def forward(self, x: Tensor) -> Tensor:
        return lp_pool2d(x, self.p, self.kernel_size, self.stride, sigma=self.sigma, tanh=self.tanh)

    def extra_repr(self) -> str:
        names = ("p", "kernel_size", "stride", "sigma", "tanh")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)
