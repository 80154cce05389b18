"""The life of a memory: triage, consolidation, decay and MEMORY.md."""

from .llm import LLM, to_llm
from .outline import Outlines, first_unarchived
from .report import Report
from .service import Lifecycle

__all__ = ["LLM", "Lifecycle", "Outlines", "Report", "first_unarchived", "to_llm"]
