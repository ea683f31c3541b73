"""Follows the signer, the spelling hand or the head with a square.

No square depends on a later frame, so a stream is framed as its recording would be.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from slr.clip import Parts
from slr.media.detector import Detector, quietly, still_graph
from slr.media.frames import Frame
from slr.media.pictures import Square
from slr.media.torso import SHOULDERS

LARGEST_CROP = 200  # pixels; a larger image is a scene in which to find the signer
SIGNING_SPACE = 1.15  # shoulder widths each way
HAND_MARGIN = 1.35
HEAD_MARGIN = 1.25
SECONDS_BETWEEN_LOOKS = 1.0
SECONDS_BETWEEN_SEARCHES = 0.2  # while nobody has been found
HAND_MEMORY = 0.3  # seconds
HAND_LAG = 0.05  # seconds; a stroke then shows as movement inside the square

type Crop = Literal["signer", "hand", "none"]
# Is given each frame in turn, and gives None while there is nothing to show.
type Framer = Callable[[Frame], Square | None]


def is_scene(frame: Frame) -> bool:
    return max(frame.size) > LARGEST_CROP


def around_hand(points: NDArray[Any]) -> Square:
    x, y = (points.min(axis=0) + points.max(axis=0)) / 2
    return Square(x, y, HAND_MARGIN * np.ptp(points, axis=0).max() / 2)


def find_signer(frame: Frame) -> Square | None:
    with quietly():
        bodies = still_graph("body")(frame.image).pose_landmarks
    if not bodies:
        return None
    left, right = np.array([(bodies[0][at].x, bodies[0][at].y) for at in SHOULDERS]) * frame.size
    (x, y), width = (left + right) / 2, float(np.linalg.norm(left - right))
    return Square(x, y - width / 8, SIGNING_SPACE * width)


def find_head(frame: Frame) -> Square | None:
    """Around the largest face."""
    with quietly():
        faces = still_graph("faces")(frame.image).detections
    if not faces:
        return None
    box = max((face.bounding_box for face in faces), key=lambda box: box.width)
    scale = frame.size[0] / frame.image.shape[1]
    x, y = box.origin_x + box.width / 2, box.origin_y + box.height / 2
    return Square(x * scale, y * scale, HEAD_MARGIN * box.width / 2 * scale)


class Steady:
    """Looks now and then, and moves only when its subject is `slack` half-sides out of place."""

    def __init__(self, find: Framer, rate: float, slack: float) -> None:
        self._find, self._rate, self._slack = find, rate, slack
        self._square: Square | None = None
        self._frames_to_wait = 0

    def __call__(self, frame: Frame) -> Square | None:
        if self._frames_to_wait <= 0:
            old, new = self._square, self._find(frame)
            if new and (not old or math.dist(old, new) > self._slack * old.half):
                self._square = new
            wait = SECONDS_BETWEEN_LOOKS if self._square else SECONDS_BETWEEN_SEARCHES
            self._frames_to_wait = round(wait * self._rate)
        self._frames_to_wait -= 1
        return self._square


class _HigherHand:
    def __init__(self, detector: Detector, rate: float) -> None:
        self._detector, self._rate = detector, rate
        self._square: Square | None = None
        self._frames_lost = 0

    def __call__(self, frame: Frame) -> Square | None:
        with quietly():
            found = self._detector.detect(frame.image).hands
        hands = [hand[:, :2] * frame.size for hand in found if hand.any()]
        self._frames_lost = 0 if hands else self._frames_lost + 1
        if hands:
            new = around_hand(min(hands, key=lambda hand: hand[:, 1].mean()))
            kept = math.exp(-1 / (HAND_LAG * self._rate))
            self._square = Square(*np.average([self._square or new, new], 0, [kept, 1 - kept]))
        elif self._frames_lost > HAND_MEMORY * self._rate:
            self._square = None
        return self._square


@contextmanager
def framer_of(crop: Crop, rate: float, *, still: bool) -> Iterator[Framer]:
    """For "signer" or "hand", in frames that come `rate` times a second."""
    if crop == "signer":
        yield Steady(find_signer, rate, slack=0.35)
    else:
        with closing(Detector(Parts.HANDS, still=still)) as detector:
            yield _HigherHand(detector, rate)
