"""What the systems that read raw video share."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from slr.models.system import Network

PIXELS_AT_ONCE = {"cpu": 160_000, "cuda": 16_000_000}  # on a CPU, what keeps maps in its cache
FRAMES_IN_A_MEAN = 64


class Pictures:
    """Takes frames from (B, T, C, H, W) video, as floats with their channels last in memory.

    With `centre`, a clip's mean picture becomes mid-grey. That takes away the room and the clothes,
    which a network with few signers would learn before it learnt any sign.
    """

    def __init__(self, video: Tensor, lengths: Tensor, *, flip: bool, centre: bool) -> None:
        self._video, self._flip = video.movedim(2, -1), flip
        self._at_once, self._means = pictures_at_once(video), None
        if centre:
            clips = zip(self._video, lengths.tolist(), strict=True)
            spread = [clip[: n : -(-n // FRAMES_IN_A_MEAN)] for clip, n in clips]
            self._means = torch.stack([_floats(some).mean(dim=0) for some in spread]) - 0.5

    def __getitem__(self, places: Tensor) -> Tensor:
        """(N, C, H, W), from N places in the flattened batch and time."""
        pictures = _floats(self._video.flatten(0, 1).index_select(0, places))
        if self._means is not None:
            pictures = pictures - self._means[places // self._video.shape[1]]
        return (pictures.flip(2) if self._flip else pictures).movedim(-1, 1)

    def encoded(self, encode: Callable[[Tensor], Tensor], places: Tensor, whole: bool) -> Tensor:
        """A row for each place. Batch norm, while it learns, needs them `whole`."""
        parts = [places] if whole else places.split(self._at_once)
        return torch.cat([encode(self[part]) for part in parts])


def pictures_at_once(video: Tensor) -> int:
    return max(1, PIXELS_AT_ONCE["cpu" if video.is_cpu else "cuda"] // video.shape[-2:].numel())


def _floats(pictures: Tensor) -> Tensor:
    return pictures if pictures.is_floating_point() else pictures / 255


class VideoNetwork(Network):
    """Reads (B, T, 3, H, W) RGB video: bytes, or floats from 0 to 1.

    Out of training, the setting `mirror` averages its probabilities with the mirror image's.
    """

    def score(self, inputs: Any, lengths: Tensor, flip: bool) -> list[Tensor]:
        """As `forward`, for the video or its mirror image."""
        raise NotImplementedError

    def forward(self, inputs: Any, lengths: Tensor) -> list[Tensor]:
        heads = self.score(inputs, lengths, False)
        if self.training or not self.settings["mirror"]:
            return heads
        pairs = zip(heads, self.score(inputs, lengths, True), strict=True)
        return [a.log_softmax(-1).logaddexp(b.log_softmax(-1)) - math.log(2) for a, b in pairs]
