"""Train each slim LSTM cell, and nn.LSTM, to read MNIST digits one row at a time.

python recipes/mnist_rows.py mnist/ [--cell lstm3 ...] [--epochs N]
"""

import gzip
import time
from copy import deepcopy
from pathlib import Path
from statistics import median
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor, nn

from slr_ext import VARIANTS, SlimLSTM

PEER = "nn.LSTM"
SIDE, UNITS, BATCH = 28, 100, 32
VALIDATION_IMAGES = 5000
IMAGE_HEADER, LABEL_HEADER = 16, 8  # bytes
ROW = "{:<9}{:>7}{:>12}{:>8}{:>12}"

Digits = tuple[Tensor, Tensor]


class RowReader(nn.Module):
    def __init__(self, cell: str) -> None:
        super().__init__()
        self.rnn = (
            nn.LSTM(SIDE, UNITS, batch_first=True)
            if cell == PEER
            else SlimLSTM(SIDE, UNITS, batch_first=True, variant=cell)
        )
        self.is_elementwise = not hasattr(self.rnn, "weight_hh_l0")
        self.head = nn.Linear(UNITS, 10)

    def forward(self, images: Tensor) -> Tensor:
        _, (last, _) = self.rnn(images)
        return self.head(last[0])


def read_digits(folder: Path, split: str) -> Digits:
    def read(name: str, header: int) -> Tensor:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.from_numpy(np.frombuffer(data, np.uint8, offset=header).copy())

    images = read("images-idx3", IMAGE_HEADER).view(-1, SIDE, SIDE) / 255
    return images, read("labels-idx1", LABEL_HEADER).long()


@torch.no_grad()
def accuracy(network: nn.Module, images: Tensor, labels: Tensor) -> float:
    answers = torch.cat([network(part).argmax(dim=1) for part in images.split(256)])
    return (answers == labels).double().mean().item()


def rate_groups(network: RowReader, rate: float) -> list[dict]:
    """A weight that acts on one unit alone must grow far larger than one in a matrix."""
    diagonal = [weight for name, weight in network.named_parameters() if "diag" in name]
    rest = [weight for name, weight in network.named_parameters() if "diag" not in name]
    return [
        {"params": rest, "lr": rate * (1 + network.is_elementwise)},
        {"params": diagonal, "lr": rate * 20},
    ]


def train(
    network: RowReader, training: Digits, validation: Digits, epochs: int, rate: float
) -> tuple[int, float, float]:
    """Keep the epoch that validates best. Return it, its accuracy, and an epoch's seconds."""
    images, labels = training
    # Keras's constants, which the paper used.
    optimizer = torch.optim.RMSprop(rate_groups(network, rate), alpha=0.9, eps=1e-7, foreach=True)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    best, seconds = (0, -1.0, {}), []
    for epoch in range(1, epochs + 1):
        started = time.perf_counter()
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
        seconds.append(time.perf_counter() - started)
        decay.step()
        if (score := accuracy(network, *validation)) >= best[1]:
            best = epoch, score, deepcopy(network.state_dict())
    network.load_state_dict(best[2])
    return best[0], best[1], median(seconds)


def main(
    folder: Annotated[Path, typer.Argument(help="Holds MNIST's four .gz files.", exists=True)],
    cell: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: each.")] = None,
    epochs: Annotated[int, typer.Option(min=1, help="Elementwise cells get twice as many.")] = 30,
    learning_rate: float = 2e-3,
    seed: int = 0,
    test: Annotated[bool, typer.Option(help="Score the test images.")] = True,
) -> None:
    torch.set_flush_denormal(True)  # RMSprop's averages for ever-black pixels decay into them
    images, labels = read_digits(folder, "train")
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    held = order < VALIDATION_IMAGES
    test_images, test_labels = read_digits(folder, "t10k")
    print(ROW.format("cell", "epoch", "validation", "test", "s an epoch"), flush=True)
    for name in cell or [*VARIANTS, PEER]:
        torch.manual_seed(seed)
        network = RowReader(name)
        own_epochs = epochs * (1 + network.is_elementwise)
        epoch, score, seconds = train(
            network,
            (images[~held], labels[~held]),
            (images[held], labels[held]),
            own_epochs,
            learning_rate,
        )
        tested = accuracy(network, test_images, test_labels) if test else None
        figures = f"{score:.2%}", "" if tested is None else f"{tested:.2%}", f"{seconds:.2f}"
        print(ROW.format(name, epoch, *figures), flush=True)


if __name__ == "__main__":
    typer.run(main)
