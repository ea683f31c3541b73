"""Each system at its default sizes, on SLR_DATA. video_rates.py times those of raw video."""

import os
import timeit
from dataclasses import replace
from pathlib import Path

import pytest

from slr.files.manifest import list_clips
from slr.training import train_on

PHOTOS, VIDEOS = "asl-7users", "arsl10-videos"
SYSTEMS = {
    "handshape": ("letters", PHOTOS),
    "speller": ("letters", PHOTOS),
    "sconv": ("letters", PHOTOS),
    "svgg": ("letters", PHOTOS),
    "rgbd-convnet": ("letters", "pugeault-asl-userA"),
    "pooled-conv-lstm": ("words", VIDEOS),
    "mcsign": ("words", VIDEOS),
    "hmm": ("words", VIDEOS),
    "conv-lstm": ("sentences", "copycat"),
    "mcsign-c": ("sentences", "copycat"),
}
CLIPS = 32


@pytest.mark.parametrize("name", SYSTEMS)
def test_system(say, name):
    if "SLR_DATA" not in os.environ:
        pytest.skip("needs the public data sets")
    level, data = SYSTEMS[name]
    everything = list_clips(Path(os.environ["SLR_DATA"], data, "manifest.csv"), level)
    clips = [replace(clip, split="train") for clip in everything[:: len(everything) // CLIPS]]
    clips[CLIPS:] = [replace(clips[0], split="val")]
    epochs, settings = [], {"pretrained": False} if name == "svgg" else {}
    model = train_on(level, clips, model=name, epochs=3, settings=settings, progress=epochs.append)
    path, depth = clips[0].path, clips[0].depth
    reading = min(timeit.repeat(lambda: model.recognize(path, depth=depth), number=1, repeat=3))
    training = min(epoch.seconds for epoch in epochs) / CLIPS
    say(f"{name}: {training * 1e3:.1f} ms a clip in an epoch, {reading * 1e3:.1f} ms to recognize")
