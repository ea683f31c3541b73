"""Turns detections in arbitrary slots into two consistent hand tracks."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slr.defaults import DEFAULT_FPS
from slr.errors import NoSignerError
from slr.features.normalising import KNUCKLES, WRIST, palm_length

Array = NDArray[np.float64]

MIN_POINTS = 11
MIN_SECONDS_IN_VIEW = 0.1

# Distances and costs are in palm lengths.
DUPLICATE_DISTANCE = 0.4
NEW_TRACK_COST = 4.0
CROSSED_HANDS_COST = 0.15
TIE_BREAK_COST = 1e-3


def track_hands(hands: Array, fps: float) -> tuple[Tensor, Tensor]:
    """Return (T, 2, 21, 2) tracks, NaN where unseen, and the length of a palm in their unit.

    Track 0 is the hand that keeps to the left of the image. The result does not depend on the
    order of the slots, the unit or the origin, and a mirrored clip gives the mirrored tracks.
    """
    hands = whole_hands(hands)
    require_signer(np.asarray(_seen(hands).any(axis=1)), fps)
    palm = palm_length(torch.from_numpy(hands))
    hands = _merge_duplicates(hands / float(palm))
    swapped = _swapped_frames(hands, fps)
    hands[swapped] = hands[swapped, ::-1]
    return torch.from_numpy(hands) * palm, palm


def require_signer(seen: NDArray[np.bool_], fps: float) -> None:
    """A hand that shows for only an instant of a longer clip is a false detection."""
    if not seen.all() and seen.sum() / fps < MIN_SECONDS_IN_VIEW:
        raise NoSignerError("no signer found")


def _seen(hands: Array) -> NDArray[np.bool_]:
    return np.isfinite(hands[..., WRIST, 0])


def whole_hands(hands: Array) -> Array:
    """Put a hand's few missing points at its centre, and drop what is not a hand."""
    known = np.isfinite(hands).all(axis=-1, keepdims=True)
    count = known.sum(axis=-2, keepdims=True)
    centre = np.where(known, hands, 0).sum(axis=-2, keepdims=True) / np.maximum(count, 1)
    hands = np.where(known, hands, centre)
    # Some extractors mark a missing hand by filling it with 0 or -1.
    hands[
        (count[..., 0, 0] < MIN_POINTS)
        | (hands[..., KNUCKLES, :] == hands[..., [WRIST], :]).all(axis=(-2, -1))
    ] = np.nan
    return hands


def _merge_duplicates(hands: Array) -> Array:
    apart = np.linalg.norm(hands[:, 0] - hands[:, 1], axis=-1).mean(axis=-1)
    twice = apart < DUPLICATE_DISTANCE
    hands[twice, 0] = hands[twice].mean(axis=1)
    hands[twice, 1] = np.nan
    return hands


def _swap_preference(hands: Array) -> Array:
    """For each frame, how much it looks as though slot 0 holds the hand of the image's right."""
    x = hands[..., 0].mean(axis=-1)
    order = np.nan_to_num(np.clip(x[:, 0] - x[:, 1], -1, 1))
    # A lone hand has no order, but it usually points from its own side towards the middle.
    lean = np.nan_to_num(x - hands[:, :, WRIST, 0])
    return np.asarray(CROSSED_HANDS_COST * order + TIE_BREAK_COST * (lean[:, 1] - lean[:, 0]))


def _swapped_frames(hands: Array, fps: float) -> NDArray[np.bool_]:
    """Viterbi search for the swaps that make both tracks' paths shortest.

    Each surviving path remembers where it last saw each hand, which carries it across gaps.
    """
    centres = (hands.mean(axis=2) @ np.array([1, 1j])).tolist()
    preferences = (_swap_preference(hands) * DEFAULT_FPS / fps).tolist()
    unseen = complex(math.nan)
    paths = [(0.0, unseen, unseen)] * 2
    came_from = []
    for (first, second), preference in zip(centres, preferences, strict=True):
        extended, sources = [], []
        for left, right, bias in ((first, second, preference), (second, first, -preference)):
            costs = [cost + _step(a, left) + _step(b, right) for cost, a, b in paths]
            source = int(costs[1] < costs[0])
            _, a, b = paths[source]
            extended.append((costs[source] + bias, _latest(a, left), _latest(b, right)))
            sources.append(source)
        paths = extended
        came_from.append(sources)

    swapped = np.zeros(len(hands), dtype=bool)
    state = int(paths[1][0] < paths[0][0])
    for frame in reversed(range(len(hands))):
        swapped[frame] = state
        state = came_from[frame][state]
    return swapped


def _step(last: complex, now: complex) -> float:
    if math.isnan(now.real):
        return 0.0
    return NEW_TRACK_COST if math.isnan(last.real) else abs(now - last)


def _latest(last: complex, now: complex) -> complex:
    return last if math.isnan(now.real) else now
