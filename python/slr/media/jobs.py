"""Turns clips into files, on every core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from slr import extras
from slr.clip import Clip
from slr.errors import MissingLibraryError, SlrError
from slr.files.atomic import write_atomically
from slr.files.kinds import Kind, kind_of
from slr.files.text import blame

# A worker takes about as long to start as this many photos take to read.
MIN_PHOTOS_FOR_WORKERS = 40

# Wraps so many steps of work, to show progress.
Tracker = Callable[[Iterable[Any], int], Iterable[Any]]


class Job(NamedTuple):
    clip: Clip
    content: Callable[[Clip], Iterable[bytes]]
    destination: Path


def cache_folder(name: str) -> Path:
    folder: Path = extras.load("platformdirs").user_cache_path("slr-ext") / name
    with blame(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def stamp_of(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def run_job(job: Job) -> None:
    pieces = iter(job.content(job.clip))
    first = next(pieces)  # so that a file that cannot be read leaves no folder
    with blame(job.destination):
        job.destination.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(job.destination, first, pieces)


def run_jobs(jobs: Sequence[Job]) -> Iterator[SlrError | None]:
    """Yield each job's error, or None, as it ends. One that fails does not stop the rest."""
    joblib = extras.load("joblib")
    workers = min(len(jobs), joblib.cpu_count()) if needs_workers(jobs) else 1
    tasks = map(joblib.delayed(_attempt), jobs)
    yield from joblib.Parallel(workers, return_as="generator_unordered")(tasks)


def needs_workers(jobs: Sequence[Job]) -> bool:
    few_photos = len(jobs) < MIN_PHOTOS_FOR_WORKERS and all(is_photo(job.clip) for job in jobs)
    return len(jobs) > 1 and not few_photos


def pending(jobs: Iterable[Job]) -> list[Job]:
    """One for each file that is not there yet."""
    return [*{job.destination: job for job in jobs if not job.destination.exists()}.values()]


def run_for_cache(jobs: Iterable[Job], track: Tracker | None) -> None:
    """Errors wait until a clip is read."""
    if jobs := pending(jobs):
        outcomes = run_jobs(jobs)
        deque(track(outcomes, len(jobs)) if track else outcomes, maxlen=0)


def is_photo(clip: Clip) -> bool:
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
