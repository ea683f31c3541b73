"""The Viterbi search over many sequences and models at once."""

from typing import Any

import torch
from torch import Tensor

from slr_ext._library import define_op
from slr_ext._native import backend_for, native
from slr_ext._tensors import dense


def _new_results(emissions: Tensor, spans: Tensor, chosen: Tensor | None, *_: Any) -> Any:
    if emissions.dim() != 3 or spans.dim() != 2:
        raise ValueError("emissions must be (frames, models, states), and spans (sequences, 2)")
    frames = 0 if chosen is None else emissions.size(0)
    scores = emissions.new_empty(spans.size(0), emissions.size(1))
    return scores, emissions.new_full((frames,), -1, dtype=torch.long)


def _run(
    emissions: Tensor, spans: Tensor, chosen: Tensor | None, starts: Tensor, transitions: Tensor
) -> tuple[Tensor, Tensor]:
    scores, path = _new_results(emissions, spans, chosen)
    indices = [None if each is None else each.cpu().contiguous() for each in (spans, chosen)]
    native.check_hmm_sequences(*indices, len(emissions), len(starts))
    indices = [None if each is None else each.to(emissions.device) for each in indices]
    best = emissions.new_empty(len(path), emissions.size(2))
    tensors = (*map(dense, (emissions, *indices, starts, transitions)), scores, best, path)
    native.viterbi(tensors, backend_for(emissions))
    return scores, path


def _refuse_backward(context: Any, *gradients: Any) -> Any:
    raise NotImplementedError("the Viterbi search has no gradient; slr_ext.reference.viterbi does")


_op = define_op(
    "viterbi",
    "(Tensor emissions, Tensor spans, Tensor? chosen, Tensor starts, Tensor transitions)"
    " -> (Tensor, Tensor)",
    _run,
    _new_results,
    _refuse_backward,
)


def viterbi(
    emissions: Tensor, spans: Tensor, chosen: Tensor | None, starts: Tensor, transitions: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the likeliest path's score for each sequence and model. All values are logarithms.

    Args:
        emissions: (frames, models, states); with ``chosen``, (frames, 1, states).
        spans: (sequences, 2), the first frame and the length of each, in order.
        chosen: the one model that each sequence meets. The second result then holds each frame's
            state, or -1 outside the spans; otherwise it is empty.
        starts: (models, states).
        transitions: (models, from, to).
    """
    scores, path = _op(emissions, spans, chosen, starts, transitions)
    return scores, path
