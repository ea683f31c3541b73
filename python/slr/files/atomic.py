"""Writes a file so that it is never seen half-written."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from slr.errors import SlrError


def check_new_file(path: Path, *, overwrite: bool) -> None:
    """Refuse, before any work, a file that must be kept or cannot be written."""
    if path.is_dir() or (path.exists() and not overwrite):
        raise SlrError("already exists; choose another name, or pass --overwrite")
    tempfile.TemporaryFile(dir=path.parent).close()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a hidden file to write, which takes `path`'s place if all goes well."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, more: Iterable[bytes] = ()) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(data)
        file.writelines(more)
