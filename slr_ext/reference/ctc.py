"""The CTC loss and the best alignment's score, by the textbook recursion."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

_NEVER = -1e30  # not -inf, whose gradient would be NaN


def _walk(
    logits: Tensor, target: Sequence[int], blank: int, combine: Callable[[Tensor, int], Tensor]
) -> Tensor:
    states = torch.full((2 * len(target) + 1,), blank, device=logits.device)
    states[1::2] = torch.as_tensor(target)
    may_skip = states != F.pad(states, (2, 0), value=blank)[:-2]
    scores = F.pad(logits.new_zeros(1), (0, len(states) - 1), value=_NEVER)
    for frame in logits.log_softmax(-1)[:, states]:
        before = F.pad(scores, (2, 0), value=_NEVER)
        scores = (
            combine(torch.stack([scores, before[1:-1], before[:-2].where(may_skip, _NEVER)]), 0)
            + frame
        )
    return combine(scores[-2:], 0)


def ctc_loss(logits: Tensor, target: Sequence[int], *, blank: int = 0) -> Tensor:
    """Minus the log-probability of all paths through one sequence (T, V) that spell the target."""
    return -_walk(logits, target, blank, torch.logsumexp)


def best_path_score(logits: Tensor, target: Sequence[int], *, blank: int = 0) -> Tensor:
    """The log-probability of the likeliest such path, which is the one ``ctc_align`` follows."""
    return _walk(logits, target, blank, torch.amax)
