"""Stories to consolidate, and a clock that a test moves."""

import random
import time
from datetime import UTC, datetime, timedelta

BY_HAND = {"extends": "roleplay", "memory": {"consolidate": False, "buffer": 8, "recall": False}}
ACTS = ["mends", "paints", "sweeps", "measures", "polishes", "counts", "stacks", "dusts"]
THINGS = ["the fence", "the lanterns", "the porch", "the nets", "the barrels", "the shutters", "the oars"]
WHEN = ["before breakfast", "while rain drums outside", "as gulls circle", "by candlelight", "until dusk"]


class Clock:
    def __init__(self):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **amount):
        self.now += timedelta(**amount)


def story(runtime, cards=("Ann",), preset=BY_HAND, **options):
    cards = [{"name": name} for name in cards]
    return runtime.create_session(cards, user="Kai", greeting=None, preset=preset, **options)


def settings(**memory):
    return {**BY_HAND, "memory": {**BY_HAND["memory"], **memory}}


def chatter(session, messages, seed=0):
    """Messages that hold no fact and no event."""
    rng, turns = random.Random(seed), []
    for index in range(messages):
        role, name = ("assistant", "Ann") if index % 2 else ("user", "Kai")
        text = " ".join(f"{name} {rng.choice(ACTS)} {rng.choice(THINGS)} {rng.choice(WHEN)}." for _ in "abc")
        turns.append(session.append(role, text))
    return turns


def change_state(session, times):
    """Turns that hold no message."""
    for number in range(times):
        session.apply([{"op": "add", "path": "/oil", "value": number}])


def contents(memory, type="fact", **options):
    return [each.content for each in memory.all(**options) if each.type == type]


def summaries(session, **options):
    return list(session.render(**options).punchcards.summaries)


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "the background never got there"
        time.sleep(0.01)
    return result
