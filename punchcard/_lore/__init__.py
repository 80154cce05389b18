"""Decides which lorebook entries a turn activates, and where they go."""

from .books import BookSet, CompiledBook, ScanEntry, check_patches, entry_accesses, entry_fields
from .result import ActiveEntry, Decisions, DepthText, LoreDecision, Scan
from .scanner import find_entry, scan

__all__ = [
    "ActiveEntry",
    "BookSet",
    "CompiledBook",
    "Decisions",
    "DepthText",
    "LoreDecision",
    "Scan",
    "ScanEntry",
    "check_patches",
    "entry_accesses",
    "entry_fields",
    "find_entry",
    "scan",
]
