"""What a condition may read."""

from collections.abc import Mapping

from ..access import HOST, NARRATOR
from ..state import entity_node, state_node
from ..timeline import Setup, Snapshot
from .proxies import expose


def condition_names(snapshot: Snapshot, setup: Setup, actor: str) -> Mapping[str, object]:
    """Unfiltered, and left out of the trace, which must not tell an actor of nodes hidden from it."""
    character = entity_node(snapshot.data, setup.scope(actor), setup.card_of(actor))
    return {
        "state": expose(state_node(snapshot.data, None), "state", _untraced),
        "character": expose(character, "character", _untraced),
        "actor": None if actor in (HOST, NARRATOR) else actor,
    }


def _untraced(_path: str) -> None:
    pass
