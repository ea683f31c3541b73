"""ELAN files: a tier and its video as clips, and recognized signs as a tier."""

import io
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

from slr import extras
from slr.clip import Clip
from slr.errors import SlrError
from slr.files.kinds import Kind, kind_of_file
from slr.files.text import MAX_TEXT_BYTES, blame, parse_glosses
from slr.recognition import Segment

log = logging.getLogger("slr")

TIER = "Signs"


def split_tier(data: Path) -> tuple[Path, str] | None:
    """The file and tier of `name.eaf` or `name.eaf#Tier`, or None for anything else."""
    text = str(data)
    if (at := text.lower().rfind(".eaf#")) >= 0:
        return Path(text[: at + 4]), text[at + 5 :]
    return (data, "") if data.suffix.lower() == ".eaf" else None


def elan_clips(path: Path, tier: str) -> list[Clip]:
    """A clip for each annotation. The tier may go unnamed if only one has any."""
    document = _parse(path)
    tier = _choose_tier(document, tier)
    video, origin = _video_of(document, path)
    signer = document.get_parameters_for_tier(tier).get("PARTICIPANT") or None
    try:
        written = [row[:3] for row in document.get_annotation_data_for_tier(tier) if row[2].strip()]
    except KeyError, RecursionError:
        raise SlrError(f"tier {tier} refers to times or annotations that are not there") from None
    timed = [row for row in written if None not in row and row[0] < row[1]]
    if len(timed) < len(written):
        log.warning("%s: %d annotations have no times; left out", path, len(written) - len(timed))
    clips, texts = [], defaultdict[tuple[int, int], str](str)
    for start, end, text in timed:
        texts[start, end] += f" {text}"  # a symbolic subdivision's parts share their parent's times
    for (start, end), text in sorted(texts.items()):
        with blame(f"at {start / 1000:g} s"):
            times = (start + origin) / 1000, (end + origin) / 1000
            clips.append(Clip(video, parse_glosses(text), signer, None, *times))
    return clips


def _parse(path: Path) -> Any:
    library = extras.load("pympi")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise SlrError(f"larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    try:
        return library.Eaf(path.absolute(), suppress_version_warning=True)
    except OSError:
        raise
    except Exception:  # what it raises for bad XML
        raise SlrError("not a complete ELAN file") from None


def _choose_tier(document: Any, wanted: str) -> str:
    filled: list[str] = [name for name, tier in document.tiers.items() if tier[0] or tier[1]]
    matches = [name for name in filled if not wanted or name.casefold() == wanted.casefold()]
    if wanted in filled or len(matches) == 1:
        return wanted if wanted in filled else matches[0]
    if not filled:
        raise SlrError("has no annotations")
    raise SlrError(f"name one of its tiers, as FILE.eaf#{filled[0]}: {', '.join(filled)}")


def _video_of(document: Any, path: Path) -> tuple[Path, int]:
    """The first linked video that is there, and the milliseconds of it that ELAN skips."""
    names = []
    for media in document.media_descriptors:
        for url in filter(None, (media.get("RELATIVE_MEDIA_URL"), media.get("MEDIA_URL"))):
            typed = urlparse(url).path if url.startswith("file:") else url
            for place in map(PureWindowsPath, (typed, unquote(typed))):
                if kind_of_file(Path(place.name)) is not Kind.VIDEO:
                    continue
                names.append(place.name)
                # A network share is not opened unasked.
                ways = [place.name] if place.drive else [place.as_posix(), place.name]
                if found := [video for way in ways if (video := path.parent / way).is_file()]:
                    origin = media.get("TIME_ORIGIN") or "0"
                    if not origin.isdecimal():
                        raise SlrError(f"the video's TIME_ORIGIN is {origin!r}")
                    return found[0], int(origin)
    raise SlrError(f"its video {names[-1]} is not beside it" if names else "links to no video")


def encode_elan(segments: Sequence[Segment], media: Path, destination: Path) -> bytes:
    library = extras.load("pympi")
    document = library.Eaf(author="slr-ext")
    document.rename_tier("default", TIER)
    if kind_of_file(media) is Kind.VIDEO:
        relative = Path(os.path.relpath(media, destination.parent)).as_posix()
        relative = relative if relative.startswith("../") else f"./{relative}"
        kind = "video/mp4" if media.suffix.lower() == ".mp4" else "video/*"
        document.add_linked_file(f"file://{media.resolve().as_posix()}", relative, kind)
    last_end = 0
    for segment in segments:  # a tier's annotations must not be empty or overlap
        start = max(round(segment.start * 1000), last_end)
        last_end = max(round(segment.end * 1000), start + 1)
        document.add_annotation(TIER, start, last_end, segment.label)
    document.properties = [("lastUsedAnnotationId", document.maxaid)]
    buffer = io.BytesIO()
    tree = ElementTree.ElementTree(library.Elan.to_adocument(document, True))
    tree.write(buffer, "UTF-8", xml_declaration=True)
    return buffer.getvalue()
