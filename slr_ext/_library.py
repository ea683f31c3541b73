"""What registering any op with ``torch.library`` has in common."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from slr_ext._native import native

HALF_TYPES = (torch.float16, torch.bfloat16)


def _refuse_double_backward(context: Any, *gradients: Any) -> NoReturn:
    raise NotImplementedError(
        "slr_ext's fused ops do not support double backward; their twins in slr_ext.reference do"
    )


def define_op(
    name: str,
    schema: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Any] = _refuse_double_backward,
    setup_context: Callable[..., None] | None = None,
) -> Callable[..., Any]:
    """Registers ``torch.ops.slr_ext.<name>``. An op given no backward refuses to have one."""
    qualified = f"slr_ext::{name}"
    torch.library.define(qualified, schema, tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(qualified, ("cpu", "cuda"), run)
    torch.library.register_fake(qualified, fake)
    torch.library.register_autograd(qualified, backward, setup_context=setup_context)
    op: Callable[..., Any] = getattr(torch.ops.slr_ext, name).default
    return op


def refuse_forward_mode() -> None:
    """torch would run a custom op on dual tensors and silently drop their tangents."""
    if forward_ad._current_level >= 0:
        raise NotImplementedError(
            "slr_ext's fused ops do not support forward-mode differentiation; "
            "their twins in slr_ext.reference do"
        )


def nothing_is_tracing(tensor: Tensor) -> bool:
    """Whether a call that needs no gradient may skip the dispatcher, which costs microseconds."""
    return (
        not torch.compiler.is_compiling()
        and type(tensor) is Tensor
        and not tensor.is_meta
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._get_tracing_state()
    )


def autocast_dtype(tensor: Tensor) -> torch.dtype:
    """The type that autocast gives a layer's result for this input."""
    if torch._C._is_any_autocast_enabled() and tensor.dtype != torch.float64:
        device = tensor.device.type
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            return torch.get_autocast_dtype(device)
    return tensor.dtype


def dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def as_indices(name: str, values: Tensor | Sequence[int]) -> Tensor:
    """Lengths or tokens as int64, on whichever device they were given."""
    tensor = torch.as_tensor(values)
    if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
        raise ValueError(f"{name} must be integers, not {tensor.dtype}")
    return tensor.long()


def lengths_on(like: Tensor, lengths: Tensor, limit: int, name: str = "lengths") -> Tensor:
    """Checks lengths and moves them to ``like``'s device. Kernels clamp what cannot be checked."""
    if not (lengths.is_cuda and torch.cuda.is_current_stream_capturing()):
        native.check_lengths(lengths.cpu().contiguous(), limit, name)
    return lengths.to(like.device).contiguous()
