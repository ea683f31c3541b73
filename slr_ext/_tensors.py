"""Getting users' tensors into the form that kernels take."""

from collections.abc import Sequence

import torch
from torch import Tensor

from slr_ext._native import native

HALF_TYPES = (torch.float16, torch.bfloat16)

Indices = Tensor | Sequence[int]


def widened(tensor: Tensor) -> Tensor:
    """Kernels compute half types in float32."""
    return tensor.float() if tensor.dtype in HALF_TYPES else tensor


def autocast_dtype(tensor: Tensor) -> torch.dtype:
    """The type that autocast gives a layer's result for this input."""
    if torch._C._is_any_autocast_enabled() and tensor.dtype != torch.float64:
        device = tensor.device.type
        if device != "meta" and torch.is_autocast_enabled(device):
            return torch.get_autocast_dtype(device)
    return tensor.dtype


def dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def dense_rows(tensor: Tensor) -> Tensor:
    """Makes the last axis contiguous, copying only if it is not."""
    return tensor if tensor.dim() and tensor.stride(-1) == 1 else tensor.contiguous()


def as_indices(name: str, values: Indices | Sequence[Sequence[int]]) -> Tensor:
    """Lengths or tokens as int64, on whichever device they were given."""
    tensor = values if isinstance(values, Tensor) else torch.tensor(values)
    if tensor.dtype == torch.int64:
        return tensor
    if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
        raise ValueError(f"{name} must be integers, not {tensor.dtype}")
    return tensor.long()


def readable(tensor: Tensor) -> bool:
    """False while a CUDA graph is being captured. Kernels clamp what could not be checked."""
    return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def lengths_on(like: Tensor, lengths: Tensor, limit: int) -> Tensor:
    """Checks lengths and moves them to ``like``'s device."""
    if readable(lengths):
        native.check_lengths(lengths.cpu().contiguous(), limit)
    return lengths.to(like.device).contiguous()


def multiply(a: Tensor, b: Tensor, precision: torch.dtype, out: Tensor, add: bool = False) -> None:
    """``out = a @ b``, or ``+=``, with the factors in ``precision`` whatever autocast says."""
    if precision == out.dtype:
        out.addmm_(a.to(precision), b.to(precision), beta=int(add))  # beta 0 ignores what was there
        return
    product = out.new_empty(out.shape, dtype=precision)
    multiply(a, b, precision, product)
    if add:
        out.add_(product)
    else:
        out.copy_(product)
