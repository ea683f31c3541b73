"""The default recognizers and their losses as one would write them with torch's own layers."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from slr.models.losses import ENTROPY_WEIGHT
from slr.models.system import Network, pooled


def inside(lengths, frames):
    return torch.arange(frames) < lengths[:, None]


class NormRelu(nn.BatchNorm1d):
    """On (B, C, T). If there is a mask, padding stays out of the statistics and becomes 0."""

    def forward(self, x, mask):
        if mask is None:
            return super().forward(x).relu_()
        rows = x.mT
        return torch.zeros_like(rows).index_put_((mask,), super().forward(rows[mask]).relu_()).mT


class Conv(nn.Module):
    def __init__(self, inputs, outputs, size=1, stride=1):
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
        self.norm = NormRelu(outputs)

    def forward(self, x, mask):
        return self.norm(self.conv(x), mask)


class PlainLSTM(nn.LSTM):
    """Takes lengths as `SlimLSTM` does."""

    @classmethod
    def like(cls, slim):
        return cls(
            slim.input_size, slim.hidden_size, batch_first=True, bidirectional=slim.bidirectional
        )

    def forward(self, x, lengths):
        if (lengths == x.shape[1]).all():
            return super().forward(x)
        y, state = super().forward(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        return pad_packed_sequence(y, True, total_length=x.shape[1])[0], state


class PlainConvLSTM(Network):
    """With the sizes, and so the number of weights, of a `ConvLSTM`."""

    stride = 2

    def __init__(self, ours, pools):
        super().__init__()
        self.pools, sizes = pools, ours.settings
        narrow, wide, size = sizes["stream_channels"], sizes["channels"], sizes["kernel_size"]
        self.dropout = nn.Dropout1d(sizes["dropout"])
        self.embed = Conv(ours.embed.linear.in_features, narrow)
        self.branches = nn.ModuleList(Conv(narrow, narrow, k) for k in sizes["stream_kernel_sizes"])
        self.merge = Conv(len(self.branches) * narrow, narrow, 2, 2)
        self.join = Conv(2 * narrow, wide)
        self.filters = nn.ModuleList(
            nn.Conv1d(wide, wide, size, padding="same", groups=wide) for _ in range(sizes["blocks"])
        )
        self.mixers = nn.ModuleList(Conv(wide, wide) for _ in self.filters)
        self.norm = nn.BatchNorm1d(wide)
        self.rnn = PlainLSTM.like(ours.rnn)
        self.heads = nn.ModuleList(nn.Linear(h.in_features, h.out_features) for h in ours.heads)

    def forward(self, inputs, lengths):
        def mask_of(lengths, frames):
            return None if (lengths == frames).all() else inside(lengths, frames)

        x = inputs.permute(0, 2, 3, 1).flatten(0, 1)
        twice = lengths.repeat_interleave(2)
        mask = mask_of(twice, x.shape[2])
        x = self.dropout(self.embed(self.dropout(x), mask))
        x = F.pad(torch.cat([branch(x, mask) for branch in self.branches], 1), (0, x.shape[2] % 2))
        lengths, frames = (lengths + 1) // 2, x.shape[2] // 2
        first, last = (
            self.merge(x, mask_of((twice + 1) // 2, frames)).unflatten(0, (-1, 2)).unbind(1)
        )
        mask = mask_of(lengths, frames)
        x = self.join(torch.cat([first + last, (first - last).abs()], dim=1), mask)
        for conv, mix in zip(self.filters, self.mixers, strict=True):
            x = x + mix(self.dropout(conv(x)), mask)
        if mask is None:
            x = self.norm(x)
        else:
            x = torch.zeros_like(x.mT).index_put_((mask,), self.norm(x.mT[mask])).mT
        x = self.dropout(x).mT
        local = self.heads[0](x)
        heads = [local, local + self.heads[1](self.dropout(self.rnn(x, lengths)[0].mT).mT)]
        return [pooled(h, inside(lengths, frames).float()) for h in heads] if self.pools else heads


def plain_sentence_loss(network, features, step):
    inputs, lengths = features.batch(step.clips, augment=True)
    sizes = network.output_lengths(lengths)
    targets = torch.tensor([token for target in step.targets for token in target])
    counts, total = torch.tensor(list(map(len, step.targets))), 0
    for logits in network(inputs, lengths):
        log_probs = logits.log_softmax(-1)
        total += F.ctc_loss(log_probs.transpose(0, 1), targets, sizes, counts, zero_infinity=True)
        own = log_probs[inside(sizes, logits.shape[1])]
        total += ENTROPY_WEIGHT * (own.exp() * own).sum() / len(targets)
    return total
