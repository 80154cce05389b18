"""Turns the view into a scenario."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter

from ...authoring.record import record
from ..calls import Reads, SessionId
from ..wire import Json
from .drafts import View

router = APIRouter()


class Wish(View):
    name: str
    same: list[Literal["lore", "state", "sections"]]
    contains: list[str]
    not_contains: list[str]


@dataclass
class Saved:
    yaml: str
    failures: list[str]
    differing: list[str]


@router.post("/sessions/{session}/scenario")
def make_scenario(caller: Reads, id: SessionId, body: Wish) -> Json:
    session, preset = caller.runtime.session(id), body.draft.read(caller.runtime)
    wishes = body.model_dump(include={"name", "same", "contains", "not_contains"})
    made = record(session, body.render(session, preset), preset, **wishes, **body.draft.overrides)
    return Json(Saved(made.scenario.to_yaml(), made.failures, made.differing))
