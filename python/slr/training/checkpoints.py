"""Saves how far training has come, so that the same command can go on from there.

Training repeats exactly. So a resumed one simply runs again, and each run of epochs skips to its
last checkpoint if it has one.
"""

import hashlib
import json
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from slr import distributed
from slr.clip import Clip
from slr.files.atomic import write_atomically
from slr.files.text import blame
from slr.media.jobs import stamp_of
from slr.ranks import processes, rank

log = logging.getLogger("slr")

SECONDS_BETWEEN = 30.0
PREFIX = "checkpoint-"

type Weights = dict[str, Tensor]


def identity_of(clips: list[Clip], parent: nn.Module | None, *choices: object) -> str:
    """Changes with anything that training depends on, so that no other run is taken up."""
    digest = hashlib.sha256(repr((choices, processes())).encode())
    for clip in clips:
        digest.update(repr(clip).encode(errors="replace") + clip.image)
        with suppress(OSError):  # which reading the clip will report
            digest.update(repr(stamp_of(clip.path)).encode())
    for weight in parent.state_dict().values() if parent else ():
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()[:16]


def remove_checkpoints(folder: Path) -> None:
    with blame(folder):
        for pattern in (f"{PREFIX}*.safetensors", f".{PREFIX}*.partial"):
            for path in folder.glob(pattern):
                path.unlink()


@dataclass
class Checkpoints:
    """Hands out a `Checkpoint` for each run of epochs, in order."""

    folder: Path
    identity: str
    _numbers: count[int] = field(default_factory=count)

    def next(self, network: nn.Module, optimizer: torch.optim.Optimizer) -> Checkpoint:
        name = f"{PREFIX}{self.identity}-{next(self._numbers)}-{rank()}.safetensors"
        return Checkpoint(self.folder / name, network, optimizer)


class Checkpoint:
    """The network, its optimiser and the random state, with the caller's `notes` and `best`."""

    def __init__(self, path: Path, network: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self._path, self._network, self._optimizer = path, network, optimizer
        self._device = next(network.parameters()).device
        self._saved_at = time.monotonic()

    def save_if_due(self, epochs: int, notes: Any, best: Weights) -> None:
        if not any(distributed.summed(time.monotonic() - self._saved_at >= SECONDS_BETWEEN)):
            return
        groups = {"network": self._network.state_dict(), "best": best, "random": self._random()}
        groups |= {str(at): own for at, own in self._optimizer.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, own in groups.items()
            for name, tensor in own.items()
        }
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            metadata = {"epochs": str(epochs), "notes": json.dumps(notes)}
            write_atomically(self._path, safetensors.torch.save(tensors, metadata))
        except OSError as error:
            log.warning("%s: %s; training goes on without it", self._path, error.strerror)
        self._saved_at = time.monotonic()

    def restore(self) -> tuple[int, Any, Weights] | None:
        """Return what was given to `save_if_due`, if every process saved at the same epoch."""
        metadata, groups = {"epochs": "0"}, dict[str, Weights]()
        with (
            suppress(OSError, safetensors.SafetensorError),
            safetensors.safe_open(self._path, "pt") as file,
        ):
            for key in file.keys():  # noqa: SIM118
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
            metadata = file.metadata()
        epochs = int(metadata["epochs"])
        total, squares = distributed.summed(epochs, epochs**2)
        if not total or total**2 != squares * processes():
            return None
        self._network.load_state_dict(groups["network"])
        state = {int(group): own for group, own in groups.items() if group.isdecimal()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        torch.set_rng_state(groups["random"]["cpu"])
        if self._device.type == "cuda":
            torch.cuda.set_rng_state(groups["random"]["cuda"], self._device)
        return epochs, json.loads(metadata["notes"]), groups.get("best", {})

    def _random(self) -> Weights:
        on_gpu = self._device.type == "cuda"
        own = {"cuda": torch.cuda.get_rng_state(self._device)} if on_gpu else {}
        return {"cpu": torch.get_rng_state()} | own
