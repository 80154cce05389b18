"""Tells a story again from its start, with other cards, books or another user."""

from dataclasses import replace
from typing import Any

from .._state import entity_node, initial_state
from .._state.tree import META, VALUE, is_object
from .._story import Setup, Step, Timeline
from .._story.sql import sessions
from .._story.sql.sessions import ROOT
from .chats import OVERRIDES
from .creation import Cards, Lorebooks, SetupChange, User, initvar_entries, new_story
from .engine import Engine

_BATCH = 500


def retell(
    engine: Engine, old: Timeline, cards: Cards, lorebooks: Lorebooks, user: User, **options: Any
) -> Timeline:
    """Every turn of every branch is taken again under the same id."""
    setup = old.setup(old.head())
    change = SetupChange.read(
        engine.library, cards=cards, lorebooks=lorebooks, user=user, preset=setup.preset, note=setup.note
    )
    with new_story(
        engine, old.row.tenant, change, remember=old.row.remember, **options, **opening_of(old)
    ) as commit:
        writer, name = commit.writer, commit.setup.user
        sessions.set_meta(engine.db, commit.timeline.number, sessions.meta(engine.db, old.number))
        while records := old.written_after(writer.position.last_turn, _BATCH):
            for record in records:
                step = _recast(record.step, setup.user, name)
                commit.retake(writer.timeline.record(record.parent or ROOT), step)
        writer.move(writer.timeline.record(old.head().id))
    return commit.timeline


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
    if step.message is None or old == new:
        return step

    def renamed(name: str) -> str:
        return new if name == old else name

    said, access = step.message, step.access
    if old == access.owner or old in access.participants:
        participants = tuple(map(renamed, access.participants))
        access = replace(access, participants=participants, owner=access.owner and renamed(access.owner))
    return replace(step, message=replace(said, speaker=renamed(said.speaker)), access=access)
