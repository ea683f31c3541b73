"""Runs the detector over media, on every core, and keeps its landmarks as .pose files."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slr import extras
from slr.clip import Clip, Parts
from slr.errors import MissingLibraryError, SlrError
from slr.files import pose
from slr.files.atomic import write_atomically
from slr.files.kinds import Kind, frame_files, kind_of
from slr.files.text import blame
from slr.media import detector
from slr.media.frames import open_frames

# A worker takes about as long to start as this many photos take to read.
MIN_PHOTOS_FOR_WORKERS = 40


class Job(NamedTuple):
    clip: Clip
    parts: Parts
    destination: Path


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
    folder = extras.load("platformdirs").user_cache_path("slr-ext") / "landmarks"
    with blame(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Job(clip, parts, folder / f"{digest.hexdigest()}.pose")


def run_job(job: Job) -> None:
    data = _extract(job.clip, job.parts)
    with blame(job.destination):
        job.destination.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(job.destination, data)


def run_jobs(jobs: Sequence[Job]) -> Iterator[SlrError | None]:
    """Yield each job's error, or None, as it ends. One that fails does not stop the rest."""
    joblib = extras.load("joblib")
    quick = len(jobs) < MIN_PHOTOS_FOR_WORKERS and all(_is_photo(job.clip) for job in jobs)
    workers = 1 if quick else min(len(jobs), joblib.cpu_count())
    tasks = map(joblib.delayed(_attempt), jobs)
    yield from joblib.Parallel(workers, return_as="generator_unordered")(tasks)


def _is_photo(clip: Clip) -> bool:
    return not clip.path.is_dir() and kind_of(clip) is Kind.PHOTO


def _attempt(job: Job) -> SlrError | None:
    try:
        with blame(job.clip.path):
            run_job(job)
    except MissingLibraryError:
        raise
    except SlrError as error:
        return error
    return None


def _extract(clip: Clip, parts: Parts) -> bytes:
    still = _is_photo(clip)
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
    return pose.encode_pose(
        {name: np.stack([row[name] for row in rows]) for name in rows[0]}, fps, size
    )
