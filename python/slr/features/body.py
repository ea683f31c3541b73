"""Named points of the body, and whether the data has them."""

from contextlib import suppress

import numpy as np

from slr.clip import BODY_POINTS, Clip, Parts, Recording
from slr.errors import SlrError
from slr.features.tracking import Array
from slr.files.landmarks import read_recording

SHOULDERS = ("LEFT_SHOULDER", "RIGHT_SHOULDER")
CLIPS_SAMPLED = 16
_INDEX_OF = {point.mediapipe_name: index for index, point in enumerate(BODY_POINTS)}


def body_points(recording: Recording, *names: str) -> Array:
    """(T, len(names), 2), with NaN where missing."""
    if recording.body is None:
        return np.full((len(recording.frames), len(names), 2), np.nan)
    return recording.body[:, [_INDEX_OF[name] for name in names]]


def has_body(recording: Recording) -> bool:
    return bool(np.isfinite(body_points(recording, "NOSE", *SHOULDERS)).all(axis=(1, 2)).any())


def any_has_body(clips: list[Clip]) -> bool:
    """Judged by a few clips from across the list. Errors wait until a clip is read for use."""
    for clip in clips[:: -(-len(clips) // CLIPS_SAMPLED)]:
        with suppress(SlrError, OSError):
            if has_body(read_recording(clip, Parts.BODY)):
                return True
    return False
