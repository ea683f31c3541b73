"""Stand-ins for the fused layers, for a batch with no padding."""

import math

import torch
from torch import Tensor, nn

from slr_ext import MultiScaleTemporalConv, SlimLSTM, reference
from slr_ext.slim_lstm.cells import cell_of

ONNX_GATES = "iofg"
ALWAYS_OPEN = 30.0  # a gate with this bias is 1 in float32


class StandardLSTM(nn.Module):
    """Every slim cell is ONNX's LSTM with some weights zero, diagonal or constant."""

    def __init__(self, rnn: SlimLSTM) -> None:
        super().__init__()
        assert rnn.num_layers == 1 and rnn.batch_first and rnn.activation == "tanh"
        self.size, self.directions = rnn.hidden_size, 1 + rnn.bidirectional
        each = [_full_weights(rnn, suffix) for suffix in ("l0", "l0_reverse")[: self.directions]]
        self.weights = nn.ParameterList(map(torch.stack, zip(*each, strict=True)))

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, None]:
        direction = ("forward", "bidirectional")[self.directions - 1]
        y = torch.onnx.ops.symbolic(
            "LSTM",
            (x.transpose(0, 1), *self.weights),
            {"hidden_size": self.size, "direction": direction},
            dtype=x.dtype,
            shape=(x.shape[1], self.directions, x.shape[0], self.size),
        )
        return y.permute(2, 0, 1, 3).flatten(2), None


def _full_weights(rnn: SlimLSTM, suffix: str) -> tuple[Tensor, Tensor, Tensor]:
    cell, size = cell_of(rnn.variant), rnn.hidden_size

    def term(name: str, gates: str, *columns: int) -> Tensor:
        rows = getattr(rnn, f"{name}_{suffix}").detach().split(size) if gates else ()
        own = dict(zip(gates, rows, strict=True))
        return torch.stack([own.get(gate, torch.zeros(size, *columns)) for gate in ONNX_GATES])

    recurrent = (
        term("weight_hh", cell.dense, size) + term("weight_diag", cell.diagonal).diag_embed()
    )
    bias = term("bias", cell.bias)
    for at, gate in enumerate(ONNX_GATES):
        if gate not in cell.input + cell.dense + cell.diagonal + cell.bias:
            forget = rnn.forget or 0
            bias[at] = math.log(forget / (1 - forget)) if gate == "f" else ALWAYS_OPEN
    inputs = term("weight_ih", cell.input, rnn.input_size)
    return inputs.flatten(0, 1), recurrent.flatten(0, 1), torch.cat([bias, 0 * bias]).flatten()


class StandardTemporalConv(nn.Module):
    def __init__(self, unit: MultiScaleTemporalConv) -> None:
        super().__init__()
        self.unit = unit

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return reference.temporal_conv(self.unit, x)
