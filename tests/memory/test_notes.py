import re

import pytest

import punchcard
from tests.lifecycle.stories import change_state
from tests.memory.sheets import note, section, sheet
from tests.memory.stories import ONLY_ANN, chatter, new_story

REDMILL, BLUEQUAY = "Kai works at Redmill.", "Kai works at Bluequay."


def test_a_note_is_hidden_from_the_player_and_undone_with_its_reply(story):
    turn = note(story, "{{user}} cannot eat peanuts &amp; shrimp.", about="user", importance="high")
    (memory,) = story.memory.all()
    assert turn.display_text == "I see."
    assert (memory.content, memory.entities) == ("Kai cannot eat peanuts & shrimp.", ("Kai",))
    assert (memory.source, memory.turn_id, memory.importance) == ("reply", turn.id, 0.95)
    story.swipe()
    assert story.memory.all() == sheet(story) == []


@pytest.mark.parametrize(
    ("text", "shown", "noted"),
    [
        ("A <REMEMBER about='Kai'>one</remember > B <Remember>two</Remember>", "A B", ["one", "two"]),
        ('A <Remember replaces="x -> y" about="Kai">one</Remember>', "A", ["one"]),
        ("A <UpdateVariable><Remember>one</Remember></UpdateVariable>", "A", ["one"]),
        ("A <Remember>one</Remember><Remember>one</Remember><Remember> </Remember>", "A", ["one"]),
        ('A <Remember replaces="the debt"></Remember>', "A", ["No longer true: the debt"]),
        (
            "A <Remember>None.</Remember><Remember>No new notes needed</Remember><Remember>…</Remember>",
            "A",
            [],
        ),
        ("A <Remember>N/A</Remember><Remember>无</Remember><Remember>No nuts.</Remember>", "A", ["No nuts."]),
        ("<think><Remember>one</Remember></think>A", "A", []),
        ('A <Remember about="Ka', "A", []),
        ("A <Remember>cut sho", "A", []),
    ],
)
def test_a_note_reads_the_same_streamed_and_whole(runtime, text, shown, noted):
    whole, streamed = new_story(runtime), new_story(runtime)
    with streamed.reply() as reply:
        pieces = [*map(reply.feed, text), reply.finish()]
    assert "".join(pieces) == whole.append("assistant", text).display_text == shown
    assert sheet(whole) == sheet(streamed) == noted


def test_a_note_that_was_cut_off_is_rejected_and_a_continuation_completes_it(story):
    assert "<Remember>" in story.append("assistant", "Yes. <Remember>Kai works at").rejected[0].message
    with story.reply(mode="continue") as reply:
        assert reply.feed(" Redmill.</Remember>") + reply.finish() == ""
    assert sheet(story) == [REDMILL]


def test_only_a_reply_can_write_a_note(story):
    assert "<Remember>" in story.append("user", "<Remember>Kai is king.</Remember>").display_text
    assert sheet(story) == []


def test_the_sheet_says_whom_a_note_is_about_if_the_note_does_not(story):
    note(story, "Allergic to peanuts.", about="Kai")
    chatter(story, 100)
    assert section(story.render(budget=1000), "facts") == ["About Kai: Allergic to peanuts."]


@pytest.mark.parametrize(
    ("options", "knowers"),
    [
        ({}, "Ann Bo Kai"),
        ({"access": ONLY_ANN, "scope": "global"}, "Ann"),
        ({"scope": "private"}, "Ann"),
        ({"scope": "secret"}, "Ann"),
        ({"scope": "shared", "about": "Kai"}, "Ann Kai"),
    ],
)
def test_a_note_is_no_more_visible_than_its_reply_or_its_scope(story, options, knowers):
    note(story, "A secret.", **options)
    assert [actor for actor in ("Ann", "Bo", "Kai") if sheet(story, actor=actor)] == knowers.split()


KNOWN = [
    REDMILL,
    "Ann works at Redmill.",
    "Kai's sister Mira lives in Oslo.",
    "Kai lives in a cottage at Harrow.",
    "Kai likes chess.",
    "Kai likes green apples.",
    "Kai is allergic to peanuts.",
    "Kai is scared of dogs.",
    "Kai says that he is an only child.",
    "Kai owes Ann five coins.",
    "Ann owes Kai five coins.",
    "Kai owes Bo a horse.",
]


