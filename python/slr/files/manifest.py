"""Lists the clips of a data set: a CSV manifest, or a folder of class folders."""

import csv
import io
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from slr.clip import Clip
from slr.errors import SlrError
from slr.files.elan import elan_clips, split_tier
from slr.files.layouts import class_folder_clips, phoenix_clip, sign_mnist_clip, wlasl_clips
from slr.files.text import blame, parse_aspect, parse_glosses, parse_number, read_text

SEPARATORS = ",;\t|"
MAX_HEADER_ROW = 50
COLUMNS = ("path", "label", "signer", "split", "start", "end", "fps", "aspect", "depth")
# A manifest's, then Sign Language MNIST's, PHOENIX-2014's and PHOENIX-2014T's.
HEADERS = (
    ("path", "label"),
    ("label", "pixel784"),
    ("folder", "signer", "annotation"),
    ("name", "speaker", "orth"),
)
SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}


def list_clips(data: Path, level: str = "sentences") -> list[Clip]:
    with blame(data):
        if data.is_dir():
            clips = list(class_folder_clips(data, photos_are_clips=level == "letters"))
        elif elan := split_tier(data):
            clips = elan_clips(*elan)
        else:
            clips = list(
                wlasl_clips(data) if data.suffix.lower() == ".json" else _manifest_clips(data)
            )
        if not clips:
            raise SlrError("lists no clips; give a CSV manifest, or a folder of class folders")
    if level == "words":  # a word's label may hold spaces, as THANK YOU
        return [
            replace(clip, glosses=(" ".join(clip.glosses),)) if clip.glosses else clip
            for clip in clips
        ]
    return clips


def _manifest_clips(manifest: Path) -> Iterator[Clip]:
    text = read_text(manifest)
    separator, header_row, header = find_header(text)
    if repeated := [name for name in COLUMNS if header.count(name) > 1]:
        raise SlrError(f"the header has more than one {repeated[0]!r} column")
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    signers: dict[str, str] = {}
    try:
        for row in islice(rows, header_row + 1, None):
            cells = [cell.strip() for cell in row]
            is_header = [cell.lower() for cell in cells] == header
            if any(cells) and not is_header:
                with blame(f"line {rows.line_num}"):
                    yield from _annotated(_row_clip(manifest, header, cells, signers))
    except csv.Error as error:
        raise SlrError(f"line {rows.line_num}: {error}") from None


def _annotated(row: Clip) -> list[Clip]:
    """A row that names an ELAN file stands for the annotations of the tier that is its label."""
    if row.path.suffix.lower() != ".eaf":
        return [row]
    with blame(row.path):
        clips = elan_clips(row.path, " ".join(row.glosses))
    return [
        replace(clip, signer=row.signer or clip.signer, split=row.split)
        for clip in clips
        if row.start <= clip.start < (row.end or math.inf)
    ]


def find_header(text: str) -> tuple[str, int, list[str]]:
    """Return the separator, and the index and cells of the row that names path and label."""
    for separator in SEPARATORS:
        lines = io.StringIO(text, newline=None)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for index, row in enumerate(islice(rows, MAX_HEADER_ROW)):
                header = [cell.strip().lower() for cell in row]
                if any(set(needed) <= set(header) for needed in HEADERS):
                    return separator, index, header
        except csv.Error:
            continue
    raise SlrError("found no header row with the columns path and label")


def _row_clip(table: Path, header: list[str], cells: list[str], signers: dict[str, str]) -> Clip:
    if "path" in header and "label" in header:
        return _clip(table.parent, header, cells, signers)
    if "pixel784" in header:
        return sign_mnist_clip(table, cells)
    return phoenix_clip(table, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)))


def _clip(folder: Path, header: list[str], cells: list[str], signers: dict[str, str]) -> Clip:
    if any(cells[len(header) :]):
        raise SlrError(
            f"{len(cells)} cells under {len(header)} columns; quote cells that hold the separator"
        )
    row = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
    if any("\n" in row.get(name, "") for name in COLUMNS):
        raise SlrError("a cell runs over several lines; is a quotation mark left open?")
    split = SPLITS.get(row["split"].lower()) if "split" in row else None
    if "split" in row and split is None:
        raise SlrError(f"split is {row['split']!r}; use train, val or test")
    if not row["path"]:
        raise SlrError("the path is empty")
    if not row["label"] and split != "test":
        raise SlrError("the label is empty")
    numbers: dict[str, Any] = {
        key: parse_number(key, row[key]) for key in ("start", "end", "fps") if row.get(key)
    }
    if row.get("aspect"):
        numbers["aspect"] = parse_aspect(row["aspect"])
    paths = {key: folder / row[key].replace("\\", "/") for key in ("path", "depth") if row.get(key)}
    # "Ann" and "ann" are one signer, spelt as in the first of their rows.
    name = row.get("signer", "")
    signer = signers.setdefault(name.casefold(), name) or None
    return Clip(
        paths["path"],
        parse_glosses(row["label"]),
        signer,
        split,
        depth=paths.get("depth"),
        **numbers,
    )
