"""Reads a file of any length, a block at a time."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from slr.clip import Clip, Recording
from slr.errors import NoSignerError
from slr.features.base import LandmarkFeatures
from slr.features.video import VideoFeatures
from slr.files.text import blame
from slr.media.crops import HeldVideo
from slr.media.jobs import Tracker
from slr.media.landmarks import recording_blocks
from slr.recognition import Recognition
from slr.streaming.activity import LONGEST_PART
from slr.streaming.readers import Block, PauseReader, reader_of

if TYPE_CHECKING:
    from slr.recognizer import Recognizer


def read_file(
    recognizer: Recognizer, clip: Clip, beam_size: int, track: Tracker | None
) -> Recognition | None:
    """None if the clip is best read whole, as it would be in training: short, with no pause."""
    features = recognizer.features
    if isinstance(features, VideoFeatures):
        blocks: Iterator[Block] = (
            row[None] for row in features.cutting.rows(clip, any_length=True)
        )
    elif isinstance(features, LandmarkFeatures):
        blocks = recording_blocks(clip, features.parts, track)
    else:
        return None

    with blame(clip):
        opening, frames = list[Any](), 0
        for block in blocks:
            fps = block.fps if isinstance(block, Recording) else features.frame_rate
            opening.append(block)
            frames += len(block.frames if isinstance(block, Recording) else block)
            if frames > LONGEST_PART * fps:
                break
        else:
            if not _has_pause(reader_of(recognizer, fps, clip.start, beam_size), opening):
                if isinstance(features, LandmarkFeatures):
                    return None
                return recognizer.read(HeldVideo(np.concatenate(opening)), clip.start, beam_size)

        reader, segments, seen = reader_of(recognizer, fps, clip.start, beam_size), [], False
        for block in chain(opening, blocks):
            segments += reader.push(block)
            seen = seen or not isinstance(block, Recording) or bool(np.isfinite(block.frames).any())
        if not seen:
            raise NoSignerError("no signer found")
        return Recognition(segments + reader.finish())


def _has_pause(reader: object, blocks: list[Block]) -> bool:
    if not isinstance(reader, PauseReader):
        return False
    return len([part for block in blocks for part in reader.parts(block)] + reader.last_part()) > 1
