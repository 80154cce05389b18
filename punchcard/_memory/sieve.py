"""Which of a story's items outlive an erasure, by the rule in ``provenance.py``, on every branch at once."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._base.json import decode, encode
from .._story import Timeline, in_force
from .._story.sql.items import ItemRow, versions
from .access_log import ACCESS
from .consolidate.batch import SKIP
from .consolidate.bounds import SCENE
from .consolidate.learning import SLOT
from .consolidate.summaries import LINES, PROGRESS
from .entry import MEMORY
from .graph import ALIAS
from .provenance import ENTRIES, is_drawn, skip_of
from .repository import USAGE
from .traces import Traces
from .versions import rebased

_LABELS = ("tags", "entities", "relations", "participants", "location", "outcome")


def labels_of(body: Mapping[str, object]) -> list[object]:
    """What an entry or an event holds beside its text, and can hand on in a merge."""
    meta = body.get("meta")
    return [*map(body.get, _LABELS), meta.get("about") if isinstance(meta, dict) else None]


class Sieve:
    """Give it every row, in the order written.

    ``erased`` has, for each erased turn and each turn after one, the depth of the last that was erased.
    ``entry`` is the kind and the id of an item that is erased itself.
    """

    def __init__(
        self, timeline: Timeline, erased: Mapping[int, int], entry: tuple[str, str] | None, traces: Traces
    ) -> None:
        self._timeline, self._erased, self._entry, self._traces = timeline, erased, entry, traces
        # For each id that has lost a version: by ``seq``, what became of that one and of each later one.
        self._changed: dict[str, dict[int, ItemRow | None]] = {}
        first = self._versions(*entry)[:1] if entry else []
        self._is_drawn, self._is_summary = any(map(is_drawn, first)), any(map(_is_summary, first))

    def rows_for(self, row: ItemRow) -> Iterator[ItemRow]:
        if row.kind in ENTRIES:
            yield from self._for_version(row)
        elif self._stays(row):
            yield row

    def _stays(self, row: ItemRow) -> bool:
        if row.kind == SKIP:
            return not self._rests_on_erased(row) or self._still_skips(row)
        if self._rests_on_erased(row):
            return False
        if row.kind == ACCESS:
            return not self._traces.are_in(decode(row.body or b"")["query"])
        if row.kind in (ALIAS, USAGE) and row.key in self._changed:
            return self._has_version(row) and (row.kind == USAGE or not self._traces.are_in(_body(row)))
        if self._entry is None:
            return True
        # Consolidation works these out again from the entries that are left.
        if row.kind in (PROGRESS, SLOT):
            return not self._is_drawn and len(self._changed) < 2
        return row.kind != SCENE or self._changed.keys().isdisjoint(_body(row))

    def _for_version(self, row: ItemRow) -> Iterator[ItemRow]:
        is_named = (row.kind, row.key) == self._entry
        if not (is_named or row.key in self._changed or self._rests_on_erased(row) or self._quotes(row)):
            yield row
            return
        every, became = self._versions(row.kind, row.key), self._changed.setdefault(row.key, {})
        path = self._timeline.path(self._timeline.record(row.turn))
        earlier = [each for each in every if each.seq < row.seq]
        beneath = [each for each in earlier if path.holds(each.turn, each.depth)]
        if not row.depth:
            # The first version for everywhere was made from the entry's first.
            beneath = beneath or earlier[:1]
        left = [kept for each in beneath if (kept := became.get(each.seq, each))]
        if is_named:
            kept = None
        elif row.body is None:
            kept = None if self._rests_on_erased(row) else row
        elif not beneath:
            # The host's version with nothing beneath it is the copy that an edit made.
            is_orphan = row.since is None and bool(earlier) and not became.get(earlier[0].seq, earlier[0])
            kept = None if is_orphan or self._rests_on_erased(row) or self._quotes(row) else row
        elif not any(each.body for each in left):
            # One that was made from a version for everywhere has sources from the root on.
            is_anew = row.since and is_drawn(row) and not beneath[-1].depth
            kept = row if is_anew and not self._rests_on_erased(row) else None
        else:
            kept = self._later_version(row, in_force(beneath) or row, in_force(left) or row)
        became[row.seq] = kept
        if kept is not None:
            yield kept
        elif (
            is_drawn(row)
            and not any(each.depth for each in beneath)
            and (is_named or (_is_summary(row) and self._is_forgotten(every)))
        ):
            yield skip_of(row)

    def _later_version(self, row: ItemRow, beneath: ItemRow, base: ItemRow) -> ItemRow | None:
        if self._rests_on_erased(row):
            # One entry may have replaced another with no help from the erased turn.
            successor = _body(row).get("superseded_by")
            if not successor or not self._has_version(row._replace(key=successor)):
                return None
            return base._replace(
                **{name: getattr(row, name) for name in ("seq", "turn", "depth", "since")},
                body=base.body and encode({**_body(base), "superseded_by": successor}),
            )
        if self._quotes(row) and not self._traces.are_in(labels_of(_body(base))):
            return None
        return rebased(row, beneath, base)

    def _rests_on_erased(self, row: ItemRow) -> bool:
        return row.since is not None and row.since <= self._erased.get(row.turn, -1)

    def _quotes(self, row: ItemRow) -> bool:
        """Whether it is a summary or a merge that took words from the erased entry."""
        if self._entry is None or row.kind != MEMORY or row.since is None or row.body is None:
            return False
        body = _body(row)
        if body.get("type") != "summary":
            return self._traces.are_in(labels_of(body)) and self._versions(MEMORY, row.key)[0].seq != row.seq
        # Only the higher layers are made from summaries.
        if self._is_summary and row.since:
            return False
        quoted = (id for _, id in body.get("meta", {}).get(LINES, ())) if is_drawn(row) else ()
        return self._entry[1] in quoted or self._traces.are_in(body["content"])

    def _has_version(self, row: ItemRow) -> bool:
        """Whether the entry with the row's key is still there, on the row's path and before it."""
        became, path = self._changed.get(row.key, {}), self._timeline.path(self._timeline.record(row.turn))
        rows = (each for each in self._versions(MEMORY, row.key) if path.holds(each.turn, each.depth))
        return any(each.body and each.seq < row.seq and became.get(each.seq, each) for each in rows)

    def _still_skips(self, skip: ItemRow) -> bool:
        """A corrected summary goes with the erased turn, and is then made anew. A forgotten one is not."""
        if not _body(skip)[0]:
            return False
        path, every = self._timeline.path(self._timeline.record(skip.turn)), self._versions(MEMORY, skip.key)
        return self._is_forgotten(every) or not any(path.holds(each.turn, each.depth) for each in every)

    @staticmethod
    def _is_forgotten(versions: list[ItemRow]) -> bool:
        return bool(versions) and versions[-1].body is None and versions[-1].since is None

    def _versions(self, kind: str, key: str) -> list[ItemRow]:
        return versions(self._timeline.db, self._timeline.number, kind, key)[::-1]


def _body(row: ItemRow) -> Any:
    return {} if row.body is None else decode(row.body)


def _is_summary(row: ItemRow) -> bool:
    return is_drawn(row) and row.kind == MEMORY and bool(_body(row).get("type") == "summary")
