"""The commands that run a model."""

import atexit
import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import slr
from slr import display, extras
from slr.cli.options import AsJson, Aspect, BeamSize, Device, Fps, Model, NoLm, Output, Overwrite
from slr.clip import Clip, Parts
from slr.defaults import BEAM_SIZE, DEFAULT_FPS, DEFAULT_MODEL
from slr.errors import SlrError
from slr.files.results import as_object
from slr.files.text import parse_aspect
from slr.scoring import Report


def recognize(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Photos, videos, frame folders or landmarks.")
    ],
    model: Model = DEFAULT_MODEL,
    output: Output = None,
    overwrite: Overwrite = False,
    no_split: Annotated[
        bool, Option("--no-split", help="Read a file whole, pauses and all.")
    ] = False,
    fps: Fps = DEFAULT_FPS,
    aspect: Aspect = "1",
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
    _check_output(output, files, overwrite)
    clips = [Clip(Path(path), fps=fps) for path in files]
    recognizer = _load_for(clips, model, device, lm=not no_lm)
    recognizer.features.prefetch_briefly(clips)
    depths, results = iter(depth or []), {}

    def read(path: str) -> None:
        results[path] = found = recognizer.recognize(
            path,
            fps=fps,
            aspect=camera.aspect,
            depth=next(depths, None),
            beam_size=beam_size,
            split=not no_split,
            track=display.extraction_progress,
        )
        if as_json:
            display.show_json(as_object(path, found))
        else:
            display.say(f"{path}: {found.text or '(no signs)'}")

    status = _each_file(files, read, {"text": "", "segments": []} if as_json else None)
    _save(recognizer, results, output, overwrite, fps)
    raise typer.Exit(status)


def align(
    file: Annotated[str, Argument(metavar="FILE", help="A video, frame folder or landmarks.")],
    glosses: Annotated[list[str], Argument(metavar="GLOSS...", help="What is signed, in order.")],
    model: Model = DEFAULT_MODEL,
    output: Output = None,
    overwrite: Overwrite = False,
    start: Annotated[float, Option(help="Seconds at which to start reading.")] = 0,
    end: Annotated[float | None, Option(help="Seconds at which to stop.")] = None,
    fps: Fps = DEFAULT_FPS,
    aspect: Aspect = "1",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Find when each of some known glosses is signed."""
    _check_output(output, [file], overwrite)
    recognizer = _load_for([Clip(Path(file), start=start, end=end, fps=fps)], model, device)
    found = recognizer.align(
        file, glosses, fps=fps, aspect=parse_aspect(aspect), start=start, end=end
    )
    if as_json:
        display.show_json(as_object(file, found))
    else:
        display.show_segments(found)
    _save(recognizer, {file: found}, output, overwrite, fps)


def _load_for(clips: list[Clip], model: str, device: str, *, lm: bool = True) -> slr.Recognizer:
    from slr.files.saved_model import find_model, parts_of
    from slr.media.head_start import extracting_meanwhile

    atexit.register(_skip_last_collection)
    with extracting_meanwhile(clips, parts_of(find_model(model))):
        gc.disable()  # Importing torch makes many objects, and no garbage.
        try:
            return slr.Recognizer.load(model, device=device, lm=lm)
        finally:
            gc.enable()


def _skip_last_collection() -> None:
    """It takes a fifth of a short run. Triton, though, would list its objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _check_output(output: Path | None, files: list[str], overwrite: bool) -> None:
    if output:
        from slr.outputs import check_output

        check_output(output, files, overwrite=overwrite)


def _save(
    recognizer: slr.Recognizer,
    results: dict[str, slr.Recognition],
    output: Path | None,
    overwrite: bool,
    fps: float,
) -> None:
    if output and results:
        parts = getattr(recognizer.features, "parts", Parts.HANDS).name.lower()
        slr.save_results(results, output, overwrite=overwrite, fps=fps, parts=parts)
        display.note(f"Saved {output}")


def live(
    model: Model = DEFAULT_MODEL,
    folder: Annotated[Path, Option(help="Where the signs you record are kept.")] = Path("my-signs"),
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8737,
    no_open: Annotated[bool, Option("--no-open", help="Do not open a browser.")] = False,
    device: Device = "auto",
) -> None:
    """Read signs from your webcam in a browser, and teach it your own."""
    import asyncio

    from slr.live.workshop import Workshop

    serve = extras.load("slr.live.server").serve
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(Workshop(folder, model, device), port, not no_open, display.say))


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

    raise typer.Exit(_each_file(files, show, {"poses": []} if as_json else None))


def _each_file(files: list[str], show: Callable[[str], None], empty: Report | None) -> int:
    """Return the exit status. A file that fails stops no other; in JSON it gets `empty`."""
    failed = False
    for path in files:
        try:
            show(path)
        except SlrError as error:
            failed = True
            display.note(f"error: {error}")
            if empty:
                display.show_json({"path": path, **empty, "error": str(error)})
    return int(failed)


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
