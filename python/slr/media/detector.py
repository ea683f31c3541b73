"""Finds a signer's landmarks in an image, with MediaPipe's graphs."""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slr.clip import Parts
from slr.media.frames import Image
from slr.media.graphs import Graph, GraphName
from slr.media.torso import TorsoTracker

# Changes whenever the same image could give other landmarks, which retires cached ones.
VERSION = "mediapipe-0.10.33/1"
# A hand that fills its photo is found far more often with a margin around it.
BORDERS = (0.0, 0.3, 0.8)
# Two looks show the same hand if its points differ by less than this share of its size.
AGREEMENT = 0.4

# Threads share standard error, and the detectors for photos.
_ONE_AT_A_TIME = threading.Lock()

Points = NDArray[np.float32]


class Detection(NamedTuple):
    """x and y as fractions of the image, z in units of its width, then a confidence."""

    hands: Points  # (2, 21, 4): the signer's left and right, as MediaPipe guesses
    body: Points  # (33, 4)
    face: Points  # (468, 4)


@contextmanager
def quietly() -> Iterator[None]:
    """MediaPipe's native code logs its start-up to standard error, with no way to turn that off."""
    sys.stderr.flush()
    with _ONE_AT_A_TIME, open(os.devnull, "w") as nowhere:
        saved = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


class Detector:
    """Follows one signer through the frames of one video, or looks at one photo."""

    def __init__(self, parts: Parts, *, still: bool) -> None:
        self._parts, self._still = parts, still
        self._shape: tuple[int, ...] = ()
        self._graphs: dict[GraphName, Graph] = {}
        self._torso = TorsoTracker(lambda image: self._hands(image, 0), _find_body)

    def close(self) -> None:
        for graph in self._graphs.values():
            graph.close()

    def detect(self, image: Image, seconds: float = 0) -> Detection:
        found = Detection(
            _points(None, 42).reshape(2, 21, 4), _points(None, 33), _points(None, 468)
        )
        if self._parts is Parts.TORSO and not self._still:
            found.hands[:], found.body[:] = self._torso(image, seconds)
            return found
        if self._parts is not Parts.HANDS:
            whole = self._process("holistic" if self._parts is Parts.FACE else "faceless", image)
            found.body[:] = _points(whole.pose_landmarks, 33, with_visibility=True)
            if self._parts is Parts.FACE:
                found.face[:] = _points(whole.face_landmarks, 468)
            found.hands[:] = (
                _points(whole.left_hand_landmarks, 21),
                _points(whole.right_hand_landmarks, 21),
            )
            # Holistic finds hands only through a body, and often imagines one in a close-up.
            if found.hands.any() or (whole.pose_landmarks and not self._still):
                return found
        found.hands[:] = self._photo_hands(image) if self._still else self._hands(image, 0)
        return found

    def _photo_hands(self, image: Image) -> Points:
        faces = self._process("faces", image).detections
        for border in BORDERS:
            hands = self._hands(image, border)
            hands[
                [
                    any(_is_face(hand[:, :2] * image.shape[1::-1], face) for face in faces)
                    for hand in hands
                ]
            ] = 0
            if hands.any():
                return _averaged(hands, self._hands(image[:, ::-1], border))
        return hands

    def _hands(self, image: Image, border: float) -> Points:
        size = np.array(image.shape[1::-1])
        left, top = margin = (size * border).astype(int)
        result = self._process(
            "hands", np.pad(image, ((top, top), (left, left), (0, 0))) if border else image
        )
        hands = np.zeros((2, 21, 4), np.float32)
        for hand, side in zip(result.hand_landmarks, result.handedness, strict=True):
            slot = int(side[0].category_name == "Right")  # both may get the same name
            points = _points(hand, 21)
            points[:, :2] = (points[:, :2] * (size + 2 * margin) - margin) / size
            points[:, 2] *= 1 + 2 * left / size[0]
            hands[1 - slot if hands[slot].any() else slot] = points
        return hands

    def _process(self, name: GraphName, image: Image) -> Any:
        if self._still:
            return still_graph(name)(image)
        if (
            name != "hands" and image.shape != self._shape
        ):  # Holistic cannot follow a change of size
            self._shape = image.shape
            if stale := self._graphs.pop(name, None):
                stale.close()
        if name not in self._graphs:
            self._graphs[name] = Graph(name, still=False)
        return self._graphs[name](image)


@functools.cache
def still_graph(name: GraphName) -> Graph:
    graph = Graph(name, still=True)
    # Closing needs MediaPipe's thread, which has stopped by the time that atexit's hooks run.
    threading._register_atexit(graph.close)  # type: ignore[attr-defined]
    return graph


def _find_body(image: Image) -> Points:
    bodies = still_graph("body")(image).pose_landmarks
    return _points(bodies[0] if bodies else None, 33, with_visibility=True)


def _is_face(pixels: NDArray[Any], face: Any) -> bool:
    """MediaPipe takes some portraits for hands. A real hand so large would hide the face."""
    box = face.bounding_box
    points = (pixels - [box.origin_x, box.origin_y]) / [box.width, box.height]
    inside = (np.abs(points - 0.5) < 0.6).all(axis=1).mean()
    return bool(inside > 0.7 and np.ptp(points, axis=0).prod() > 0.25)


def _averaged(hands: Points, in_mirror: Points) -> Points:
    """A look at the mirror image makes other small errors, so the mean is more exact."""
    others = in_mirror[in_mirror.any(axis=(1, 2))] * [-1, 1, 1, 1] + [1, 0, 0, 0]
    for hand in hands:
        size = np.linalg.norm(hand[:, :2] - hand[:, :2].mean(axis=0), axis=1).mean()
        for other in others:
            if np.linalg.norm((hand - other)[:, :2], axis=1).mean() < AGREEMENT * size:
                hand[:] = (hand + other) / 2
    return hands


def _points(found: Any, count: int, *, with_visibility: bool = False) -> Points:
    if not found:
        return np.zeros((count, 4), np.float32)
    rows = [(p.x, p.y, p.z, p.visibility if with_visibility else 1) for p in found[:count]]
    return np.array(rows, np.float32)
