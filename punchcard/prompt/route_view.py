"""The template's ``route``: what triage made of the latest input."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..access import to_access
from ..names import replace_names
from ..sandbox import Exposed
from ..state import Node, parse_path
from ..timeline import Record, Viewpoint
from .proxies import expose

if TYPE_CHECKING:
    from .context import Context

_TURNS_READ = 200
_ACTIONS_SHOWN = 8


@dataclass(frozen=True)
class Action(Exposed):
    """A routine input, and how many times it was given."""

    template_names: ClassVar[frozenset[str]] = frozenset({"speaker", "text", "count"})

    speaker: str
    text: str
    count: int

    def __str__(self) -> str:
        return f"{self.speaker}: {self.text}" + (f" (×{self.count})" if self.count > 1 else "")


class RouteView(str, Exposed):
    """Prints and compares as ``routine``, ``event`` or ``chat``; empty before the first input."""

    template_names: ClassVar[frozenset[str]] = frozenset({"name", "rule", "text", "actions", "state"})
    name: str
    rule: str
    text: str
    actions: tuple[Action, ...]
    _show: list[str]
    _context: "Context"

    def __new__(cls, context: "Context") -> Self:
        view = context.view
        context.resolve("route")
        inputs, answered = _latest_inputs(view, continuing=context.mode == "continue")
        last = inputs[0] if inputs else {}
        waiting = [] if answered else inputs[::-1]
        names = (view.setup.char(view.actor), view.setup.user)
        counts = Counter((each["speaker"], each["text"]) for each in waiting if each["route"] == "routine")
        route = super().__new__(cls, last.get("route", ""))
        route.name, route.rule = last.get("route", ""), last.get("rule", "")
        route.text = replace_names(last.get("text", ""), *names)
        route.actions = tuple(
            Action(speaker, replace_names(text, *names), count)
            for (speaker, text), count in list(counts.items())[-_ACTIONS_SHOWN:]
        )
        route._show = [path for each in waiting for path in each.get("show", ())]
        route._context = context
        return route

    @property
    def state(self) -> dict[str, object]:
        """The parts of the state that the rules of the unanswered inputs name, by path."""
        shown = {}
        for path in self._show:
            node: Node | None = self._context.state
            for key in parse_path(path):
                node = (
                    None
                    if node is None
                    else node.child(int(key) if node.kind == "list" and key.isdecimal() else key)
                )
            if node is not None:
                shown[path] = expose(node, f"state.{path}", self._context.resolve)
        return shown


def _latest_inputs(view: Viewpoint, *, continuing: bool) -> tuple[list[Mapping[str, Any]], bool]:
    """The last run of inputs, newest first, and whether the actor has replied to it."""
    inputs: list[Mapping[str, Any]] = []
    replies = 0
    for record in islice(view.timeline.walk(view.record), _TURNS_READ):
        message = record.message
        if message is not None and message.role == "assistant":
            if not view.viewer.sees(message.access):
                continue
            if inputs:
                break
            replies += message.speaker == view.actor or message.speaker not in view.setup.cards
        elif given := _input(record, view):
            inputs.append(given)
    return inputs, replies > continuing


def _input(record: Record, view: Viewpoint) -> Mapping[str, Any] | None:
    message, route = record.message, record.step.route
    if message is None:
        return route if route and view.viewer.sees(to_access(route.get("access"))) else None
    if message.role != "user" or message.hidden or not view.viewer.sees(message.access):
        return None
    return {"route": "chat", **(route or {}), "text": message.text}
