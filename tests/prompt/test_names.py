import pytest

import punchcard

CARD = {
    "name": "Mara",
    "description": "{{char}} likes {{User}}, {{nosuch}} and {% raw %}.",
    "scenario": "Dusk.",
}


def test_only_what_a_template_reads_is_resolved(runtime):
    state = {"party": {"guard": {"hp": 3}, "cook": {"hp": 4}}, "town": {"size": 9}}
    session = runtime.create_session(CARD, state=state, lorebooks=[{"entries": [{"content": "x"}]}])
    source = "{{ state.party.guard.hp }}{% if false %}{{ lore.before }}{{ state.town }}{% endif %}"
    resolved = session.render(preset={"source": source}).trace.resolved
    assert resolved == ["state", "state.party", "state.party.guard", "state.party.guard.hp"]
    assert "lore" in session.render(preset={"source": "{{ lore.before }}."}).trace.resolved


def test_card_text_gets_macros_and_is_never_a_template(runtime):
    session = runtime.create_session(CARD, user={"name": "Kai", "description": "{{user}} sails."})
    assert session.render_string("{{ character.description }}") == "Mara likes Kai, {{nosuch}} and {% raw %}."
    assert session.render_string("{{ user }}: {{ user.description }}") == "Kai: Kai sails."
    assert "nosuch" in session.render().trace.warnings[-1]


def test_what_a_reply_writes_over_a_card_runs_no_macro(runtime):
    session = runtime.create_session(CARD, state={"character": {"mood": ""}})
    session.append("assistant", "_.set('character.mood', '{{setglobalvar::x::1}}');")
    assert session.render_string("{{ character.mood }}") == "{{setglobalvar::x::1}}"


def test_patches_are_separate_for_each_save_and_branch_and_never_reach_the_card(runtime):
    card = punchcard.load_card(CARD)
    one, two = (runtime.create_session(card, patches={"character.age": 30}) for _ in range(2))
    turn = one.patch({"character.scenario": "Dawn."})
    assert [each.punchcards().character.scenario for each in (one, two)] == ["Dawn.", "Dusk."]
    assert one.punchcards(at=turn.parent).character.scenario == card.scenario == "Dusk."
    assert two.punchcards().character.age == 30


def test_history_is_a_sequence_of_the_visible_messages(runtime):
    session = runtime.create_session(CARD, user="Kai")
    for text in "abcde":
        session.append("user", text + "{{user}}{{roll:1d6}}" * (text == "e"), hidden=text == "c")
    expected = ["a", "b", "d", "eKai{{roll:1d6}}"]
    history = session.punchcards().history
    for index in (slice(-3, None), slice(-3, -1), slice(1, 3), slice(None, None, -1), slice(-9, None)):
        assert [message.text for message in history[index]] == expected[index]
    source = "{{ history[0].text }}{{ history[-2].text }}{{ history[9] }}{{ history | length }}"
    assert session.render_string(source) == "ad4"


def test_punchcards_are_a_snapshot_that_cannot_be_changed(runtime):
    session = runtime.create_session(CARD, state={"hp": 1})
    cards = session.punchcards()
    session.apply([{"op": "replace", "path": "/hp", "value": 2}])
    assert cards.state.hp == 1
    with pytest.raises(punchcard.UsageError):
        cards.state = {}


def test_chance_is_seeded_by_the_session_the_turn_and_the_seed(runtime):
    preset = {"source": "{{ roll('1d100000') }} {{ pick(range(100000) | list) }}"}
    one, twin, other = (runtime.create_session(CARD, preset=preset, seed=seed) for seed in (1, 1, 2))
    first = one.render().text
    assert first == one.render().text == twin.render().text
    assert first not in (other.render().text, one.render(seed=1).text)
    one.append("user", "Next.")
    assert one.render().text != first


@pytest.mark.parametrize(
    "arguments", [{"mode": "sing"}, {"budget": "9"}, {"options": [1]}, {"actor": punchcard.HOST}]
)
def test_a_wrong_argument_is_a_clear_error(runtime, arguments):
    with pytest.raises(punchcard.UsageError):
        runtime.create_session(CARD).render(**arguments)


def test_a_message_past_the_limit_is_refused():
    with punchcard.open(limits={"message_bytes": 9}, embedder=None) as runtime:
        session = runtime.create_session(CARD)
        session.append("user", "灯塔了")
        with pytest.raises(punchcard.LimitError, match="message_bytes"):
            session.append("user", "灯塔了.")
