"""The `slr` command. Each command imports what it needs, so that `--help` is quick."""

import io
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import slr
from slr import display
from slr.clip import Clip
from slr.defaults import BEAM_SIZE, DEFAULT_FPS, MAX_BEAM_SIZE
from slr.errors import SlrError
from slr.files.text import parse_aspect

app = typer.Typer(
    help="Train, evaluate and run sign language recognizers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[
    Path, Argument(metavar="DATA", help="A CSV manifest, or a folder of class folders.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:N, or auto: CUDA where it is usable.")]
NoLm = Annotated[bool, Option("--no-lm", help="Leave out the model's language model.")]
BeamSize = Annotated[int, Option(min=1, max=MAX_BEAM_SIZE, help="Width of the beam search.")]


@app.command()
def train(
    level: Annotated[str, Argument(metavar="LEVEL", help="What a label is: sentences.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The folder to save the model in.")],
    model: Annotated[str | None, Option(help="The system to train; see `slr info`.")] = None,
    cell: Annotated[str | None, Option(help="The LSTM variant; see `slr info`.")] = None,
    epochs: Annotated[int | None, Option(help="Passes over the data.")] = None,
    init: Annotated[Path | None, Option(help="A saved model to start from.")] = None,
    device: Device = "auto",
    seed: Annotated[int, Option(help="Seeds every random choice.")] = 0,
    no_mirror: Annotated[
        bool, Option("--no-mirror", help="Tell signs from their mirror images, as LEFT and RIGHT.")
    ] = False,
    lm: Annotated[bool, Option("--lm", help="Add a trigram model of the labels.")] = False,
    arpa: Annotated[Path | None, Option(help="Add this language model instead.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a saved model.")] = False,
) -> None:
    """Train a recognizer on labelled landmark files."""
    with display.training_progress() as progress:
        slr.train(
            level,
            data,
            output,
            model=model,
            cell=cell,
            epochs=epochs,
            init=init,
            device=device,
            seed=seed,
            mirror=False if no_mirror else None,
            lm=arpa or lm,
            overwrite=overwrite,
            progress=progress,
        )
    display.say(f"Saved the model in {output}")


@app.command("eval")
def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model.")],
    data: Data,
    beam_size: BeamSize = BEAM_SIZE,
    no_lm: NoLm = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Measure a model's word error rate on labelled clips."""
    report = slr.Recognizer.load(model, device=device, lm=not no_lm).evaluate(
        data, beam_size=beam_size
    )
    (display.show_json if as_json else display.show_evaluation)(report)


@app.command()
def recognize(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Landmark files.")],
    model: Annotated[Path, Option(help="A saved model.")],
    fps: Annotated[float, Option(help="Frames per second of the files.")] = DEFAULT_FPS,
    aspect: Annotated[
        str, Option(help="Width over height, as 16:9, if x and y are fractions of the image.")
    ] = "1",
    beam_size: BeamSize = BEAM_SIZE,
    no_lm: NoLm = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Read the signs in each file."""
    # Checked here, or a bad option would be reported once for every file.
    camera = Clip(Path(), fps=fps, aspect=parse_aspect(aspect))
    recognizer = slr.Recognizer.load(model, device=device, lm=not no_lm)
    failed = False
    for path in files:
        try:
            found = recognizer.recognize(path, fps=fps, aspect=camera.aspect, beam_size=beam_size)
        except SlrError as error:
            failed = True
            display.note(f"error: {error}")
            if as_json:
                display.show_json({"path": path, "text": "", "segments": [], "error": str(error)})
            continue
        if as_json:
            display.show_json({"path": path, "text": found.text, **asdict(found)})
        else:
            display.say(f"{path}: {found.text or '(no signs)'}")
    if failed:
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
def demo() -> None:
    """Train briefly on generated signing and recognize a sentence."""
    display.say("This demo uses generated signing: the signs are made up, not a real language.")
    from slr.demo import SENTENCE, run_demo

    with display.training_progress() as progress:
        recognition = run_demo(progress)
    display.say(f"Generated:  {' '.join(SENTENCE)}")
    display.say(f"Recognized: {recognition.text}")
    display.show_segments(recognition)


@app.command()
def info(as_json: AsJson = False) -> None:
    """Show the version, the instruction set in use, and whether CUDA is usable."""
    from slr.info import describe_installation

    (display.show_json if as_json else display.show_installation)(describe_installation())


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
