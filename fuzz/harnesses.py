"""Every harness. Those here read the bytes as one kind of input, and then play a story with it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import punchcard
from punchcard import PunchcardError, Runtime, Session, StoreError

from .parsers import LIMITS, PARSERS, json_of, required, text_of

CARD = {"name": "Maren", "description": "Keeps the lighthouse.", "first_mes": "Come in, {{user}}."}
STATE = {"hp": [80, "HP"], "bag": {"$value": ["rope"]}, "a": {"b": 1, "$meta": {"template": {"n": 0}}}}
CHAT = ["Is that the lighthouse? 灯塔 🦦", "An otter by the old mill.\n_.add('hp', -1);", "Go north, heron."]
BARE = {
    "source": "{% message 'system' %}{{ character.description }} {{ state }}{% endmessage %}{% history %}",
    "memory": {"consolidate": False},
}

Harness = Callable[[Runtime, bytes], None]


def open_runtime() -> Runtime:
    return punchcard.open(embedder=None, tokenizer=len, limits=LIMITS)


def feed(name: str, runtime: Runtime, data: bytes) -> bool:
    """Whether the input was accepted. Any exception that comes out of this is a fault."""
    try:
        with _refusable():
            PARSERS[name](data) if name in PARSERS else STORIES[name](runtime, data)
            return True
        return False
    finally:
        if name in STORIES:
            for session in runtime.sessions():
                runtime.delete_session(session.id)
            runtime.variables.clear()


def card(runtime: Runtime, data: bytes) -> None:
    loaded = punchcard.load_card(data, limits=LIMITS)
    with required("a card that was read must survive export"):
        punchcard.load_card(punchcard.export_card(loaded))
    _play(runtime.create_session(loaded, preset="classic" if len(data) % 2 else "rpg"))


def lorebook(runtime: Runtime, data: bytes) -> None:
    loaded = punchcard.load_lorebook(data, limits=LIMITS)
    with required("a book that was read must survive export"):
        punchcard.load_lorebook(punchcard.export_lorebook(loaded))
    session = runtime.create_session(CARD, lorebooks=[loaded])
    _play(session)
    _reload(runtime, session)


def preset(runtime: Runtime, data: bytes) -> None:
    session = runtime.create_session(CARD, preset=punchcard.load_preset(data, limits=LIMITS), state=STATE)
    _play(session)
    session.render(mode="continue" if len(data) % 2 else "impersonate")
    _reload(runtime, session)


def chat(runtime: Runtime, data: bytes) -> None:
    session = runtime.import_chat(data, CARD, state=STATE)
    with required("a chat that was read must survive export"):
        runtime.import_chat(session.export_chat(), CARD, state=STATE)
    _play(session)
    _reload(runtime, session)


def save(runtime: Runtime, data: bytes) -> None:
    session = runtime.import_save(data)
    for step in (
        lambda: _play(session),
        session.export_chat,
        session.consolidate,
        session.memory.all,
        session.memory.entities,
        session.memory.access_log,
        session.events.where,
        lambda: session.memory.search("otter mill ferry"),
        lambda: session.edit(next(session.history(), session.head).id, "Edited."),
    ):
        with _refusable():
            step()
    _reload(runtime, session)


def macros(runtime: Runtime, data: bytes) -> None:
    card = {**CARD, "description": text_of(data)}
    session = runtime.create_session(card, preset=BARE, state=STATE, variables={"a": "1", "list": [1, "x"]})
    session.append("assistant", "Yes.", prompt=session.render())
    session.render()


def reply(runtime: Runtime, data: bytes) -> None:
    session = runtime.create_session(CARD, preset=BARE, state=STATE, greeting=None)
    _ = session.append("assistant", text_of(data)).display_text
    session.render()
    _reload(runtime, session)


def message(runtime: Runtime, data: bytes) -> None:
    """Triage, the rules of consolidation and search all read a message's prose."""
    session, text = runtime.create_session(CARD, preset=BARE, greeting=None), text_of(data)
    session.ingest(text)
    session.append("assistant", text)
    session.memory.add(text)
    session.archive(session.head.id)
    session.consolidate()
    session.memory.search(text)


def ops(runtime: Runtime, data: bytes) -> None:
    """A JSON object with an initial ``state``, and ``steps`` that hold ops, a patch or a reply."""
    story = json_of(data)
    session = runtime.create_session(CARD, preset=BARE, state=story.get("state"), greeting=None)
    steps = story.get("steps")
    for step in steps if isinstance(steps, list) else ():
        for verb, argument in step.items() if isinstance(step, dict) else ():
            with _refusable():
                if verb == "reply":
                    session.append("assistant", argument)
                else:
                    (session.patch if verb == "patch" else session.apply)(argument)
    with _refusable():
        session.render()
    _reload(runtime, session)


def path(runtime: Runtime, data: bytes) -> None:
    session, text = runtime.create_session(CARD, preset=BARE, state=STATE, greeting=None), text_of(data)
    for step in (
        lambda: session.apply([{"op": "add", "path": text, "value": 1}]),
        lambda: session.apply([{"op": "move", "from": text, "path": "/moved"}]),
        lambda: session.patch({text: "x"}),
        lambda: session.append("assistant", f"_.set({json.dumps(text)}, 2);\n_.remove({json.dumps(text)});"),
    ):
        with _refusable():
            step()
    session.render()


STORIES: dict[str, Harness] = {
    each.__name__: each for each in (card, lorebook, preset, chat, save, macros, reply, message, ops, path)
}
HARNESSES = [*PARSERS, *STORIES]


@contextmanager
def _refusable() -> Iterator[None]:
    """The store is sound, so an error that blames it means that bad input got in."""
    try:
        yield
    except StoreError:
        raise
    except PunchcardError:
        pass


def _play(session: Session) -> None:
    session.ingest(CHAT[0])
    session.append("assistant", CHAT[1], prompt=session.render(budget=50_000))
    session.ingest(CHAT[2])
    session.render(budget=3_000)


def _reload(runtime: Runtime, session: Session) -> None:
    """Whatever got into a story can be read back from its rows, and gives the same state."""
    with required("a story must survive its own save"):
        copy = runtime.import_save(session.export_save(), id=f"copy {len(session.id)}")
        assert copy.punchcards().state.to_prompt() == session.punchcards().state.to_prompt()
