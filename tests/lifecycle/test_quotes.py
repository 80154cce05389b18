import pytest

from tests.lifecycle.stories import chatter, contents, settings, story, summaries

TOLD = [f"I promised {name} to repair the {thing}." for name, thing in zip(
    ["Odo", "Mira", "Tom", "Una", "Vik", "Wim", "Yan", "Zed"],
    ["harp", "kiln", "loom", "sledge", "anvil", "cradle", "saddle", "trellis"], strict=True)]  # fmt: skip


def quoted(runtime, *messages):
    session = story(runtime)
    for role, text in zip(("user", "assistant")[-len(messages) :], messages, strict=True):
        session.append(role, text)
    session.consolidate()
    return session


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("*She stirs the pot.* Sit down. I am allergic to walnuts.", "Ann: I am allergic to walnuts."),
        ("No walnuts in the soup, please. They make my throat swell.", None),
        ("It is not true that Mira is my sister.", None),
        ("Mira is *not* my sister.", "Ann: Mira is not my sister."),
        ('"My brother Wim," she says, "drowned at Oslo."', "Ann: My brother Wim, drowned at Oslo."),
        (
            'The ferryman shrugs. "I am afraid of geese," he says.',
            "(Ann) The ferryman shrugs. “I am afraid of geese.” he says.",
        ),
        (
            'I unfold it and read aloud. "My name is Tobias Crane and I am allergic to walnuts."',
            "(Ann) I unfold it and read aloud. “My name is Tobias Crane and I am allergic to walnuts.”",
        ),
        ("她展开信念道：“我对花生过敏。”", "(Ann) 她展开信念道：“我对花生过敏。”"),
        ("邮差探进头来。“我从小就怕大白鹅。”", "(Ann) 邮差探进头来。“我从小就怕大白鹅。”"),
        ("（她放下碗）嗯。我对花生过敏。", "Ann: 我对花生过敏。"),
        ("船夫摇了摇头。“我从小就怕大白鹅。”", "(Ann) 船夫摇了摇头。“我从小就怕大白鹅。”"),
    ],
)
def test_a_quote_keeps_its_words_and_shows_whose_they_are(runtime, text, quote):
    session = quoted(runtime, text)
    assert contents(session.memory) == [quote or f"Ann: {text}"]
    assert not [each for memory in session.memory.all() for each in memory.relations if "sister" in each.type]


@pytest.mark.parametrize(
    "text",
    [
        "Tom said that Mira is my sister.",
        "Nobody believes that I live in Oslo.",
        '"I live in Oslo," says the ferryman.',
        "Ann moved to the window.",
        "窗外下着雨的街道很喜欢热闹。",
    ],
)
def test_what_is_reported_or_denied_links_nothing(runtime, text):
    assert not [each for entity in quoted(runtime, text).memory.entities() for each in entity.relations]


@pytest.mark.parametrize(
    "text",
    [
        "*She smiles and pours the tea.* Here you go.",
        "I promise.",
        "I am allergic to Mondays. Just kidding.",
        "Keep it up!",
        "¡Bien! ¿Vamos?",
        "（她笑了笑）好啊，走吧。",
    ],
)
def test_filler_is_not_kept(runtime, text):
    assert not contents(quoted(runtime, text).memory)


def test_a_bare_answer_is_kept_with_its_question(runtime):
    session = quoted(runtime, "When is your birthday?", "The first day of the frost fair.")
    assert contents(session.memory) == ["Kai: When is your birthday? Ann: The first day of the frost fair."]


def told(runtime, lines, **memory):
    session = story(runtime, preset=settings(**memory))
    for line in lines:
        session.append("user", line)
        chatter(session, 3)
    chatter(session, 100)
    session.consolidate()
    return session


def test_the_sheet_and_the_summaries_share_the_quotes_dated_and_with_no_filler(runtime):
    session = told(runtime, TOLD, facts_share=0.1)
    session.append("user", "I promised Bea to repair the bellows.")
    session.consolidate()
    prompt = session.render(budget=2000)
    assert [prompt.text.count(line) for line in [*TOLD, "the bellows"]] == [1] * 9
    lines = [line for each in prompt.punchcards.summaries for line in each.content.splitlines()]
    assert lines[0].startswith(f"({session.memory.all()[0].created_at.date()}) Kai: I promised")
    assert all("promised" in line for line in lines) and 0 < len(lines) < len(TOLD)


def test_a_forgotten_quote_leaves_the_summaries(runtime):
    session = told(runtime, TOLD[:2], facts_share=0)
    assert "harp" in str(summaries(session, budget=2000))
    session.memory.forget(session.memory.by_entity("Odo")[0].id)
    shown = str(summaries(session, budget=2000))
    assert "harp" not in shown and "kiln" in shown


@pytest.mark.parametrize(
    ("stale", "correction"),
    [
        ("I swear my father left me the Larkin vineyard.", "I lied about the vineyard."),
        (
            "I promise the wedding banquet is on Monday.",
            "The banquet is at the Larkin barn instead of the wedding hall.",
        ),
        ("我发誓，婚礼宴席定在周一。", "婚礼宴席改到周五了。"),
    ],
)
def test_at_no_budget_is_a_stale_quote_shown_without_its_correction(runtime, stale, correction):
    session = told(runtime, [stale, *TOLD, correction])
    prompts = [session.render(budget=budget).text for budget in range(500, 2600, 100)]
    assert all(correction in prompt for prompt in prompts if stale in prompt)
    assert stale in prompts[-1]


