"""python -m tests.simulator --from 0 --stories 1000"""

import argparse
import gc
import json
import os
import signal
import sys
import time
from pathlib import Path

from .checks import REACH, Tally
from .program import generate
from .run import play, shrink
from .stage import Stage

_REPORT_SECONDS = 60


def totals(tally):
    steps, seconds = tally.steps.total(), sum(os.times()[:4])
    return (
        f"{tally.programs:,} seeds, {tally.stories:,} stories, {steps:,} steps, "
        f"{tally.full_checks:,} full checks, {tally.same_prompts:,} prompts compared, "
        f"{tally.failures:,} failures; {seconds:.0f} s of CPU, {seconds / max(steps, 1) * 1000:.1f} ms a step"
    )


def report(tally):
    print("steps:", ", ".join(f"{kind} {count:,}" for kind, count in tally.steps.most_common()))
    print(f"{'output':12}{'read':>12}{'held a marker':>16}{'held a secret':>16}")
    for output in REACH:
        print(f"{output:12}{tally.read[output]:12,}{tally.marked[output]:16,}{tally.secret[output]:16,}")
    print(totals(tally), flush=True)


def run(stage, tally, options):
    reported = time.monotonic()
    for seed in range(options.first, options.first + options.stories):
        program = generate(seed)
        failure = play(stage, program, tally)
        tally.programs += 1
        if failure:
            tally.failures += 1
            print(f"seed {seed}: {failure}", flush=True)
            if tally.failures <= options.shrink:
                program, failure = shrink(stage, program, failure)
                print(f"shrunk to {len(program)} steps: {failure}", *map(json.dumps, program), "", sep="\n")
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            print(f"to seed {seed}: {totals(tally)}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator")
    parser.add_argument("--from", dest="first", type=int, default=0, metavar="SEED")
    parser.add_argument("--stories", type=int, default=100, help="how many seeds; some start several stories")
    parser.add_argument("--shrink", type=int, default=5, metavar="N", help="shrink the first N failures")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="play a printed program, a step a line")
    options, tally = parser.parse_args(), Tally()
    if options.replay:
        with Stage() as stage:
            failure = play(
                stage, [json.loads(line) for line in options.replay.read_text().splitlines() if line]
            )
        print(failure or "no failure")
        return bool(failure)
    # Otherwise the collector passes again and again over all that was imported.
    gc.set_threshold(50_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Stage() as stage:
            run(stage, tally, options)
    finally:
        report(tally)
    return bool(tally.failures)


sys.exit(main())
