"""The folder of a user's own signs: its manifest, its recordings and the models made from them."""

import asyncio
import csv
import io
import math
import os
import sys
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path
from subprocess import DEVNULL, PIPE

from slr.errors import SlrError
from slr.files.manifest import find_header, list_clips
from slr.files.saved_model import DESCRIPTION_FILE
from slr.files.text import blame, read_text
from slr.live.take import Take
from slr.live.updates import Update
from slr.models import find_system
from slr.recognizer import Recognizer

# Enough for a few signs by one person, and quick enough to wait for.
STEPS = 600
LEAST_EPOCHS = 20


class Workshop:
    def __init__(self, folder: Path, model: str, device: str) -> None:
        self._folder, self._manifest = folder, folder / "manifest.csv"
        self._first_model, self._device = model, device
        self._writing, self._is_training = threading.Lock(), False
        self.use(model)
        self._counts()  # a manifest that cannot be read is refused at the start

    def use(self, name: str) -> None:
        if name not in self._models():
            raise SlrError("there is no such model")
        recognizer = Recognizer.load(name, device=self._device)
        with recognizer.open_stream():  # which refuses a model that reads only files
            self.recognizer, self._model = recognizer, name

    def describe(self) -> Update:
        return {
            "model": self._model,
            "models": self._models(),
            "level": self.recognizer.system.level,
            "folder": str(self._folder),
            "examples": sorted(self._counts().items()),
        }

    def _models(self) -> list[str]:
        saved = sorted(self._folder.glob(f"model-*/{DESCRIPTION_FILE}"), key=os.path.getmtime)
        return list(dict.fromkeys([self._first_model, *(str(path.parent) for path in saved)]))

    def _counts(self) -> Counter[str]:
        clips = list_clips(self._manifest, "words") if self._manifest.exists() else []
        return Counter(" ".join(clip.glosses) for clip in clips if clip.split != "test")

    def keep(self, take: Take) -> str:
        """Save it under a new name and list it. Nothing that is there is rewritten."""
        with self._writing, blame(self._folder):
            (self._folder / "clips").mkdir(parents=True, exist_ok=True)
            names = (f"clips/{number:04}.mp4" for number in count(1))
            listed = read_text(self._manifest) if self._manifest.exists() else ""
            name = next(n for n in names if not (n in listed or (self._folder / n).exists()))
            with (self._folder / name).open("xb") as file:
                file.write(take.encoded())
            # In the spelling that the sign already has, or it would be learnt as two.
            spelling = {label.casefold(): label for label in self._counts()}
            label = spelling.get(take.label.casefold(), take.label)
            with self._manifest.open("a", encoding="utf-8", newline="") as manifest:
                manifest.write(_row(listed, {"path": name, "label": label, "split": "train"}))
        return label

    async def train(self, report: Callable[[str], Awaitable[None]]) -> str:
        """Run `slr train` into a new folder, and return that."""
        counts = self._counts()
        if len(counts) < 2:
            raise SlrError("record at least two different signs first")
        if self._is_training:
            raise SlrError("another page is training")
        folders = (self._folder / f"model-{number}" for number in count(1))
        output = next(folder for folder in folders if not (folder / DESCRIPTION_FILE).exists())
        batches = math.ceil(counts.total() / find_system("words").schedule.batch_size)
        options = f"--epochs={max(LEAST_EPOCHS, STEPS // batches)}", f"--device={self._device}"
        command = "-P", "-m", "slr", "train", f"--output={output}", *options, "--", "words"
        self._is_training, line = True, ""
        process = await asyncio.create_subprocess_exec(
            sys.executable, *command, self._manifest, stdout=DEVNULL, stderr=PIPE
        )
        try:
            assert process.stderr
            async for raw in process.stderr:
                await report(line := raw.decode(errors="replace").strip())
            if await process.wait():
                raise SlrError(f"training failed: {line.removeprefix('error: ')}")
        finally:
            self._is_training = False
            if process.returncode is None:
                process.kill()
        return str(output)


def _row(manifest: str, cells: dict[str, str]) -> str:
    """What to append, in the manifest's own separator and columns."""
    opening = "\n" * (not manifest.endswith("\n")) if manifest else "path,label\n"
    separator, _, header = find_header(manifest or opening)
    row = io.StringIO()
    csv.DictWriter(
        row, header, extrasaction="ignore", delimiter=separator, lineterminator="\n"
    ).writerow(cells)
    return opening + row.getvalue()
