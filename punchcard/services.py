"""The parts that every tenant and session of one open store share."""

import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any

from .assets.library import Library
from .errors import UsageError
from .limits import DEFAULT_LIMITS, Limits
from .memory import Search
from .memory.lifecycle import Lifecycle, to_llm
from .memory.models import Embedder
from .prompt.conditions import condition_names
from .prompt.renderer import Renderer
from .prompt.tokens import Counter, TokenizerSource
from .store import open_database
from .timeline import Backend


class Services:
    def __init__(
        self,
        store: str | os.PathLike[str] | None,
        *,
        paths: Iterable[str | os.PathLike[str]],
        tokenizer: TokenizerSource,
        embedder: Any,
        llm: object,
        clock: Callable[[], datetime] | None,
        limits: Limits | Mapping[str, Any] | None,
    ) -> None:
        if clock is not None and not callable(clock):
            raise UsageError("clock: give a function that returns a datetime, not the time itself")
        self.limits = _to_limits(limits)
        self.library = Library(paths, self.limits)
        counter, model = Counter(tokenizer), Embedder(embedder)
        endpoint = None if llm is None else to_llm(llm)
        self.db = open_database(store)
        self.backend = Backend(self.db, self.limits, clock or _local_time, condition_names)
        self.search = Search(self.backend, model)
        self.renderer = Renderer(self.library, counter, self.search)
        self.lifecycle = Lifecycle(self.backend, endpoint, self.library.template)
        # Run in order, at the latest when the interpreter exits. None may refer to this object.
        closers = [self.lifecycle.close, self.search.close, self.backend.keyframes.close, self.db.close]
        self.close = weakref.finalize(self, _run_all, closers)


def _local_time() -> datetime:
    return datetime.now().astimezone()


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
