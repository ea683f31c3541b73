"""Reads a clip's frames from its landmark file."""

from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr.clip import Clip, Recording
from slr.errors import SlrError

MAX_SECONDS = 600
MAX_FEATURES = 8192
MAX_VALUES = 50_000_000
MAX_MAGNITUDE = 1e15
HAND_SHAPES = ((2, 21, 2), (2, 21, 3))


def read_recording(clip: Clip) -> Recording:
    stored = _open_npy(clip.path)
    duration = len(stored) / clip.fps
    end = duration if clip.end is None else min(clip.end, duration)
    stored = stored[round(min(clip.start, duration) * clip.fps) : round(end * clip.fps)]
    if len(stored) == 0:
        raise SlrError(f"has no frames to read; the file lasts {duration:g} s")
    if len(stored) > MAX_SECONDS * clip.fps:
        raise SlrError(f"lasts {len(stored) / clip.fps:g} s; the limit is {MAX_SECONDS} s a clip")
    if stored.size > MAX_VALUES:
        raise SlrError(f"holds {stored.size:,} numbers; the limit is {MAX_VALUES:,} a clip")

    frames = np.array(stored[..., :2] if stored.ndim == 4 else stored, dtype=np.float64)
    frames[np.isinf(frames)] = np.nan
    if (np.abs(frames) > MAX_MAGNITUDE).any():
        raise SlrError(f"holds numbers above {MAX_MAGNITUDE:g}; mark missing values with NaN")
    if frames.ndim == 4:
        frames[..., 0] *= clip.aspect
    return Recording(frames, clip.fps)


def _open_npy(path: Path) -> NDArray[Any]:
    """Map the file, so that only the clip's frames are read. Mapping never unpickles."""
    if path.suffix.lower() != ".npy":
        raise SlrError("not a landmark file; only .npy files are read")
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError):
        raise SlrError("not a complete .npy array of numbers") from None
    if array.dtype.kind not in "fiu":
        raise SlrError(f"holds {array.dtype} values, not real numbers")
    if array.shape[1:] not in HAND_SHAPES and (array.ndim != 2 or array.shape[1] == 0):
        raise SlrError(
            f"has shape {array.shape}; expected (frames, 2, 21, 2 or 3) or (frames, features)"
        )
    if array.ndim == 2 and array.shape[1] > MAX_FEATURES:
        raise SlrError(f"has {array.shape[1]} features a frame; the limit is {MAX_FEATURES}")
    return array
