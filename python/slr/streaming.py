"""Spells from frames as they arrive."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slr.errors import SlrError
from slr.features.video import VideoFeatures
from slr.media.frames import Frame, Image
from slr.media.pictures import sample_index

if TYPE_CHECKING:
    from slr.recognizer import Recognizer


def scored_windows(
    recognizer: Recognizer, images: Iterable[Image], fps: float
) -> Iterator[tuple[int, Tensor]]:
    """Yield each window's end and probabilities. Only that window's pictures are held."""
    features, windows = recognizer.features, recognizer.network.windows
    assert isinstance(features, VideoFeatures) and windows
    rows: Iterator[NDArray[Any]] = features.cutting.rows(_sampled(images, fps, features.rate))
    for end, pictures in windows.over(row["picture"] for row in rows):
        video = torch.from_numpy(np.stack(pictures)).movedim(-1, 1)
        yield end, recognizer.score(video[None], torch.tensor([len(video)]))[0][0].exp()


def _sampled(images: Iterable[Image], fps: float, rate: float) -> Iterator[Frame]:
    taken = 0
    for index, image in enumerate(map(np.asarray, images)):
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise SlrError(
                f"frame {index} is {image.dtype} {image.shape}; give (height, width, 3) RGB bytes"
            )
        while sample_index(taken, fps, rate) <= index:
            yield Frame(image, (image.shape[1], image.shape[0]), index)
            taken += 1
