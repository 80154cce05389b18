"""A whole turn, with the server's model."""

from collections.abc import AsyncIterator
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from ... import ModelError, Reply, Turn, UsageError
from ..calls import Reads, Reference, SessionId, WriteBody, to_actor
from ..problems import HANDLED, to_problem
from ..upstream import Chunks, UpstreamCall, event
from .turns import Audience, Content

router = APIRouter(prefix="/v1/sessions/{session}", tags=["turns"])


class NewReply(WriteBody):
    text: Content | None = Field(
        default=None, description="The player's input, added first. Plain text goes through triage."
    )
    actor: str | None = Field(default=None, description="Who answers. By default, whoever should speak next.")
    mode: Literal["normal", "regenerate", "continue", "impersonate"] = "normal"
    access: Audience | None = Field(default=None, description="Of the input and of the reply.")
    preset: Reference | None = None
    budget: int | None = Field(default=None, gt=0, lt=2**31)
    options: dict[str, Any] | None = None
    seed: int | str | None = None
    reasoning: Literal["open"] | None = None
    prefill: str | None = None
    keep_prefill: bool = True
    tools: list[dict[str, Any]] | None = None
    meta: Any = None
    parameters: dict[str, Any] = Field(default={}, description="For the model, such as `temperature`.")


@router.post("/reply", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
async def play_reply(
    request: Request, caller: Reads, id: SessionId, body: NewReply | None = None
) -> Response:
    """Server-sent events: `input` (a turn), each `text` as it may be shown, then `turn` or `error`."""
    asked = body or NewReply()
    call = UpstreamCall(
        request, {**asked.parameters, "n": 1} if "n" in asked.parameters else asked.parameters
    )
    if asked.text is not None and asked.mode != "normal":
        raise UsageError(f"text: the mode {asked.mode!r} takes no new input")

    def start() -> tuple[Turn | None, Reply]:
        session, given = caller.runtime.session(id), None
        options = asked.model_dump(exclude={"text", "actor", "preset", "parameters"}, exclude_none=True)
        preset = caller.assets.load("preset", asked.preset)
        actor = to_actor(asked.actor)
        # An unknown actor is refused before the input is stored.
        session.can_access(actor, None)
        if asked.text is not None:
            place = {"access": options.get("access"), "expect_head": options.pop("expect_head", None)}
            given = (
                session.ingest(asked.text, **place)
                if isinstance(asked.text, str)
                else session.append("user", asked.text, **place)
            )
        if actor is None and asked.mode == "normal" and session.configuration().present:
            actor = session.next_speaker()
        reply = session.reply(actor=actor, preset=preset, **{"reasoning": call.reasoning, **options})
        caller.metrics.tokens.observe(reply.prompt.tokens)
        return given, reply

    given, reply = await caller.run_queued(id, start, "reply")

    async def events(chunks: Chunks) -> AsyncIterator[bytes]:
        if given is not None:
            yield event(given, "input")
        try:
            with call.counted():
                async for chunk in chunks:
                    if shown := reply.feed_openai(chunk):
                        yield event({"text": shown}, "text")
                if reply.is_empty:
                    raise ModelError("it sent an empty reply")
                held = await caller.run_queued(id, reply.finish)
        except HANDLED as error:
            yield event(to_problem(error).document(), "error")
        else:
            yield (event({"text": held}, "text") if held else b"") + event(reply.turn, "turn")

    return await call.stream(reply.prompt.to_openai(), events)
