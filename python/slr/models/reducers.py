"""Reduce a stream's wide features to the few that an HMM can model."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from slr.descent import Schedule, descend, random_batches

GRID = 3  # a backbone's last map is averaged to this, for the CNNs
CNN_SCHEDULE = Schedule(epochs=3, batch_size=32, learning_rate=1e-3, weight_decay=0.0)
MIN_CNN_STEPS = 600
ROWS_AT_ONCE = 1024


class Reducer(nn.Module):
    """Maps (frames, width) to (frames, size). This one leaves them as they are."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def fit(self, frames: Tensor, labels: Tensor) -> None:
        pass

    def forward(self, frames: Tensor) -> Tensor:
        return frames


class Pca(Reducer):
    mean: Tensor
    axes: Tensor

    def __init__(self, width: int, size: int) -> None:
        super().__init__(min(width, size))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("axes", torch.zeros(width, self.size))

    def fit(self, frames: Tensor, labels: Tensor) -> None:
        self.mean.copy_(frames.mean(dim=0))
        parts = (part.to(self.mean) - self.mean for part in frames.split(ROWS_AT_ONCE))
        values, vectors = torch.linalg.eigh(sum((part.T @ part).double() for part in parts))
        # With few frames, some axes hold only rounding errors.
        real = values[-self.size :] > 1e-6 * values[-1]
        self.axes.copy_((vectors[:, -self.size :] * real).flip(1))

    def forward(self, frames: Tensor) -> Tensor:
        return (frames - self.mean) @ self.axes


class Cnn(Reducer):
    """Convolutions over a (channels, grid, grid) map, learnt by giving frames their clip's label.

    With `dense` they keep the map's size and a dense layer ends them. Without, they shrink it to a
    point. The paper's layer sizes are in a figure that its text does not repeat.
    """

    def __init__(self, channels: int, grid: int, size: int, classes: int, *, dense: bool) -> None:
        super().__init__(size)
        self.shape, self.classes = (channels, grid, grid), classes
        kernel = min(grid, 3 if dense else 2)
        middle = nn.Conv2d(128, 64, kernel, padding=kernel // 2 if dense else 0)
        self.layers = nn.Sequential(nn.Conv2d(channels, 128, 1), nn.ReLU(), middle, nn.ReLU())
        if dense:
            self.layers.extend([nn.Flatten(), nn.Linear(64 * grid * grid, size)])
        else:
            self.layers.extend([nn.Conv2d(64, size, grid - kernel + 1), nn.Flatten()])
        self.register_buffer("mean", torch.zeros(channels * grid * grid))
        self.register_buffer("spread", torch.ones(()))
        self.requires_grad_(False)

    def fit(self, frames: Tensor, labels: Tensor) -> None:
        mean = self.get_buffer("mean")
        mean.copy_(frames.mean(dim=0))
        self.get_buffer("spread").copy_(frames.var(dim=0, correction=0).mean().sqrt() + 1e-6)
        classifier = nn.Sequential(self, nn.Dropout(0.2), nn.Linear(self.size, self.classes))
        classifier.to(mean.device).requires_grad_(True)

        def loss_of(batch: Tensor, done: float) -> Tensor:
            logits = classifier(frames[batch].to(mean))
            return functional.cross_entropy(logits, labels[batch].to(mean.device))

        size = CNN_SCHEDULE.batch_size
        epochs = max(CNN_SCHEDULE.epochs, MIN_CNN_STEPS // -(-len(frames) // size))
        schedule = replace(CNN_SCHEDULE, epochs=epochs)
        list(descend(classifier, schedule, lambda: random_batches(len(frames), size), loss_of))
        self.zero_grad()
        self.requires_grad_(False)

    def forward(self, frames: Tensor) -> Tensor:
        centred = (frames - self.get_buffer("mean")) / self.get_buffer("spread")
        reduced: Tensor = self.layers(centred.unflatten(1, self.shape))
        return reduced