def test_what_has_left_the_window_is_quoted_before_its_scene_is_full(runtime):
    session = story(runtime, preset=settings(consolidate=True, buffer=100))
    session.append("user", "I am allergic to walnuts.")
    session.append("user", "The vault code is 7719.", access={"scope": "private", "owner": "Kai"})
    chatter(session, 60)
    shown = str(summaries(session, budget=1200))
    assert "Kai: I am allergic to walnuts." in shown and "7719" not in shown
    assert not session.memory.all()


def test_a_story_in_a_language_with_no_cues_still_has_summaries(runtime):
    session = story(runtime)
    session.append("user", "Le gardien du phare cache une clef sous la pierre du moulin.")
    for _ in range(150):
        session.append("user", "Bon, alors, tant pis.")
    session.consolidate()
    assert "gardien du phare" in str(summaries(session, budget=1200))


@pytest.mark.parametrize(
    "text",
    [
        "The deeds are rolled up inside the left leg of my old drawing table.",
        "那把钥匙我压在灶台第三块砖底下了。",
    ],
)
def test_what_is_put_without_a_stock_phrase_is_quoted_too(runtime, text):
    assert contents(quoted(runtime, f"*She sits.* Well. {text}").memory) == [f"Ann: {text}"]


def test_quotes_fill_half_of_the_sheet_and_notes_all_of_it(runtime):
    def sheet(reply):
        session = story(runtime, preset=settings(facts_share=0.1))
        for line in TOLD * 3:
            session.append("user", line.replace(".", f" by day {session.head.id}."))
            session.append("assistant", reply.format(session.head.text.replace("I ", "Kai ")))
        chatter(session, 100)
        session.consolidate()
        (section,) = (each for each in session.render(budget=2000).trace.sections if each.label == "facts")
        return section

    quotes, notes = sheet("Good."), sheet("Good. <Remember>Noted: {}</Remember>")
    assert 60 < quotes.tokens <= 100 and 160 < notes.tokens <= 200
    assert all(line.startswith("- Noted") for line in notes.text.splitlines()[1:])


def test_a_remark_recalls_the_weighty_quotes_that_the_sheet_has_no_room_for(runtime):
    session = told(runtime, ["I am allergic to walnuts."], facts_share=0, summary_share=0, recall=True)
    session.append("user", "You order for me.")
    assert "allergic to walnuts" in session.render(budget=2000).text
    assert "walnuts" not in str(session.memory.search("You order for me."))


def test_a_short_claim_takes_no_room_on_the_sheet_that_its_longer_correction_missed(runtime):
    stale = "I own the Larkin vineyard."
    correction = "I lied about the Larkin vineyard, which belongs to a widow from over the eastern hills."
    session = told(runtime, [stale, correction], summary_share=0)
    prompts = [session.render(budget=budget).text for budget in range(400, 1100, 50)]
    assert all(correction in prompt for prompt in prompts if stale in prompt)
    assert stale in prompts[-1] and correction not in prompts[0]


def test_recall_repeats_no_quote_through_a_summary_or_a_reflection(runtime):
    session = told(runtime, TOLD[:3], recall=True)
    assert "harp" in session.memory.by_tag("reflection")[0].content
    session.append("user", "What did I promise Odo about the harp?")
    assert session.render(budget=2000).text.count(TOLD[0]) == 1


@pytest.mark.parametrize("share", [0.2, 0.04], ids=["on the sheet", "in the summaries"])
@pytest.mark.parametrize("is_consolidated", [True, False])
def test_a_quote_that_a_note_retells_is_shown_only_once_that_note_is_gone(runtime, share, is_consolidated):
    said, hidden = "I hid the spare key under the blue flowerpot.", "The spare key is under the flowerpot."
    session = story(runtime, preset=settings(facts_share=share, consolidate=True, buffer=500))
    session.append("user", said)
    reply = session.append("assistant", f"Hm. <Remember>{hidden}</Remember>")
    chatter(session, 100)
    if is_consolidated:
        session.consolidate()

    def shown():
        text = session.render(budget=1500).text
        return said in text, hidden in text

    assert shown() == (False, True)
    session.append("assistant", f'Hm. <Remember replaces="{hidden}">Ann has the spare key.</Remember>')
    assert said not in session.render(budget=1500).text
    session.swipe()
    session.edit(reply.id, "Hm.")
    assert shown() == (True, False)


def test_another_story_gets_no_quote_whose_note_was_replaced(runtime):
    session, hidden = story(runtime, remember="kai"), "The spare key is under the flowerpot."
    session.append("user", "I hid the spare key under the blue flowerpot.")
    session.append("assistant", f"Hm. <Remember>{hidden}</Remember>")
    session.append("assistant", f'Hm. <Remember replaces="{hidden}">Ann has the spare key.</Remember>')
    session.consolidate()
    assert session.memory.by_tag("quote")
    text = story(runtime, remember="kai").render().text
    assert "Ann has the spare key." in text and "flowerpot" not in text
