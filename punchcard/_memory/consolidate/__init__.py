"""The life of a memory: triage, consolidation, decay and MEMORY.md."""

from .report import Report
from .service import Consolidator
from .summaries import Line, Summaries, lines_of, only_quotes

__all__ = ["Consolidator", "Line", "Report", "Summaries", "lines_of", "only_quotes"]
