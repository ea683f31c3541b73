"""Builds networks whose weights have shapes but no values, and so cost no memory or time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_FILLS = {"uniform_", "normal_", "kaiming_uniform_", "constant_", "fill_", "zero_"}


class _SkipFills(TorchFunctionMode):
    """Even on the meta device they take 0.3 s, to import sympy."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in _FILLS:
            target: Tensor = args[0] if args else kwargs["tensor"]
            if target.is_meta:
                return target
        return func(*args, **kwargs)


@contextmanager
def unfilled() -> Iterator[None]:
    with torch.device("meta"), _SkipFills():
        yield
