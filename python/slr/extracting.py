"""`slr extract`: writes a .pose file for each photo, video and folder of frames."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from slr.clip import Clip, Parts
from slr.defaults import DEFAULT_FPS
from slr.errors import SlrError
from slr.files.kinds import MEDIA, Kind, kind_of, kind_of_file
from slr.files.layouts import media_under
from slr.files.manifest import list_clips
from slr.files.text import blame
from slr.media.extraction import pose_job
from slr.media.jobs import Job, Tracker, run_jobs
from slr.scoring import PathLike


@dataclass(frozen=True)
class Extraction:
    written: int
    kept: int
    """Files that an earlier run had written."""
    errors: list[str]


def extract(
    sources: Iterable[PathLike] | PathLike,
    output: PathLike,
    *,
    parts: str = "body",
    frames: bool = False,
    fps: float = DEFAULT_FPS,
    overwrite: bool = False,
    shard: str = "1/1",
    track: Tracker | None = None,
) -> Extraction:
    """Write landmarks under `output`, at each file's place below its folder or manifest.

    `parts` is "hands", "torso", "body" or "face", each with those before it. With `frames`, a
    folder of images is one clip at `fps`; otherwise each image is a photo. `shard` "2/8" takes the
    second of eight shares of the files.
    """
    wanted = Parts.named(parts)
    named = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard)
    if not named or not 1 <= int(named[1]) <= int(named[2]):
        raise SlrError(f"the shard is {shard!r}; write it as 2/8, counting from 1")
    jobs: dict[Path, Job] = {}
    errors = []
    for source in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources):
        for clip, name in _named_clips(source, frames, fps):
            try:
                with blame(clip.path):
                    if kind_of(clip) not in MEDIA or clip.image:
                        raise SlrError("not a photo, a video or a folder of frames")
            except SlrError as error:
                errors.append(str(error))
                continue
            job = pose_job(
                clip,
                wanted,
                Path(output, name.parent, f"{name.name if clip.path.is_dir() else name.stem}.pose"),
            )
            other = jobs.setdefault(job.destination, job).clip.path
            if other.resolve() != clip.path.resolve():
                raise SlrError(
                    f"{other} and {clip.path} would both be written to {job.destination}"
                )
    if not jobs and not errors:
        raise SlrError("found no photos or videos")

    own = [jobs[name] for name in sorted(jobs)[int(named[1]) - 1 :: int(named[2])]]
    pending = [job for job in own if overwrite or not job.destination.exists()]
    outcomes = run_jobs(pending) if pending else iter([])
    failures = [
        str(error) for error in (track(outcomes, len(pending)) if track else outcomes) if error
    ]
    return Extraction(len(pending) - len(failures), len(own) - len(pending), errors + failures)


def _named_clips(source: Path, frames: bool, fps: float) -> Iterator[tuple[Clip, Path]]:
    if source.is_dir():
        found = media_under(source, "**/*", photos_are_clips=not frames, depth=0)
        media = [
            p
            for p in dict.fromkeys(found)
            if p.is_dir() or kind_of_file(p) in (Kind.PHOTO, Kind.VIDEO)
        ]
        clips, root = [Clip(path, fps=fps) for path in media], source
    elif source.suffix.lower() in (".csv", ".tsv", ".json"):
        clips, root = list_clips(source), source.parent
    else:
        clips, root = [Clip(source)], source.parent
    for clip in clips:
        inside = (
            clip.path != root
            and clip.path.is_relative_to(root)
            and ".." not in clip.path.relative_to(root).parts
        )
        yield clip, clip.path.relative_to(root) if inside else _outside_name(clip.path)


def _outside_name(path: Path) -> Path:
    """PHOENIX-2014 keeps every clip's frames in a folder named 1."""
    path = path.resolve()
    return Path(path.parent.name if path.name == "1" else path.name)
