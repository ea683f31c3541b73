"""Parallel length-preserving convolutions over time, as ``torch.ops.slr_ext.temporal_conv``.

``x`` is (B, T, C), each weight is (outputs, taps, C), and the results lie side by side along the
channels. Padding is never read, and is zero in the result. ``precision`` is the type of a GPU's
matrix products.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from slr_ext._library import define_op
from slr_ext._native import native, uses_cuda_kernels
from slr_ext._tensors import lengths_on, multiply
from slr_ext.temporal_conv.algorithms import algorithm, best_outputs

MAX_TAPS = 255


def _branches(weights: Sequence[Tensor]) -> Iterator[tuple[Tensor, slice]]:
    """Each weight, with its channels of the result."""
    first = 0
    for weight in weights:
        if weight.dim() != 3 or weight.size(1) % 2 == 0 or weight.size(1) > MAX_TAPS:
            raise ValueError(f"a weight must be (outputs, an odd size up to {MAX_TAPS}, inputs)")
        yield weight, slice(first, first + len(weight))
        first += len(weight)


def _on_cpu(
    kind: Any, x: Tensor, lengths: Tensor | None, weight: Tensor, y: Tensor, own: slice
) -> None:
    batch, steps, channels = x.shape
    mean_length = steps if lengths is None else sum(lengths.tolist()) // max(batch, 1)
    taps = weight.size(1)
    outputs = best_outputs(taps, batch, mean_length, channels, lengths is None)
    chosen = algorithm(taps, outputs, x.dtype)
    native.temporal_conv_cpu(
        kind, (x, lengths, weight, y, own.start), chosen, torch.get_num_threads()
    )


def _windows(x: Tensor, lengths: Tensor | None, weights: Sequence[Tensor]) -> Tensor:
    """The frames around each frame, as many as the widest kernel takes."""
    windows = x.new_empty(*x.shape[:2], max(weight.size(1) for weight in weights), x.size(2))
    native.unfold_cuda(x, lengths, windows, False)
    return windows


def _middle(windows: Tensor, weight: Tensor) -> Tensor:
    """The columns of the windows that a kernel covers, as a matrix with a row per frame."""
    margin = (windows.size(2) - weight.size(1)) // 2
    return windows.flatten(0, 1).narrow(1, margin, weight.size(1)).flatten(1)


def _new_output(x: Tensor, lengths: Any, precision: Any, weights: Sequence[Tensor]) -> Tensor:
    return x.new_empty(x.size(0), x.size(1), sum(weight.size(0) for weight in weights))


def _forward(
    x: Tensor, lengths: Tensor | None, precision: torch.dtype, weights: Sequence[Tensor]
) -> Tensor:
    x, weights = x.contiguous(), [weight.contiguous() for weight in weights]
    lengths = None if lengths is None else lengths_on(x, lengths, x.size(1))
    y = _new_output(x, lengths, precision, weights)
    if uses_cuda_kernels(x):
        windows = _windows(x, lengths, weights).to(precision)
        for weight, own in _branches(weights):
            multiply(
                _middle(windows, weight), weight.flatten(1).T, precision, y.flatten(0, 1)[:, own]
            )
    else:
        for weight, own in _branches(weights):
            _on_cpu(native.ConvPass.forward, x, lengths, weight, y, own)
    return y


def _new_gradients(
    dy: Tensor, wants_dx: bool, x: Tensor, lengths: Any, precision: Any, weights: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    return x.new_empty(x.shape if wants_dx else (0,)), [w.new_empty(w.shape) for w in weights]


def _backward(
    dy: Tensor,
    wants_dx: bool,
    x: Tensor,
    lengths: Tensor | None,
    precision: torch.dtype,
    weights: Sequence[Tensor],
) -> tuple[Tensor, list[Tensor]]:
    dy, x, weights = dy.contiguous(), x.contiguous(), [weight.contiguous() for weight in weights]
    lengths = None if lengths is None else lengths_on(x, lengths, x.size(1))
    dx, gradients = _new_gradients(dy, wants_dx, x, lengths, precision, weights)
    if uses_cuda_kernels(x):
        rows = dy.flatten(0, 1).to(precision)
        windows = _windows(x, lengths, weights)
        for gradient, own in _branches(gradients):
            multiply(rows[:, own].T, _middle(windows, gradient), precision, gradient.flatten(1))
        if wants_dx:
            windows.zero_()
            for weight, own in _branches(weights):
                multiply(
                    rows[:, own], weight.flatten(1), precision, _middle(windows, weight), add=True
                )
            native.unfold_cuda(dx, lengths, windows, True)
        return dx, gradients

    for gradient, own in _branches(gradients):
        _on_cpu(native.ConvPass.weight_gradient, x, lengths, gradient, dy, own)
    for weight, own in _branches(weights if wants_dx else []):
        kind = native.ConvPass.add_to_input if own.start else native.ConvPass.input_gradient
        _on_cpu(kind, dx, lengths, weight, dy, own)
    return dx, gradients


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, lengths, ctx.precision, weights = inputs
    ctx.save_for_backward(x, lengths, *weights)


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
    x, lengths, *weights = ctx.saved_tensors
    wants_dx = ctx.needs_input_grad[0]
    dx, gradients = _backward_op(dy, wants_dx, x, lengths, ctx.precision, weights)
    return dx if wants_dx else None, None, None, gradients


_ARGUMENTS = "Tensor x, Tensor? lengths, ScalarType precision, Tensor[] weights"
_backward_op = define_op(
    "temporal_conv_backward",
    f"(Tensor dy, bool wants_dx, {_ARGUMENTS}) -> (Tensor dx, Tensor[] weight_gradients)",
    _backward,
    _new_gradients,
)
temporal_conv = define_op(
    "temporal_conv", f"({_ARGUMENTS}) -> Tensor", _forward, _new_output, _differentiate, _remember
)
