"""The tantivy index, which finds the rows that are worth scoring."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from tantivy import Document, Index, Occur, Query, SchemaBuilder

from .arrays import NO_ROWS, Array
from .bm25 import rarity
from .table import COUNT_BITS, MOST_REPEATS, Table

_WRITER_BYTES = 32_000_000
# A query is cut to its heaviest terms once they hold this many postings; the rest still count when scoring.
_MOST_POSTINGS = 20_000
_FEWEST_TERMS = 3
_MOST_TERMS = 24


class Keywords:
    """Indexes the first ``size`` rows of a table, in ``folder`` or in memory. Terms go in as numbers."""

    def __init__(self, folder: Path | None) -> None:
        builder = SchemaBuilder()
        builder.add_unsigned_field("row", fast=True)
        builder.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
        self._schema = builder.build()
        self._index = Index(self._schema, path=str(folder) if folder else None)
        self._index.config_reader("manual")
        self._searcher = self._index.searcher()

    @property
    def size(self) -> int:
        return self._searcher.num_docs

    def add(self, table: Table, size: int) -> None:
        """Commit the rows up to ``size``. The writer is not kept, as other processes need its lock."""
        writer = self._index.writer(_WRITER_BYTES, 1)
        rows, terms = table.rows[["start", "size"]], table.terms
        for row in range(self.size, size):
            start, count = rows[row].item()
            packed = terms[start : start + count]
            numbers = np.repeat(packed >> COUNT_BITS, packed & MOST_REPEATS)
            document = Document()
            document.add_unsigned("row", row)
            document.add_text("terms", " ".join(map(str, numbers.tolist())))
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()
        self._searcher = self._index.searcher()

    def search(self, weights: Mapping[int, float], mask: Array, share: float, count: int) -> Array:
        """The best ``count`` rows among those in ``mask``, which is about ``share`` of them.

        A filter in the query would turn off tantivy's skipping, so this asks for more until enough pass.
        """
        searcher = self._searcher
        query = self._query(weights)
        limit = int(count * 1.25 / share) + 1
        while query is not None:
            hits = searcher.search(query, min(limit, searcher.num_docs), count=False).hits
            rows = np.array(searcher.fast_field_values("row", [hit[1] for hit in hits]), dtype=np.int64)
            rows = rows[rows < len(mask)]
            rows = rows[mask[rows]]
            if len(rows) >= count or len(hits) < limit:
                return rows[:count]
            limit *= 4
        return NO_ROWS

    def _query(self, weights: Mapping[int, float]) -> Query | None:
        clauses: list[tuple[Occur, Query]] = []
        postings = 0
        for number, weight in weights.items():
            frequency = self._searcher.doc_freq("terms", str(number))
            postings += frequency
            if len(clauses) >= (_FEWEST_TERMS if postings > _MOST_POSTINGS else _MOST_TERMS):
                break
            if frequency:
                # Dividing by tantivy's own rarity, which counts hidden rows, leaves the reader's.
                term = Query.term_query(self._schema, "terms", str(number), "freq")
                clauses.append((Occur.Should, Query.boost_query(term, weight / rarity(frequency, self.size))))
        return Query.boolean_query(clauses) if clauses else None
