"""Adds a message after any turn: the author's own, or the model's. A refusal leaves the story as it was."""

from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from ... import Session, Turn
from ...errors import PunchcardError
from ..calls import Reads, SessionId, WriteBody, Writes
from ..routes.replies import NewReply, play_reply
from ..wire import Json
from .drafts import Draft, View

router = APIRouter(prefix="/sessions/{session}")


class Said(WriteBody):
    draft: Draft
    at: int
    role: Literal["user", "assistant", "system"]
    speaker: str
    text: str


@router.post("/say")
def say(caller: Writes, id: SessionId, body: Said) -> Json:
    session, preset, prompt = caller.runtime.session(id), None, None
    # A message can be added while the preset is broken.
    with suppress(PunchcardError):
        preset = body.draft.read(caller.runtime)
        if body.role == "assistant":
            # So that sticky lore and variables advance as they do in play.
            prompt = View(draft=body.draft, at=body.at, actor=body.speaker).render(session, preset)
    ingest = (
        session.prepare_ingest(body.text, body.speaker, preset=preset)
        if preset and body.role == "user"
        else None
    )

    def write(session: Session) -> Turn:
        session.checkout(body.at)
        if ingest:
            return ingest(None)
        return session.append(body.role, body.text, speaker=body.speaker, prompt=prompt)

    return caller.change(id, body.expect_head, write, 201)


class _ReplyAt(NewReply):
    """The public route passes ``at`` on to ``session.reply``, which moves the head only as it commits."""

    at: int
    preset: Any


@router.post("/play")
async def play(request: Request, caller: Reads, id: SessionId, body: View) -> Response:
    preset = await run_in_threadpool(body.draft.read, caller.runtime)
    place = body.model_dump(exclude={"draft"})
    return await play_reply(request, caller, id, _ReplyAt(**place, **body.draft.overrides, preset=preset))
