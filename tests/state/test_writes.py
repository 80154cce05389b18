import logging

import pytest

import punchcard
from tests.state.playing import ANN, BO, codes, op, printed, refusal, reply, shown

TOWN = {"entries": [{"keys": ["mill"], "name": "town", "comment": "town", "content": "A small town."}]}


@pytest.mark.parametrize(
    "value", [float("nan"), float("inf"), {1: 2}, {"a"}, b"a", [object()], 10**5000], ids=type
)
def test_what_is_not_json_is_refused(runtime, value):
    session = runtime.create_session(ANN)
    assert refusal(session.apply, [op("add", "/x", value)]).code == "invalid_value"
    assert refusal(session.patch, {"character.x": value}).code == "invalid_value"
    assert refusal(runtime.create_session, ANN, state={"x": value}).code == "invalid_state"


def test_a_cycle_is_refused(runtime):
    cycle = []
    cycle += [cycle, cycle]
    assert refusal(runtime.create_session(ANN).apply, [op("add", "/x", cycle)]).code == "invalid_value"


def test_values_are_copied_in_and_out(runtime):
    bag = {"rope": [1]}
    session = runtime.create_session(ANN, state={"bag": bag})
    turn = session.apply([op("add", "/sack", bag)])
    bag["rope"].append(2)
    turn.changes[0].new["rope"].append(3)
    shown(session)["bag"]["rope"].append(4)
    assert shown(session) == {"bag": {"rope": [1]}, "sack": {"rope": [1]}}


def test_an_error_names_the_pointer_at_fault(runtime):
    session = runtime.create_session(ANN, state={"a": {"$value": 1, "$meta": {"necessary": "self"}}})
    assert refusal(session.apply, [op("move", "/b", source="/nope")]).path == "/nope"
    assert refusal(session.apply, [op("move", "/b", source="/a")]).path == "/a"
    error = refusal(session.apply, [op("move", "/no/b", source="/a")])
    assert (error.code, error.path) == ("path_not_found", "/no/b")
    assert refusal(session.patch, {"character.tags[9]": 1}).path == "character.tags[9]"
    assert refusal(runtime.create_session, ANN, state={"a": [{"$meta": {"pairs": 1}}]}).path == "/a/0"


def test_two_strings_read_as_a_pair_are_explained(runtime, caplog):
    with caplog.at_level(logging.WARNING):
        session = runtime.create_session(ANN, state={"bag": ["sword", "shield"], "hp": [1, "Life"]})
        runtime.create_session(ANN, state={"$meta": {"pairs": True}, "mood": ["calm", "Mood"]})
    assert len(caplog.messages) == 1
    assert "/bag" in caplog.text and "/hp" not in caplog.text
    assert '{"$value"' in str(refusal(session.apply, [op("add", "/bag/-", "rope")]))


def test_removing_an_override_shows_the_default(runtime):
    session = runtime.create_session(ANN, state={"$meta": {"template": {"hp": 9}}, "rat": {"hp": 1}})
    [change] = session.apply([op("remove", "/rat/hp")]).changes
    assert (change.op, change.old, change.new) == ("replace", 1, 9)
    assert refusal(session.apply, [op("remove", "/rat/hp")], force=True).code == "inherited_value"


def test_a_closed_list_can_be_reordered(runtime):
    session = runtime.create_session(ANN, state={"l": {"$value": [1, 2], "$meta": {"extensible": False}}})
    turn = session.apply([op("move", "/l/-", source="/l/0")])
    assert [(change.op, change.path) for change in turn.changes] == [("remove", "/l/0"), ("add", "/l/1")]
    assert refusal(session.apply, [op("copy", "/l/-", source="/l/0")]).code == "not_extensible"


def test_an_echoed_list_keeps_the_pairs_in_its_items(runtime):
    session = runtime.create_session(ANN, state={"pets": [{"mood": ["calm", "Mood"]}]})
    reply(session, "_.set('pets', [{mood: ['sad', 'Mood']}]);")
    assert session.punchcards().state.to_prompt() == {"pets": [{"mood": ["sad", "Mood"]}]}
    assert shown(session) == {"pets": [{"mood": "sad"}]}


