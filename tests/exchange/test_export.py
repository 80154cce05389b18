import base64
import io
import json

import pytest
from PIL import Image

import punchcard
from tests.cards.containers import encoded, picture, png, v3
from tests.exchange.chats import CARD, chat, lines, reply, texts, user

ENTRY = {"id": 3, "keys": ["bell"], "content": "It is cracked.", "extensions": {"exclude_recursion": True}}
RICH = {**v3(nickname="Mar\ud800", stats={"hp": 3}, character_book={"entries": [ENTRY]}), "avatar": "none"}


def swiped(session, *replies):
    for text in replies[:-1]:
        session.append("assistant", text)
        session.swipe()
    return session.append("assistant", replies[-1])


def test_an_imported_chat_is_exported_as_it_came(runtime):
    sent = {"send_date": "2025-01-01T10:00:00.250Z"}
    details = [{**sent, "extra": {"model": model}} for model in "ab"]
    messages = [
        user("Hi.", is_system=True, extra={}, force_avatar="me.png", **sent),
        reply("B", is_system=False, swipes=["A", "B"], swipe_id=1, swipe_info=details, **details[1]),
        reply("Thunder.", name="System", is_system=False, extra={"type": "narrator"}, **sent),
    ]
    note = {
        "note_prompt": "Be brief.",
        "note_depth": 2,
        "note_role": 1,
        "note_position": 1,
        "note_interval": 1,
    }
    metadata = {"variables": {"mood": "calm"}, "scenario": "Dawn.", **note}
    header, *exported = lines(runtime.import_chat(chat(*messages, **metadata), CARD).export_chat())
    assert exported == messages
    assert header == {"chat_metadata": metadata, "user_name": "Tobin", "character_name": "Maren"}


def test_a_played_story_is_exported_with_its_greetings_and_swipes(runtime):
    session = runtime.create_session({**CARD, "alternate_greetings": ["Back again?"]}, user="Kai")
    session.append("user", "Hi \udc00.")
    swiped(session, "A", "B")
    session.patch({"note.text": "Be brief."})
    header, greeting, _, answer = lines(session.export_chat())
    assert (greeting["swipes"], greeting["swipe_id"]) == (["Come in, Kai.", "Back again?"], 0)
    assert (answer["swipes"], answer["swipe_id"]) == (["A", "B"], 1)
    assert header["chat_metadata"]["note_prompt"] == "Be brief."
    assert texts(runtime.import_chat(session.export_chat(), CARD)) == texts(session)


def test_edited_and_deleted_texts_do_not_come_back_as_swipes(runtime):
    session = runtime.create_session(CARD, greeting=None)
    asked = session.append("user", "Typo.")
    session.append("assistant", "Doomed.")
    swiped(session, "A", "B")
    session.edit(asked.id, "Fixed.")
    session.delete(list(session.history())[1].id)
    session.edit(session.head.id, "B, edited")
    _, question, answer = lines(session.export_chat())
    assert (question["mes"], "swipes" in question, answer["swipes"]) == ("Fixed.", False, ["A", "B, edited"])


def test_a_whisper_is_hidden_in_an_exported_group_chat(runtime):
    session = runtime.create_session([CARD, {"name": "Ivo"}])
    session.append("user", "Code 4417.", access={"scope": "shared", "participants": ["Maren", "User"]})
    assert [line["is_system"] for line in lines(session.export_chat())[1:]] == [False, True]


@pytest.mark.parametrize("format", ["json", "png"])
def test_an_exported_card_reads_back_whole(format):
    card, again = punchcard.load_card(RICH), punchcard.load_card(punchcard.export_card(RICH, format=format))
    assert (again.fields(), again.envelope, again.warnings) == (card.fields(), {"avatar": "none"}, ())
    assert [(entry.uid, entry.exclude_recursion) for entry in again.lorebook.entries] == [(3, True)]


@pytest.mark.parametrize("given", [png(ccv3=encoded(v3(name="Stale"))), picture("JPEG")], ids=["png", "jpeg"])
def test_a_png_card_keeps_its_picture_and_holds_both_versions(given):
    exported = punchcard.export_card(RICH, format="png", picture=given)
    image = Image.open(io.BytesIO(exported))
    assert image.convert("RGB").tobytes() == Image.open(io.BytesIO(given)).tobytes()
    specs = {key: json.loads(base64.b64decode(text))["spec"] for key, text in image.text.items()}
    assert specs == {"chara": "chara_card_v2", "ccv3": "chara_card_v3"}
    assert punchcard.load_card(exported).name == "Maren"


def test_a_recursion_flag_is_written_in_the_spelling_of_its_target():
    world = json.loads(punchcard.export_lorebook(RICH))
    assert world["entries"]["3"]["excludeRecursion"] is True
    card = json.loads(punchcard.export_card(v3(character_book=world)))
    assert card["data"]["character_book"]["entries"][0]["extensions"]["exclude_recursion"] is True


def test_real_cards_survive_an_export(shared):
    for file in (shared / "samples").glob("card_*"):
        again = punchcard.load_card(punchcard.export_card(file, format="png"))
        assert again.fields() == punchcard.load_card(file).fields()
