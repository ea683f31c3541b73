"""The training loss for sentences."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from slr.models.system import BLANK
from slr_ext import ctc_loss

ENTROPY_WEIGHT = 0.05


def sentence_loss(
    heads: list[Tensor], lengths: Tensor, targets: list[list[int]], *, fixed_blank: bool
) -> Tensor:
    """Sum each head's CTC loss per gloss, with a small reward for staying uncertain.

    Left alone, CTC learns early to emit the first and last gloss at the clip's edges, far from
    their signs, and never recovers. `fixed_blank` prevents that at the start of training: with
    the blank held at one half, a gloss gains from every frame that looks like it.
    """
    inside = (torch.arange(heads[0].shape[1]) < lengths[:, None]).to(heads[0].device)
    total = heads[0].new_zeros(())
    for logits in heads:
        scores = _with_even_blank(logits) if fixed_blank else logits
        # Speeding a clip up can leave too few frames for its glosses; it then counts as zero.
        total = total + ctc_loss(scores, targets, lengths, blank=BLANK, zero_infinity=True)
        if not fixed_blank:
            log_probs = logits[inside].log_softmax(dim=-1)
            entropy = -(log_probs.exp() * log_probs).sum() / sum(map(len, targets))
            total = total - ENTROPY_WEIGHT * entropy
    return total


def _with_even_blank(logits: Tensor) -> Tensor:
    glosses = logits[..., BLANK + 1 :].log_softmax(dim=-1)
    return functional.pad(glosses, (1, 0)) + math.log(0.5)
