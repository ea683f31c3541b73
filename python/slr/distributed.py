"""Shares training among the processes that torchrun starts, through Lightning Fabric."""

import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, nn

from slr import extras
from slr.ranks import own_share, processes, rank

PATIENCE = timedelta(hours=24)  # for a process that is still finding landmarks


_fabric: Any = None


def join(device: torch.device) -> torch.device:
    """Meet the other processes, if there are any, and return this one's device."""
    global _fabric
    if processes() == 1:
        return device
    if _fabric is None:
        library = extras.load("lightning_fabric")
        local = int(os.environ.get("LOCAL_WORLD_SIZE", processes()))
        # A network may leave a part unused, as `speller` does on photos.
        strategy = library.strategies.DDPStrategy(timeout=PATIENCE, find_unused_parameters=True)
        _fabric = library.Fabric(
            accelerator=device.type,
            strategy=strategy,
            devices=local,
            num_nodes=processes() // local,
        )
        _fabric.launch()
    return torch.device(_fabric.device)


def wait_for_all() -> None:
    if _fabric:
        _fabric.barrier()


def summed(*values: float) -> list[float]:
    own = torch.tensor(values, dtype=torch.float64)
    return (_fabric.all_reduce(own, reduce_op="sum") if _fabric else own).tolist()


def average_buffers(module: nn.Module) -> None:
    """Batch norm's statistics, which each process gathers from its own batches."""
    for buffer in module.buffers() if _fabric else ():
        if buffer.is_floating_point():
            buffer.copy_(_fabric.all_reduce(buffer.clone()))


def own_batches[Batch](batches: Callable[[], Sequence[Batch]]) -> Sequence[Batch]:
    """Deal one shuffle among the processes, and give each its own random augmentations."""
    if not _fabric:
        return batches()
    seed = int(summed(int(torch.randint(2**40, ())))[0])
    torch.manual_seed(seed)
    everyone = batches()
    torch.manual_seed(seed + 1 + rank())
    # All must take as many steps, so the first batches may be used twice.
    count = -(-len(everyone) // processes()) * processes()
    return [everyone[at % len(everyone)] for at in own_share(range(count))]


class _Loss(nn.Module):
    def __init__(self, module: nn.Module, compute: Callable[..., Tensor]) -> None:
        super().__init__()
        self.network, self.forward = module, compute


def with_shared_gradients(module: nn.Module, loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The same loss, whose backward pass averages the module's gradients over all processes."""
    if not _fabric:
        return loss
    shared: Callable[..., Tensor] = _fabric.strategy.setup_module(_Loss(module, loss))
    return shared
