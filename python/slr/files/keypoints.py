"""Reads landmarks from OpenPose's JSON and from the parquet files of Google's Kaggle contests."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr import extras
from slr.clip import BODY_POINTS, Landmarks
from slr.errors import SlrError
from slr.files.kinds import frame_files
from slr.files.pose import MIN_CONFIDENCE, OPENPOSE_BODY, OPENPOSE_HANDS
from slr.files.text import read_text

MAX_PARQUET_ROWS = 20_000_000
MAX_PARQUET_FRAMES = 600_000
BODY_25, COCO_POINTS, MID_HIP = 25, 18, 8
PARQUET_COLUMNS = ["frame", "type", "landmark_index", "x", "y", "z"]


def read_openpose(path: Path, fps: float) -> Landmarks:
    """A folder with a file for each frame, or one such file. The first person is the signer."""
    files = frame_files(path) if path.is_dir() else [path]
    hands = np.full((len(files), 2, 21, 3), np.nan)
    body = np.full((len(files), len(BODY_POINTS), 2), np.nan)
    for frame, file in enumerate(files):
        try:
            for person in json.loads(read_text(file))["people"][:1]:
                for slot, key in enumerate(OPENPOSE_HANDS):
                    if person.get(key):
                        hands[frame, slot, :, :2] = _triples(person[key]).reshape(21, 2)
                if person.get(OPENPOSE_BODY):
                    body[frame] = _openpose_body(_triples(person[OPENPOSE_BODY]))
        except (
            ValueError,
            KeyError,
            TypeError,
            IndexError,
            AttributeError,
            RecursionError,
            OverflowError,
        ):
            raise SlrError(f"{file.name} is not an OpenPose keypoints file") from None
    return Landmarks(hands, body, fps)


def _openpose_body(points: NDArray[np.float64]) -> NDArray[np.float64]:
    if len(points) < BODY_25:  # the older layouts have no middle hip, and one has no eyes
        gap = np.full((BODY_25, 2), np.nan)
        rest = points[MID_HIP:] if len(points) == COCO_POINTS else gap
        points = np.concatenate([points[:MID_HIP], gap[:1], rest])
    return points[[point.openpose_index for point in BODY_POINTS]]


def _triples(values: Any) -> NDArray[np.float64]:
    points = np.array(values, np.float64).reshape(-1, 3)
    return np.where(points[:, 2:] >= MIN_CONFIDENCE, points[:, :2], np.nan)


def read_parquet(path: Path, fps: float) -> Landmarks:
    """One clip, with a row for each point of each frame."""
    arrow, parquet = extras.load("pyarrow"), extras.load("pyarrow.parquet")
    with path.open("rb") as file:
        try:
            stored = parquet.ParquetFile(file)
            if missing := [
                name for name in PARQUET_COLUMNS if name not in stored.schema_arrow.names
            ]:
                raise SlrError(f"lacks the columns {', '.join(missing)} of an isolated-sign table")
            if stored.metadata.num_rows > MAX_PARQUET_ROWS:
                raise SlrError(f"has more than the limit of {MAX_PARQUET_ROWS:,} rows")
            table = stored.read(PARQUET_COLUMNS)
            frame, part, index, *axes = (table[name].to_numpy() for name in PARQUET_COLUMNS)
            numbers, frame = np.unique(frame, return_inverse=True)
            points = np.stack(axes, axis=-1).astype(np.float64)
            index = index.astype(np.int64)
        except arrow.ArrowException, OSError, ValueError, TypeError:
            raise SlrError("not a complete parquet table of landmarks") from None
    if len(numbers) > MAX_PARQUET_FRAMES:
        raise SlrError(f"has more than the limit of {MAX_PARQUET_FRAMES:,} frames")

    def gather(name: str, count: int) -> NDArray[np.float64]:
        found = np.full((len(numbers), count, 3), np.nan)
        rows = (part == name) & (index >= 0) & (index < count)
        found[frame[rows], index[rows]] = points[rows]
        return found

    hands = np.stack([gather("left_hand", 21), gather("right_hand", 21)], axis=1)
    body = gather("pose", 33)[:, [point.mediapipe_index for point in BODY_POINTS], :2]
    return Landmarks(hands, body, fps)
