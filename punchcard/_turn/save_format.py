"""The JSON file that holds a whole story.

Every later release must read this format. A change that an older reader would get wrong needs a
new ``VERSION``.
"""

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal, NotRequired, Required

from pydantic import AfterValidator, ConfigDict, Field, Strict, with_config
from typing_extensions import TypedDict

from .._access import to_access
from .._memory.checks import choice
from .._memory.entry import TYPES
from .._state import Dialect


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
    pinned: bool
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
    access: NotRequired[_Access]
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
    "skip": tuple[_Text, _Text],
    "slot": list[tuple[_Text, _Text, _Count]],
    "progress": tuple[_Count, _Count, _Text, list[_Text], list[_Text], list[list[_Text]]],
}


VERSION = 2
MARK = "punchcard_save"

_exact = with_config(ConfigDict(extra="forbid", strict=True))
_Number = Annotated[int, Field(ge=0, lt=2**31 - 1)]
_Role = Literal["system", "user", "assistant"]
_Column = Annotated[str, Field(pattern=r"^[^\x00]*$")]  # PostgreSQL's text cannot hold a NUL
_Object = dict[str, Any]
_Mark = Annotated[str, Field(pattern=r"\S", max_length=100)]
_Marks = Annotated[list[Annotated[list[_Mark], Field(min_length=2, max_length=2)]], Field(max_length=40)]
_Span = Annotated[tuple[int, int], Strict(False)] | Annotated[tuple[int, int, _Access], Strict(False)]


@_exact
class _User(TypedDict):
    name: str
    description: str
    formerly: NotRequired[list[str]]


@_exact
class _Note(TypedDict):
    text: str
    depth: Annotated[int, Field(ge=0)]
    role: _Role


@_exact
class _Setup(TypedDict, total=False):
    cards: Annotated[list[str], Field(min_length=1)]
    books: list[str]
    preset: str
    user: _User
    note: _Note


@_exact
class Config(_Setup, total=False):
    away: dict[str, bool]
    dialect: Dialect


@_exact
class _TurnConfig(Config, total=False):
    after: dict[str, _Number]


@_exact
class _Everywhere(TypedDict):
    config: _Setup
    counts: dict[str, _Number]


@_exact
class _Image(TypedDict):
    url: str
    tokens: _Number
    detail: str | None


@_exact
class _ToolCall(TypedDict):
    id: str
    name: str
    arguments: str
    signature: str | None


@_exact
class _Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    speaker: str
    text: str
    hidden: NotRequired[bool]
    access: NotRequired[_Object]
    images: NotRequired[list[_Image]]
    tool_calls: NotRequired[list[_ToolCall]]
    tool_call_id: NotRequired[str]


@_exact
class _Write(TypedDict):
    op: Literal["add", "replace", "remove"]
    path: str
    value: NotRequired[Any]


@_exact
class _ScriptWrite(TypedDict):
    path: Annotated[list[str], Field(max_length=200)]
    value: NotRequired[Any]


@_exact
class _SecretVariable(TypedDict):
    name: str
    access: _Access
    value: NotRequired[Any]


@_exact
class _Result(TypedDict, total=False):
    oplog: list[_Write]
    patchlog: list[_Write]
    changes: list[Annotated[tuple[str, str, Any, Any, str], Strict(False)]]
    rejected: list[Annotated[tuple[str, str, str, str], Strict(False)]]
    tree: _Object
    patches: Any


@_exact
class _Turn(TypedDict):
    id: _Number
    parent: _Number | None
    at: str
    origin: NotRequired[_Number]
    message: NotRequired[_Message]
    ops: NotRequired[list[_Object]]
    force: NotRequired[bool]
    patch: NotRequired[_Object]
    actor: NotRequired[str]
    config: NotRequired[_TurnConfig]
    variables: NotRequired[_Object]
    unset: NotRequired[list[str]]
    secret_variables: NotRequired[list[_SecretVariable]]
    timers: NotRequired[dict[str, dict[str, dict[str, _Span]]]]
    writes: NotRequired[list[_ScriptWrite]]
    greeting: NotRequired[str]
    greeting_number: NotRequired[_Number]
    route: NotRequired[Route]
    extra: NotRequired[_Object]
    marks: NotRequired[_Marks]
    reasoning: NotRequired[str]
    meta: NotRequired[Any]
    result: NotRequired[_Result]


@_exact
class _Item(TypedDict):
    kind: _Column
    key: _Column
    turn: _Number
    since: _Number | None
    body: Any


@_exact
class _Asset(TypedDict):
    kind: Literal["card", "lorebook", "preset", "image"]
    body: _Object


@_exact
class Save(TypedDict):
    punchcard_save: int
    checksum: NotRequired[str]
    id: Annotated[str, Field(pattern=r"^[^\x00]{1,200}$")]
    seed: _Column
    head: _Number
    remember: NotRequired[Annotated[str, Field(pattern=r"^[^\x00]{1,200}$")]]
    meta: NotRequired[Any]
    everywhere: NotRequired[_Everywhere]
    assets: dict[str, _Asset]
    turns: Annotated[list[_Turn], Field(min_length=1)]
    items: list[_Item]


def checksum(save: Mapping[str, Any]) -> str:
    """Of the values alone. JavaScript, for one, reorders keys and writes ``1.0`` as ``1``."""
    as_floats = json.JSONDecoder(parse_int=float)
    digest = hashlib.sha256()
    for key in sorted(set(save) - {"checksum"}):
        for part in save[key] if isinstance(save[key], list) else [save[key]]:
            digest.update(json.dumps([key, as_floats.decode(json.dumps(part))], sort_keys=True).encode())
    return digest.hexdigest()


def assets_in(config: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The kind and the hash of each asset that a turn's ``config`` names."""
    return [
        *(("card", digest) for digest in config.get("cards", ())),
        *(("lorebook", digest) for digest in config.get("books", ())),
        *([("preset", config["preset"])] if "preset" in config else []),
    ]
