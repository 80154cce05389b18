"""``/v1/chat/completions`` and ``/v1/models``."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Header, Request, Response
from pydantic import ConfigDict, Field

from ..calls import AnyCaller, SessionId
from ..problems import HANDLED, to_problem
from ..routes.sessions import session_names
from ..upstream import Chunks, UpstreamCall, event
from ..wire import BoundedBody, Json
from .exchange import Choices, Exchange

router = APIRouter(prefix="/v1", tags=["proxy"])

_MOST_MODELS = 1000

Text = Annotated[str | None, Header()]


class ChatRequest(BoundedBody):
    """Any other parameter goes to the upstream as it is."""

    model_config = ConfigDict(extra="allow")

    model: str = Field(default="", description="A session's id, or `CARD:ANYTHING` to start one.")
    messages: list[dict[str, Any]]
    stream: bool | None = None


@dataclass
class Model:
    id: str
    object: str = "model"
    created: int = 0
    owned_by: str = "punchcard"


@dataclass
class Models:
    data: list[Model]
    object: str = "list"


async def _headers(
    x_punchcard_session: Text = None,
    x_punchcard_card: Text = None,
    x_punchcard_lorebook: Text = None,
    x_punchcard_preset: Text = None,
    x_punchcard_user: Text = None,
    x_punchcard_actor: Text = None,
    x_punchcard_mode: Annotated[Literal["normal", "continue", "impersonate"] | None, Header()] = None,
    x_punchcard_budget: Annotated[int | None, Header(gt=0, lt=2**31)] = None,
    x_punchcard_append: Annotated[bool, Header()] = False,
) -> dict[str, Any]:
    names = {
        "session": x_punchcard_session,
        "card": x_punchcard_card,
        "lorebook": x_punchcard_lorebook,
        "preset": x_punchcard_preset,
        "user": x_punchcard_user,
        "actor": x_punchcard_actor,
    }
    decoded = {key: unquote(name.encode("latin-1")) if name else None for key, name in names.items()}
    return {**decoded, "mode": x_punchcard_mode, "budget": x_punchcard_budget, "append": x_punchcard_append}


@router.get("/models", response_model=Models)
def list_models(caller: AnyCaller) -> Json:
    """The tenant's first 1,000 sessions, then the cards that can start one."""
    sessions = [each.id for each in session_names(caller, None, _MOST_MODELS).items]
    return Json(Models([Model(id) for id in dict.fromkeys([*sessions, *caller.assets.names("card")])]))


@router.get("/models/{session}", response_model=Model)
def get_model(caller: AnyCaller, id: SessionId) -> Json:
    """A session, or a name that would start one. Some clients ask before they chat."""
    if id.partition(":")[0] not in caller.assets.names("card"):
        caller.runtime.session(id)
    return Json(Model(id))


@router.post(
    "/chat/completions",
    response_model=dict[str, Any],
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def create_completion(
    request: Request,
    caller: AnyCaller,
    body: ChatRequest,
    headers: Annotated[dict[str, Any], Depends(_headers)],
) -> Response:
    """Matches the messages to the session, renders it, calls the upstream and stores the reply."""
    call = UpstreamCall(request, body.model_extra or {})
    choices = Choices(model=body.model, **headers)
    id = choices.session or choices.model
    start = partial(Exchange, caller, choices, body.messages, call.parameters, call.reasoning)
    exchange = await caller.run_queued(id, start, "reply")

    async def events(chunks: Chunks) -> AsyncIterator[bytes]:
        # A client may hang up once it sees a finish_reason, so those chunks wait for the commit.
        last: list[dict[str, Any]] = []
        try:
            with call.counted():
                async for chunk in chunks:
                    chunk = exchange.screened(chunk, "delta")
                    if last or any(choice.get("finish_reason") for choice in chunk.get("choices") or ()):
                        last.append(chunk)
                    else:
                        yield event(chunk)
                await caller.run_queued(id, partial(exchange.finish, last, "delta"))
        except HANDLED as error:
            yield event(to_problem(error).as_openai())
        else:
            yield b"".join(map(event, last)) + b"data: [DONE]\n\n"

    if body.stream:
        return await call.stream(exchange.request, events)
    with call.counted():
        answer = exchange.screened(await call.complete(exchange.request), "message")
        await caller.run_queued(id, partial(exchange.finish, [answer], "message"))
    return Json(answer)
