"""Skips the work for frames that show nothing."""

from collections.abc import Callable

import torch
from torch import Tensor


def where_shown(compute: Callable[[Tensor], Tensor], x: Tensor, shown: Tensor) -> Tensor:
    """`compute` the rows of x that a mask of its first dimensions marks, and give 0 elsewhere."""
    if torch.compiler.is_exporting():  # where no shape may depend on the data
        found = compute(x.flatten(0, shown.dim() - 1))
        found = found.where(shown.reshape(-1, *[1] * (found.dim() - 1)), 0)
        return found.view(*shown.shape, *found.shape[1:])
    found = compute(x[shown])
    result = found.new_zeros(*shown.shape, *found.shape[1:])
    result[shown] = found
    return result
