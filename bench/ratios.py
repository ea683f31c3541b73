"""Turns measurements into ratios: the fastest peer's median time over ours."""

from collections import defaultdict
from statistics import geometric_mean, median
from typing import NamedTuple

OURS = "slr_ext"
MEMORY_NOISE = 2**20  # smaller peaks count as this much: the kernel samples resident pages


class Row(NamedTuple):
    name: str
    cpu_target: float | None
    gpu_target: float | None


class Timing(NamedTuple):
    row: Row
    case: str
    where: str
    who: str
    seconds: float
    peak_bytes: int | None
    share: float | None
    """Of the machine's ceiling."""

    @property
    def memory(self):
        return max(self.peak_bytes, MEMORY_NOISE)

    def __str__(self):
        peak = "" if self.peak_bytes is None else f"{self.peak_bytes / 2**20:.1f} MB"
        return f"{self.seconds * 1e3:>10.3f} ms{peak:>10}"


def contests(timings):
    """Our timing and the fastest peer's, for each case that has both."""
    cases = defaultdict(dict)
    for timing in sorted(timings, key=lambda timing: timing.row.name):
        cases[timing[:3]][timing.who] = timing
    for entries in cases.values():
        if (ours := entries.pop(OURS, None)) and entries:
            yield ours, min(entries.values(), key=lambda timing: timing.seconds)


def case_lines(timings):
    for ours, peer in contests(timings):
        yield (
            f"{ours.row.name:<30}{ours.case:<44}{ours.where:>7}{ours}  "
            f"{peer.who:<17}{peer}{peer.seconds / ours.seconds:>7.2f}x"
            + (f"{ours.share:>6.0%}" if ours.share else "")
        )


def ratios_by_row(timings):
    rows = defaultdict(lambda: defaultdict(list))
    for ours, peer in contests(timings):
        rows[ours.row][ours.where].append(peer.seconds / ours.seconds)
    return rows


def row_lines(timings):
    rows, memory, shares = ratios_by_row(timings), defaultdict(float), defaultdict(list)
    for ours, peer in contests(timings):
        shares[ours.row] += [ours.share] * bool(ours.share)
        if peer.peak_bytes is not None:
            memory[ours.row] = max(memory[ours.row], ours.memory / peer.memory)

    places = sorted({where for ratios in rows.values() for where in ratios})
    columns = [*places, "mean", "worst", "target", "memory", "ceiling", "at best"]
    yield f"{'fastest peer / ours':<32}" + "".join(f"{column:>8}" for column in columns)
    for row, ratios in rows.items():
        every = [ratio for some in ratios.values() for ratio in some]
        target = row.gpu_target if "GPU" in places else row.cpu_target
        figures = [geometric_mean(ratios[where]) if ratios[where] else None for where in places]
        figures += [geometric_mean(every), min(every), target, memory[row]]
        figures += [median(shares[row] or [0]), max(shares[row], default=0)]
        met = min(every) >= 1 and geometric_mean(every) >= (target or 0)
        cells = "".join(f"{figure:>8.2f}" if figure else f"{'-':>8}" for figure in figures)
        yield f"{row.name:<32}{cells}  {'met' if met else 'MISSED'}"
    yield "memory: our peak over the fastest peer's, in the case where that is highest"
    yield "ceiling: our share of the machine's multiply-adds or bandwidth, in the median case"
