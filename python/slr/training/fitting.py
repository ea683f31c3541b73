"""The two stages of all training: against a validation set, then on all clips."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from slr import distributed
from slr.batching import batches_by_length
from slr.dataset import Example
from slr.descent import Schedule, descend, optimizer_of, random_batches, trainable
from slr.evaluation import judge
from slr.features.timing import symmetric_noise
from slr.models.system import Step
from slr.ranks import own_share, processes
from slr.recognizer import Recognizer
from slr.scoring import summarise
from slr.training.checkpoints import Checkpoint, Checkpoints, Weights

log = logging.getLogger("slr")

ALIGNMENT_SHARE = 0.2
LENGTH_JITTER = 0.15


@dataclass(frozen=True)
class Epoch:
    number: int
    total: int
    loss: float
    validation_wer: float | None
    seconds: float


Progress = Callable[[Epoch], None]


class Result(NamedTuple):
    wer: float = math.inf
    loss: float = math.inf
    """Breaks ties."""


@dataclass(eq=False)
class Fitting:
    """With `refit`, `validate` takes a third of the epochs, and `finish` continues from its best
    weights on both sets: with few signers, a model that never learns from one is clearly worse.
    """

    recognizer: Recognizer
    training: list[Example]
    validation: list[Example]
    schedule: Schedule
    refit: bool
    from_scratch: bool
    progress: Progress | None
    checkpoints: Checkpoints | None
    best: Result = field(default_factory=Result)

    def __post_init__(self) -> None:
        schedule = self.schedule
        steps = math.ceil(len(self.training) / schedule.batch_size / processes())
        labels = len(self.recognizer.labels)
        least_steps = max(schedule.least_steps, schedule.steps_per_label * labels)
        self._by_gradient = bool(trainable(self.recognizer.network))
        total = max(schedule.epochs, math.ceil(least_steps / steps))
        self._total = total if self._by_gradient else 1 + (self.refit and bool(self.validation))
        self._refit_epochs = self._total * 2 // 3 if self.refit and self.validation else 0
        self._epochs: list[Epoch] = []
        self._best_epoch: int | None = None
        self._best_weights: Weights = {}

    def validate(self) -> None:
        """Learn from the training set, and keep the weights that validate best."""
        network = self.recognizer.network
        for loss, started in self._run(self.training, self._total - self._refit_epochs, first=True):
            result = _validate(self.recognizer, self.validation) if self.validation else None
            self._record(loss, result.wer if result else None, started)
            if result and result < self.best:
                self.best, self._best_epoch = result, len(self._epochs)
                self._best_weights = deepcopy(network.state_dict())
        if self._best_weights:
            network.load_state_dict(self._best_weights)
            self._best_weights = {}
            log.info(
                "Keeping epoch %d: validation errors %.2f%%", self._best_epoch, 100 * self.best.wer
            )

    def finish(self) -> dict[str, Any]:
        """Learn from both sets, if that is to be done, and return the history."""
        if self._refit_epochs:
            everything = self.training + self.validation
            log.info("Continuing from it on all %d clips", len(everything))
            for loss, started in self._run(everything, self._refit_epochs, first=False):
                self._record(loss, None, started)
        return {
            "best_epoch": self._best_epoch,
            "loss": [epoch.loss for epoch in self._epochs],
            "validation_wer": [epoch.validation_wer for epoch in self._epochs],
        }

    def _run(
        self, examples: list[Example], epochs: int, *, first: bool
    ) -> Iterator[tuple[float, float]]:
        """Yield each epoch's loss and starting time. Estimating counts as one epoch."""
        recognizer, token_of = self.recognizer, self.recognizer.token_of
        system, network, features = recognizer.system, recognizer.network, recognizer.features
        examples = [e for e in examples if token_of.keys() >= set(e.clip.glosses)]

        def step_of(batch: list[Example], early: bool) -> Step:
            targets = [[token_of[gloss] for gloss in example.clip.glosses] for example in batch]
            return Step([example.frames for example in batch], targets, recognizer.labels, early)

        def loss_of(batch: list[Example], done: float) -> Tensor:
            early = first and self.from_scratch and done < ALIGNMENT_SHARE
            return system.loss(network, features, step_of(batch, early))

        def batches() -> list[list[Example]]:
            return _shuffled_batches(
                examples, self.schedule.batch_size, system.level == "sentences"
            )

        started = time.perf_counter()
        if not self._by_gradient:
            yield network.estimate(features, step_of(examples, first), self.schedule), started
            return
        if first:
            network.estimate(features, step_of(examples, first), self.schedule)
        optimizer = optimizer_of(network, self.schedule)
        checkpoint = self.checkpoints.next(network, optimizer) if self.checkpoints else None
        done = self._restore(checkpoint) if checkpoint else 0
        schedule = replace(self.schedule, epochs=epochs)
        for loss in descend(network, schedule, batches, loss_of, optimizer, done):
            yield loss, started
            done += 1
            if checkpoint:
                notes = list(map(vars, self._epochs)), self.best, self._best_epoch
                checkpoint.save_if_due(done, notes, self._best_weights)
            started = time.perf_counter()

    def _restore(self, checkpoint: Checkpoint) -> int:
        """Return how many epochs of its run are done."""
        if not (saved := checkpoint.restore()):
            return 0
        done, (epochs, best, self._best_epoch), self._best_weights = saved
        self._epochs, self.best = [Epoch(**epoch) for epoch in epochs], Result(*best)
        log.info("Resuming after epoch %d", len(epochs))
        return done

    def _record(self, loss: float, wer: float | None, started: float) -> None:
        seconds = time.perf_counter() - started
        self._epochs.append(Epoch(len(self._epochs) + 1, self._total, loss, wer, seconds))
        if self.progress:
            self.progress(self._epochs[-1])


def _validate(recognizer: Recognizer, examples: list[Example]) -> Result:
    outcomes = list(judge(recognizer, own_share(examples)))
    loss = -sum(o.true_log_prob for o in outcomes if math.isfinite(o.true_log_prob))
    own = summarise([outcome.pair for outcome in outcomes])
    errors, words, loss = distributed.summed(own["errors"], own["words"], loss)
    return Result(errors / words, loss)


def _shuffled_batches(examples: list[Example], size: int, by_length: bool) -> list[list[Example]]:
    if not by_length:  # the length of a single sign would give its label away to batch norm
        return [[examples[i] for i in own.tolist()] for own in random_batches(len(examples), size)]
    lengths = torch.tensor([len(example.frames) for example in examples])
    jittered = lengths * (1 + symmetric_noise(LENGTH_JITTER, len(examples)))
    batches = batches_by_length(jittered.tolist(), size)
    return [[examples[i] for i in batches[b]] for b in torch.randperm(len(batches)).tolist()]
