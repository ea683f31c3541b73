"""What is installed, and what it can run on."""

import platform
from typing import Any

import torch

import slr_ext
from slr.models import SYSTEMS


def describe_installation() -> dict[str, Any]:
    return {
        **slr_ext.build_info(),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "threads": torch.get_num_threads(),
        "cells": list(slr_ext.VARIANTS),
        "models": [f"{system.name} ({system.level})" for system in SYSTEMS],
    }
