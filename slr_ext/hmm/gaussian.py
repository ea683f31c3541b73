"""One hidden Markov model for each class, with Gaussian or Gaussian-mixture emissions."""

import torch
from torch import Tensor, nn

from slr_ext._tensors import Indices, as_indices
from slr_ext.hmm.corpus import Corpus
from slr_ext.hmm.emissions import coefficients, mixed, powers
from slr_ext.hmm.training import Parameters, train
from slr_ext.hmm.viterbi import viterbi

TOPOLOGIES = ("ergodic", "left-to-right")
VALUES_AT_ONCE = 2**20  # of emissions, which then stay in the cache


class GaussianHMM(nn.Module):
    """``classes`` models of ``states`` states, each a mixture of diagonal Gaussians.

    An ergodic model may start anywhere and move anywhere. A left-to-right one starts in its first
    state, and stays or moves on by one. Either may end anywhere. For another topology, write it
    into ``starts`` and ``transitions`` before ``fit``: zeros stay zero.
    """

    starts: Tensor
    transitions: Tensor
    weights: Tensor
    means: Tensor
    variances: Tensor

    def __init__(
        self, features: int, classes: int, states: int, mixtures: int = 1, topology: str = "ergodic"
    ) -> None:
        super().__init__()
        if min(features, classes, states, mixtures) < 1:
            raise ValueError("features, classes, states and mixtures must each be at least 1")
        if topology not in TOPOLOGIES:
            raise ValueError(f"unknown topology {topology!r}: choose from {', '.join(TOPOLOGIES)}")
        starts, moves = torch.ones(classes, states), torch.ones(classes, states, states)
        if topology == "left-to-right":
            starts[:, 1:], moves = 0, moves.triu().tril(1)
        shape = (classes, states, mixtures)
        initial = Parameters(
            starts / starts.sum(dim=-1, keepdim=True),
            moves / moves.sum(dim=-1, keepdim=True),
            torch.ones(shape) / mixtures,
            torch.zeros(*shape, features),
            torch.ones(*shape, features),
        )
        for name, value in initial._asdict().items():
            self.register_buffer(name, value)

    @torch.no_grad()
    def fit(
        self,
        x: Tensor,
        lengths: Indices | None,
        labels: Indices,
        *,
        iterations: int = 20,
        variance_floor: float = 0.01,
        tolerance: float = 1e-4,
    ) -> list[float]:
        """Train each model afresh on the sequences of its class, by Viterbi training.

        Args:
            x: (B, T, features) padded sequences, or (frames, features) ones laid end to end.
            variance_floor: as a share of each feature's variance over all the frames.
            tolerance: training stops when the score rises by less.

        Returns:
            Each iteration's score: the log-probability of the likeliest paths and of the
            parameters' prior, for each frame. It never falls.
        """
        lengths = self._checked_lengths(x, lengths)
        labels, classes = as_indices("labels", labels).cpu(), len(self.starts)
        if labels.shape != lengths.shape or not ((labels >= 0) & (labels < classes)).all():
            raise ValueError(f"labels must be one class from 0 to {classes - 1} for each sequence")
        if not lengths.any():
            raise ValueError("there are no frames to fit")
        if not variance_floor > 0:
            raise ValueError(f"variance_floor must be positive, not {variance_floor}")
        for moves in (self.starts, self.transitions):
            if not ((moves >= 0).all() and (moves.sum(dim=-1) - 1).abs().max() < 1e-3):
                raise ValueError("each row of starts and transitions must be probabilities")
        firsts = torch.arange(len(x)) * x.size(1) if x.dim() == 3 else lengths.cumsum(0) - lengths
        spans, filled = torch.stack([firsts, lengths], dim=1), lengths > 0
        own = Parameters(*map(self.get_buffer, Parameters._fields))
        frames = x.flatten(0, -2).to(self.means.dtype)
        corpus = Corpus(frames, spans[filled], labels[filled], classes)
        _require_finite(corpus.table)
        with torch.autocast(x.device.type, enabled=False):
            fitted, scores = train(corpus, own, iterations, variance_floor, tolerance)
        for buffer, value in zip(own, fitted, strict=True):
            buffer.copy_(value)
        return scores

    @torch.no_grad()
    def forward(self, x: Tensor, lengths: Indices | None = None) -> Tensor:
        """(B, classes): the log-probability of each sequence on each model's likeliest path."""
        frames, lengths = x, self._checked_lengths(x, lengths)
        if x.dim() == 3:
            inside = (torch.arange(x.size(1)) < lengths[:, None]).flatten().nonzero()[:, 0]
            frames = x.flatten(0, 1).index_select(0, inside.to(x.device))
        _require_finite(frames)
        classes, states, mixtures, _ = self.means.shape
        # About a centre, so that x² does not swamp the differences that matter.
        centre = self.means.mean(dim=(0, 1, 2))
        factors = coefficients(self.weights, self.means - centre, self.variances)
        factors = factors.movedim(2, 0).flatten(0, 2).T
        moves = self.starts.log(), self.transitions.log()

        firsts = lengths.cumsum(0) - lengths
        frames_at_once = max(1, VALUES_AT_ONCE // factors.size(1))
        groups = (firsts // frames_at_once).unique_consecutive(return_counts=True)[1].tolist()
        scores = [factors.new_empty(0, classes)]
        for spans in torch.stack([firsts, lengths], dim=1).split(groups) if groups else ():
            first, end = int(spans[0, 0]), int(spans[-1].sum())
            spans[:, 0] -= first
            table = powers(frames[first:end].to(centre.dtype) - centre)
            # With out=, autocast leaves the product alone.
            components = torch.mm(table, factors, out=table.new_empty(len(table), factors.size(1)))
            emissions = mixed(components.view(-1, mixtures, classes, states), 1)
            scores.append(viterbi(emissions, spans, None, *moves)[0])
        return torch.cat(scores)

    def _checked_lengths(self, x: Tensor, lengths: Indices | None) -> Tensor:
        features = self.means.size(-1)
        if x.dim() not in (2, 3) or x.size(-1) != features:
            raise ValueError(
                f"x must be (B, T, {features}) or (frames, {features}), not {tuple(x.shape)}"
            )
        if lengths is None:
            lengths = torch.full((len(x) if x.dim() == 3 else 1,), x.size(-2))
        lengths = as_indices("lengths", lengths).cpu()
        if lengths.dim() != 1 or ((lengths < 0) | (lengths > x.size(-2))).any():
            raise ValueError(f"lengths must be a list of numbers from 0 to {x.size(-2)}")
        if len(x) != (len(lengths) if x.dim() == 3 else lengths.sum()):
            raise ValueError(f"lengths do not match x, whose shape is {tuple(x.shape)}")
        return lengths

    def extra_repr(self) -> str:
        classes, states, mixtures, features = self.means.shape
        return f"{features=}, {classes=}, {states=}, {mixtures=}"


def _require_finite(values: Tensor) -> None:
    if values.numel() and not torch.stack(values.aminmax()).isfinite().all():
        raise ValueError("x holds NaN, infinity or numbers too large to square inside a sequence")
