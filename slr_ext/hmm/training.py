"""Viterbi training of every class's model at once, in float64."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from slr_ext.hmm.emissions import coefficients, mixed, powers
from slr_ext.hmm.viterbi import viterbi

BLOCK = 128  # frames
# Added to every count that the topology allows, so that no allowed path becomes impossible.
PRIOR_COUNT = 0.1
SPLIT = 0.4  # a mixture's components start up to so many deviations from their state's mean


class Parameters(NamedTuple):
    starts: Tensor  # (models, states)
    transitions: Tensor  # (models, from, to)
    weights: Tensor  # (models, states, mixtures)
    means: Tensor  # (models, states, mixtures, features)
    variances: Tensor


class Corpus:
    """Standardised frames in blocks of one class each, so that a pass is one batched product."""

    def __init__(self, frames: Tensor, lengths: Tensor, labels: Tensor, models: int) -> None:
        """``frames`` are the sequences end to end, which are in order of their ``labels``."""
        frames = frames.double()
        self.centre = frames.mean(dim=0)
        frames = frames - self.centre
        spread = frames.square().mean(dim=0).sqrt()
        self.scale = spread.where(spread > 1e-6 * self.centre.abs(), 1)

        sizes = lengths.new_zeros(models).index_add_(0, labels, lengths)
        blocks = (sizes + BLOCK - 1) // BLOCK
        padding = blocks * BLOCK - sizes
        firsts = lengths.cumsum(0) - lengths
        self.labels = labels
        self.spans = torch.stack([firsts + (padding.cumsum(0) - padding)[labels], lengths], dim=1)

        sequence = torch.repeat_interleave(lengths)
        time = torch.arange(len(frames)) - firsts[sequence]
        on = frames.device
        self.time, self.length = time.to(on), lengths[sequence].to(on)
        self.rows = (self.spans[sequence, 0] + time).to(on)
        self.model_of_frame = labels[sequence].to(on)
        self.model_of_block = torch.repeat_interleave(blocks).to(on)
        table = frames.new_zeros(int(blocks.sum()) * BLOCK, 2 * frames.size(1) + 1)
        self.table = table.index_copy_(0, self.rows, powers(frames / self.scale)).unflatten(
            0, (-1, BLOCK)
        )

    def moments(self, shares: Tensor, models: int) -> Tensor:
        """Sums of ``powers`` by model and Gaussian, given (blocks, Gaussians, BLOCK) shares."""
        sums: Tensor = shares @ self.table
        # Unlike index_add_, this adds in a fixed order on a GPU too.
        total = sums.new_zeros(models, *sums.shape[1:])
        return total.index_put_((self.model_of_block,), sums, accumulate=True)


def train(
    corpus: Corpus, topology: Parameters, iterations: int, floor: float, tolerance: float
) -> tuple[Parameters, list[float]]:
    """Return the parameters in the data's own units, and the score a frame at each iteration."""
    models, states, mixtures, _ = topology.means.shape
    now, scores = _flat_start(corpus, topology, floor), list[float]()
    frames, units = len(corpus.rows), float(corpus.scale.log().sum())
    for _ in range(iterations):
        factors = coefficients(*now[2:]).flatten(1, 2)[corpus.model_of_block]
        components = (factors @ corpus.table.mT).unflatten(1, (states, mixtures))
        emissions = mixed(components, 2).mT.reshape(-1, 1, states)
        likelihoods, path = viterbi(
            emissions, corpus.spans, corpus.labels, now.starts.log(), now.transitions.log()
        )
        prior = sum(torch.xlogy(PRIOR_COUNT * (each > 0), each).sum() for each in now[:3])
        scores.append(float(likelihoods.sum() + prior) / frames - units)
        if len(scores) > 1 and scores[-1] - scores[-2] < tolerance:
            break

        taken = path.clamp(min=0).view(-1, 1, 1, BLOCK).expand(-1, -1, mixtures, -1)
        shares = torch.zeros_like(components).scatter_(
            1, taken, components.gather(1, taken).softmax(dim=2)
        )
        moments = corpus.moments(shares.flatten(1, 2), models).unflatten(1, (states, mixtures))
        now = Parameters(
            *_moves(corpus, path[corpus.rows], now),
            _proportions(moments[..., -1], now.weights),
            *_gaussians(moments, now.means, now.variances, floor),
        )
    means, variances = now.means * corpus.scale + corpus.centre, now.variances * corpus.scale**2
    return now._replace(means=means, variances=variances), scores


def _flat_start(corpus: Corpus, topology: Parameters, floor: float) -> Parameters:
    """Cut each sequence evenly among the states. Nothing is random, so order cannot matter."""
    models, states, mixtures, features = topology.means.shape
    path = corpus.rows.new_zeros(corpus.table.shape[0] * BLOCK)
    path[corpus.rows] = torch.minimum(corpus.time * states // corpus.length, corpus.time)
    shares = functional.one_hot(path.view(-1, BLOCK), states).mT.to(corpus.table)
    moments = corpus.moments(shares, models)[:, :, None]
    one = moments.new_ones(())
    overall = _gaussians(moments.sum(dim=1, keepdim=True), 0 * one, one, floor)
    means, variances = _gaussians(moments, *overall, floor)
    # Each component leans its own way along each feature.
    turns = torch.outer(*(torch.arange(1, size + 1).to(one) for size in (mixtures, features)))
    leans = turns.square().sin()
    means = means + SPLIT * (leans - leans.mean(dim=0)) * variances.sqrt()
    weights = one.expand(models, states, mixtures) / mixtures
    return Parameters(
        topology.starts.double(),
        topology.transitions.double(),
        weights,
        means,
        variances.expand_as(means),
    )


def _moves(corpus: Corpus, path: Tensor, now: Parameters) -> tuple[Tensor, Tensor]:
    """Start and transition probabilities. A start is counted as a move from one more state."""
    models, states = now.starts.shape
    before = path.roll(1).where(corpus.time > 0, states)
    cells = (corpus.model_of_frame * (states + 1) + before) * states + path
    counts = torch.bincount(cells, minlength=models * (states + 1) * states).to(now.starts)
    counts = counts.view(models, states + 1, states)
    return _proportions(counts[:, -1], now.starts), _proportions(counts[:, :-1], now.transitions)


def _proportions(counts: Tensor, before: Tensor) -> Tensor:
    counts = (counts + PRIOR_COUNT) * (before > 0)
    return counts / counts.sum(dim=-1, keepdim=True)


def _gaussians(
    moments: Tensor, means: Tensor, variances: Tensor, floor: float
) -> tuple[Tensor, Tensor]:
    """A Gaussian that got no frames keeps the given mean and variance."""
    count = moments[..., -1:]
    mean, square = (moments[..., :-1] / count).chunk(2, dim=-1)
    used = count > 1e-6
    return mean.where(used, means), (square - mean * mean).clamp(min=floor).where(used, variances)
