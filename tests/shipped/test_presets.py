import re

import pytest

import punchcard

CARD = {
    "name": "Ann",
    "description": "A miller.",
    "personality": "Blunt.",
    "scenario": "{{user}} comes to the mill.",
    "first_mes": "Well?",
    "mes_example": "<START>\n{{char}}: One.\n<start>\n{{char}}: Two.",
}


def section(prompt, label):
    pairs = zip(prompt.trace.labels, prompt.messages, strict=True)
    return "\n".join(message["content"] for name, message in pairs if name == label)


def story(runtime, card=CARD, **options):
    session = runtime.create_session(card, **{"user": "Kai", **options})
    session.append("user", "Is the mill standing?")
    return session


def test_the_prompt_holds_the_card_the_persona_and_the_examples(runtime):
    prompt = story(runtime, user={"name": "Kai", "description": "A carter."}).render()
    assert prompt.trace.labels == ["instructions", "card", "example 1", "example 2", "history", "history"]
    assert section(prompt, "card") == (
        "## Ann\nA miller.\n\n## Ann's personality\nBlunt.\n\n"
        "## Scenario\nKai comes to the mill.\n\n## Kai\nA carter."
    )
    assert section(prompt, "example 2").endswith("\nAnn: Two.")


def test_a_card_with_only_a_name_leaves_no_empty_heading(runtime):
    assert story(runtime, {"name": "Ann"}).render().trace.labels == ["instructions", "history"]


@pytest.mark.parametrize("original", ["{{original}}", "{{ Original }}"])
def test_a_card_overrides_the_presets_texts_and_may_quote_them(runtime, original):
    card = {**CARD, "system_prompt": f"Rhyme. {original} {{{{odd}}}}", "post_history_instructions": "Sing."}
    session = story(runtime, card)
    options = {"instructions": "Be {{char}}.", "post_history": "Be brief."}
    prompt = session.render(options=options)
    assert (section(prompt, "instructions"), section(prompt, "closing")) == (
        "Rhyme. Be Ann. {{odd}}",
        "Sing.",
    )
    prompt = session.render(options={**options, "card_prompts": False})
    assert (section(prompt, "instructions"), section(prompt, "closing")) == ("Be Ann.", "Be brief.")


@pytest.mark.parametrize("lore_first", [False, True])
def test_every_lore_position_has_a_place(runtime, lore_first):
    entries = {str(n): {"key": ["mill"], "content": f"lore-{n}", "position": n, "depth": 1} for n in range(8)}
    entries["7"]["outletName"] = "gossip"
    card = {**CARD, "scenario": "{{outlet::gossip}}", "extensions": {"depth_prompt": "Stay blunt."}}
    session = story(runtime, card, lorebooks=[{"entries": entries}], note={"text": "It rains.", "depth": 0})
    prompt = session.render(options={"lore_first": lore_first})
    for text in (*(f"lore-{n}" for n in range(8)), "Stay blunt.", "It rains."):
        assert prompt.text.count(text) == 1, text
    assert (prompt.text.index("lore-0") < prompt.text.index("Well?")) == lore_first
    assert not prompt.trace.warnings


@pytest.mark.parametrize("preset", ["roleplay", "rpg"])
def test_a_change_of_state_or_lore_leaves_the_start_of_the_prompt_alone(runtime, preset):
    book = [{"keys": ["mill"], "content": "It is old."}, {"keys": ["river"], "content": "It is deep."}]
    session = story(runtime, preset=preset, lorebooks=[book], state={"hp": 9})
    first = session.render()
    session.append("assistant", "Mind the wheel. _.add('hp', -1);", prompt=first)
    session.append("user", "And the river?")
    second = session.render()
    shared = first.trace.labels.index("lore")
    assert first.trace.labels[shared - 1] == "history"
    assert second.messages[:shared] == first.messages[:shared]
    assert "hp: 8" in section(second, "state") and "deep" in section(second, "lore")


def test_options_choose_which_state_is_shown(runtime):
    session = story(runtime, state={"a": {"b": 1, "c": 2}, "d": [3, "Days"]})

    def shown(choice):
        return section(session.render(options={"state": choice}), "state").splitlines()[1:]

    assert shown(["a.c", "nope.x", "d"]) == ["a.c: 2", "d: 3  // Days"]
    assert shown("a") == ["a:", "  b: 1", "  c: 2"]
    assert shown(False) == shown(["nope"]) == []


def test_a_large_state_is_neither_printed_nor_merged_whole(runtime):
    prompt = story(runtime, state={f"g{n}": dict.fromkeys("abcdefghij", n) for n in range(200)}).render()
    assert section(prompt, "state").count(": ") == 50
    assert sum(path.startswith("state") for path in prompt.trace.resolved) < 60


def test_long_examples_give_way_to_the_history(runtime):
    session = story(runtime, {**CARD, "mes_example": "<START>Short.<START>" + "Long talk. " * 300})
    assert "example 2" in session.render(budget=1500).trace.labels
    for _ in range(8):
        session.append("user", "Go on. " * 30)
    labels = session.render(budget=1500).trace.labels
    assert labels.count("history") == 10 and "example 1" in labels and "example 2" not in labels


def test_continue_and_impersonate_end_with_their_own_instruction(runtime):
    session = story(runtime, {**CARD, "post_history_instructions": "Sing."}, preset="rpg")
    impersonate = session.render(mode="impersonate")
    assert "what Kai says" in impersonate.messages[-1]["content"]
    assert "Sing." not in impersonate.text and "UpdateVariable" not in impersonate.text
    session.append("assistant", "It stands, but")
    assert session.render(mode="continue").messages[-1]["content"].endswith("without repeating any of it.")


def test_in_a_group_each_actor_gets_its_own_card_and_its_turn(runtime):
    session = story(runtime, [CARD, {"name": "Bo", "description": "A thief."}])
    prompt = session.render(actor="Bo")
    assert "A thief." in prompt.text and "A miller." not in prompt.text
    assert section(prompt, "closing").startswith("In the scene: Ann, Bo. It is Bo's turn")
    assert "narrator" in section(session.render(actor=punchcard.NARRATOR), "instructions")


def test_the_example_that_rpg_teaches_really_works(runtime):
    state = {"place": "Inn", "hero": {"gold": 5, "bag": ["candle"]}}
    session = story(runtime, preset="rpg", state=state)
    rules = section(session.render(), "rules")
    taught = re.findall(r"<UpdateVariable>.*</UpdateVariable>|<Event .*</Event>", rules, re.DOTALL)
    turn = session.append("assistant", "\n".join(["You go up.", *taught]))
    assert (len(taught), turn.display_text.strip(), list(turn.rejected)) == (2, "You go up.", [])
    assert session.punchcards().state == {"place": "The attic", "hero": {"gold": 2, "bag": ["brass key"]}}


def test_rpg_can_roll_for_the_model(runtime):
    session = story(runtime, preset="rpg")
    closings = [section(session.render(options={"dice": "1d6"}, seed=n), "closing") for n in range(60)]
    assert {closing[-2] for closing in closings} == set("123456")


def test_a_template_can_replace_one_block(runtime):
    source = '{% extends "roleplay.j2" %}{% block card %}{{ super() }}Afraid of geese.{% endblock %}'
    prompt = story(runtime, preset={"extends": "roleplay", "source": source}).render()
    assert section(prompt, "card").endswith("mill.\n\nAfraid of geese.")
