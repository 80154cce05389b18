"""What ``session.configure`` does to the state and the patches."""

from collections.abc import Sequence
from typing import Any

from .ledger import Ledger
from .projection import branch_at
from .stored import META, is_object, merge, meta_of
from .story import Outcome, Scope, StoryData
from .views import Merged, count_nodes


def recast(data: StoryData, scope: Scope, cards: Sequence[str], *, new_note: bool) -> Outcome:
    """``scope`` is the story as it was, and ``cards`` the names from now on.

    Each card keeps what is its own when another comes first. A newcomer in the place of a first card
    that is gone is taken for that card's next version, and inherits it.
    """
    ledger = Ledger(data, scope)
    if new_note:
        ledger.withdraw(("note",))
    old, new = scope.first, cards[0]
    if old != new and (old in cards or new in scope.cards):
        _exchange_nodes(ledger, old, new)
        _exchange_patches(ledger, old, new)
    return ledger.outcome()


def _exchange_nodes(ledger: Ledger, old: str, new: str) -> None:
    before = ledger.tree.document
    cast = before.get("cast", {})
    if not is_object(cast):
        return
    if new in cast:
        ledger.tree.write("remove", ("cast", new))
        ledger.tree.write("add", ("character",), merge(_given_by(cast), cast[new]))
    elif "character" in before:
        ledger.tree.write("remove", ("character",))
    if "character" in before:
        if "cast" not in before:
            ledger.tree.write("add", ("cast",), {})
        ledger.tree.write("add", ("cast", old), before["character"])
    was, now = Merged(before), Merged(ledger.tree.document)
    ledger.grow(count_nodes(now) - count_nodes(was))
    for key in ("character", "cast"):
        if before.get(key) is not ledger.tree.document.get(key):
            ledger.record((key,), was.child(key), now.child(key))


def _given_by(cast: dict[str, Any]) -> Any:
    """What a node has only for as long as it lies in ``cast``."""
    meta = meta_of(cast)
    access = {META: {"access": meta["access"]}} if "access" in meta else {}
    return merge(access, meta.get("template", {}))


def _exchange_patches(ledger: Ledger, old: str, new: str) -> None:
    patches = ledger.patches.document
    moves = {("character",): ("cast", old), ("cast", new): ("character",)}
    for source in moves:
        ledger.withdraw(source)
    for source, target in moves.items():
        if branch := branch_at(patches, source):
            ledger.patch(target, branch)
