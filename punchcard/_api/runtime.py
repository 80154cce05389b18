"""``punchcard.open``: a tenant's view of a store, and the operator's."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from datetime import datetime
from functools import partial
from typing import Any, Self

from .._assets.preset.reader import DEFAULT_PRESET, PresetSource
from .._base.json import check_type, refuses_long_integers
from .._base.page import Page, check_page
from .._llm import LLM, ChatFunction
from .._memory import Memories
from .._memory.repository import TENANT_SESSION
from .._render import TokenizerSource
from .._story import ReplacedError, Timeline
from .._story.audit import Audit, audit
from .._story.sql import idempotency, keys, sessions
from .._story.sql.keys import KeyRow
from .._story.sql.sessions import SessionRow
from .._story.sql.upkeep import back_up, faults_of_file
from .._story.sql.variables import GlobalVariables
from .._story.writer import outside_the_lock
from .._turn.chats import import_chat
from .._turn.commit import check_meta
from .._turn.creation import Cards, Lorebooks, Note, SetupChange, User, greet, new_story, tenant_timeline
from .._turn.engine import Engine
from .._turn.erase import erase_entry, erase_stories, finish_erasing
from .._turn.files import FileSource, Progress, check_progress, to_path
from .._turn.retell import retell
from .._turn.save_import import import_save
from ..errors import ConflictError, NotFoundError, StoreError, UsageError
from ..limits import DEFAULT_CACHE_BYTES, Limits
from .catalogue import Catalogue
from .listing import SessionPage, list_sessions
from .session import Session

DEFAULT_TENANT = "default"

_KEY = re.compile("[^\0\ud800-\udfff]{1,200}")


def open(
    store: str | os.PathLike[str] | None = None,
    *,
    paths: Iterable[str | os.PathLike[str]] = (),
    tokenizer: TokenizerSource = None,
    embedder: Any = "auto",
    llm: LLM | Mapping[str, Any] | ChatFunction | None = None,
    clock: Callable[[], datetime] | None = None,
    limits: Limits | Mapping[str, Any] | None = None,
    scripts: bool = True,
    script_imports: Mapping[str, str | os.PathLike[str]] | None = None,
    cache_bytes: int = DEFAULT_CACHE_BYTES,
) -> "Runtime":
    """Open a SQLite file (made if need be), a PostgreSQL URL, or with no ``store`` one in memory.

    ``paths`` are folders searched for named assets before the shipped ones. ``tokenizer`` is a Hugging
    Face name, a ``tokenizer.json`` or a ``count(text)`` function; the default is OpenAI's o200k.
    ``embedder`` is a sentence-transformers model, a function from texts to vectors, None for keywords
    only, or "auto": the default model if the ``embed`` extra is installed. ``scripts=False`` runs no
    EJS or JavaScript. ``script_imports`` has a file for each URL that a card imports, as none is fetched.
    ``cache_bytes`` bounds all the caches of the process, by the largest that an open runtime gave.
    """
    engine = Engine(
        store,
        paths=paths,
        tokenizer=tokenizer,
        embedder=embedder,
        llm=llm,
        clock=clock,
        limits=limits,
        scripts=scripts,
        script_imports=script_imports,
        cache_bytes=cache_bytes,
    )
    finish_erasing(engine)
    return Runtime(engine, DEFAULT_TENANT)


@refuses_long_integers
class Runtime:
    """One tenant's sessions in a store. Safe across threads; several processes may open one store."""

    def __init__(self, engine: Engine, tenant: str, *, owns_store: bool = True) -> None:
        self._engine = engine
        self._tenant = tenant
        self._owns_store = owns_store

    def create_session(
        self,
        card: Cards,
        *,
        id: str | None = None,
        user: User = "User",
        lorebooks: Lorebooks = (),
        preset: PresetSource = DEFAULT_PRESET,
        state: Mapping[str, Any] | None = None,
        patches: Mapping[str, Any] | None = None,
        variables: Mapping[str, Any] | None = None,
        note: Note | None = None,
        greeting: int | None = 0,
        seed: int | str | None = None,
        remember: str | None = None,
        meta: Any = None,
    ) -> Session:
        """Start a story with one card, or with a list for a group. The assets are copied into the store.

        The tenant's stories with the same ``remember`` key read each other's sheets.
        """
        engine = self._engine
        if card is None:
            raise UsageError("a story needs at least one card")
        meta = check_meta(meta, engine.limits)
        configuration = SetupChange.read(
            engine,
            cards=card,
            lorebooks=lorebooks,
            preset=DEFAULT_PRESET if preset is None else preset,
            user="User" if user is None else user,
            note=note or "",
        )

        def create() -> Timeline:
            with new_story(
                engine,
                self._tenant,
                configuration,
                id=_check_id(id),
                state=state,
                patches=patches,
                variables=variables,
                seed=seed,
                remember=_check_remember(remember),
            ) as commit:
                if meta is not None:
                    sessions.set_meta(engine.db, commit.timeline.number, meta)
                if greeting is not None:
                    greet(commit, greeting)
            return commit.timeline

        return Session(engine, outside_the_lock(engine.db, create))

    def import_chat(
        self,
        file: FileSource,
        card: Cards,
        *,
        id: str | None = None,
        user: User | None = None,
        lorebooks: Lorebooks = (),
        preset: PresetSource = DEFAULT_PRESET,
        state: Mapping[str, Any] | None = None,
        patches: Mapping[str, Any] | None = None,
        variables: Mapping[str, Any] | None = None,
        note: Note | None = None,
        seed: int | str | None = None,
        remember: str | None = None,
        progress: Progress | None = None,
    ) -> Session:
        """Make a story of a SillyTavern ``.jsonl`` chat, with its swipes as branches: all of it, or nothing.

        The options win over what the file says. ``progress(done, total)`` counts messages.
        """
        timeline = import_chat(
            self._engine,
            self._tenant,
            file,
            card,
            id=_check_id(id),
            user=user,
            lorebooks=lorebooks,
            preset=preset,
            state=state,
            patches=patches,
            variables=variables,
            note=note,
            seed=seed,
            remember=_check_remember(remember),
            progress=progress,
        )
        return Session(self._engine, timeline)

    def import_save(
        self, file: FileSource, *, id: str | None = None, progress: Progress | None = None
    ) -> Session:
        """Restore what ``session.export_save()`` wrote, under its own id or ``id``: all of it, or nothing."""
        timeline = import_save(self._engine, self._tenant, file, id=_check_id(id), progress=progress)
        return Session(self._engine, timeline)

    def retell(
        self,
        session: str,
        card: Cards,
        *,
        id: str | None = None,
        user: User = "User",
        lorebooks: Lorebooks = (),
        seed: int | str | None = None,
    ) -> Session:
        """A new story with every turn of another, as if these had been given at its start."""
        old = Timeline(self._engine.store, self._find(session))
        return Session(
            self._engine, retell(self._engine, old, card, lorebooks, user, id=_check_id(id), seed=seed)
        )

    def session(self, id: str) -> Session:
        return self._session(self._find(id))

    def sessions(self) -> list[Session]:
        """Oldest first. Nothing of a story is read until it is used."""
        rows = sessions.of_tenant(self._engine.db, self._tenant)
        return [self._session(row) for row in rows if row.id != TENANT_SESSION]

    def list_sessions(self, *, limit: int = 100, cursor: str | None = None) -> SessionPage:
        """Last played first. One that is played between two pages moves to the front, and is not repeated."""
        return list_sessions(self._engine.store, self._tenant, cursor, limit)

    def page_sessions(self, *, cursor: int | None = None, limit: int = 100) -> Page[Session]:
        """Oldest first. A page before the last may be one short."""
        check_page(cursor, limit)
        rows = sessions.of_tenant(self._engine.db, self._tenant, after=cursor or 0, limit=limit + 1)
        found = [self._session(row) for row in rows[:limit] if row.id != TENANT_SESSION]
        return Page(found, rows[limit - 1].original if rows[limit:] else None)

    def write_once(
        self, key: str | None, request: bytes, write: Callable[[], tuple[bytes, str | None]]
    ) -> bytes:
        """Run ``write`` in one transaction, unless this idempotency key has an answer already.

        ``write`` gives the answer, and the id of a session whose deletion erases it, or None. A key that was
        used for another ``request`` is a ``ConflictError``. With no key, nothing is remembered.
        If a card's script or long work has to run, ``write`` is rolled back and called again after it.
        """
        check_type(key, str | None, "key", "a str")
        check_type(request, bytes | bytearray, "request", "bytes")
        check_type(write, Callable, "write", "a function")
        return outside_the_lock(self._engine.db, partial(self._write_once, key, request, write))

    def _write_once(
        self, key: str | None, request: bytes, write: Callable[[], tuple[bytes, str | None]]
    ) -> bytes:
        db = self._engine.db
        with db.write():
            if not key:
                return write()[0]
            key, digest = (
                hashlib.sha256(each).hexdigest() for each in (key.encode("utf-8", "surrogatepass"), request)
            )
            answer = idempotency.claim(db, self._tenant, key)
            if answer is None:
                body, id = write()
                answer = idempotency.Answer(digest, body)
                idempotency.add(db, self._tenant, key, answer, None if id is None else self._find(id).number)
        if answer.request != digest:
            raise ConflictError("this idempotency key was used for another request")
        return answer.body

    def delete_session(self, id: str) -> None:
        """Erase a story for good, with the assets that no other uses."""
        row = self._find(id)
        erase_stories(self._engine, self._tenant, id)
        self._engine.consolidator.forget(row.number)
        self._engine.store.forget(row.number)

    def erase(self) -> None:
        """Erase every story, memory, variable and upload of this tenant for good. Its API keys stay."""
        erase_stories(self._engine, self._tenant, None)

    @property
    def memory(self) -> Memories:
        """The memories that belong to no session. Every session of the tenant reads them; none rolls back."""
        engine = self._engine
        timeline = tenant_timeline(engine, self._tenant)
        return Memories(engine.search, timeline, engine.consolidator, partial(erase_entry, engine))

    @property
    def variables(self) -> MutableMapping[str, Any]:
        """The global variables, which every session of the tenant can read and none rolls back."""
        return GlobalVariables(self._engine.db, self._tenant, self._engine.limits)

    @property
    def assets(self) -> Catalogue:
        return Catalogue(self._engine, self._tenant)

    @property
    def limits(self) -> Limits:
        return self._engine.limits

    @property
    def runs_scripts(self) -> bool:
        """Whether cards' JavaScript is run: the extra is installed, and scripts are not turned off."""
        return not self._engine.scripts.obstacle

    @property
    def admin(self) -> "Admin":
        return Admin(self._engine)

    def tenant(self, name: str) -> "Runtime":
        """A runtime that reaches only this tenant's data. Closing it leaves the store open."""
        name = _check_key(name, "tenant")
        if not self._owns_store and name != self._tenant:
            raise UsageError(f"this runtime is confined to the tenant {self._tenant!r}")
        return self.admin.tenant(name)

    def close(self) -> None:
        if self._owns_store:
            self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Runtime of the tenant {self._tenant!r} on {self._engine.db.name}>"

    def _find(self, id: object) -> SessionRow:
        row = None
        if isinstance(id, str) and _KEY.fullmatch(id):
            row = sessions.find(self._engine.db, self._tenant, id)
        if row is None:
            raise NotFoundError(f"there is no session with the id {id!r:.220}")
        return row

    def _session(self, row: SessionRow) -> Session:
        return Session(self._engine, Timeline(self._engine.store, row))


