"""The default sentence system: temporal convolutions, a slim BiLSTM and CTC."""

from functools import partial

import torch
from torch import Tensor, nn

from slr.bounds import Count, Counts, Share, Size
from slr.descent import Schedule
from slr.features import HandFeatures, landmark_features
from slr.models.layers import ChannelDropout, Dense, FrameNorm, Packing, TemporalBlock
from slr.models.losses import sentence_loss
from slr.models.system import BLANK, Network, System
from slr_ext import MultiScaleTemporalConv, SlimLSTM

INITIAL_BLANK_LOGIT = 3.0


class ConvLSTM(Network):
    """Reads (B, T, streams, input_size) features and scores tokens at half their frame rate.

    Every stream (hand) passes through the same encoder, and the streams are joined by their sum
    and difference, so their order does not matter. The convolutions have a CTC head of their own,
    to which the BiLSTM adds a correction: they see only about a second either way, which pushes
    the network to read signs rather than recall sentences.
    """

    stride = 2

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        cell: str = "lstm",
        stream_channels: Size = 96,
        stream_kernel_sizes: Counts = (3, 5),
        channels: Size = 256,
        blocks: Count = 5,
        kernel_size: Count = 5,
        hidden_size: Size = 64,
        dropout: Share = 0.15,
    ) -> None:
        super().__init__()
        self.settings = {
            "cell": cell,
            "stream_channels": stream_channels,
            "stream_kernel_sizes": list(stream_kernel_sizes),
            "channels": channels,
            "blocks": blocks,
            "kernel_size": kernel_size,
            "hidden_size": hidden_size,
            "dropout": dropout,
        }
        self.dropout = ChannelDropout(dropout)
        self.embed = Dense(input_size, stream_channels)
        self.shorten = MultiScaleTemporalConv(stream_channels, stream_kernel_sizes)
        self.join = Dense(2 * stream_channels, channels)
        self.blocks = nn.ModuleList(
            TemporalBlock(channels, kernel_size, dropout) for _ in range(blocks)
        )
        self.norm = FrameNorm(channels)
        self.rnn = SlimLSTM(
            channels, hidden_size, batch_first=True, bidirectional=True, variant=cell
        )
        conv_head = nn.Linear(channels, tokens)
        nn.init.constant_(conv_head.bias[BLANK], INITIAL_BLANK_LOGIT)
        self.heads = nn.ModuleList([conv_head, nn.Linear(2 * hidden_size, tokens)])

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        # Streams go one after the other, as further clips.
        batch, frames, count, _ = inputs.shape
        each = Packing(repeated := lengths.repeat(count), frames, inputs.device)
        x = self.dropout(inputs.permute(2, 0, 1, 3).flatten(0, 1))
        x = self.dropout(each.pad(self.embed(each.pack(x))))
        x, _ = self.shorten(x, None if each.is_full else repeated)

        lengths = Network.output_lengths(self, lengths)
        packing = Packing(lengths, x.shape[1], x.device)
        streams = list(map(packing.pack, x.unflatten(0, (count, batch)).unbind()))
        first, last = streams[0], streams[-1]
        x = self.join(torch.cat([first + last, (first - last).abs()], dim=-1))[:, None]
        for block in self.blocks:
            x = block(x, packing)

        x = self.dropout(packing.pad(self.norm(x.squeeze(1))))
        local = self.heads[0](x)
        context, _ = self.rnn(x, lengths=None if packing.is_full else lengths)
        return [local, local + self.heads[1](self.dropout(context))]


SYSTEM = System(
    name="conv-lstm",
    level="sentences",
    features=partial(landmark_features, HandFeatures),
    network=ConvLSTM,
    loss=sentence_loss,
    schedule=Schedule(epochs=66, batch_size=16, learning_rate=5e-3, weight_decay=0.2),
)
