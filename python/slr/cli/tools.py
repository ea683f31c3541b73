"""The commands that convert, and `info`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import slr
from slr import display
from slr.cli.options import AsJson, Fps, Overwrite
from slr.defaults import DEFAULT_FPS, DEFAULT_MODEL


def extract(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Photos, videos, folders or manifests.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the .pose files.")],
    parts: Annotated[
        str, Option(help="hands, torso, body or face; each has those before it.")
    ] = "body",
    frames: Annotated[bool, Option("--frames", help="A folder of images is one clip.")] = False,
    fps: Fps = DEFAULT_FPS,
    overwrite: Annotated[bool, Option("--overwrite", help="Redo files already written.")] = False,
    shard: Annotated[
        str, Option(help="2/8 takes the second of eight shares of the files.")
    ] = "1/1",
) -> None:
    """Find landmarks in photos and videos, and write them as .pose files."""
    track = display.extraction_progress
    done = slr.extract(
        sources,
        output,
        parts=parts,
        frames=frames,
        fps=fps,
        overwrite=overwrite,
        shard=shard,
        track=track,
    )
    for error in done.errors:
        display.note(f"error: {error}")
    display.say(
        f"{output}: {done.written} written, {done.kept} already there, {len(done.errors)} failed"
    )
    if done.errors:
        raise typer.Exit(1)


def export(
    model: Annotated[str, Argument(metavar="MODEL", help=f"A saved model, or {DEFAULT_MODEL}.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Write a landmark model as ONNX, to run without this package."""
    slr.export(model, output, overwrite=overwrite)
    display.say(f"Saved {output}")


def info(as_json: AsJson = False) -> None:
    """Show the version, the instruction set in use, and whether CUDA is usable."""
    from slr.info import describe_installation

    (display.show_json if as_json else display.show_installation)(describe_installation())
