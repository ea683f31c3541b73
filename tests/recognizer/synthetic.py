"""Generated signing: made-up signs performed by made-up signers."""

import csv
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from slr.clip import BODY_POINTS, Recording
from slr.defaults import DEFAULT_FPS

Array = NDArray[np.float64]

GLOSSES = ("I", "YOU", "WANT", "SEE", "BOOK", "HOUSE", "TODAY", "HAPPY")
SIGN_SECONDS = 0.55
MOVE_SECONDS = 0.2

# A pose is x and y in palm lengths from the chest, the hand's tilt, and each finger's bend.
REST = np.array([-2.5, 4.0, 2.6, 0.3, 0.3, 0.3, 0.3, 0.3])
FINGER_BASES = np.array([0.3 - 0.25j, 0.35 - 0.95j, 0.1 - 1.0j, -0.12 - 0.95j, -0.33 - 0.85j])
BONE_LENGTHS = np.array([0.0, 0.42, 0.27, 0.22])
PLACES = {"EYE": (0.02, 0.2), "MOUTH": (0.01, 0.3), "NOSE": (0, 0.25), "SHOULDER": (0.15, 0.4)}


def with_body(hands):
    """A body whose arms lead to the hands."""
    x = np.nan_to_num(hands[:, :, 0, 0], nan=0.5)
    wrists = np.take_along_axis(hands[:, :, 0], x.argsort(axis=1)[..., None], axis=1)
    points = np.zeros((len(hands), len(BODY_POINTS), 2))
    for at, (name, *_) in enumerate(BODY_POINTS):
        left = "LEFT" in name
        place = next((place for part, place in PLACES.items() if part in name), None)
        points[:, at] = (0.5 + (2 * left - 1) * place[0], place[1]) if place else wrists[:, +left]
    return Recording(hands, 30, body=points)


def generate_sentence(glosses: Sequence[str], seed: int, fps: float = DEFAULT_FPS) -> Array:
    """Return (T, 2, 21, 2) hands, with the jitter, gaps and slot swaps of a real detector."""
    rng = np.random.default_rng(seed)
    times, keys = [0.0, MOVE_SECONDS], [np.stack([REST, REST])] * 2
    for gloss in glosses:
        times.append(times[-1] + MOVE_SECONDS)
        times.append(times[-1] + SIGN_SECONDS * rng.uniform(0.8, 1.25))
        keys.extend(_sign(gloss) + rng.normal(0, 0.07, (2, 2, len(REST))))
    times += [times[-1] + MOVE_SECONDS, times[-1] + 2 * MOVE_SECONDS]
    keys += keys[:2]
    size, place = rng.uniform(0.05, 0.08), rng.uniform(0.4, 0.6, 2)

    at = np.arange(0, times[-1], 1 / fps)
    columns = np.reshape(keys, (len(keys), -1)).T
    poses = np.stack([np.interp(at, times, column) for column in columns], axis=-1)
    points = _hand_points(poses.reshape(len(at), 2, -1))
    hands = np.stack([points.real * [[1], [-1]], points.imag], axis=-1)
    hands += rng.normal(0, 0.02, hands.shape)
    hands[rng.random((len(at), 2)) < 0.05] = np.nan
    swapped = rng.random(len(at)) < 0.2
    hands[swapped] = hands[swapped, ::-1]
    return np.asarray(hands * size + place)


def write_corpus(folder: Path, count: int, glosses: Sequence[str] = GLOSSES, seed: int = 0) -> Path:
    """Write `count` random sentences and return their manifest."""
    rng = np.random.default_rng(seed)
    manifest = folder / "manifest.csv"
    with manifest.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["path", "label", "signer"])
        for index in range(count):
            sentence = [glosses[i] for i in rng.permutation(len(glosses))[: rng.integers(1, 5)]]
            np.save(folder / f"{index}.npy", generate_sentence(sentence, int(rng.integers(2**32))))
            rows.writerow([f"{index}.npy", " ".join(sentence), f"signer{index % 6}"])
    return manifest


def _sign(gloss: str) -> Array:
    """A gloss's first and last pose for each hand: (2 moments, 2 hands, pose)."""
    rng = np.random.default_rng(crc32(gloss.encode()))
    low, high = [-2.5, -3, -0.8, *[0] * 5], [-0.8, 1, 0.8, *[1] * 5]
    poses = rng.uniform(low, high, (2, len(REST)))
    poses[:, 3:] = poses[0, 3:].round()
    other = poses if rng.random() < 0.5 else np.stack([REST, REST])
    return np.stack([poses, other], axis=1)


def _hand_points(poses: Array) -> NDArray[np.complex128]:
    """Turn (..., pose) into (..., 21) points, as x + iy."""
    turns = np.exp(1j * poses[..., 3:, None] * np.arange(4))
    bones = BONE_LENGTHS * turns * (FINGER_BASES / abs(FINGER_BASES))[:, None]
    fingers = (FINGER_BASES[:, None] + bones.cumsum(axis=-1)).reshape(*poses.shape[:-1], 20)
    points = np.insert(fingers, 0, 0, axis=-1) * np.exp(1j * poses[..., 2:3])
    return np.asarray(points + poses[..., :1] + 1j * poses[..., 1:2])
