"""What a story gives at a turn: its prompt and its state."""

from dataclasses import dataclass
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field

from ... import Trace
from ..calls import Actor, ActorField, Body, Reads, Reference, SessionId, to_actor
from ..wire import Json
from .turns import Audience

router = APIRouter(prefix="/v1/sessions/{session}", tags=["prompts"])


class Render(Body):
    actor: ActorField = None
    preset: Reference | None = None
    budget: int | None = Field(default=None, gt=0, lt=2**31)
    at: int | None = None
    mode: Literal["normal", "continue", "impersonate"] = "normal"
    options: dict[str, Any] | None = None
    seed: int | str | None = None
    prefill: str | None = None
    tools: list[dict[str, Any]] | None = None
    provider: Literal["openai", "anthropic", "gemini"] | None = Field(
        default=None, description="Also give `request`: the keyword arguments of that provider's SDK."
    )
    layout: Literal["preset", "plain", "chatml", "llama3", "alpaca"] | None = Field(
        default=None, description="Also give the prompt as `text`, for a text-completion API."
    )
    shape: Literal["as_written", "portable", "no_system"] = Field(
        default="as_written", description="Of `messages`. Ask for `portable` to send them to a model."
    )
    trace: bool = False


class Template(Body):
    source: str
    names: dict[str, Any] = Field(default={}, description="Given to the template, beside the story's.")


class Text(Body):
    text: str


class AccessQuestion(Body):
    actor: ActorField = None
    access: Audience
    at: int | None = None


@dataclass
class Rendered:
    """Send `receipt` back as the `prompt` of the reply, to any server on the store."""

    turn: int
    messages: list[dict[str, Any]]
    tokens: int
    receipt: str
    request: dict[str, Any] | None
    text: str | None
    stop: list[str] | None
    trace: Trace | None


@dataclass
class DisplayState:
    turn: int
    state: dict[str, Any]


@router.post("/render", response_model=Rendered)
def render_prompt(caller: Reads, id: SessionId, body: Render | None = None) -> Json:
    """Stores nothing."""
    body = body or Render()
    session = caller.runtime.session(id)
    prompt = session.render(
        actor=to_actor(body.actor),
        preset=caller.assets.load("preset", body.preset),
        budget=body.budget,
        at=body.at,
        mode=body.mode,
        options=body.options,
        seed=body.seed,
        prefill=body.prefill,
        tools=body.tools,
    )
    caller.metrics.tokens.observe(prompt.tokens)
    request = body.provider and getattr(prompt, f"to_{body.provider}")()
    text, stop = prompt.to_text(body.layout).values() if body.layout else (None, None)
    trace = prompt.trace if body.trace else None
    messages = prompt.to_openai(shape=body.shape)["messages"]
    return Json(
        Rendered(prompt.trace.turn, messages, prompt.tokens, prompt.receipt, request, text, stop, trace)
    )


@router.post("/render-string")
def render_string(caller: Reads, id: SessionId, body: Template) -> Json:
    """The exact `text` of a template of your own, for the first card, with no budget or effects."""
    return Json({"text": caller.runtime.session(id).render_string(body.source, **body.names)})


@router.post("/count-tokens")
def count_tokens(caller: Reads, id: SessionId, body: Text) -> Json:
    """The `tokens` of a text, by the server's tokenizer."""
    return Json({"tokens": caller.runtime.session(id).count_tokens(body.text)})


@router.post("/can-access")
def can_access(caller: Reads, id: SessionId, body: AccessQuestion) -> Json:
    """As `allowed`: whether the actor may know something that has this access."""
    session = caller.runtime.session(id)
    return Json({"allowed": session.can_access(to_actor(body.actor), body.access.model_dump(), at=body.at)})


@router.get("/state", response_model=DisplayState)
def get_state(caller: Reads, id: SessionId, actor: Actor = None, at: int | None = None) -> Json:
    """The values that the actor may know, without their descriptions."""
    session = caller.runtime.session(id)
    turn = (session.head if at is None else session.turn(at)).id
    return Json(DisplayState(turn, session.punchcards(actor=to_actor(actor), at=turn).state.to_display()))
