"""Toom-Cook algorithms that convolve a tile of frames with fewer matrix products.

Convolution is the transpose of multiplying polynomials, which evaluation at enough points
determines. Real points cost one product each, but more than eight of them lose too many digits.
The rest are conjugate pairs on the unit circle, which lose none and cost three products for two.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_REAL_POINTS = (0, math.inf, 1, -1, 2, -2, 0.5, -0.5)
_MAX_OUTPUTS = 24


class Algorithm(NamedTuple):
    """csrc/temporal_conv/conv.h gives the formula."""

    from_inputs: Tensor
    from_taps: Tensor
    from_products: Tensor


def _evaluation(terms: int, points: int) -> NDArray[np.float64]:
    """A row per product, which evaluates a polynomial of so many terms."""
    powers = np.arange(terms)
    rows = [
        # Far points are evaluated in reverse, which only scales the row, and covers infinity.
        float(point) ** powers if abs(point) <= 1 else (1 / point) ** powers[::-1]
        for point in _REAL_POINTS[:points]
    ]
    pairs = (points - len(rows)) // 2
    for pair in range(1, pairs + 1):
        rows += [np.cos(math.pi * (powers * pair / (pairs + 1) + third / 3)) for third in range(3)]
    return np.array(rows)


def _products(taps: int, outputs: int) -> int:
    points = taps + outputs - 1
    return taps if outputs == 1 else points + max(0, points - len(_REAL_POINTS)) // 2


@functools.cache
def algorithm(taps: int, outputs: int, dtype: torch.dtype) -> Algorithm:
    """For an odd number of taps, and one output (the plain sum) or an even number."""
    matrices: tuple[NDArray[np.float64], ...]
    if outputs == 1:
        matrices = np.eye(taps), np.eye(taps), np.ones((1, taps))
    else:
        points = taps + outputs - 1
        from_taps, to_outputs = _evaluation(taps, points), _evaluation(outputs, points)
        # Output o must get tap j times input o + j, and nothing else.
        pairings = np.einsum("po,pj->ojp", to_outputs, from_taps).reshape(outputs * taps, -1)
        wanted = np.eye(points)[np.add.outer(range(outputs), range(taps)).ravel()]
        matrices = np.linalg.lstsq(pairings, wanted, rcond=None)[0], from_taps, to_outputs.T
    return Algorithm(*(torch.tensor(m.copy(), dtype=dtype, device="cpu") for m in matrices))


@functools.lru_cache(maxsize=4096)
def best_outputs(taps: int, batch: int, mean_length: int, channels: int, even: bool) -> int:
    """The tile with the fewest multiply-adds per weight, transforms included.

    Unless the items are ``even`` in length, each is taken to waste half a tile.
    """

    def cost(outputs: int) -> float:
        wasted = -mean_length % outputs if even else (outputs - 1) / 2
        tiles = batch * (mean_length + wasted) / outputs
        per_tile = 1 + 2 * (2 * outputs + taps) / channels
        return _products(taps, outputs) * (tiles * per_tile + 2 * taps * math.ceil(tiles / 288))

    return 1 if taps == 1 else min((1, *range(2, _MAX_OUTPUTS + 1, 2)), key=cost)
