"""Lists the clips of data sets as downloaded: class folders, WLASL, PHOENIX, Sign MNIST."""

import json
import logging
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from slr.clip import Clip
from slr.errors import SlrError
from slr.files.kinds import Kind, kind_of_file
from slr.files.text import blame, parse_glosses, read_text

log = logging.getLogger("slr")

PHOENIX_FPS = 25.0
MNIST_SIDE = 28


def class_folder_clips(root: Path, *, photos_are_clips: bool) -> Iterator[Clip]:
    """Below a class folder, a folder of images is one clip's frames unless `photos_are_clips`."""
    if (root / "manifest.csv").exists():
        # Its subfolders are more likely signers than classes, and would be learnt as labels.
        raise SlrError(f"this folder has a manifest; give {root / 'manifest.csv'} instead")
    paths = dict.fromkeys(media_under(root, "*/**/*", photos_are_clips=photos_are_clips, depth=2))
    for path in paths:
        yield Clip(path, parse_glosses(path.relative_to(root).parts[0]))


def media_under(root: Path, pattern: str, *, photos_are_clips: bool, depth: int) -> Iterator[Path]:
    """Each readable file, or for frames more than `depth` below the root, their folder."""
    for path in sorted(root.glob(pattern)):
        parts, kind = path.relative_to(root).parts, kind_of_file(path)
        if kind is None or any(part.startswith(".") or part == "__MACOSX" for part in parts):
            continue
        if kind is Kind.OPENPOSE and not path.stem.endswith("keypoints"):
            continue
        is_frame = kind is Kind.OPENPOSE or (kind is Kind.PHOTO and not photos_are_clips)
        yield path.parent if is_frame and len(parts) > depth else path


def wlasl_clips(index: Path) -> Iterator[Clip]:
    """Videos are `videos/<id>.mp4`, beside the index or one folder up, already cut to the sign."""
    try:
        entries = list(_wlasl_entries(index, json.loads(read_text(index))))
    except ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError:
        raise SlrError("not a WLASL index; give a CSV manifest") from None
    folders = [index.parent / "videos", index.absolute().parent.parent / "videos"]
    folder = next(filter(Path.is_dir, folders), folders[0])
    clips = [Clip(folder / f"{video}.mp4", *rest) for video, *rest in entries]
    present = [clip for clip in clips if clip.path.exists()]
    if not present:
        raise SlrError(f"none of its videos is in {folder}")
    if len(present) < len(clips):
        log.warning(
            "%s: %d of its %d videos are missing", index, len(clips) - len(present), len(clips)
        )
    yield from present


def _wlasl_entries(index: Path, data: Any) -> Iterator[tuple[Any, ...]]:
    if isinstance(data, dict):  # the nslt_*.json subsets name glosses by number
        with blame("wlasl_class_list.txt"):
            lines = read_text(index.with_name("wlasl_class_list.txt")).splitlines()
        glosses = dict(line.split(maxsplit=1) for line in lines if line.strip())
        for video, entry in data.items():
            yield video, parse_glosses(glosses[str(entry["action"][0])]), None, entry["subset"]
        return
    for entry in data:
        for clip in entry["instances"]:
            yield (
                clip["video_id"],
                parse_glosses(entry["gloss"]),
                str(clip["signer_id"]),
                clip["split"],
            )


def phoenix_clip(corpus: Path, row: dict[str, str]) -> Clip:
    """A row of `annotations/manual/[PHOENIX-2014-T.]<split>.corpus.csv`."""
    split = corpus.name.lower().removesuffix(".corpus.csv").rpartition(".")[2]
    frames = corpus.absolute().parent.parent.parent / "features/fullFrame-210x260px" / split
    if "orth" in row:
        path, label, signer = frames / row["name"], row["orth"], row["speaker"]
    else:
        path, label, signer = frames / Path(row["folder"]).parent, row["annotation"], row["signer"]
    return Clip(path, parse_glosses(label), signer, fps=PHOENIX_FPS)


def sign_mnist_clip(table: Path, cells: list[str]) -> Clip:
    """A row of a letter's number from 0, then its grey pixels."""
    try:
        letter, *pixels = bytes(map(int, cells[: 1 + MNIST_SIDE**2]))
        label = string.ascii_uppercase[letter]
    except ValueError, IndexError:
        pixels = []
    if len(pixels) != MNIST_SIDE**2:
        raise SlrError(f"expected a label from 0 to 25 and {MNIST_SIDE**2} pixels from 0 to 255")
    return Clip(table, (label,), image=b"P5 %d %d 255\n" % (MNIST_SIDE, MNIST_SIDE) + bytes(pixels))
