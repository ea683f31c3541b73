"""CTC prefix beam search."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from slr_ext._library import HALF_TYPES, as_indices
from slr_ext._native import native


class Hypothesis(NamedTuple):
    """One reading of a sequence. Scores are natural logarithms."""

    tokens: list[int]
    score: float  # what hypotheses are ranked by
    frames: list[int]  # where each token peaks, strictly increasing
    ctc_score: float  # the summed probability of the alignments that stayed in the beam
    lm_score: float


def _frames_of(log_probs: Tensor) -> Tensor:
    scores = torch.as_tensor(log_probs).detach().cpu()
    if scores.dtype in HALF_TYPES:
        scores = scores.float()
    return scores if scores.dim() and scores.stride(-1) == 1 else scores.contiguous()


def ctc_beam_search(
    log_probs: Tensor,
    lengths: Tensor | Sequence[int] | None = None,
    *,
    beam_size: int = 10,
    blank: int = 0,
    nbest: int = 1,
    beam_threshold: float = 12.0,
) -> list[list[Hypothesis]]:
    """For each item of ``log_probs`` (B, T, V), its ``nbest`` likeliest readings, best first."""
    if lengths is not None:
        lengths = as_indices("lengths", lengths).cpu().contiguous()
    options = (blank, beam_size, nbest, beam_threshold, 0.0, 0.0, None, None)
    found = native.beam_search_cpu(_frames_of(log_probs), lengths, options, torch.get_num_threads())
    return [list(map(Hypothesis._make, item)) for item in found]
