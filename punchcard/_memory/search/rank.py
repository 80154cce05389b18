"""Gathers the rows that are worth scoring, and gives each its points.

A message is often about what its neighbours say: "Yes, at the mill" answers the question before it.
The weights are a softmax fit, rounded, so points are log odds. docs/memory.md has the data and the figures.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .corpus import Corpus
from .dates import closeness
from .keywords import Bm25
from .query import Query
from .table import (
    ASKS,
    COUNT_BITS,
    DEED,
    DERIVED,
    ENDS_ASKING,
    FIRST_PERSON,
    HIDDEN,
    NO_ROWS,
    TELLS_WHEN,
    Array,
    best,
)
from .visibility import VisibleRows

# How many passages on each side count as a passage's context, and as its scene.
REACH, _SCENE = 4, 12
PAUSE_SECONDS = 6 * 60 * 60
_MOST_DATED = 256
_SAMPLE = 256
# The mean of a few vectors is no measure of the ordinary, so it counts as if this many more were zero.
_DOUBT = 32

# Each sign's weight in a search by keyword alone, and in one with a model.
_KEYWORDS = {
    "keywords": (2.9, 1.8),
    "answers_keywords": (1.7, 1.2),
    "keywords_two_back": (0.7, 0.5),
    "keywords_nearby": (1.5, 0.9),
    "covered_nearby": (1.7, 1.1),
    "covered_in_scene": (1.1, 0.7),
}
_MEANING = {"meaning": (0, 2.2), "answers_meaning": (0, 0.5), "meaning_nearby": (0, 1.9)}
_PRIORS = {
    "named": (2.5, 2.5),
    "person": (1.0, 1.0),
    "tells_when": (0.3, 0.3),
    "first_person": (0.5, 0.6),
    "deed": (0.4, 0.4),
    "ends_asking": (-0.2, -0.3),
    "opens_a_sitting": (0.6, 0.6),
    "second_person": (-0.7, -0.5),
    "novelty": (0.6, 0.5),
    "salience": (0.5, 0.5),
    "length": (0.2, 0.3),
}
_NAMED_DATE = 4.6
_ANSWERS_WHEN = 1.8
# Keeps the points of a related passage above zero, whatever counts against it.
_BASE = 1.0
# Factors, set by hand. A remark calls for what someone once said of themselves, and seldom in its words.
_IN_A_REMARK = {"named": 0.3, "person": 1.5, "first_person": 1.5, "salience": 3.0, "length": 0.0}
_WITH_A_MODEL = _IN_A_REMARK | dict.fromkeys(_KEYWORDS, 0.5) | dict.fromkeys(_MEANING, 1.5)

# An item was written down because it matters, and is its own context.
_ITEM, _ITEM_MATCH = 3.5, 7.5
# A remark seldom holds the words of what it calls for, so there a fact gains this much for each point of
# importance above that of the least quote, up to about that of the best.
_IMPORTANCE, _LEAST_IMPORTANCE, _MOST_IMPORTANCE = 80.0, 0.2, 0.42
# With a model, the share of that gain which a fact keeps if its meaning is unrelated.
_UNRELATED = 0.55
_MOST_MATCH = 1.1
_KEYWORD_SHARE = 0.45
# A model makes little of a code or a rare name, and must not bury the one row that holds it.
_KEYWORDS_ALONE = 0.65
_MEANING_OF_KEYWORDS = 0.3


@dataclass(frozen=True, slots=True)
class RowFilter:
    """The rows that a search may return. ``mask`` is true for just those, and may be cut short."""

    corpus: Corpus
    view: VisibleRows
    rows: Array
    mask: Array
    has_neighbours: bool

    @classmethod
    def of_messages(cls, corpus: Corpus, view: VisibleRows, window: int | None) -> "RowFilter":
        rows, depths = view.rows, corpus.table.rows["depth"]
        if window is not None:
            rows = rows[: bisect_left(range(len(rows)), window, key=lambda place: depths[rows[place]])]
        return cls(corpus, view, rows, view.mask[: rows[-1] + 1 if len(rows) else 0], True)

    @classmethod
    def of_items(cls, corpus: Corpus, view: VisibleRows, window: int | None) -> "RowFilter":
        if window is None:
            return cls(corpus, view, view.rows, view.mask, False)
        rows = corpus.table.rows
        mask = view.mask & ((rows["since"] < window) | (rows["flags"] & DERIVED == 0))
        return cls(corpus, view, np.flatnonzero(mask), mask, False)

    def narrowed(self, rows: Array) -> "RowFilter":
        mask = np.zeros(len(self.mask), dtype=np.bool_)
        mask[rows] = True
        return RowFilter(self.corpus, self.view, rows, mask, self.has_neighbours)


@dataclass(frozen=True, slots=True)
class Spread:
    """Of the story's vectors: their mean, which is its tone and says nothing, and a sample less that mean."""

    centre: Array
    sample: Array


