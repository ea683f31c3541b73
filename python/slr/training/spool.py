"""Keeps prepared clips on disk once they outgrow a share of memory."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from slr.dataset import Example
from slr.files.text import blame
from slr.media.jobs import cache_folder

BYTES_IN_MEMORY = 512 << 20
ALIGNMENT = 16


def spooled(examples: Iterable[Example]) -> list[Example]:
    """Later tensors become views of one nameless file, which the system reads as it needs."""
    kept, places, held = list[Example](), [], 0
    remaining = iter(examples)
    for example in remaining:
        kept.append(example)
        held += example.frames.nbytes if isinstance(example.frames, Tensor) else 0
        if held > BYTES_IN_MEMORY:
            break
    else:
        return kept

    folder = cache_folder("frames")
    with blame(folder), tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(ALIGNMENT))  # an empty file cannot be mapped
        for example in remaining:
            places.append((replace(example, frames=example.frames.to("meta")), file.tell()))
            file.write(example.frames.numpy().tobytes())
            file.write(bytes(-file.tell() % ALIGNMENT))
        file.flush()
        mapped = torch.from_numpy(np.memmap(file, np.uint8, "r+"))
    for example, at in places:
        like = example.frames
        frames = mapped[at : at + like.nbytes].view(like.dtype).view(like.shape)
        kept.append(replace(example, frames=frames))
    return kept
