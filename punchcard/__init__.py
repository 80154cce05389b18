"""Builds the prompt for each turn of a long LLM roleplay. Only the names in ``__all__`` are public.

with punchcard.open("story.db") as runtime:
    session = runtime.create_session("alice.png", user="Kai")
    session.append("user", "Is the mill still standing?")
    prompt = session.render(budget=8192)
"""

from .access import HOST, NARRATOR, Access
from .assets.card import Card
from .assets.lorebook import Lorebook
from .assets.preset import Preset
from .errors import (
    AssetError,
    BudgetError,
    ConflictError,
    LimitError,
    NotFoundError,
    PunchcardError,
    StateError,
    StoreError,
    TemplateError,
    UsageError,
)
from .exchange import export_card, export_lorebook
from .limits import Limits
from .loading import load_card, load_lorebook, load_preset
from .memory import Event, Hit, Memory, Relation
from .memory.graph import Entity
from .memory.lifecycle import LLM, Report
from .prompt.punchcards import Punchcards
from .prompt.result import Prompt
from .runtime import Runtime, open
from .session import Session
from .timeline import Turn

__all__ = [
    "HOST",
    "LLM",
    "NARRATOR",
    "Access",
    "AssetError",
    "BudgetError",
    "Card",
    "ConflictError",
    "Entity",
    "Event",
    "Hit",
    "LimitError",
    "Limits",
    "Lorebook",
    "Memory",
    "NotFoundError",
    "Preset",
    "Prompt",
    "PunchcardError",
    "Punchcards",
    "Relation",
    "Report",
    "Runtime",
    "Session",
    "StateError",
    "StoreError",
    "TemplateError",
    "Turn",
    "UsageError",
    "export_card",
    "export_lorebook",
    "load_card",
    "load_lorebook",
    "load_preset",
    "open",
]
