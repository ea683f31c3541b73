"""Square pictures cut from a clip's colour and depth frames."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slr import extras
from slr.clip import Clip
from slr.errors import SlrError
from slr.files.text import blame
from slr.media.frames import Frame, Image, open_frames
from slr.media.landmarks import check_duration

NEAREST_SHARE = 0.05  # of the readings; the nearest few can be noise
LUMA = np.array([0.299, 0.587, 0.114])


class Square(NamedTuple):
    """A part of a frame, in its pixels before any shrinking."""

    x: float
    y: float
    half: float


def sample_index(number: int, fps: float, rate: float) -> int:
    return int(number * fps / rate + 1e-6)


def sampled_frames(
    clip: Clip, rate: float, *, depth: bool = False, seek: bool = False, any_length: bool = False
) -> Iterator[tuple[int, Frame]]:
    """Yield `rate` frames a second of the clip, each with its index in the clip's landmarks."""
    with open_frames(clip, depth=depth, seek=seek) as (fps, frames):
        first = round(clip.start * fps)
        end = math.inf if clip.end is None else round(clip.end * fps)
        shown, ahead, taken = None, next(frames, None), 0
        while (index := first + sample_index(taken, fps, rate)) < end:
            while ahead and ahead.index <= index:
                shown, ahead = ahead, next(frames, None)
            if not shown or (not ahead and shown.index < index):
                break
            if not any_length:
                check_duration(taken / rate)
            yield index - first, shown
            taken += 1
    if not taken:
        raise SlrError("has no frames to read between its start and end")


def read_pictures(
    clip: Clip,
    rate: float,
    side: int,
    square_at: Callable[[int, Frame], Square | None],
    *,
    reach: float | None = None,
) -> Iterator[Image]:
    """Yield (side, side, 3) pictures of a square, or of the whole frame if there is none.

    With `reach`, a fourth channel is depth: 255 at the nearest surface, falling to 0 at so many
    millimetres behind it, and 0 where there is no reading.
    """
    depths = _depth_frames(clip, rate) if reach else None
    for index, frame in sampled_frames(clip, rate):
        square = square_at(index, frame)
        picture = cut(frame.image, frame.size, square, side)
        if depths and reach:
            depth = cut(next(depths).image.astype(np.float32), frame.size, square, side)
            picture = np.dstack([picture, _nearness(depth, reach)])
        yield picture


def _depth_frames(clip: Clip, rate: float) -> Iterator[Frame]:
    if clip.depth is None:
        raise SlrError("has no depth, which the model reads; give its depth column, or --depth")
    with blame(clip.depth):
        for _, frame in sampled_frames(replace(clip, path=clip.depth, image=b""), rate, depth=True):
            yield frame
        yield frame  # two cameras seldom stop at the same moment
        raise SlrError("is shorter than its colour frames")


def cut(image: NDArray[Any], size: tuple[int, int], square: Square | None, side: int) -> Any:
    pillow = extras.load("PIL.Image")
    picture = pillow.fromarray(image)
    if square:
        x, y, half = square.x, square.y, min(square.half, max(size))
        corners = np.array([[x - half, y - half], [x + half, y + half]]) * picture.size / size
        picture = picture.crop((*np.floor(corners[0]), *np.floor(corners[1]) + 1))
    # Blending depths would invent surfaces between a hand and the wall.
    blending = pillow.Resampling.BILINEAR if image.ndim == 3 else pillow.Resampling.NEAREST
    return np.asarray(picture.resize((side, side), blending))


def grey(pictures: Image) -> Image:
    return np.asarray((pictures @ LUMA).round(), np.uint8)


def _nearness(depth: NDArray[np.float32], reach: float) -> Image:
    known = depth > 0
    nearest = np.quantile(depth[known], NEAREST_SHARE) if known.any() else 0
    return np.asarray(np.clip(1 - (depth - nearest) / reach, 0, 1) * known * 255, np.uint8)
