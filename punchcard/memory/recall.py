"""What a prompt asks of search: whatever fits the last messages and is not in the window."""

from itertools import islice

from ..assets.memory_settings import MemorySettings
from ..timeline import TurnPath, Viewpoint, items
from .entry import MEMORY
from .event import EVENT
from .ledger import tenant_path
from .models import DEFAULT_RERANKER
from .request import Request

# Each earlier message counts this much of the one after it.
_FADING = 0.5
# A line as short as "Go on." has no subject of its own, and takes that of the message before it.
_SHORT_BYTES = 24


def recall_request(view: Viewpoint, settings: MemorySettings, window: int) -> Request:
    texts = [message.display_text for _, message in islice(view.shown(), settings.query_messages)] or [""]
    if len(texts) > 1 and len(texts[0].encode("utf-8", "replace")) < _SHORT_BYTES:
        texts[:2] = [f"{texts[1]}\n{texts[0]}"]
    return Request(
        query=texts[0],
        hints=tuple((text, _FADING**age) for age, text in enumerate(texts) if age),
        k=settings.k,
        mode=settings.mode,
        reranker=DEFAULT_RERANKER if settings.rerank else None,
        is_chat=True,
        window=window,
        waits=False,
    )


def has_anything_to_recall(path: TurnPath, window: int) -> bool:
    """Answers without the index, so that a short story never loads it."""
    if window:
        return True
    # With the whole story in the window, only what was not drawn from its messages is news.
    rows = (row for kind in (MEMORY, EVENT) for row in items.rows_on(path, kind))
    return (
        any(row.since is None and row.body is not None for row in rows)
        or tenant_path(path.timeline) is not None
    )
