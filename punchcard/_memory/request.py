"""What a search is asked, by a caller or by a prompt, and what it finds."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from .._assets.preset.model import MemorySettings
from .._story import Viewpoint
from ..errors import UsageError
from . import checks
from .models import DEFAULT_RERANKER

MESSAGE = "message"

MODES = ("hybrid", "bm25", "vector")

# Each word that gives a line a subject leaves this much of the weight to the lines before it.
_LEFT_BY_A_WORD = 0.62
_LEAST_LEFT = 0.12
# A question is no idle line: it counts as so many more words.
_QUESTION_WORDS = 3
# In a language whose everyday words are not listed, this keeps "Sigue, por favor" from counting as three.
_BYTES_A_WORD = 12
_LEAST_WEIGHT = 0.08
_MOST_QUERIES = 3
_MOST_READ = 40


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit:
    """``kind`` is ``"message"``, ``"event"`` or ``"memory"``; ``type`` is its role or its own type.

    ``score`` lies between 0 and 1, and compares the hits of one search. ``turn_id`` is the turn that the
    hit is anchored to, or None for one of ``runtime.memory``. Only a message has a ``speaker``.
    """

    id: str
    kind: str
    content: str
    score: float
    turn_id: int | None
    at: datetime
    type: str | None = None
    speaker: str | None = None


class Recalled(NamedTuple):
    """A hit for a prompt. ``beside`` are those that it must not be shown without."""

    hit: Hit
    why: str
    # How many messages the actor has heard since.
    since: int
    # Where its passage lies in its message; or else the turn whose message it only says again.
    span: tuple[int, int] | None = None
    retells: int | None = None
    beside: tuple["Recalled", ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    query: str
    k: int
    mode: str
    reranker: str | None
    # More text whose words count, each with a weight below 1: other names for what it mentions.
    hints: tuple[tuple[str, float], ...] = ()
    # The query is a line of a story: who said it, and its share among the lines that a prompt recalls by.
    is_chat: bool = False
    speaker: str = ""
    weight: float = 1.0
    # Messages of this depth or more are left out, with the items that derive from them alone.
    window: int | None = None
    # A prompt does not wait for a long backlog of embedding; it uses the vectors that there are.
    waits: bool = True
    # Leaves out hidden messages, with the items that were drawn from them.
    skips_hidden: bool = False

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


def recall_requests(view: Viewpoint, settings: MemorySettings, window: int) -> list[Request]:
    """Each message, from the last back, takes as much of the weight that is left as it has a subject."""
    said = (each for each in islice(view.said(), _MOST_READ) if each[0].display_text.strip())
    requests, left = [], 1.0
    for record, message in islice(said, settings.query_messages):
        weight = left * _subject(record.display_text)
        left -= weight
        requests.append(
            Request(
                query=record.display_text,
                k=settings.k,
                mode=settings.mode,
                reranker=DEFAULT_RERANKER if settings.rerank else None,
                is_chat=True,
                speaker=message.speaker,
                weight=weight,
                window=window,
                waits=False,
                skips_hidden=skips_hidden(view, settings),
            )
        )
        if left < _LEAST_WEIGHT:
            break
    weighty = [request for request in requests if request.weight >= _LEAST_WEIGHT]
    return weighty[:_MOST_QUERIES] or requests[:1]


def skips_hidden(view: Viewpoint, settings: MemorySettings) -> bool:
    """For a prompt's search. A story that has none pays nothing."""
    return not settings.recall_hidden and view.record.totals.messages > view.record.totals.shown


def _subject(text: str) -> float:
    """From 0, for "Go on." or "*nods*", to nearly 1."""
    from .rules.cues import subjects
    from .rules.text import size, split_sentences

    sentences = split_sentences(text)
    words = min(len({word for each in sentences for word in subjects(each)}), size(text) / _BYTES_A_WORD)
    if words and any(each.asks for each in sentences):
        words += _QUESTION_WORDS
    return 1 - max(float(_LEFT_BY_A_WORD**words), _LEAST_LEFT)
