"""Runs the detector over media, and keeps its landmarks as .pose files."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from itertools import dropwhile
from pathlib import Path

import numpy as np

from slr.clip import BODY_POINTS, Clip, Landmarks, Parts
from slr.errors import SlrError
from slr.files import pose
from slr.files.kinds import Kind, frame_files, kind_of
from slr.media import detector
from slr.media.frames import MAX_VIDEO_SECONDS, TOO_LONG, open_frames, video_seconds
from slr.media.jobs import Job, cache_folder, is_photo, stamp_of

# A longer video is cached in pieces, which bounds memory, uses every core and can resume.
LONGEST_WHOLE, PIECE = 600, 300  # seconds


def pose_job(clip: Clip, parts: Parts, destination: Path) -> Job:
    """For the clip's whole file."""
    return Job(replace(clip, start=0, end=None), partial(_extract, parts=parts), destination)


def cache_jobs(clip: Clip, parts: Parts) -> list[Job]:
    """The jobs that put a clip's frames in the cache, under keys of content and settings."""
    kind = kind_of(clip)
    rate = clip.fps if kind is Kind.FRAMES else None
    files = () if clip.image else frame_files(clip.path) if rate else [clip.path]
    settings = f"{detector.VERSION} {parts.name} {kind.name} {rate}".encode() + clip.image
    key = _digest(settings, tuple((path.absolute(), stamp_of(path)) for path in files))
    folder = cache_folder("landmarks")
    seconds = video_seconds(clip.path) if kind is Kind.VIDEO else 0
    if seconds <= LONGEST_WHOLE:
        return [pose_job(clip, parts, folder / f"{key}.pose")]
    if seconds > MAX_VIDEO_SECONDS:
        raise SlrError(TOO_LONG)
    starts = range(0, int(seconds) - PIECE // 10, PIECE)
    spans = zip(starts, [*starts[1:], None], strict=True)
    return [
        Job(
            replace(clip, start=a, end=b),
            partial(_extract, parts=parts),
            folder / f"{key}-{a}.pose",
        )
        for a, b in spans
        if a < (clip.end or math.inf) and clip.start < (b or math.inf)
    ]


@lru_cache(maxsize=16)  # many clips can be parts of one file
def _digest(settings: bytes, files: tuple[tuple[Path, object], ...]) -> str:
    digest = hashlib.sha256(settings)
    for path, _ in files:
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                digest.update(chunk)
    return digest.hexdigest()


def landmarks_of(found: detector.Detection, size: tuple[int, int], fps: float) -> Landmarks:
    """One frame, as it would be read back from the cache."""

    def in_pixels(points: np.ndarray) -> np.ndarray:
        scaled = points[..., :3] * np.array([*size, size[0]], np.float32)
        scaled[points[..., 3] < pose.MIN_CONFIDENCE] = np.nan
        return np.asarray(scaled[None])

    body = found.body[[point.mediapipe_index for point in BODY_POINTS]]
    return Landmarks(in_pixels(found.hands), in_pixels(body)[..., :2], fps, size[1])


def _extract(clip: Clip, parts: Parts) -> Iterator[bytes]:
    # One buffer: a small array kept for each frame would pin its freed image in the heap.
    stored, done, last = bytearray(), 0, b""
    with (
        open_frames(clip, seek=True) as (fps, frames),
        detector.quietly(),
        closing(detector.Detector(parts, still=is_photo(clip))) as finder,
    ):
        face = pose.face_points()
        size, first = None, round(clip.start * fps)
        count = None if clip.end is None else round(clip.end * fps) - first
        for frame in dropwhile(lambda frame: frame.index < first, frames):
            size = size or frame.size
            found = finder.detect(frame.image, frame.index / fps)
            row = {pose.BODY: found.body} if parts is not Parts.HANDS else {}
            row |= {pose.FACE: found.face[face]} if parts is Parts.FACE else {}
            row |= dict(zip(pose.HANDS, found.hands, strict=True))
            # Frames of another shape are measured in the first one's units.
            stretch = frame.size[0] / frame.size[1] * size[1] / size[0]
            points = np.vstack([*row.values()]) * np.array([stretch, 1, stretch, 1], np.float32)
            stored += (last or points.tobytes()) * (frame.index - first - done)
            stored += (last := points.tobytes())
            done = frame.index - first + 1
            if count and done >= count:
                break
    if not size:
        raise SlrError(f"holds no frames after {clip.start:g} s")
    everything = np.frombuffer(stored, np.float32).reshape(done, -1, 4)[:count]
    columns = np.split(everything, np.cumsum(list(map(len, row.values())))[:-1], axis=1)
    yield pose.encode_pose(dict(zip(row, columns, strict=True)), fps, size)
