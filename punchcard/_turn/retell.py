"""Tells a story again from its start, with other cards, books or another user."""

from dataclasses import replace
from typing import Any

from .._access import renamed, to_access
from .._state import entity_node, initial_state
from .._state.tree import META, VALUE, is_object
from .._story import Setup, Step, Timeline
from .._story.images import share_images
from .._story.sql import sessions
from .._story.sql.sessions import ROOT
from .chats import OVERRIDES
from .commit import Commit
from .creation import Cards, Lorebooks, SetupChange, User, begin, initvar_entries, seed_text
from .engine import Engine
from .importing import Import, importing

_BATCH = 100


def retell(
    engine: Engine,
    old: Timeline,
    cards: Cards,
    lorebooks: Lorebooks,
    user: User,
    *,
    id: str | None,
    seed: object,
) -> Timeline:
    """Every turn that the story has as this begins, on every branch, is taken again under the same id."""

    def work(made: Import) -> None:
        writer = made.start(seed_text(engine, seed), old.row.remember, of=old)
        # Only now, as an erasure from here on gives the new story up.
        position = old.position()
        setup = old.setup(old.record(position.head))
        change = SetupChange.read(
            engine, cards=cards, lorebooks=lorebooks, user=user, preset=setup.preset, note=setup.note
        )
        commit = Commit(engine, writer)
        made.warnings = begin(commit, change, **opening_of(old))
        made.meta, made.cards = sessions.meta(engine.db, old.number), list(commit.setup.cards)
        name = commit.setup.user
        while left := position.last_turn - writer.position.last_turn:
            records = old.written_after(writer.position.last_turn, min(left, _BATCH))
            if not records or records[-1].id != writer.position.last_turn + len(records):
                raise old.missing(writer.position.last_turn + 1)
            for record in records:
                step = _recast(record.step, setup.user, name)
                if step.message is not None and step.message.images:
                    with writer.storing():
                        share_images(writer.timeline, step.message)
                commit.retake(writer.timeline.record(record.parent or ROOT), step, record.origin)
        writer.move(writer.timeline.record(position.head))

    return importing(engine, old.row.tenant, id, old.number, work)


def opening_of(timeline: Timeline) -> dict[str, Any]:
    """What the story began with that its cards do not give: a state, variables and a chat's overrides."""
    root = timeline.record(ROOT)
    # Without what was configured everywhere since, from which the root's state did not come.
    setup = Setup(
        timeline.snapshot(root).config, timeline.store.assets, timeline.row.tenant, timeline.store.limits
    )
    scope, first = setup.scope(setup.first), setup.cards[setup.first]
    from_cards, _ = initial_state(initvar_entries(setup.cards, setup.attached_books), None, scope)
    card = entity_node(timeline.snapshot(root).data, scope, setup.first)
    texts = {name: node.value for name in OVERRIDES if (node := card.child(name)) is not None}
    patches = {f"character.{name}": text for name, text in texts.items() if text != getattr(first, name)}
    return {
        "state": None if root.result["tree"] == from_cards else _declared(root.result["tree"]),
        "patches": patches or None,
        "variables": root.step.variables or None,
    }


def _declared(stored: Any) -> Any:
    """As an initial state must be written, where a list of two could be read as a described value."""
    if is_object(stored):
        return {key: child if key == META else _declared(child) for key, child in stored.items()}
    return {VALUE: stored} if isinstance(stored, list) and len(stored) == 2 else stored


def _recast(step: Step, old: str, new: str) -> Step:
    """With the player under the new name, and with no change of cards or books."""
    if step.config:
        return replace(step, config={"away": step.config.get("away", {})})
    if old == new:
        return step

    def for_new(access: object) -> dict[str, Any]:
        return renamed(to_access(access), old, new).to_json()

    if step.secret_variables:
        writes = [{**each, "access": for_new(each["access"])} for each in step.secret_variables]
        step = replace(step, secret_variables=writes)
    if step.route and "access" in step.route:
        step = replace(step, route={**step.route, "access": for_new(step.route["access"])})
    if step.message is None:
        return step
    said = replace(step.message, speaker=new) if step.message.speaker == old else step.message
    return replace(step, message=said, access=renamed(step.access, old, new))
