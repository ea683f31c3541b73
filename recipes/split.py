"""Write a copy of a manifest with a split column: by signer, or by time within each label.

python recipes/split.py manifest.csv split.csv --test user_6 --test user_7
python recipes/split.py manifest.csv split.csv --by-time
"""

import csv
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import slr
from slr.clip import Clip
from slr.files.manifest import COLUMNS, list_clips

# Where each part of a recording ends.
TIME_SPLITS = ((0.57, "train"), (0.72, "val"), (1.0, "test"))


def write_manifest(manifest: Path, clips: Iterable[Clip]) -> None:
    with manifest.open("w", encoding="utf-8", newline="") as file:
        rows = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        rows.writeheader()
        for clip in clips:
            paths = {"path": clip.path.resolve(), "depth": clip.depth and clip.depth.resolve()}
            rows.writerow(vars(clip) | paths | {"label": " ".join(clip.glosses)})


def named_signers(clips: list[Clip], wanted: list[str]) -> list[str]:
    signers = sorted({clip.signer for clip in clips if clip.signer})
    if not signers or not set(wanted) <= set(signers):
        raise slr.SlrError(f"the manifest's signers are: {', '.join(signers) or 'not named'}")
    return wanted or signers


def by_time(clips: list[Clip]) -> Iterator[Clip]:
    """Neighbouring frames are nearly the same picture, so a random split would test on training."""
    recordings = defaultdict(list)
    for clip in clips:
        recordings[clip.signer, clip.glosses].append(clip)
    for own in recordings.values():
        for at, clip in enumerate(own):
            share = (at + 0.5) / len(own)
            yield replace(clip, split=next(name for end, name in TIME_SPLITS if share < end))


def main(
    manifest: Path,
    output: Path,
    test: Annotated[list[str] | None, typer.Option(help="A test signer; repeatable.")] = None,
    timed: Annotated[bool, typer.Option("--by-time", help="Rows are in order of time.")] = False,
) -> None:
    clips = list_clips(manifest)
    if timed == bool(test):
        raise slr.SlrError("give either --test or --by-time")
    if output.exists():
        raise slr.SlrError(f"{output}: already exists")
    if test:
        named_signers(clips, test)
        clips = [replace(clip, split="test" if clip.signer in test else "train") for clip in clips]
    write_manifest(output, by_time(clips) if timed else clips)


if __name__ == "__main__":
    try:
        typer.run(main)
    except slr.SlrError as error:
        sys.exit(f"error: {error}")
