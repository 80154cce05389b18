"""What a template is made from, and what its two tags emit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any, Literal

from jinja2 import TemplateRuntimeError, Undefined

ROLES = ("system", "user", "assistant", "developer")
MESSAGE_OPTIONS = frozenset({"strip", "squash", "group"})
HISTORY_OPTIONS = frozenset({"skip_last", "clip", "squash", "scripts"})
MESSAGE_KEYWORDS = MESSAGE_OPTIONS | {"name", "label", "priority", "depth", "order"}
HISTORY_KEYWORDS = HISTORY_OPTIONS | {"step", "names", "inject"}


@dataclass(frozen=True, slots=True)
class Source:
    """``file`` is what errors print."""

    text: str
    file: str


@dataclass(frozen=True, slots=True)
class MessagePart:
    role: str
    text: str
    name: str | None = None
    label: str | None = None
    priority: float | None = None
    depth: int | Literal["top"] | None = None
    order: float = 100
    file: str = ""
    line: int = 1
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class HistoryPart:
    step: int | None = None
    names: object | None = None
    inject: bool = True
    file: str = ""
    line: int = 1
    options: Mapping[str, Any] = field(default_factory=dict)


Part = MessagePart | HistoryPart


def _is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and isfinite(value))


_RULES: Mapping[str, tuple[Callable[[Any], bool], str]] = {
    "name": (lambda value: type(value) is str, "text"),
    "label": (lambda value: type(value) is str, "text"),
    "priority": (_is_number, "a number"),
    "order": (_is_number, "a number"),
    "depth": (lambda value: value == "top" or (type(value) is int and value >= 0), '0 or more, or "top"'),
    "step": (lambda value: type(value) is int and value >= 1, "a whole number, 1 or more"),
    "inject": (lambda value: type(value) is bool, "true or false"),
    "strip": (lambda value: type(value) is bool, "true or false"),
}


def _sort_keywords(keywords: dict[str, Any], extra: frozenset[str]) -> dict[str, Any]:
    """Check the values, and move the extra keywords to ``options``. ``none`` counts as left out."""
    fields: dict[str, Any] = {"options": {}}
    for name, value in keywords.items():
        if value is None:
            continue
        if name in _RULES and not _RULES[name][0](value):
            raise TemplateRuntimeError(f"{name}= must be {_RULES[name][1]}, not {value!r:.40}")
        (fields["options"] if name in extra else fields)[name] = value
    return fields


def message_part(role: Any, text: str, keywords: dict[str, Any], file: str, line: int) -> MessagePart:
    if role not in ROLES:
        given = "undefined" if role is None or isinstance(role, Undefined) else f"{role!r:.40}"
        raise TemplateRuntimeError(f"a message's role is {given}: use one of {', '.join(map(repr, ROLES))}")
    fields = _sort_keywords(keywords, MESSAGE_OPTIONS)
    if fields["options"].get("strip", True):
        text = text.strip()
    return MessagePart(role, text, file=file, line=line, **fields)


def history_part(keywords: dict[str, Any], file: str, line: int) -> HistoryPart:
    return HistoryPart(file=file, line=line, **_sort_keywords(keywords, HISTORY_OPTIONS))
