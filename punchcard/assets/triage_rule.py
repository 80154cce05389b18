"""One rule of a preset's ``triage`` list."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .. import jsregex
from ..errors import AssetError, StateError
from ..state import parse_path

ROUTES = ("routine", "event", "chat")


class TriageRule(BaseModel):
    """The first rule whose ``match`` is found in the input decides its route."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    match: str = Field(min_length=1)
    route: Literal["routine", "event", "chat"] = "routine"
    ops: list[dict[str, Any]] = []
    # What a template sees as ``route.rule``, the type of the event, and a choice that a model may make.
    name: str | None = Field(default=None, min_length=1, max_length=60)
    description: str | None = None
    # Dotted paths of the state that the next prompt shows.
    show: list[str] = []

    @property
    def pattern(self) -> jsregex.JsRegex:
        """``/pattern/flags`` as in lore keys; a bare pattern ignores case."""
        bare = self.match.removeprefix("(?i)").replace("(?P<", "(?<")
        return jsregex.parse(self.match) or jsregex.compile(bare, "i")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name in ROUTES:
            raise ValueError(f"name: {self.name!r} is the name of a route; give it as 'route'")
        try:
            self.pattern  # noqa: B018
        except AssetError as error:
            raise ValueError(f"match: {error.cause}") from None
        try:
            for path in self.show:
                parse_path(path)
        except StateError as error:
            raise ValueError(f"show: {error}") from None
        return self
