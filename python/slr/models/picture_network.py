"""What the letter systems that read pictures share."""

import torch
from torch import Tensor, nn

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
        pictures = inputs[seen].flatten(0, 1)
        parts = [pictures] if self.training else pictures.split(PICTURES_AT_ONCE)
        logits = self.heads[0](torch.cat([self.encode(part) for part in parts]))
        frames = logits.new_zeros(*seen.shape, logits.shape[-1])
        frames[seen] = logits.unflatten(0, (-1, inputs.shape[2])).mean(dim=1)
        return [pooled(frames, seen.to(frames))]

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
