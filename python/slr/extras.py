"""Imports the libraries that only `slr-ext[all]` installs."""

import sys
from importlib import import_module
from typing import Any

from slr.errors import MissingLibraryError


def load(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        if "libGL" in str(error) or "libgthread" in str(error) or "libglib" in str(error):
            cure = "install the system packages libgl1 and libglib2.0-0"
        elif name.startswith("mediapipe") and sys.version_info >= (3, 13):
            cure = "photos and video need Python 3.12 or earlier, for MediaPipe 0.10.14"
        else:
            cure = 'run `pip install ".[all]"` in the slr-ext folder'
        raise MissingLibraryError(f"cannot import {name} ({error}): {cure}") from None
