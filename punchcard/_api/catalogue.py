"""Assets by name: a tenant's uploads, then the operator's and the shipped ones."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from .._assets.card.model import Card, dump_card
from .._assets.lorebook.model import Lorebook, dump_lorebook
from .._assets.preset.model import Preset, dump_preset
from .._assets.preset.reader import read_preset
from .._base.json import check_type, decode, encode, refuses_long_integers
from .._story.snapshot import RESTORE
from .._story.sql.assets import drop_upload, get_upload, put_upload, upload_names
from .._turn.engine import Engine
from ..errors import NotFoundError, UsageError

Kind = Literal["card", "lorebook", "preset"]
Asset = Card | Lorebook | Preset

_NAME = re.compile(r"\w[\w .()'-]{0,99}")


@refuses_long_integers
class Catalogue:
    """``runtime.assets``. A string is only ever a name, never a path, so it may come from anyone.

    A ``kind`` is ``"card"``, ``"lorebook"`` or ``"preset"``.
    """

    def __init__(self, engine: Engine, tenant: str) -> None:
        self._library = engine.library
        self._db = engine.db
        self._tenant = tenant

    def load(self, kind: Kind, source: str | bytes | Mapping[str, Any] | None) -> Any:
        _check_kind(kind)
        if source is None:
            return None
        if not isinstance(source, str):
            return self._read(kind, source)
        if _NAME.fullmatch(source) and (body := get_upload(self._db, self._tenant, kind, source)):
            return RESTORE[kind](decode(body))
        if len(source) > 200 or not source.isprintable() or not any(self._library.find(kind, source)):
            known = ", ".join(list(self.names(kind))[:20])
            raise NotFoundError(f"no {kind} is named {source[:100]!r} (there are: {known})")
        return self._read(kind, self._library.named(kind, source))

    def load_each(self, kind: Kind, sources: str | Mapping[str, Any] | list[Any] | None) -> Any:
        if sources is None:
            return None
        return [self.load(kind, each) for each in (sources if isinstance(sources, list) else [sources])]

    def names(self, kind: Kind) -> dict[str, bool]:
        """In order, each with whether it was uploaded."""
        _check_kind(kind)
        found = dict.fromkeys(self._library.names(kind), False)
        found |= dict.fromkeys(upload_names(self._db, self._tenant, kind), True)
        return dict(sorted(found.items()))

    def put(self, kind: Kind, name: str, asset: Asset) -> None:
        _check_kind(kind)
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise UsageError("name: give up to 100 letters, digits, spaces and . ( ) ' - _")
        put_upload(self._db, self._tenant, kind, name, encode(self.dump(asset)))

    def drop(self, kind: Kind, name: str) -> None:
        _check_kind(kind)
        check_type(name, str, "name", "a str")
        if not (_NAME.fullmatch(name) and drop_upload(self._db, self._tenant, kind, name)):
            raise NotFoundError(f"no {kind} was uploaded as {name[:100]!r}")

    @staticmethod
    def dump(asset: Asset) -> dict[str, Any]:
        check_type(asset, Asset, "asset", "a card, a lorebook or a preset")
        if isinstance(asset, Preset):
            return dump_preset(asset)
        return dump_card(asset) if isinstance(asset, Card) else dump_lorebook(asset)

    def _read(self, kind: Kind, source: Any) -> Asset:
        if kind == "preset":
            return read_preset(source, self._library)
        return self._library.card(source) if kind == "card" else self._library.lorebook(source)


def _check_kind(kind: object) -> None:
    if kind not in tuple(RESTORE):
        raise UsageError(f"kind: give one of {', '.join(RESTORE)}")
