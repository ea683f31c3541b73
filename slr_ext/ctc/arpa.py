"""Reads and writes ARPA n-gram files, plain or, if the name ends in .gz, compressed."""

import gzip
import math
import re
import zlib
from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

START, END, UNKNOWN = "<s>", "</s>", "<unk>"


class Entry(NamedTuple):
    """Base-10 logarithms, as in the file."""

    probability: float
    backoff: float = 0.0


Gram = tuple[str, ...]
Grams = dict[Gram, Entry]


def read_arpa(path: Path, wanted: Container[str]) -> Grams:
    """The n-grams made only of ``wanted`` words."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as lines:
        try:
            return _parse(lines, wanted)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is not a readable ARPA file: {error}") from error


def _parse(lines: Iterable[str], wanted: Container[str]) -> Grams:
    grams: Grams = {}
    declared: Counter[int] = Counter()
    found: Counter[int] = Counter()
    order = 0
    for number, raw in enumerate(lines, 1):
        line = raw.strip(" \t\n")
        if line.startswith("\\"):
            if line.lower() == "\\end\\":
                break
            section = re.fullmatch(r"\\(\d+)-grams:", line.lower())
            order = int(section[1]) if section else 0
        elif not order:
            if count := re.fullmatch(r"ngram\s+(\d+)\s*=\s*(\d+)", line.lower()):
                declared[int(count[1])] = int(count[2])
        elif line:
            # Not split(): a word may hold other white space, such as a no-break space.
            fields = list(filter(None, line.replace("\t", " ").split(" ")))
            words = fields[1 : order + 1]
            entry = _entry(fields[:1] + fields[order + 1 :]) if len(words) == order else None
            if entry is None:
                raise ValueError(
                    f"line {number} should hold a log-probability, {order} word(s) and "
                    f"perhaps a back-off weight, but is {line[:80]!r}"
                )
            found[order] += 1
            if all(word in wanted for word in words):
                grams[tuple(words)] = entry
    if not declared[1]:
        raise ValueError("it has no \\data\\ section that counts its 1-grams")
    for order in sorted(declared | found):
        if declared[order] != found[order]:
            raise ValueError(
                f"it declares {declared[order]} {order}-grams but holds {found[order]}"
            )
    return grams


def _entry(numbers: list[str]) -> Entry | None:
    try:
        entry = Entry(*map(float, numbers))
    except (TypeError, ValueError):
        return None
    return entry if entry.probability <= 0 and entry.backoff < math.inf else None


def write_arpa(path: Path, grams: Grams) -> None:
    counts = Counter(map(len, grams))
    orders = range(1, max(counts) + 1)
    lines = ["\\data\\", *(f"ngram {order}={counts[order]}" for order in orders)]
    for order in orders:
        lines += ["", f"\\{order}-grams:"]
        for gram in sorted(gram for gram in grams if len(gram) == order):
            probability, backoff = grams[gram]
            lines.append(
                f"{probability!r}\t{' '.join(gram)}" + (f"\t{backoff!r}" if backoff else "")
            )
    text = "\n".join([*lines, "", "\\end\\", ""]).encode()
    path.write_bytes(gzip.compress(text, mtime=0) if path.suffix.lower() == ".gz" else text)
