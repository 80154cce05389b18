"""What becomes of an entry or an event that the host has changed, when a message under it changes.

An item's sources are those of its first version: the turns from ``since`` to its own. Each later version
is only a change to the one beneath it, so it never outlives the first, and never keeps what a dropped
version had added.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from .._base.json import decode, encode
from .._story import Record, Timeline, TurnPath, items
from .._story.sql.items import ItemRow, versions
from .consolidate.batch import SKIP, skip_name
from .entry import CONSOLIDATION, MEMORY, NOTE
from .events import EVENT, Element
from .graph import ALIAS
from .rules.text import STOP_WORDS, words
from .versions import beneath, rebased

ENTRIES = (MEMORY, EVENT)

_SENTENCE_END = re.compile(r"[.!?。！？\n]+")
_SAME_WORD = 0.8
_MOST_COMPARED = 8
_LONGEST_WORD = 40


def is_drawn(first: ItemRow) -> bool:
    """Whether an item with this first version was drawn from messages."""
    if first.since is None or first.body is None:
        return False
    return first.kind == EVENT or decode(first.body).get("source") in (CONSOLIDATION, NOTE)


def text_of(row: ItemRow) -> str:
    body = decode(row.body) if row.body else {}
    return str(body.get("content" if row.kind == MEMORY else "summary", ""))


def skip_of(first: ItemRow) -> ItemRow:
    """In the place of a first version: it tells consolidation not to derive the item again."""
    return first._replace(kind=SKIP, body=encode(skip_name(decode(first.body or b""))))


def was_erased(timeline: Timeline, edited: Record, element: Mapping[str, str]) -> bool:
    """Whether the host erased this note or event of a reply, which an edit must not write again."""
    if edited.origin is None:
        return False
    origin = timeline.record(edited.origin)
    name = encode(skip_name({"content": Element(timeline, edited, element).get("summary")}))
    return any(
        row.body == name
        and not any(versions(timeline.db, timeline.number, kind, row.key) for kind in ENTRIES)
        for row in items.rows_on(timeline.path(origin), SKIP, floor=origin.depth)
    )


def carried(path: TurnPath, changed: Record, replacement: Record | None) -> list[ItemRow]:
    """The rows that an edit or a delete takes to its new branch, in the order written."""
    rows = items.to_copy(path, changed)
    if replacement is None:
        rows = [row for row in rows if row.turn != changed.id]
    by_host = [row for row in rows if row.since is None]
    by_host += [row for kind in ENTRIES for row in items.rows_on(path, kind, 0)]
    keys = dict.fromkeys((row.kind, row.key) for row in by_host if row.kind in ENTRIES)
    edit = _Edit(path, changed, replacement, {row.seq: row for row in rows})
    for kind, key in keys:
        edit.settle(kind, key)
    return edit.finish()


class _Edit:
    def __init__(
        self, path: TurnPath, changed: Record, replacement: Record | None, copies: dict[int, ItemRow]
    ) -> None:
        self._path, self._changed, self._replacement, self._copies = path, changed, replacement, copies
        skips = items.rows_on(path, SKIP, floor=changed.depth)
        self._skips = {row.key: row for row in skips if self._spans(row)}

    def settle(self, kind: str, key: str) -> None:
        every = self._versions(kind, key)
        rows = [row for row in every if row.depth]
        if not rows:
            return
        first, is_everywhere = rows[0], len(every) > len(rows)
        if is_everywhere and first.depth >= self._changed.depth and is_drawn(first):
            # The host's version stands apart from the story, and overrules the one that was drawn.
            self._skips[key] = skip_of(first)
        elif self._spans(first) and is_drawn(first):
            return self._settle_drawn(rows)
        self._rebase(every, lambda row: row.depth < self._changed.depth or row.seq in self._copies)

    def finish(self) -> list[ItemRow]:
        rows, changed = list(self._copies.values()), self._changed
        for row in self._skips.values():
            if self._replacement is not None or row.turn != changed.id:
                rows.append(row)
            elif changed.parent and (row.since or 0) < changed.depth:
                rows.append(row._replace(turn=changed.parent, depth=changed.depth - 1))
        return sorted(rows, key=lambda row: row.seq)

    def _settle_drawn(self, rows: list[ItemRow]) -> None:
        """For an item that has the changed message among its sources."""
        first, body = rows[0], decode(rows[0].body or b"")
        later = [row for row in rows[1:] if row.seq in self._copies]
        is_forgotten = bool(later) and later[-1].body is None
        self._skips.pop(first.key, None)
        if body.get("tagged") or body.get("source") == NOTE:
            # The new reply has written its own elements already.
            if again := self._written_again(first):
                self._copies |= {row.seq: row._replace(key=again.key) for row in later}
                self._rebase(rows, lambda row: row is first or row.seq in self._copies)
            else:
                self._drop(rows)
        elif self._leaves_alone(rows):
            aliases = self._versions(ALIAS, first.key)[:1]
            self._copies |= {row.seq: row for row in (first, *aliases) if row.turn == first.turn}
            self._rebase(rows, lambda row: row.seq in self._copies)
            self._skips[first.key] = skip_of(first)
        else:
            self._drop(rows)
            if is_forgotten:
                self._skips[first.key] = skip_of(first)

    def _rebase(self, rows: Sequence[ItemRow], stays: Callable[[ItemRow], bool]) -> None:
        before: list[ItemRow] = []
        after: list[ItemRow] = []
        for row in rows:
            if stays(row):
                if (
                    row.seq in self._copies
                    and (old := beneath(row, before))
                    and (base := beneath(row, after))
                ):
                    self._copies[row.seq] = rebased(self._copies[row.seq], old, base)
                after.append(self._copies.get(row.seq, row))
            before.append(row)

    def _drop(self, rows: Sequence[ItemRow]) -> None:
        for row in (*rows, *self._versions(ALIAS, rows[0].key)):
            self._copies.pop(row.seq, None)

    def _written_again(self, first: ItemRow) -> ItemRow | None:
        if self._replacement is None:
            return None
        path = self._path.timeline.path(self._replacement)
        found = items.rows_on(path, first.kind, floor=self._replacement.depth)
        # A note that an edit left as it was keeps its id, and an event does not.
        if first.kind == MEMORY:
            return next((row for row in found if row.key == first.key), None)
        return next((row for row in found if row.body == first.body), None)

    def _leaves_alone(self, rows: Sequence[ItemRow]) -> bool:
        """Whether this is an edit, and changes nothing that any version of the item speaks of."""
        if self._replacement is None:
            return False
        touched, lost = _touched(self._changed.display_text, self._replacement.display_text)
        texts = [set(words(text_of(row))) for row in rows]
        # A correction need not fall for a misspelt word that only the text beneath it has.
        return touched.isdisjoint(set().union(*texts)) and lost.isdisjoint(texts[-1])

    def _versions(self, kind: str, key: str) -> list[ItemRow]:
        path = self._path
        rows = versions(path.timeline.db, path.timeline.number, kind, key)
        return [row for row in reversed(rows) if path.holds(row.turn, row.depth)]

    def _spans(self, row: ItemRow) -> bool:
        return row.since is not None and row.since <= self._changed.depth <= row.depth


def _touched(old: str, new: str) -> tuple[set[str], set[str]]:
    """The words that only the sentences which an edit changed hold, and all the words that it took out.

    A sentence has not changed if only the spelling of its words has.
    """
    before, after = set(_sentences(old)), set(_sentences(new))
    same, changed = set[str](), set[str]()
    mended = sorted(after - before)[:_MOST_COMPARED]
    for sentence in before:
        is_same = sentence in after or any(_is_respelt(sentence, each) for each in mended)
        (same if is_same else changed).update(sentence)
    return (changed - same - STOP_WORDS) or changed, (same | changed).difference(*after) - STOP_WORDS


def _sentences(text: str) -> Iterator[tuple[str, ...]]:
    return filter(None, (tuple(words(each)) for each in _SENTENCE_END.split(text)))


def _is_respelt(old: tuple[str, ...], new: tuple[str, ...]) -> bool:
    return len(old) == len(new) and all(map(_is_same_word, old, new))


def _is_same_word(one: str, other: str) -> bool:
    if one == other or not (one + other).isalpha() or len(one + other) > 2 * _LONGEST_WORD:
        return one == other
    return SequenceMatcher(None, one, other).ratio() >= _SAME_WORD
