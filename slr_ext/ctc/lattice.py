"""What the loss and alignment share: their arguments, and the walk over the lattice."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from slr_ext._native import backend_for, native, uses_cuda_kernels
from slr_ext._tensors import Indices, as_indices, dense_rows, lengths_on, readable, widened

Targets = Tensor | Sequence[Sequence[int]]
SCHEMA = "Tensor logits, Tensor targets, Tensor lengths, Tensor target_lengths, int blank"


class Problem(NamedTuple):
    logits: Tensor  # (B, T, V)
    targets: Tensor  # (B, S)
    lengths: Tensor
    target_lengths: Tensor
    blank: int

    @staticmethod
    def of(
        logits: Tensor,
        targets: Targets,
        lengths: Indices | None,
        target_lengths: Indices | None,
        blank: int,
    ) -> "Problem":
        """From any of the forms that users may pass."""
        if logits.dim() != 3:
            raise ValueError(f"logits must be (batch, time, tokens), not {tuple(logits.shape)}")
        batch, steps, _ = logits.shape
        if not isinstance(targets, Tensor):
            sizes = [len(target) for target in targets]
            target_lengths = sizes if target_lengths is None else target_lengths
            width = max(sizes, default=0)
            padded = [[*target, *[blank] * (width - len(target))] for target in targets]
            targets = as_indices("targets", padded).reshape(len(padded), width)
        targets = as_indices("targets", targets)
        if target_lengths is None:
            target_lengths = torch.full((batch,), targets.size(-1), device=targets.device)
        target_lengths = as_indices("target_lengths", target_lengths)
        if targets.dim() == 1:
            targets = _padded(targets, target_lengths)
        if lengths is None:
            lengths = torch.full((batch,), steps, device=logits.device)
        return Problem(
            widened(logits), targets, as_indices("lengths", lengths), target_lengths, blank
        )

    def for_kernels(self) -> "Problem":
        """Checked, contiguous where it must be, and all on the logits' device."""
        logits, targets, lengths, target_lengths, blank = self
        targets, target_lengths = targets.contiguous(), target_lengths.contiguous()
        if logits.is_cpu and targets.is_cpu and lengths.is_cpu and target_lengths.is_cpu:
            native.check_targets(targets, target_lengths, logits.shape[2], blank)
            native.check_lengths(lengths := lengths.contiguous(), logits.shape[1])
            return Problem(dense_rows(logits), targets, lengths, target_lengths, blank)
        if readable(targets) and readable(target_lengths):
            native.check_targets(targets.cpu(), target_lengths.cpu(), logits.size(2), blank)
        lengths = lengths_on(logits, lengths, logits.size(1))
        device = logits.device
        return Problem(
            dense_rows(logits), targets.to(device), lengths, target_lengths.to(device), blank
        )

    def new_results(self, with_cells: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Uninitialised losses, normalisers and cells; csrc/ctc/lattice.h describes them."""
        batch, steps, _ = self.logits.shape
        new = self.logits.new_empty
        cells = new(batch, steps, self.targets.size(1) + 1) if with_cells else new(0)
        return new(batch), new(batch, steps, 2), cells

    def walk(self, with_cells: bool, path: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Sums over paths, or finds the best one if there is a ``path`` to fill."""
        losses, normalisers, cells = results = self.new_results(with_cells)
        scratch = None
        if uses_cuda_kernels(self.logits):
            batch, steps, _ = self.logits.shape
            size = native.ctc_scratch_size(steps, self.targets.size(1), with_cells and path is None)
            scratch = self.logits.new_empty(batch, size)
            cells.zero_()
        tensors = (*self, losses, normalisers, cells if with_cells else None, path)
        native.ctc_lattice(tensors, scratch, backend_for(self.logits))
        return results


def _padded(joined: Tensor, sizes: Tensor) -> Tensor:
    """(B, S) from targets laid end to end."""
    if torch.compiler.is_compiling():
        width = len(joined)  # the longest is not known yet
    elif sizes.dim() != 1 or sizes.sum() != len(joined) or (sizes < 0).any():
        raise ValueError(f"target_lengths must sum to the {len(joined)} targets given end to end")
    else:
        width = int(sizes.max()) if len(sizes) else 0
    sizes = sizes.to(joined.device)
    positions = (sizes.cumsum(0) - sizes)[:, None] + torch.arange(width, device=joined.device)
    return joined[positions.clamp(max=len(joined) - 1)]
