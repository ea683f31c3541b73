"""Reads the Pointing'04 head pose database, as downloaded."""

import re
from pathlib import Path
from typing import NamedTuple

from slr.errors import SlrError
from slr.files.text import blame, parse_number, read_text

# The person, then the series and a running number, then the pitch and the yaw.
NAME = re.compile(r"person(?:ne)?(\d\d)\d{3}([+-]\d+)([+-]\d+)\.jpg", re.IGNORECASE)


class Portrait(NamedTuple):
    path: Path
    person: int
    pitch: int
    yaw: int
    box: tuple[float, ...]
    """The face's centre, width and height."""


def list_portraits(folder: Path) -> list[Portrait]:
    """`Front` is left out: it repeats the frontal poses."""
    portraits = [
        Portrait(path, int(named[1]), int(named[2]), int(named[3]), _box(path.with_suffix(".txt")))
        for path in sorted(folder.glob("person*/*", case_sensitive=False))
        if (named := NAME.fullmatch(path.name))
    ]
    if not portraits:
        raise SlrError(f"{folder}: holds no photos named as Person01/person01100-90+0.jpg")
    return portraits


def _box(path: Path) -> tuple[float, ...]:
    with blame(path):
        box = tuple(parse_number("the box", word) for word in read_text(path).split()[-4:])
        if len(box) < 4 or not all(0 < value < 1e5 for value in box):
            raise SlrError("must end with the face's centre, width and height")
    return box
