"""Fixtures that run a test on each set of kernels this build and machine have."""

import pytest
import torch

import slr_ext
from slr_ext import _native

INFO = slr_ext.build_info()
GPU_KERNELS = ["cuda-on-host"] if _native.native.cuda_on_host else ["cuda"] * INFO["cuda_usable"]


def select(kernels, monkeypatch):
    monkeypatch.setattr(_native, "cuda_on_host", kernels == "cuda-on-host")
    if kernels not in GPU_KERNELS:
        slr_ext.set_instruction_set(kernels)
    return "cuda" if kernels == "cuda" else "cpu"


@pytest.fixture(autouse=True)
def fresh_state():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
    torch.set_num_threads(threads)
    slr_ext.set_instruction_set(INFO["instruction_set"])


@pytest.fixture(params=INFO["instruction_sets"] + GPU_KERNELS)
def every_device(request, monkeypatch):
    """Each instruction set, and the CUDA kernels."""
    return select(request.param, monkeypatch)


@pytest.fixture(params=[INFO["instruction_set"], *GPU_KERNELS])
def device(request, monkeypatch):
    """The widest instruction set, and the CUDA kernels."""
    return select(request.param, monkeypatch)


@pytest.fixture(params=INFO["instruction_sets"])
def every_cpu(request, monkeypatch):
    return select(request.param, monkeypatch)
