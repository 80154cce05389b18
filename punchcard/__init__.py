"""Builds the prompt for each turn of a long LLM roleplay. Only the names in ``__all__`` are public.

with punchcard.open("story.db") as runtime:
    session = runtime.create_session("alice.png", user="Kai")
    session.append("user", "Is the mill still standing?")
    prompt = session.render(budget=8192)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._access import HOST, NARRATOR, Access
from ._api.assets import export_card, export_lorebook, load_card, load_lorebook, load_preset
from ._api.catalogue import Catalogue
from ._api.configuration import Configuration
from ._api.listing import ListedSession, SessionPage
from ._api.messages import ShownMessage
from ._api.reply import Reply
from ._api.runtime import DEFAULT_TENANT, Admin, Runtime, open
from ._api.session import Session
from ._api.tree import Tree
from ._assets.card.model import Card, card_features, card_warnings
from ._assets.lorebook.model import Entry, Lorebook
from ._assets.preset.model import Preset
from ._assets.preset.reader import DEFAULT_PRESET
from ._base.page import Page
from ._llm import LLM, ModelClient
from ._lore import LoreDecision
from ._memory import Event, Events, Hit, Memories, Memory, Relation, Retrieval
from ._memory.consolidate import Report
from ._memory.graph import Entity
from ._render import MemoryDecision, Prompt, Punchcards, ScriptRun, Section, Trace
from ._state import Change, Rejection
from ._story import Turn
from .errors import (
    AssetError,
    BudgetError,
    ConflictError,
    LimitError,
    ModelError,
    NotFoundError,
    PunchcardError,
    StateError,
    StoreError,
    TemplateError,
    UsageError,
)
from .limits import Limits

if TYPE_CHECKING:
    from ._authoring.draft import PresetDraft
    from ._authoring.files import AssetFile
    from ._authoring.lint import Finding, lint_files
    from ._authoring.scenarios import Scenario, ScenarioCase, find_scenarios
    from ._workspace import Workspace, WorkspaceNote

# Playing a story needs none of these, so they are imported on first use.
_LAZY = {
    "_authoring.files": ("AssetFile",),
    "_authoring.draft": ("PresetDraft",),
    "_authoring.scenarios": ("Scenario", "ScenarioCase", "find_scenarios"),
    "_authoring.lint": ("lint_files", "Finding"),
    "_workspace": ("Workspace", "WorkspaceNote"),
}

__all__ = [
    "DEFAULT_PRESET",
    "DEFAULT_TENANT",
    "HOST",
    "LLM",
    "NARRATOR",
    "Access",
    "Admin",
    "AssetError",
    "AssetFile",
    "BudgetError",
    "Card",
    "Catalogue",
    "Change",
    "Configuration",
    "ConflictError",
    "Entity",
    "Entry",
    "Event",
    "Events",
    "Finding",
    "Hit",
    "LimitError",
    "Limits",
    "ListedSession",
    "LoreDecision",
    "Lorebook",
    "Memories",
    "Memory",
    "MemoryDecision",
    "ModelClient",
    "ModelError",
    "NotFoundError",
    "Page",
    "Preset",
    "PresetDraft",
    "Prompt",
    "PunchcardError",
    "Punchcards",
    "Rejection",
    "Relation",
    "Reply",
    "Report",
    "Retrieval",
    "Runtime",
    "Scenario",
    "ScenarioCase",
    "ScriptRun",
    "Section",
    "Session",
    "SessionPage",
    "ShownMessage",
    "StateError",
    "StoreError",
    "TemplateError",
    "Trace",
    "Tree",
    "Turn",
    "UsageError",
    "Workspace",
    "WorkspaceNote",
    "card_features",
    "card_warnings",
    "export_card",
    "export_lorebook",
    "find_scenarios",
    "lint_files",
    "load_card",
    "load_lorebook",
    "load_preset",
    "open",
]


if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module 'punchcard' has no attribute {name!r}")
