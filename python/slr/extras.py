"""Imports the libraries that only `slr-ext[all]` installs."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from slr.errors import MissingLibraryError

SYSTEM_LIBRARIES = ("libGL", "libEGL", "libgthread", "libglib")


def load(name: str) -> Any:
    with explained(name, ImportError):
        return import_module(name)


@contextmanager
def explained(name: str, failure: type[Exception]) -> Iterator[None]:
    """Turn a failure to load a library into what to install."""
    try:
        yield
    except failure as error:
        if any(library in str(error) for library in SYSTEM_LIBRARIES):
            cure = "install the system packages libgl1, libegl1, libgles2 and libglib2.0-0"
        else:
            cure = 'run `pip install ".[all]"` in the slr-ext folder'
        raise MissingLibraryError(f"cannot import {name} ({error}): {cure}") from None
