"""This process's place among those that torchrun starts. Nothing here imports torch."""

import os
from collections.abc import Sequence


def processes() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if processes() > 1 else 0


def own_share[Item](items: Sequence[Item]) -> Sequence[Item]:
    return items[rank() :: processes()]
