"""Named points of the body, and whether the data has them."""

from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from slr.clip import BODY_POINTS, Clip, Parts, Recording
from slr.errors import SlrError
from slr.features.tracking import Array
from slr.media.landmarks import read_recording

SHOULDERS = ("LEFT_SHOULDER", "RIGHT_SHOULDER")
CLIPS_SAMPLED = 16
POINT_NAMES = [point.mediapipe_name for point in BODY_POINTS]


def body_points(recording: Recording, *names: str) -> Array:
    """(T, len(names), 2), with NaN where missing."""
    if recording.body is None:
        return np.full((len(recording.frames), len(names), 2), np.nan)
    return points_of(recording.body, *names)


def points_of[Body: (Array, Tensor)](body: Body, *names: str) -> Body:
    return body[:, list(map(POINT_NAMES.index, names))]


def shows_body(body: Tensor) -> Tensor:
    return points_of(body, "NOSE", *SHOULDERS).isfinite().flatten(1).all(dim=1).any()


def has_body(recording: Recording) -> bool:
    return recording.body is not None and bool(shows_body(torch.from_numpy(recording.body)))


def any_has_body(clips: list[Clip], parts: Parts = Parts.BODY) -> bool:
    """Judged by a few clips from across the list. Errors wait until a clip is read for use."""
    for clip in clips[:: -(-len(clips) // CLIPS_SAMPLED)]:
        with suppress(SlrError, OSError):
            if has_body(read_recording(clip, parts)):
                return True
    return False
