"""The training loss for sentences."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from slr.models.system import BLANK

ENTROPY_WEIGHT = 0.05


def sentence_loss(
    heads: list[Tensor], lengths: Tensor, targets: list[list[int]], *, fixed_blank: bool
) -> Tensor:
    """Sum each head's CTC loss per gloss, with a small reward for staying uncertain.

    Left alone, CTC learns early to emit the first and last gloss at the clip's edges, far from
    their signs, and never recovers. `fixed_blank` prevents that at the start of training: with
    the blank held at one half, a gloss gains from every frame that looks like it.
    """
    device = heads[0].device
    tokens = torch.tensor([token for target in targets for token in target], device=device)
    target_lengths = torch.tensor([len(target) for target in targets])
    inside = (torch.arange(heads[0].shape[1])[:, None] < lengths).to(device)
    total = heads[0].new_zeros(())
    for logits in heads:
        log_probs = _with_even_blank(logits) if fixed_blank else logits.log_softmax(dim=-1)
        log_probs = log_probs.transpose(0, 1)
        # Speeding a clip up can leave too few frames for its glosses; it then counts as zero.
        ctc = functional.ctc_loss(
            log_probs, tokens, lengths, target_lengths, BLANK, zero_infinity=True
        )
        entropy = -((log_probs.exp() * log_probs).sum(dim=-1) * inside).sum() / len(tokens)
        total = total + ctc - (0 if fixed_blank else ENTROPY_WEIGHT) * entropy
    return total


def _with_even_blank(logits: Tensor) -> Tensor:
    glosses = logits[..., BLANK + 1 :].log_softmax(dim=-1)
    return functional.pad(glosses, (1, 0)) + math.log(0.5)
