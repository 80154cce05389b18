"""Building a prompt, against other builders. The figures at each length also make the plot."""

from functools import partial
from itertools import takewhile

import pytest

import punchcard

from . import internals
from .peers.floor import Floor
from .peers.process import Process
from .timing import alternate, timed
from .workloads import BUDGET, Plain, Saga, prose, saga_state

GPT2 = "openai-community/gpt2"
PLAIN = "Plain: one append and one render"
SAGA = "Saga: one turn, with lore and state"
TAIL = 150
# A peer's steps are slow and all alike, so it plays only the last few of each round.
PEER_STEPS = 8


class PlainDuel:
    def __init__(self, player, poet, steps, **options):
        self._player, self._poet, self._steps = player, poet, steps
        history = [{"role": turn.role, "content": turn.text} for turn in player.session.history()]
        poet.ask("start", system=player.story.system, history=history, budget=BUDGET, **options)

    def ours(self):
        roles = ("user", "assistant") * (self._steps // 2)
        self._messages = [{"role": role, "content": prose(self._player.story.rng, 60)} for role in roles]
        self._prompts = []
        return partial(timed, self._step, self._messages, settle=self._player.settle, results=self._prompts)

    def theirs(self, last, steps):
        self._poet.ask("add", messages=self._messages[:-steps])
        return partial(self._their_round, last, steps)

    def _step(self, message):
        self._player.session.append(message["role"], message["content"])
        prompt = self._player.session.render()
        prompt.to_openai()  # A caller pays for this too.
        return prompt.messages

    def _their_round(self, last, steps):
        times = self._poet.round("play", messages=self._messages[-steps:], last=last)
        for ours, theirs in zip(self._prompts[-steps:], self._poet.results, strict=True):
            # Poet counts no frames and cuts one message at a time, so it keeps some older ones too.
            assert ours == [theirs[0], *theirs[1 - len(ours) :]]
            assert len(ours) > len(theirs) / 2
        return times


@pytest.fixture
def against_poet(benchmark, stores, sizes, installed):
    def run(turns, *, story=None, tokenizer=None, remember=True, last=TAIL, rounds=sizes.rounds):
        with Process(installed("poet") / "bin" / "python", "-m", "benchmarks.peers.poet") as poet:
            player = stores.player(story or Plain(), turns, tokenizer=tokenizer)
            steps = 2 * sizes.round if turns >= 500 and last else 32
            duel = PlainDuel(player, poet, steps, tokenizer=tokenizer, remember=remember)
            theirs = partial(duel.theirs, last, PEER_STEPS if last else 1)
            return alternate(benchmark, duel.ours, theirs, rounds=rounds)

    return run


def test_plain_against_prompt_poet(against_poet, report):
    ours, poet = against_poet(500)
    report.speedup("Plain at 1,000 messages, against prompt-poet's last 150; o200k", ours, poet)


def test_plain_against_prompt_poet_tokenizing_afresh(against_poet, report):
    report.speedup("  when it tokenizes afresh", *against_poet(500, remember=False), at_least=35)


def test_plain_against_prompt_poet_with_no_consolidation(against_poet, report):
    report.speedup(
        "  afresh, with consolidation off", *against_poet(500, remember=False, story=Plain(consolidate=False))
    )


def test_plain_against_prompt_poet_with_gpt2(full, against_poet, report):
    series = against_poet(500, remember=False, tokenizer=GPT2)
    report.speedup("  afresh, with GPT-2's tokenizer", *series, at_least=35)


def test_plain_against_prompt_poet_with_a_full_window(against_poet, report):
    series = against_poet(500, remember=False, story=Plain(step=1))
    report.speedup("  afresh, with o200k and step=1", *series, at_least=35)


@pytest.mark.parametrize("length", ["short", "middle", "long"])
def test_plain_curve(against_poet, report, sizes, length):
    turns = getattr(sizes, length)
    ours, poet = against_poet(turns, rounds=min(sizes.rounds, 5))
    report.point(PLAIN, "Punchcard", 2 * turns, ours)
    report.point(PLAIN, "prompt-poet, given the last 150", 2 * turns, poet)


@pytest.mark.parametrize("length", ["short", "middle"])
def test_plain_curve_of_prompt_poet_given_everything(against_poet, report, sizes, length):
    turns = getattr(sizes, length)
    _, poet = against_poet(turns, last=0, rounds=min(sizes.rounds, 3))
    report.point(PLAIN, "prompt-poet, given all", 2 * turns, poet)


def floor_at(player):
    story = player.story
    floor = Floor(
        instructions=punchcard.load_preset("roleplay").options["instructions"],
        char=story.cast[0],
        user="Tobin",
        description=story.system,
        entries=story.book.entries().values(),
        state=saga_state(story.nodes),
        shown=story.SHOWN,
        budget=BUDGET,
        count=internals.count_tokens(player.runtime),
    )
    for turn in player.session.history():
        floor.append(turn.role, turn.text)
    return floor


def floor_round(floor, player):
    """The turns that we have just played."""
    remembered = [list(takewhile(lambda each: each["role"] == "system", each[2:])) for each in player.prompts]
    prompts = []
    times = timed(
        lambda turn: floor.play(*turn), zip(player.scripts, remembered, strict=True), results=prompts
    )
    assert prompts == player.prompts
    return times


@pytest.mark.parametrize("length", ["short", "middle", "long"])
def test_saga_against_the_floor(benchmark, stores, sizes, report, length):
    turns = getattr(sizes, length)
    player = stores.player(Saga(), turns)
    theirs = partial(floor_round, floor_at(player), player)
    rounds = sizes.rounds if length == "short" else min(sizes.rounds, 5)
    ours, floor = alternate(
        benchmark,
        player.side(sizes.round, form=lambda prompt: prompt.messages),
        lambda: theirs,
        rounds=rounds,
    )
    report.point(SAGA, "Punchcard", 2 * turns, ours)
    report.point(SAGA, "the floor: plain Jinja2", 2 * turns, floor)
    if length == "short":
        report.growth(f"Saga, one turn at {turns:,}, against the floor", ours, floor, at_most=2)
