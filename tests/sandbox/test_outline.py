import re

from hypothesis import example, given
from hypothesis import strategies as st

import punchcard

STATE = {
    "party": [[{"name": "Bo", "hp": [5, "HP"]}], "Who is here"],
    "bag": [["rope", "茶"], "Carried\nby hand"],
    "gold": 3,
    "notes": {"v1.2": "a\nb", "empty": {}},
}


def test_an_outline_has_a_line_for_each_value_with_scalars_first(runtime):
    session = runtime.create_session({"name": "A"}, state=STATE)
    assert session.render_string("{{ state | outline }}").splitlines() == [
        "gold: 3",
        "party:  // Who is here",
        'party[0][0].name: "Bo"',
        "party[0][0].hp: 5  // HP",
        'bag: ["rope", "茶"]  // Carried by hand',
        'notes["v1.2"]: "a\\nb"',
        "notes.empty: {}",
    ]
    assert session.render_string("{{ state.gold | outline(9, 'gold') }}{{ nope | outline }}") == "gold: 3"


def test_an_outline_reads_no_more_than_it_prints(runtime):
    state = {"npcs": {f"n{n}": {"hp": n} for n in range(500)}, "log": list(range(500)), "day": 1}
    session = runtime.create_session({"name": "A"}, state=state)
    prompt = session.render(preset={"source": "{{ state | outline(4) }}\n{{ state.log | outline(2) }}"})
    assert prompt.text == "day: 1\nnpcs.n0.hp: 0\nnpcs.n1.hp: 1\nnpcs.n2.hp: 2\n…\n[0, 1]\n…"
    assert len(prompt.trace.resolved) < 15


def maybe_described(nodes):
    def describe(node):
        return {**(node if isinstance(node, dict) else {"$value": node}), "$meta": {"description": "d"}}

    return nodes | nodes.map(describe)


KEYS = st.text("ab01 .[]'\"茶", max_size=3)
TREES = st.recursive(
    maybe_described(st.just(7)),
    lambda inner: maybe_described(
        st.dictionaries(KEYS, inner, min_size=1, max_size=3)
        | st.lists(st.dictionaries(KEYS, inner, min_size=1, max_size=2), min_size=1, max_size=2)
    ),
    max_leaves=5,
)


@given(st.dictionaries(KEYS, TREES, min_size=1, max_size=3))
@example({"slots": {"0": 7, "1": 7, "$meta": {"description": "d"}}})
def test_a_reply_can_write_to_every_path_that_an_outline_shows(state):
    with punchcard.open(embedder=None) as runtime:
        session = runtime.create_session({"name": "A"}, state=state)
        before = session.render_string("{{ state | outline }}")
        paths = re.findall(r"^(.*): 7", before, re.MULTILINE)
        turn = session.append("assistant", "".join(f"_.add({path!r}, 1);\n" for path in paths))
        assert paths and not turn.rejected
        assert session.render_string("{{ state | outline }}") == before.replace(": 7", ": 8")


def test_a_nested_outline_indents_keys_in_place_of_paths(runtime):
    session = runtime.create_session({"name": "A"}, state=STATE)
    assert session.render_string("{{ state.party | outline(path='party', nested=true) }}").splitlines() == [
        "party:  // Who is here",
        "  [0]:",
        '    name: "Bo"',
        "    hp: 5  // HP",
    ]


def test_in_a_group_each_speaker_is_shown_paths_that_its_reply_can_write(runtime):
    state = {"character": {"hp": 1}, "cast": {"Bo": {"hp": 2}}}
    session = runtime.create_session([{"name": "A. Lee"}, {"name": "Bo"}], state=state, preset="rpg")
    for actor in ("A. Lee", "Bo"):
        prompt = session.render(actor=actor)
        shown = re.findall(r"^(\S.*\.hp): (\d+)$", prompt.text, re.MULTILINE)
        updates = "".join(f"_.set({path!r}, {int(hp) * 10});" for path, hp in shown)
        session.append("assistant", updates, prompt=prompt)
    assert session.punchcards().state == {"character": {"hp": 100}, "cast": {"Bo": {"hp": 200}}}
