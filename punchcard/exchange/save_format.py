"""The JSON file that holds a whole story.

Every later release must read this format. A change that an older reader would get wrong needs a
new ``VERSION``.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, Strict, with_config
from typing_extensions import TypedDict

from .save_bodies import Route

VERSION = 1
MARK = "punchcard_save"

_exact = with_config(ConfigDict(extra="forbid", strict=True))
_Number = Annotated[int, Field(ge=0, lt=2**31 - 1)]
_Role = Literal["system", "user", "assistant"]
_Column = Annotated[str, Field(pattern=r"^[^\x00]*$")]  # PostgreSQL's text cannot hold a NUL
_Object = dict[str, Any]
_Span = Annotated[list[int], Field(min_length=2, max_length=2)]


@_exact
class _User(TypedDict):
    name: str
    description: str


@_exact
class _Note(TypedDict):
    text: str
    depth: Annotated[int, Field(ge=0)]
    role: _Role


@_exact
class Config(TypedDict, total=False):
    cards: Annotated[list[str], Field(min_length=1)]
    books: list[str]
    preset: str
    user: _User
    note: _Note
    away: dict[str, bool]


@_exact
class _Message(TypedDict):
    role: _Role
    speaker: str
    text: str
    hidden: NotRequired[bool]
    access: NotRequired[_Object]


@_exact
class _Write(TypedDict):
    op: Literal["add", "replace", "remove"]
    path: str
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
    config: NotRequired[Config]
    variables: NotRequired[_Object]
    unset: NotRequired[list[str]]
    timers: NotRequired[dict[str, dict[str, dict[str, _Span]]]]
    greeting: NotRequired[str]
    route: NotRequired[Route]
    extra: NotRequired[_Object]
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
    kind: Literal["card", "lorebook", "preset"]
    body: _Object


@_exact
class Save(TypedDict):
    punchcard_save: int
    checksum: NotRequired[str]
    id: Annotated[str, Field(pattern=r"^[^\x00]{1,200}$")]
    seed: _Column
    head: _Number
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
