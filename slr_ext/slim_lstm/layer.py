"""One layer's arguments, and the tensors that its passes fill."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from slr_ext._tensors import dense, lengths_on
from slr_ext.slim_lstm.cells import cell_of


class Layer(NamedTuple):
    """The op's arguments, in the order in which the compiled module reads them."""

    x: Tensor  # (T, B, I), (B, T, I) or packed (N, I); may be a half type
    h0: Tensor | None  # (D, B, H)
    c0: Tensor | None
    lengths: Tensor | None
    packing: Tensor | None  # a PackedSequence's batch_sizes; for the kernels, each step's first row
    variant: str
    activation: str
    forget: float
    batch_first: bool
    directions: int
    save: bool  # what the backward pass needs
    weights: Sequence[Tensor]  # for each direction: weight_ih, [weight_hh], [weight_diag], [bias]

    @staticmethod
    def for_kernels(*arguments: Any) -> "Layer":
        """The layer with contiguous tensors, and its lengths checked and on x's device."""
        x, h0, c0, lengths, packing, *settings, weights = arguments
        inputs = weights[0].shape[1:] if weights else ()
        if x.dim() != (3 if packing is None else 2) or x.shape[-1:] != inputs:
            raise ValueError(
                f"the input must have axes for time and batch, then {tuple(inputs)} for features, "
                f"but its shape is {tuple(x.shape)}"
            )
        if packing is not None:
            lengths, packing = _unpack(packing, x)
        elif lengths is not None:
            lengths = lengths_on(x, lengths, x.size(int(Layer(*arguments).batch_first)))
        weights = [weight.contiguous() for weight in weights]
        return Layer._make(
            (x.contiguous(), dense(h0), dense(c0), lengths, packing, *settings, weights)
        )

    def batch_size(self) -> int:
        if self.packing is not None and self.lengths is not None:
            return self.lengths.numel()
        return self.x.shape[not self.batch_first]

    def new_outputs(self, batch: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Uninitialised y, hn, cn and saved."""
        cell, directions, like = cell_of(self.variant), self.directions, self.weights[0]
        hidden = like.shape[0] // len(cell.input)
        *rows, inputs = self.x.shape
        hn = like.new_empty(directions, batch, hidden)
        if self.save:
            blocks = len(cell.products) + 1
            saved = like.new_empty(directions, self.x.numel() // inputs, blocks * hidden)
        else:
            saved = like.new_empty(0)
        return like.new_empty(*rows, directions * hidden), hn, torch.empty_like(hn), saved


def _unpack(batch_sizes: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each item's length and each step's first row."""
    sizes = batch_sizes.cpu().long()
    sound = sizes.dim() == 1 and len(sizes) and sizes[-1] > 0 and sizes[0] <= len(x)
    if not sound or sizes.sum() != len(x) or (sizes.diff() > 0).any():
        raise ValueError("batch_sizes must be positive, never rise, and sum to the input's rows")
    lengths = torch.searchsorted(-sizes, -torch.arange(int(sizes[0])))
    return lengths.to(x.device), (sizes.cumsum(0) - sizes).to(x.device)