@pytest.mark.parametrize(
    ("replaces", "text", "gone"),
    [
        (REDMILL, BLUEQUAY, [0]),
        ("works at Redmill", BLUEQUAY, [0]),
        ("Redmill", BLUEQUAY, [0]),
        ("his old job at the Redmill plant", "Kai joined Bluequay.", [0]),
        ("Kai's job", BLUEQUAY, [0]),
        ("previous note", BLUEQUAY, [0]),
        ("Mira lived in Oslo", "Mira has moved to Bergen.", [2]),
        ("Harrow cottage; peanut allergy", "Kai made it all up.", [3, 6]),
        ("fear of dogs", "Kai is no longer afraid of dogs.", [7]),
        ("Kai claimed to be an only child", "Kai has a brother.", [8]),
        ("Kai's debt of five coins to Ann", "Kai has paid Ann.", [9]),
        # What was never noted, or could mean several, costs nothing that is true.
        ("Kai likes tea", "Kai likes coffee.", []),
        ("Kai likes green tea", "Kai now hates tea.", []),
        ("Kai works at Greyhall", BLUEQUAY, []),
        ("Kai has two dogs", "Kai gave his dogs away.", []),
        ("previous note", "Kai likes coffee.", []),
        ("none", BLUEQUAY, []),
        ("…", BLUEQUAY, []),
        ("Kai", BLUEQUAY, []),
    ],
)
def test_a_note_may_name_what_it_replaces_loosely(story, replaces, text, gone):
    for each in KNOWN:
        note(story, each)
    note(story, text, about=text.split()[0], replaces=replaces)
    assert sorted(sheet(story)) == sorted([*(each for n, each in enumerate(KNOWN) if n not in gone), text])


@pytest.mark.parametrize("replaces", ["小凯在红磨坊工作", "以前在红磨坊上班", "红磨坊", "小凯的工作"])
def test_so_may_a_note_in_chinese(runtime, replaces):
    story = new_story(runtime, user="小凯")
    for each in ("小凯在红磨坊工作。", "小凯对花生过敏。", "小凯的妹妹住在杭州。"):
        note(story, each, about="小凯")
    note(story, "小凯现在在蓝码头工作。", about="小凯", replaces=replaces)
    assert sheet(story) == ["小凯对花生过敏。", "小凯的妹妹住在杭州。", "小凯现在在蓝码头工作。"]


def test_a_correction_takes_over_the_importance_of_every_copy_but_leaves_a_pin_alone(story):
    old = story.memory.add("Kai: I work at Redmill.", importance=0.9)
    story.memory.add("Kai is left-handed.", pinned=True)
    note(story, REDMILL)
    note(story, BLUEQUAY, replaces=REDMILL)
    note(story, "Kai is right-handed.", replaces="Kai is left-handed.")
    assert sheet(story) == ["Kai is left-handed.", BLUEQUAY, "Kai is right-handed."]
    assert story.memory.get(story.memory.get(old.id).superseded_by).importance == 0.9
    story.memory.update(old.id, superseded_by=None)
    assert old.content in sheet(story)


def test_a_secret_correction_holds_only_for_those_who_know_it(story):
    note(story, REDMILL)
    note(story, BLUEQUAY, replaces=REDMILL, scope="private")
    assert (sheet(story, actor="Ann"), sheet(story, actor="Bo")) == ([BLUEQUAY], [REDMILL])


def test_nobody_replaces_what_they_cannot_know(story):
    note(story, REDMILL, scope="private")
    note(story, BLUEQUAY, replaces=REDMILL, speaker="Bo")
    assert sheet(story, actor="Ann") == [REDMILL, BLUEQUAY]


def test_a_correction_is_worked_out_again_after_an_edit(story):
    first = note(story, REDMILL)
    note(story, BLUEQUAY, replaces="job at Redmill")
    story.edit(first.id, "<Remember>Kai is employed at the Redmill plant.</Remember>")
    assert sheet(story) == [BLUEQUAY]
    story.delete(story.head.id)
    assert sheet(story) == ["Kai is employed at the Redmill plant."]


@pytest.mark.parametrize("everywhere", [False, True])
def test_what_the_host_did_to_a_note_outlasts_an_edit_or_a_continuation_of_its_reply(story, everywhere):
    story.append(
        "assistant", "So. <Remember>One.</Remember><Remember>Two.</Remember><Remember>Three.</Remember>"
    )
    _, two, three = story.memory.all()
    story.memory.forget(two.id, everywhere=everywhere)
    story.memory.update(three.id, pinned=True, everywhere=everywhere)
    story.edit(story.head.id, "Thus.", keep_updates=True)
    story.append("assistant", " <Remember>Four.</Remember>", prompt=story.render(mode="continue"))
    assert sheet(story) == ["Three.", "One.", "Four."]


def test_a_retold_story_has_its_notes(runtime, story):
    note(story, REDMILL)
    note(story, BLUEQUAY, replaces=REDMILL)
    assert sheet(runtime.retell(story.id, {"name": "Ann"}, user="Kai")) == [BLUEQUAY]


