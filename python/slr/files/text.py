"""Text files, and the numbers and glosses that people type in them."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slr.errors import SlrError

MAX_TEXT_BYTES = 128 * 2**20
MAX_GLOSSES = 5000


@contextmanager
def blame(place: object) -> Iterator[None]:
    """Start the message of any error raised inside with the file, or line, that caused it."""
    try:
        yield
    except SlrError as error:
        raise type(error)(f"{place}: {error}") from None
    except OSError as error:
        raise SlrError(f"{place}: {error.strerror or error}") from None


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise SlrError(f"larger than the limit of {MAX_TEXT_BYTES >> 20} MiB for a text file")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SlrError("not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise SlrError("holds NUL characters; save it as UTF-8 text")
    return text


def parse_number(name: str, text: str) -> float:
    """Read a number with a decimal point or comma, or a ratio such as 30000/1001."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise SlrError(
            f"{name} {text!r} is ambiguous; write {text.replace(',', '.')} "
            f"or {text.replace(',', '')}"
        )
    numerator, _, denominator = text.replace(",", ".").partition("/")
    try:
        return float(numerator) / float(denominator or 1)
    except ValueError, ZeroDivisionError:
        raise SlrError(f"{name} {text!r} is not a number") from None


def parse_aspect(text: str) -> float:
    return parse_number("aspect", text.replace(":", "/"))


def parse_glosses(text: str) -> tuple[str, ...]:
    # macOS spells Ü in folder names as U plus an accent; NFC makes both spellings one gloss.
    glosses = unicodedata.normalize("NFC", text).split(maxsplit=MAX_GLOSSES)
    if len(glosses) > MAX_GLOSSES:
        raise SlrError(f"more than the limit of {MAX_GLOSSES} glosses in a sentence")
    return tuple(glosses)
