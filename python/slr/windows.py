"""Overlapping windows of frames, and the letters that their probabilities add up to."""

from collections import deque
from collections.abc import Iterable, Iterator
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

    def over[Frame](self, frames: Iterable[Frame]) -> Iterator[tuple[int, list[Frame]]]:
        """Yield the same windows from a stream, each with its end, as soon as it is complete."""
        held, count, done = deque[Frame](maxlen=self.size), 0, 0
        for count, frame in enumerate(frames, 1):
            held.append(frame)
            if count >= self.size and (count - self.size) % self.hop == 0:
                done = count
                yield count, list(held)
        if count > done:
            yield count, list(held)

    def spot(self, scored: Iterable[tuple[int, Tensor]]) -> Iterator[Spotted]:
        """From each window's end and probabilities, of which the first is "no letter".

        A letter comes out when its mean over the `recent` windows passes the threshold, and again
        only after another has, or it has faded. If none ever does, the one that came closest does.
        """
        recent: deque[tuple[int, Tensor]] = deque(maxlen=self.recent)
        held, closest, last_end = None, None, 0
        for window in scored:
            recent.append(window)
            sums = torch.stack([probabilities for _, probabilities in recent]).sum(dim=0)
            token = 1 + int(sums[1:].argmax())
            first = max(recent[0][0] - self.size, last_end)
            best = Spotted(token, first, window[0], float(sums[token]) / len(recent))
            if held and sums[held] < self.threshold * self.recent / 2:
                held = None
            if sums[token] > self.threshold * self.recent and token != held:
                held, last_end = token, best.end
                yield best
            elif best.probability > (closest.probability if closest else 0):
                closest = best
        if closest and not last_end:
            yield closest
