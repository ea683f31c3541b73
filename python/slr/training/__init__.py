"""Trains a recognizer from a data set."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

import slr_ext
from slr import distributed
from slr.alphabet import in_alphabet, read_alphabet
from slr.classification import fit_temperature
from slr.clip import Clip
from slr.dataset import Example, refuse_test_overlap
from slr.decoding import is_one_sign
from slr.devices import choose_device
from slr.errors import SlrError
from slr.files.manifest import list_clips
from slr.files.saved_model import check_destination
from slr.files.text import blame
from slr.language import LanguageModel, estimate_ngrams, load_ngrams, tuned
from slr.media.jobs import Tracker
from slr.models import find_system
from slr.models.system import BLANK
from slr.ranks import processes, rank
from slr.recognizer import Recognizer
from slr.scoring import PathLike
from slr.settings import candidates, read_settings
from slr.training import building
from slr.training.checkpoints import Checkpoints, identity_of, remove_checkpoints
from slr.training.fitting import Progress
from slr.training.search import Search, signers_of
from slr_ext import NgramLM

log = logging.getLogger("slr")

MAX_SEED = 2**63 - 1
LEAST_TO_CALIBRATE = 5  # clips; with fewer, one error makes every answer look like a guess


def train(
    level: str,
    data: PathLike,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    **options: Any,
) -> Recognizer:
    """Train on a manifest or a folder of class folders, and save to `output` if it is given.

    Until then `output` holds checkpoints, from which the same call resumes if this one is cut off.

    The options are `train_on`'s. `config` is a YAML file of settings, which `settings` and then
    the other options override; a list of values makes a grid search. With `init`, the model and
    its settings default to that one's. `lm` adds a language model: an ARPA file, or True to
    estimate one from the labels. `alphabet` is a YAML file of letters. `progress` is called after
    each epoch. Clips that are left out are named in warnings to the "slr" logger.
    """
    if output is not None:
        check_destination(Path(output), overwrite=overwrite)
    recognizer = train_on(level, Path(data), resume_in=output, **options)
    if output is not None and rank() == 0:
        recognizer.save(output, overwrite=overwrite)
        remove_checkpoints(Path(output))
    distributed.wait_for_all()
    return recognizer


def train_on(
    level: str,
    data: Path | list[Clip],
    *,
    model: str | None = None,
    cell: str | None = None,
    backbone: str | None = None,
    epochs: int | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    init: PathLike | None = None,
    device: str = "auto",
    seed: int = 0,
    mirror: bool | None = None,
    lm: bool | PathLike = False,
    alphabet: PathLike | None = None,
    progress: Progress | None = None,
    track: Tracker | None = None,
    resume_in: PathLike | None = None,
) -> Recognizer:
    _check_options(cell, epochs, seed)
    target = choose_device(device)
    options = {
        "model": model,
        "cell": cell,
        "backbone": backbone,
        "epochs": epochs,
        "mirror": mirror,
    }
    given = {**(read_settings(Path(config)) if config else {}), **(settings or {})}
    given |= {name: value for name, value in options.items() if value is not None}
    parent = None if init is None else Recognizer.load(init, device="cpu")
    system = find_system(level, given.pop("model", parent.system.name if parent else None))
    grid = candidates(system, given)
    if parent:
        with blame(init):
            grid = [building.with_inherited(each, system, parent) for each in grid]
    if lm and level != "sentences":
        raise SlrError("only sentences take a language model")
    if processes() > 1 and not system.can_continue:
        raise SlrError(f"{system.name} is estimated in one process; run it without torchrun")
    target = distributed.join(target)
    if rank():
        progress = track = None
    clips, letters = _training_clips(data, level), {}
    if alphabet is not None:
        clips = in_alphabet(clips, letters := read_alphabet(Path(alphabet)))
    checkpoints = None
    if resume_in is not None:
        choices = version("slr-ext"), level, system.name, grid, seed, target.type
        identity = identity_of(clips, parent.network if parent else None, *choices)
        checkpoints = Checkpoints(Path(resume_in), identity)
    search = Search(system, clips, parent, target, seed, progress, track, checkpoints)

    # The caller's random state is left as it was.
    with torch.random.fork_rng(devices=[target] if target.type == "cuda" else []):
        fitting, searched = search.best_of(grid)
        recognizer, examples = fitting.recognizer, fitting.training + fitting.validation
        ngrams = _ngrams(lm, fitting.training, recognizer.labels)
        if fitting.validation:
            _tune(recognizer, fitting.validation, ngrams)
        recognizer.history = {"seed": seed, **fitting.finish(), **searched}

    if lm is True and fitting.refit:
        ngrams = _ngrams(lm, examples, recognizer.labels)
    if ngrams:
        weighted = recognizer.language_model or LanguageModel(ngrams)
        recognizer.language_model = replace(weighted, ngrams=ngrams)
    recognizer.alphabet = letters
    recognizer.signers = sorted({*recognizer.signers, *signers_of(examples)})
    recognizer.has_unnamed_signers |= any(example.clip.signer is None for example in examples)
    return recognizer


def _tune(recognizer: Recognizer, validation: list[Example], ngrams: NgramLM | None) -> None:
    """Choose what is not learnt by gradient: the language model's weight, or the temperature."""
    scores = recognizer.log_probs([example.frames for example in validation])
    truths = [example.clip.glosses for example in validation]
    if ngrams:
        recognizer.language_model = tuned(ngrams, scores, truths)
    singles = [at for at, own in enumerate(scores) if is_one_sign(own)]
    if len(singles) >= LEAST_TO_CALIBRATE:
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


def _training_clips(data: Path | list[Clip], level: str) -> list[Clip]:
    listed = list_clips(data, level) if isinstance(data, Path) else data
    refuse_test_overlap(listed)
    clips = [clip for clip in listed if clip.split != "test"]
    if all(clip.split == "val" for clip in clips):
        raise SlrError(f"{data}: has a split column but no train rows")
    if level == "letters" and (spelt := [clip for clip in clips if len(clip.glosses) > 1]):
        raise SlrError(f"{spelt[0]}: has several letters; to learn from sequences, train sentences")
    return clips


def _ngrams(lm: bool | PathLike, examples: list[Example], labels: list[str]) -> NgramLM | None:
    if not isinstance(lm, bool):
        return load_ngrams(Path(lm), labels)
    return estimate_ngrams((e.clip.glosses for e in examples), labels) if lm else None
