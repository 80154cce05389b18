"""One search: filter, gather, score."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..._access import Viewer
from ..._story import TurnPath
from ..request import Request
from . import links
from .index import Index
from .keywords import Bm25
from .query import Query, read_query
from .rank import Pool, RowFilter, Scale, points, spread
from .results import Candidate, Linked
from .table import DERIVED, HIDDEN, RETELLS, Array
from .visibility import VisibleRows

_FEWEST_SEEDS, _MOST_SEEDS_IN_CHAT = 40, 64
# A prompt's room is in tokens: a passage of twice the length must be this much likelier to matter.
_PER_LOG_BYTES = 0.9
_USUAL_BYTES, _FRAME_BYTES = 160, 50
# Someone took a hidden message out of the prompt, so it returns only as one of the few best.
_PLACES_FOR_HIDDEN = 6
_SPARE = 24

Sources = Sequence[tuple[Index, TurnPath]]


class _Scored(NamedTuple):
    scope: RowFilter
    path: TurnPath
    rows: Array
    points: Array


class _Ground(NamedTuple):
    """What is searched, by whatever query. The first scope is the story's messages, the second its items."""

    scopes: list[tuple[RowFilter, TurnPath]]
    views: list[VisibleRows]
    queries: list[tuple[Query, Array | None]]


def find(sources: Sources, viewer: Viewer, request: Request, now: datetime) -> Iterator[Candidate]:
    """The candidates, best first. The first source is the one that holds the messages."""
    with _ground(sources, viewer, [request], now) as ground:
        scored = _score(ground, *ground.queries[0], request, max(_FEWEST_SEEDS, 2 * request.k))
    return (_candidate(each, row, score) for each, row, score in _best_first(scored))


def find_for_prompt(
    sources: Sources, viewer: Viewer, requests: Sequence[Request], now: datetime
) -> tuple[list[Linked], Array]:
    """The best for their length, by all the requests; and the turns of the messages that were heard."""
    first = requests[0]
    with _ground(sources, viewer, requests, now) as ground:
        seeds = min(max(_FEWEST_SEEDS, first.k), _MOST_SEEDS_IN_CHAT)
        rankings = [_score(ground, *query, first, seeds) for query in ground.queries]
        scored = [_per_token(each) for each in _mixed(rankings, [request.weight for request in requests])]
        best = [
            (each, row, score)
            for place, (each, row, score) in enumerate(islice(_best_first(scored), first.k + _SPARE))
            if place < _PLACES_FOR_HIDDEN or not each.scope.corpus.table.rows["flags"][row] & HIDDEN
        ]
        return _linked(ground, best), ground.scopes[0][0].view.heard.copy()


@contextmanager
def _ground(
    sources: Sources, viewer: Viewer, requests: Sequence[Request], now: datetime
) -> Iterator[_Ground]:
    ground, first = _Ground([], [], []), requests[0]
    by_meaning = first.mode != "bm25"
    with ExitStack() as locks:
        for index, path in sources:
            # The tenant's index is shared by its sessions, and is taken only once the query is embedded.
            locks.enter_context(index.lock)
            messages, items = index.views(path, viewer, now.timestamp(), waits=first.waits)
            own = [RowFilter.of_messages(*messages, first.window), RowFilter.of_items(*items, first.window)]
            if first.skips_hidden:
                own = _without_hidden(*own)
            if not ground.queries:
                ground.queries.extend((read_query(each, messages[1].speakers()), None) for each in requests)
            filled = [scope for scope in own if len(scope.rows)]
            # The story's own index decides: either every source is ranked by meaning, or none is.
            waits = first.waits or bool(ground.scopes)
            embedding = index.load_vectors(waits=waits) if filled and by_meaning else None
            by_meaning = by_meaning and (embedding is not None or not filled)
            if embedding is not None:
                for scope in filled:
                    index.embed(scope.corpus, scope.mask, waits=first.waits)
                ground.queries[:] = [
                    (query, np.mean([embedding.of_query(text) for text in query.subjects], axis=0))
                    if vector is None
                    else (query, vector)
                    for query, vector in ground.queries
                ]
            ground.views.extend(view for _, view in (messages, items) if len(view.rows))
            ground.scopes.extend((scope, path) for scope in own)
        yield ground


def _without_hidden(messages: RowFilter, items: RowFilter) -> list[RowFilter]:
    said, drawn = messages.corpus.table.rows, items.corpus.table.rows
    is_hidden = said["flags"] & HIDDEN != 0
    has_one_source = (drawn["flags"] & DERIVED != 0) & (drawn["since"] == drawn["depth"])
    is_from_one = has_one_source & np.isin(drawn["turn"], said["turn"][is_hidden])
    return [
        messages.narrowed(messages.rows[~is_hidden[messages.rows]]),
        items.narrowed(items.rows[~is_from_one[items.rows]]),
    ]


