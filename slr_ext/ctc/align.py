"""Forced alignment: the frames of each known token, along the likeliest path."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from slr_ext._library import define_op
from slr_ext._tensors import Indices
from slr_ext.ctc.lattice import SCHEMA, Problem, Targets


class Span(NamedTuple):
    """The frames ``start <= t < end`` in which a token shows."""

    token: int
    start: int
    end: int
    confidence: float  # the token's mean probability over them


def _new_path(logits: Tensor) -> Tensor:
    return logits.new_empty(logits.shape[:2], dtype=torch.int64)


def _best_path(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    problem = Problem(*arguments).for_kernels()
    path = _new_path(problem.logits)
    losses, normalisers, _ = problem.walk(with_cells=True, path=path)
    tokens = torch.nn.functional.pad(problem.targets, (1, 0), value=problem.blank).gather(
        1, path + 1
    )
    logits = problem.logits.gather(2, tokens[..., None])[..., 0]
    probabilities = (logits - normalisers[..., 0] - normalisers[..., 1]).exp()
    return path, probabilities.where(path >= 0, 0), -losses


def _best_path_fake(logits: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    return _new_path(logits), logits.new_empty(logits.shape[:2]), logits.new_empty(logits.size(0))


_best_path_op = define_op(
    "ctc_best_path",
    f"({SCHEMA}) -> (Tensor positions, Tensor probabilities, Tensor scores)",
    _best_path,
    _best_path_fake,
)


def ctc_align(
    logits: Tensor,
    targets: Targets,
    lengths: Indices | None = None,
    target_lengths: Indices | None = None,
    *,
    blank: int = 0,
) -> list[list[Span]]:
    """For each item, a span for each token of its target. Takes what ``ctc_loss`` takes.

    Log-probabilities do as well as logits. A target that cannot fit its frames is an error.
    """
    problem = Problem.of(logits.detach(), targets, lengths, target_lengths, blank)
    path, probabilities, scores = (result.cpu().numpy() for result in _best_path_op(*problem))
    alignments = []
    for item, (score, tokens) in enumerate(zip(scores, problem.targets.tolist(), strict=True)):
        if math.isnan(score):
            raise ValueError(f"item {item}: a frame holds NaN or +inf, or only -inf")
        if math.isinf(score):
            raise ValueError(
                f"item {item}: no path through its {int(problem.lengths[item])} frames spells its "
                f"{int(problem.target_lengths[item])} tokens (a repeat needs a blank between)"
            )
        frames = np.flatnonzero(path[item] >= 0)
        _, firsts, counts = np.unique(path[item, frames], return_index=True, return_counts=True)
        starts = frames[firsts]
        means = np.add.reduceat(probabilities[item, frames], firsts) / counts
        columns = (starts.tolist(), (starts + counts).tolist(), means.tolist())
        alignments.append(list(map(Span, tokens, *columns)))
    return alignments
