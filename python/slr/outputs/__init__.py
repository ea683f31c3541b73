"""Saves results in the format that a file's suffix names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from slr.clip import Clip, Parts
from slr.defaults import DEFAULT_FPS
from slr.errors import SlrError
from slr.files import results as formats
from slr.files.atomic import check_new_file, replacing
from slr.files.elan import encode_elan
from slr.files.kinds import Kind, kind_of
from slr.files.text import blame
from slr.recognition import Recognition
from slr.scoring import PathLike

OF_SEVERAL = {".csv": formats.encode_csv, ".json": formats.encode_json}
SUBTITLES = {".srt": formats.encode_srt, ".vtt": formats.encode_vtt}
SUFFIXES = (".eaf", *SUBTITLES, *OF_SEVERAL, ".mp4")


def check_output(output: Path, sources: Sequence[PathLike], *, overwrite: bool) -> None:
    suffix = output.suffix.lower()
    with blame(output):
        if suffix not in SUFFIXES:
            raise SlrError(f"its name must end in {', '.join(SUFFIXES)}")
        if len(sources) != 1 and suffix not in OF_SEVERAL:
            raise SlrError("can hold the signs of only one file; use .csv or .json for several")
        if output.resolve() in {Path(source).resolve() for source in sources}:
            raise SlrError("is also an input")
        check_new_file(output, overwrite=overwrite)
    if suffix == ".mp4":
        with blame(sources[0]):
            if kind_of(Clip(Path(sources[0]))) not in (Kind.VIDEO, Kind.FRAMES):
                raise SlrError("an .mp4 can be drawn only on a video or a folder of frames")


def save_results[Source: PathLike](
    results: Mapping[Source, Recognition],
    output: PathLike,
    *,
    overwrite: bool = False,
    fps: float = DEFAULT_FPS,
    parts: str = "hands",
) -> None:
    """Save what was read from each file. `fps` and `parts`, as in `extract`, are for an .mp4."""
    output, named = Path(output), {str(source): found for source, found in results.items()}
    check_output(output, list(named), overwrite=overwrite)
    suffix = output.suffix.lower()
    with blame(output), replacing(output) as partial:
        if suffix in OF_SEVERAL:
            partial.write_bytes(OF_SEVERAL[suffix](named))
            return
        ((source, found),) = named.items()
        if suffix in SUBTITLES:
            partial.write_bytes(SUBTITLES[suffix](found.segments))
        elif suffix == ".eaf":
            partial.write_bytes(encode_elan(found.segments, Path(source), output))
        else:
            from slr.outputs.overlay import write_overlay  # Slow to import.

            write_overlay(Clip(Path(source), fps=fps), Parts.named(parts), found.segments, partial)
