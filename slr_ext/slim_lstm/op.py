"""One slim LSTM layer as ``torch.ops.slr_ext.slim_lstm``, with its backward op."""

from typing import Any

import torch
from torch import Tensor

from slr_ext._library import HALF_TYPES, define_op, nothing_is_tracing, refuse_forward_mode
from slr_ext._native import native, uses_cuda_kernels
from slr_ext.slim_lstm import cuda
from slr_ext.slim_lstm.layer import Layer

_LAYER = (
    "Tensor x, Tensor? h0, Tensor? c0, Tensor? lengths, Tensor? batch_sizes, Tensor[] weights, "
    "str variant, str activation, float forget, bool batch_first, int directions"
)


def _widened(layer: Layer) -> Layer:
    return layer._replace(x=layer.x.float()) if layer.x.dtype in HALF_TYPES else layer


def _run_forward(layer: Layer, save: bool) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    layer = layer.for_kernels()
    outputs = layer.new_outputs(layer.batch_size(), save)
    if uses_cuda_kernels(layer.x):
        cuda.forward(layer, outputs)
    else:
        native.lstm_forward_cpu(_widened(layer), outputs, torch.get_num_threads())
    return outputs


def _forward(*arguments: Any) -> tuple[Tensor, ...]:
    y, hn, cn, saved = _run_forward(Layer(*arguments[:-1]), save=arguments[-1])
    return y, hn, cn, y.new_empty(0) if saved is None else saved


def _forward_fake(*arguments: Any) -> tuple[Tensor, ...]:
    layer = Layer(*arguments[:-1])
    if layer.packing is None or layer.lengths is not None:
        batch = layer.batch_size()
    elif layer.h0 is not None:
        batch = layer.h0.size(1)
    else:
        batch = torch.library.get_ctx().new_dynamic_size()  # type: ignore[assignment]
    y, hn, cn, saved = layer.new_outputs(batch, save=arguments[-1])
    return y, hn, cn, y.new_empty(0) if saved is None else saved


def _backward(
    y: Tensor, saved: Tensor, dy: Tensor, dhn: Tensor, dcn: Tensor, wants_dx: bool, *arguments: Any
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    layer = Layer(*arguments).for_kernels()
    dtype = layer.x.dtype
    on_gpu = uses_cuda_kernels(layer.x)
    if not on_gpu:
        layer = _widened(layer)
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
    ctx.save_for_backward(y, saved, *inputs[:5], *inputs[5])
    ctx.settings, ctx.state_shape = inputs[6:-1], hn.shape
    ctx.mark_non_differentiable(saved)
    ctx.set_materialize_grads(False)  # or autograd would build zeros the size of `saved`


def _differentiate(
    ctx: Any, dy: Tensor | None, dhn: Tensor | None, dcn: Tensor | None, _: None
) -> tuple[Any, ...]:
    y, saved, x, h0, c0, lengths, packing, *weights = ctx.saved_tensors
    layer = Layer(x, h0, c0, lengths, packing, weights, *ctx.settings)
    wants_dx = ctx.needs_input_grad[0]
    dy = torch.zeros_like(y) if dy is None else dy
    dhn, dcn = (y.new_zeros(ctx.state_shape) if state is None else state for state in (dhn, dcn))
    dx, dh0, dc0, gradients = _backward_op(y, saved, dy, dhn, dcn, wants_dx, *layer)
    states = (None if h0 is None else dh0, None if c0 is None else dc0)
    return dx if wants_dx else None, *states, None, None, gradients, *[None] * 6


_backward_op = define_op(
    "slim_lstm_backward",
    f"(Tensor y, Tensor saved, Tensor dy, Tensor dhn, Tensor dcn, bool wants_dx, {_LAYER})"
    " -> (Tensor dx, Tensor dh0, Tensor dc0, Tensor[] weight_gradients)",
    _backward,
    _backward_fake,
)
_forward_op = define_op(
    "slim_lstm",
    f"({_LAYER}, bool save) -> (Tensor y, Tensor hn, Tensor cn, Tensor saved)",
    _forward,
    _forward_fake,
    _differentiate,
    _remember,
)


def run_layer(layer: Layer) -> tuple[Tensor, Tensor, Tensor]:
    """y, hn and cn, in the type of the weights."""
    refuse_forward_mode()
    save = torch.is_grad_enabled() and any(
        tensor is not None and tensor.requires_grad for tensor in (*layer[:3], *layer.weights)
    )
    if not save and nothing_is_tracing(layer.x):
        return _run_forward(layer, save)[:3]
    y, hn, cn, _ = _forward_op(*layer, save)
    return y, hn, cn
