"""Writes a file so that it is never seen half-written."""

import os
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, data: bytes, more: Iterable[bytes] = ()) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.writelines(more)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
