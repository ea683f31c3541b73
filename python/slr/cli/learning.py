"""The commands that train and measure."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import slr
from slr import display
from slr.cli.options import (
    Alphabet,
    AsJson,
    Assignments,
    Backbone,
    BeamSize,
    Cell,
    Config,
    Confusion,
    Data,
    Device,
    Epochs,
    Init,
    Level,
    Lm,
    NoLm,
    NoMirror,
    Seed,
    SystemName,
)
from slr.defaults import BEAM_SIZE, DEFAULT_MODEL
from slr.errors import SlrError
from slr.ranks import rank
from slr.scoring import Report


def train(
    level: Level,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The folder to save the model in.")],
    model: SystemName = None,
    cell: Cell = None,
    backbone: Backbone = None,
    epochs: Epochs = None,
    config: Config = None,
    assignments: Assignments = None,
    init: Init = None,
    device: Device = "auto",
    seed: Seed = 0,
    no_mirror: NoMirror = False,
    alphabet: Alphabet = None,
    lm: Lm = False,
    arpa: Annotated[Path | None, Option(help="Add this language model instead.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a saved model.")] = False,
) -> None:
    """Train a recognizer on labelled photos, videos or landmark files."""
    from slr.settings import parse_options

    with display.training_progress() as progress:
        slr.train(
            level,
            data,
            output,
            model=model,
            cell=cell,
            backbone=backbone,
            epochs=epochs,
            config=config,
            settings=parse_options(assignments or []),
            init=init,
            device=device,
            seed=seed,
            mirror=False if no_mirror else None,
            alphabet=alphabet,
            lm=arpa or lm,
            overwrite=overwrite,
            progress=progress,
            track=display.extraction_progress,
        )
    if not rank():
        display.say(f"Saved the model in {output}")


def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help=f"A saved model, or {DEFAULT_MODEL}.")],
    data: Data,
    beam_size: BeamSize = BEAM_SIZE,
    no_lm: NoLm = False,
    device: Device = "auto",
    confusion: Confusion = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's accuracy or word error rate on labelled clips."""
    show = _reporter(confusion, as_json)
    recognizer = slr.Recognizer.load(model, device=device, lm=not no_lm)
    show(recognizer.evaluate(data, beam_size=beam_size, track=display.extraction_progress))


def crossval(
    level: Level,
    data: Data,
    folds: Annotated[int | None, Option(help="How many. Default: one for each signer.")] = None,
    model: SystemName = None,
    cell: Cell = None,
    backbone: Backbone = None,
    epochs: Epochs = None,
    config: Config = None,
    assignments: Assignments = None,
    init: Init = None,
    device: Device = "auto",
    seed: Seed = 0,
    no_mirror: NoMirror = False,
    alphabet: Alphabet = None,
    lm: Lm = False,
    confusion: Confusion = None,
    as_json: AsJson = False,
) -> None:
    """Train without each signer, or fold, in turn, and score it."""
    from slr.settings import parse_options

    show = _reporter(confusion, as_json)
    report = slr.crossval(
        level,
        data,
        folds=folds,
        model=model,
        cell=cell,
        backbone=backbone,
        epochs=epochs,
        config=config,
        settings=parse_options(assignments or []),
        init=init,
        device=device,
        seed=seed,
        mirror=False if no_mirror else None,
        alphabet=alphabet,
        lm=lm,
        track=display.extraction_progress,
    )
    show(report)


def _reporter(confusion: Path | None, as_json: bool) -> Callable[[Report], None]:
    """Checks the picture's name before the work, and returns what shows a report after it."""
    from slr.outputs import pictures

    def show(report: Report) -> None:
        if rank():
            return
        (display.show_json if as_json else display.show_evaluation)(report)
        if confusion:
            pictures.save_confusion_matrix(report, confusion)

    if confusion:
        pictures.check_picture_path(confusion)
    return show


def score(
    reference: Annotated[Path, Argument(metavar="REFERENCE", help=".stm, .ctm or plain lines.")],
    hypothesis: Annotated[Path, Argument(metavar="HYPOTHESIS", help="The same kinds of file.")],
    case_sensitive: Annotated[
        bool, Option("--case-sensitive", help="Count a difference of case as an error.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure the word error rate of one transcript against another."""
    report = slr.score(reference, hypothesis, case_sensitive=case_sensitive)
    (display.show_json if as_json else display.show_scores)(report)


def settings(
    model: Annotated[str, Argument(metavar="NAME", help="A system; see `slr info`.")],
    level: Annotated[
        str | None, Option(help="For a system that has two. Default: its first.")
    ] = None,
) -> None:
    """Print a system's default settings, as a file for --config."""
    from slr.models import SYSTEMS, find_system
    from slr.settings import defaults_as_yaml

    levels = {system.name: system.level for system in SYSTEMS[::-1]}
    if model not in levels:
        raise SlrError(f"unknown model {model!r}; choose from: {', '.join(sorted(levels))}")
    print(defaults_as_yaml(find_system(level or levels[model], model)), end="")
