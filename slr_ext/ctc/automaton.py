"""The form in which language models and word lists reach the search (csrc/ctc/automaton.h)."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from slr_ext._native import native


class State(NamedTuple):
    """Scores are natural logarithms."""

    arcs: Mapping[int, tuple[int, float]]  # symbol: (next state, score)
    final_score: float
    backoff_state: int = -1  # an earlier state; -1 forbids the symbols that have no arc
    backoff_score: float = 0.0


class Automaton:
    def __init__(self, symbol_of_token: Sequence[int], states: Sequence[State], start: int) -> None:
        arcs: list[tuple[int, int, float]] = []
        rows = []
        for state in states:
            first = len(arcs)
            arcs.extend((symbol, *arc) for symbol, arc in sorted(state.arcs.items()))
            rows.append(
                (first, len(arcs), state.backoff_state, state.backoff_score, state.final_score)
            )
        self.native = native.Automaton(symbol_of_token, rows, arcs, start)
        self._copies: dict[torch.device, Tensor] = {}

    def on(self, device: torch.device) -> Tensor:
        """Its arrays on a device, copied there once."""
        if device not in self._copies:
            self._copies[device] = torch.frombuffer(self.native.bytes(), dtype=torch.int32).to(
                device
            )
        return self._copies[device]
