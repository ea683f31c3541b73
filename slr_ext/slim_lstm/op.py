"""One slim LSTM layer as ``torch.ops.slr_ext.slim_lstm``, with its backward op."""

from typing import Any

import torch
from torch import Tensor

from slr_ext._library import define_op, nothing_watches
from slr_ext._native import native, uses_cuda_kernels
from slr_ext._tensors import HALF_TYPES
from slr_ext.slim_lstm import cuda
from slr_ext.slim_lstm.layer import Layer

_LAYER = (
    "Tensor x, Tensor? h0, Tensor? c0, Tensor? lengths, Tensor? batch_sizes, str variant, "
    "str activation, float forget, bool batch_first, int directions, bool save, Tensor[] weights"
)


def _for_cpu(layer: Layer) -> Layer:
    return layer._replace(x=layer.x.float()) if layer.x.dtype in HALF_TYPES else layer


def _forward(*arguments: Any) -> tuple[Tensor, ...]:
    layer = Layer.for_kernels(*arguments)
    outputs = layer.new_outputs(layer.batch_size())
    if uses_cuda_kernels(layer.x):
        cuda.forward(layer, outputs)
    else:
        native.lstm_forward_cpu(_for_cpu(layer), outputs, torch.get_num_threads())
    return outputs


def run_bare(
    x: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    hidden: int,
    settings: tuple[Any, ...],
    weights: list[Tensor],
) -> tuple[Tensor, tuple[Tensor, Tensor]] | None:
    """Inference on the CPU with no preparation, which for one frame costs more than the kernel.

    Returns None for anything that the kernel does not take as it is.
    """
    if not nothing_watches(x, h0, c0, *weights) or uses_cuda_kernels(x):
        return None
    try:
        first, second, _ = x.shape
        batch_first, directions = settings[3:]
        y = x.new_empty(first, second, directions * hidden)
        batch = first if batch_first else second
        hn = x.new_empty(directions, batch, hidden) if h0 is None else torch.empty_like(h0)
        cn = torch.empty_like(hn)
        layer = (x, h0, c0, None, None, *settings, False, weights)
        native.lstm_forward_cpu(layer, (y, hn, cn, None), torch.get_num_threads())
    except ValueError:
        return None
    return y, (hn, cn)


def _forward_fake(*arguments: Any) -> tuple[Tensor, ...]:
    layer = Layer(*arguments)
    if layer.packing is None:
        return layer.new_outputs(layer.batch_size())
    batch: Any = (
        torch.library.get_ctx().new_dynamic_size() if layer.h0 is None else layer.h0.size(1)
    )
    return layer.new_outputs(batch)


def _backward(
    y: Tensor, saved: Tensor, dy: Tensor, dhn: Tensor, dcn: Tensor, wants_dx: bool, *arguments: Any
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    layer = Layer.for_kernels(*arguments)
    dtype = layer.x.dtype
    on_gpu = uses_cuda_kernels(layer.x)
    if not on_gpu:
        layer = _for_cpu(layer)
    dh, dc = (state.clone(memory_format=torch.contiguous_format) for state in (dhn, dcn))
    received = (y.contiguous(), saved.contiguous(), dy.contiguous(), dh, dc)
    dx = layer.x.new_empty(layer.x.shape) if wants_dx else None
    gradients = [weight.new_empty(weight.shape) for weight in layer.weights]
    if on_gpu:
        cuda.backward(layer, received, dx, gradients)
    else:
        native.lstm_backward_cpu(layer, received, dx, gradients, torch.get_num_threads())
    return (layer.x.new_empty(0) if dx is None else dx).to(dtype), dh, dc, gradients


def _backward_fake(
    y: Tensor, saved: Tensor, dy: Tensor, dhn: Tensor, dcn: Tensor, wants_dx: bool, *arguments: Any
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    layer = Layer(*arguments)
    dx = layer.x.new_empty(layer.x.shape if wants_dx else (0,))
    gradients = [weight.new_empty(weight.shape) for weight in layer.weights]
    return dx, dhn.new_empty(dhn.shape), dcn.new_empty(dcn.shape), gradients


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    y, hn, _, saved = output
    ctx.save_for_backward(y, saved, *inputs[:5], *inputs[-1])
    ctx.settings, ctx.state_shape = inputs[5:-1], hn.shape
    ctx.mark_non_differentiable(saved)
    ctx.set_materialize_grads(False)  # or autograd would build zeros the size of `saved`


def _differentiate(
    ctx: Any, dy: Tensor | None, dhn: Tensor | None, dcn: Tensor | None, _: None
) -> tuple[Any, ...]:
    y, saved, x, h0, c0, lengths, packing, *weights = ctx.saved_tensors
    wants_dx = ctx.needs_input_grad[0]
    dy = torch.zeros_like(y) if dy is None else dy
    dhn, dcn = (y.new_zeros(ctx.state_shape) if state is None else state for state in (dhn, dcn))
    dx, dh0, dc0, gradients = _backward_op(
        y, saved, dy, dhn, dcn, wants_dx, x, h0, c0, lengths, packing, *ctx.settings, weights
    )
    states = (None if h0 is None else dh0, None if c0 is None else dc0)
    return dx if wants_dx else None, *states, *[None] * 8, gradients


_backward_op = define_op(
    "slim_lstm_backward",
    f"(Tensor y, Tensor saved, Tensor dy, Tensor dhn, Tensor dcn, bool wants_dx, {_LAYER})"
    " -> (Tensor dx, Tensor dh0, Tensor dc0, Tensor[] weight_gradients)",
    _backward,
    _backward_fake,
)
run_layer = define_op(
    "slim_lstm",
    f"({_LAYER}) -> (Tensor y, Tensor hn, Tensor cn, Tensor saved)",
    _forward,
    _forward_fake,
    _differentiate,
    _remember,
)
