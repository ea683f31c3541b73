"""The CTC loss, fused with the log-softmax."""

import math
from typing import Any

import torch
from torch import Tensor

from slr_ext._library import define_op, needs_gradient
from slr_ext._native import backend_for, native, uses_cuda_kernels
from slr_ext._tensors import Indices
from slr_ext.ctc.lattice import SCHEMA, Problem, Targets

_OPTIONS = "str reduction, bool zero_infinity"


def _reduced(problem: Problem, losses: Tensor, reduction: str, zero_infinity: bool) -> Tensor:
    if zero_infinity:
        losses = losses.nan_to_num(math.nan, posinf=0)
    if reduction == "mean":
        return (losses / problem.target_lengths.clamp_min(1)).mean()
    return losses.sum() if reduction == "sum" else losses.clone()


def _forward(*arguments: Any) -> tuple[Tensor, ...]:
    *given, reduction, zero_infinity, save = arguments
    problem = Problem(*given).for_kernels()
    losses, normalisers, posteriors = problem.walk(with_cells=save)
    return _reduced(problem, losses, reduction, zero_infinity), losses, normalisers, posteriors


def _forward_fake(*arguments: Any) -> tuple[Tensor, ...]:
    *given, reduction, _, save = arguments
    losses, normalisers, posteriors = Problem(*given).new_results(with_cells=save)
    loss = losses.new_empty(losses.shape if reduction == "none" else ())
    return loss, losses, normalisers, posteriors


def _backward(
    gradient: Tensor, losses: Tensor, normalisers: Tensor, posteriors: Tensor, *arguments: Any
) -> Tensor:
    *given, reduction, zero_infinity = arguments
    problem = Problem(*given).for_kernels()
    logits = problem.logits
    dlogits = torch.empty_like(logits, memory_format=torch.contiguous_format)
    links = torch.empty_like(problem.targets) if uses_cuda_kernels(logits) else None
    tensors = (*problem, losses, normalisers, posteriors, None)
    native.ctc_loss_gradient(
        tensors,
        gradient.contiguous(),
        reduction == "mean",
        zero_infinity,
        dlogits,
        links,
        backend_for(logits),
    )
    return dlogits


def _backward_fake(*arguments: Any) -> Tensor:
    logits: Tensor = arguments[4]
    return logits.new_empty(logits.shape)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*output[1:], *inputs[:4])
    ctx.settings = inputs[4:-1]
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, gradient: Tensor | None, *_: None) -> tuple[Any, ...]:
    if gradient is not None:
        gradient = _backward_op(gradient, *ctx.saved_tensors, *ctx.settings)
    return gradient, *[None] * 7


_backward_op = define_op(
    "ctc_loss_backward",
    f"(Tensor gradient, Tensor losses, Tensor normalisers, Tensor posteriors, {SCHEMA}, {_OPTIONS})"
    " -> Tensor",
    _backward,
    _backward_fake,
)
_forward_op = define_op(
    "ctc_loss",
    f"({SCHEMA}, {_OPTIONS}, bool save)"
    " -> (Tensor loss, Tensor losses, Tensor normalisers, Tensor posteriors)",
    _forward,
    _forward_fake,
    _differentiate,
    _remember,
)


def ctc_loss(
    logits: Tensor,
    targets: Targets,
    lengths: Indices | None = None,
    target_lengths: Indices | None = None,
    *,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """``F.ctc_loss`` of ``log_softmax(logits)``, which is never stored.

    Args:
        logits: (B, T, V), batch first and before the softmax. Half types give a float32 loss.
        targets: (B, S) padded, or laid end to end, or a list of token lists.
        lengths, target_lengths: on any device. They default to the whole of each.
        reduction: ``"mean"`` divides each loss by its target's length first; ``"sum"``; ``"none"``.
        zero_infinity: gives a target that cannot fit its frames zero loss and gradient.
    """
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    problem = Problem.of(logits, targets, lengths, target_lengths, blank)
    loss: Tensor = _forward_op(*problem, reduction, zero_infinity, needs_gradient(logits))[0]
    return loss
