"""The library's values as JSON, and the base of every request's body."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Annotated, Any, TypeVar

from fastapi import Query, Response
from pydantic import BaseModel, GetCoreSchemaHandler, model_validator
from pydantic_core import core_schema

from .. import Page

T = TypeVar("T")

Cursor = Annotated[int | None, Query(ge=0, lt=2**31, description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
PAGE_SIZE = 100

_MOST_ITEMS = 200_000
_MOST_KEYS = 1000


def _bound(schema: Any) -> None:
    if isinstance(schema, list | tuple):
        for each in schema:
            _bound(each)
    elif isinstance(schema, dict):
        if schema.get("type") == "list":
            schema.update(fail_fast=True, max_length=schema.get("max_length", _MOST_ITEMS))
        elif schema.get("type") == "dict" and schema["values_schema"]["type"] != "any":
            inner = core_schema.no_info_before_validator_function(_with_few_keys, dict(schema))
            schema.clear()
            schema.update(inner)
            return
        _bound([each for key, each in schema.items() if key not in ("default", "metadata")])


def _with_few_keys(given: object) -> object:
    if isinstance(given, dict) and len(given) > _MOST_KEYS:
        raise ValueError(f"it has more than {_MOST_KEYS:,} keys")
    return given


class BoundedBody(BaseModel):
    """It is checked on the event loop, where pydantic would make one error for each bad item or key."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: object) -> object:
        return _with_few_keys(given)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        schema = handler(source)
        _bound(schema)
        return schema


def page_of(items: Sequence[T], cursor: int | None, limit: int) -> Page[T]:
    end = (cursor or 0) + limit
    return Page(list(items[end - limit : end]), end if end < len(items) else None)


def _plain(value: Any) -> object:
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=_plain)


def to_json(value: object) -> bytes:
    # A lone surrogate can stand only inside a string, where Python's escape for it is JSON's too.
    return _encoder.encode(value).encode("utf-8", "backslashreplace")


class Json(Response):
    """Routes return this, as pydantic refuses to write a lone surrogate, which any story may hold."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return content if isinstance(content, bytes) else to_json(content)
