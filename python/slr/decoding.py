"""From a network's log-probabilities to timed signs."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from slr.models.system import BLANK
from slr.recognition import LONGEST_SIGN, Segment, segment
from slr_ext import Hypothesis, StreamingDecoder

SURE_BLANK = math.log(0.99)
LONGEST_DOUBT = 900  # frames


class Peak(NamedTuple):
    token: int
    frame: float
    confidence: float


def peaks_of(found: Hypothesis, log_probs: Tensor, first: int = 0) -> list[Peak]:
    confidences = log_probs[found.frames, found.tokens].exp().tolist()
    frames = [first + frame for frame in found.frames]
    return list(map(Peak, found.tokens, frames, confidences, strict=True))


def around_peaks(
    peaks: Sequence[Peak], labels: list[str], origin: float, step: float, span: tuple[float, float]
) -> list[Segment]:
    """Each sign reaches halfway to its neighbours. Frames are `step` seconds, from `origin`."""
    times = [origin + (peak.frame + 0.5) * step for peak in peaks]
    edges = pairwise([span[0], *((a + b) / 2 for a, b in pairwise(times)), span[1]])
    reach = LONGEST_SIGN / 2
    return [
        segment(labels[token - 1], max(first, time - reach), min(last, time + reach), confidence)
        for (token, _, confidence), time, (first, last) in zip(peaks, times, edges, strict=False)
    ]


class LetterDecoder:
    """Searches from one sure blank to the next, so that a letter is final soon after it shows.

    With no language model, what follows a sure blank says nothing of what came before it.
    """

    def __init__(self, tokens: int, beam_size: int) -> None:
        self._search = StreamingDecoder(tokens, beam_size=beam_size, blank=BLANK)
        self._open: list[Tensor] = []
        self.frames = 0

    def feed(self, log_probs: Tensor) -> list[Peak]:
        peaks = []
        for at, is_sure in enumerate((log_probs[:, BLANK] > SURE_BLANK).tolist()):
            if is_sure or len(self._open) == LONGEST_DOUBT:
                peaks += self.finish()
            if not is_sure:
                self._open.append(log_probs[at])
            self.frames += 1
        return peaks

    def finish(self) -> list[Peak]:
        if not self._open:
            return []
        doubtful, self._open = torch.stack(self._open), []
        self._search.feed(doubtful)
        return peaks_of(self._search.finish()[0], doubtful, self.frames - len(doubtful))


def is_one_sign(log_probs: Tensor) -> bool:
    """Whether these are a classifier's scores, not a sequence's."""
    return len(log_probs) == 1 and log_probs[0, BLANK].item() == -math.inf
