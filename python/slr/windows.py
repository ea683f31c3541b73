"""Overlapping windows of frames, and the letters that their probabilities add up to."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Spotted(NamedTuple):
    token: int
    first: int
    end: int
    """The frames of the windows that it was read from, less those of the letter before."""
    probability: float


@dataclass(frozen=True)
class Windows:
    size: int
    hop: int
    recent: int = 1
    threshold: float = 0.5

    def count(self, lengths: Tensor) -> Tensor:
        return 1 + ((lengths - self.size).clamp(min=0) + self.hop - 1) // self.hop

    def ends(self, length: int) -> list[int]:
        """The last window ends with the clip, so it may overlap more."""
        return [*range(self.size, length, self.hop), length]

    def frames(self, length: int) -> Tensor:
        """(windows, size) indices. A clip that is shorter than a window is stretched to fill it."""
        if length < self.size:
            return (torch.arange(self.size) * length // self.size)[None]
        return torch.tensor(self.ends(length))[:, None] + torch.arange(-self.size, 0)


class SlidingWindow[Frame]:
    """The same windows, over a stream."""

    def __init__(self, windows: Windows) -> None:
        self._windows, self._last_end = windows, 0
        self.frames, self.count = deque[Frame](maxlen=windows.size), 0

    def push(self, frame: Frame) -> bool:
        """Return whether `frames` is now a window."""
        self.frames.append(frame)
        self.count += 1
        beyond = self.count - self._windows.size
        if beyond >= 0 and beyond % self._windows.hop == 0:
            self._last_end = self.count
        return not self.has_unread_frames

    @property
    def has_unread_frames(self) -> bool:
        return self.count > self._last_end


class Accumulator:
    """A letter comes out when its mean probability over the `recent` windows passes the threshold.

    It comes out again only after another has, or it has faded.
    """

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self._recent = deque[tuple[int, Tensor]](maxlen=windows.recent)
        self._held = self._last_end = 0
        self._closest: list[Spotted] = []

    def push(self, end: int, probabilities: Tensor) -> list[Spotted]:
        """For the window that ends at this frame. The first probability is of no letter."""
        self._recent.append((end, probabilities))
        sums = torch.stack([each for _, each in self._recent]).sum(dim=0)
        token, needed = 1 + int(sums[1:].argmax()), self._windows.threshold * self._windows.recent
        first = max(self._recent[0][0] - self._windows.size, self._last_end)
        best = Spotted(token, first, end, float(sums[token]) / len(self._recent))
        if sums[self._held] < needed / 2:
            self._held = 0
        if sums[token] > needed and token != self._held:
            self._held, self._last_end = token, end
            return [best]
        if best.probability > max((each.probability for each in self._closest), default=0):
            self._closest = [best]
        return []

    def finish(self) -> list[Spotted]:
        """If no letter ever passed, the one that came closest."""
        return [] if self._last_end else self._closest
