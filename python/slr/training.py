"""Trains a recognizer from a data set."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import slr_ext
from slr.classification import fit_temperature
from slr.clip import Clip
from slr.dataset import Example, frames_needed, hold_out, refuse_test_overlap
from slr.devices import choose_device
from slr.errors import NoSignerError, SlrError
from slr.features.base import Features
from slr.files.landmarks import Tracker, fill_cache, read_recording
from slr.files.manifest import list_clips
from slr.files.saved_model import check_destination
from slr.files.text import blame
from slr.fitting import Progress, fit
from slr.language import LanguageModel, estimate_ngrams, load_ngrams, tuned
from slr.models import find_system
from slr.models.system import BLANK, Network, System
from slr.recognizer import Recognizer, is_one_sign
from slr.scoring import PathLike
from slr_ext import NgramLM

log = logging.getLogger("slr")

MAX_SEED = 2**63 - 1


def train(
    level: str,
    data: PathLike,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    **options: Any,
) -> Recognizer:
    """Train on a manifest or a folder of class folders, and save to `output` if it is given.

    The options are `train_on`'s. `model`, `cell` and `mirror` default to those of `init`, if there
    is one. `lm` adds a language model: an ARPA file, or True to estimate one from the labels.
    `progress` is called after each epoch. Clips that are left out are named in warnings to the
    "slr" logger.
    """
    if output is not None:
        check_destination(Path(output), overwrite=overwrite)
    recognizer = train_on(level, Path(data), **options)
    if output is not None:
        recognizer.save(output, overwrite=overwrite)
    return recognizer


def train_on(
    level: str,
    data: Path | list[Clip],
    *,
    model: str | None = None,
    cell: str | None = None,
    epochs: int | None = None,
    init: PathLike | None = None,
    device: str = "auto",
    seed: int = 0,
    mirror: bool | None = None,
    lm: bool | PathLike = False,
    progress: Progress | None = None,
    track: Tracker | None = None,
) -> Recognizer:
    _check_options(cell, epochs, seed)
    target = choose_device(device)
    parent = None if init is None else Recognizer.load(init, device="cpu")
    system = find_system(level, model or (parent.system.name if parent else None))
    if parent:
        with blame(init):
            _check_parent(parent, system, cell, mirror)
    if lm and level != "sentences":
        raise SlrError("only sentences take a language model")
    clips = _training_clips(data, level)
    fill_cache(clips, system.parts, track)

    # The caller's random state is left as it was.
    with torch.random.fork_rng(devices=[target] if target.type == "cuda" else []):
        torch.manual_seed(seed)
        recognizer = _untrained(system, clips, parent, cell, mirror)
        examples = list(_usable_examples(recognizer, clips))
        training = [example for example in examples if example.clip.split != "val"]
        validation = [example for example in examples if example.clip.split == "val"]
        if not training:
            raise SlrError("none of the training clips can be used")
        if not parent:
            recognizer.features = recognizer.features.fitted([e.frames for e in training])
        refit = system.schedule.refits or not validation
        if not validation:
            training, validation = hold_out(training, seed)
        _announce(training, validation)
        recognizer.network.to(target)
        ngrams = _ngrams(lm, training, recognizer.labels)
        history = fit(
            recognizer,
            training,
            validation,
            epochs=epochs,
            refit=refit,
            from_scratch=parent is None,
            progress=progress,
            tune=lambda: _tune(recognizer, validation, ngrams),
        )

    if lm is True and refit:
        ngrams = _ngrams(lm, examples, recognizer.labels)
    if ngrams:
        weighted = recognizer.language_model or LanguageModel(ngrams)
        recognizer.language_model = replace(weighted, ngrams=ngrams)
    recognizer.history = {"seed": seed, **history}
    recognizer.signers = sorted({*recognizer.signers, *_signers(examples)})
    recognizer.has_unnamed_signers |= any(example.clip.signer is None for example in examples)
    return recognizer


def _tune(recognizer: Recognizer, validation: list[Example], ngrams: NgramLM | None) -> None:
    """Choose what is not learnt by gradient: the language model's weight, or the temperature."""
    scores = recognizer.log_probs([example.frames for example in validation])
    truths = [example.clip.glosses for example in validation]
    if ngrams:
        recognizer.language_model = tuned(ngrams, scores, truths)
    if singles := [at for at, own in enumerate(scores) if is_one_sign(own)]:
        token_of = recognizer.token_of
        tokens = torch.tensor([token_of.get(truths[at][0], BLANK) for at in singles])
        recognizer.temperature = fit_temperature(torch.cat([scores[at] for at in singles]), tokens)