def spread(scopes: Iterable[RowFilter]) -> Spread | None:
    units = []
    for scope in scopes:
        rows, vectors = scope.rows[:: len(scope.rows) // _SAMPLE + 1], scope.corpus.vectors
        if vectors is not None and len(rows := rows[vectors.has(rows)]):
            units.append(vectors.units(rows))
    if not units:
        return None
    sample = np.concatenate(units)
    centre = sample.sum(axis=0) / (len(sample) + _DOUBT)
    return Spread(centre, _unit(sample - centre))


def _unit(vectors: Array) -> Array:
    units: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)
    return units


class Pool:
    """``places`` are where the pool's ``rows`` stand among the scope's."""

    def __init__(
        self,
        scope: RowFilter,
        query: Query,
        bm25: Bm25,
        vector: Array | None,
        usual: Spread | None,
        count: int,
    ) -> None:
        self.scope = scope
        vector = None if vector is None or usual is None else _unit(_unit(vector) - usual.centre)
        seeds = _best(scope, bm25, vector, count)
        table = scope.corpus.table
        if query.periods:
            dated = scope.rows[closeness(query.periods, table.rows["time"][scope.rows]) > 0]
            seeds += (
                [dated] if len(dated) <= _MOST_DATED else _best(scope.narrowed(dated), bm25, vector, count)
            )
        if query.is_personal and not scope.has_neighbours:
            seeds.append(best(scope.rows, table.rows["salience"][scope.rows], count))
        if query.only_names and scope.has_neighbours:
            theirs = np.isin(table.rows["speaker"][scope.rows], _speaker_numbers(scope.corpus, query))
            seeds.append(scope.rows[theirs][-count:])
        places = np.searchsorted(scope.rows, np.concatenate([NO_ROWS, *seeds]))
        if scope.has_neighbours:
            places = (places[:, None] + np.arange(-REACH, REACH + 1)).clip(0, len(scope.rows) - 1)
        self.places: Array = np.unique(places)
        self.rows: Array = scope.rows[self.places]
        self.by_term = bm25.by_term(table, self.rows)
        # Cosines of the pool's rows, whether each has a vector yet, and the cosine of an ordinary row.
        self.cosines: Array = np.zeros(len(self.rows))
        self.embedded: Array = np.zeros(len(self.rows), dtype=np.bool_)
        self.usual_cosine = 0.0
        if vector is not None and usual is not None:
            # Among a few rows the mean is no measure of the ordinary, so it is lowered.
            self.usual_cosine = ((usual.sample @ vector).sum() - 0.2) / len(usual.sample)
            if (vectors := scope.corpus.vectors) is not None:
                self.embedded = vectors.has(self.rows)
                # As if the centre were taken from each row, without making those vectors.
                along, toward = vectors.cosines(np.stack((vector, usual.centre), axis=1), self.rows).T
                lengths = np.sqrt(np.maximum(1 - 2 * toward + usual.centre @ usual.centre, 1e-6))
                self.cosines = (along - usual.centre @ vector) / lengths


def _speaker_numbers(corpus: Corpus, query: Query) -> list[int]:
    return [corpus.table.numbers[name] for name in query.speakers if name in corpus.table.numbers]


def _best(scope: RowFilter, bm25: Bm25, vector: Array | None, count: int) -> list[Array]:
    corpus, found = scope.corpus, []
    if bm25.weights:
        found.append(corpus.matching(bm25, scope.rows, scope.mask, count))
    if vector is not None and corpus.vectors is not None:
        found.append(corpus.vectors.search(vector, scope.rows, scope.mask, count))
    return found


