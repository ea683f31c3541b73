"""Registers ops with ``torch.library``, and calls them with the least overhead that is safe."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

_TWINS = "their twins in slr_ext.reference do"


def _refuse_double_backward(context: Any, *gradients: Any) -> NoReturn:
    raise NotImplementedError(f"slr_ext's fused ops do not support double backward; {_TWINS}")


def _remember_nothing(ctx: Any, inputs: Any, output: Any) -> None:
    pass


def needs_gradient(*values: Any) -> bool:
    """Whether autograd would record an op on these values."""
    return torch.is_grad_enabled() and any(
        isinstance(value, Tensor) and value.requires_grad for value in values
    )


def _nothing_is_tracing(tensor: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and type(tensor) is Tensor
        and (tensor.is_cpu or tensor.is_cuda)
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._get_tracing_state()
    )


def nothing_watches(tensor: Tensor, *others: Any) -> bool:
    """Whether a kernel may run bare: with no tracer, autograd or autocast to account for."""
    return (
        _nothing_is_tracing(tensor)
        and forward_ad._current_level < 0
        and not torch._C._is_any_autocast_enabled()
        and not (torch.is_grad_enabled() and torch._C._any_requires_grad(tensor, *others))
    )


def define_op(
    name: str,
    schema: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Any] = _refuse_double_backward,
    setup_context: Callable[..., None] = _remember_nothing,
) -> Callable[..., Any]:
    """Registers ``torch.ops.slr_ext.<name>`` and returns a function that calls it.

    In eager mode that function goes around the dispatcher, whose Python layers cost more than a
    small kernel. An op's first argument is a tensor. A list of tensors can only be its last
    argument, and then its last result too. An op given no ``backward`` refuses to have one.
    """
    qualified = f"slr_ext::{name}"
    torch.library.define(qualified, schema, tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(qualified, ("cpu", "cuda"), run)
    torch.library.register_fake(qualified, fake)
    torch.library.register_autograd(qualified, backward, setup_context=setup_context)
    op = getattr(torch.ops.slr_ext, name).default
    fixed = len(op._schema.arguments) - 1
    takes_list = "Tensor[]" in schema.split("->")[0]
    returns_list = "Tensor[]" in schema.split("->")[1]
    fixed_results = len(op._schema.returns) - 1

    def spread(values: Any, has_list: bool) -> Any:
        return (*values[:-1], *values[-1]) if has_list else values

    def eager_forward(ctx: Any, *flat: Any) -> Any:
        inputs = (*flat[:fixed], list(flat[fixed:])) if takes_list else flat
        output = run(*inputs)
        setup_context(ctx, inputs, output)
        return spread(output, returns_list)

    def eager_backward(ctx: Any, *gradients: Any) -> Any:
        return spread(backward(ctx, *gradients), takes_list)

    methods = {"forward": staticmethod(eager_forward), "backward": staticmethod(eager_backward)}
    function: Any = type(name, (torch.autograd.Function,), methods)

    def call(*arguments: Any) -> Any:
        # torch would run a custom op on dual tensors and silently drop their tangents.
        if forward_ad._current_level >= 0:
            raise NotImplementedError(
                f"slr_ext's fused ops do not support forward-mode differentiation; {_TWINS}"
            )
        if not _nothing_is_tracing(arguments[0]):
            return op(*arguments)
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)):
            return run(*arguments)
        flat = function.apply(*spread(arguments, takes_list))
        return (*flat[:fixed_results], list(flat[fixed_results:])) if returns_list else flat

    return call
