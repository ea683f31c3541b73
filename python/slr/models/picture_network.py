"""What the letter systems that read pictures share."""

import torch
from torch import Tensor, nn

from slr.masking import where_shown
from slr.models.system import BLANK, Network, pooled

PICTURES_AT_ONCE = 64


class PictureNetwork(Network):
    """Reads (B, T, streams, C, H, W) pictures, and averages its scores over those not black."""

    def encode(self, pictures: Tensor) -> Tensor:
        """From (N, C, H, W) pictures with values from 0 to 1, to the inputs of the head."""
        raise NotImplementedError

    def classify(self, pictures: Tensor) -> Tensor:
        """From (N, C, H, W) pictures to (N, tokens - 1) logits, one for each label."""
        logits: Tensor = self.heads[0](self.encode(pictures))
        return logits[:, BLANK + 1 :]

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        seen = inputs[:, :, 0].flatten(2).any(dim=2)
        frames = where_shown(self._score, inputs, seen)
        return [pooled(frames, seen.to(frames))]

    def _score(self, frames: Tensor) -> Tensor:
        pictures = frames.flatten(0, 1)
        whole = self.training or torch.compiler.is_exporting()
        parts = [pictures] if whole else pictures.split(PICTURES_AT_ONCE)
        logits: Tensor = self.heads[0](torch.cat([self.encode(part) for part in parts]))
        return logits.view(-1, frames.shape[1], logits.shape[-1]).mean(dim=1)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return torch.ones_like(lengths)


def standardised(pictures: Tensor) -> Tensor:
    """Each channel of each picture with a mean of 0 and a deviation of 1, whatever the lighting."""
    return nn.functional.layer_norm(pictures, pictures.shape[-2:], eps=1e-4)


def channels_last(pictures: Tensor) -> Tensor:
    """The faster layout for convolutions. `contiguous` would leave one channel as it is."""
    count, channels, height, width = pictures.shape
    flat = pictures.permute(0, 2, 3, 1).flatten()
    return flat.view(count, height, width, channels).permute(0, 3, 1, 2)
