"""Reads a save and checks its shape, before anything is written."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..assets.card import Card
from ..assets.files import decode_text, encode_json, parse_json, read_bytes, unwrap_text
from ..assets.lorebook import Entry, Lorebook
from ..assets.lorebook_model import DEFAULTS, LOGICS, POSITIONS, ROLES
from ..assets.preset import Preset
from ..errors import AssetError, LimitError, PunchcardError, StoreError
from ..limits import Limits
from ..state.values import LEVELS_PER_LEVEL
from ..timeline.shelf import RESTORE
from .save_bodies import BODIES
from .save_format import MARK, VERSION, Save, checksum

_OWN_LEVELS = 16


@dataclass(frozen=True)
class SaveFile:
    file: str
    save: Mapping[str, Any]
    assets: dict[tuple[str, str], Card | Lorebook | Preset]
    warnings: list[str]


def read_save(source: Path | bytes, limits: Limits) -> SaveFile:
    file = str(source) if isinstance(source, Path) else "<bytes>"
    raw = read_bytes(source, limits, limit="save_bytes") if isinstance(source, Path) else source
    limits.check("save_bytes", len(raw), f"{file}: its size in bytes")
    text, warnings = decode_text(raw, file)
    if MARK not in text:
        raise AssetError("is not a saved story: 'punchcard export' writes one", file=file)
    depth = max(limits.asset_depth, limits.state_depth * LEVELS_PER_LEVEL) + _OWN_LEVELS
    save = parse_json(unwrap_text(text, warnings), file, replace(limits, asset_depth=depth), warnings)
    _check_header(save, file)
    with damage_at(file, ""):
        _adapter(Save).validate_python(save)
    for index, item in enumerate(save["items"]):
        with damage_at(file, f"items.{index}.body"):
            _adapter(BODIES.get(item["kind"], Any)).validate_python(item["body"])
    assets = {}
    for digest, asset in save["assets"].items():
        with damage_at(file, f"assets.{digest[:12]}"):
            limits.check("asset_bytes", len(encode_json(asset["body"])), f"{file}: an asset's size in bytes")
            assets[asset["kind"], digest] = _checked(RESTORE[asset["kind"]](asset["body"]), file, limits)
    return SaveFile(file, save, assets, warnings)


@contextmanager
def damage_at(file: str, place: str) -> Iterator[None]:
    """The code inside trusts stored values, so whatever it raises is the file's fault."""
    try:
        yield
    except (LimitError, StoreError):
        raise
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        field = ".".join(str(part)[:40] for part in (place, *first["loc"]) if part != "")
        raise AssetError(f"is damaged: {first['msg'].lower()}", file=file, field=field) from None
    except Exception as error:
        explained = isinstance(error, PunchcardError) or type(error) is ValueError
        cause = (
            str(error) if explained else f"it cannot be restored ({type(error).__name__}: {str(error)[:80]})"
        )
        raise AssetError(f"is damaged: {cause}", file=file, field=place) from error


def _check_header(save: Any, file: str) -> None:
    if not isinstance(save, dict) or type(save.get(MARK)) is not int or save[MARK] < 1:
        raise AssetError(f"is not a saved story: it has no format number in {MARK!r}", file=file)
    if save[MARK] > VERSION:
        cause = f"is in format {save[MARK]}, and this release reads up to {VERSION}: upgrade Punchcard"
        raise AssetError(cause, file=file)
    if "checksum" in save and save["checksum"] != checksum(save):
        cause = "the file has changed since it was exported; if you edited it, remove this field"
        raise AssetError(cause, file=file, field="checksum")


def _checked(asset: Card | Lorebook | Preset, file: str, limits: Limits) -> Card | Lorebook | Preset:
    """Cards and presets are validated as they are restored, but books are not."""
    if isinstance(asset, Preset):
        if asset.source is None and asset.template not in asset.templates:
            raise ValueError("the preset's template is missing")
    elif book := asset.lorebook if isinstance(asset, Card) else asset:
        limits.check("lore_entries", len(book.entries), f"{file}: the number of a book's entries")
        Lorebook.model_validate({**dict(book), "entries": ()}, strict=True)
        for entry in book.entries:
            is_known = entry.position in POSITIONS and entry.role in ROLES and entry.selective_logic in LOGICS
            is_known = is_known and vars(entry).keys() <= DEFAULTS.keys()
            if not is_known or _adapter(Entry).validate_python(vars(entry)) != entry:
                raise ValueError(f"the lore entry {entry.title!r} has an unknown field or a wrong value")
    return asset


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
