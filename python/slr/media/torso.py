"""Follows a signer's hands in every frame that has changed, and their body only now and then.

That is all that the word models read, at about a third of the cost of MediaPipe Holistic.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from slr.media.frames import Image

SHOULDERS = [11, 12]
FIRST_OF_ARMS = 13
# Seconds between looks at the body. While no hand shows, only the arms tell signing from rest.
WITH_HANDS, WITHOUT_HANDS = 0.6, 0.2
REACH = 2.0  # shoulder widths each way; the hand detector misses hands that are small in its image
SLACK = 0.5  # shoulder widths that the signer may move before the view follows
SAMPLED_ROWS = 90
# A frame has changed if this share of its pixels differ by so much, of 255.
CHANGED_SHARE, CHANGED_LEVEL = 0.002, 14

type Points = NDArray[np.float32]


class TorsoTracker:
    """`find_hands` and `find_body` give points as a `Detection` has them."""

    def __init__(self, find_hands: Callable[[Image], Points], find_body: Callable[[Image], Points]):
        self._find_hands, self._find_body = find_hands, find_body
        self._body, self._looked = np.zeros((33, 4), np.float32), -math.inf
        self._signer: NDArray[np.float64] | None = None  # x, y and width of the shoulders
        self._last: tuple[NDArray[np.int16], Points, Points] | None = None

    def __call__(self, image: Image, seconds: float) -> tuple[Points, Points]:
        """The hands and the body. The body has arms only where there are no hands."""
        if self._last and not _differ(self._last[0], self._sample(image)):
            return self._last[1:]
        self._look(image, seconds, WITH_HANDS)
        left, top, right, bottom = self._view(image)
        hands = self._find_hands(image[top:bottom, left:right])
        found, (height, width, _) = hands[..., 3:], image.shape
        hands *= np.array([right - left, bottom - top, right - left, 1]) / [width, height, width, 1]
        hands += found * np.array([left / width, top / height, 0, 0])
        if not found.any():
            self._look(image, seconds, WITHOUT_HANDS)
        body = self._body.copy()
        body[FIRST_OF_ARMS:] *= not found.any()
        self._last = self._sample(image), hands, body
        return hands, body

    def _look(self, image: Image, seconds: float, interval: float) -> None:
        if seconds - self._looked < interval - 1e-6:
            return
        self._body, self._looked = self._find_body(image), seconds
        shoulders = self._body[SHOULDERS, :2] * image.shape[1::-1]
        signer = np.append(shoulders.mean(axis=0), math.dist(*shoulders))
        # A close-up of a hand can be taken for a body, which is then seldom all in the image.
        if not ((self._body[[0, *SHOULDERS]] > 0) & (self._body[[0, *SHOULDERS]] <= 1))[
            :, :2
        ].all():
            self._signer = None
        elif self._signer is None or math.dist(signer, self._signer) > SLACK * signer[2]:
            self._signer = signer

    def _view(self, image: Image) -> list[int]:
        size = np.array(image.shape[1::-1])
        if self._signer is not None:
            centre, reach = self._signer[:2], max(REACH * self._signer[2], size.min() / 4)
            corners = np.clip([centre - reach, centre + reach], 0, size).astype(int)
            if (corners[1] - corners[0]).min() > 1:
                return list(corners.flat)
        return [0, 0, *size]

    def _sample(self, image: Image) -> NDArray[np.int16]:
        left, top, right, bottom = self._view(image)
        step = max(1, (bottom - top) // SAMPLED_ROWS)
        return image[top:bottom:step, left:right:step].astype(np.int16)


def _differ(before: NDArray[np.int16], after: NDArray[np.int16]) -> bool:
    if before.shape != after.shape:
        return True
    return bool((np.abs(after - before) > CHANGED_LEVEL).mean() > CHANGED_SHARE)
