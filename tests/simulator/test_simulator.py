import json

import pytest

from tests.simulator.checks import REACH, Tally
from tests.simulator.faults import FAULTS, hunt, put_back
from tests.simulator.found import FOUND
from tests.simulator.program import KINDS, generate
from tests.simulator.run import play, shrink
from tests.simulator.stage import Stage

QUICK = range(30)


@pytest.fixture(scope="module")
def stage():
    with Stage() as stage:
        yield stage


def test_random_stories_leak_nothing_and_undo_exactly(stage):
    tally, failures = Tally(), {}
    for seed in range(2000):
        program = generate(seed)
        # After the first seeds, only for a rare kind of step that has not been played yet.
        if seed in QUICK or {step["do"] for step in program} - {*tally.steps, "check"}:
            failures[seed] = play(stage, program, tally)
        if seed > QUICK[-1] and len(tally.steps) == len(KINDS) - 1:
            break

    assert {seed: str(failure) for seed, failure in failures.items() if failure} == {}
    assert set(tally.steps) == set(KINDS) - {"check"}
    assert all(tally.read[output] for output in REACH)
    # The rest are where a secret's owner should find it.
    assert {output for output in REACH if not tally.secret[output]} <= {"warnings", "errors"}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_that_is_put_back_is_found(stage, name):
    seed, failure = hunt(stage, FAULTS[name])

    assert failure is not None and failure.kind != "crash", failure
    assert play(stage, generate(seed)) is None


def test_a_failure_shrinks_to_a_short_program_that_replays_from_its_text(stage):
    fault = FAULTS["a patch makes a private entry public"]
    seed, failure = hunt(stage, fault)
    with put_back(stage, fault):
        program, _ = shrink(stage, generate(seed), failure)

        assert [step["do"] for step in program] == ["story", "patch"]
        assert play(stage, json.loads(json.dumps(program))).kind == "leak"


@pytest.mark.parametrize("name", FOUND)
def test_a_program_that_once_failed_passes(stage, name):
    assert play(stage, FOUND[name]) is None
