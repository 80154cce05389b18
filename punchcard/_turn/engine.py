"""The parts that every tenant and session of one open store share."""

import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any

from .._assets.library import Library
from .._base.cache import claim
from .._llm import to_llm
from .._memory import Search
from .._memory.consolidate import Consolidator
from .._memory.models import Embedder
from .._memory.ranking import Rankings
from .._render import Renderer, TokenCounter, TokenizerSource
from .._script import ScriptEngine, ScriptImports
from .._story import Store
from .._story.sql import open_database
from ..errors import UsageError
from ..limits import DEFAULT_CACHE_BYTES, DEFAULT_LIMITS, MB, Limits
from .files import to_path


class Engine:
    def __init__(
        self,
        address: str | os.PathLike[str] | None,
        *,
        paths: Iterable[str | os.PathLike[str]] = (),
        tokenizer: TokenizerSource = None,
        embedder: Any,
        llm: object,
        clock: Callable[[], datetime] | None,
        limits: Limits | Mapping[str, Any] | None = None,
        scripts: bool = True,
        script_imports: ScriptImports | None = None,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
    ) -> None:
        if clock is not None and not callable(clock):
            raise UsageError("clock: give a function that returns a datetime, not the time itself")
        if isinstance(address, str):
            to_path(address, "store")
        if type(cache_bytes) is not int or not MB <= cache_bytes < 2**50:
            raise UsageError("cache_bytes: give a whole number of bytes, a megabyte or more")
        self.limits = _to_limits(limits)
        self.library = Library(paths, self.limits)
        counter, model = TokenCounter(tokenizer), Embedder(embedder)
        endpoint = None if llm is None else to_llm(llm)
        self.scripts = ScriptEngine(self.limits, enabled=scripts, imports=script_imports)
        self.db = open_database(address)
        self.store = Store(self.db, self.limits, clock)
        self.search = Search(self.store, model)
        self.rankings = Rankings()
        self.renderer = Renderer(self.library, counter, self.search, self.scripts, self.rankings)
        self.consolidator = Consolidator(
            self.store, endpoint, self.library.template, self.library.is_replaced
        )
        # Run in order, at the latest when the interpreter exits. None may refer to this object.
        closers = [self.consolidator.close, self.search.close, self.store.keyframes.close, self.db.close]
        self.close = weakref.finalize(self, _run_all, [self.scripts.close, *closers, claim(cache_bytes)])


def _run_all(closers: list[Callable[[], None]]) -> None:
    for close in closers:
        close()


def _to_limits(limits: Limits | Mapping[str, Any] | None) -> Limits:
    if limits is None or isinstance(limits, Limits):
        return limits or DEFAULT_LIMITS
    names = [field.name for field in fields(Limits)]
    if not isinstance(limits, Mapping) or not set(limits) <= set(names):
        raise UsageError(f"limits: give Limits, or a mapping with any of {', '.join(names)}")
    return Limits(**limits)
