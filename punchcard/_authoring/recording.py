"""A story that was played, as the keys of a scenario."""

from collections.abc import Iterator
from typing import Any

from .._access import GLOBAL, Access
from .._assets.card.model import Card, to_card_json
from .._assets.library import Library
from .._assets.lorebook.export import to_world_info
from .._assets.lorebook.model import Lorebook
from .._memory import repository
from .._story import Record, Setup, Timeline
from .._story.sql.sessions import ROOT
from .._turn.retell import opening_of
from ..limits import DEFAULT_LIMITS


def story_up_to(timeline: Timeline, last: Record) -> dict[str, Any]:
    setup, shipped = timeline.setup(last), Library((), DEFAULT_LIMITS)
    start, path = timeline.snapshot(timeline.record(ROOT)).config, timeline.path(last)
    # Only the card's own greeting runs its <initvar> and its macros.
    is_own = last.depth > 0 and start["cards"][0] == setup.config["cards"][0]
    greeting = path.record_at(1).step.greeting_number if is_own else None
    by_hand: dict[int | None, list[dict[str, Any]]] = {}
    for memory in repository.entries(path):
        if memory.source == "manual" and memory.superseded_by is None:
            fields = {"content": memory.content, "pinned": memory.pinned, "importance": memory.importance}
            by_hand.setdefault(memory.turn_id, []).append({"remember": fields | _audience(memory.access)})
    chat: list[dict[str, Any]] = []
    for record in path.records():
        if record.depth > (greeting is not None):
            chat += _lines(record, setup)
        chat += by_hand.pop(record.id, ())
    # What an edit copied is known by its first turn, which is on another branch.
    chat += [line for lines in by_hand.values() for line in lines]
    # The initial state has the first name in its keys, so a new one comes last.
    is_renamed = start["user"]["name"] != setup.user
    user = start["user"] if is_renamed else setup.config["user"]
    return {
        "card": [_card(card, shipped) for card in setup.cards.values()],
        "lorebooks": [_book(book, shipped) for book in setup.attached_books],
        "user": user if user["description"] or "formerly" in user else user["name"],
        **opening_of(timeline),
        "note": setup.note if setup.note["text"] else None,
        "greeting": greeting,
        "chat": [*chat, {"user": setup.config["user"]}] if is_renamed else chat,
    }


def _lines(record: Record, setup: Setup) -> Iterator[dict[str, Any]]:
    step, message = record.step, record.message
    if message is not None and message.role != "tool":
        said = {"role": message.role, "text": message.text, "speaker": message.speaker, "hidden": step.hidden}
        yield said | _audience(step.access) | {"triage": message.role != "user" or step.route is not None}
    elif step.route:
        yield {"role": "user", **{key: step.route.get(key) for key in ("text", "speaker", "access")}}
    for name, is_away in (step.config or {}).get("away", {}).items():
        if name in setup.cards:
            yield {"leave" if is_away else "enter": name}
    # Triage runs its own ops again.
    if step.ops and not step.route and "changes" in record.result:
        yield {"apply": step.ops, "force": step.force}
    if step.patch and "patchlog" in record.result:
        yield {"patch": step.patch, "actor": step.actor}


def _audience(access: Access) -> dict[str, Any]:
    return {} if access is GLOBAL else {"access": access.to_json()}


def _card(card: Card, shipped: Library) -> object:
    """A shipped asset goes by its name. Any other is written out, so that the scenario needs no file."""
    written = to_card_json(card)
    names = (name for name in shipped.names("card") if name.casefold() == card.name.casefold())
    same = (name for name in names if to_card_json(shipped.card(shipped.named("card", name))) == written)
    return next(same, {key: written[key] for key in ("spec", "spec_version", "data")})


def _book(book: Lorebook, shipped: Library) -> object:
    names = (name for name in shipped.names("lorebook") if name.casefold() == book.name.casefold())
    same = (
        name for name in names if shipped.lorebook(shipped.named("lorebook", name)).entries == book.entries
    )
    return next(same, None) or to_world_info(book)
