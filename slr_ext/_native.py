"""Loads the compiled module, and says which kernels serve a tensor."""

import importlib
import importlib.metadata
import os
import pkgutil
import sys
from typing import Any, TypedDict

import torch  # first, so that the module shares torch's OpenMP threads
from torch import Tensor


def _load() -> Any:
    # Inside a checkout, this source folder shadows the installed package that holds the binary.
    package = sys.modules["slr_ext"]
    package.__path__ = pkgutil.extend_path(package.__path__, "slr_ext")
    try:
        return importlib.import_module("slr_ext._C")
    except ModuleNotFoundError as error:
        raise ImportError("slr_ext is not built: run `pip install .` in its checkout") from error


native = _load()
if "SLR_ISA" in os.environ:
    native.select_isa(os.environ["SLR_ISA"].lower())

# The tests' host build sets this, to send CPU tensors through the CUDA sources.
cuda_on_host = False


def uses_cuda_kernels(tensor: Tensor) -> bool:
    return tensor.is_cuda or cuda_on_host


def backend_for(tensor: Tensor) -> tuple[bool, int]:
    """The compiled module's Backend. New Python threads do not inherit OpenMP's thread count."""
    return uses_cuda_kernels(tensor), torch.get_num_threads()


def set_instruction_set(name: str) -> None:
    """Makes the CPU kernels use one of ``build_info()["instruction_sets"]``, in every thread."""
    native.select_isa(name)


class BuildInfo(TypedDict):
    version: str
    instruction_set: str
    instruction_sets: list[str]
    cuda_built: bool
    cuda_usable: bool
    cuda_status: str


def _cuda_obstacle() -> str:
    if not native.cuda_built:
        return "not built (nvcc was not found, or SLR_CUDA was 0, at install time)"
    if not torch.cuda.is_available():
        return "built, but torch finds no GPU"
    error = native.probe_cuda()
    return f"built, but not usable: {error}" if error else ""


def build_info() -> BuildInfo:
    """What was compiled, and what of it this machine can run."""
    obstacle = _cuda_obstacle()
    return {
        "version": importlib.metadata.version("slr-ext"),
        "instruction_set": native.current_isa(),
        "instruction_sets": native.supported_isas(),
        "cuda_built": native.cuda_built,
        "cuda_usable": not obstacle,
        "cuda_status": obstacle or f"built and usable on {torch.cuda.get_device_name()}",
    }
