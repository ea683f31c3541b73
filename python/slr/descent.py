"""The one gradient loop: AdamW through one rise and fall of the learning rate."""

import ctypes
import math
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor, nn

from slr import distributed
from slr.bounds import Epochs, Positive, Size
from slr.errors import SlrError
from slr.ranks import processes

WARM_UP_SHARE = 0.15
MAX_GRADIENT_NORM = 2.0
MALLOC_OPTIONS = {-1: 512 << 20, -3: 32 << 20}  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD


@dataclass(frozen=True)
class Schedule:
    epochs: Epochs
    batch_size: Size
    learning_rate: Positive
    weight_decay: Annotated[float, Interval(ge=0, le=100)]
    least_steps: int = 1000
    steps_per_label: int = 0
    """A small data set gets more epochs, until it has so many steps in all and for each label."""
    refits: bool = False
    """Whether the last part of training also learns from rows marked val."""


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def random_batches(count: int, size: int) -> Sequence[Tensor]:
    return torch.randperm(count).tensor_split(math.ceil(count / size))


def optimizer_of(module: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    decay = schedule.weight_decay
    return torch.optim.AdamW(trainable(module), betas=(0.9, 0.98), weight_decay=decay, fused=True)


def descend[Batch](
    module: nn.Module,
    schedule: Schedule,
    batches: Callable[[], Sequence[Batch]],
    loss_of: Callable[[Batch, float], Tensor],
    optimizer: torch.optim.Optimizer | None = None,
    epochs_done: int = 0,
) -> Iterator[float]:
    """Yield each epoch's mean loss. `loss_of` is also told what share of training is done."""
    _keep_freed_memory()
    parameters = trainable(module)
    optimizer = optimizer or optimizer_of(module, schedule)
    loss_of = distributed.with_shared_gradients(module, loss_of)
    for epoch in range(epochs_done, schedule.epochs):
        module.train()
        own, losses = distributed.own_batches(batches), []
        for index, batch in enumerate(own):
            done = (epoch + (index + 0.5) / len(own)) / schedule.epochs
            optimizer.param_groups[0]["lr"] = schedule.learning_rate * _rate_factor(done)
            with mixed_precision(parameters[0].device):
                loss = loss_of(batch, done)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True)
            optimizer.step()
            losses.append(loss.item())
        (mean,) = distributed.summed(fmean(losses) / processes())
        if not math.isfinite(mean):
            raise SlrError("training diverged: the loss is not finite")
        distributed.average_buffers(module.eval())
        yield mean


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16, on GPUs that have it. With float32's range, it needs no loss scaling."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()


def _keep_freed_memory() -> None:
    """Or glibc returns each step's activations to the system, to be faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def _rate_factor(done: float) -> float:
    if done < WARM_UP_SHARE:
        return done / WARM_UP_SHARE
    return (1 + math.cos(math.pi * (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
