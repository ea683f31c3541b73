"""Training sequences in blocks of one class each, so that a pass is one batched product."""

import torch
from torch import Tensor

BLOCK = 128  # frames


class Corpus:
    """``table`` is (blocks, BLOCK, 2D + 1): each frame's x, x² and 1 about ``centre``, or zeros."""

    def __init__(self, frames: Tensor, spans: Tensor, labels: Tensor, models: int) -> None:
        """``spans`` hold each sequence's first row in ``frames``, and its length, at least 1."""
        firsts, lengths = spans.T
        # An order of their own, so that not even rounding depends on the order they came in.
        middles = frames[torch.stack([firsts, firsts + lengths // 2]).to(frames.device)]
        order = (middles.double().sum(dim=(0, 2)).cpu() + lengths).argsort()
        order = order[labels[order].argsort(stable=True)]
        firsts, lengths, self.labels = firsts[order], lengths[order], labels[order]

        sizes = lengths.new_zeros(models).index_add_(0, self.labels, lengths)
        blocks = (sizes + BLOCK - 1) // BLOCK
        padding = blocks * BLOCK - sizes
        starts = lengths.cumsum(0) - lengths + (padding.cumsum(0) - padding)[self.labels]
        self.spans = torch.stack([starts, lengths], dim=1)
        self.models, self.frames = models, int(sizes.sum())

        rows = torch.arange(int(blocks.sum()) * BLOCK)
        sequence = torch.zeros_like(rows).index_fill_(0, starts[1:], 1).cumsum(0)
        time, length = rows - starts.index_select(0, sequence), lengths.index_select(0, sequence)
        source = firsts.index_select(0, sequence) + torch.minimum(time, length - 1)
        on = frames.device
        self.time, self.length = (each.view(-1, BLOCK).to(on) for each in (time, length))
        self.model_of_block = torch.repeat_interleave(blocks).to(on)

        taken = frames.index_select(0, source.to(on))
        self.centre = taken.mean(dim=0)
        table = taken.new_empty(len(taken), 2 * taken.size(1) + 1)
        x, squares, ones = table.split(taken.size(1), dim=1)
        torch.sub(taken, self.centre, out=x)
        torch.mul(x, x, out=squares)
        ones.fill_(1)
        table.index_fill_(0, (time >= length).nonzero()[:, 0].to(on), 0)
        self.table = table.unflatten(0, (-1, BLOCK))

    def moments(self, shares: Tensor) -> Tensor:
        """The table's float64 sums by model and Gaussian, given (blocks, ..., BLOCK) shares."""
        sums = (shares.flatten(1, -2) @ self.table).double()
        # Unlike index_add_, this adds in a fixed order on a GPU too.
        total: Tensor = sums.new_zeros(self.models, *sums.shape[1:])
        total.index_put_((self.model_of_block,), sums, accumulate=True)
        return total.view(self.models, *shares.shape[1:-1], -1)