@dataclass(frozen=True, slots=True)
class Scale:
    """Puts BM25 and cosines on one scale: 0 for an ordinary row, 1 for the best of all pools."""

    best_keywords: float
    usual_cosine: float
    best_cosine: float
    has_vectors: bool
    by_meaning: bool

    @classmethod
    def of(cls, pools: Sequence[Pool], by_meaning: bool) -> "Scale":
        keywords = np.concatenate([pool.by_term.sum(axis=1) for pool in pools])
        # A derived item is short and dense. As the yardstick, it would make its own sources look poor.
        is_source = np.concatenate(
            [pool.scope.corpus.table.rows["flags"][pool.rows] & DERIVED == 0 for pool in pools]
        )
        cosines = np.concatenate([pool.cosines for pool in pools])
        embedded = np.concatenate([pool.embedded for pool in pools])
        usual = pools[0].usual_cosine
        sources = cosines[embedded & is_source]
        best_cosine = (sources if len(sources) else cosines[embedded]).max(initial=usual)
        best_keywords = keywords[is_source].max(initial=0) or keywords.max(initial=0)
        return cls(best_keywords, usual, best_cosine, bool(embedded.any()), by_meaning)

    def matches(self, pool: Pool) -> tuple[Array, Array]:
        """By keyword and by meaning. Where one is not to be had, the other stands in."""
        keywords = np.minimum(pool.by_term.sum(axis=1) / (self.best_keywords or 1), _MOST_MATCH)
        meaning = (pool.cosines - self.usual_cosine) / max(self.best_cosine - self.usual_cosine, 1e-6)
        meaning = np.where(
            pool.embedded, meaning.clip(_MEANING_OF_KEYWORDS * keywords, _MOST_MATCH), keywords
        )
        return meaning if self.by_meaning else keywords, meaning


def points(pool: Pool, scale: Scale, query: Query, bm25: Bm25) -> Array:
    """Zero for a row that has nothing to do with the query."""
    if not len(pool.rows):
        return np.zeros(0)
    columns = pool.scope.corpus.table.rows[pool.rows]
    keywords, meaning = scale.matches(pool)

    def weighed(signs: dict[str, Array], weights: dict[str, tuple[float, float]]) -> Array:
        factors = (_WITH_A_MODEL if scale.has_vectors else _IN_A_REMARK) if query.is_remark else {}
        total: Array = np.zeros(len(keywords))
        for name, weight in weights.items():
            total += signs[name] * weight[scale.has_vectors] * factors.get(name, 1)
        return total

    if pool.scope.has_neighbours:
        signs = _in_context(pool, columns, keywords, meaning, scale) | _priors(pool, columns, query)
        evidence, prior = weighed(signs, _KEYWORDS | _MEANING), _BASE + weighed(signs, _PRIORS)
        named = signs["named"]
        if query.is_chat:
            is_hidden = columns["flags"] & HIDDEN != 0
            evidence[is_hidden] = np.minimum(evidence, _ITEM_MATCH * np.maximum(keywords, meaning))[is_hidden]
            prior[is_hidden] = np.minimum(prior[is_hidden], _ITEM)
    else:
        share = _KEYWORD_SHARE if scale.best_keywords else 0
        evidence = _ITEM_MATCH * np.maximum(
            share * keywords + (1 - share) * meaning, _KEYWORDS_ALONE * keywords
        )
        named = pool.by_term[:, [term in query.name_terms for term in bm25.weights]].sum(axis=1) > 0
        prior = _ITEM + weighed({"named": named}, {"named": _PRIORS["named"]}) * bool(query.speakers)
        if query.is_personal:
            importance = columns["salience"].clip(_LEAST_IMPORTANCE, _MOST_IMPORTANCE)
            gain = _IMPORTANCE * (importance - np.float32(_LEAST_IMPORTANCE))
            # A model can tell which of them the remark calls for.
            evidence += gain * (_UNRELATED + meaning * (1 - _UNRELATED)) if scale.has_vectors else gain
    evidence += _NAMED_DATE * closeness(query.periods, columns["time"])
    if query.asks_when:
        prior += _ANSWERS_WHEN * (columns["flags"] & TELLS_WHEN != 0)
    is_related = (evidence > 0) | pool.embedded | (named & query.only_names)
    return np.where(is_related, np.maximum(evidence + prior, 1e-3), 0)


