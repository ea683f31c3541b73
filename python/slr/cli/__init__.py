"""The `slr` command. Each command imports what it needs, so that `--help` is quick."""

import io
import logging
import sys

import typer

from slr import display
from slr.cli import learning, reading, tools
from slr.errors import SlrError
from slr.ranks import rank

app = typer.Typer(
    help="Train, evaluate and run sign language recognizers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    reading.demo,
    reading.recognize,
    reading.live,
    reading.align,
    reading.head_pose,
    learning.train,
    learning.evaluate,
    learning.crossval,
    learning.score,
    learning.settings,
    tools.extract,
    tools.export,
    tools.info,
):
    app.command("eval" if command is learning.evaluate else None)(command)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        display.note("warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("slr")
    log.setLevel(logging.ERROR if rank() else logging.INFO)
    log.handlers = [_NoteHandler()]
    try:
        app(prog_name="slr")
    except SlrError as error:
        display.note(f"error: {error}")
        sys.exit(1)
