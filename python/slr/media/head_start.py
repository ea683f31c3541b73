"""Extracts a few files in another process, while this one imports torch."""

import multiprocessing
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from slr.clip import Clip, Parts
from slr.errors import SlrError
from slr.media.jobs import Job, needs_workers, pending, run_job
from slr.media.landmarks import jobs_for


@contextmanager
def extracting_meanwhile(clips: Iterable[Clip], parts: Parts | None) -> Iterator[None]:
    """Larger batches are left to `fill_cache`, and errors wait until a clip is read."""
    jobs = pending(jobs_for(clips, parts)) if parts else []
    if not jobs or needs_workers(jobs):
        yield
        return
    worker = multiprocessing.get_context("spawn").Process(target=_run, args=(jobs,), daemon=True)
    worker.start()
    yield
    worker.join()


def _run(jobs: list[Job]) -> None:
    with suppress(KeyboardInterrupt):
        for job in jobs:
            with suppress(SlrError, OSError):
                run_job(job)
