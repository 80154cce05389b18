"""What a search is asked."""

from dataclasses import dataclass

from ..errors import UsageError
from . import checks
from .models import DEFAULT_RERANKER

MODES = ("hybrid", "bm25", "vector")


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    query: str
    k: int
    mode: str
    reranker: str | None
    # More text whose words count, each with a weight below 1: earlier messages, or other names.
    hints: tuple[tuple[str, float], ...] = ()
    # The query is a line of a story, where a name addresses someone more often than it asks about them.
    is_chat: bool = False
    # Messages of this depth or more are left out, with the items that derive from them alone.
    window: int | None = None
    # A prompt does not wait for a long backlog of embedding; it uses the vectors that there are.
    waits: bool = True

    @classmethod
    def of(cls, query: object, *, k: object, mode: object, rerank: object) -> "Request":
        if not isinstance(query, str):
            raise UsageError(f"a query must be a str, not {type(query).__name__}")
        if not isinstance(rerank, bool | str | None):
            raise UsageError("rerank: give True, False or the name of a cross-encoder")
        named = rerank if isinstance(rerank, str) else DEFAULT_RERANKER
        return cls(
            query=query,
            k=checks.count(k, "k"),
            mode=checks.choice(mode, "mode", MODES),
            reranker=named if rerank else None,
        )
