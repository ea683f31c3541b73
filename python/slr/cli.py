"""The `slr` command. Each command imports what it needs, so that `--help` is quick."""

import io
import logging
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import slr
from slr import display
from slr.clip import Clip
from slr.defaults import BEAM_SIZE, DEFAULT_FPS, DEFAULT_MODEL, MAX_BEAM_SIZE
from slr.errors import SlrError
from slr.files.text import parse_aspect
from slr.scoring import Report

app = typer.Typer(
    help="Train, evaluate and run sign language recognizers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Level = Annotated[str, Argument(metavar="LEVEL", help="letters, words or sentences.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="A CSV manifest, or a folder of class folders.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:N, or auto: CUDA where it is usable.")]
SystemName = Annotated[str | None, Option(help="The system to train; see `slr info`.")]
Cell = Annotated[str | None, Option(help="The LSTM variant; see `slr info`.")]
Backbone = Annotated[str | None, Option(help="A timm model, for svgg, hmm, mobilenet3d and mnm.")]
Config = Annotated[Path | None, Option(help="A YAML file of settings; see `slr settings`.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A setting; repeatable. NAME=A,B tries each."),
]
Epochs = Annotated[int | None, Option(help="Passes over the data.")]
Init = Annotated[Path | None, Option(help="A saved model to start from.")]
Seed = Annotated[int, Option(help="Seeds every random choice.")]
NoMirror = Annotated[
    bool, Option("--no-mirror", help="Tell signs from their mirror images, as LEFT and RIGHT.")
]
Alphabet = Annotated[Path | None, Option(help="A YAML file of letters, in any script.")]
Lm = Annotated[bool, Option("--lm", help="Add a trigram model of the labels.")]
NoLm = Annotated[bool, Option("--no-lm", help="Leave out the model's language model.")]
BeamSize = Annotated[int, Option(min=1, max=MAX_BEAM_SIZE, help="Width of the beam search.")]
Fps = Annotated[float, Option(help="Frames per second of files that do not record it.")]
Confusion = Annotated[Path | None, Option(help="Save the confusion matrix in this picture.")]


@app.command()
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
    display.say(f"Saved the model in {output}")


@app.command("eval")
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


@app.command()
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
    from slr import pictures

    def show(report: Report) -> None:
        (display.show_json if as_json else display.show_evaluation)(report)
        if confusion:
            pictures.save_confusion_matrix(report, confusion)

    if confusion:
        pictures.check_picture_path(confusion)
    return show


@app.command()
def recognize(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Photos, videos, frame folders or landmarks.")
    ],
    model: Annotated[str, Option(help="A saved model.")] = DEFAULT_MODEL,
    fps: Fps = DEFAULT_FPS,
    aspect: Annotated[
        str, Option(help="Width over height, as 16:9, if x and y are fractions of the image.")
    ] = "1",
    depth: Annotated[
        list[Path] | None, Option(help="16-bit depth; repeat it for each FILE, in order.")
    ] = None,
    beam_size: BeamSize = BEAM_SIZE,
    no_lm: NoLm = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Read the signs in each file: by default, ASL fingerspelling."""
    # Checked here, or a bad option would be reported once for every file.
    camera = Clip(Path(), fps=fps, aspect=parse_aspect(aspect))
    if depth and len(depth) != len(files):
        raise SlrError(f"{len(files)} files need as many --depth options, not {len(depth)}")
    recognizer = slr.Recognizer.load(model, device=device, lm=not no_lm)
    recognizer.features.prefetch_briefly([Clip(Path(path), fps=fps) for path in files])
    depths = iter(depth or [])

    def show(path: str) -> None:
        found = recognizer.recognize(
            path, fps=fps, aspect=camera.aspect, depth=next(depths, None), beam_size=beam_size
        )
        if as_json:
            display.show_json({"path": path, "text": found.text, **asdict(found)})
        else:
            display.say(f"{path}: {found.text or '(no signs)'}")

    _each_file(files, show, {"text": "", "segments": []} if as_json else None)


@app.command()
def head_pose(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Photos, videos or frame folders.")
    ],
    model: Annotated[Path | None, Option(help="A saved head-pose model.")] = None,
    fps: Fps = DEFAULT_FPS,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Estimate a head's pitch and yaw in each frame. Positive is up, and the image's left."""
    estimator = slr.HeadPose.load(model, device=device)

    def show(path: str) -> None:
        poses = estimator.estimate(path, fps=fps)
        if as_json:
            return display.show_json({"path": path, "poses": list(map(asdict, poses))})
        for pose in poses:
            display.say(f"{path}: {pose.time:.2f} s, pitch {pose.pitch}, yaw {pose.yaw}")

    _each_file(files, show, {"poses": []} if as_json else None)


def _each_file(files: list[str], show: Callable[[str], None], empty: Report | None) -> None:
    """A file that fails does not stop the rest. In JSON it gets `empty` and its error."""
    failed = False
    for path in files:
        try:
            show(path)
        except SlrError as error:
            failed = True
            display.note(f"error: {error}")
            if empty:
                display.show_json({"path": path, **empty, "error": str(error)})
    if failed:
        raise typer.Exit(1)


@app.command()
def extract(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Photos, videos, folders or manifests.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the .pose files.")],
    parts: Annotated[str, Option(help="hands; body (and hands); face (and both).")] = "body",
    frames: Annotated[bool, Option("--frames", help="A folder of images is one clip.")] = False,
    fps: Fps = DEFAULT_FPS,
    overwrite: Annotated[bool, Option("--overwrite", help="Redo files already written.")] = False,
) -> None:
    """Find landmarks in photos and videos, and write them as .pose files."""
    track = display.extraction_progress
    done = slr.extract(
        sources, output, parts=parts, frames=frames, fps=fps, overwrite=overwrite, track=track
    )
    for error in done.errors:
        display.note(f"error: {error}")
    display.say(
        f"{output}: {done.written} written, {done.kept} already there, {len(done.errors)} failed"
    )
    if done.errors:
        raise typer.Exit(1)


@app.command()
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


@app.command()
def demo(
    output: Annotated[Path | None, Option("--output", "-o", help="The picture to save.")] = None,
) -> None:
    """Read a generated word with the bundled model, and save a picture of it."""
    display.say("This demo uses generated signing: average handshapes, moved by a program.")
    from slr.demo import WORD, run_demo

    recognition, picture = run_demo(output)
    display.say(f"Generated:  {' '.join(WORD)}")
    display.say(f"Recognized: {recognition.text}")
    display.show_segments(recognition)
    if picture:
        display.say(f"Saved the skeletons in {picture}")


@app.command()
def info(as_json: AsJson = False) -> None:
    """Show the version, the instruction set in use, and whether CUDA is usable."""
    from slr.info import describe_installation

    (display.show_json if as_json else display.show_installation)(describe_installation())


@app.command()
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


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        display.note("warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("slr")
    log.setLevel(logging.INFO)
    log.handlers = [_NoteHandler()]
    try:
        app(prog_name="slr")
    except SlrError as error:
        display.note(f"error: {error}")
        sys.exit(1)
