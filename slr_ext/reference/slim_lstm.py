"""The slim LSTMs as a Python loop, with each variant's formula written out."""

from collections.abc import Callable

import torch
from torch import Tensor

from slr_ext.slim_lstm import SlimLSTM

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
}


def _gates(
    rnn: SlimLSTM, wx: Tensor, h: Tensor, matrix: Tensor, u: Tensor, b: Tensor
) -> tuple[Tensor | float, Tensor | float, Tensor, Tensor | float]:
    """i, f, the candidate before its activation, and o."""
    variant, size, alpha = rnn.variant, rnn.hidden_size, rnn.forget or 0.0
    b_g = b[2 * size : 3 * size] if len(b) == 4 * size else b[-size:]
    if variant == "lstm6":
        return 1.0, alpha, wx + h @ matrix.T + b_g, 1.0
    if variant == "lstm6a":
        return 1.0, alpha, wx + u * h + b_g, 1.0
    if variant in ("lstm4a", "lstm5a"):
        i = u * h + b[:size] if variant == "lstm5a" else u * h
        return i.sigmoid(), alpha, wx + h @ matrix.T + b_g, 1.0

    if variant == "lstm":
        i, f, g, o = (wx + h @ matrix.T + b).chunk(4, -1)
        return i.sigmoid(), f.sigmoid(), g, o.sigmoid()
    if variant in ("lstm1", "lstm2"):
        i, f, g, o = (h @ matrix.T).chunk(4, -1)
    elif variant in ("lstm10", "lstm11"):
        i, f, g, o = (part * h for part in u.chunk(4))
    else:
        g = h @ matrix.T
        i, f, o = (part * h for part in u.chunk(3)) if len(u) else h.new_zeros(3)
    if variant in ("lstm1", "lstm3", "lstm5", "lstm11"):
        b_i, b_f, _, b_o = b.chunk(4)
        i, f, o = i + b_i, f + b_f, o + b_o
    return i.sigmoid(), f.sigmoid(), wx + g + b_g, o.sigmoid()


def _direction(
    rnn: SlimLSTM, suffix: str, x: Tensor, h: Tensor, c: Tensor, live: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    activation = _ACTIVATIONS[rnn.activation]
    matrix = getattr(rnn, f"weight_hh_{suffix}", x.new_empty(0))
    u = getattr(rnn, f"weight_diag_{suffix}", x.new_empty(0))
    b = getattr(rnn, f"bias_{suffix}", x.new_zeros(4 * rnn.hidden_size))
    projections = (x @ getattr(rnn, f"weight_ih_{suffix}").T).unbind()
    outputs = [h] * len(x)
    for time in range(len(x))[:: -1 if suffix.endswith("reverse") else 1]:
        i, f, g, o = _gates(rnn, projections[time], h, matrix, u, b)
        next_c = f * c + i * activation(g)
        next_h = o * activation(next_c)
        if live is None:
            outputs[time], h, c = next_h, next_h, next_c
        else:
            outputs[time] = next_h.where(live[time], 0)
            h, c = next_h.where(live[time], h), next_c.where(live[time], c)
    return torch.stack(outputs), h, c


def slim_lstm(
    rnn: SlimLSTM,
    x: Tensor,
    hx: tuple[Tensor, Tensor] | None = None,
    lengths: Tensor | None = None,
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """What ``rnn(x, hx, lengths)`` computes for a padded batch, from ``rnn``'s parameters."""
    x = x.transpose(0, 1) if rnn.batch_first else x
    suffixes = ("", "_reverse")[: 1 + rnn.bidirectional]
    zeros = x.new_zeros(rnn.num_layers * len(suffixes), x.size(1), rnn.hidden_size)
    initial = zip(*(hx or (zeros, zeros)), strict=True)
    live = None
    if lengths is not None:
        live = (torch.arange(len(x), device=x.device)[:, None] < lengths.to(x.device))[..., None]
        x = x.where(live, 0)

    final_h: list[Tensor] = []
    final_c: list[Tensor] = []
    for layer in range(rnn.num_layers):
        if layer:
            x = torch.nn.functional.dropout(x, rnn.dropout, rnn.training)
        results = []
        for suffix in suffixes:
            h, c = next(initial)
            y, h, c = _direction(rnn, f"l{layer}{suffix}", x, h, c, live)
            results.append(y)
            final_h.append(h)
            final_c.append(c)
        x = torch.cat(results, -1)
    return x.transpose(0, 1) if rnn.batch_first else x, (torch.stack(final_h), torch.stack(final_c))
