"""The macro language of cards, lore and presets: ``{{char}}``, ``{{if .x}}…{{/if}}``, ``{{random::a::b}}``."""

from .chance import roll
from .expander import Expander, macro_names
from .host import MISSING, MacroHost, MacroMessage
from .parser import has_macros
from .variables import DELETED, Variables

__all__ = [
    "DELETED",
    "MISSING",
    "Expander",
    "MacroHost",
    "MacroMessage",
    "Variables",
    "has_macros",
    "macro_names",
    "roll",
]
