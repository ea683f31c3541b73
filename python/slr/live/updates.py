"""What the page is told about each frame."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from numpy.typing import ArrayLike

from slr.clip import Recording
from slr.outputs.pictures import skeleton_lines
from slr.recognition import Segment

type Update = dict[str, Any]


def update_of(
    segments: Sequence[Segment],
    seen: Recording | None = None,
    size: ArrayLike = 1,
    corner: ArrayLike = 0,
    *,
    waiting: bool = False,
) -> Update:
    """Lines are in fractions of the picture, which has this size and top left corner."""
    lines = skeleton_lines(seen, 0) if seen and seen.has_hands else []
    return {
        "lines": [((line - corner) / size).round(4).tolist() for line in lines],
        "signs": list(map(asdict, segments)),
        "waiting": waiting,
    }
