"""The shapes of a save's items and routes. The code that reads them back trusts them."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal, Required

from pydantic import AfterValidator, ConfigDict, Field, Strict, with_config
from typing_extensions import TypedDict

from ..access import to_access
from ..memory.checks import choice
from ..memory.entry import TYPES


def _with_zone(text: str) -> str:
    if datetime.fromisoformat(text).utcoffset() is None:
        raise ValueError("the time has no zone")
    return text


# Fields that a later release adds are let through.
_strict = with_config(ConfigDict(strict=True))
_Access = Annotated[dict[str, Any], AfterValidator(to_access)]
_Count = Annotated[int, Strict(), Field(ge=0, lt=2**31 - 1)]
_Share = Annotated[float, Strict(), Field(ge=0, le=1)]
_Text = Annotated[str, Strict()]
_Time = Annotated[_Text, AfterValidator(_with_zone)]
_Relation = Annotated[tuple[_Text, _Text, _Text, _Share], Strict(False)]
_Hit = Annotated[tuple[_Text, _Text, float, bool, bool], Strict(False)]


@_strict
class Route(TypedDict, total=False):
    route: Required[Literal["routine", "event", "chat"]]
    rule: str
    show: list[str]
    speaker: str
    text: str
    access: _Access


@_strict
class _Memory(TypedDict, total=False):
    content: Required[str]
    created_at: Required[_Time]
    updated_at: Required[_Time]
    type: Annotated[str, AfterValidator(partial(choice, name="type", choices=TYPES))]
    source: str
    access: _Access | None
    tags: list[str]
    entities: list[str]
    relations: list[_Relation]
    importance: _Share
    confidence: _Share
    decay_rate: _Share
    decayed_at: Annotated[float, Field(allow_inf_nan=False)]
    expires_at: _Time
    superseded_by: str | None
    meta: dict[str, Any]


@_strict
class _Event(TypedDict, total=False):
    summary: Required[str]
    at: Required[_Time]
    type: str
    participants: list[str]
    location: str
    tags: list[str]
    outcome: str
    access: _Access | None
    # Search reads this of any item.
    expires_at: None


@_strict
class _Search(TypedDict):
    query: str
    context: str
    actor: str
    hits: list[_Hit]
    at: _Time


# By an item's kind. No body means that the item was removed.
BODIES: dict[str, Any] = {
    "memory": _Memory | None,
    "event": _Event | None,
    "alias": list[tuple[_Text, _Text]] | None,
    "usage": tuple[_Count, _Time],
    "access": _Search,
    "archive": _Count,
    "scene": list[_Text],
    "slot": list[tuple[_Text, _Text, _Count]],
    "progress": tuple[_Count, _Count, _Text, list[_Text], list[_Text], list[list[_Text]]],
}
