"""A preset's ``memory`` mapping."""

from typing import Literal

from pydantic import Field

from .consolidation_settings import ConsolidationSettings


class MemorySettings(ConsolidationSettings):
    # Whether looping over ``memories`` recalls anything.
    recall: bool = True
    # At most this many hits, in at most this share of the budget.
    k: int = Field(default=6, ge=0, le=200)
    share: float = Field(default=0.1, ge=0, le=1)
    # How many of the last messages say what to recall.
    query_messages: int = Field(default=3, ge=1, le=20)
    mode: Literal["hybrid", "bm25", "vector"] = "hybrid"
    rerank: bool = False

    def recall_tokens(self, budget: int) -> int:
        return int(budget * self.share) if self.recall and self.k else 0

    def reserve(self, budget: int) -> int:
        """The tokens that the history leaves free for what is said about the rest of the story."""
        return self.recall_tokens(budget) + self.summary_tokens(budget)
