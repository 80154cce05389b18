"""The life of a memory: triage, consolidation, decay and MEMORY.md."""

from .report import Report
from .service import Consolidator
from .summaries import Line, Summaries, only_quotes

__all__ = ["Consolidator", "Line", "Report", "Summaries", "only_quotes"]
