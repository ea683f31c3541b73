"""Time an epoch of `mcsign-c` with each cell. They take turns on every batch, so drift cancels.

python recipes/mcsign_cells.py copycat.csv
"""

import time
from collections import Counter
from pathlib import Path

import torch
import typer

from slr.batching import batches_by_length
from slr.features.cues import CueFeatures
from slr.files.manifest import list_clips
from slr.models.mcsign import SENTENCES, McSignC
from slr.models.system import Step

CELLS = ("lstm", "lstm1", "lstm3", "lstm6")


def main(manifest: Path, step: int = 6, channels: tuple[int, int, int] = (32, 32, 32)) -> None:
    clips = [clip for clip in list_clips(manifest) if clip.split != "test"]
    labels = sorted({gloss for clip in clips for gloss in clip.glosses})
    features = CueFeatures(location=False, step=step)
    frames = [features.read(clip) for clip in clips]
    targets = [[labels.index(gloss) + 1 for gloss in clip.glosses] for clip in clips]
    sizes = {"channels": channels, "location": False}
    networks = {cell: McSignC(features.size, len(labels) + 1, cell=cell, **sizes) for cell in CELLS}

    seconds: Counter[str] = Counter()
    batches = batches_by_length(list(map(len, frames)), SENTENCES.schedule.batch_size)
    for turn, batch in enumerate(batches):
        own = Step([frames[at] for at in batch], [targets[at] for at in batch], labels, False)
        # The first to meet a batch pays for its memory, so each is first in turn.
        for cell in (CELLS * 2)[turn % len(CELLS) :][: len(CELLS)]:
            torch.manual_seed(turn)
            started = time.perf_counter()
            SENTENCES.loss(networks[cell], features, own).backward()
            seconds[cell] += time.perf_counter() - started
    for cell in CELLS:
        print(f"{cell:<6}{seconds[cell]:6.1f} s")


if __name__ == "__main__":
    typer.run(main)
