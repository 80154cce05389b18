"""Makes a long story with no lock held, and lets it appear in one short transaction."""

import logging
import secrets
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .._story import Timeline, Writer
from .._story.replacement import NewStory
from .._story.sql import erasures, sessions
from .._story.writer import current_attempt, outside_the_lock
from ..errors import StoreError
from .engine import Engine

_log = logging.getLogger("punchcard")


@dataclass
class Import:
    """What the work is given. It calls ``start`` once, and fills in the rest."""

    engine: Engine
    tenant: str
    id: str | None
    meta: Any = None
    # The cards' names, if they are the same at every turn.
    cards: list[str] | None = None
    warnings: list[str] = field(default_factory=list)
    story: NewStory | None = None

    def start(self, seed: str, remember: str | None, *, of: Timeline | None = None) -> Writer:
        if self.id is not None:
            sessions.check_free(self.engine.db, self.tenant, self.id)
        original = None if of is None else of.row.original
        self.story = NewStory(self.engine.store, self.tenant, seed, remember, original)
        return self.story.writer

    def publish(self, id: str | None) -> Timeline:
        assert self.story is not None
        db = self.engine.db
        with db.write():
            row = self.story.publish(id or self.id or secrets.token_hex(8))
            if self.meta is not None:
                sessions.set_meta(db, row.number, self.meta)
            if self.cards is not None:
                sessions.set_cards(db, row.number, self.cards)
            # After a rollback, SQLite may give the number to another story.
            db.before_rollback(partial(self.engine.store.forget, row.number))
            db.after_commit(self._published)
        return Timeline(self.engine.store, row)

    def clean_up(self) -> None:
        """If that fails, or the process is killed, its lease runs out."""
        with suppress(StoreError):
            if self.story is not None and erasures.give_up(self.engine.db, self.story.row):
                erasures.clear(self.engine.db, self.engine.search.erase)

    def _published(self) -> None:
        self.story = None
        for warning in self.warnings:
            _log.warning("%s", warning)


def importing(
    engine: Engine, tenant: str, id: str | None, source: Hashable, work: Callable[[Import], None]
) -> Timeline:
    """``source`` tells this import from another of the same write, when that is begun again."""
    key = ("import", tenant, source)

    def write() -> Timeline:
        attempt = current_attempt()

        def job() -> Import:
            made = Import(engine, tenant, id)
            attempt.cleanups.append(made.clean_up)
            work(made)
            assert made.story is not None
            made.story.flush()
            return made

        made: Import = attempt.kept.pop(key, None) or attempt.run(key, job)
        attempt.may_defer = False
        return made.publish(id)

    return outside_the_lock(engine.db, write)
