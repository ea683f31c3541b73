"""A layer on the GPU: torch does the products over all steps, and our kernels the recurrence.

With a half-precision input those products are in half precision; the recurrence never is.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from slr_ext._native import native
from slr_ext._tensors import multiply
from slr_ext.slim_lstm.cells import cell_of
from slr_ext.slim_lstm.layer import Layer


def _of_direction(layer: Layer, tensors: Sequence[Tensor], direction: int) -> Sequence[Tensor]:
    count = len(tensors) // layer.directions
    return tensors[direction * count : (direction + 1) * count]


def forward(layer: Layer, outputs: tuple[Tensor, Tensor, Tensor, Tensor]) -> None:
    y, _, _, saved = outputs
    x = layer.x.flatten(0, -2)
    projection = y.new_empty(layer.directions, len(x), layer.weights[0].size(0))
    for direction in range(layer.directions):
        weight = _of_direction(layer, layer.weights, direction)[0]
        multiply(x, weight.T, x.dtype, projection[direction])
    if layer.lengths is not None and layer.packing is None:
        y.zero_()
        saved.zero_()
    native.lstm_forward_cuda(layer, outputs, projection)


def backward(
    layer: Layer,
    received: tuple[Tensor, Tensor, Tensor, Tensor, Tensor],
    dx: Tensor | None,
    weight_gradients: Sequence[Tensor],
) -> None:
    cell = cell_of(layer.variant)
    y, _, _, dh, _ = received
    directions, batch, hidden = dh.shape
    x = layer.x
    new = y.new_empty
    if layer.lengths is not None and layer.packing is None:
        # The products run over the padding too, so it must be zero on both sides, never NaN.
        new = y.new_zeros
        time = torch.arange(x.size(int(layer.batch_first)), device=x.device)
        padding = time >= layer.lengths[:, None]
        x = x.masked_fill((padding if layer.batch_first else padding.T)[..., None], 0).contiguous()
    x = x.flatten(0, -2)

    weights = [_of_direction(layer, layer.weights, direction) for direction in range(directions)]
    dz = new(directions, len(x), len(cell.products) * hidden)
    previous_h = transposed = None
    if cell.dense:
        previous_h = new(directions, len(x), hidden)
        transposed = torch.stack([own[1].T for own in weights]).contiguous()
    unit_sums = y.new_zeros(directions, batch, (len(cell.diagonal) + len(cell.bias)) * hidden)
    native.lstm_backward_cuda(layer, received, transposed, dz, previous_h, unit_sums)

    first_input = cell.products.index(cell.input) * hidden
    for direction in range(directions):
        input_gradient, *vectors = _of_direction(layer, weight_gradients, direction)
        dz_input = dz[direction].narrow(1, first_input, len(cell.input) * hidden).to(x.dtype)
        multiply(dz_input.T, x, x.dtype, input_gradient)
        if previous_h is not None:
            multiply(dz[direction].T, previous_h[direction], x.dtype, vectors.pop(0))
        start = 0
        for vector in vectors:
            torch.sum(unit_sums[direction].narrow(1, start, len(vector)), 0, out=vector)
            start += len(vector)
        if dx is not None:
            multiply(dz_input, weights[direction][0], x.dtype, dx.flatten(0, -2), add=direction > 0)
