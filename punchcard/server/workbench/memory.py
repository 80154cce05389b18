"""The Memory panel: what a prompt remembers and why, and the author's corrections."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter

from ... import HOST, ConflictError, Memory, MemoryDecision, Prompt, Session
from ...errors import UsageError
from ..calls import Body, SessionId, Writes
from ..wire import Json

router = APIRouter()

_MOST_LISTED = 200
# What a forgotten entry gets back.
_RESTORED = {"type", "access", "tags", "entities", "source", "importance", "confidence", "decay_rate", "meta"}


@dataclass
class Remembered:
    """``story`` is another's, from which the entry cannot be changed."""

    id: str
    content: str
    pinned: bool
    in_prompt: bool
    story: str | None = None


@dataclass
class MemoryPanel:
    """``others`` are the entries that are not on the sheet. Only the head can list them."""

    sheet: list[Remembered]
    summaries: list[dict[str, object]]
    recall: list[MemoryDecision]
    others: list[Remembered] | None
    more: int = 0


def memory_panel(session: Session, prompt: Prompt) -> MemoryPanel:
    names, text = prompt.punchcards, prompt.text

    def is_printed(content: str) -> bool:
        return content.strip().partition("\n")[0] in text

    sheet = [
        Remembered(fact.id, fact.content, fact.pinned, is_printed(fact.content), fact.story)
        for fact in (*names.facts, *names.facts.recent)
    ]
    summaries = [
        {"level": each.level, "content": each.content, "in_prompt": is_printed(each.content)}
        for each in names.summaries
    ]
    panel = MemoryPanel(sheet, summaries, list(prompt.trace.memories), None)
    if session.head.id == prompt.trace.turn:
        shown, recalled = {each.id for each in sheet}, {each.id for each in panel.recall if each.kept}
        rest = [
            Remembered(each.id, each.content, each.pinned, each.id in recalled)
            for each in reversed(session.memory.all(actor=prompt.trace.actor))
            if each.id not in shown and each.type != "summary" and each.turn_id is not None
        ]
        panel.others, panel.more = rest[:_MOST_LISTED], len(rest[_MOST_LISTED:])
    return panel


class Correction(Body):
    """With no ``id`` it adds an entry. ``expect`` is the text that an Undo must still find."""

    at: int
    id: str | None = None
    content: str | None = None
    pinned: bool | None = None
    forget: bool = False
    fields: dict[str, Any] = {}  # noqa: RUF012  pydantic copies it.
    expect: str | None = None


@router.post("/sessions/{session}/memory")
def correct_memory(caller: Writes, id: SessionId, body: Correction) -> Json:
    """From the turn ``at`` on. Answers with the correction that undoes it."""

    def at_turn(session: Session) -> dict[str, Any]:
        head = session.head.id
        session.checkout(body.at)
        undo = _correct(session, body)
        session.checkout(head)
        return {"at": body.at, **undo}

    return caller.change(id, None, at_turn)


def _correct(session: Session, asked: Correction) -> dict[str, Any]:
    memories, changes = session.memory, asked.model_dump(include={"content", "pinned"}, exclude_none=True)
    if asked.id is None:
        if asked.content is None or asked.fields.keys() - _RESTORED:
            raise UsageError("give a new memory its content, and only a memory's fields")
        return {"id": memories.add(**changes, **asked.fields).id, "forget": True, "expect": asked.content}
    old = memories.get(asked.id, actor=HOST)
    if asked.expect not in (None, old.content):
        raise ConflictError("that memory was corrected since, so it stays as it is")
    if asked.forget:
        memories.forget(old.id, actor=HOST)
        return {"content": old.content, "pinned": old.pinned, "fields": _fields(old)}
    memories.update(old.id, actor=HOST, **changes)
    return {"id": old.id, **{name: getattr(old, name) for name in changes}, "expect": asked.content}


def _fields(memory: Memory) -> dict[str, Any]:
    return {name: getattr(memory, name) for name in _RESTORED} | {"access": memory.access.to_json()}
