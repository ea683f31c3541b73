"""Reads a clip's frames from its landmark file, or through the cache from its media."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr.clip import Clip, Landmarks, Parts, Recording
from slr.errors import SlrError
from slr.files.keypoints import read_openpose, read_parquet
from slr.files.kinds import MEDIA, Kind, kind_of
from slr.files.pose import read_pose
from slr.files.text import blame
from slr.media.extraction import cache_job
from slr.media.frames import video_seconds
from slr.media.jobs import Job, Tracker, run_for_cache, run_job

MAX_SECONDS = 600
MAX_FEATURES = 8192
MAX_VALUES = 50_000_000
MAX_MAGNITUDE = 1e15
HAND_SHAPES = ((2, 21, 2), (2, 21, 3))
_READERS = {Kind.POSE: read_pose, Kind.PARQUET: read_parquet, Kind.OPENPOSE: read_openpose}


def read_recording(clip: Clip, parts: Parts = Parts.HANDS) -> Recording:
    """For media, `parts` are extracted first, unless the cache has them."""
    kind = kind_of(clip)
    whole = _read_landmarks(clip, kind, parts)
    duration = len(whole.frames) / whole.fps
    end = duration if clip.end is None else min(clip.end, duration)
    part = slice(round(min(clip.start, duration) * whole.fps), round(end * whole.fps))
    stored = whole.frames[part]
    if len(stored) == 0:
        raise SlrError(f"has no frames to read; the file lasts {duration:g} s")
    check_duration(len(stored) / whole.fps)
    if stored.size > MAX_VALUES:
        raise SlrError(f"holds {stored.size:,} numbers; the limit is {MAX_VALUES:,} a clip")

    frames = _numbers(stored)
    if frames.ndim != 4:
        return Recording(frames, whole.fps)
    # The other kinds measure in pixels.
    aspect = clip.aspect if kind in (Kind.NPY, Kind.PARQUET) else 1
    depth = frames[..., 2] * aspect if frames.shape[-1] == 3 else None
    body = None if whole.body is None else _numbers(whole.body[part]) * [aspect, 1]
    height = _image_height(frames[..., 1], whole.height)
    return Recording(frames[..., :2] * [aspect, 1], whole.fps, depth, body, height)


def fill_cache(clips: Iterable[Clip], parts: Parts, track: Tracker | None = None) -> None:
    """Extract the media among the clips on every core. Errors wait until a clip is read."""
    jobs = {}
    for clip in {(clip.path, clip.image, clip.fps): clip for clip in clips}.values():
        with suppress(SlrError, OSError):
            if kind_of(clip) in MEDIA and (job := _pending_job(clip, parts)[1]):
                jobs[job.destination] = job
    if len(jobs) > 1:
        run_for_cache(jobs.values(), track)


def _pending_job(clip: Clip, parts: Parts) -> tuple[Path, Job | None]:
    """Where the cache keeps a clip's landmarks, and the job to run if they are not there yet."""
    job = cache_job(clip, parts)
    if job.destination.exists():
        return job.destination, None
    if kind_of(clip) is Kind.VIDEO:
        check_video_duration(clip)
    return job.destination, job


def _read_landmarks(clip: Clip, kind: Kind, parts: Parts) -> Landmarks:
    if kind is Kind.NPY:
        return Landmarks(_open_npy(clip.path), None, clip.fps)
    if kind not in MEDIA:
        return _READERS[kind](clip.path, clip.fps)
    cached, job = _pending_job(clip, parts)
    if job:
        run_job(job)
    with blame(cached):
        return read_pose(cached, clip.fps)


def _image_height(y: NDArray[np.float64], recorded: float | None) -> float | None:
    """1 if y is in fractions of the image, else the recorded height if the hands lie within it."""
    seen = y[np.isfinite(y) & (np.ptp(y, axis=-1, keepdims=True) != 0)]
    middle = np.median(seen) if len(seen) else math.nan
    return next(
        (height for height in (1.0, recorded) if height and 0 < middle < 1.2 * height), None
    )


def check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise SlrError(f"lasts {seconds:g} s; the limit is {MAX_SECONDS} s a clip")


def check_video_duration(clip: Clip) -> None:
    """By the length that the file declares, before any of it is decoded."""
    check_duration(min(video_seconds(clip.path), clip.end or math.inf) - clip.start)


def _numbers(stored: NDArray[Any]) -> NDArray[np.float64]:
    values = np.array(stored, dtype=np.float64)
    values[np.isinf(values)] = np.nan
    if (np.abs(values) > MAX_MAGNITUDE).any():
        raise SlrError(f"holds numbers above {MAX_MAGNITUDE:g}; mark missing values with NaN")
    return values


def _open_npy(path: Path) -> NDArray[Any]:
    """Map the file, so that only the clip's frames are read. Mapping never unpickles."""
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except ValueError, OverflowError, SyntaxError, TokenError:
        raise SlrError("not a complete .npy array of numbers") from None
    if array.dtype.kind not in "fiu":
        raise SlrError(f"holds {array.dtype} values, not real numbers")
    if array.shape[1:] not in HAND_SHAPES and (array.ndim != 2 or array.shape[1] == 0):
        raise SlrError(
            f"has shape {array.shape}; expected (frames, 2, 21, 2 or 3) or (frames, features)"
        )
    if array.ndim == 2 and array.shape[1] > MAX_FEATURES:
        raise SlrError(f"has {array.shape[1]} features a frame; the limit is {MAX_FEATURES}")
    return array