@pytest.mark.parametrize(
    ("preset", "options", "is_taught"),
    [
        ("roleplay", {}, False),
        ("roleplay", {"options": {"remember": True}}, True),
        ("rpg", {}, True),
        ("companion", {}, True),
        ("companion", {"mode": "impersonate"}, False),
    ],
)
def test_which_presets_teach_notes(runtime, preset, options, is_taught):
    assert ("<Remember" in new_story(runtime, preset=preset).render(**options).text) == is_taught


def test_the_examples_that_are_taught_really_work(runtime):
    story = new_story(runtime, preset="companion")
    story.memory.add("Edda works the ferry.")
    taught = re.findall(r"<Remember .*</Remember>", story.render().text)
    assert story.append("assistant", "\n".join(["Well.", *taught])).display_text == "Well."
    assert sheet(story) == [
        "Joss cannot eat shellfish: it closes his throat.",
        "Edda runs the mill at Harrow.",
    ]


def test_a_companion_knows_when_it_learnt_a_fact_and_what_day_it_is(runtime, clock):
    note(new_story(runtime, preset="companion", remember="kai"), "Kai's exam is on Friday.")
    clock.advance(days=9)
    prompt = new_story(runtime, preset="companion", remember="kai").render()
    assert section(prompt, "facts") == ["(2031-03-01) Kai's exam is on Friday."]
    assert (
        prompt.text.endswith("Today is Monday, 2031-03-10.")
        and not punchcard.load_preset("companion").warnings
    )


@pytest.fixture(params=[0, 1, 40], ids="{} turns before the reply".format)
def moved(runtime, request):
    """In a language whose corrections are not known by their wording."""
    memory = {"consolidate": False, "facts_share": 0, "k": 3}
    story = new_story(runtime, preset={"extends": "roleplay", "memory": memory})
    story.append("user", "Trabajo en la curtiduría.")
    change_state(story, request.param)
    note(story, "Kai trabaja en la curtiduría.")
    chatter(story, 40)
    note(story, "Kai es panadero.", replaces="Kai trabaja en la curtiduría.")
    chatter(story, 150)
    return story


def test_a_recalled_message_comes_with_the_correction_of_the_note_that_answered_it(moved):
    moved.append("user", "¿Y la curtiduría?")
    recalled = section(moved.render(budget=2000), "recall")
    assert {"Kai: Trabajo en la curtiduría.", "Kai es panadero."} <= set(recalled)
    room_for_one = {"extends": "roleplay", "memory": {"consolidate": False, "facts_share": 0, "k": 1}}
    assert "Trabajo en" not in moved.render(budget=2000, preset=room_for_one).text


def test_a_templates_search_puts_a_correction_above_what_it_outdates(moved):
    source = '{% message "system" %}{{ memories.search("curtiduría", k=2) | join("|") }}{% endmessage %}'
    assert moved.render(preset={"source": source}).text == "Kai es panadero.|Kai: Trabajo en la curtiduría."


@pytest.mark.parametrize("is_consolidated", [False, True])
@pytest.mark.parametrize("changes", [0, 1, 40])
def test_a_message_is_not_quoted_once_the_note_that_answered_it_is_replaced(
    runtime, changes, is_consolidated
):
    story = new_story(runtime, preset={"extends": "roleplay", "memory": {"recall": False}})
    story.append("user", "My sister Mira lives in Oslo.")
    change_state(story, changes)
    note(story, "Mira lives in Oslo.", about="Mira")
    story.append("user", "Well, think again.")
    note(story, "Mira has a house by the sea at Lima now.", about="Mira", replaces="Mira lives in Oslo.")
    chatter(story, 4)
    if is_consolidated:
        story.consolidate()
    story.archive(story.head.parent)
    text = story.render().text
    assert "Lima" in text and "Oslo" not in text


@pytest.mark.parametrize(("share", "label"), [(0.2, "facts"), (0, "recall")])
def test_a_prompt_shows_whose_a_note_is_wherever_it_prints_one(runtime, share, label):
    memory = {"consolidate": False, "facts_share": share}
    story = new_story(runtime, preset={"extends": "roleplay", "memory": memory})
    note(story, "I owe Kai ten crowns.", speaker="Bo", about="Kai")
    note(story, "Keeps crowns in a sock.", about="Kai")
    chatter(story, 150)
    story.append("user", "What about the crowns?")
    lines = section(story.render(budget=2000), label)
    assert {"Bo: I owe Kai ten crowns.", "About Kai: Keeps crowns in a sock."} <= set(lines)


def test_a_note_that_is_not_closed_ends_where_the_next_begins(story):
    turn = story.append("assistant", "Oh. <Remember>Kai rows.\n<Remember>Kai sings.</Remember>")
    assert (turn.display_text, sheet(story)) == ("Oh.", ["Kai rows.", "Kai sings."])
