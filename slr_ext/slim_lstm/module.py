"""``SlimLSTM``: parameters, stacking and the calling conventions of ``nn.LSTM``."""

import math
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from slr_ext._library import needs_gradient
from slr_ext._tensors import HALF_TYPES, Indices, as_indices, autocast_dtype
from slr_ext.slim_lstm.cells import ACTIVATIONS, cell_of
from slr_ext.slim_lstm.op import run_bare, run_layer

Sequences = TypeVar("Sequences", Tensor, PackedSequence)
State = tuple[Tensor, Tensor]


class SlimLSTM(nn.Module):
    """A fused LSTM whose gates keep only some of the terms of ``Wx + Uh + u·h + b``.

    ``c = f·c + i·g`` and ``h = o·act(c)``. The variants are those of Akandeh, *Sign Language
    Recognizer Framework Based on Deep Learning Algorithms*; docs/slim-lstm.md has their table.
    Positional arguments, inputs and outputs are those of ``nn.LSTM``.

    Args:
        variant: one of ``slr_ext.VARIANTS``. ``"lstm"`` is the standard cell.
        activation: ``"tanh"``, ``"sigmoid"`` or ``"relu"``, for g and for c.
        forget: the fixed forget gate α of ``lstm4a`` and ``lstm5a`` (default 0.96) and of
            ``lstm6`` and ``lstm6a`` (default 0.59), with ``|α| < 1``.
    """

    proj_size = 0

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        variant: str = "lstm",
        activation: str = "tanh",
        forget: float | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        cell = cell_of(variant)
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError("input_size, hidden_size and num_layers must be at least 1")
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be from 0 to 1, not {dropout}")
        if activation not in ACTIVATIONS:
            raise ValueError(
                f"unknown activation {activation!r}: choose from {', '.join(ACTIVATIONS)}"
            )
        if forget is None and cell.fixed_forget:
            forget = 0.96 if "i" in cell.diagonal else 0.59
        elif forget is not None and not cell.fixed_forget:
            raise ValueError(f"{variant} learns its forget gate, so it takes no `forget`")
        elif forget is not None and not abs(forget) < 1:
            raise ValueError(f"forget must lie strictly between -1 and 1, not {forget}")

        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.bidirectional = bias, batch_first, bidirectional
        self.dropout = float(dropout)
        self.variant, self.activation, self.forget = variant, activation, forget

        suffixes = ("", "_reverse") if bidirectional else ("",)
        self._weight_names: list[list[str]] = []
        for layer in range(num_layers):
            terms: dict[str, tuple[Any, ...]] = {
                "weight_ih": (cell.input, hidden_size * len(suffixes) if layer else input_size),
                "weight_hh": (cell.dense, hidden_size),
                "weight_diag": (cell.diagonal,),
                "bias": (cell.bias if bias else "",),
            }
            shapes = {
                f"{term}_l{layer}{suffix}": (len(gates) * hidden_size, *columns)
                for suffix in suffixes
                for term, (gates, *columns) in terms.items()
                if gates
            }
            for name, shape in shapes.items():
                empty = torch.empty(shape, device=device, dtype=dtype)
                self.register_parameter(name, nn.Parameter(empty))
            self._weight_names.append(list(shapes))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.hidden_size)
        # A fixed forget gate amplifies by 1 / (1 - α). Left in, that makes the layer start chaotic.
        recurrent_bound = bound * (1 - abs(self.forget or 0))
        for name, parameter in self.named_parameters():
            limit = recurrent_bound if "weight_hh" in name else bound
            nn.init.uniform_(parameter, -limit, limit)

    def flatten_parameters(self) -> None:
        """Does nothing: the kernels read each parameter where it lies."""

    @classmethod
    def from_torch(cls, lstm: nn.LSTM) -> "SlimLSTM":
        """A copy of ``lstm`` that gives the same outputs."""
        if not isinstance(lstm, nn.LSTM) or lstm.proj_size:
            raise ValueError("from_torch takes an nn.LSTM without proj_size")
        like = next(lstm.parameters())
        slim = cls(
            lstm.input_size,
            lstm.hidden_size,
            lstm.num_layers,
            lstm.bias,
            lstm.batch_first,
            lstm.dropout,
            lstm.bidirectional,
            device="meta",  # draws no random numbers
            dtype=like.dtype,
        ).to_empty(device=like.device)
        slim.load_state_dict(lstm.state_dict())
        for name, parameter in slim.named_parameters():
            parameter.requires_grad_(getattr(lstm, name.replace("bias", "bias_ih")).requires_grad)
        return slim.train(lstm.training)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # nn.LSTM keeps two biases that only ever act as their sum.
        for name in self._parameters:
            pair = [prefix + name.replace("bias", half) for half in ("bias_ih", "bias_hh")]
            if name.startswith("bias") and all(key in state for key in pair):
                state[prefix + name] = state.pop(pair[0]) + state.pop(pair[1])
        super()._load_from_state_dict(state, prefix, *rest)

    def forward(
        self,
        input: Sequences,
        hx: State | None = None,
        lengths: Indices | None = None,
    ) -> tuple[Sequences, State]:
        """As ``nn.LSTM``. With ``lengths``, padding is never read and its outputs are zero."""
        if isinstance(input, PackedSequence):
            if lengths is not None:
                raise ValueError("a PackedSequence carries its own lengths")
            order = input.sorted_indices
            if hx and order is not None and any(part.shape[1:2] != order.shape for part in hx):
                raise ValueError(f"h0 and c0 must hold a batch of {len(order)}, like the input")
            hx = hx and _reordered(hx, order)
            y, state = self._run(input.data, hx, None, input.batch_sizes)
            packed = PackedSequence(y, *input[1:])
            return packed, _reordered(state, input.unsorted_indices)

        if lengths is not None:
            lengths = as_indices("lengths", lengths)
        if input.dim() != 2:
            return self._run(input, hx, lengths, None)

        batch_axis = int(not self.batch_first)
        hx = hx and (hx[0].unsqueeze(1), hx[1].unsqueeze(1))
        lengths = None if lengths is None else lengths.reshape(-1)
        y, (h, c) = self._run(input.unsqueeze(batch_axis), hx, lengths, None)
        return y.squeeze(batch_axis), (h.squeeze(1), c.squeeze(1))

    def step(self, x: Tensor, hx: State | None = None) -> tuple[Tensor, State]:
        """One frame of a stream, ``(B, I)`` or ``(I,)``. Pass the state back in with the next."""
        if self.bidirectional:
            raise ValueError("a bidirectional layer needs the whole sequence, so it cannot step")
        time_axis = int(self.batch_first and x.dim() > 1)
        y, state = self.forward(x.unsqueeze(time_axis), hx)
        return y.squeeze(time_axis), state

    def _weights(self, layer: int) -> list[Tensor]:
        # getattr is slow, but parametrizations and pruning move a weight out of _parameters.
        own: dict[str, Any] = self._parameters
        return [
            own[name] if name in own else getattr(self, name) for name in self._weight_names[layer]
        ]

    def _run(
        self, x: Tensor, hx: State | None, lengths: Tensor | None, batch_sizes: Tensor | None
    ) -> tuple[Tensor, State]:
        directions, layers = 1 + self.bidirectional, self.num_layers
        settings = (self.variant, self.activation, self.forget or 0.0, self.batch_first, directions)
        h0, c0 = hx or (None, None)
        if layers == 1 and lengths is None and batch_sizes is None:
            result = run_bare(x, h0, c0, self.hidden_size, settings, self._weights(0))
            if result is not None:
                return result

        if hx and (hx[0].shape != hx[1].shape or hx[0].shape[:-2] != (layers * directions,)):
            raise ValueError(
                f"h0 and c0 must both be ({layers * directions}, batch, {self.hidden_size}), "
                f"not {tuple(hx[0].shape)} and {tuple(hx[1].shape)}"
            )
        dtype = autocast_dtype(x)
        halved = dtype in HALF_TYPES

        final_h, final_c = [], []
        for index in range(layers):
            h, c = h0, c0
            if layers > 1:
                own = slice(index * directions, (index + 1) * directions)
                h, c = (None if state is None else state[own] for state in (h, c))
            weights = self._weights(index)
            if halved:
                x = x.to(dtype)
                h, c = (None if state is None else state.float() for state in (h, c))
                weights = [weight.float() for weight in weights]
            elif x.dtype != weights[0].dtype:
                raise ValueError(f"the input is {x.dtype} but the weights are {weights[0].dtype}")
            if index and self.dropout:
                x = nn.functional.dropout(x, self.dropout, self.training)
            save = needs_gradient(x, h, c, *weights)
            x, h, c, _ = run_layer(x, h, c, lengths, batch_sizes, *settings, save, weights)
            final_h.append(h)
            final_c.append(c)

        h, c = (torch.cat(final_h), torch.cat(final_c)) if layers > 1 else (final_h[0], final_c[0])
        return (x.to(dtype), (h.to(dtype), c.to(dtype))) if halved else (x, (h, c))

    def extra_repr(self) -> str:
        defaults = {
            "num_layers": 1,
            "bias": True,
            "batch_first": False,
            "dropout": 0.0,
            "bidirectional": False,
            "variant": "lstm",
            "activation": "tanh",
            "forget": None,
        }
        changed = [name for name, default in defaults.items() if getattr(self, name) != default]
        options = [f"{name}={getattr(self, name)!r}" for name in changed]
        return ", ".join([str(self.input_size), str(self.hidden_size), *options])


def _reordered(state: State, order: Tensor | None) -> State:
    if order is None:
        return state
    return state[0].index_select(1, order), state[1].index_select(1, order)
