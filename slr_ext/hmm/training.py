"""Viterbi training of every class's model at once. Parameters and their sums are float64."""

from typing import NamedTuple

import torch
from torch import Tensor

from slr_ext.hmm.corpus import BLOCK, Corpus
from slr_ext.hmm.emissions import coefficients, mixed
from slr_ext.hmm.viterbi import viterbi

# Added to every count that the topology allows, so that no allowed path becomes impossible.
PRIOR_COUNT = 0.1
SPLIT = 0.4  # a mixture's components start up to so many deviations from their state's mean


class Parameters(NamedTuple):
    starts: Tensor  # (models, states)
    transitions: Tensor  # (models, from, to)
    weights: Tensor  # (models, states, mixtures)
    means: Tensor  # (models, states, mixtures, features)
    variances: Tensor


def train(
    corpus: Corpus, topology: Parameters, iterations: int, floor: float, tolerance: float
) -> tuple[Parameters, list[float]]:
    """Return the parameters, and the score for each frame at each iteration."""
    _, states, mixtures, _ = topology.means.shape
    table, scores = corpus.table, list[float]()
    now, floors = _flat_start(corpus, topology, floor)
    for _ in range(iterations):
        factors = coefficients(*now[2:]).flatten(1, 2).to(table)
        components = factors.index_select(0, corpus.model_of_block) @ table.mT
        components = components.unflatten(1, (states, mixtures))
        emissions = mixed(components, 2).mT.reshape(-1, 1, states)
        moves = (each.log().to(table) for each in now[:2])
        likelihoods, path = viterbi(emissions, corpus.spans, corpus.labels, *moves)
        prior = sum(each.where(each > 0, 1).log().sum() for each in now[:3])
        scores.append(float(likelihoods.double().sum() + PRIOR_COUNT * prior) / corpus.frames)
        if len(scores) > 1 and scores[-1] - scores[-2] < tolerance:
            break

        path = path.view(-1, BLOCK)
        moments = corpus.moments(_shares(path.clamp(min=0), components))
        now = Parameters(
            *_moves(corpus, path, now),
            _proportions(moments[..., -1], now.weights),
            *_gaussians(moments, now.means, now.variances, floors),
        )
    return now._replace(means=now.means + corpus.centre), scores


def _shares(path: Tensor, components: Tensor) -> Tensor:
    """Give each frame to its state's components by their likelihoods, which this overwrites."""
    taken = path[:, None, None].expand(-1, 1, components.size(2), -1)
    own = components.gather(1, taken).softmax(dim=2)
    return components.zero_().scatter_(1, taken, own)


def _flat_start(corpus: Corpus, topology: Parameters, floor: float) -> tuple[Parameters, Tensor]:
    """Cut each sequence evenly among the states. Also returns each feature's least variance."""
    models, states, mixtures, features = topology.means.shape
    path = torch.minimum(corpus.time * states // corpus.length, corpus.time).clamp(max=states - 1)
    shares = corpus.table.new_zeros(len(path), states, 1, BLOCK)
    moments = corpus.moments(shares.scatter_(1, path[:, None, None], 1))
    one = moments.new_ones(())
    mean, variance = _gaussians(moments.sum(dim=(0, 1, 2)), one, one, 0 * one)
    variance = variance.where(variance > (1e-6 * corpus.centre.double()).square(), 1)  # if constant
    floors = floor * variance
    of_class = _gaussians(moments.sum(dim=1, keepdim=True), mean, variance.maximum(floors), floors)
    means, variances = _gaussians(moments, *of_class, floors)
    # Each component leans its own way along each feature.
    turns = torch.outer(*(torch.arange(1, size + 1).to(one) for size in (mixtures, features)))
    leans = turns.square().sin()
    means = means + SPLIT * (leans - leans.mean(dim=0)) * variances.sqrt()
    weights = one.expand(models, states, mixtures) / mixtures
    moves = topology.starts.double(), topology.transitions.double()
    return Parameters(*moves, weights, means, variances.expand_as(means)), floors


def _moves(corpus: Corpus, path: Tensor, now: Parameters) -> tuple[Tensor, Tensor]:
    """Start and transition probabilities. A start is counted as a move from one more state."""
    models, states = now.starts.shape
    before = path.roll(1).masked_fill_(corpus.time == 0, states)
    cells = before.add_(corpus.model_of_block[:, None] * (states + 1)).mul_(states).add_(path + 1)
    cells = cells.masked_fill_(path < 0, 0).flatten()  # padding is counted apart
    counts = torch.bincount(cells, minlength=1 + models * (states + 1) * states)[1:]
    counts = counts.view(models, states + 1, states).double()
    return _proportions(counts[:, -1], now.starts), _proportions(counts[:, :-1], now.transitions)


def _proportions(counts: Tensor, before: Tensor) -> Tensor:
    counts = (counts + PRIOR_COUNT) * (before > 0)
    return counts / counts.sum(dim=-1, keepdim=True)


def _gaussians(
    moments: Tensor, means: Tensor, variances: Tensor, floors: Tensor
) -> tuple[Tensor, Tensor]:
    """A Gaussian that got no frames keeps the given mean and variance."""
    count = moments[..., -1:]
    mean, square = (moments[..., :-1] / count).chunk(2, dim=-1)
    used = count > 1e-6
    return mean.where(used, means), (square - mean * mean).maximum(floors).where(used, variances)
