"""Reads a clip's frames from its landmark file, or through the cache from its media."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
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
from slr.media.extraction import cache_jobs
from slr.media.frames import video_seconds
from slr.media.jobs import Job, Tracker, pending, run_for_cache, run_job, stamp_of

MAX_SECONDS = 600
BLOCK_FRAMES = 4096
MAX_FEATURES = 8192
MAX_VALUES = 50_000_000
MAX_MAGNITUDE = 1e15
HAND_SHAPES = ((2, 21, 2), (2, 21, 3))
_READERS = {Kind.POSE: read_pose, Kind.PARQUET: read_parquet, Kind.OPENPOSE: read_openpose}


def read_recording(clip: Clip, parts: Parts = Parts.HANDS) -> Recording:
    """For media, `parts` are extracted first, unless the cache has them."""
    kind = kind_of(clip)
    if kind is Kind.VIDEO:
        check_video_duration(clip)
    own, *more = _own_frames(clip, kind, parts)
    if more:
        frames, bodies, *_ = zip(own, *more, strict=True)
        own = own._replace(frames=np.concatenate(frames), body=np.concatenate(bodies))
    check_duration(len(own.frames) / own.fps)
    return as_recording(own, _aspect(clip, kind))


def recording_blocks(clip: Clip, parts: Parts, track: Tracker | None = None) -> Iterator[Recording]:
    """A clip of any length, BLOCK_FRAMES at a time."""
    kind = kind_of(clip)
    if kind is Kind.VIDEO:
        _run_several(cache_jobs(clip, parts), track)
    for own in _own_frames(clip, kind, parts):
        for first in range(0, len(own.frames), BLOCK_FRAMES):
            yield as_recording(_sliced(own, first, first + BLOCK_FRAMES), _aspect(clip, kind))


def as_recording(stored: Landmarks, aspect: float = 1) -> Recording:
    if stored.frames.size > MAX_VALUES:
        raise SlrError(f"holds {stored.frames.size:,} numbers; the limit is {MAX_VALUES:,} a clip")
    frames = _numbers(stored.frames)
    if frames.ndim != 4:
        return Recording(frames, stored.fps)
    depth = frames[..., 2] * aspect if frames.shape[-1] == 3 else None
    body = None if stored.body is None else _numbers(stored.body) * [aspect, 1]
    height = _image_height(frames[..., 1], stored.height)
    return Recording(frames[..., :2] * [aspect, 1], stored.fps, depth, body, height)


def fill_cache(clips: Iterable[Clip], parts: Parts, track: Tracker | None = None) -> None:
    """Extract the media among the clips on every core. Errors wait until a clip is read."""
    _run_several(jobs_for(clips, parts), track)


def jobs_for(clips: Iterable[Clip], parts: Parts) -> list[Job]:
    jobs = []
    for clip in clips:
        with suppress(SlrError, OSError):
            if (kind := kind_of(clip)) is Kind.VIDEO:
                check_video_duration(clip)
            jobs += cache_jobs(clip, parts) if kind in MEDIA else []
    return jobs


def _run_several(jobs: list[Job], track: Tracker | None) -> None:
    """A lone job runs when its clip is read."""
    if len(pending(jobs)) > 1:
        run_for_cache(jobs, track)


def _aspect(clip: Clip, kind: Kind) -> float:
    return clip.aspect if kind in (Kind.NPY, Kind.PARQUET) else 1  # the others measure in pixels


def _own_frames(clip: Clip, kind: Kind, parts: Parts) -> Iterator[Landmarks]:
    """What lies between the clip's start and end, in each piece of its file."""
    found, duration = False, 0.0
    for start, piece in _pieces(clip, kind, parts):
        offset = round(start * piece.fps)
        duration = (offset + len(piece.frames)) / piece.fps
        times = (min(time, duration) for time in (clip.start, clip.end or math.inf))
        own = _sliced(piece, *(max(0, round(time * piece.fps) - offset) for time in times))
        if len(own.frames):
            found = True
            yield own
    if not found:
        raise SlrError(f"has no frames to read; the file lasts {duration:g} s")


def _sliced(whole: Landmarks, first: int, end: int) -> Landmarks:
    body = None if whole.body is None else whole.body[first:end]
    return whole._replace(frames=whole.frames[first:end], body=body)


def _pieces(clip: Clip, kind: Kind, parts: Parts) -> Iterator[tuple[float, Landmarks]]:
    if kind is Kind.NPY:
        yield 0, Landmarks(_open_npy(clip.path), None, clip.fps)
    elif kind not in MEDIA:
        yield 0, _READERS[kind](clip.path, clip.fps)
    else:
        for job in cache_jobs(clip, parts):
            if not job.destination.exists():
                run_job(job)
            with blame(job.destination):
                piece = _read_cached(job.destination, stamp_of(job.destination), clip.fps)
            yield job.clip.start, piece


@lru_cache(maxsize=2)  # many clips can be parts of one file
def _read_cached(path: Path, stamp: object, fps: float) -> Landmarks:
    return read_pose(path, fps)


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
