"""The two ways in which a layer is timed."""

import torch

MODES = ["inference", "training"]


def workload(mode, forward, x, parameters=()):
    """A call without gradients, or one with the gradients of the input and every parameter."""
    if mode == "inference":
        return torch.no_grad()(lambda: forward(x))
    leaves = [x.requires_grad_(), *parameters]
    gradient = torch.randn_like(forward(x))
    return lambda: torch.autograd.grad(forward(x), leaves, gradient)


def compiled_if(who, function):
    if who != "torch.compile":
        return function
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False)
