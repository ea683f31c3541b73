"""Runs the detector over media, and keeps its landmarks as .pose files."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from slr.clip import Clip, Parts
from slr.files import pose
from slr.files.kinds import Kind, frame_files, kind_of
from slr.media import detector
from slr.media.frames import open_frames
from slr.media.jobs import Job, cache_folder, is_photo


def pose_job(clip: Clip, parts: Parts, destination: Path) -> Job:
    return Job(clip, partial(_extract, parts=parts), destination)


def cache_job(clip: Clip, parts: Parts) -> Job:
    """The job that puts a clip's whole file in the cache, under a key of content and settings."""
    kind = kind_of(clip)
    rate = clip.fps if kind is Kind.FRAMES else None
    digest = hashlib.sha256(f"{detector.VERSION} {parts.name} {kind.name} {rate}".encode())
    digest.update(clip.image)
    for path in () if clip.image else frame_files(clip.path) if rate else [clip.path]:
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                digest.update(chunk)
    return pose_job(clip, parts, cache_folder("landmarks") / f"{digest.hexdigest()}.pose")


def _extract(clip: Clip, parts: Parts) -> Iterator[bytes]:
    still = is_photo(clip)
    rows: list[dict[str, np.ndarray]] = []
    with (
        open_frames(clip) as (fps, frames),
        detector.quietly(),
        closing(detector.Detector(parts, still=still)) as finder,
    ):
        face = pose.face_points()
        size = None
        for frame in frames:
            size = size or frame.size
            found = finder.detect(frame.image)
            row = {pose.BODY: found.body} if parts is not Parts.HANDS else {}
            row |= {pose.FACE: found.face[face]} if parts is Parts.FACE else {}
            row |= dict(zip(pose.HANDS, found.hands, strict=True))
            # Frames of another shape are measured in the first one's units.
            stretch = frame.size[0] / frame.size[1] * size[1] / size[0]
            row = {
                name: points * np.array([stretch, 1, stretch, 1], np.float32)
                for name, points in row.items()
            }
            rows += rows[-1:] * (frame.index - len(rows)) + [row]
    assert size
    yield pose.encode_pose(
        {name: np.stack([row[name] for row in rows]) for name in rows[0]}, fps, size
    )
