"""The saved-model folder: model.json, and the files that it names."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from slr.clip import Parts
from slr.defaults import DEFAULT_MODEL
from slr.errors import SlrError
from slr.files.atomic import write_atomically
from slr.files.text import blame, read_text

if TYPE_CHECKING:  # `parts_of` must be quick to import.
    from torch import Tensor

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parents[1] / "bundled"
DESCRIPTION_FILE = "model.json"
SUFFIXES = {"weights": ".safetensors", "ngrams": ".arpa"}
MAX_FILE_BYTES = 2 * 2**30


def find_model(name: str | os.PathLike[str]) -> Path:
    """A folder, or else the bundled model of that name."""
    return (
        BUNDLED / DEFAULT_MODEL
        if os.fspath(name) == DEFAULT_MODEL and not Path(name, DESCRIPTION_FILE).exists()
        else Path(name)
    )


def check_destination(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or holds a model that must be kept."""
    with blame(folder):
        if (folder / DESCRIPTION_FILE).exists() and not overwrite:
            raise SlrError("already holds a model; choose another folder, or pass --overwrite")
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()


class SavedModel(NamedTuple):
    description: dict[str, Any]
    weights: dict[str, Tensor]
    ngrams: Path | None


def write_model(
    folder: Path,
    description: dict[str, Any],
    weights: dict[str, Tensor],
    arpa: bytes | None,
    *,
    overwrite: bool,
) -> None:
    """Save a model so that the folder holds the old one or the new one at every moment.

    Files are named by their content, so replacing model.json is the one step that switches.
    """
    import safetensors.torch

    check_destination(folder, overwrite=overwrite)
    tensors = {name: weight.cpu().contiguous() for name, weight in weights.items()}
    parts = {"weights": safetensors.torch.save(tensors)} | ({"ngrams": arpa} if arpa else {})
    names = {part: _file_name(part, data) for part, data in parts.items()}
    description = {"format_version": FORMAT_VERSION} | names | description
    with blame(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for part, data in parts.items():
            write_atomically(folder / names[part], data)
        text = json.dumps(description, ensure_ascii=False, indent=2) + "\n"
        write_atomically(folder / DESCRIPTION_FILE, text.encode(errors="backslashreplace"))
        for part, suffix in SUFFIXES.items():
            for old in folder.glob(f"{part}-{'[0-9a-f]' * 16}{suffix}"):
                if old.name != names.get(part):
                    old.unlink()


def parts_of(folder: Path) -> Parts | None:
    """The landmarks that a model reads, if it says. Any fault is left to `read_model`."""
    with suppress(SlrError, OSError, ValueError, LookupError, TypeError, RecursionError):
        return Parts.named(str(json.loads(read_text(folder / DESCRIPTION_FILE))["parts"]))
    return None


def read_model(folder: Path) -> SavedModel:
    import safetensors.torch

    with blame(folder):
        if not (folder / DESCRIPTION_FILE).is_file():
            raise SlrError(f"not a saved model: there is no {DESCRIPTION_FILE} in it")
    with blame(folder / DESCRIPTION_FILE):
        try:
            description = json.loads(read_text(folder / DESCRIPTION_FILE))
            version = description["format_version"]
            if version != FORMAT_VERSION:
                raise SlrError(f"has format version {version}; this slr reads {FORMAT_VERSION}")
            weights = folder / Path(description["weights"]).name
            ngrams = folder / Path(description["ngrams"]).name if "ngrams" in description else None
        except ValueError, KeyError, TypeError, RecursionError:
            raise SlrError("not the description of an slr model") from None
    if ngrams:
        _read_checked("ngrams", ngrams)
    try:
        tensors = safetensors.torch.load(_read_checked("weights", weights))
    except safetensors.SafetensorError:
        raise SlrError(f"{weights}: not a safetensors file") from None
    return SavedModel(description, tensors, ngrams)


def _read_checked(part: str, path: Path) -> bytes:
    with blame(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SlrError(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB for {part}")
        data = path.read_bytes()
        if _file_name(part, data) != path.name:
            raise SlrError("damaged: its checksum does not match its name")
    return data


def _file_name(part: str, data: bytes) -> str:
    return f"{part}-{hashlib.sha256(data).hexdigest()[:16]}{SUFFIXES[part]}"
