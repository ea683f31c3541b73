"""Frames a second of the raw-video systems, at their default sizes or as saved models.

python bench/video_rates.py a.mp4 b.mp4 [--model FOLDER]...
"""

import time
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import Annotated
from unittest.mock import patch

import typer

import slr
from slr.clip import Clip
from slr.descent import Schedule, descend
from slr.media.frames import open_frames
from slr.models import find_system, mobilenet3d
from slr.models.system import Step
from slr.training import building
from slr_ext import reference

SYSTEMS = [
    ("words", "rsign"),
    ("words", "mobilenet3d"),
    ("letters", "mobilenet3d"),
    ("sentences", "rsign-c"),
    ("sentences", "mnm"),
]
LABELS = list("ABCDEFGHIJ")
ROUNDS = 2


def seconds_of(run):
    """The median, after one run to warm up."""
    times = []
    for _ in range(1 + ROUNDS):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return median(times[1:])


def untrained(level, name):
    system, settings = find_system(level, name), {"pretrained": False}
    features = building.choose_features(system, [], settings, None)
    return building.untrained(system, features, LABELS, settings, None)


def rates(recognizer, videos, frames):
    """Of the videos' frames from file to text; then of the network's, in training steps."""
    system, features, network = recognizer.system, recognizer.features, recognizer.network
    reading = frames / seconds_of(lambda: [recognizer.recognize(video) for video in videos])
    prepared = [recognizer.prepare(Clip(video)) for video in videos]
    clips = [prepared[at % len(videos)] for at in range(system.schedule.batch_size)]
    step, seen = Step(clips, [[1]] * len(clips), recognizer.labels, early=False), []
    hook = network.register_forward_pre_hook(lambda _, inputs: seen.append(int(inputs[1].sum())))
    schedule = Schedule(1 + ROUNDS, len(clips), 1e-9, 0)
    epochs = descend(
        network, schedule, lambda: [step], lambda s, _: system.loss(network, features, s)
    )
    next(epochs)
    started = time.perf_counter()
    list(epochs)
    hook.remove()
    return reading, sum(seen[1:]) / (time.perf_counter() - started)


def main(videos: list[Path], model: Annotated[list[Path] | None, typer.Option()] = None):
    frames = 0
    for video in videos:
        with open_frames(Clip(video)) as (_, found):
            frames += sum(1 for _ in found)
    saved = (slr.Recognizer.load(folder, device="cpu") for folder in model or [])
    for recognizer in saved if model else (untrained(*names) for names in SYSTEMS):
        system = recognizer.system
        convolutions = {"": nullcontext()}
        if system.name == "mobilenet3d":
            plain = patch.object(mobilenet3d, "depthwise_conv3d", reference.depthwise_conv3d)
            convolutions[", with F.conv3d"] = plain
        for how, context in convolutions.items():
            with context:
                reading, training = rates(recognizer, videos, frames)
            name = f"{system.name} ({system.level}){how}"
            print(f"{name:<40}file to text {reading:6.1f}   training {training:6.1f}", flush=True)
    estimator = slr.HeadPose.load(device="cpu")
    seconds = seconds_of(lambda: [estimator.estimate(video) for video in videos])
    print(f"{'head pose':<40}file to pose {frames / seconds:6.1f}")


if __name__ == "__main__":
    typer.run(main)
