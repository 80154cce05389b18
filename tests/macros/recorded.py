"""Cases recorded from SillyTavern 1.19. Punchcard may differ from one marked `quirk`."""

import json


def load_cases(folder, *, differing=()):
    cases = [case for file in sorted(folder.glob("*.json")) for case in json.loads(file.read_text("utf-8"))]
    assert all(case.get("quirk") for case in cases if case["id"] in differing)
    return [case for case in cases if case["id"] not in differing]


def open_story(runtime, case, **options):
    card = case.get("card", {})
    card = {**card.get("data", card), "name": case["char"]}
    chat = case.get("chat", [])
    greeted = bool(chat) and chat[0]["role"] == "assistant"
    if greeted:
        card["first_mes"] = chat[0]["text"]
    session = runtime.create_session(
        {"spec": "chara_card_v2", "spec_version": "2.0", "data": card},
        user={"name": case["user"], "description": case.get("persona", "")},
        lorebooks=[case["book"]] if "book" in case else [],
        variables=case.get("vars"),
        note=case.get("authors_note"),
        greeting=0 if greeted else None,
        **options,
    )
    for message in chat[greeted:]:
        session.append(
            message["role"], message["text"], speaker=message.get("name"), hidden=message.get("hidden", False)
        )
    return session


def expand(session, text):
    return session.render_string("{{ text | macros }}", text=text)


def preset_of(text):
    return {"source": "{{ options.text | macros }}.", "options": {"text": text}}


def variables(session):
    return json.loads(session.render_string("{{ vars | tojson }}"))