def _score(
    ground: _Ground, query: Query, vector: Array | None, request: Request, seeds: int
) -> list[_Scored]:
    scopes = [(scope, path) for scope, path in ground.scopes if len(scope.rows)]
    if not scopes:
        return []
    by_meaning = request.mode == "vector" and vector is not None
    bm25 = Bm25({} if by_meaning else query.terms, ground.views)
    usual = None if vector is None else spread(scope for scope, _ in scopes)
    pools = [(Pool(scope, query, bm25, vector, usual, seeds), path) for scope, path in scopes]
    scale = Scale.of([pool for pool, _ in pools], by_meaning)
    return [_Scored(pool.scope, path, pool.rows, points(pool, scale, query, bm25)) for pool, path in pools]


def _mixed(rankings: list[list[_Scored]], weights: list[float]) -> list[_Scored]:
    """Points are log odds, so each query shares its weight out among the rows.

    One that fits a few rows well thus outbids one that fits many a little.
    """
    totals = [sum(np.exp(each.points[each.points > 0]).sum() for each in ranking) for ranking in rankings]
    shares = np.array([weight / total if total else 0 for weight, total in zip(weights, totals, strict=True)])
    if len(rankings) == 1 or not shares.any():
        return rankings[0]
    shares /= shares.max()
    mixed = []
    for same in zip(*rankings, strict=True):
        rows, places = np.unique(np.concatenate([each.rows for each in same]), return_inverse=True)
        odds = [
            share * np.exp(each.points) * (each.points > 0) for share, each in zip(shares, same, strict=True)
        ]
        mixed.append(same[0]._replace(rows=rows, points=np.log1p(np.bincount(places, np.concatenate(odds)))))
    return mixed


def _per_token(scored: _Scored) -> _Scored:
    sizes = scored.scope.corpus.table.rows["bytes"][scored.rows]
    cost = _PER_LOG_BYTES * np.log((sizes + _FRAME_BYTES) / (_USUAL_BYTES + _FRAME_BYTES))
    return scored._replace(points=np.where(scored.points > 0, np.logaddexp(scored.points - cost, 0), 0))


def _best_first(scored: Sequence[_Scored]) -> Iterator[tuple[_Scored, int, float]]:
    """Of two with equal points, the later comes first."""
    if not scored:
        return
    owners = np.concatenate([np.full(len(each.rows), owner) for owner, each in enumerate(scored)])
    rows = np.concatenate([each.rows for each in scored])
    scores = np.concatenate([each.points for each in scored])
    for place in np.argsort(scores, kind="stable")[::-1][: np.count_nonzero(scores)]:
        yield scored[owners[place]], int(rows[place]), float(scores[place])


def _candidate(scored: _Scored, row: int, score: float) -> Candidate:
    table = scored.scope.corpus.table
    key, turn, flags, begin, end = table.rows[["key", "turn", "flags", "begin", "end"]][row].item()
    key = table.strings[key]
    return Candidate(score, scored.path, key, turn, bool(flags & RETELLS) or not key, (begin, end))


def _linked(ground: _Ground, best: Iterable[tuple[_Scored, int, float]]) -> list[Linked]:
    best = list(best)
    (messages, _), (items, _), *_ = ground.scopes
    rows = np.array([row for each, row, _ in best if each.scope is messages], dtype=np.int64)
    beside = {}
    if len(rows):
        partners = links.partners(messages, rows)
        # An answer may be the claim that was taken back.
        claims = np.concatenate((rows, np.where(partners < 0, rows, partners)))
        others = np.vstack((partners, links.corrections(messages, claims).reshape(2, -1)))
        beside = dict(zip(rows.tolist(), others.T.tolist(), strict=True))
    turns, heard = messages.corpus.table.rows["turn"][rows], messages.view.heard
    # A note on what a message tells is written by the reply to it.
    replies = heard[heard.searchsorted(turns, "right").clip(max=len(heard) - 1)]
    drawn = links.withdrawn(items, [*turns.tolist(), *replies.tolist()])
    withdrawn = {
        turn: [*drawn.get(turn, ()), *drawn.get(reply, ())]
        for turn, reply in zip(turns.tolist(), replies.tolist(), strict=True)
    }
    linked = []
    for each, row, score in best:
        candidate = _candidate(each, row, score)
        partner, *corrections = beside[row] if each.scope is messages else (-1,)
        linked.append(
            Linked(
                candidate,
                None if partner < 0 else _candidate(each, partner, score),
                [_candidate(each, other, score) for other in dict.fromkeys(corrections) if other >= 0],
                withdrawn.get(candidate.turn, []) if each.scope is messages else [],
            )
        )
    return linked