def _check_options(cell: str | None, epochs: int | None, seed: int) -> None:
    if cell is not None and cell not in slr_ext.VARIANTS:
        raise SlrError(f"unknown cell {cell!r}; choose from: {', '.join(slr_ext.VARIANTS)}")
    if epochs is not None and epochs < 1:
        raise SlrError(f"epochs is {epochs}; it must be at least 1")
    if not 0 <= seed <= MAX_SEED:
        raise SlrError(f"the seed is {seed}; it must be from 0 to {MAX_SEED}")


def _check_parent(
    parent: Recognizer, system: System, cell: str | None, mirror: bool | None
) -> None:
    for name, asked, saved in (
        ("model", system.name, parent.system.name),
        ("cell", cell, parent.network.settings.get("cell")),
        ("mirror", mirror, vars(parent.features).get("mirror")),
    ):
        if None not in (asked, saved) and asked != saved:
            raise SlrError(f"was trained with {name} {saved}, so cannot start one with {asked}")


def _training_clips(data: Path | list[Clip], level: str) -> list[Clip]:
    listed = list_clips(data, level) if isinstance(data, Path) else data
    refuse_test_overlap(listed)
    clips = [clip for clip in listed if clip.split != "test"]
    if all(clip.split == "val" for clip in clips):
        raise SlrError(f"{data}: has a split column but no train rows")
    if level == "letters" and (spelt := [clip for clip in clips if len(clip.glosses) > 1]):
        raise SlrError(f"{spelt[0]}: has several letters; to learn from sequences, train sentences")
    return clips


def _untrained(
    system: System,
    clips: list[Clip],
    parent: Recognizer | None,
    cell: str | None,
    mirror: bool | None,
) -> Recognizer:
    labels = sorted({gloss for clip in clips if clip.split != "val" for gloss in clip.glosses})
    _warn_of_case_twins(labels)
    if parent:
        network = system.network(parent.features.size, len(labels) + 1, **parent.network.settings)
        _inherit_weights(network, labels, parent)
        return Recognizer(
            system, labels, parent.features, network, parent.signers, parent.has_unnamed_signers
        )
    with blame(clips[0]):
        features: Features = system.features(
            read_recording(clips[0], system.parts), mirror is not False
        )
    if cell and "cell" not in system.network(features.size, 2).settings:
        raise SlrError(f"{system.name} has no LSTM, so it takes no cell")
    network = system.network(features.size, len(labels) + 1, **({"cell": cell} if cell else {}))
    return Recognizer(system, labels, features, network)


def _ngrams(lm: bool | PathLike, examples: list[Example], labels: list[str]) -> NgramLM | None:
    if not isinstance(lm, bool):
        return load_ngrams(Path(lm), labels)
    return estimate_ngrams((e.clip.glosses for e in examples), labels) if lm else None


def _warn_of_case_twins(labels: list[str]) -> None:
    spelling: dict[str, str] = {}
    for label in labels:
        if (first := spelling.setdefault(label.casefold(), label)) != label:
            log.warning("%s and %s differ only in case, and are learnt as two signs", first, label)


def _inherit_weights(network: Network, labels: list[str], parent: Recognizer) -> None:
    """Copy the parent's weights, and in the heads the rows of the labels that both know."""
    known = parent.token_of
    shared = {token: known[label] for token, label in enumerate(labels, 1) if label in known}
    shared[BLANK] = BLANK
    weights = network.state_dict()
    for name, weight in parent.network.state_dict().items():
        if name.startswith("heads."):
            weights[name][list(shared)] = weight[list(shared.values())]
        else:
            weights[name].copy_(weight)


def _usable_examples(recognizer: Recognizer, clips: list[Clip]) -> Iterable[Example]:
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


def _signers(examples: list[Example]) -> set[str]:
    return {example.clip.signer for example in examples if example.clip.signer is not None}


def _announce(training: list[Example], validation: list[Example]) -> None:
    if not validation:
        log.warning("too few clips to spare any for validation; keeping the last epoch's weights")
        return
    own = _signers(validation)
    unseen = own and own.isdisjoint(_signers(training))
    whose = (
        f"of signers {', '.join(sorted(own))}" if unseen else "whose signers may be in both sets"
    )
    log.info("Training on %d clips; validating on %d %s", len(training), len(validation), whose)
