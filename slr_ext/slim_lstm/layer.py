"""One layer's arguments, and the tensors that its passes fill."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from slr_ext._library import dense, lengths_on
from slr_ext.slim_lstm.cells import cell_of


class Layer(NamedTuple):
    """The op's arguments. The compiled module reads the first ten, in this order."""

    x: Tensor  # (T, B, I), (B, T, I) or packed (N, I); may be a half type
    h0: Tensor | None  # (D, B, H)
    c0: Tensor | None
    lengths: Tensor | None
    packing: Tensor | None  # a PackedSequence's batch_sizes; for the kernels, each step's first row
    weights: Sequence[Tensor]  # for each direction: weight_ih, [weight_hh], [weight_diag], [bias]
    variant: str
    activation: str
    forget: float
    batch_first: bool
    directions: int

    def for_kernels(self) -> "Layer":
        """The same layer with contiguous tensors, and its lengths checked and on x's device."""
        x, h0, c0, lengths, packing, weights, *settings = self
        if not weights or weights[0].dim() != 2 or self.directions not in (1, 2):
            raise ValueError("a layer needs one or two directions, each starting with weight_ih")
        if x.dim() != (3 if packing is None else 2) or x.size(-1) != weights[0].size(1):
            raise ValueError(
                f"the input must be (time, batch, {weights[0].size(1)}), or (batch, time, "
                f"{weights[0].size(1)}) with batch_first, not {tuple(x.shape)}"
            )
        if packing is not None:
            lengths, packing = _unpack(packing, x)
        elif lengths is not None:
            lengths = lengths_on(x, lengths, x.size(int(self.batch_first)))
        weights = [weight.contiguous() for weight in weights]
        return Layer(x.contiguous(), dense(h0), dense(c0), lengths, packing, weights, *settings)  # type: ignore[arg-type]

    def batch_size(self) -> int:
        if self.packing is not None and self.lengths is not None:
            return self.lengths.numel()
        return self.x.size(int(not self.batch_first))

    def new_outputs(self, batch: int, save: bool) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """Uninitialised y, hn, cn and, if ``save``, what the backward pass will need."""
        cell, directions, like = cell_of(self.variant), self.directions, self.weights[0]
        hidden = like.size(0) // len(cell.input)
        rows = self.x.shape[:-1]
        hn = like.new_empty(directions, batch, hidden)
        saved = None
        if save:
            saved = like.new_empty(directions, rows.numel(), (len(cell.products) + 1) * hidden)
        return like.new_empty(*rows, directions * hidden), hn, torch.empty_like(hn), saved


def _unpack(batch_sizes: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each item's length and each step's first row."""
    sizes = batch_sizes.cpu().long()
    sound = sizes.dim() == 1 and len(sizes) and sizes[-1] > 0 and sizes[0] <= len(x)
    if not sound or sizes.sum() != len(x) or (sizes.diff() > 0).any():
        raise ValueError("batch_sizes must be positive, never rise, and sum to the input's rows")
    lengths = torch.searchsorted(-sizes, -torch.arange(int(sizes[0])))
    return lengths.to(x.device), (sizes.cumsum(0) - sizes).to(x.device)
