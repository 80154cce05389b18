"""Every error as ``application/problem+json`` (RFC 9457)."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ..errors import (
    AssetError,
    BudgetError,
    ConflictError,
    LimitError,
    NotFoundError,
    PunchcardError,
    StateError,
    StoreError,
    TemplateError,
)
from .wire import Json

MEDIA_TYPE = "application/problem+json"
HANDLED = (PunchcardError, HTTPException, RequestValidationError)

_log = logging.getLogger("punchcard.server")
_KINDS = (
    (NotFoundError, 404, "not_found"),
    (ConflictError, 409, "conflict"),
    (StateError, 422, "state"),
    (LimitError, 413, "limit"),
    (AssetError, 422, "asset"),
    (TemplateError, 422, "template"),
    (BudgetError, 422, "budget"),
    (PunchcardError, 422, "usage"),
)
_PLACES = ("code", "file", "line", "field", "path", "limit")
_MOST_FAULTS = 20
_OPENAI_PATHS = ("/v1/chat/completions", "/v1/models")

SCHEMA = {
    "type": "object",
    "required": ["type", "title", "status", "detail"],
    "properties": {
        "type": {"type": "string", "description": "`urn:punchcard:` and the kind of error."},
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "detail": {"type": "string"},
        **{name: {"type": "integer" if name == "line" else "string"} for name in _PLACES},
    },
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {
        "description": description,
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for status, description in (("4XX", "The request was refused."), ("5XX", "It may be sent again."))
}


class Problem(HTTPException):
    """A refusal that only HTTP has."""

    def __init__(
        self, status: int, kind: str, detail: str, headers: Mapping[str, str] | None = None, **places: object
    ) -> None:
        super().__init__(status, detail, headers)
        self.kind, self.places = kind, places

    def as_openai(self) -> dict[str, Any]:
        code = self.places.get("code") if self.kind == "upstream" else None
        return {
            "error": {"message": self.detail, "type": self.kind, "param": None, "code": code or self.kind}
        }

    def document(self) -> dict[str, Any]:
        return {
            "type": f"urn:punchcard:{self.kind}",
            "title": HTTPStatus(self.status_code).phrase,
            "status": self.status_code,
            "detail": self.detail,
            **self.places,
        }

    def response(self, path: str) -> Json:
        body = self.document() | (self.as_openai() if path.startswith(_OPENAI_PATHS) else {})
        return Json(body, self.status_code, self.headers, MEDIA_TYPE)


def to_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, HTTPException):
        kind = "not_found" if error.status_code == 404 else "request"
        return Problem(error.status_code, kind, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return _invalid(error)
    if isinstance(error, StoreError):
        # Its text names the database, which is the operator's business.
        _log.error("the store failed", extra={"facts": {"cause": str(error)}})
        return Problem(503, "store", "the store cannot be reached; try again", {"Retry-After": "1"})
    for cause, status, kind in _KINDS:
        if isinstance(error, cause):
            places: dict[str, Any] = {name: at for name in _PLACES if (at := getattr(error, name, None))}
            return Problem(status, kind, str(error), **places)
    _log.error("a request failed", exc_info=error)
    return Problem(500, "internal", "the server failed; its log has the place")


async def answer_error(request: Request, error: Exception) -> Json:
    return to_problem(error).response(request.scope["path"])


def _invalid(error: RequestValidationError) -> Problem:
    faults = error.errors()[:_MOST_FAULTS]
    if faults[0]["type"] == "json_invalid":
        return Problem(400, "request", f"the body is not JSON: {faults[0]['ctx']['error']}")
    # A field of several forms fails once for each. The form that was read furthest is the one meant.
    places = [(_place(fault["loc"]), fault["msg"]) for fault in faults]
    place = max((each for each, _ in places if each[:1] == places[0][0][:1]), key=len)
    first, *others = dict.fromkeys(message for each, message in places if each == place)
    causes = [first, *(each.removeprefix("Input should be ") for each in others)]
    field = ".".join(place)[:200]
    return Problem(422, "usage", f"{field}: {', or '.join(causes)}", field=field)


def _place(location: Sequence[str | int]) -> list[str]:
    """Without "body" or "query", and without pydantic's names for the forms of a field."""
    field, *inner = map(str, location[1:] or location)
    return [field, *(step for step in inner if step not in ("str", "int") and "[" not in step)]
