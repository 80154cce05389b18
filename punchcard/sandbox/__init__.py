"""The metered Jinja2 sandbox. It does no I/O of its own."""

from .active import check_clock
from .parts import HistoryPart, MessagePart, Part, Source
from .protocol import MISSING, Exposed, Shown
from .sandbox import Sandbox, check_expression, evaluate, referenced_templates

__all__ = [
    "MISSING",
    "Exposed",
    "HistoryPart",
    "MessagePart",
    "Part",
    "Sandbox",
    "Shown",
    "Source",
    "check_clock",
    "check_expression",
    "evaluate",
    "referenced_templates",
]
