"""Batch norm and ReLU over the frames that are not padding (csrc/temporal_conv/norm.h)."""

from typing import Any

import torch
from torch import Tensor, nn

from slr_ext._library import define_op
from slr_ext._native import backend_for, native
from slr_ext._tensors import lengths_on, widened


class _Frames:
    """A batch (B, T, C) and its lengths, ready for the kernel's passes."""

    def __init__(self, x: Tensor, lengths: Tensor | None) -> None:
        self.x = x.contiguous()
        self.lengths = None if lengths is None else lengths_on(x, lengths, x.size(1))

    def count(self) -> Tensor:
        batch, steps, _ = self.x.shape
        if self.lengths is None:
            return self.x.new_full((), batch * steps)
        return self.lengths.sum().to(self.x.dtype)

    def run(self, kind: Any, coefficients: list[Tensor], dy: Tensor | None, out: Tensor) -> Tensor:
        """Passes that use only the leading coefficients may leave out the rest."""
        table = torch.stack(coefficients + coefficients[:1] * (5 - len(coefficients)))
        native.temporal_norm(kind, (self.x, self.lengths, table, dy, out), backend_for(self.x))
        return out

    def sums(self, kind: Any, coefficients: list[Tensor], dy: Tensor | None = None) -> Tensor:
        batch, steps, channels = self.x.shape
        parts = self.x.new_empty(batch, -(-steps // native.norm_run_frames), 2, channels)
        return self.run(kind, coefficients, dy, parts).sum((0, 1))


def _moments(x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    frames = _Frames(x, lengths)
    count = frames.count()
    # Sums of squares keep their digits only near the mean, so a first pass finds that.
    mean = x.new_zeros(x.size(2))
    for _ in range(2):
        offset, square = frames.sums(native.NormPass.moments, [mean]) / count.clamp(min=1)
        mean = mean + offset
    return mean, (square - offset * offset).clamp(min=0), count


def _moments_fake(x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    return x.new_empty(x.size(2)), x.new_empty(x.size(2)), x.new_empty(())


def _new_output(x: Tensor, *arguments: Any) -> Tensor:
    if (multiple := arguments[-1]) not in (1, 2):
        raise ValueError(f"frames are padded to a multiple of 1 or 2, not {multiple}")
    return x.new_empty(x.size(0), (x.size(1) + multiple - 1) // multiple * multiple, x.size(2))


def _forward(x: Tensor, lengths: Tensor | None, *arguments: Any) -> Tensor:
    mean, inverse_std, weight, bias, _, multiple = arguments
    coefficients = [mean, weight * inverse_std, bias]
    return _Frames(x, lengths).run(
        native.NormPass.apply, coefficients, None, _new_output(x, multiple)
    )


def _backward(dy: Tensor, x: Tensor, lengths: Tensor | None, *arguments: Any) -> tuple[Tensor, ...]:
    mean, inverse_std, weight, bias, own_statistics = arguments
    frames, dy = _Frames(x, lengths), dy.contiguous()
    scale = weight * inverse_std
    total, moment = frames.sums(native.NormPass.gradient_sums, [mean, scale, bias], dy)
    dweight = moment * inverse_std
    share = scale * own_statistics / frames.count().clamp(min=1)
    coefficients = [mean, scale, bias, share * total, share * dweight * inverse_std]
    dx = frames.run(native.NormPass.gradient, coefficients, dy, x.new_empty(x.shape))
    return dx, dweight, total.clone()


def _backward_fake(dy: Tensor, x: Tensor, *_: Any) -> tuple[Tensor, ...]:
    return x.new_empty(x.shape), x.new_empty(x.size(2)), x.new_empty(x.size(2))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:6])
    ctx.own_statistics = inputs[6]


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
    dx, dweight, dbias = _backward_op(dy, *ctx.saved_tensors, ctx.own_statistics)
    return dx, None, None, None, dweight, dbias, None, None


# With `own_statistics`, mean and inverse_std are x's, and dx takes that into account.
_ARGUMENTS = (
    "Tensor x, Tensor? lengths, Tensor mean, Tensor inverse_std, Tensor weight, Tensor bias, "
    "bool own_statistics"
)
_moments_op = define_op(
    "frame_moments",
    "(Tensor x, Tensor? lengths) -> (Tensor mean, Tensor variance, Tensor count)",
    _moments,
    _moments_fake,
)
_backward_op = define_op(
    "norm_relu_backward",
    f"(Tensor dy, {_ARGUMENTS}) -> (Tensor dx, Tensor dweight, Tensor dbias)",
    _backward,
    _backward_fake,
)
_forward_op = define_op(
    "norm_relu",
    f"({_ARGUMENTS}, int multiple) -> Tensor",
    _forward,
    _new_output,
    _differentiate,
    _remember,
)


def _track(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor, count: Tensor) -> None:
    """Updates the running statistics as ``nn.BatchNorm1d`` does, given 2 frames or more."""
    assert norm.running_mean is not None and norm.running_var is not None
    assert norm.num_batches_tracked is not None
    norm.num_batches_tracked.add_(1)
    momentum = 1 / norm.num_batches_tracked if norm.momentum is None else norm.momentum
    rate = (count > 1).to(mean.dtype) * momentum
    unbiased = variance * count / (count - 1).clamp(min=1)
    for running, value in ((norm.running_mean, mean), (norm.running_var, unbiased)):
        running.copy_(widened(running).lerp(value, rate))


def norm_relu(norm: nn.BatchNorm1d, x: Tensor, lengths: Tensor | None, multiple: int = 1) -> Tensor:
    """``relu(norm(x))`` for (B, T, C), zero in the padding, with T rounded up to a multiple."""
    if norm.training or norm.running_mean is None or norm.running_var is None:
        own_statistics = True
        mean, variance, count = _moments_op(x.detach(), lengths)
        if norm.track_running_stats:
            _track(norm, mean, variance, count)
    else:
        # A copy, as the backward pass needs the mean as it is now.
        own_statistics, variance = False, widened(norm.running_var)
        mean = norm.running_mean.to(variance.dtype, copy=True)
    statistics = (mean, (variance + norm.eps).rsqrt())
    affine = (widened(norm.weight), widened(norm.bias))
    y: Tensor = _forward_op(x, lengths, *statistics, *affine, own_statistics, multiple)
    return y
