"""Times two sides in alternating rounds."""

import time
from statistics import median, quantiles
from typing import NamedTuple


class Round(NamedTuple):
    """In milliseconds. ``cpu`` and ``wall`` are means for one step; ``steps`` has each step's pair."""

    cpu: float
    wall: float
    steps: list[tuple[float, float]]


def clocks():
    return time.process_time() * 1000, time.perf_counter() * 1000


def cpu_seconds(process):
    """Of a ``psutil.Process``. It moves in steps of 10 ms."""
    return sum(process.cpu_times()[:2])


def timed(step, inputs, *, settle=None, results=None):
    """Run ``step`` on each input.

    ``settle`` waits for background work. Its CPU time counts, and its wall time, which no caller waits
    for, does not.
    """
    steps = []
    started, _ = clocks()
    for each in inputs:
        cpu, wall = clocks()
        result = step(each)
        cpu_after, wall_after = clocks()
        steps.append((cpu_after - cpu, wall_after - wall))
        if results is not None:
            results.append(result)
    if settle is not None:
        settle()
    return Round((clocks()[0] - started) / len(steps), sum(wall for _, wall in steps) / len(steps), steps)


class Series(list):
    """The rounds of one side."""

    def median(self, clock):
        return median(getattr(each, clock) for each in self)

    def over(self, other, clock):
        """The median of the ratios of rounds that ran next to each other."""
        return median(getattr(a, clock) / getattr(b, clock) for a, b in zip(self, other, strict=True))

    def percentile(self, percent, clock):
        steps = [step[Round._fields.index(clock)] for each in self for step in each.steps]
        return quantiles(steps, n=100)[percent - 1]


def alternate(benchmark, ours, *others, rounds):
    """Give a ``Series`` for each side, after one round of warming up.

    A side is a function that prepares a round, and returns the function that runs it.
    pytest-benchmark records our rounds; the others run between them.
    """
    series = [Series() for _ in (ours, *others)]

    def run_ours(run):
        series[0].append(run())

    def run_others(_):
        for rounds_so_far, prepare in zip(series[1:], others, strict=True):
            rounds_so_far.append(prepare()())

    benchmark.pedantic(
        run_ours, setup=lambda: ((ours(),), {}), teardown=run_others, rounds=rounds, warmup_rounds=1
    )
    return [Series(each[1:]) for each in series]
