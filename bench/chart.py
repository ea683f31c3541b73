"""Draws each row's ratios beside its target."""

from itertools import chain
from statistics import geometric_mean

from matplotlib.figure import Figure

from ratios import ratios_by_row


def save_chart(timings, path, title):
    rows = {row: [*chain(*own.values())] for row, own in ratios_by_row(timings).items()}
    figure = Figure((8, 1.2 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for at, (row, ratios) in enumerate(rows.items()):
        first = {} if at else {"label": "geometric mean"}
        axes.barh(at, geometric_mean(ratios) - 1, left=1, color="#9ecae1", **first)
        axes.plot(
            ratios, [at] * len(ratios), ".", color="#08519c", ms=3, label=None if at else "one case"
        )
        axes.plot(
            row.cpu_target or 1,
            at,
            "|",
            color="#d7301f",
            ms=12,
            mew=2,
            label=None if at else "target",
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="the fastest peer's time over ours", title=title)
    axes.set_xticks([1, 2, 3, 5, 10, 30, 100], ["1", "2", "3", "5", "10", "30", "100"])
    axes.set_yticks(range(len(rows)), [row.name for row in rows], size=8)
    axes.set_ylim(len(rows), -1)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)
