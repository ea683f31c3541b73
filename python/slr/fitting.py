"""The gradient training loop that all systems share."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch

from slr.batching import batches_by_length
from slr.dataset import Example
from slr.errors import SlrError
from slr.evaluation import judge
from slr.features.timing import symmetric_noise
from slr.models.system import Step
from slr.recognizer import Recognizer
from slr.scoring import summarise

log = logging.getLogger("slr")

WARM_UP_SHARE = 0.15
ALIGNMENT_SHARE = 0.2
MAX_GRADIENT_NORM = 2.0
LENGTH_JITTER = 0.15


@dataclass(frozen=True)
class Epoch:
    number: int
    total: int
    loss: float
    validation_wer: float | None
    seconds: float


Progress = Callable[[Epoch], None]


def fit(
    recognizer: Recognizer,
    training: list[Example],
    validation: list[Example],
    *,
    epochs: int | None,
    refit: bool,
    from_scratch: bool,
    progress: Progress | None,
    tune: Callable[[], None],
) -> dict[str, Any]:
    """Train the network, keep the weights that validate best, and return the history.

    With `refit` that takes a third of the epochs, and the rest continue from those weights on both
    sets: with few signers, a model that never learns from one of them is clearly worse.
    `tune` is called with the best weights, while the validation set is still unlearnt.
    """
    schedule = recognizer.system.schedule
    steps = math.ceil(len(training) / schedule.batch_size)
    least_steps = max(schedule.least_steps, schedule.steps_per_label * len(recognizer.labels))
    total = epochs or max(schedule.epochs, math.ceil(least_steps / steps))
    refit_epochs = total * 2 // 3 if refit and validation else 0
    history: list[Epoch] = []
    started = time.perf_counter()

    def record(loss: float, wer: float | None) -> None:
        nonlocal started
        history.append(Epoch(len(history) + 1, total, loss, wer, time.perf_counter() - started))
        if progress:
            progress(history[-1])
        started = time.perf_counter()

    best, best_epoch, best_weights = (math.inf, math.inf), None, None
    for loss in _run_epochs(recognizer, training, total - refit_epochs, align=from_scratch):
        result = _validate(recognizer, validation) if validation else None
        record(loss, result[0] if result else None)
        if result and result < best:
            best, best_epoch = result, history[-1]
            best_weights = deepcopy(recognizer.network.state_dict())
    if best_epoch and best_weights:
        recognizer.network.load_state_dict(best_weights)
        log.info("Keeping epoch %d: validation errors %.2f%%", best_epoch.number, 100 * best[0])
        tune()
    if refit_epochs:
        log.info("Continuing from it on all %d clips", len(training) + len(validation))
        for loss in _run_epochs(recognizer, training + validation, refit_epochs, align=False):
            record(loss, None)
    recognizer.network.eval()
    return {
        "best_epoch": best_epoch.number if best_epoch else None,
        "loss": [epoch.loss for epoch in history],
        "validation_wer": [epoch.validation_wer for epoch in history],
    }


def _run_epochs(
    recognizer: Recognizer, examples: list[Example], epochs: int, *, align: bool
) -> Iterator[float]:
    """Run one rise and fall of the learning rate, yielding each epoch's mean loss."""
    network, schedule = recognizer.network, recognizer.system.schedule
    optimizer = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.98), weight_decay=schedule.weight_decay, fused=True
    )
    token_of = recognizer.token_of
    examples = [example for example in examples if token_of.keys() >= set(example.clip.glosses)]
    for epoch in range(epochs):
        network.train()
        batches = _shuffled_batches(
            examples, schedule.batch_size, recognizer.system.level == "sentences"
        )
        losses = []
        for index, batch in enumerate(batches):
            done = (epoch + (index + 0.5) / len(batches)) / epochs
            optimizer.param_groups[0]["lr"] = schedule.learning_rate * _rate_factor(done)
            clips = [example.frames for example in batch]
            targets = [[token_of[gloss] for gloss in example.clip.glosses] for example in batch]
            step = Step(clips, targets, recognizer.labels, align and done < ALIGNMENT_SHARE)
            loss = recognizer.system.loss(network, recognizer.features, step)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM, foreach=True)
            optimizer.step()
            losses.append(loss.item())
        if not math.isfinite(fmean(losses)):
            raise SlrError("training diverged: the loss is not finite")
        yield fmean(losses)


def _rate_factor(done: float) -> float:
    if done < WARM_UP_SHARE:
        return done / WARM_UP_SHARE
    return (1 + math.cos(math.pi * (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2


def _shuffled_batches(examples: list[Example], size: int, by_length: bool) -> list[list[Example]]:
    if not by_length:  # the length of a single sign would give its label away to batch norm
        order = torch.randperm(len(examples)).tensor_split(math.ceil(len(examples) / size))
        return [[examples[i] for i in batch.tolist()] for batch in order]
    lengths = torch.tensor([len(example.frames) for example in examples])
    jittered = lengths * (1 + symmetric_noise(LENGTH_JITTER, len(examples)))
    batches = batches_by_length(jittered.tolist(), size)
    return [[examples[i] for i in batches[b]] for b in torch.randperm(len(batches)).tolist()]


def _validate(recognizer: Recognizer, examples: list[Example]) -> tuple[float, float]:
    """Return the WER, and the loss that breaks ties between epochs."""
    outcomes = list(judge(recognizer, examples))
    loss = -sum(o.true_log_prob for o in outcomes if math.isfinite(o.true_log_prob))
    return summarise([outcome.pair for outcome in outcomes])["wer"], loss
