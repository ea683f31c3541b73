"""Trains with each combination of settings, and keeps the one that validates best."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from slr import distributed
from slr.clip import Clip
from slr.dataset import Example, frames_needed, hold_out
from slr.errors import NoSignerError, SlrError
from slr.features.base import Features
from slr.media.jobs import Tracker
from slr.models.system import System
from slr.ranks import own_share, processes
from slr.recognizer import Recognizer
from slr.settings import Settings
from slr.training import building
from slr.training.checkpoints import Checkpoints
from slr.training.fitting import Fitting, Progress
from slr.training.spool import spooled

log = logging.getLogger("slr")


@dataclass(eq=False)
class Search:
    system: System
    clips: list[Clip]
    parent: Recognizer | None
    device: torch.device
    seed: int
    progress: Progress | None
    track: Tracker | None
    checkpoints: Checkpoints | None
    _read: tuple[Features, list[Example]] | None = field(default=None, init=False)
    _held: set[Clip] | None = field(default=None, init=False)

    def best_of(self, grid: list[Settings]) -> tuple[Fitting, dict[str, Any]]:
        """Return the best fitting, validated but not finished, and for a grid what was tried."""
        labels = building.labels_of(self.clips)
        plans: dict[str, tuple[Features, list[Settings]]] = {}  # so that clips are read seldom
        for settings in grid:
            features = building.choose_features(self.system, self.clips, settings, self.parent)
            building.check_network(self.system, features, labels, settings)
            plans.setdefault(repr(features), (features, []))[1].append(settings)

        varied = [name for name in grid[0] if any(each[name] != grid[0][name] for each in grid)]
        best, tried = None, list[dict[str, Any]]()
        for features, settings in ((own, each) for own, some in plans.values() for each in some):
            choice = {name: settings[name] for name in varied}
            if varied:
                log.info("Trying %s (%d of %d)", _spelt(choice), len(tried) + 1, len(grid))
            fitting = self._fitting(features, labels, settings)
            if varied and not fitting.validation:
                raise SlrError("a grid search needs validation clips, and none can be spared")
            fitting.validate()
            tried.append({"settings": choice, "validation_wer": fitting.best.wer})
            if best is None or fitting.best < best[0].best:
                best = fitting, choice
        assert best
        if not varied:
            return best[0], {}
        log.info("Chose %s: validation errors %.2f%%", _spelt(best[1]), 100 * best[0].best.wer)
        return best[0], {"search": tried, "chosen": best[1]}

    def _fitting(self, features: Features, labels: list[str], settings: Settings) -> Fitting:
        torch.manual_seed(self.seed)
        recognizer = building.untrained(self.system, features, labels, settings, self.parent)
        recognizer.network.to(self.device)
        if self._read is None or self._read[0] != features:
            _prefetch(features, self.clips, self.track)
            self._read = features, spooled(_usable_examples(recognizer, self.clips))
        examples = self._read[1]
        training = [example for example in examples if example.clip.split != "val"]
        if not training:
            raise SlrError("none of the training clips can be used")
        if not (self.parent and features is self.parent.features):
            recognizer.features = features.fitted([example.frames for example in training])

        marked = len(training) < len(examples)
        is_first = self._held is None
        if self._held is None:  # chosen once, so that all settings meet the same clips
            held = set(examples) - set(training) or hold_out(training, self.seed)[1]
            self._held = {example.clip for example in held}
        training = [example for example in examples if example.clip not in self._held]
        validation = [example for example in examples if example.clip in self._held]
        if not training:  # every row is the same clip
            training, validation = validation, []
        if is_first:
            _announce(training, validation)
        schedule = building.schedule_of(self.system, settings)
        refit = schedule.refits or not marked
        from_scratch = not self.parent or self.parent.system.level != self.system.level
        return Fitting(
            recognizer,
            training,
            validation,
            schedule,
            refit,
            from_scratch,
            self.progress,
            self.checkpoints,
        )


def _prefetch(features: Features, clips: list[Clip], track: Tracker | None) -> None:
    """Each process takes its share of the files first, in case they have one cache."""
    if processes() > 1:
        own = set(own_share(sorted({clip.path for clip in clips})))
        features.prefetch([clip for clip in clips if clip.path in own], track)
        distributed.wait_for_all()
    features.prefetch(clips, track)


def _spelt(settings: Settings) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def _usable_examples(recognizer: Recognizer, clips: list[Clip]) -> Iterator[Example]:
    log.info("Reading %d clips", len(clips))
    for clip in clips:
        try:
            frames = recognizer.prepare(clip)
        except NoSignerError as error:
            log.warning("%s; left out", error)
            continue
        if recognizer.output_length(frames) < frames_needed(clip.glosses):
            log.warning("%s: too short for its %d glosses; left out", clip, len(clip.glosses))
        else:
            yield Example(clip, frames)


def signers_of(examples: list[Example]) -> set[str]:
    return {example.clip.signer for example in examples if example.clip.signer is not None}


def _announce(training: list[Example], validation: list[Example]) -> None:
    if not validation:
        log.warning("too few clips to spare any for validation; keeping the last epoch's weights")
        return
    own = signers_of(validation)
    unseen = own and own.isdisjoint(signers_of(training))
    whose = (
        f"of signers {', '.join(sorted(own))}" if unseen else "whose signers may be in both sets"
    )
    log.info("Training on %d clips; validating on %d %s", len(training), len(validation), whose)