@refuses_long_integers
class Admin:
    """``runtime.admin``: the operator's calls, which reach every tenant of the store."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._db = engine, engine.db

    @property
    def store_name(self) -> str:
        return self._db.name

    def tenant(self, name: str) -> Runtime:
        return Runtime(self._engine, _check_key(name, "tenant"), owns_store=False)

    def add_key(self, tenant: str) -> str:
        """Only its hash is stored."""
        return keys.add(self._db, _check_key(tenant, "tenant"))

    def list_keys(self) -> list[KeyRow]:
        return keys.every(self._db)

    def revoke_key(self, id_or_key: str) -> bool:
        return isinstance(id_or_key, str) and keys.revoke(self._db, id_or_key)

    def tenant_of_key(self, key: str) -> str | None:
        return keys.tenant_of(self._db, key) if isinstance(key, str) else None

    def has_keys(self) -> bool:
        """Revoked ones count."""
        return keys.in_force(self._db)

    def ping(self) -> None:
        """Raises ``StoreError`` if the store cannot be read. It waits for no writer and no connection."""
        self._db.ping()

    def expire_idempotency_keys(self) -> None:
        """Those over a day old."""
        idempotency.expire(self._db)

    def back_up(self, target: str | os.PathLike[str]) -> None:
        back_up(self._db, to_path(target, "target"))

    def check(self, *, progress: Progress | None = None) -> dict[tuple[str, str], Audit]:
        """Verify each story against its oplog, and rebuild its keyframes and index. By tenant and id."""
        check_progress(progress)
        if faults := faults_of_file(self._db):
            raise StoreError(f"{self._db.name}: the file is damaged ({faults[0]}); restore a backup")
        return {
            (row.tenant, row.id): self._check(row, progress) for row in sessions.of_every_tenant(self._db)
        }

    def _check(self, row: SessionRow, progress: Progress | None) -> Audit:
        engine, timeline, done = self._engine, Timeline(self._engine.store, row), 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(done, timeline.position().last_turn + 1)

        try:
            found = audit(timeline, advance)
            if not found.damaged:
                engine.search.erase(row.uid)
                engine.search.catch_up(timeline)
        except (NotFoundError, ReplacedError):  # It was deleted or written anew meanwhile.
            return Audit()
        finally:
            engine.store.forget(row.number)
        return found


def _check_key(key: object, what: str) -> str:
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise UsageError(f"{what}: give a str of 1 to 200 characters, none of them NUL")
    return key


def _check_remember(key: object) -> str | None:
    return None if key is None else _check_key(key, "remember")


def _check_id(id: object) -> str | None:
    return None if id is None else _check_key(id, "id")
