"""The twin of the Viterbi search."""

import torch
from torch import Tensor


def viterbi(emissions: Tensor, start: Tensor, transitions: Tensor) -> tuple[Tensor, list[int]]:
    """The score and states of the likeliest path through one sequence's (T, states) emissions."""
    best, came_from = start + emissions[0], []
    for emission in emissions[1:]:
        best, sources = torch.max(best[:, None] + transitions, dim=0)
        best = best + emission
        came_from.append(sources)
    path = [int(best.argmax())]
    for sources in reversed(came_from):
        path.append(int(sources[path[-1]]))
    return best.max(), path[::-1]
