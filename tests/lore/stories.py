"""Short ways to start a story with lore, and to play a recorded case."""

import json
from pathlib import Path

EVERY_ENTRY = "{% for entry in lore.active %}{{ entry }}\n{% endfor %}."


def recorded(name):
    return json.loads((Path(__file__).parent / "cases" / f"{name}.json").read_text(encoding="utf-8"))


def story(runtime, entries, *said, card=None, lore=None, source=EVERY_ENTRY, **options):
    """A session with one book, in which the user has said each text."""
    options.setdefault("lorebooks", [{"name": "Vale", "entries": entries}])
    preset = {"source": source, "budget": 100_000, "lore": lore or {}}
    session = runtime.create_session(card or {"name": "Maren"}, user="Tobin", preset=preset, **options)
    for text in said:
        session.append("user", text)
    return session


def active(session, **options):
    return sorted(entry.name for entry in session.render(**options).punchcards.lore.active)


def decisions(session, **options):
    return {decision.name: decision for decision in session.render(**options).trace.lore}


def play(runtime, case):
    """Yield the session and its prompt before each reply, and after the whole chat."""
    chat = case["chat"]
    greeted = bool(chat) and chat[0]["role"] == "assistant"
    card = {**case.get("card", {}), "name": case["char"], "first_mes": chat[0]["text"] if greeted else ""}
    settings = {key.removeprefix("world_info_"): value for key, value in case["settings"].items()}
    session = runtime.create_session(
        {"spec": "chara_card_v2", "data": card},
        user={"name": case["user"], "description": case.get("persona", "")},
        lorebooks=[case["book"]],
        variables=case.get("vars"),
        preset={"source": "{{ lore.before }}.", "budget": case.get("max_context", 100_000), "lore": settings},
    )
    for message in chat[greeted:]:
        prompt = session.render() if message["role"] == "assistant" else None
        if prompt:
            yield session, prompt
        hidden = message.get("hidden", False)
        session.append(
            message["role"], message["text"], speaker=message.get("name"), hidden=hidden, prompt=prompt
        )
    yield session, session.render()
