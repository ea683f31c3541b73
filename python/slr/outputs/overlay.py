"""Writes a video again, with its skeleton and captions drawn in."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr import extras
from slr.clip import Clip, Parts
from slr.files.results import LINE_LENGTH, captions_of
from slr.media.frames import open_frames
from slr.media.landmarks import recording_blocks
from slr.outputs.pictures import skeleton_lines
from slr.recognition import Segment

COLOUR = (0, 230, 160)


def write_overlay(clip: Clip, parts: Parts, segments: Sequence[Segment], path: Path) -> None:
    """An H.264 video with no sound, at most 1,280 pixels wide."""
    av, pillow = extras.load("av"), extras.load("PIL.Image")
    captions = captions_of(segments)
    starts = [caption.start for caption in captions]
    skeletons, drawn = chain(_skeletons(clip, parts), repeat([])), -1
    with open_frames(clip) as (fps, frames), av.open(str(path.absolute()), "w", "mp4") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "veryfast"})
        for frame in frames:
            if drawn < 0:  # H.264 needs even sides
                size = tuple(side + side % 2 for side in frame.image.shape[1::-1])
                stream.codec_context.width, stream.codec_context.height = size
            picture = pillow.fromarray(frame.image).resize(size)
            for _ in range(frame.index - drawn):
                lines = next(skeletons)
            drawn, time = frame.index, frame.index / fps
            pen = extras.load("PIL.ImageDraw").Draw(picture)
            for line in lines:
                points = line * picture.size / frame.size
                pen.line(points.flatten().tolist(), COLOUR, max(2, size[1] // 200), "curve")
            if (at := bisect_right(starts, time) - 1) >= 0 and time < captions[at].end:
                _write(pen, captions[at].text, picture.size)
            encoded = av.VideoFrame.from_image(picture)
            encoded.pts, encoded.time_base = frame.index, 1 / rate
            container.mux(stream.encode(encoded))
        container.mux(stream.encode())


def _skeletons(clip: Clip, parts: Parts) -> Iterator[list[NDArray[Any]]]:
    for block in recording_blocks(clip, parts):
        yield from (skeleton_lines(block, at) for at in range(len(block.frames)))


def _write(pen: Any, text: str, size: tuple[int, int]) -> None:
    height = max(8, min(size[1] // 14, round(1.4 * size[0] / LINE_LENGTH)))
    place = {"xy": (size[0] / 2, size[1] - height), "anchor": "ms", "font": _font(height)}
    box = np.add(pen.textbbox(text=text, **place), np.array([-1, -1, 1, 1]) * height / 4)
    pen.rectangle(box.tolist(), "black")
    pen.text(text=text, fill="white", **place)


@lru_cache(maxsize=1)
def _font(height: int) -> Any:
    """Pillow's own has only Latin letters."""
    folder = Path(extras.load("matplotlib").get_data_path())
    return extras.load("PIL.ImageFont").truetype(folder / "fonts/ttf/DejaVuSans.ttf", height)
