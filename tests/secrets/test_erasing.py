"""Erasure where it meets secrets, scripts, imports and a back end's calls."""

import gzip
import json
from pathlib import Path

import pytest

import punchcard
from punchcard.server import Upstream
from tests.reliability.raw import bytes_in
from tests.scripts import cards
from tests.secrets.stories import ANN, CAST, answer, state, story, variables
from tests.server.serving import MockModel, serving
from tests.turn.pictures import picture

KEEPER = {"constant": True, "content": "{{addvar::log::[{{lastUserMessage}}]}}{{setvar::mood::calm}}"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "story.db"


@pytest.fixture
def runtime(file):
    with punchcard.open(file, embedder=None, tokenizer=len) as runtime:
        yield runtime


def is_stored(file, text):
    return text.encode() in bytes_in(file.parent)


@pytest.mark.parametrize("access", [None, ANN], ids=["public", "whispered"])
@pytest.mark.parametrize(
    "text",
    ["My quokka is called Mira.", "What if it was me?", "Me too", "PJ", "小明", "我的密码是蓝色月亮", "🦘🦘"],
)
def test_a_variable_loses_an_erased_message_of_any_length_and_language(runtime, file, text, access):
    session = story(runtime, KEEPER)
    session.append("user", "Good day.")
    answer(session)
    said = session.append("user", text, access=access)
    answer(session)
    for _ in range(26):
        session.append("user", "Onward.")
        session.append("assistant", "Hm.")
    answer(session)
    assert text in variables(session, "Ann")["log"] and is_stored(file, f"[{text}]")
    session.erase(said.id)
    assert variables(session, "Ann") == variables(session, "Bo") == {"log": "[Good day.]", "mood": "calm"}
    assert not is_stored(file, f"[{text}]") and f"[{text}]".encode() not in session.export_save()
    assert not any(audit.damaged for audit in runtime.admin.check().values())


@pytest.mark.parametrize("before", ["Done.", "Voilà.", "好的。"])
@pytest.mark.parametrize("value", ["Quokka", "quokka_pie", "rock'n'roll", "Zoë", "小明"])
def test_a_variable_loses_what_an_erased_command_wrote_whatever_stood_around_it(runtime, before, value):
    copier = {"constant": True, "content": "{{setvar::copy::{{getvar::pet}}}}"}
    session = story(runtime, copier, state={"pet": "none"})
    quoted = json.dumps(value) if "'" in value else f"'{value}'"
    said = session.append("assistant", f"{before} <UpdateVariable>_.set('pet', {quoted});</UpdateVariable>")
    answer(session)
    assert variables(session, "Ann") == {"copy": value}
    session.erase(said.id)
    assert variables(session, "Ann") == {} and value.encode() not in session.export_save()


def test_a_tools_results_go_with_their_call_also_where_that_was_deleted(runtime):
    session, function = story(runtime), {"name": "look", "arguments": "{}"}
    calls = [{"id": id, "type": "function", "function": function} for id in "ab"]
    call = session.append("assistant", "Let me look.", tool_calls=calls)
    for id in "ab":
        session.append("tool", f"A quokka in drawer {id}.", tool_call_id=id)
    session.append("user", "Thank you.")
    session.delete(call.id)
    assert session.export_save().count(b"quokka") == 4
    session.erase(call.id)
    assert b"quokka" not in session.export_save()
    assert [each.text for each in session.history()] == ["Thank you."]


def test_a_short_message_takes_no_variable_that_has_it_by_chance(runtime):
    session = story(runtime, {"constant": True, "content": "{{setvar::sign::No way in}}{{setvar::b::Nod}}"})
    said = session.append("user", "No")
    answer(session)
    session.erase(said.id)
    assert variables(session, "Ann") == {"sign": "No way in", "b": "Nod"}


@pytest.mark.parametrize(("text", "name"), [("Call me Quokka now.", "Quokka"), ("叫我小明就行", "小明")])
def test_what_scripts_took_from_a_message_goes_with_it(runtime, file, text, name):
    pytest.importorskip("quickjs")
    cut = f"getChatMessage(-1).substr({text.index(name)}, {len(name)})"
    hear = "v.stat_data.heard = getChatMessages(0)[0].message"
    hook = f"eventOn(Mvu.events.VARIABLE_UPDATE_ENDED, v => {{ {hear} }})"
    card = cards.card(
        f"<% setvar('stat_data.name', {cut}) %>",
        initvar="name: none\nheard: none\nhp: 5",
        scripts=[cards.schema("{name: z.string(), heard: z.string(), hp: z.number().max(9)}"), hook],
    )
    session = runtime.create_session(card, user="Kai")
    said = session.append("user", text)
    answer(session, text=cards.patch(("replace", "/hp", 7)))
    assert state(session, "Ann") == {"name": name, "heard": text, "hp": 7}
    session.erase(said.id)
    assert (state(session, "Ann")["name"], state(session, "Ann")["hp"]) == ("none", 7)
    assert not is_stored(file, name)


def test_an_imported_chats_variables_and_swipes_lose_the_message(runtime, file):
    text = "My quokka is called Mira."
    given = {"last": text, "pet": "quokka", "gold": 5}
    lines = [
        {"user_name": "Kai", "character_name": "Ann", "chat_metadata": {"variables": given}},
        {"name": "Kai", "is_user": True, "mes": text, "extra": {"isSmallSys": False}},
        {"name": "Ann", "mes": "Ah.", "swipes": ["A tapir?", "Ah."], "swipe_id": 1},
        *[{"name": "Kai", "is_user": True, "mes": "Onward."}] * 55,
    ]
    session = runtime.import_chat("\n".join(map(json.dumps, lines)).encode(), CAST[0])
    said = next(session.history())
    session.erase(said.id)
    session.erase(session.children(said.id)[0].id)
    assert variables(session, "Ann") == {"gold": 5}
    assert not is_stored(file, "quokka") and not is_stored(file, "tapir")
    assert not any(audit.damaged for audit in runtime.admin.check().values())


def test_a_message_that_went_through_an_export_is_erased_from_its_variables(runtime):
    first = story(runtime, KEEPER, variables={"gold": 100})
    said = first.append("user", "My quokka cost 100.")
    answer(first)
    second = runtime.import_chat(first.export_chat(), CAST)
    for session in (first, second):
        session.erase(said.id)
        assert variables(session, "Ann") == {"gold": 100, "mood": "calm"}


def test_a_whisper_leaves_the_timers_quotes_notes_logs_and_other_stories(runtime, file):
    preset = {"extends": "roleplay", "memory": {"buffer": 4}}
    entry = {"key": ["sister"], "sticky": 40, "content": "Kin.{{setvar::kin::{{lastUserMessage}}}}"}
    session = story(runtime, entry, preset=preset, remember="kai")
    sequel = story(runtime, remember="kai")
    session.append("assistant", "So. <Remember>Kai works at Redmill.</Remember>")
    said = session.append("user", "I promise that my sister keeps a quokka.", access=ANN)
    note = answer(session, text='Oh. <Remember replaces="Redmill">Kai works at Quokkaville.</Remember>')
    for number in range(10):
        session.append("user", f"Who does my sister keep at lamp {number}?")
        answer(session)
    session.consolidate()
    session.memory.search("sister quokka", log=True)
    assert "quokka" in sequel.render().text and "Redmill" not in sequel.render().text
    assert "quokka" not in session.render(actor="Bo").text + sequel.render(actor="Bo").text
    answer(sequel)
    session.erase(said.id)
    session.erase(note.id)
    session.consolidate()
    assert not is_stored(file, "uokka") and "Redmill" in sequel.render().text


def test_an_open_handle_answers_a_back_end_after_another_runtime_erased(runtime, file):
    session = story(runtime, id="story", meta={"title": "One"})
    other = story(runtime, id="other")
    said = session.append("user", "A quokka.")
    first = answer(session)
    session.swipe()
    second = answer(session, text="Ha.")
    listed, reply = runtime.list_sessions().items, session.reply()
    with punchcard.open(file, embedder=None) as elsewhere:
        elsewhere.session("story").erase(said.id)
        assert session.meta == {"title": "One"} and runtime.list_sessions().items == listed
        with pytest.raises(punchcard.ConflictError), reply:
            reply.feed("A quokka?")
        [shown] = session.messages().items
        assert (shown.id, shown.swipe_ids) == (second.id, [first.id, second.id])
        elsewhere.session("story").erase(first.id)
        session.meta = {"title": "Two"}
        assert elsewhere.session("story").meta == {"title": "Two"}
        assert session.checkout(said.id, leaf=True).id == second.id
    assert other.meta is None and not is_stored(file, "quokka")


def test_a_proxy_story_plays_on_without_its_erased_message(runtime, file):
    session = story(runtime, KEEPER, id="story")
    with MockModel() as model, serving(runtime, upstream=Upstream(model.url, "m")) as client:

        def ask(*texts):
            messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
            answered = client.post("/v1/chat/completions", json={"model": "story", "messages": messages})
            return answered.json()["choices"][0]["message"]["content"]

        reply = ask("My quokka is called Mira.")
        session.erase(next(session.history()).id)
        assert not is_stored(file, "quokka")
        ask("Hello.", reply, "Go on.")
        assert "Go on." in model.prompt and not is_stored(file, "quokka")


def test_a_message_of_a_released_store_is_erased(file):
    release = Path(__file__).parents[1] / "promises" / "store-0001-save-1"
    file.write_bytes(gzip.decompress((release / "story.db.gz").read_bytes()))
    with punchcard.open(file, embedder=None) as runtime:
        session = runtime.session("tale")
        before, said = state(session, "Ivo"), next(t for t in session.history() if "likes tea" in t.text)
        assert is_stored(file, "likes tea")
        session.erase(said.id)
        assert not is_stored(file, "likes tea") and state(session, "Ivo") == before
        assert not any(audit.damaged for audit in runtime.admin.check().values())
        runtime.erase()
        assert not is_stored(file, "milestone")


@pytest.mark.parametrize("erased", ["first", "copy"])
def test_a_retold_story_loses_an_erased_message_on_every_branch(runtime, file, erased):
    session = story(runtime)
    opening, said = session.append("user", "Hello."), session.append("user", "My quokka is called Mira.")
    session.append("assistant", "Good.")
    copy = session.edit(opening.id, "Good day.").parent
    retold = runtime.retell(session.id, CAST, user="Bea")
    assert [each.origin for each in retold.tree.page().items] == [
        each.origin for each in session.tree.page().items
    ]
    runtime.delete_session(session.id)
    retold.erase(said.id if erased == "first" else copy)
    assert [each.text for each in retold.history()] == ["Good day.", "Good."]
    assert not is_stored(file, "quokka")


def test_a_retold_story_has_one_id_for_a_note_on_every_branch(runtime):
    session = story(runtime)
    opening = session.append("user", "Hello.")
    reply = session.append("assistant", "Good. <Remember>Kai keeps a quokka.</Remember>")
    session.edit(opening.id, "Good day.")
    retold = runtime.retell(session.id, CAST, user="Kai")
    [note] = retold.memory.all()
    retold.memory.forget(note.id, erase=True)
    retold.checkout(reply.id)
    assert list(retold.memory.all()) == []


def test_a_retold_story_keeps_its_pictures_for_as_long_as_it_lasts(runtime):
    session, shown = story(runtime), picture()
    [reference] = session.append("user", [shown]).images
    retold = runtime.retell(session.id, CAST)
    runtime.delete_session(session.id)
    assert retold.image(reference) == shown["image_url"]["url"]
    runtime.delete_session(retold.id)
    with pytest.raises(punchcard.NotFoundError):
        story(runtime).image(reference)