def _in_context(
    pool: Pool, columns: Array, keywords: Array, meaning: Array, scale: Scale
) -> dict[str, Array]:
    """Lays the rows out with blanks wherever a pause or an unscored row parts them, then slides over them."""
    pauses = np.abs(np.diff(columns["time"])) > PAUSE_SECONDS
    steps = np.where(pauses, _SCENE + 1, np.minimum(np.diff(pool.places), _SCENE + 1))
    slots = np.concatenate(([_SCENE], steps)).cumsum()

    def laid_out(values: Array) -> Array:
        line = np.zeros((slots[-1] + _SCENE + 1, *values.shape[1:]), dtype=np.float32)
        line[slots] = values
        return line

    def coverage(line: Array) -> Array:
        covered: Array = line[slots].sum(axis=1)
        covered /= max(covered.max(), scale.best_keywords or 1)
        return covered

    asks = columns["flags"] & ASKS != 0
    nearby = _widened(laid_out(keywords[:, None] if scale.by_meaning else pool.by_term), REACH)
    # Reaching twice as far again from each place covers the scene.
    scene = np.maximum(nearby, np.maximum(*(np.roll(nearby, way * 2 * REACH, axis=0) for way in (-1, 1))))
    keywords_nearby = _widened(laid_out(keywords), REACH)[slots]
    return {
        "keywords": keywords,
        "answers_keywords": laid_out(keywords * asks)[slots - 1],
        "keywords_two_back": laid_out(keywords)[slots - 2],
        "keywords_nearby": keywords_nearby,
        "covered_nearby": coverage(nearby),
        "covered_in_scene": coverage(scene) * (keywords_nearby > 0),
        "meaning": meaning,
        "answers_meaning": laid_out(meaning * asks)[slots - 1],
        "meaning_nearby": _widened(laid_out(meaning), REACH)[slots],
    }


def _widened(line: Array, reach: int) -> Array:
    """Each place becomes the greatest within ``reach`` of it."""
    wide = line.copy()
    for distance in range(1, reach + 1):
        np.maximum(wide[distance:], line[:-distance], out=wide[distance:])
        np.maximum(wide[:-distance], line[distance:], out=wide[:-distance])
    return wide


def _priors(pool: Pool, columns: Array, query: Query) -> dict[str, Array]:
    """Whose passage it is, and what makes it likely to hold news, whatever the query's subject."""
    scope, table, flags = pool.scope, pool.scope.corpus.table, columns["flags"]
    packed, ends = table.terms_of(pool.rows)
    owners = np.repeat(np.arange(len(ends)), columns["size"])
    rarity = np.bincount(owners, 1 / np.maximum(scope.view.holding(packed >> COUNT_BITS), 1), len(ends))
    # People start a sitting with what happened since the last.
    earlier = table.rows["time"][scope.rows[(pool.places - 2).clip(0)]]
    about = columns["speaker"].copy()
    for name in scope.view.speakers():
        if name.strip() and (subject := table.numbers.get(name.split()[0])) is not None:
            about[columns["subject"] == subject] = table.numbers[name]
    is_theirs = about == table.numbers.get(query.speaker, -1)
    return {
        "named": np.isin(about, _speaker_numbers(scope.corpus, query)),
        "person": (is_theirs == query.is_about_speaker) & bool(query.speaker),
        "tells_when": flags & TELLS_WHEN != 0,
        "first_person": flags & FIRST_PERSON != 0,
        "deed": flags & DEED != 0,
        "ends_asking": flags & ENDS_ASKING != 0,
        "opens_a_sitting": columns["time"] - earlier > PAUSE_SECONDS,
        "second_person": columns["second_person"],
        "novelty": np.minimum(4 * rarity / (columns["length"] + 5), 2),
        "salience": columns["salience"],
        "length": np.log1p(np.minimum(columns["length"], 100)),
    }
