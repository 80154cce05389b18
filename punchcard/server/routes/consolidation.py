"""Doing now what the background would. These may wait for a model, so they take no idempotency key."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter
from pydantic import Field

from ... import Report
from ..calls import Body, SessionId, Waits
from ..wire import Json

router = APIRouter(prefix="/v1/sessions/{session}", tags=["consolidation"])


class Archive(Body):
    through: int = Field(description="A turn on the path to the head. 0 brings every message back.")


@dataclass
class Done:
    status: str = "done"


@dataclass
class Consolidated:
    """The host's view, so it may quote private memories. `digest` is the text of MEMORY.md."""

    counts: dict[str, int]
    findings: list[dict[str, Any]]
    digest: str


def consolidated(report: Report) -> Json:
    return Json(Consolidated(**report.to_json(), digest=report.digest))


@router.post("/consolidate", response_model=Consolidated)
def consolidate_story(caller: Waits, id: SessionId) -> Json:
    """Summarises the story up to the head, and consolidates its memories."""
    return consolidated(caller.runtime.session(id).consolidate())


@router.post("/archive", response_model=Done)
def archive_messages(caller: Waits, id: SessionId, body: Archive) -> Json:
    """Lets summaries stand for the messages up to a turn, which stay stored and searchable."""
    caller.runtime.session(id).archive(body.through)
    return Json(Done())


@router.post("/close", response_model=Done)
def close_sitting(caller: Waits, id: SessionId) -> Json:
    """Lets the last scene be summarised, however short. The story can be played again."""
    caller.runtime.session(id).close()
    return Json(Done())
