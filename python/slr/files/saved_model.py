"""The saved-model folder: model.json, and the safetensors file that it names."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from slr.errors import SlrError
from slr.files.text import blame, read_text

FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"
MAX_WEIGHT_BYTES = 2 * 2**30


def check_destination(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or holds a model that must be kept."""
    with blame(folder):
        if (folder / DESCRIPTION_FILE).exists() and not overwrite:
            raise SlrError("already holds a model; choose another folder, or pass --overwrite")
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()


def write_model(
    folder: Path, description: dict[str, Any], weights: dict[str, Tensor], *, overwrite: bool
) -> None:
    """Save a model so that the folder holds the old one or the new one at every moment.

    Weights are named by their content, so replacing model.json is the one step that switches.
    """
    check_destination(folder, overwrite=overwrite)
    data = safetensors.torch.save({name: w.cpu().contiguous() for name, w in weights.items()})
    weights_file = _weights_name(data)
    description = {"format_version": FORMAT_VERSION, "weights": weights_file} | description
    with blame(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _write_atomically(folder / weights_file, data)
        text = json.dumps(description, ensure_ascii=False, indent=2) + "\n"
        _write_atomically(folder / DESCRIPTION_FILE, text.encode(errors="backslashreplace"))
        for old in folder.glob(f"weights-{'[0-9a-f]' * 16}.safetensors"):
            if old.name != weights_file:
                old.unlink()


def read_model(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    with blame(folder):
        if not (folder / DESCRIPTION_FILE).is_file():
            raise SlrError(f"not a saved model: there is no {DESCRIPTION_FILE} in it")
    with blame(folder / DESCRIPTION_FILE):
        try:
            description = json.loads(read_text(folder / DESCRIPTION_FILE))
            version = description["format_version"]
            if version != FORMAT_VERSION:
                raise SlrError(f"has format version {version}; this slr reads {FORMAT_VERSION}")
            weights_path = folder / Path(description["weights"]).name
        except (ValueError, KeyError, TypeError, RecursionError):
            raise SlrError("not the description of an slr model") from None
    with blame(weights_path):
        if weights_path.stat().st_size > MAX_WEIGHT_BYTES:
            raise SlrError(f"larger than the limit of {MAX_WEIGHT_BYTES >> 30} GiB for weights")
        data = weights_path.read_bytes()
        if _weights_name(data) != weights_path.name:
            raise SlrError("damaged: its checksum does not match its name")
        try:
            return description, safetensors.torch.load(data)
        except safetensors.SafetensorError:
            raise SlrError("not a safetensors file") from None


def _weights_name(data: bytes) -> str:
    return f"weights-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"


def _write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
