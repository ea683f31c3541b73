"""Chooses where a network runs."""

import torch

import slr_ext
from slr.errors import SlrError


def choose_device(name: str) -> torch.device:
    """Resolve "cpu", "cuda", "cuda:N", or "auto": CUDA where it is usable."""
    if name == "cpu":
        return torch.device(name)
    info = slr_ext.build_info()
    if name == "auto":
        return torch.device("cuda" if info["cuda_usable"] else "cpu")
    if name.partition(":")[0] == "cuda" and not info["cuda_usable"]:
        raise SlrError(f"cannot use device {name!r}: {info['cuda_status']}")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["auto", "cpu", "cuda", *gpus]
    if name not in known:
        raise SlrError(f"unknown device {name!r}; choose from: {', '.join(known)}")
    return torch.device(name)
