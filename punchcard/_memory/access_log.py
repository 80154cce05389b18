"""The access log: what was looked for, what was found, and whether a reply was written with it in view."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .._access import GLOBAL, HOST, Access, Viewer, to_access
from .._story import Draft, Record, TurnPath, Writer, items, writing
from .entry import MEMORY
from .repository import count_accesses, is_tenants, tenant_path
from .request import Hit

ACCESS = "access"
_QUERY_CHARACTERS = 200


@dataclass(frozen=True, slots=True, kw_only=True)
class Retrieval:
    """One hit of one logged search. ``context`` is ``"search"`` or ``"prompt"``."""

    id: str
    kind: str
    score: float
    used: bool
    query: str
    context: str
    actor: str
    at: datetime
    turn_id: int | None


def logged(
    query: str, context: str, actor: str, hits: Iterable[tuple[Hit, bool]], access: Access = GLOBAL
) -> dict[str, Any]:
    """A search as plain JSON, so that it can travel in a prompt's receipt. ``access`` is the query's."""
    rows = [[hit.id, hit.kind, round(hit.score, 4), used, hit.turn_id is None] for hit, used in hits]
    search = {"query": query[-_QUERY_CHARACTERS:], "context": context, "actor": actor, "hits": rows}
    return search if access == GLOBAL else {**search, "access": access.to_json()}


def log_accesses(writer: Writer, turn: Record, searches: Sequence[Mapping[str, Any]]) -> None:
    """Store searches with ``turn``. A memory that a prompt had no room for does not count as accessed."""
    searches = [search for search in searches if search["hits"] or search["context"] != "prompt"]
    if not searches:
        return
    now = writer.timeline.store.now()
    accessed: dict[str, bool] = {}
    for search in searches:
        from_prompt = search["context"] == "prompt"
        # A prompt's query quotes the last message that its actor heard, and must not outlive an edit of it.
        body = {**search, "at": now.isoformat()}
        since = writer.timeline.record(turn.previous).depth if from_prompt and turn.previous else None
        writer.anchor([Draft(ACCESS, secrets.token_hex(8), body, turn, body.pop("since", since))])
        for id, kind, _, used, of_tenant in search["hits"]:
            if kind == MEMORY and (used or not from_prompt):
                accessed[id] = of_tenant and not is_tenants(writer.timeline)
    count_accesses(writer, turn, [id for id, shared in accessed.items() if not shared], now)
    if any(accessed.values()) and (path := tenant_path(writer.timeline)):
        with writing(path.timeline) as tenants:
            count_accesses(tenants, path.head, [id for id, shared in accessed.items() if shared], now)


def log_search(path: TurnPath, actor: str, query: str, hits: Iterable[Hit]) -> None:
    with writing(path.timeline) as writer:
        log_accesses(writer, path.head, [logged(query, "search", actor, ((hit, False) for hit in hits))])


def retrievals(path: TurnPath, viewer: Viewer) -> Iterator[Retrieval]:
    """Newest first. A query may quote a secret, so an actor reads only its own, while it may know them."""
    for item in items.deepest(path, ACCESS):
        body = item.body
        if viewer.actor in (HOST, body["actor"]) and viewer.sees(to_access(body.get("access"))):
            for id, kind, score, used, _ in body["hits"]:
                yield Retrieval(
                    id=id,
                    kind=kind,
                    score=score,
                    used=used,
                    query=body["query"],
                    context=body["context"],
                    actor=body["actor"],
                    at=datetime.fromisoformat(body["at"]),
                    turn_id=None if is_tenants(path.timeline) else item.turn,
                )
