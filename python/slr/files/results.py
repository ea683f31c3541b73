"""Recognized signs as subtitles, a table or JSON."""

import csv
import html
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from slr.recognition import Recognition, Segment

LINE_LENGTH = 42
LONGEST_GAP = 1.0  # seconds between the signs of one caption
LONGEST_CAPTION = 6.0
LINGER = 1.0  # so that a short caption can be read
FORMULA_STARTS = ("=", "+", "-", "@")
WORD_JOINER = "\N{WORD JOINER}"


class Caption(NamedTuple):
    start: float
    end: float
    text: str


def captions_of(segments: Sequence[Segment]) -> list[Caption]:
    lines: list[Caption] = []
    for sign in segments:
        if (
            lines
            and sign.start - lines[-1].end <= LONGEST_GAP
            and sign.end - lines[-1].start <= LONGEST_CAPTION
            and len(text := f"{lines[-1].text} {sign.label}") <= LINE_LENGTH
        ):
            lines[-1] = Caption(lines[-1].start, sign.end, text)
        else:
            lines.append(Caption(sign.start, sign.end, sign.label))
    limits = [*(line.start for line in lines[1:]), float("inf")]
    return [
        line._replace(end=min(max(line.end, line.start + LINGER), limit))
        for line, limit in zip(lines, limits, strict=False)
    ]


def _times(caption: Caption, point: str) -> str:
    def clock(seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{milliseconds:03}"

    return f"{clock(caption.start)} --> {clock(caption.end)}"


def encode_srt(segments: Sequence[Segment]) -> bytes:
    """SubRip has no escapes, so an invisible character breaks up what players take for markup."""
    breaks = str.maketrans(
        {mark: mark + WORD_JOINER for mark in "<{\\&"} | {">": WORD_JOINER + ">"}
    )
    return "".join(
        f"{number}\n{_times(caption, ',')}\n{caption.text.translate(breaks)}\n\n"
        for number, caption in enumerate(captions_of(segments), 1)
    ).encode()


def encode_vtt(segments: Sequence[Segment]) -> bytes:
    cues = (
        f"{_times(caption, '.')}\n{html.escape(caption.text, quote=False)}\n\n"
        for caption in captions_of(segments)
    )
    return "".join(["WEBVTT\n\n", *cues]).encode()


def encode_csv(results: Mapping[str, Recognition]) -> bytes:
    def as_text(cell: str) -> str:
        return f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) else cell

    table = io.StringIO()
    rows = csv.writer(table)
    rows.writerow(["path", "label", "start", "end", "confidence"])
    for path, found in results.items():
        for sign in found.segments:
            rows.writerow(
                [as_text(path), as_text(sign.label), sign.start, sign.end, sign.confidence]
            )
    return table.getvalue().encode("utf-8-sig", "backslashreplace")  # Excel needs the mark


def as_object(path: str, found: Recognition) -> dict[str, Any]:
    return {"path": path, "text": found.text, **asdict(found)}


def encode_json(results: Mapping[str, Recognition]) -> bytes:
    """One file's object, or a list of several."""
    objects = [as_object(*result) for result in results.items()]
    text = json.dumps(objects[0] if len(objects) == 1 else objects, ensure_ascii=False, indent=2)
    return f"{text}\n".encode(errors="backslashreplace")
