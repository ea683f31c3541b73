"""The variants' terms, read from the kernels' own table (csrc/slim_lstm/cell.h)."""

from typing import NamedTuple

from slr_ext._native import native

GATES = "ifgo"


class Cell(NamedTuple):
    """The gates, in the order i, f, g, o, that have each term of Wx + Uh + u·h + b."""

    input: str
    dense: str
    diagonal: str
    bias: str

    @property
    def products(self) -> str:
        """The gates that need a matrix product."""
        return max(self.input, self.dense, key=len)

    @property
    def fixed_forget(self) -> bool:
        return "f" not in "".join(self)


def _gates(bits: int) -> str:
    return "".join(gate for index, gate in enumerate(GATES) if bits >> index & 1)


CELLS = {name: Cell(*map(_gates, terms)) for name, terms in native.lstm_cells.items()}
VARIANTS = tuple(CELLS)
ACTIVATIONS = ("tanh", "sigmoid", "relu")


def cell_of(variant: str) -> Cell:
    if variant not in CELLS:
        raise ValueError(f"unknown variant {variant!r}: choose from {', '.join(VARIANTS)}")
    return CELLS[variant]
