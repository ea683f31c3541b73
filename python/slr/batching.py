"""Groups clips of similar length, so that little work is spent on padding."""

from collections.abc import Sequence

MAX_BATCH_FRAMES = 32_768


def batches_by_length(
    lengths: Sequence[float], size: int, frames: int = MAX_BATCH_FRAMES
) -> list[list[int]]:
    """Return batches of indices: `size` clips each, or fewer where the clips are very long."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batches and len(batches[-1]) < min(size, frames // lengths[index]):
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches
