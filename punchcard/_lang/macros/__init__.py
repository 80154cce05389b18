"""The macro language of cards, lore and presets: ``{{char}}``, ``{{if .x}}…{{/if}}`` and the rest."""

from .chance import roll
from .expander import Expander, macro_names
from .host import DELETED, MISSING, MacroMessage, Taint, Variables
from .parser import has_macros
from .story import example_blocks, example_turns, hidden_keys, split_at_original
from .values import SPACE

__all__ = [
    "DELETED",
    "MISSING",
    "SPACE",
    "Expander",
    "MacroMessage",
    "Taint",
    "Variables",
    "example_blocks",
    "example_turns",
    "has_macros",
    "hidden_keys",
    "macro_names",
    "roll",
    "split_at_original",
]
