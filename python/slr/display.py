"""Shows results to a person at a terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from slr.scoring import EDITS, Report

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

    from slr.recognition import Recognition
    from slr.training.fitting import Epoch, Progress

YES_NO = {True: "yes", False: "no", None: "unknown"}
LISTED_GLOSSES = 10


def printable(text: str) -> str:
    """Spell out control characters, which in a label or path could command the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(text: str) -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False), flush=True)


def show_scores(report: Report) -> None:
    say(
        f"WER {_percent(report['wer'])}: {report['errors']} errors in {report['words']} words "
        f"({', '.join(f'{report[edit]} {edit}' for edit in EDITS)}), {report['count']} sentences"
    )
    _show_signers(
        report,
        lambda own: (
            {"sentences": own["count"], "words": own["words"]}
            | {edit[:3]: own[edit] for edit in EDITS}
            | {"WER": _percent(own["wer"])}
        ),
    )


def _show_signers(report: Report, columns: Callable[[Report], Report]) -> None:
    rows = []
    for signer, figures in report["signers"].items():
        rows.append({"signer": signer} | columns(figures))
        if "seen_in_training" in figures:
            rows[-1]["seen in training"] = YES_NO[figures["seen_in_training"]]
    _show_table(rows)


def _show_accuracy(report: Report) -> None:
    say(
        f"Accuracy {_percent(report['accuracy'])}, top-5 {_percent(report['top5'])}: "
        f"{report['count']} clips, {report['no_signer']} with no signer found"
    )
    macro = ", ".join(f"{name} {_percent(report[name])}" for name in ("precision", "recall", "f1"))
    say(f"Macro {macro}; calibration error {_percent(report['calibration_error'])}")
    _show_signers(
        report, lambda own: {"clips": own["count"], "accuracy": _percent(own["accuracy"])}
    )
    mutual = [f"{' <-> '.join(e['labels'])} ({e['count']})" for e in report["mutual_confusions"]]
    one_way = [
        f"{e['label']} -> {e['read_as']} ({e['count']})" for e in report["one_way_confusions"]
    ]
    for name, entries in (("Mutual", mutual), ("One-way", one_way)):
        if entries:
            say(f"{name} confusions: {', '.join(entries)}")


def show_evaluation(report: Report) -> None:
    if "accuracy" in report:
        _show_accuracy(report)
    else:
        show_scores(report)
        say(
            f"Wrong sentences: {report['wrong_sentences']} ({report['search_errors']} search "
            f"errors, {report['model_errors']} model errors, {report['no_signer']} with no signer)"
        )
    if not report["signers"]:
        say("The data names no signers, so they may have been seen in training.")
    if unknown := report["unknown_glosses"]:
        listed = " ".join(unknown[:LISTED_GLOSSES]) + " ..." * (len(unknown) > LISTED_GLOSSES)
        say(f"Glosses that the model does not know: {len(unknown)} ({listed})")


def show_segments(recognition: Recognition) -> None:
    _show_table(
        [
            {
                "sign": segment.label,
                "start": f"{segment.start:.2f} s",
                "end": f"{segment.end:.2f} s",
                "confidence": f"{segment.confidence:.2f}",
            }
            for segment in recognition.segments
        ]
    )


def show_installation(info: dict[str, Any]) -> None:
    say(f"slr-ext {info['version']} (Python {info['python']}, torch {info['torch']})")
    available = ", ".join(info["instruction_sets"])
    say(f"Instruction set: {info['instruction_set']} (of {available}); {info['threads']} threads")
    say(f"CUDA built: {YES_NO[info['cuda_built']]}; usable: {YES_NO[info['cuda_usable']]}")
    say(f"  {info['cuda_status']}")
    say(f"Models: {', '.join(info['models'])}")
    say(f"Cells: {', '.join(info['cells'])}")


def _bar(title: str) -> Bar:
    from rich import progress as bars  # Here, so that `slr --help` is quick.
    from rich.console import Console

    console = Console(stderr=True)
    columns = bars.TextColumn(title), bars.BarColumn(), bars.TimeRemainingColumn()
    return bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def extraction_progress(steps: Iterable[Any], total: int) -> Iterator[Any]:
    """Show a bar on a terminal, and otherwise a line for each tenth of the work."""
    with _bar(f"Preparing {total} files") as bar:
        for done, step in enumerate(bar.track(steps, total), 1):
            if bar.disable and done * 10 // total > (done - 1) * 10 // total:
                note(f"prepared {done}/{total}")
            yield step


@contextmanager
def training_progress() -> Iterator[Progress]:
    """Give a callback that prints a line for each epoch, under a bar if there is a terminal."""
    bar = _bar("Training")
    task = bar.add_task("", total=None)

    def advance(epoch: Epoch) -> None:
        bar.start()  # only now, as extraction has a bar of its own
        bar.update(task, completed=epoch.number, total=epoch.total)
        line = f"epoch {epoch.number}/{epoch.total}  loss {epoch.loss:.3f}"
        if epoch.validation_wer is not None:
            line += f"  validation errors {_percent(epoch.validation_wer)}"
        note(f"{line}  {epoch.seconds:.1f} s")

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.2%}"


def _show_table(rows: list[dict[str, Any]]) -> None:
    if not rows:
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(rows[0]):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        # Text, because Rich would read a plain string as markup.
        table.add_row(*(Text(printable(str(cell))) for cell in row.values()))
    Console().print(table)
