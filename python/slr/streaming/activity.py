"""Tells signing from rest, and cuts a stream at its pauses. Neither looks ahead."""

import warnings
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slr.clip import Recording
from slr.features.body import SHOULDERS, body_points
from slr.features.signs import REST_DEPTH
from slr.features.tracking import whole_hands
from slr.features.video import moved_share

LAG = 0.2  # seconds over which movement is measured
MOVING, MOVING_FAST = 0.3, 1.5  # how far a hand's points go in that time, over their spread
SWING = 0.2  # how far a lowered wrist must go too, in shoulder widths
MOVED_PIXELS = 0.004  # as a share of the picture
LEAD_IN = 0.5  # seconds
SHORTEST_PART = 0.2  # seconds of movement
LONGEST_PART = 60.0


class State(IntEnum):
    """A pause is a run of rest, or twice as long a run of stillness."""

    MOVING = 0
    RAISED = 1
    STILL = 2
    """And nothing tells whether the hands are raised."""
    RESTING = 3


class HandActivity:
    """With `holds`, as for letters, any hand in view is signing."""

    def __init__(self, fps: float, *, holds: bool) -> None:
        self._holds = holds
        self._earlier = np.full((max(1, round(LAG * fps)), 2, 22, 2), np.nan)  # and wrists

    def __call__(self, block: Recording) -> NDArray[Any]:
        if not block.has_hands:
            return np.where(np.isfinite(block.frames).any(axis=1), State.MOVING, State.RESTING)
        hands = whole_hands(block.frames)
        seen = np.isfinite(hands[:, :, 0, 0]).any(axis=1)
        if self._holds:
            return np.where(seen, State.MOVING, State.RESTING)
        wrists = body_points(block, "LEFT_WRIST", "RIGHT_WRIST")
        points = np.concatenate([hands, wrists[:, :, None]], axis=2)
        before, self._earlier = np.split(np.concatenate([self._earlier, points]), [len(points)])
        left, right = body_points(block, *SHOULDERS).swapaxes(0, 1)
        width = np.linalg.norm(left - right, axis=1)
        line = (left + right)[:, 1] / 2 + REST_DEPTH * width

        # Arms are often found where hands are not, and a low hand at the image's edge jitters.
        heights = np.hstack([hands[..., 1].mean(axis=2), wrists[..., 1]])
        raised, unplaced = (heights < line[:, None]).any(axis=1), seen & np.isnan(line)
        swing = np.fmax.reduce(np.linalg.norm(wrists - before[:, :, -1], axis=-1), 1)
        swing /= np.maximum(SWING * width, 1e-30)
        speed = _speed(before[:, :, :-1], hands)
        swings = np.where(np.isnan(swing), speed > MOVING_FAST, swing > 1)
        shifted = (speed > MOVING) & (raised | unplaced | swings)
        moving = np.where(seen, shifted, raised & (swing > 1 / 3))
        return np.select([moving, raised, unplaced], list(State)[:3], State.RESTING)


def _speed(before: NDArray[Any], after: NDArray[Any]) -> NDArray[Any]:
    """A hand that changes slots, or is found or lost beside a still one, has not moved."""
    apart = np.linalg.norm(before[:, :, None] - after[:, None], axis=-1).mean(axis=-1)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        spread = np.nanmean(np.linalg.norm(after.std(axis=2), axis=-1), axis=1)
    either_way = [np.fmax.reduce(np.fmin.reduce(apart, axis), 1) for axis in (1, 2)]
    return np.asarray(np.minimum(*either_way) / spread)


class PictureActivity:
    def __init__(self) -> None:
        self._last: NDArray[np.uint8] | None = None

    def __call__(self, rows: NDArray[Any]) -> NDArray[Any]:
        pictures = rows["picture"]
        both = np.concatenate([pictures[:1] if self._last is None else self._last, pictures])
        self._last = both[-1:]
        still = np.where(pictures.any(axis=(1, 2, 3)), State.STILL, State.RESTING)
        return np.where(moved_share(both) > MOVED_PIXELS, State.MOVING, still)


class Part(NamedTuple):
    first: int
    frames: list[Any]


class Splitter:
    """Gathers frames from just before signing starts until a pause of so many seconds."""

    def __init__(self, fps: float, pause: float) -> None:
        self._fps, self._pause = fps, pause
        self._held: list[Any] = []
        self._count = self._moved = 0
        self._quiet = 0.0

    @property
    def is_signing(self) -> bool:
        return self._moved > 0

    def push(self, frame: Any, state: int) -> Part | None:
        self._held.append(frame)
        self._count += 1
        self._moved += state == State.MOVING
        if state <= State.RAISED:
            self._quiet = 0
        else:
            self._quiet += 1 if state == State.RESTING else 0.5
        if not self._moved:
            del self._held[: -max(1, round(LEAD_IN * self._fps))]
        elif self._quiet >= self._pause * self._fps or len(self._held) >= LONGEST_PART * self._fps:
            return self.finish()
        return None

    def finish(self) -> Part | None:
        part = Part(self._count - len(self._held), self._held)
        is_sign = self._moved >= SHORTEST_PART * self._fps
        self._held, self._moved = [], 0
        return part if is_sign else None
