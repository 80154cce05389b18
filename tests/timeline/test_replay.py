"""The timeline against a model that keeps each turn's whole path, and plays it from the root."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import punchcard

KEYS = st.sampled_from("abc")
PICK = st.integers(0, 10_000)
COMMAND = st.tuples(st.sampled_from(["add", "insert", "remove"]), KEYS, st.integers(1, 9))
ACTION = st.one_of(
    st.tuples(st.just("reply"), st.lists(COMMAND, max_size=3)),
    st.tuples(st.just("ops"), st.lists(COMMAND, max_size=2)),
    st.tuples(st.just("patch"), st.tuples(KEYS, st.integers(1, 9))),
    st.tuples(st.just("many"), st.integers(20, 60)),
    st.tuples(st.just("checkout"), PICK),
    st.tuples(st.just("edit"), st.tuples(PICK, st.lists(COMMAND, max_size=2))),
    st.tuples(st.just("delete"), PICK),
    st.tuples(st.sampled_from(["swipe", "reopen"]), st.none()),
)


def run(state, command):
    verb, key, number = command
    if verb == "insert":
        return {**state, key: number}
    if key not in state:
        return None
    if verb == "add":
        return {**state, key: state[key] + number}
    return {name: value for name, value in state.items() if name != key}


def run_all(state, commands):
    for command in commands:
        state = None if state is None else run(state, command)
    return state


def naive(steps):
    state, patches = {"a": 0}, {}
    for kind, given_ in steps:
        if kind == "patch":
            patches[given_[0]] = given_[1]
            continue
        # A reply's commands stand alone; ops are all or none.
        for batch in [[command] for command in given_] if kind == "reply" else [given_]:
            after = run_all(state, batch)
            state = state if after is None else after
    return state, patches


def as_reply(commands):
    forms = {"add": "_.add('{}', {});", "insert": "_.insert('', '{}', {});", "remove": "_.remove('{}');"}
    return "Text. " + " ".join(forms[verb].format(key, number) for verb, key, number in commands)


def as_ops(commands):
    names = {"add": "increment", "insert": "add", "remove": "remove"}
    return [{"op": names[verb], "path": f"/{key}", "value": number} for verb, key, number in commands]


class Story:
    def __init__(self, file):
        self.file = file
        self.runtime = punchcard.open(file, embedder=None)
        self.session = self.runtime.create_session({"name": "A", "marks": {}}, id="s", state={"a": 0})
        self.head = self.session.head.id
        self.steps = {self.head: ()}

    def ids(self):
        turn, ids = self.session.head, []
        while turn.parent is not None:
            ids.insert(0, turn.id)
            turn = self.session.turn(turn.parent)
        return ids

    def wrote(self, turn, step):
        assert turn.parent == self.head
        self.steps[turn.id], self.head = (*self.steps[self.head], step), turn.id

    def rewrote(self, steps):
        ids = self.ids()
        assert len(ids) == len(steps)
        for depth, id in enumerate(ids, 1):
            assert self.steps.setdefault(id, steps[:depth]) == steps[:depth]
        self.head = self.session.head.id

    def reply(self, commands):
        self.wrote(self.session.append("assistant", as_reply(commands)), ("reply", commands))

    def many(self, count):
        for _ in range(count):
            self.reply([("add", "a", 1)])

    def ops(self, commands):
        fits = run_all(naive(self.steps[self.head])[0], commands) is not None
        try:
            self.wrote(self.session.apply(as_ops(commands)), ("ops", commands))
            assert fits
        except punchcard.StateError:
            assert not fits

    def patch(self, pair):
        self.wrote(self.session.patch({f"character.marks.{pair[0]}": pair[1]}), ("patch", pair))

    def checkout(self, pick):
        self.head = self.session.checkout(list(self.steps)[pick % len(self.steps)]).id

    def replies(self):
        return [index for index, (kind, _) in enumerate(self.steps[self.head]) if kind == "reply"]

    def swipe(self, _):
        if replies := self.replies():
            expected = self.steps[self.head][: replies[-1]]
            self.head = self.session.swipe().id
            assert self.steps[self.head] == expected

    def edit(self, given_):
        if replies := self.replies():
            index, steps = replies[given_[0] % len(replies)], self.steps[self.head]
            self.session.edit(self.ids()[index], as_reply(given_[1]))
            self.rewrote((*steps[:index], ("reply", given_[1]), *steps[index + 1 :]))

    def delete(self, pick):
        if steps := self.steps[self.head]:
            index = pick % len(steps)
            self.session.delete(self.ids()[index])
            self.rewrote(steps[:index] + steps[index + 1 :])

    def reopen(self, _):
        self.runtime.close()
        self.runtime = punchcard.open(self.file, embedder=None)
        self.session = self.runtime.session("s")


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(ACTION, min_size=5, max_size=20))
def test_each_turns_state_equals_a_naive_replay_from_the_root(actions):
    with tempfile.TemporaryDirectory() as folder:
        story = Story(Path(folder, "story.db"))
        try:
            for name, argument in actions:
                getattr(story, name)(argument)
                assert story.session.head.id == story.head
            for id, steps in story.steps.items():
                cards = story.session.punchcards(at=id)
                assert (cards.state.to_display(), cards.character.marks.to_display()) == naive(steps)
        finally:
            story.runtime.close()
