"""Collects the figures of a run, and compares them with their targets. A miss fails no test."""

import json
import os
import platform
import sqlite3
from collections import defaultdict
from dataclasses import asdict, dataclass

from rich import box
from rich.console import Console
from rich.table import Table


@dataclass(frozen=True)
class Row:
    """A target bounds the ratio, or our figure if there is no ratio. Times are CPU, with wall beside."""

    measure: str
    unit: str
    ours: float
    other: float | None = None
    ratio: float | None = None
    wall: tuple[float, ...] = ()
    at_least: float | None = None
    at_most: float | None = None

    @property
    def holds(self):
        judged = self.ours if self.ratio is None else self.ratio
        if self.at_least is not None:
            return judged >= self.at_least
        return None if self.at_most is None else judged <= self.at_most

    def cells(self):
        sign, bound = ("≤", self.at_most) if self.at_least is None else ("≥", self.at_least)
        return [
            self.measure,
            _figure(self.ours, self.unit),
            _figure(self.other, self.unit),
            _figure(self.ratio, "×"),
            " / ".join(_figure(each, "") for each in self.wall),
            "" if bound is None else f"{sign} {bound:g}{_suffix(self.unit if self.ratio is None else '×')}",
            {None: "", True: "yes", False: "NO"}[self.holds],
        ]


class Report:
    def __init__(self):
        self.rows = []
        # CPU milliseconds by workload, builder and number of messages.
        self.curves = defaultdict(lambda: defaultdict(dict))
        self._load = os.getloadavg()[0]

    def figure(self, measure, unit, ours, other=None, **target):
        self.rows.append(Row(measure, unit, ours, other, None if other is None else ours / other, **target))

    def time(self, measure, ours):
        self.rows.append(Row(measure, "ms", ours.median("cpu"), wall=(ours.median("wall"),)))

    def speedup(self, measure, ours, peer, **target):
        """How many times faster we are."""
        self._compare(measure, ours, peer, peer.over(ours, "cpu"), target)

    def growth(self, measure, large, small, **target):
        """How many times more the large case costs."""
        self._compare(measure, large, small, large.over(small, "cpu"), target)

    def point(self, workload, builder, messages, series):
        self.curves[workload][builder][messages] = series.median("cpu")

    def table(self):
        table = Table("Measure", box=box.MARKDOWN)
        for heading in ("Ours", "Against", "Ratio", "Wall ms", "Target", "Holds"):
            table.add_column(heading, justify="right")
        for row in self.rows:
            table.add_row(*row.cells())
        console = Console(width=200, color_system=None, markup=False)
        with console.capture() as captured:
            console.print(table)
        return captured.get().strip()

    def write(self, file):
        machine = {
            "system": platform.platform(),
            "cores": os.cpu_count(),
            "python": platform.python_version(),
            "sqlite": sqlite3.sqlite_version,
            "load_before": self._load,
            "load_after": os.getloadavg()[0],
        }
        rows = [{**asdict(row), "holds": row.holds} for row in self.rows]
        file.write_text(json.dumps({"machine": machine, "rows": rows, "curves": self.curves}, indent=1))

    def _compare(self, measure, ours, other, ratio, target):
        wall = (ours.median("wall"), other.median("wall"))
        self.rows.append(Row(measure, "ms", ours.median("cpu"), other.median("cpu"), ratio, wall, **target))


def _figure(value, unit):
    if value is None:
        return ""
    decimals = 0 if value >= 100 or isinstance(value, int) else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}{_suffix(unit)}"


def _suffix(unit):
    return unit if unit in ("", "×", "%") else f" {unit}"
