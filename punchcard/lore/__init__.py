"""Decides which lorebook entries a turn activates, and where they go."""

from .book import CompiledBook
from .decisions import LoreDecision
from .host import LoreHost
from .lookup import entry_fields, find_entry
from .patched import check_patches
from .result import ActiveEntry, DepthText, Scan
from .scanner import scan

__all__ = [
    "ActiveEntry",
    "CompiledBook",
    "DepthText",
    "LoreDecision",
    "LoreHost",
    "Scan",
    "check_patches",
    "entry_fields",
    "find_entry",
    "scan",
]