def test_character_means_the_speaker_or_the_actor(runtime):
    session = runtime.create_session([ANN, BO], state={"character": {"hp": 5}})
    commands = "_.insert('character', 'note', '{{char}}'); _.set('character.description', 'Tired.');"
    turn = reply(session, commands + "_.add('cast.Ann.hp', 1);", speaker="Bo")
    assert [change.path for change in turn.changes] == [
        "/cast/Bo/note",
        "/cast/Bo/description",
        "/character/hp",
    ]
    assert shown(session) == {"character": {"hp": 6}, "cast": {"Bo": {"note": "Bo"}}}
    session.patch({"character.scenario": "Forge.", "cast.Ann.scenario": "Mill."}, actor="Bo")
    source = "{% for c in (characters.Ann, characters.Bo) %}{{ c.description }}{{ c.scenario }}{% endfor %}"
    assert session.render_string(source) == "A miller.Mill.Tired.Forge."
    assert refusal(session.patch, {"cast.Cy.name": "x"}).code == "invalid_path"


def test_deleting_a_patched_key_leaves_its_parent(runtime):
    session = runtime.create_session(ANN, patches={"character.a.b": 1, "character.c.d": 1})
    session.patch({"character.a.b": {"$delete": True}})
    session.apply([op("remove", "/character/c/d")])
    assert (printed(session, "character.a"), printed(session, "character.c")) == ({}, {})


def test_the_note_can_be_patched(runtime):
    session = runtime.create_session(ANN, note={"text": "Slowly.", "depth": 2})
    session.patch({"note.text": "Quickly."})
    assert session.render_string("{{ note.text }} {{ note.depth }}") == "Quickly. 2"
    assert refusal(session.patch, {"note.depth": "deep"}).code == "invalid_value"
    session.patch({"note.text": {"$reset": True}})
    assert session.render_string("{{ note.text }}") == "Slowly."


def test_lore_can_be_rewritten_switched_off_and_added(runtime):
    session = runtime.create_session(ANN, lorebooks=[TOWN])
    session.append("user", "Past the mill to the tower.")

    def active():
        return session.render_string("{{ lore.active | map(attribute='content') | join }}")

    session.patch({"lore.town.content": "A burnt town."})
    assert active() == "A burnt town."
    session.patch({"lore.town.enabled": False, "lore.ruins": {"keys": ["tower"], "content": "Ruins."}})
    assert active() == "Ruins."
    session.patch({"lore.town": {"$reset": True}, "lore.ruins": {"$delete": True}})
    assert active() == "A small town."
    assert refusal(session.patch, {"lore.town": "off"}).code == "invalid_value"


def test_the_state_cannot_outgrow_its_limit():
    with punchcard.open(embedder=None, limits=punchcard.Limits(state_nodes=50)) as runtime:
        session = runtime.create_session(ANN, state={"$meta": {"template": {"a": 1}}, "l": list(range(45))})
        doubling = [op("copy", f"/{number}", source="") for number in range(40)]
        assert "state_nodes" in str(refusal(session.apply, doubling))
        session.apply([op("add", "/rat", {})])
        assert codes(reply(session, "_.insert('', 'cat', {}); _.insert('l', 1);")) == ["invalid_value"]
        assert refusal(session.patch, {"character.x": 1}).code == "invalid_value"
        assert codes(reply(session, "_.remove('l'); _.insert('', 'cat', {});")) == []


def test_templates_cannot_expand_without_bound(runtime):
    state = {"x": 1}
    for _ in range(15):
        state = {"$meta": {"template": {"inner": state}}, **{str(number): {} for number in range(10)}}
    assert "state_nodes" in str(refusal(runtime.create_session, ANN, state=state))


def test_depth_counts_from_the_root():
    with punchcard.open(embedder=None, limits=punchcard.Limits(state_depth=3)) as runtime:
        session = runtime.create_session(ANN, state={"a": {"b": {"c": 1}}, "d": {}})
        assert refusal(session.apply, [op("move", "/d/a", source="/a")]).code == "invalid_value"
        assert refusal(session.patch, {"character.a.b.c": 1}).code == "invalid_value"


def test_force_edits_the_meta_of_the_root_and_of_an_inherited_object(runtime):
    session = runtime.create_session(ANN, state={"rat": {}})
    template = op("add", "/$meta/template", {"stats": {"hp": [1, "Life"]}})
    session.apply([template, op("add", "/rat/stats/$meta/updatable", False)], force=True)
    assert refusal(session.apply, [op("increment", "/rat/stats/hp", 1)]).code == "not_updatable"
    session.apply([op("remove", "/rat/stats/$meta/updatable")], force=True)
    session.apply([op("increment", "/rat/stats/hp", 1)])
    assert session.punchcards().state.to_prompt() == {"rat": {"stats": {"hp": [2, "Life"]}}}


def test_an_initvar_entry_in_json5_may_open_with_a_comment(runtime):
    entry = {"keys": [], "comment": "[InitVar]", "content": "// Day one\r\n{hp: [9, 'Life'],}"}
    assert shown(runtime.create_session({"name": "Ann", "character_book": {"entries": [entry]}})) == {"hp": 9}
